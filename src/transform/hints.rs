//! Warns, once each, of paths and keys that look like mistakes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use regex::bytes::RegexSet;

use crate::event::cell::{self, Decimal};
use crate::event::{Batch, Field, Form, Measure, Number, Path, Segment, json};
use crate::key::Value;
use crate::time::grammar;

/// A bit for each kind of value that a path has shown.
pub(crate) type Seen = u16;

pub(crate) const PRESENT: Seen = 1;
const BOOLEAN: Seen = 2;
pub(crate) const NUMBER: Seen = 4;
pub(crate) const TIME: Seen = 8;
const NUMERIC_TEXT: Seen = 16;
const TEXT: Seen = 32;
const DATE_TEXT: Seen = 64;
const AMOUNT_TEXT: Seen = 128;
/// Dates and times that sort well among their like, such as `2024/10/12`, but not beside `2024/9/1`.
const PADDED_TEXT: Seen = 256;
/// A number in a column that is mostly words.
const NUMBER_AMONG_WORDS: Seen = 512;
/// A time with no offset, and one with an offset that is not zero. These two are not kept in [`Watched::seen`].
pub(crate) const LOCAL_TIME: Seen = 1024;
pub(crate) const SHIFTED_TIME: Seen = 2048;
const DURATION: Seen = 4096;
const ADDRESS: Seen = 8192;
const ANY_TEXT: Seen = NUMERIC_TEXT | TEXT | DATE_TEXT | AMOUNT_TEXT | PADDED_TEXT;

/// How long a live stream is given to show a path.
const SAMPLING_TIME: Duration = Duration::from_secs(2);
/// A larger event is not searched for a name to suggest.
const MAX_SAMPLE: usize = 64 << 10;
const MAX_NAMED_FILES: usize = 5;

#[inline(always)]
pub(crate) fn note_kind(value: &Value<'_>, field: &Field<'_>, seen: &mut Seen) {
    *seen |= match value {
        Value::Null => 0,
        Value::Bool(_) => BOOLEAN,
        Value::Number(_) | Value::Long(_) => NUMBER,
        Value::Duration(_) => DURATION,
        Value::Address(_) => ADDRESS,
        Value::Time(_) => TIME,
        Value::Text(text)
            if matches!(field, Field::Written(_, Form::Word(_)))
                && !cell::is_null(text)
                && Measure::read(text).is_none() =>
        {
            NUMBER_AMONG_WORDS
        }
        Value::Text(text) if *seen & TEXT == 0 => kind_of_text(text.trim_ascii()),
        Value::Text(_) => TEXT,
    };
}

fn kind_of_text(text: &[u8]) -> Seen {
    let is_unit = |c: char| "$€£¥% \u{a0}".contains(c);
    let is_code = |word: &str| word.len() <= 3 && word.chars().all(char::is_alphabetic);
    let amount = || {
        let text = str::from_utf8(text).ok()?;
        let figures = text.rsplit_once(' ').filter(|(_, last)| is_code(last)).map_or(text, |(figures, _)| figures);
        Decimal::Point.read_any(figures.trim_matches(is_unit).as_bytes())
    };
    match text {
        _ if Number::parse(text).is_some() => NUMERIC_TEXT,
        _ if starts_with_day_or_month(text) => DATE_TEXT,
        _ if amount().is_some() => AMOUNT_TEXT,
        _ => kind_of_figures(text),
    }
}

/// Tells apart what a spreadsheet makes of a date that starts with its year, of a time of day, and of a month.
fn kind_of_figures(text: &[u8]) -> Seen {
    static KINDS: LazyLock<Option<RegexSet>> = LazyLock::new(|| {
        let padded = r"(?-u)^(\d{4}[-/.]\d\d[-/.]\d\d|(\d{4}[-/.]\d\d[-/.]\d\d )?\d\d:\d\d(:\d\d)?)$";
        let any = r"(?xi-u) ^( \d{4}[-/.]\d\d?[-/.]\d\d? | (\d{4}[-/.]\d\d?[-/.]\d\d?\x20)? \d\d?:\d\d(:\d\d)? (\x20?[ap]m)?
            | (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[-\x20](\d\d){1,2} )$";
        RegexSet::new([padded, any]).ok()
    });
    let first = KINDS.as_ref().and_then(|kinds| kinds.matches(text).into_iter().next());
    first.map_or(TEXT, |kind| [PADDED_TEXT, DATE_TEXT][kind])
}

/// Whether it is a date such as `31/01/24` or `Jan 31, 2024`.
fn starts_with_day_or_month(text: &[u8]) -> bool {
    let is_figure =
        |part: &[u8], widths: [usize; 2]| widths.contains(&part.len()) && part.iter().all(u8::is_ascii_digit);
    let (is_short, is_month) = (|part| is_figure(part, [1, 2]), |part| grammar::month(part).is_some());
    let mut parts = text.split(|byte| b"/.-, :".contains(byte)).filter(|part| !part.is_empty());
    let (Some(first), Some(second), Some(year)) = (parts.next(), parts.next(), parts.next()) else { return false };
    // Versions and addresses have dots too, and times of day colons.
    let year_widths = if matches!(text.get(first.len()), Some(b'.' | b':')) { [4, 4] } else { [2, 4] };
    let has_day = (is_short(first) && (is_short(second) || is_month(second))) || (is_month(first) && is_short(second));
    has_day && is_figure(year, year_widths)
}

#[derive(Debug)]
pub(crate) struct Watched {
    path: Path,
    is_key: bool,
    seen: Seen,
    warned: bool,
}

impl Watched {
    pub fn new(path: Path, is_key: bool) -> Watched {
        Watched { path, is_key, seen: 0, warned: false }
    }

    /// What is wrong, if anything. Absence is only judged once `settled`.
    fn complaint(&self, settled: bool, sample: &[u8]) -> Option<String> {
        let path = &self.path;
        let kinds = [
            (BOOLEAN, "booleans"),
            (NUMBER, "numbers"),
            (DURATION, "durations"),
            (ADDRESS, "addresses"),
            (TIME, "timestamps"),
            (ANY_TEXT, "strings"),
        ];
        let held = kinds.iter().filter(|(bits, _)| self.seen & bits != 0).map(|(_, name)| *name);
        if held.clone().count() > 1 {
            let held = held.collect::<Vec<_>>().join(" and ");
            Some(format!(
                "{path} holds both {held}, which sort apart; give the key a type: number, timestamp or string"
            ))
        } else if self.seen & NUMBER_AMONG_WORDS != 0 {
            Some(format!(
                "{path} holds numbers among words, so all sort as text (\"10\" before \"9\"); \
                 give the key the type number, or string to keep it so"
            ))
        } else if !settled {
            None
        } else if self.seen == PRESENT | NUMERIC_TEXT {
            Some(format!(
                "{path} holds only numbers in quotes, which sort as text (\"10\" before \"9\"); \
                 give the key the type number (-k {path}:number), or string to keep it so"
            ))
        } else if self.seen & (TEXT | DATE_TEXT) == DATE_TEXT {
            Some(format!(
                "{path} holds dates that sort as text, not by time; give the key a format, such as \"%d/%m/%Y\", \
                 or the type string to keep it so"
            ))
        } else if self.seen & (TEXT | AMOUNT_TEXT) == AMOUNT_TEXT {
            Some(format!(
                "{path} holds amounts with signs or commas in them, which sort as text (\"$10\" before \"$9\"); \
                 save them as plain numbers, or give the key the type string to keep it so"
            ))
        } else {
            (self.seen == 0).then(|| format!("no event has {path}{}", suggestion(path, sample)))
        }
    }
}

pub(crate) struct Hints {
    watched: Vec<Watched>,
    /// The first valid event, as JSON.
    sample: Option<Vec<u8>>,
    settles_at: Option<Duration>,
    settled: bool,
    /// For each file that has had events, its name, unless one of them had a key.
    keyless_files: BTreeMap<usize, Option<String>>,
    /// The files that have had times with no offset, and those that have had shifted ones. `None` once that is warned of.
    zoned_files: Option<[BTreeSet<String>; 2]>,
}

impl Hints {
    pub fn new(watched: Vec<Watched>) -> Hints {
        Hints {
            watched,
            sample: None,
            settles_at: None,
            settled: false,
            keyless_files: BTreeMap::new(),
            zoned_files: Some(Default::default()),
        }
    }

    pub fn observe(&mut self, batch: &Batch, seen: &[Seen], waited: Duration) {
        self.watched
            .iter_mut()
            .zip(seen)
            .for_each(|(watched, seen)| watched.seen |= seen & !(LOCAL_TIME | SHIFTED_TIME));
        for (files, bit) in self.zoned_files.iter_mut().flatten().zip([LOCAL_TIME, SHIFTED_TIME]) {
            let is_seen = seen.iter().any(|seen| seen & bit != 0);
            let first = batch.iter().next().filter(|_| is_seen);
            files.extend(first.map(|event| event.file().map_or("the input".to_owned(), |file| file.name.clone())));
        }
        let has_key = self.watched.iter().zip(seen).any(|(watched, seen)| watched.is_key && *seen != 0);
        if let [context] = batch.contexts.all()
            && let Some(file) = context.file().filter(|_| !batch.is_empty())
        {
            self.keyless_files.entry(file.number).or_insert_with(|| Some(file.name.clone())).take_if(|_| has_key);
        }
        if self.sample.is_none() {
            let valid = batch.iter().map(|event| event.json()).find(|text| json::is_valid(text));
            self.sample = valid.map(|text| if text.len() <= MAX_SAMPLE { text.into_owned() } else { Vec::new() });
            self.settles_at = self.sample.as_ref().map(|_| waited + SAMPLING_TIME);
        }
    }

    /// Says so, if there were events and none had any of the keys.
    pub fn lack_of_keys(&self) -> Option<String> {
        let (sample, mut keys) = (self.sample.as_ref()?, self.watched.iter().filter(|watched| watched.is_key));
        let first = keys.clone().next().filter(|_| keys.all(|key| key.seen == 0))?;
        Some(format!("no event has {}{}", self.keys(), suggestion(&first.path, sample)))
    }

    fn keys(&self) -> String {
        let keys = self.watched.iter().filter(|watched| watched.is_key);
        keys.map(|key| key.path.to_string()).collect::<Vec<_>>().join(" or ")
    }

    fn warn_of_files(&mut self, name: &str) {
        let files = std::mem::take(&mut self.keyless_files);
        let keyless: Vec<&str> = files.values().flatten().map(String::as_str).collect();
        if (1..files.len()).contains(&keyless.len()) {
            tracing::warn!(
                "{name}: no event of {} has {}; check the names of the fields there",
                some_of(keyless),
                self.keys()
            );
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        let in_doubt = |watched: &Watched| {
            !watched.warned && (watched.seen == 0 || (watched.seen & ANY_TEXT != 0 && watched.seen & TEXT == 0))
        };
        self.settles_at.filter(|_| !self.settled && self.watched.iter().any(in_doubt))
    }

    pub fn warn(&mut self, name: &str, waited: Duration, at_end: bool) {
        if at_end {
            self.warn_of_files(name);
        }
        let Some(sample) = &self.sample else { return };
        self.settled |= at_end || self.settles_at.is_some_and(|at| at <= waited);
        if let Some(files) =
            self.zoned_files.take_if(|files| self.settled && files.iter().all(|files| !files.is_empty()))
        {
            let [local, shifted] = files.each_ref().map(|files| some_of(files.iter().map(String::as_str).collect()));
            tracing::warn!(
                "{name}: times in {local} have no offset, and are read as UTC; those in {shifted} are in another zone, so \
                 say which zone these are in with timezone, as in --timezone America/Chicago or --timezone UTC"
            );
        }
        for watched in self.watched.iter_mut().filter(|watched| !watched.warned) {
            if let Some(complaint) = watched.complaint(self.settled, sample) {
                watched.warned = true;
                tracing::warn!("{name}: {complaint}");
            }
        }
    }
}

/// The first few names, and how many more there are.
fn some_of(names: Vec<&str>) -> String {
    let (named, others) = names.split_at(names.len().min(MAX_NAMED_FILES));
    named.join(", ") + &if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) }
}

fn suggestion(wanted: &Path, sample: &[u8]) -> String {
    if sample.starts_with(b"[") {
        return "; the first event is an array, and `jq -c '.[]'` makes an event of each element".to_owned();
    }
    let lists_objects = |value: &[u8]| {
        value.starts_with(b"[") && json::elements(value).next().is_some_and(|first| first.starts_with(b"{"))
    };
    let mut known = Vec::new();
    list_paths(sample, &mut Vec::new(), &mut known);
    let plain = |path: &Path| path.to_string().to_lowercase().replace(['"', '%'], "");
    let score = |path: &Path| {
        let likeness = strsim::normalized_damerau_levenshtein(&plain(path), &plain(wanted));
        if path.segments.last() == wanted.segments.last() { likeness.max(0.7) } else { likeness }
    };
    let best = known.iter().map(|path| (score(path), path)).max_by(|a, b| a.0.total_cmp(&b.0));
    match best {
        Some((score, path)) if score >= 0.6 => format!("; did you mean {path}?"),
        Some(_) => {
            let names: Vec<String> =
                known.iter().filter(|path| path.segments.len() == 1).take(12).map(Path::to_string).collect();
            let is_batch = json::members(sample).any(|member| lists_objects(member.value));
            let unpack = if is_batch { "; a remap such as `. = .Records` makes events of a list" } else { "" };
            format!("; the first event has {}{unpack}", names.join(", "))
        }
        None => String::new(),
    }
}

fn list_paths(value: &[u8], above: &mut Vec<Segment>, known: &mut Vec<Path>) {
    for member in json::members(value) {
        if known.len() < 500 && member.name.len() <= 100 && above.len() < 8 {
            above.push(Segment::Name(String::from_utf8_lossy(&member.name).into_owned()));
            known.push(Path { metadata: false, segments: above.clone() });
            list_paths(member.value, above, known);
            above.pop();
        }
    }
}
