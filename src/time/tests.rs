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
        "2024-03-05 11:00:00 CET",
        "2024-03-05 07:00:00 -0300 -03",
        "2024-03-05T11:00:00+01:00[Europe/Vienna]",
        "Tue, 5 Mar 2024 11:00 +0100 (CET)",
        "Tue Mar  5 02:00:00 PST 2024",
        "Tue Mar 05 2024 11:00:00 GMT+0100 (Central European Standard Time)",
        "March 5th, 2024 at 10:00 AM",
        "20240305100000",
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
        "2024-03-05T10:00:00 CST",
        "2024-03-05T10:00:00 XYZ",
        "24/05/01 10:00",
        "2024-03-05T10:00:00.",
        "1e30",
        "now",
    ] {
        assert_eq!(read(text), None, "{text}");
    }
}

#[test]
fn a_repeated_hour_takes_the_reading_that_does_not_go_back() {
    let vienna = TimeReader { zone: TimeZone::get("Europe/Vienna").ok(), ..TimeReader::default() };
    let local = ["01:59", "02:30", "02:27", "02:58", "02:01", "02:40", "03:01", "02:58"]
        .map(|clock| format!("2024-10-27 {clock}"));
    let utc = ["26T23:59", "27T00:30", "27T00:27", "27T00:58", "27T01:01", "27T01:40", "27T02:01", "27T01:58"];
    assert_eq!(
        read_all(&vienna, &local.each_ref().map(String::as_str)),
        utc.map(|time| Some(format!("2024-10-{time}:00Z")))
    );
    assert_eq!(read_all(&vienna, &["2024-03-31 02:30"]), [Some("2024-03-31T01:30:00Z".into())]);
}

#[test]
fn a_shared_name_is_settled_by_a_timezone_that_uses_it() {
    for (zone, wanted) in [("America/Chicago", Some("18")), ("Asia/Shanghai", Some("04")), ("Europe/Vienna", None)] {
        let reader = TimeReader { zone: TimeZone::get(zone).ok(), ..TimeReader::default() };
        assert_eq!(
            read_all(&reader, &["2024-07-01 12:00 CST"]),
            [wanted.map(|hour| format!("2024-07-01T{hour}:00:00Z"))]
        );
    }
}

#[test]
fn formats_are_those_of_python_and_chrono() {
    let read = |format: &str, text: &str| {
        read_all(&TimeReader { format: Some(TimeFormat::new(format).unwrap()), ..TimeReader::default() }, &[text])
            .remove(0)
    };
    for (format, text) in [
        ("%d.%m.%Y %H:%M %z", "01.05.2024 12:00 Z"),
        ("%d.%m.%Y %H:%M %z", "01.05.2024 14:00 +02"),
        ("%d.%m.%Y %H:%M%z", "01.05.2024 14:00+0200"),
        ("%H:%M %:z %d.%m.%Y", "14:00 +02:00 01.05.2024"),
        ("%F %T %z %Z", "2024-05-01 14:00:00 +0200 CEST"),
        ("%F %T %Z 100%%", "2024-05-01 14:00:00 CEST 100%"),
        ("%+", "2024-05-01T14:00:00.000+02:00"),
        ("%c", "Wed May  1 12:00:00 2024"),
    ] {
        assert_eq!(read(format, text).as_deref(), Some("2024-05-01T12:00:00Z"), "{format}");
    }
    assert_eq!([read("%d/%m/%Y", "01/05/24"), read("%F %T %Z", "2024-05-01 14:00:00 CST")], [None, None]);
    assert_eq!(formats_for(b"03/04/2024 1:00:03.5 PM"), ["%d/%m/%Y %I:%M:%S%.f %p", "%m/%d/%Y %I:%M:%S%.f %p"]);
    assert_eq!(formats_for(b"990413 203615"), ["%y%m%d %H%M%S"]);
}

#[test]
fn times_with_no_year_cross_a_new_year() {
    let syslog = TimeReader { format: TimeFormat::new("%b %e %H:%M:%S").ok(), ..TimeReader::default() };
    let years: Vec<String> =
        read_all(&syslog, &["Dec 31 23:59:59", "Jan  1 00:00:01", "Dec 31 23:59:58"]).into_iter().flatten().collect();
    assert_eq!(years, ["2024-12-31T23:59:59Z", "2025-01-01T00:00:01Z", "2024-12-31T23:59:58Z"]);
}

#[test]
fn the_fraction_of_a_negative_epoch_time_goes_further_back() {
    let reader = TimeReader { format: TimeFormat::new("%s%.f").ok(), ..TimeReader::default() };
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
            .all(|format| TimeFormat::new(format).is_ok())
    );
    assert!(["%M:%S", "YYYY-MM-DD", "%Y-%m-%d %"].iter().all(|format| TimeFormat::new(format).is_err()));
}

#[test]
fn a_fraction_of_any_length_is_read_to_the_nanosecond() {
    for (len, end) in (1..=12).flat_map(|len| ["Z", "", "+00:00", " UTC"].map(|end| (len, end))) {
        let digits = &"918273645546"[..len];
        let text = format!("2025-01-01T12:00:00.{digits}{end}");
        let nanos: Nanos = format!("{digits:0<9.9}").parse().unwrap();
        assert_eq!(TimeReader::iso_stamp(text.as_bytes()).map(Stamp::rough), Some(WALL + nanos), "{text}");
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

#[test]
fn dates_read_as_spreadsheets_write_them() {
    for (text, order, wanted) in [
        ("31/01/2024", DateOrder::Unknown, "2024-01-31T00:00:00Z"),
        ("1/31/24 9:05", DateOrder::Unknown, "2024-01-31T09:05:00Z"),
        ("3/4/2024 12:30:15 AM", DateOrder::MonthFirst, "2024-03-04T00:30:15Z"),
        ("03.04.99, 12:30:15,5 pm", DateOrder::DayFirst, "1999-04-03T12:30:15.500Z"),
        ("31-Jan-24", DateOrder::MonthFirst, "2024-01-31T00:00:00Z"),
        ("January 5, 2024", DateOrder::DayFirst, "2024-01-05T00:00:00Z"),
        ("2024/9/1T10:00", DateOrder::Unknown, "2024-09-01T10:00:00Z"),
        ("4/4/2024", DateOrder::Unknown, "2024-04-04T00:00:00Z"),
    ] {
        let Some(Moment::Dated(reading)) = Moment::read(text.as_bytes(), order) else { panic!("{text}") };
        assert_eq!(rfc3339(reading.rough()), wanted);
    }
    assert_eq!(Moment::read(b"03/04/2024", DateOrder::Unknown), Some(Moment::Ambiguous));
    assert_eq!(Moment::read(b"25:10:00", DateOrder::Unknown), Some(Moment::TimeOfDay(90_600 * SECOND)));
    for text in ["1.2.30", "10.1.20.30", "1 2 2024", "31/02/2024", "1/2-2024", "1:5", "12:30:45:10", "May", "1Jan", ""]
    {
        assert_eq!(Moment::read(text.as_bytes(), DateOrder::Unknown), None, "{text}");
    }
}
