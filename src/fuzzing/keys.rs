use jiff::tz::TimeZone;

use crate::event::{Path, Placement, json};
use crate::time::calendar::{self, INSTANTS};
use crate::time::{
    DateOrder, LastDate, Moment, SECOND, Stamp, TimeFormat, TimeReader, Unit, Years, formats_for, grammar,
};

/// A time, or a format and a time on two lines.
pub fn times(input: &[u8]) {
    let (format, text) = match input.iter().position(|byte| *byte == b'\n') {
        Some(end) => {
            (str::from_utf8(&input[..end]).ok().and_then(|format| TimeFormat::new(format).ok()), &input[end + 1..])
        }
        None => (None, input),
    };
    let (mut years, plain) = (Years::default(), TimeReader::default());
    let own = TimeReader { unit: Some(Unit::Millis), format, zone: TimeZone::get("America/New_York").ok() };
    for reader in [&plain, &own] {
        if let Some(time) = reader.text(text, years.dating(0, 1_800_000_000 * SECOND)) {
            assert!(INSTANTS.contains(&time), "{time} is out of range");
            if (1..=9999).contains(&calendar::date(time).0) {
                assert_eq!(TimeReader::iso_stamp(calendar::rfc3339(time).as_bytes()).map(Stamp::rough), Some(time));
            }
        }
    }
    let short_path = plain.next_iso_instant(text, &LastDate::default());
    assert!(
        short_path.is_none() || short_path == TimeReader::iso_stamp(text).map(Stamp::rough),
        "the grammar reads it otherwise"
    );
    for format in formats_for(text) {
        assert!(TimeFormat::new(&format).unwrap().read(text).is_some());
    }
    let library = str::from_utf8(text).ok().and_then(|text| text.parse::<jiff::Timestamp>().ok());
    if let (Some(ours), Some(library)) = (short_path, library) {
        // The library folds a leap second into the one before, and we put it after.
        assert!(ours == library.as_nanosecond() || text.get(17..19) == Some(b"60"));
    }
    if let Some(found) = grammar::in_line(text, DateOrder::DayFirst) {
        let alone = Moment::read(&text[..found.len], DateOrder::DayFirst);
        assert_eq!(alone, Some(Moment::Dated(found.stamp)), "a time reads otherwise out of its line");
    }
}

pub fn paths(input: &[u8]) {
    let Some(path) = str::from_utf8(input).ok().and_then(|text| Path::parse(text).ok()) else { return };
    assert_eq!(Path::parse(&path.to_string()).as_ref(), Ok(&path));
    // Padding an array up to a large index is slow, and shows nothing new.
    if !path.metadata && path.segments.iter().all(|segment| !matches!(segment, crate::event::Segment::Index(100..))) {
        let mut out = Vec::new();
        json::set(br#"{"a":{"b":[1,{}]},"c":[]}"#, &path.segments, b"7", Placement::Last, &mut out);
        assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&out).is_ok(), "{}", out.escape_ascii());
    }
}
