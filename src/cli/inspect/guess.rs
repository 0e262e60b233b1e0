//! Tells from the first events whether a key with no type is a time or a number.

use std::collections::VecDeque;

use crate::error::Result;
use crate::event::{Batch, Number};
use crate::operator::FieldReader;
use crate::operator::inspect::Inspection;
use crate::runtime::direct::Reading;
use crate::time::{Years, wall_clock};
use crate::transform::Extract;

/// How many events are tried. If none has a readable key, the key is taken for a time, and the usual warnings say what is
/// wrong.
const MOST_TRIED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Time,
    /// A number that is a time in the years 2000 to 2100, in one of the four units.
    Epoch,
    Number,
}

/// Leaves the batches that it has looked at to come again.
pub(super) async fn look_ahead(reading: &mut Reading, inspection: &Inspection) -> Result<Kind> {
    let mut kind = inspection.is_time().map(|is_time| if is_time { Kind::Time } else { Kind::Number });
    let mut first = VecDeque::new();
    while (kind.is_none() || first.is_empty())
        && first.iter().map(Batch::len).sum::<usize>() < MOST_TRIED
        && let Some(batch) = reading.next(0).await?
    {
        kind = kind.or_else(|| judge(&batch, inspection));
        first.extend((!batch.is_empty()).then_some(batch));
    }
    reading.put_back = first;
    Ok(kind.unwrap_or(Kind::Time))
}

/// What most of the readable keys are.
fn judge(batch: &Batch, inspection: &Inspection) -> Option<Kind> {
    let [numbers, times] = [false, true].map(|is_time| {
        let (fields, axis) = inspection.fields(is_time);
        let keys = FieldReader::new(&fields).extract(batch, wall_clock(), &mut Years::default()).keys;
        let value = |index| {
            Some(keys.prefix(index, 0)).filter(|(_, len)| *len > 0).map(|(key, _)| axis.value(axis.position(key)))
        };
        (0..batch.len()).map(value).collect::<Vec<Option<Number>>>()
    });
    let is_epoch =
        |number: Number| [1.0, 1e3, 1e6, 1e9].iter().any(|unit| (9.46e8..4.11e9).contains(&(number.as_f64() / unit)));
    let kinds = numbers.into_iter().zip(times).filter_map(|readings| match readings {
        (Some(number), Some(_)) if is_epoch(number) => Some(Kind::Epoch),
        (Some(_), _) => Some(Kind::Number),
        (None, time) => time.map(|_| Kind::Time),
    });
    let kinds: Vec<Kind> = kinds.collect();
    let votes =
        [Kind::Number, Kind::Epoch, Kind::Time].map(|kind| (kinds.iter().filter(|own| **own == kind).count(), kind));
    votes.into_iter().filter(|(count, _)| *count > 0).max_by_key(|(count, _)| *count).map(|(_, kind)| kind)
}
