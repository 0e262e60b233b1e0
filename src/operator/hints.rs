//! Warns, once each, of paths and keys that look like mistakes.

use std::time::Duration;

use crate::event::{Batch, Number, Path, Segment, json};
use crate::key::Value;

pub(super) const PRESENT: u8 = 1;
const BOOLEAN: u8 = 2;
const NUMBER: u8 = 4;
const TIME: u8 = 8;
const NUMERIC_TEXT: u8 = 16;
const TEXT: u8 = 32;

/// How long a live stream is given to show a path.
const PATIENCE: Duration = Duration::from_secs(2);
/// A larger event is not searched for a name to suggest.
const MAX_SAMPLE: usize = 64 << 10;

#[inline(always)]
pub(super) fn note_kind(value: &Value<'_>, seen: &mut u8) {
    *seen |= match value {
        Value::Null => 0,
        Value::Bool(_) => BOOLEAN,
        Value::Number(_) => NUMBER,
        Value::Time(_) => TIME,
        Value::Text(text) if *seen & TEXT == 0 && Number::parse(text.trim_ascii()).is_some() => NUMERIC_TEXT,
        Value::Text(_) => TEXT,
    };
}

#[derive(Debug)]
pub(crate) struct Watched {
    path: Path,
    seen: u8,
    warned: bool,
}

impl Watched {
    pub fn new(path: Path) -> Watched {
        Watched { path, seen: 0, warned: false }
    }

    /// What is wrong, if anything. Absence is only judged once `settled`.
    fn complaint(&self, settled: bool, sample: &[u8]) -> Option<String> {
        let path = &self.path;
        let kinds =
            [(BOOLEAN, "booleans"), (NUMBER, "numbers"), (TIME, "timestamps"), (NUMERIC_TEXT | TEXT, "strings")];
        let held = kinds.iter().filter(|(bits, _)| self.seen & bits != 0).map(|(_, name)| *name);
        if held.clone().count() > 1 {
            let held = held.collect::<Vec<_>>().join(" and ");
            Some(format!(
                "{path} holds both {held}, which sort apart; give the key a type: number, timestamp or string"
            ))
        } else if !settled {
            None
        } else if self.seen == PRESENT | NUMERIC_TEXT {
            Some(format!(
                "{path} holds only numbers in quotes, which sort as text (\"10\" before \"9\"); \
                 give the key the type number (-k {path}:number), or string to keep it so"
            ))
        } else {
            (self.seen == 0).then(|| format!("no event has {path}{}", suggestion(path, sample)))
        }
    }
}

pub(super) struct Hints {
    watched: Vec<Watched>,
    /// The first valid event, as JSON.
    sample: Option<Vec<u8>>,
    settles_at: Option<Duration>,
    settled: bool,
}

impl Hints {
    pub fn new(watched: Vec<Watched>) -> Hints {
        Hints { watched, sample: None, settles_at: None, settled: false }
    }

    pub fn observe(&mut self, batch: &Batch, seen: &[u8], waited: Duration) {
        self.watched.iter_mut().zip(seen).for_each(|(watched, seen)| watched.seen |= seen);
        if self.sample.is_none() {
            let valid = batch.iter().map(|event| event.json()).find(|text| json::is_valid(text));
            self.sample = valid.map(|text| if text.len() <= MAX_SAMPLE { text.into_owned() } else { Vec::new() });
            self.settles_at = self.sample.as_ref().map(|_| waited + PATIENCE);
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        let in_doubt =
            |watched: &Watched| !watched.warned && (watched.seen == 0 || watched.seen == PRESENT | NUMERIC_TEXT);
        self.settles_at.filter(|_| !self.settled && self.watched.iter().any(in_doubt))
    }

    pub fn warn(&mut self, name: &str, waited: Duration, at_end: bool) {
        let Some(sample) = &self.sample else { return };
        self.settled |= at_end || self.settles_at.is_some_and(|at| at <= waited);
        for watched in self.watched.iter_mut().filter(|watched| !watched.warned) {
            if let Some(complaint) = watched.complaint(self.settled, sample) {
                watched.warned = true;
                tracing::warn!("{name}: {complaint}");
            }
        }
    }
}

fn suggestion(wanted: &Path, sample: &[u8]) -> String {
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
            format!("; the first event has {}", names.join(", "))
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
