//! The running totals of one row.

use std::io;

use super::panes::{Summary, SummaryItem};
use super::sum::Sum;
use crate::error::Result;
use crate::event::binary::{Get, Put};
use crate::event::{Event, Number, json};
use crate::key::encode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Count,
    Sum,
    Mean,
    Min,
    Max,
}

#[derive(Clone, Debug)]
pub(crate) struct Aggregate {
    pub name: String,
    pub function: Function,
}

/// The state of one aggregate that reads a path.
#[derive(Clone, Default)]
struct Tally {
    /// Values that were not null.
    values: u64,
    /// The least or the greatest, encoded.
    extreme: u128,
    sum: Sum,
}

impl Tally {
    fn note_extreme(&mut self, function: Function, amount: u128) {
        if self.values == 0 || (amount < self.extreme) == (function == Function::Min) {
            self.extreme = amount;
        }
    }
}

/// As an entry, its arrival is that of its first event, and its event is its state.
#[derive(Clone, Default)]
pub(super) struct Totals {
    pub first: u64,
    events: u64,
    tallies: Box<[Tally]>,
}

impl Totals {
    /// `functions` are those that read a path, and `amounts` what they read: see `Extracted::amounts`.
    #[inline]
    pub fn count(&mut self, arrival: u64, amounts: &[u128], functions: &[Function]) {
        self.include(arrival, 1, functions);
        for ((tally, &amount), &function) in self.tallies.iter_mut().zip(amounts).zip(functions) {
            match function {
                _ if amount == 0 => continue,
                Function::Min | Function::Max => tally.note_extreme(function, amount),
                _ => tally.sum.add(encode::read_amount(amount)),
            }
            tally.values += 1;
        }
    }

    #[inline]
    fn include(&mut self, arrival: u64, events: u64, functions: &[Function]) {
        if self.events == 0 {
            (self.first, self.tallies) = (arrival, vec![Tally::default(); functions.len()].into());
        }
        (self.first, self.events) = (self.first.min(arrival), self.events.saturating_add(events));
    }

    fn write_state(&self, out: &mut Vec<u8>) -> io::Result<()> {
        out.put_u64(self.events)?;
        self.tallies.iter().try_for_each(|tally| {
            out.put_u64(tally.values)?;
            out.put_u128(tally.extreme)?;
            out.put_i128(tally.sum.whole)?;
            out.put_len(tally.sum.parts.len())?;
            tally.sum.parts.iter().try_for_each(|part| out.put_u64(part.to_bits()))
        })
    }

    fn add_state(&mut self, arrival: u64, mut state: &[u8], functions: &[Function]) -> io::Result<()> {
        self.include(arrival, state.get_u64()?, functions);
        for (tally, &function) in self.tallies.iter_mut().zip(functions) {
            let (values, extreme) = (state.get_u64()?, state.get_u128()?);
            if values > 0 {
                tally.note_extreme(function, extreme);
            }
            tally.values = tally.values.saturating_add(values);
            tally.sum.add(Number::Int(state.get_i128()?));
            for _ in 0..state.get_u64()? {
                tally.sum.add(Number::Float(f64::from_bits(state.get_u64()?)));
            }
        }
        Ok(())
    }

    /// Appends each aggregate as a member of a JSON object, after a comma. One that had only nulls is null.
    pub fn write_members(&self, aggregates: &[Aggregate], out: &mut Vec<u8>) {
        let mut tallies = self.tallies.iter();
        for Aggregate { name, function } in aggregates {
            out.push(b',');
            json::write_plain(name, out);
            out.push(b':');
            if *function == Function::Count {
                json::write_plain(&self.events, out);
                continue;
            }
            match (function, tallies.next().filter(|tally| tally.values > 0)) {
                (_, None) => out.extend_from_slice(b"null"),
                (Function::Sum, Some(tally)) => tally.sum.total().write_json(out),
                (Function::Mean, Some(tally)) => {
                    json::write_plain(&(tally.sum.total().as_f64() / tally.values as f64), out)
                }
                (_, Some(tally)) => encode::amount_to_json(tally.extreme, out),
            }
        }
    }
}

impl Summary for Totals {
    type Rules = Vec<Function>;

    const HAS_KEYS: bool = false;

    fn add(&mut self, entry: SummaryItem<'_>, functions: &Vec<Function>) {
        // The state is one that `combine` wrote, so it is whole.
        let _ = self.add_state(entry.arrival, entry.event.bytes, functions);
    }

    fn combine(
        parts: &[&Totals],
        functions: &Vec<Function>,
        mut put: impl FnMut(SummaryItem<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut whole, mut state) = (Totals::default(), Vec::with_capacity(64));
        let whole = if let [only] = parts {
            only
        } else {
            for part in parts {
                let _ = part.write_state(&mut state).and_then(|()| whole.add_state(part.first, &state, functions));
                state.clear();
            }
            &whole
        };
        let _ = whole.write_state(&mut state);
        put(SummaryItem { key: &[], arrival: whole.first, event: Event { bytes: &state, ..Event::default() } })
    }

    #[inline]
    fn len(&self) -> usize {
        usize::from(self.events > 0)
    }

    #[inline]
    fn footprint(&self) -> usize {
        self.tallies.iter().map(|tally| size_of::<Tally>() + tally.sum.parts.capacity() * size_of::<f64>()).sum()
    }
}
