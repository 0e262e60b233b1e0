use jiff::tz::TimeZone;

use crate::event::{Path, Placement, json};
use crate::time::calendar::{self, INSTANTS};
use crate::time::{SECOND, TimeReader, Unit, Years, check_format, stamp};

/// A time, or a format and a time on two lines.
pub fn times(input: &[u8]) {
    let (format, text) = match input.iter().position(|byte| *byte == b'\n') {
        Some(end) => {
            (str::from_utf8(&input[..end]).ok().filter(|format| check_format(format).is_ok()), &input[end + 1..])
        }
        None => (None, input),
    };
    let (mut years, plain) = (Years::default(), TimeReader::default());
    let own = TimeReader {
        unit: Some(Unit::Millis),
        format: format.map(str::to_owned),
        zone: TimeZone::get("America/New_York").ok(),
    };
    for reader in [&plain, &own] {
        let read = [
            reader.text(text, years.dating(0, 1_800_000_000 * SECOND)),
            reader.logged(text, 2024, years.dating(0, 1_800_000_000 * SECOND)),
        ];
        for time in read.into_iter().flatten() {
            assert!(INSTANTS.contains(&time), "{time} is out of range");
            if (1..=9999).contains(&calendar::date(time).0) {
                assert_eq!(plain.iso_instant(calendar::rfc3339(time).as_bytes()), Some(time));
            }
        }
    }
    let library = str::from_utf8(text).ok().and_then(|text| text.parse::<jiff::Timestamp>().ok());
    if let (Some(ours), Some(library)) = (plain.iso_instant(text), library) {
        // The library folds a leap second into the one before, and we put it after.
        assert!(ours == library.as_nanosecond() || text.get(17..19) == Some(b"60"));
    }
    if let Some((place, found)) = stamp::find(text) {
        assert_eq!(stamp::whole(&text[place]), Some(found), "a time reads otherwise out of its line");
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
