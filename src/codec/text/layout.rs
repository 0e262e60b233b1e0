//! One writer's layout: where in a line its time stands, and how that is spelled. It is learnt from the first lines.
//!
//! An entry starts at a line with a time in that place, at the line's very start, or in the time field of JSON or logfmt. A
//! time anywhere else is part of a message.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::line::{self, Hit, Slot};
use crate::codec::lines::each_line;
use crate::event::excerpt;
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
    /// Words that name the time field and another that might as well be it.
    pub rival: Option<String>,
}

/// The first line of an entry.
#[derive(Clone, Debug, Default)]
pub(super) struct Opening {
    /// Where its time is written. It is empty if that has colour codes in it.
    pub written: Range<usize>,
    pub stamp: Option<Stamp>,
    /// Whether the grammar alone would read it so.
    pub is_known: bool,
    /// Whether it has only a time of day.
    pub lacks_date: bool,
    /// As [`line::container_stream`] gives them.
    pub stream: u8,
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
        self.opening_from(&visible, 0, visible.len() == line.len())
    }

    /// The same for a line without colours, whose own text starts at `start`. `is_as_written` says that it had none.
    #[inline]
    pub fn opening_from(&self, visible: &[u8], start: usize, is_as_written: bool) -> Option<Opening> {
        let (at, found) = self.find(&visible[start..])?;
        let (stream, is_partial) =
            if at == 0 { line::container_stream(&visible[start + found.len..]) } else { (0, false) };
        let at = start + at;
        let (text, is_figures) = (&visible[at..at + found.len], found.spelling == Spelling::Figures);
        let by_format = self.times.format.as_ref().and_then(|format| format.read(text));
        let by_unit = || {
            (found.spelling == Spelling::Epoch && self.times.unit.is_some())
                .then(|| self.times.stamp(text, DateOrder::Any))
        };
        Some(Opening {
            written: if is_as_written { at..at + found.len } else { 0..0 },
            stamp: by_format.or_else(|| by_unit()?).or((!is_figures || self.orders.len() == 1).then_some(found.stamp)),
            is_known: by_format.is_none() || !is_as_written,
            lacks_date: found.spelling == Spelling::Clock,
            stream,
            is_partial,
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
            ..Opening::default()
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
        Some(Opening { written: group.range(), stamp, is_known, ..Opening::default() })
    }

    #[inline]
    fn find(&self, line: &[u8]) -> Option<Hit> {
        let start = line::start(line);
        if let Some(found) = line::read_at(&line[start..], &self.orders) {
            return Some((start, found));
        } else if line::is_directive(line) || matches!(line, [b'\t', ..] | [b' ', b' ', b' ', b' ', ..]) {
            return None;
        }
        let own_field = self.field.as_ref().and_then(|own| {
            [1, i32::MAX]
                .into_iter()
                .find_map(|depth| line::time_fields(line, depth, &self.orders, |name| name == own).next())
        });
        let field = own_field.or_else(|| line::has_fields(line).then(|| line::usual_field(line, &self.orders))?);
        field.map(|(_, hit)| hit).or_else(|| {
            let hit = match self.slots.first()?.spelling {
                Spelling::Epoch => line::first_epoch(line),
                Spelling::Clock => line::first_clock(line),
                _ => line::first_time(line, &self.orders),
            };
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
            let trusts_epochs = !self.has_ids(&worded);
            for trusts_epochs in [trusts_epochs, !trusts_epochs] {
                if self.slots.is_empty() && self.field.is_none() {
                    self.learn_place(&worded, trusts_epochs);
                }
            }
            self.learn_brackets(&worded);
            self.learn_clock(&worded);
            self.learn_order(lines, last_lines, latest)?;
        }
        lines.iter().find_map(|line| self.opening(line)).map(drop).ok_or(Lack::Times)
    }

    /// Whether the numbers that might be epochs are ids: nearly each has a date beside it, and those go on as a log's times do.
    fn has_ids(&self, lines: &[&[u8]]) -> bool {
        let undated = lines.iter().filter(|line| line::read_at(&line[line::start(line)..], &self.orders).is_none());
        let epochs: Vec<(&[u8], Hit)> = undated.filter_map(|line| Some((*line, line::first_epoch(line)?))).collect();
        let with_date = |(line, (at, found)): &(&[u8], Hit)| {
            let is_plain = !line[*at..at + found.len].contains(&b'.') && !line[..*at].ends_with(b"[");
            let (_, date) = line::first_time(line, &self.orders).filter(|_| is_plain)?;
            Some([found.stamp.rough(), date.stamp.rough()])
        };
        let both: Vec<[Nanos; 2]> = epochs.iter().filter_map(with_date).collect();
        let steps = |of: usize| both.windows(2).map(move |pair| (pair[1][of] - pair[0][of]).abs());
        let leaps = |of| steps(of).filter(|step| *step > 300 * DAY).count();
        let stands_still = steps(1).all(|step| step == 0) && steps(0).any(|step| step > 0) && leaps(0) == 0;
        10 * both.len() >= 9 * epochs.len() && leaps(1) <= leaps(0) + both.len() / 10 && !stands_still
    }

    /// Takes a time in brackets as a second place, if all such lie among the entries' times. A server may write its access log so,
    /// between its other lines.
    fn learn_brackets(&mut self, lines: &[&[u8]]) {
        if !self.slots.is_empty() {
            return;
        }
        let times = lines.iter().filter_map(|line| self.find(line)).filter(|(_, found)| found.stamp.has_year);
        let Some(span) = times
            .map(|(_, found)| found.stamp.rough())
            .map(|time| time - DAY..time + DAY)
            .reduce(|all, own| all.start.min(own.start)..all.end.max(own.end))
        else {
            return;
        };
        let others =
            lines.iter().filter(|line| line.first().is_some_and(u8::is_ascii_graphic) && self.find(line).is_none());
        let bracketed = others.filter_map(|line| {
            let (at, found) = line::first_time(line, &[])?;
            let (slot, words) = (Slot::of(&line[..at], found.spelling), line[..at].split(|byte| *byte == b' ').count());
            (slot.is_bracketed() && words <= 5 && line[at + found.len..].starts_with(b"] "))
                .then_some((slot, found.stamp.rough()))
        });
        let (slots, times): (BTreeSet<Slot>, Vec<Nanos>) = bracketed.unzip();
        if times.iter().all(|time| span.contains(time)) {
            self.slots.extend(slots);
        }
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
        let (mut first_slot, mut rival) = (None, None);
        let (mut fields, mut slots) = (BTreeMap::<&[u8], usize>::new(), BTreeMap::<Slot, Vec<Nanos>>::new());
        for line in &outer {
            let time = line::first_time(line, &self.orders).filter(|(at, _)| line::clock(&line[..*at]).is_none());
            let is_in_field = |at: usize| matches!(line[..at].trim_ascii_end(), [.., b'=' | b'"'] | [.., b'"', b':']);
            let is_structured = line::has_fields(line) || time.is_none_or(|(at, _)| is_in_field(at));
            let mut named = || {
                let likely = if line::has_fields(line) { line::likely_fields(line, &self.orders) } else { Vec::new() };
                // Of several, the first counts, unless another says that the event starts then.
                let own = likely
                    .iter()
                    .find(|name| name.to_ascii_lowercase().windows(5).any(|part| part == b"start"))
                    .or(likely.first());
                rival = rival.or(likely.iter().copied().find(|name| Some(name) != own));
                own.copied()
            };
            let epoch = line::first_epoch(line)
                .filter(|(at, _)| time.is_none_or(|(later, _)| trusts_epochs && *at < later && !is_in_field(*at)));
            match (
                is_structured
                    .then(|| line::usual_field(line, &self.orders).map(|(name, _)| name).or_else(&mut named))
                    .flatten(),
                epoch.or(time),
            ) {
                (Some(name), _) => *fields.entry(name).or_default() += 1,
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
            let rival = field.zip(rival).filter(|((name, _), _)| !line::is_usual_field(name));
            self.rival = rival.map(|((own, _), other)| {
                format!("`{}` is taken as the time, and `{}` might be", excerpt(own), excerpt(other))
            });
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
                // One that never changes must be on every line.
                let least_share = match () {
                    () if count > 2 && times.iter().all(|time| *time == times[0]) => 100,
                    () if count > 2 && main.words <= 1 && main.follows_sign() => 25,
                    () => 50,
                };
                100 * count >= least_share * outer.len()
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

    /// Takes the place of a time of day, if the entries have nothing else. Lines with a date may stand above them.
    fn learn_clock(&mut self, lines: &[&[u8]]) {
        static DATE: LazyLock<Option<Regex>> = LazyLock::new(|| {
            // A day, a month or a year before the clock, or a date anywhere.
            let before = r"^\D*(\d{1,2}|\d{4}|\d{8}|\d+\D+\d+)[^\d:][^:]*\d:\d\d:\d\d";
            let month = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W{1,2}\d";
            Regex::new(&format!(r"(?i-u){before}|\b\d{{1,4}}[-/]\d\d?[-/]\d\d|\b\d\d\.\d\d\.\d\d(\d\d)?\b[^.]|{month}"))
                .ok()
        });
        let last_dated = lines.iter().rposition(|line| self.find(line).is_some());
        let below = &lines[last_dated.map_or(0, |at| at + 1)..];
        let (mut slots, mut dated) = (BTreeMap::<Slot, usize>::new(), 0);
        for (line, (at, _)) in below.iter().filter_map(|line| Some((line, line::first_clock(line)?))) {
            *slots.entry(Slot::of(&line[..at], Spelling::Clock)).or_default() += 1;
            dated += usize::from(DATE.as_ref().is_some_and(|date| date.is_match(line)));
        }
        let above = lines.len() - below.len();
        let is_credible = |(slot, count): &(Slot, usize)| {
            slot.words <= 3 && 4 * count >= below.len() && *count > above && 2 * dated < *count
        };
        if let Some((slot, _)) = slots.into_iter().max_by_key(|(_, count)| *count).filter(is_credible) {
            (self.slots, self.field) = (vec![slot], None);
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
            Some((at, found))
                if !line[..at].contains(&b':')
                    && self.slots.iter().any(|slot| slot.is_next_to(Slot::of(&line[..at], found.spelling))) =>
            {
                true
            }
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
