//! What to tell the user of a log whose times cannot be read.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::layout::Lack;
use super::line;
use crate::event::excerpt;
use crate::time::{DateOrder, Spelling, formats_for};

const GENERAL: &str = r"say where entries start with pattern, and how their times read with format, as in --pattern '^(?<timestamp>\d\S+ \S+)' --format '%d/%m/%y %H:%M:%S'";

/// A date in figures, if there is one, and a time of day.
static FIGURES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)\b(\d\d?[-/.]\d\d? )?\d\d?:\d\d:\d\d([.,]\d+)?").ok());

/// A field of JSON that holds an ISO time or an epoch number.
static JSON_TIME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?-u)"([\w@]+)": *"?(\d{4}-\d\d-\d\d.\d\d:|1\d{9})"#).ok());

/// The `pattern` and the `format`s that fit `line`, or else how to write them.
pub(super) fn fix(line: &[u8]) -> String {
    if let Some(field) = JSON_TIME.as_ref().and_then(|field| field.captures(line)) {
        let name = String::from_utf8_lossy(&field[1]);
        return format!(r#"say which field has the time, as in --pattern '"{name}": *"?(?<timestamp>[^",}}]+)'"#);
    }
    let dated = line::first_time(line, &DateOrder::READINGS).filter(|(_, found)| found.spelling == Spelling::Figures);
    let place = dated.map(|(at, found)| at..at + found.len).or_else(|| Some(FIGURES.as_ref()?.find(line)?.range()));
    let formats = place.clone().map(|place| formats_for(&line[place])).unwrap_or_default();
    let Some(place) = place.filter(|_| !formats.is_empty()) else { return GENERAL.to_owned() };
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
    let note = if formats[0].contains("%d") { "" } else { ", which orders it by the time of day alone" };
    let formats: Vec<String> = formats.iter().map(|format| format!("--format '{format}'")).collect();
    format!("say how it reads: --pattern '^{before}(?<timestamp>{shape})' with {}{note}", formats.join(" or "))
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
        Lack::Order(_) => format!("its dates can be read in more than one way; one line is `{shown}`; {}", fix(line)),
        Lack::Times => {
            format!("no date and time stands in one place in its first {count} lines; one is `{shown}`; {}", fix(line))
        }
    }
}
