//! Reads from the first rows of a table what each column holds, and how its numbers and dates are written.

use std::collections::BTreeSet;

use super::cells::Cells;
use super::row::Column;
use crate::event::cell::{self, Content, Decimal, amount};
use crate::event::{Measure, excerpt};
use crate::time::{DateOrder, Moment, SECOND, time_of_day};

/// How many different values of each sort are told apart in a column. More would change no verdict that matters.
const MOST_DISTINCT: usize = 256;

/// Which decimal marks a column's numbers have shown.
#[derive(Clone, Copy, Default)]
struct Marks<'a> {
    point: bool,
    comma: bool,
    /// A number such as `1,234`.
    unclear: Option<&'a [u8]>,
}

impl<'a> Marks<'a> {
    fn observe(&mut self, text: &'a [u8]) {
        match (Decimal::Point.read(text), Decimal::Comma.read(text)) {
            (Some(_), None) => self.point = true,
            (None, Some(_)) => self.comma |= text.contains(&b','),
            (one, other) if one != other => self.unclear = self.unclear.or(Some(text)),
            _ => {}
        }
    }

    fn decimal(&self) -> Option<Decimal> {
        (self.point != self.comma).then_some(if self.point { Decimal::Point } else { Decimal::Comma })
    }
}

/// What one column's cells have shown.
#[derive(Clone, Default)]
struct Evidence<'a> {
    marks: Marks<'a>,
    /// Different values are counted, so that one word for "unknown" does not outweigh the numbers, however often it comes.
    figures: BTreeSet<&'a [u8]>,
    words: BTreeSet<&'a [u8]>,
    day_first: bool,
    month_first: bool,
    /// The first and the last part of each date that can also be read with its year first, and whether one cannot.
    outer_parts: [BTreeSet<u32>; 2],
    has_year_last: bool,
    /// Clocks such as `1:02:10`, and such as `59:30`. Side by side, they are a stopwatch's.
    has_seconds: bool,
    has_long_minutes: bool,
}

impl<'a> Evidence<'a> {
    fn observe(&mut self, text: &'a [u8]) {
        if cell::is_null(text) {
            return;
        }
        self.marks.observe(amount::split(text).1);
        let [day_first, month_first] =
            [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| Moment::read(text, order).is_some());
        (self.day_first, self.month_first) =
            (self.day_first || (day_first && !month_first), self.month_first || (month_first && !day_first));
        match (time_of_day(text), outer_parts(text)) {
            (Some(_), _) if text.iter().filter(|byte| **byte == b':').count() > 1 => self.has_seconds = true,
            (Some(time), _) => self.has_long_minutes |= time >= 24 * 3600 * SECOND,
            (None, Some(parts)) => self.outer_parts.iter_mut().zip(parts).for_each(|(seen, part)| seen.extend([part])),
            (None, None) => self.has_year_last |= day_first || month_first,
        }
        // `12B` may be a size or a seat.
        if matches!(text, [figures @ .., b'B' | b'd'] if !figures.is_empty() && figures.iter().all(u8::is_ascii_digit))
        {
            return;
        }
        let is_figure = day_first
            || month_first
            || Measure::read(text).is_some()
            || [Decimal::Point, Decimal::Comma].iter().any(|mark| mark.respell_amount(text).is_some());
        if self.figures.len().max(self.words.len()) < MOST_DISTINCT {
            if is_figure { &mut self.figures } else { &mut self.words }.insert(text);
        }
    }

    fn content(&self) -> Content {
        let [first, last] =
            self.outer_parts.each_ref().map(|seen| seen.last().zip(seen.first()).map(|(most, least)| most - least));
        match (self.day_first, self.month_first) {
            _ if self.words.len() > self.figures.len() || (self.has_seconds && self.has_long_minutes) => Content::Words,
            // Years change less than days do.
            _ if !self.has_year_last && first < last => Content::Figures(DateOrder::Doubtful),
            (true, false) => Content::Figures(DateOrder::DayFirst),
            (false, true) => Content::Figures(DateOrder::MonthFirst),
            _ => Content::Figures(DateOrder::Unknown),
        }
    }
}

/// For the decimal mark, unless it is `given`, a column's own numbers decide, then those of the other columns, then the
/// delimiter. A guess is warned of, under the name of the `file`.
pub(super) fn describe<'a>(
    names: Vec<String>,
    rows: impl Iterator<Item = Cells<'a>>,
    delimiter: u8,
    given: Option<Decimal>,
    file: &str,
) -> Vec<Column> {
    let mut evidence = vec![Evidence::default(); names.len()];
    for row in rows {
        evidence.iter_mut().zip(row).for_each(|(seen, cell)| seen.observe(cell.written.trim_ascii()));
    }
    let all = Marks {
        point: evidence.iter().any(|seen| seen.marks.point),
        comma: evidence.iter().any(|seen| seen.marks.comma) && delimiter != b',',
        unclear: None,
    };
    // Spreadsheets turn to semicolons where the comma is the decimal mark.
    let (usual, mut has_warned) = (if delimiter == b';' { Decimal::Comma } else { Decimal::Point }, false);
    let column = |(name, seen): (String, Evidence<'_>)| {
        let known = given.or(seen.marks.decimal()).or(all.decimal());
        let has_point = seen.marks.unclear.is_some_and(|text| text.contains(&b'.'));
        let decimal = known.unwrap_or(if has_point { Decimal::Point } else { usual });
        let is_guess = known.is_none() && (!has_point || usual == Decimal::Comma);
        if let Some(text) = seen.marks.unclear.filter(|_| is_guess && !has_warned)
            && let Some(number) = decimal.read(text)
        {
            has_warned = true;
            let (text, other) = (excerpt(text), if decimal == Decimal::Point { "comma" } else { "point" });
            tracing::warn!(
                "{file}: {text} in the column {name:?} is read as {number}; if that is wrong, set decimal to {other}"
            );
        }
        Column { name, decimal, content: seen.content() }
    };
    names.into_iter().zip(evidence).map(column).collect()
}

/// The first and the last part of a date such as `24-01-15`, which is also one with its year first.
fn outer_parts(text: &[u8]) -> Option<[u32; 2]> {
    let &[a, b, b'-' | b'/' | b'.', _, _, _, c, d, ..] = text else { return None };
    Moment::read(text, DateOrder::YearFirst).filter(|_| [a, b, c, d].iter().all(u8::is_ascii_digit))?;
    Some([[a, b], [c, d]].map(|[tens, ones]| u32::from(tens - b'0') * 10 + u32::from(ones - b'0')))
}
