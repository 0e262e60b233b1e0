//! Paths into an event, in the spellings that people bring from VRL, JSONPath and dotted names.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    Name(String),
    /// Counts from the end if negative.
    Index(isize),
}

/// The way to a field, such as `.a.b[0]` or `%metadata`. Parse one from text, or take it from an option.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    /// Whether the path starts with `%`, at the event's metadata.
    pub(crate) metadata: bool,
    pub(crate) segments: Vec<Segment>,
}

/// No event nests deeper, so a longer path is a mistake.
const MAX_SEGMENTS: usize = super::json::MAX_DEPTH;
/// `select` pads an array up to the index, so it must not be vast.
const MAX_INDEX: usize = 1_000_000;

fn is_bare(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '@' | '-')
}

impl Path {
    /// The path of one top-level field.
    pub(crate) fn field(name: &str) -> Path {
        Path { metadata: false, segments: vec![Segment::Name(name.to_owned())] }
    }

    /// Reads `.a.b[0]`, `."a.b"`, `%meta`, `a.b`, `$a.b`, `$.a.b` and `$['a b']`. An error gives the cause and the fix.
    pub(crate) fn parse(text: &str) -> Result<Path, String> {
        let text = text.trim();
        if text.is_empty() {
            return Err("it is empty; name a field, such as .timestamp".to_owned());
        }
        let metadata = text.starts_with('%');
        let rest = text.strip_prefix(['%', '$']).unwrap_or(text);
        let mut rest = rest.strip_prefix('.').unwrap_or(rest);
        let mut segments = Vec::new();
        while !rest.is_empty() {
            let (segment, after) = match (rest.strip_prefix('['), rest.strip_prefix('.')) {
                (Some(inside), _) => bracketed(inside)?,
                (_, Some(name)) if !segments.is_empty() => named(name)?,
                _ if segments.is_empty() => named(rest)?,
                _ => return Err(unexpected(rest)),
            };
            segments.push(segment);
            rest = after;
        }
        if segments.len() > MAX_SEGMENTS {
            return Err(format!("it has more than {MAX_SEGMENTS} parts, and no event nests that deep"));
        }
        Ok(Path { metadata, segments })
    }

    /// The name, if the path is `%name`.
    pub(crate) fn metadata_name(&self) -> Option<&str> {
        match self.segments.as_slice() {
            [Segment::Name(name)] if self.metadata => Some(name),
            _ => None,
        }
    }
}

fn unexpected(rest: &str) -> String {
    match rest.chars().next() {
        None | Some('.') => "a name is missing after a dot; write it like .http.status".to_owned(),
        Some('/') => {
            "it looks like a file; name a field, like .timestamp, in double quotes if it has a slash".to_owned()
        }
        Some(':') => {
            "':' cannot stand in a plain name; put the name in double quotes, like .\"a:b\", or give a key its \
                      direction or type in a table, like { path = \".a\", order = \"descending\" }"
                .to_owned()
        }
        Some(c) => format!("{c:?} cannot stand in a plain name; put the name in double quotes, like .\"user name\""),
    }
}

fn named(text: &str) -> Result<(Segment, &str), String> {
    if text.starts_with(['"', '\'']) {
        return quoted(text);
    }
    match text.split_at(text.find(|c| !is_bare(c)).unwrap_or(text.len())) {
        ("", rest) => Err(unexpected(rest)),
        (name, rest) => Ok((Segment::Name(name.to_owned()), rest)),
    }
}

fn quoted(text: &str) -> Result<(Segment, &str), String> {
    let mut chars = text.chars();
    let quote = chars.next();
    let mut name = String::new();
    while let Some(c) = chars.next() {
        match c {
            '\\' => name.extend(chars.next()),
            _ if Some(c) == quote => return Ok((Segment::Name(name), chars.as_str())),
            _ => name.push(c),
        }
    }
    Err("a quote is not closed; write it like .\"id.orig_h\"".to_owned())
}

fn bracketed(text: &str) -> Result<(Segment, &str), String> {
    let wrong = || format!("brackets must hold a whole number up to {MAX_INDEX}, like .items[0] or .items[-1]");
    if text.starts_with(['"', '\'']) {
        let (name, rest) = quoted(text)?;
        return Ok((name, rest.strip_prefix(']').ok_or_else(wrong)?));
    }
    let (digits, rest) = text.split_once(']').ok_or_else(wrong)?;
    let index = digits.trim().parse::<isize>().ok().filter(|index| index.unsigned_abs() <= MAX_INDEX);
    Ok((Segment::Index(index.ok_or_else(wrong)?), rest))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.metadata { "%" } else { "." })?;
        for (position, segment) in self.segments.iter().enumerate() {
            let dot = if position == 0 { "" } else { "." };
            match segment {
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Name(name) if !name.is_empty() && name.chars().all(is_bare) => write!(f, "{dot}{name}")?,
                Segment::Name(name) => write!(f, "{dot}\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_meet_in_one_form() {
        for (spellings, wanted) in [
            (&[".a.b[0]", "a.b[0]", "$a.b[0]", "$.a.b[0]", " $['a'][\"b\"][ 0 ] "][..], ".a.b[0]"),
            (&[".\"a.b\"", "'a.b'", "$['a.b']"], ".\"a.b\""),
            (&["%file"], "%file"),
            (&[".", "$"], "."),
            (&["@timestamp"], ".@timestamp"),
            (&["[-1].größe"], ".[-1].größe"),
        ] {
            for spelling in spellings {
                assert_eq!(Path::parse(spelling).unwrap().to_string(), wanted);
            }
        }
    }

    #[test]
    fn refuses_what_is_not_a_path() {
        for text in ["", "..a", ".a.", ".a..b", ".a b", ".a[", ".a[x]", ".a[*]", ".\"a", ".a[0]b", ".a[99999999]"] {
            assert!(Path::parse(text).is_err(), "{text}");
        }
    }
}
