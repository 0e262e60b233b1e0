//! Single values, as people write them. Flags give every value as text, so each reader takes that too.

use std::path::PathBuf;
use std::time::Duration;

use jiff::SpanRelativeTo;
use jiff::tz::TimeZone;

use super::{Node, Value, normalize};
use crate::event::{Number, Path};
use crate::time::{Nanos, SECOND, TimeFormat};

/// A value, or what is wrong with it and how to write it.
pub(crate) type Parsed<T> = Result<T, String>;

/// A hundred years. It keeps sums of durations far from overflow.
const MAX_DURATION: Nanos = 36_525 * 86_400 * SECOND;

pub(crate) fn text(node: &Node) -> Parsed<String> {
    match &node.value {
        Value::Text(text) if text.is_empty() => Err("it is empty; give it a value, or remove it".to_owned()),
        Value::Text(text) => Ok(text.clone()),
        _ => Err(format!("{node} is not text; put it in quotes")),
    }
}

pub(crate) fn file(node: &Node) -> Parsed<PathBuf> {
    text(node).map(PathBuf::from)
}

pub(crate) fn is_word(node: &Node, word: &str) -> bool {
    matches!(&node.value, Value::Text(text) if normalize(text) == word)
}

pub(crate) fn switch(node: &Node) -> Parsed<bool> {
    match node.value {
        Value::Bool(value) => Ok(value),
        _ if is_word(node, "true") => Ok(true),
        _ if is_word(node, "false") => Ok(false),
        _ => Err(format!("{node} is not true or false")),
    }
}

pub(crate) fn number(node: &Node) -> Parsed<Number> {
    let number = match &node.value {
        Value::Int(value) => Number::parse(value.to_string().as_bytes()),
        Value::Float(value) => Some(Number::Float(*value)),
        Value::Text(text) => Number::parse(text.trim().replace('_', "").as_bytes()),
        _ => None,
    };
    number
        .filter(|number| number.as_f64().is_finite())
        .map(Number::normalized)
        .ok_or_else(|| format!("{node} is not a number"))
}

/// A whole number of at least `least`.
pub(crate) fn count(least: usize) -> impl Fn(&Node) -> Parsed<usize> {
    move |node| match number(node) {
        Ok(Number::Int(value)) if value >= least as i128 => Ok(value.try_into().unwrap_or(usize::MAX)),
        _ => Err(format!("{node} is not a whole number of {least} or more")),
    }
}

pub(crate) fn size(node: &Node) -> Parsed<u64> {
    let written = text(node).unwrap_or_else(|_| node.to_string()).trim().to_lowercase().replace('_', "");
    let (digits, unit) = written.split_at(written.find(char::is_alphabetic).unwrap_or(written.len()));
    let power = match unit {
        "" | "b" => Some(0),
        "k" | "kb" | "ki" | "kib" => Some(1),
        "m" | "mb" | "mi" | "mib" => Some(2),
        "g" | "gb" | "gi" | "gib" => Some(3),
        "t" | "tb" | "ti" | "tib" => Some(4),
        _ => None,
    };
    match (digits.trim().parse::<f64>(), power) {
        (Ok(amount @ 0.0..), Some(power)) => Ok((amount * 1024f64.powi(power)).ceil() as u64),
        _ => Err(format!("{node} is not a size; write a number of bytes, or one like \"64K\", \"100M\" or \"2G\"")),
    }
}

/// A length of time, which may be zero.
pub(crate) fn length(node: &Node) -> Parsed<Nanos> {
    match number(node) {
        Ok(Number::Int(0)) => return Ok(0),
        Ok(number) => return Err(format!("{number} has no unit; write it like \"{number}s\" or \"{number}ms\"")),
        Err(_) => {}
    }
    let span = text(node).ok().and_then(|text| text.trim().to_lowercase().parse::<jiff::Span>().ok());
    match span
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .map(|length| length.as_nanos())
    {
        Some(length @ 0..=MAX_DURATION) => Ok(length),
        Some(_) => Err(format!("{node} is out of range; a duration runs from 0 to 100 years")),
        None => Err(format!("{node} is not a duration; write it like \"250ms\", \"5s\", \"10m\" or \"1h 30m\"")),
    }
}

pub(crate) fn positive_length(node: &Node) -> Parsed<Nanos> {
    Some(length(node)?).filter(|length| *length > 0).ok_or_else(|| "it must be longer than zero".to_owned())
}

pub(crate) fn duration(node: &Node) -> Parsed<Duration> {
    length(node).map(crate::time::duration)
}

/// `None` for `"off"`.
pub(crate) fn or_off<T>(read: impl Fn(&Node) -> Parsed<T>) -> impl Fn(&Node) -> Parsed<Option<T>> {
    move |node| match is_word(node, "off") || node.value == Value::Bool(false) {
        true => Ok(None),
        false => read(node).map(Some).map_err(|message| format!("{message}, or \"off\"")),
    }
}

pub(crate) fn path(node: &Node) -> Parsed<Path> {
    let Value::Text(text) = &node.value else {
        return Err(format!("{node} is not a path; write it like \".timestamp\""));
    };
    Path::parse(text).map_err(|cause| format!("{node} is not a path: {cause}"))
}

/// Distinct paths.
pub(crate) fn paths(node: &Node) -> Parsed<Vec<Path>> {
    let paths = node.items().iter().map(path).collect::<Parsed<Vec<Path>>>()?;
    match paths.iter().enumerate().find(|(at, path)| paths[..*at].contains(path)) {
        Some((_, path)) => Err(format!("{path} is listed twice; remove one")),
        None => Ok(paths),
    }
}

pub(crate) fn share(node: &Node) -> Parsed<f64> {
    let percent = text(node).ok().and_then(|text| text.trim().strip_suffix('%')?.trim().parse::<f64>().ok());
    match percent.map(|percent| percent / 100.0).or_else(|| number(node).ok().map(Number::as_f64)) {
        Some(share @ 1e-9..=0.5) => Ok(share),
        _ => Err(format!("{node} is not a share from 1e-9 to 0.5; write it like 0.001 or \"0.1%\"")),
    }
}

pub(crate) fn format(node: &Node) -> Parsed<TimeFormat> {
    TimeFormat::new(&text(node)?).map_err(|cause| {
        format!("{node} is not a usable strftime pattern: {cause}; write it like \"%d/%m/%Y %H:%M:%S\"")
    })
}

pub(crate) fn zone(node: &Node) -> Parsed<TimeZone> {
    let written = text(node)?;
    // As a rule of POSIX, `UTC+2` would be two hours behind.
    if let Some(offset) = crate::time::zone::from_utc(&written.trim().to_uppercase().replace(' ', "")) {
        return Ok(TimeZone::fixed(offset));
    }
    jiff::fmt::temporal::DateTimeParser::new()
        .parse_time_zone(written.trim())
        .map_err(|_| format!("{node} is not a time zone; write it like \"Europe/Vienna\", \"UTC\" or \"+01:00\""))
}

/// A size from 1 byte to 1G.
pub(crate) fn modest_size(node: &Node) -> Parsed<usize> {
    match size(node)? {
        size @ 1..=0x4000_0000 => Ok(size as usize),
        _ => Err("it must be above 0, and 1G at most".to_owned()),
    }
}

/// A time, or a duration that says how long ago. A time that names no zone is in `zone`, or else in UTC.
#[cfg(feature = "cli")]
pub(crate) fn moment(node: &Node, zone: Option<TimeZone>) -> Parsed<Nanos> {
    use crate::time::{DAY, TimeReader, Years, wall_clock};

    let (written, now) = (text(node).unwrap_or_else(|_| node.to_string()), wall_clock());
    let ago = Node::flag(Value::Text(written.trim_end_matches(" ago").to_owned()));
    let ago = length(&ago).ok().filter(|_| !written.contains(':'));
    let time = TimeReader { zone, ..TimeReader::default() }.text(written.as_bytes(), Years::default().dating(0, now));
    // A small number, or a time of day alone, would be in 1970.
    let time = ago.map(|ago| now - ago).or(time.filter(|time| time.abs() > 365 * DAY));
    time.ok_or_else(|| format!("{node} is no date or duration; write it like 2024-05-01T12:00, 2024-05-01 or 15m"))
}

/// A network address, which may be written as a URL.
#[derive(Debug, Default)]
pub(crate) struct Address {
    /// `host:port`, in lower case.
    pub authority: String,
    /// Whether the scheme is `https` rather than `http`, if there is one.
    pub is_https: Option<bool>,
    /// What follows the port, without a last slash.
    pub path: String,
}

/// `takes_path` says which paths a URL may have, beside none.
pub(crate) fn address(example: &str, takes_path: fn(&str) -> bool) -> impl Fn(&Node) -> Parsed<Address> {
    move |node| {
        let text = text(node).unwrap_or_default();
        if text.contains('@') {
            return Err("it cannot hold a user or a password; remove them".to_owned());
        }
        let (is_https, rest) = match text.trim().split_once("://").map(|(scheme, rest)| (scheme.to_lowercase(), rest)) {
            Some((scheme, rest)) if scheme == "http" || scheme == "https" => (Some(scheme == "https"), rest),
            _ => (None, text.trim()),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (authority, path) = (authority.to_lowercase(), path.trim_end_matches('/').to_owned());
        let is_host = |host: &str| match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(numeric) => numeric.parse::<std::net::Ipv6Addr>().is_ok(),
            None => !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)),
        };
        let usual_port =
            is_https.filter(|_| is_host(&authority)).map(|is_https| (&*authority, if is_https { 443 } else { 80 }));
        match usual_port
            .or_else(|| authority.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?))))
        {
            Some((host, port)) if is_host(host) && (path.is_empty() || takes_path(&path)) => {
                Ok(Address { authority: format!("{host}:{port}"), is_https, path })
            }
            _ => Err(format!(
                "{node} is not a host and a port; write it like {example}, with an IPv6 address in brackets"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str) -> Node {
        Node::flag(Value::Text(text.to_owned()))
    }

    #[test]
    fn durations_read_as_people_write_them() {
        for (text, millis) in
            [("250ms", 250), ("5S", 5000), ("1h 30m", 5_400_000), ("1.5s", 1500), (" 2 days", 172_800_000), ("0", 0)]
        {
            assert_eq!(length(&written(text)), Ok(millis * 1_000_000), "{text}");
        }
        for text in ["5", "-5s", "soon", "1 month", "", "99999999h"] {
            assert!(length(&written(text)).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_powers_of_1024() {
        for (text, bytes) in [("100", 100), ("256k", 256 << 10), ("1.5 MiB", 3 << 19), ("2GB", 2 << 30)] {
            assert_eq!(size(&written(text)), Ok(bytes), "{text}");
        }
        for text in ["-5M", "M", "5X", "1,5M", "inf", "nan"] {
            assert!(size(&written(text)).is_err(), "{text}");
        }
    }
}
