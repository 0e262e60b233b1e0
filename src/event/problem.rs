//! Why one event cannot be placed.

/// The `code` of an error record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Code {
    InvalidJson,
    InvalidCsv,
    InvalidEvent,
    MissingPath,
    NullKey,
    UnsortableKey,
    BadNumber,
    BadTimestamp,
    /// A date that reads two ways. It ends the run whatever `on_error` says, since the rest of its column is as doubtful.
    AmbiguousDate,
    FutureTimestamp,
    BadLifetime,
    Outlier,
    VrlFailed,
    TooLarge,
}

impl Code {
    pub const ALL: [Code; 14] = [
        Code::InvalidJson,
        Code::InvalidCsv,
        Code::InvalidEvent,
        Code::MissingPath,
        Code::NullKey,
        Code::UnsortableKey,
        Code::BadNumber,
        Code::BadTimestamp,
        Code::AmbiguousDate,
        Code::FutureTimestamp,
        Code::BadLifetime,
        Code::Outlier,
        Code::VrlFailed,
        Code::TooLarge,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Code::InvalidJson => "invalid_json",
            Code::InvalidCsv => "invalid_csv",
            Code::InvalidEvent => "invalid_event",
            Code::MissingPath => "missing_path",
            Code::NullKey => "null_key",
            Code::UnsortableKey => "unsortable_key",
            Code::BadNumber => "bad_number",
            Code::BadTimestamp => "bad_timestamp",
            Code::AmbiguousDate => "ambiguous_date",
            Code::FutureTimestamp => "future_timestamp",
            Code::BadLifetime => "bad_lifetime",
            Code::Outlier => "outlier",
            Code::VrlFailed => "vrl_failed",
            Code::TooLarge => "too_large",
        }
    }

    pub fn category(self) -> &'static str {
        match self {
            Code::InvalidJson | Code::InvalidCsv | Code::InvalidEvent => "input",
            Code::VrlFailed | Code::TooLarge => "vrl",
            _ => "key",
        }
    }
}

/// Boxed, so that results in the hot loops stay one word.
#[derive(Debug)]
pub(crate) struct Problem(Box<Details>);

#[derive(Debug)]
pub(crate) struct Details {
    pub code: Code,
    /// The cause and the fix. The place is added by whoever reports it.
    pub message: String,
    pub path: Option<String>,
}

impl Problem {
    #[cold]
    pub fn new(code: Code, message: String) -> Problem {
        Problem(Box::new(Details { code, message, path: None }))
    }

    #[cold]
    pub fn at(code: Code, path: &str, message: String) -> Problem {
        Problem(Box::new(Details { code, message, path: Some(path.to_owned()) }))
    }
}

impl std::ops::Deref for Problem {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

/// Why a transform cannot use an event. Give it to [`Output::reject`](crate::Output::reject).
#[derive(Debug)]
pub struct BadEvent(pub(crate) Problem);

impl BadEvent {
    /// One with the code `invalid_event`. `message` gives the cause and the fix; the place is added to it.
    pub fn new(message: impl Into<String>) -> BadEvent {
        BadEvent(Problem::new(Code::InvalidEvent, message.into()))
    }
}

impl std::fmt::Display for BadEvent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for BadEvent {}

/// Enough of a user's text to recognise it in a message.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const LONGEST: usize = 80;
    let start = String::from_utf8_lossy(&text[..text.len().min(4 * LONGEST + 4)]);
    match start.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &start[..end]),
        None => start.into_owned(),
    }
}

/// Whether a terminal would obey a character rather than show it.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes such characters.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if is_control(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}
