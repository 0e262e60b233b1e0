use jiff::tz::TimeZone;

use super::calendar::rfc3339;
use super::*;

/// 2025-01-01T12:00:00Z.
const WALL: Nanos = 1_735_732_800 * SECOND;

fn read_all(reader: &TimeReader, texts: &[&str]) -> Vec<Option<String>> {
    let mut years = Years::default();
    texts.iter().map(|text| reader.text(text.as_bytes(), years.dating(0, WALL)).map(rfc3339)).collect()
}

fn read(text: &str) -> Option<String> {
    read_all(&TimeReader::default(), &[text]).remove(0)
}

#[test]
fn spellings_of_one_instant() {
    for text in [
        "2024-03-05T10:00:00Z",
        "2024-03-05t10:00z",
        "2024-03-05 11:00:00+01:00",
        "2024-03-05T11:00:00,000+0100",
        "2024-03-05T05:00-05",
        " 2024-03-05 10:00:00 UTC ",
        "2024-03-05 11:00:00 +0100 CET",
        "20240305T100000Z",
        "Tue, 05 Mar 2024 10:00:00 GMT",
        "[05/Mar/2024:11:00:00 +0100]",
        "1709632800",
        "1709632800000",
        "1709632800000000",
        "1709632800000000000",
        "1.7096328e9",
    ] {
        assert_eq!(read(text).as_deref(), Some("2024-03-05T10:00:00Z"), "{text}");
    }
}

#[test]
fn nanoseconds_are_exact_in_the_first_and_last_years() {
    for text in ["0001-01-01T00:00:00.000000001Z", "9999-12-31T23:59:59.999999999Z"] {
        assert_eq!(read(text).as_deref(), Some(text));
    }
    assert_eq!(read("1700000000.500000009").as_deref(), Some("2023-11-14T22:13:20.500000009Z"));
    assert_eq!(read("-0.5").as_deref(), Some("1969-12-31T23:59:59.500Z"));
}

#[test]
fn what_is_ambiguous_or_impossible_is_refused() {
    for text in [
        "",
        "03/04/2024",
        "2024-02-30",
        "2024-03-05T25:00Z",
        "2024-03-05T10:00:00 CET",
        "2024-03-05T10:00:00.",
        "1e30",
        "now",
    ] {
        assert_eq!(read(text), None, "{text}");
    }
}

#[test]
fn a_repeated_or_skipped_hour_takes_the_earlier_offset() {
    let vienna = TimeReader { zone: TimeZone::get("Europe/Vienna").ok(), ..TimeReader::default() };
    let times = read_all(&vienna, &["2024-10-27 02:30", "2024-03-31 02:30"]);
    assert_eq!(times, [Some("2024-10-27T00:30:00Z".into()), Some("2024-03-31T01:30:00Z".into())]);
}

#[test]
fn times_with_no_year_cross_a_new_year() {
    let syslog = TimeReader { format: Some("%b %e %H:%M:%S".into()), ..TimeReader::default() };
    let years: Vec<String> =
        read_all(&syslog, &["Dec 31 23:59:59", "Jan  1 00:00:01", "Dec 31 23:59:58"]).into_iter().flatten().collect();
    assert_eq!(years, ["2024-12-31T23:59:59Z", "2025-01-01T00:00:01Z", "2024-12-31T23:59:58Z"]);
}

#[test]
fn the_fraction_of_a_negative_epoch_time_goes_further_back() {
    let reader = TimeReader { format: Some("%s%.f".into()), ..TimeReader::default() };
    let texts = ["-1.25", "-0.25", "0.25", "1.25"];
    assert_eq!(
        read_all(&reader, &texts),
        [
            "1969-12-31T23:59:58.750Z",
            "1969-12-31T23:59:59.750Z",
            "1970-01-01T00:00:00.250Z",
            "1970-01-01T00:00:01.250Z"
        ]
        .map(|time| Some(time.to_owned()))
    );
}

#[test]
fn a_format_must_give_a_date_or_a_time_of_day() {
    assert!(
        ["%d.%m.%Y", "%H:%M", "%s", "%b %e %T", "%Y-%m-%dT%H:%M:%S%.f%z"]
            .iter()
            .all(|format| check_format(format).is_ok())
    );
    assert!(["%M:%S", "YYYY-MM-DD", "%Y-%m-%d %"].iter().all(|format| check_format(format).is_err()));
}

#[test]
fn a_fraction_of_any_length_is_read_to_the_nanosecond() {
    for (len, end) in (1..=12).flat_map(|len| ["Z", "", "+00:00", " UTC"].map(|end| (len, end))) {
        let digits = &"918273645546"[..len];
        let text = format!("2025-01-01T12:00:00.{digits}{end}");
        let nanos: Nanos = format!("{digits:0<9.9}").parse().unwrap();
        assert_eq!(TimeReader::default().iso_instant(text.as_bytes()), Some(WALL + nanos), "{text}");
    }
}

#[test]
fn a_time_does_not_depend_on_the_date_before_it() {
    let dates = ["2024-02-29", "2024-02-30", "2024-03-29", "2023-02-29", "2024-02-28", "1924-02-28", "2024/02-28"];
    let (reader, last) = (TimeReader::default(), LastDate::default());
    for date in dates.iter().flat_map(|first| dates.iter().flat_map(move |second| [first, second])) {
        let text = format!("{date}T01:02:03Z");
        let wanted = text.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_nanosecond);
        assert_eq!(reader.next_iso_instant(text.as_bytes(), &last), wanted, "{text}");
    }
}
