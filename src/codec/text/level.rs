//! How grave an entry says that it is.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::event::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Trace,
    Debug,
    Info,
    Notice,
    Warn,
    Error,
    Fatal,
}

/// The names of each level, in lower case.
const NAMES: [(Level, &str); 7] = [
    (Level::Trace, "trace|verbose|finest|finer|trc"),
    (Level::Debug, "debug|fine|dbg"),
    (Level::Info, "info|information|informational|inf|log"),
    (Level::Notice, "notice|note"),
    (Level::Warn, "warn|warning|wrn"),
    (Level::Error, "error|err|severe|eror"),
    (Level::Fatal, "fatal|critical|crit|alert|emerg|emergency|panic|dpanic|ftl"),
];

/// A level is not sought further into a line, but for one in a field.
const REACH: usize = 160;

struct Patterns {
    field: Regex,
    /// Syslog's priority, or the letter of glog or Android.
    mark: Regex,
    word: Regex,
}

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let names = NAMES.map(|(_, names)| names).join("|");
    let field = r#"(?i-u)(?:^|[\s{,])"?(level|lvl|severity|severity_?text|levelname|log[._]?level|@l|priority)"?(?:=|(?-i)": ?)"?(\w+)"#;
    let mark = r"(?-u)^<(\d{1,3})>|(?:^|[ :])([IWEF])\d{4} \d\d:|\.\d{3}(?: +\d+ +\d+)? ([VDIWEF])[ /]";
    // In small letters it is a level only in brackets, in a column, or straight after the time.
    let word = format!(
        r"(?-u)\b({})\b|[\[<|\t](?:\w+:)? ?((?i){names}) *[\]>|\t]|\d[Z\]:]?,? +((?i){names})[ :\t]",
        names.to_uppercase()
    );
    Some(Patterns { field: Regex::new(field).ok()?, mark: Regex::new(mark).ok()?, word: Regex::new(&word).ok()? })
});

impl Level {
    pub fn named(name: &[u8]) -> Option<Level> {
        let is_own = |(_, names): &(Level, &str)| names.split('|').any(|own| own.as_bytes().eq_ignore_ascii_case(name));
        NAMES.into_iter().find(is_own).map(|(level, _)| level)
    }

    fn of_syslog(priority: usize) -> Level {
        [Level::Fatal, Level::Fatal, Level::Fatal, Level::Error, Level::Warn, Level::Notice, Level::Info, Level::Debug]
            [priority % 8]
    }

    /// Numbers below 8 are syslog's, and the tens are those of pino and bunyan.
    fn of_value(value: &[u8]) -> Option<Level> {
        match str::from_utf8(value).ok()?.parse::<usize>() {
            Ok(priority @ ..8) => Some(Level::of_syslog(priority)),
            Ok(number) => [Level::Trace, Level::Debug, Level::Info, Level::Warn, Level::Error, Level::Fatal]
                .get((number / 10).checked_sub(1)?)
                .copied(),
            Err(_) => Level::named(value),
        }
    }

    /// The level of an entry. Java's own logging has it at the start of the second line.
    pub(super) fn of(entry: &[u8]) -> Option<Level> {
        let mut lines = entry.split(|byte| *byte == b'\n');
        Level::in_line(lines.next()?).or_else(|| {
            let word = lines.next()?.split(|byte| *byte == b':').next()?;
            Level::named(word).filter(|_| word.iter().all(u8::is_ascii_uppercase))
        })
    }

    pub(super) fn in_line(line: &[u8]) -> Option<Level> {
        let (Patterns { field, mark, word }, line) = (PATTERNS.as_ref()?, super::line::visible(line));
        let start = &line[..line.len().min(REACH)];
        let anywhere = |text: &[u8]| {
            field.captures_iter(text).find_map(|found| Some((found.get(0)?.start(), Level::of_value(&found[2])?)))
        };
        // An outer field of JSON comes before a nested one.
        let outer = || {
            let brace = memchr::memchr(b'{', start).filter(|brace| json::is_valid(&line[*brace..]))?;
            let mut plain = json::members(&line[brace..])
                .filter(|member| !matches!(member.value, [b'{' | b'[', ..]) && member.value.len() < 16);
            plain
                .find_map(|member| anywhere(&[&member.name, &b"="[..], member.value].concat()))
                .map(|(_, level)| (brace, level))
        };
        let in_field = || outer().or_else(|| anywhere(&line));
        let marked = || {
            let found = mark.captures(start)?.iter().skip(1).flatten().next()?;
            let level = match found.as_bytes() {
                b"V" => Level::Trace,
                b"D" => Level::Debug,
                b"I" => Level::Info,
                b"W" => Level::Warn,
                b"E" => Level::Error,
                b"F" => Level::Fatal,
                priority => Level::of_syslog(str::from_utf8(priority).ok()?.parse().ok()?),
            };
            Some((found.start(), level))
        };
        let worded = || {
            let found = word.captures(start)?.iter().skip(1).flatten().next()?;
            // In a line of fields, a word before the level's is part of a message.
            let is_quoted = start[..found.start()].contains(&b'"');
            Some((if is_quoted { usize::MAX } else { found.start() }, Level::named(found.as_bytes())?))
        };
        [in_field(), marked(), worded()].into_iter().flatten().min().map(|(_, level)| level)
    }
}
