//! A log's layout: where in a line its time stands, and how that is spelled. It is learnt from the first lines.
//!
//! An entry starts at a line with a time in that place, at the line's very start, or in the time field of JSON or logfmt. A
//! time anywhere else is part of a message.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use regex::bytes::Regex;

use super::line::{self, Hit, Slot};
use crate::codec::lines::each_line;
use crate::time::{DAY, DateOrder, Nanos, SECOND, Spelling, Stamp, TimeReader, calendar};

/// How many lines a layout is learnt from.
pub(super) const SAMPLE: usize = 1000;

#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    /// Entries start at the lines that it matches, and nothing is learnt.
    pub pattern: Option<Regex>,
    /// Reads the group `timestamp`, and with a format, dates that have several readings.
    pub times: TimeReader,
    /// How dates in figures can be read. With several, only a format settles it.
    orders: Vec<DateOrder>,
    /// The places inside a line.
    slots: Vec<Slot>,
    field: Option<Vec<u8>>,
}

/// The first line of an entry.
#[derive(Clone, Debug, Default)]
pub(super) struct Opening {
    /// Where its time is written. It is empty if that has colour codes in it.
    pub written: Range<usize>,
    pub stamp: Option<Stamp>,
    /// Whether the grammar alone would read it so.
    pub is_known: bool,
    /// Whether the next line is more of this one.
    pub is_partial: bool,
}

/// Why a file has no layout.
pub(super) enum Lack<'a> {
    Times,
    /// The dates have several readings, as the one in this line does.
    Order(&'a [u8]),
}

impl Layout {
    pub fn new(pattern: Option<Regex>, times: TimeReader) -> Layout {
        Layout { pattern, times, ..Layout::default() }
    }

    /// What `line` opens, if it starts an entry.
    #[inline]
    pub fn opening(&self, line: &[u8]) -> Option<Opening> {
        if let Some(pattern) = &self.pattern {
            return self.opening_under(pattern, line);
        }
        let visible = line::visible(line);
        let (at, found) = self.find(&visible)?;
        let (text, is_figures) = (&visible[at..at + found.len], found.spelling == Spelling::Figures);
        let by_format = self.times.format.as_ref().and_then(|format| format.read(text));
        let by_unit = || {
            (found.spelling == Spelling::Epoch && self.times.unit.is_some())
                .then(|| self.times.stamp(text, DateOrder::Any))
        };
        Some(Opening {
            written: if visible.len() == line.len() { at..at + found.len } else { 0..0 },
            stamp: by_format.or_else(|| by_unit()?).or((!is_figures || self.orders.len() == 1).then_some(found.stamp)),
            is_known: by_format.is_none() || visible.len() < line.len(),
            is_partial: at == 0 && line::is_partial(&visible[found.len..]),
        })
    }

    fn opening_under(&self, pattern: &Regex, line: &[u8]) -> Option<Opening> {
        if !pattern.capture_names().any(|name| name == Some("timestamp")) && !pattern.is_match(line) {
            return None;
        }
        let known = |(at, found): Hit| Opening {
            written: at..at + found.len,
            stamp: Some(found.stamp),
            is_known: true,
            is_partial: false,
        };
        let Some(group) = pattern.captures(line)?.name("timestamp") else {
            return Some(line::first_time(line, &[]).map(known).unwrap_or_default());
        };
        // A time in a known spelling needs no format, so logs of both kinds can be mixed.
        let (text, plain) = (group.as_bytes().trim_ascii(), TimeReader::default());
        let by_options = self.times.stamp(text, DateOrder::Any);
        let stamp = by_options
            .or_else(|| plain.stamp(text, DateOrder::Any))
            .or_else(|| Some(line::first_time(text, &[])?.1.stamp));
        let is_known = (by_options.is_none() || self.times.format.is_none()) && line::first_time(text, &[]).is_some();
        Some(Opening { written: group.range(), stamp, is_known, is_partial: false })
    }

    #[inline]
    fn find(&self, line: &[u8]) -> Option<Hit> {
        let start = line::start(line);
        if let Some(found) = line::read_at(&line[start..], &self.orders) {
            return Some((start, found));
        } else if line::is_directive(line) || matches!(line, [b'\t', ..] | [b' ', b' ', b' ', b' ', ..]) {
            return None;
        }
        let own_field =
            self.field.as_ref().and_then(|own| line::time_fields(line, &self.orders, |name| name == own).next());
        let field = own_field.or_else(|| line::has_fields(line).then(|| line::usual_field(line, &self.orders))?);
        field.map(|(_, hit)| hit).or_else(|| {
            let is_epoch = self.slots.first()?.spelling == Spelling::Epoch;
            let hit = if is_epoch { line::first_epoch(line) } else { line::first_time(line, &self.orders) };
            hit.filter(|(at, found)| self.slots.contains(&Slot::of(&line[..*at], found.spelling)))
        })
    }

    /// Learns from a file's first `lines`. Its `last_lines` are only asked for if the dates have several readings, and no date
    /// is after `latest`.
    pub fn learn<'a>(
        &mut self,
        lines: &[&'a [u8]],
        last_lines: impl FnOnce() -> Vec<u8>,
        latest: Nanos,
    ) -> Result<(), Lack<'a>> {
        if self.pattern.is_none() {
            let visible: Vec<Cow<'_, [u8]>> = lines.iter().map(|line| line::visible(line)).collect();
            let worded = visible
                .iter()
                .map(|line| &line[..])
                .filter(|line| !line.trim_ascii().is_empty() && !line::is_directive(line));
            (self.orders, self.slots, self.field) = (DateOrder::READINGS.to_vec(), Vec::new(), None);
            let worded: Vec<&[u8]> = worded.collect();
            self.learn_place(&worded, true);
            // A number before the time may have been an id after all.
            if self.slots.is_empty() && self.field.is_none() {
                self.learn_place(&worded, false);
            }
            self.learn_order(lines, last_lines, latest)?;
        }
        lines.iter().find_map(|line| self.opening(line)).map(drop).ok_or(Lack::Times)
    }

    fn learn_place(&mut self, lines: &[&[u8]], trusts_epochs: bool) {
        let at_start = |line: &[u8]| line::read_at(&line[line::start(line)..], &self.orders).is_some();
        let started = lines.iter().filter(|line| at_start(line)).count();
        let outer: Vec<&[u8]> = lines
            .iter()
            .copied()
            .filter(|line| !at_start(line) && !line.starts_with(b"\t") && !line.starts_with(b"    "))
            .collect();
        // A kernel's or a display server's log counts seconds from its start, and any date in it is part of a message.
        let has_uptime = |line: &&&[u8]| {
            line.starts_with(b"[")
                && line[1..].trim_ascii_start().split(|byte| *byte == b']').next().is_some_and(is_uptime)
        };
        if lines.first().is_none_or(|first| at_start(first))
            || 2 * outer.iter().filter(has_uptime).count() > outer.len()
        {
            return;
        }
        let mut first_slot = None;
        let (mut fields, mut slots) = (BTreeMap::<&[u8], usize>::new(), BTreeMap::<Slot, Vec<Nanos>>::new());
        for line in &outer {
            let time = line::first_time(line, &self.orders).filter(|(at, _)| line::clock(&line[..*at]).is_none());
            let is_in_field = |at: usize| matches!(line[..at].trim_ascii_end(), [.., b'=' | b'"'] | [.., b'"', b':']);
            let is_structured = line::has_fields(line) || time.is_none_or(|(at, _)| is_in_field(at));
            let named = || {
                let mut named = line::time_fields(line, &self.orders, |name| {
                    name.to_ascii_lowercase().windows(4).any(|part| part == b"time")
                });
                named.next().filter(|_| named.next().is_none() && line::has_fields(line))
            };
            let epoch = line::first_epoch(line)
                .filter(|(at, _)| time.is_none_or(|(later, _)| trusts_epochs && *at < later && !is_in_field(*at)));
            match (
                is_structured.then(|| line::usual_field(line, &self.orders).or_else(named)).flatten(),
                epoch.or(time),
            ) {
                (Some((name, _)), _) => *fields.entry(name).or_default() += 1,
                // The other fields of JSON hold dates of all kinds.
                (None, Some((at, found))) if !line.starts_with(b"{") => {
                    let slot = Slot::of(&line[..at], found.spelling);
                    first_slot = first_slot.or(Some(slot).filter(|_| fields.is_empty()));
                    slots.entry(slot).or_default().push(found.stamp.rough());
                }
                (None, _) => {}
            }
        }
        let field = fields.into_iter().max_by_key(|(_, count)| *count);
        // An entry may have a second time on a later line, so the place that comes first counts double.
        let votes = |(slot, times): &(&Slot, &Vec<Nanos>)| times.len() * if first_slot == Some(**slot) { 2 } else { 1 };
        let main =
            slots.iter().rev().max_by_key(votes).filter(|main| field.is_none_or(|(_, count)| count < votes(main)));
        let Some((&main, times)) = main else {
            return self.field = field.filter(|(_, count)| *count > started).map(|(name, _)| name.to_vec());
        };
        // A place with more or fewer words before it counts too, if its times lie among those of the main one.
        let span = times.iter().min().zip(times.iter().max()).map_or(0..0, |(least, most)| least - DAY..most + DAY);
        let is_among = |times: &[Nanos]| times.iter().all(|time| span.contains(time));
        let alike: Vec<_> = slots
            .iter()
            .filter(|(slot, times)| {
                slot.spelling == main.spelling && (slot.is_like(main) || times.len() > 2) && is_among(times)
            })
            .collect();
        let count: usize = alike.iter().map(|(_, times)| times.len()).sum();
        let is_credible = match main.spelling {
            // Ids look like epoch numbers too, but do not follow each other closely.
            Spelling::Epoch => {
                2 * count >= outer.len()
                    && 2 * times.windows(2).filter(|pair| (pair[1] - pair[0]).abs() > 30 * DAY).count() < times.len()
            }
            _ => {
                4 * count >= outer.len()
                    || (count > 2 && 50 * count >= outer.len())
                    || (main.words <= 2 && line::first_time(lines[0], &self.orders).is_some())
            }
        };
        if is_credible && count > started {
            self.slots = alike.into_iter().map(|(slot, _)| *slot).collect();
        }
    }

    /// Keeps the orders under which all dates in figures exist, none is in the future, and they do not leap through the years.
    fn learn_order<'a>(
        &mut self,
        lines: &[&'a [u8]],
        last_lines: impl FnOnce() -> Vec<u8>,
        latest: Nanos,
    ) -> Result<(), Lack<'a>> {
        let in_figures = |line: &[u8]| {
            let line = line::visible(line);
            let (at, found) = self.find(&line)?;
            Some((found.spelling == Spelling::Figures).then(|| line[at..at + found.len].to_vec()))
        };
        let found: Vec<_> = lines.iter().filter_map(|line| Some((*line, in_figures(line)?))).collect();
        let mut dates: Vec<Vec<u8>> = found.iter().filter_map(|(_, date)| date.clone()).collect();
        let orders_of = |dates: &[Vec<u8>]| {
            let read = |order| {
                dates.iter().map(|date| Some(line::read_at(date, &[order])?.stamp.rough())).collect::<Option<Vec<_>>>()
            };
            let mut readings: Vec<_> =
                DateOrder::READINGS.into_iter().filter_map(|order| Some((order, read(order)?))).collect();
            let span =
                |times: &[Nanos]| times.iter().max().zip(times.iter().min()).map_or(0, |(most, least)| most - least);
            for is_likely in [&|times: &[Nanos]| times.iter().all(|time| *time <= latest), &|times: &[Nanos]| {
                span(times) < 360 * DAY
            }] as [&dyn Fn(&[Nanos]) -> bool; 2]
            {
                if readings.iter().any(|(_, times)| is_likely(times)) {
                    readings.retain(|(_, times)| is_likely(times));
                }
            }
            readings
        };
        let mut readings = orders_of(&dates);
        if !dates.is_empty() && readings.len() > 1 {
            dates.extend(each_line(&last_lines()).filter_map(|(_, line)| in_figures(line)?));
            readings = orders_of(&dates);
        }
        let example = found.iter().find(|(_, date)| date.is_some()).map(|(line, _)| *line);
        let are_most = 2 * found.iter().filter(|(_, date)| date.is_some()).count() > found.len();
        match (&readings[..], example) {
            ([(order, _)], Some(_)) => self.orders = vec![*order],
            (_, Some(_)) if self.times.format.is_some() => {}
            (_, Some(line)) if are_most => return Err(Lack::Order(line)),
            _ => self.orders.clear(),
        }
        Ok(())
    }

    /// Whether a line that starts no entry looks as if it should: it has a time that cannot be read, or one a little after that
    /// of the entry above.
    pub fn doubts(&self, line: &[u8], above: Option<Stamp>) -> bool {
        if self.pattern.is_some() || matches!(line, [] | [b' ' | b'\t' | b'#', ..]) {
            return false;
        }
        let line = line::visible(line);
        match line::first_time(&line, &[]).or_else(|| line::first_epoch(&line).filter(|(at, _)| *at <= 1)) {
            Some((at, _)) if line::clock(&line[..at.min(40)]).is_some() => true,
            Some((_, found)) => above.is_none_or(|above| {
                let year = calendar::date(above.rough()).0 as i16;
                let stamp =
                    if found.stamp.has_year == above.has_year { Some(found.stamp) } else { found.stamp.in_year(year) };
                stamp.is_some_and(|stamp| (SECOND..DAY).contains(&(stamp.rough() - above.rough())))
            }),
            None => {
                line::clock(&line[..line.len().min(40)]).is_some()
                    || line::read_at(&line, &DateOrder::READINGS).is_some()
            }
        }
    }
}

/// `12.100`, but no epoch number.
fn is_uptime(text: &[u8]) -> bool {
    text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'))
        && text.iter().position(|byte| *byte == b'.').is_some_and(|whole| whole < 10)
}
