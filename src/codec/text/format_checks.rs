//! Notices logs whose times are written in a way that is not known, so that none is put in a wrong order in silence.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::entries::{is_exception, is_indented, opening_time};
use crate::codec::framer::Place;
use crate::codec::lines::each_line;
use crate::error::{Error, Result};
use crate::event::excerpt;

const SURVEYED_LINES: u64 = 1000;
/// A time that starts this far in is inside the text. Before that come a level or a weekday.
const DEEP: usize = 16;
const FIX: &str = r"say where entries start with pattern, and how their times read with format, as in --pattern '^(?<timestamp>\d\S+ \S+)' --format '%d/%m/%y %H:%M:%S'";

/// A line that opens with a time of day, an epoch number or a date in figures.
static OPENS_WITH_TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?x-u) ^ [^\w\s]{0,2} \x20? [A-Z]? (
          \d{1,2}:\d\d:\d\d | 1\d{9}(\d{3}){0,3}\b | \d{6,8}[\x20_T-]\d{6}\b | \d{4,8}[\x20_T-]\d{1,2}:\d
        | \d{1,4}[-/.](\d{1,2}|[A-Za-z]{3})([-/.]\d{1,4})? [\x20_T:,-]{1,2} \d{1,2}[:.]\d )";
    Regex::new(pattern).ok()
});

/// A date and a time of day near the start of a line.
static HOLDS_TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?-u)^.{0,48}\b\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3})[-/. ]\d{1,4}[ _T:,-]{1,2}\d{1,2}[:.]\d\d[:.]\d\d")
        .ok()
});

/// A time of day right after a level, or a month that is not in English.
static HOLDS_CLOCK: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)^.{0,16}[ \[]\d\d:\d\d:\d\d[ .,\]]").ok());

/// A time of day and a zone's name. The names are listed, since `GET` and `INIT` follow a time as often.
static NAMES_ZONE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?x-u) \d:\d\d ([.,]\d+)? (\x20[AP]M)? \x20? (
          (A|AC|AE|AK|C|E|H|I|M|N|NZ|P)[SD]T | [CEM]ES?T | [BGJKS]ST | [CEW]AT | AWST | SAST | WEST | MSK | WIB | WITA?
        | (AR|BR|CL|CO|HK|IC|MY|NP|PH|PK|SG|TR)T ) \b";
    Regex::new(pattern).ok()
});

fn matches(regex: &Option<Regex>, text: &[u8]) -> bool {
    regex.as_ref().is_some_and(|regex| regex.is_match(text))
}

/// Whether a line that starts no entry looks as if it should.
fn seems_to_start(line: &[u8]) -> bool {
    let signs = [&OPENS_WITH_TIME, &HOLDS_TIME, &HOLDS_CLOCK];
    !is_indented(line) && signs.into_iter().any(|sign| matches(sign, line)) && !is_exception(line)
}

/// Whether the line's time comes with the name of a zone, from which no offset was taken.
fn has_unread_zone(line: &[u8]) -> bool {
    opening_time(line).is_some_and(|(time, stamp)| {
        stamp.clock.offset.is_none()
            && matches(&NAMES_ZONE, &line[time.start..line.len().min(time.end + " AKST ".len())])
    })
}

fn quote(number: u64, line: &[u8]) -> (u64, String) {
    (number, excerpt(line.trim_ascii_end()))
}

/// Judges a file by its first lines.
#[derive(Default)]
pub(super) struct SampleCheck {
    lines: u64,
    starts: u64,
    /// Lines that are not indented and start no entry, and those of them that look as if they should.
    others: u64,
    doubtful: u64,
    first: Option<(u64, String)>,
    first_doubtful: Option<(u64, String)>,
    /// A line whose known time comes after what seems to be its real one.
    first_shadowed: Option<(u64, String)>,
    first_unread_zone: Option<(u64, String)>,
    is_concluded: bool,
}

impl SampleCheck {
    pub fn observe(&mut self, lines: &[u8], place: &Place, pattern: Option<&Regex>) -> Result<()> {
        for (_, line) in each_line(lines).take((SURVEYED_LINES - self.lines) as usize) {
            self.lines += 1;
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if line.trim_ascii().is_empty() {
                continue;
            }
            self.first.get_or_insert_with(|| quote(self.lines, line));
            if self.first_unread_zone.is_none() && !place.inputs.has_timezone && has_unread_zone(line) {
                self.first_unread_zone = Some(quote(self.lines, line));
            }
            match (pattern, opening_time(line)) {
                (Some(pattern), _) => self.starts += u64::from(pattern.is_match(line)),
                (None, Some((time, _))) => {
                    self.starts += 1;
                    if self.first_shadowed.is_none() && seems_to_start(&line[..time.start]) {
                        self.first_shadowed = Some(quote(self.lines, line));
                    }
                }
                (None, None) if seems_to_start(line) => {
                    self.doubtful += 1;
                    self.first_doubtful.get_or_insert_with(|| quote(self.lines, line));
                }
                (None, None) => self.others += u64::from(!is_indented(line)),
            }
        }
        if self.lines == SURVEYED_LINES { self.conclude(place, pattern) } else { Ok(()) }
    }

    pub fn conclude(&mut self, place: &Place, pattern: Option<&Regex>) -> Result<()> {
        let SampleCheck { lines, starts, .. } = *self;
        let Some((number, line)) = self.first_doubtful.as_ref().or(self.first.as_ref()) else { return Ok(()) };
        let name = &place.file.name;
        if std::mem::replace(&mut self.is_concluded, true) {
            return Ok(());
        } else if starts == 0 && pattern.is_some() {
            return Err(Error::Failed(format!(
                "{name}: pattern matches none of the first {lines} lines, such as line {number}, `{line}`; \
                 it must match the first line of each entry, and format the text of its group timestamp"
            )));
        } else if starts == 0 || self.doubtful > starts {
            return Err(Error::Failed(format!(
                "{name}: {} of the first {lines} lines hold a time that can be read for certain, and line {number} is `{line}`; {FIX}",
                if starts == 0 { "none".to_owned() } else { format!("only {starts}") }
            )));
        }
        if let Some((number, line)) = &self.first_unread_zone {
            tracing::warn!(
                "{name}, line {number}: `{line}` names a zone that cannot be read for certain, so its time is taken as UTC; \
                 say which zone it is with timezone, as in --timezone America/Chicago"
            );
        }
        if let Some((number, line)) = &self.first_shadowed {
            tracing::warn!(
                "{name}, line {number}: `{line}` seems to open with a time that cannot be read for certain, \
                 and a later time in it is used; if that is the wrong one, {FIX}"
            );
        } else if self.others > 10 * starts {
            tracing::warn!(
                "{name}: only {starts} of the first {lines} lines hold a time that can be read for certain, \
                 and the others stay with the entry above them; if they are entries too, {FIX}"
            );
        }
        Ok(())
    }
}

/// Watches every line of a block, for logs that mix several styles.
#[derive(Default)]
pub(super) struct LineCheck {
    missed: Option<(u64, String)>,
    first_deep: Option<(u64, String)>,
    lead: i64,
}

impl LineCheck {
    /// `time` is where the time stands that makes the line start an entry.
    #[inline]
    pub fn observe(&mut self, number: u64, line: &[u8], time: Option<usize>) {
        match time {
            Some(..DEEP) => self.lead += 1,
            Some(DEEP..) => {
                self.lead -= 1;
                self.first_deep.get_or_insert_with(|| quote(number, line));
            }
            None if self.missed.is_none() && seems_to_start(line) => self.missed = Some(quote(number, line)),
            _ => {}
        }
    }

    /// `lead` is how many more of the file's entries have opened with their time than have had it inside.
    pub fn verdict(self, lead: &mut i64) -> Option<String> {
        *lead += self.lead;
        let missed = self.missed.map(|(number, line)| {
            format!("line {number}: `{line}` holds no time that can be read for certain, so it stays with the entry above; if it is an entry too, {FIX}")
        });
        let deep = self.first_deep.filter(|_| *lead >= 0).map(|(number, line)| {
            format!("line {number}: `{line}` is placed by the time inside it, though most entries open with theirs; if it belongs to the entry above, {FIX}")
        });
        missed.or(deep)
    }
}
