//! What to tell the user of a log whose times cannot be read.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::layout::{Lack, Layout, Opening};
use super::line;
use crate::event::excerpt;
use crate::time::{DateOrder, Spelling, TimeFormat, TimeReader, calendar, formats_for};

const GENERAL: &str =
    "say where entries start with pattern, whose group timestamp is their time, and how that reads with format";

/// A day and a month in figures, and a time of day.
static FIGURES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)\b\d\d?[-/.]\d\d? \d\d?:\d\d:\d\d([.,]\d+)?").ok());

/// A field of JSON that holds an ISO time or an epoch number.
static JSON_TIME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?-u)"([\w@]+)": *"?(\d{4}-\d\d-\d\d.\d\d:|1\d{9})"#).ok());

/// Whether a pattern and a format find times in `lines`, and all that they find are whole and of a likely year.
fn works(pattern: &str, format: Option<&str>, lines: &[&[u8]]) -> bool {
    let (Ok(pattern), Ok(format)) = (Regex::new(pattern), format.map(TimeFormat::new).transpose()) else {
        return false;
    };
    let layout = Layout::new(Some(pattern), TimeReader { format, ..TimeReader::default() });
    let is_sound = |(line, Opening { written, stamp, .. }): (&&[u8], Opening)| {
        let is_part = matches!(line[written.end..], [b'0'..=b'9', ..] | [b':' | b'.' | b'/' | b'-', b'0'..=b'9', ..])
            || matches!(line[..written.start], [.., b'0'..=b'9'] | [.., b'0'..=b'9', b':' | b'.' | b'/' | b'-']);
        !is_part && stamp.is_some_and(|stamp| (1980..2100).contains(&calendar::date(stamp.rough()).0))
    };
    let mut found = lines.iter().filter_map(|line| Some((line, layout.opening(line)?))).peekable();
    found.peek().is_some() && found.all(is_sound)
}

/// The `pattern` and the `format`s that fit `line` and work on the `lines` around it, or else which options to write.
pub(super) fn fix(line: &[u8], lines: &[&[u8]]) -> String {
    if let Some(field) = JSON_TIME.as_ref().and_then(|field| field.captures(line)) {
        let pattern = format!(r#""{}": *"?(?<timestamp>[^",}}]+)"#, String::from_utf8_lossy(&field[1]));
        let advice = || format!("say which field has the time, as in --pattern '{pattern}'");
        return if works(&pattern, None, lines) { advice() } else { GENERAL.to_owned() };
    }
    let dated = line::first_time(line, &DateOrder::READINGS).filter(|(_, found)| found.spelling == Spelling::Figures);
    let place = dated.map(|(at, found)| at..at + found.len).or_else(|| Some(FIGURES.as_ref()?.find(line)?.range()));
    let Some(place) = place else { return GENERAL.to_owned() };
    let parts = line[place.clone()].chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let shape: String = parts
        .map(|part| match part {
            [b'0'..=b'9', ..] => r"\d+".to_owned(),
            [.., b'M' | b'm'] => r"\s*[APap][Mm]".to_owned(),
            _ => String::from_utf8_lossy(part).replace('.', r"\.").replace('+', "[-+]"),
        })
        .collect();
    let before = match line[..place.start] {
        [] => "",
        [b'['] => r"\[",
        _ => r"\S.*?\b",
    };
    let pattern = format!("^{before}(?<timestamp>{shape})");
    let formats = formats_for(&line[place])
        .into_iter()
        .filter(|format| format.contains("%d") && works(&pattern, Some(format), lines));
    match &formats.map(|format| format!("--format '{format}'")).collect::<Vec<_>>()[..] {
        [] => GENERAL.to_owned(),
        formats => format!("say how it reads: --pattern '{pattern}' with {}", formats.join(" or ")),
    }
}

/// Why a file whose first lines are these is refused, and the fix.
pub(super) fn refusal(lack: &Lack<'_>, lines: &[&[u8]], has_pattern: bool) -> String {
    let worded = || lines.iter().copied().filter(|line| !line.trim_ascii().is_empty() && !line::is_directive(line));
    let line = match lack {
        Lack::Order(line) => line,
        Lack::Times => worded()
            .find(|line| line::clock(&line[..line.len().min(40)]).is_some())
            .or(worded().next())
            .unwrap_or_default(),
    };
    let (count, shown) = (lines.len(), excerpt(line));
    match lack {
        _ if has_pattern => format!(
            "pattern matches none of the first {count} lines, such as `{shown}`; it must match the first line of each entry, \
             and format the text of its group timestamp"
        ),
        Lack::Order(_) => {
            format!("its dates can be read in more than one way; one line is `{shown}`; {}", fix(line, lines))
        }
        Lack::Times => {
            format!(
                "no date and time stands in one place in its first {count} lines; one is `{shown}`; {}",
                fix(line, lines)
            )
        }
    }
}
