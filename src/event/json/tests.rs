use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::event::json::agreement::{check_index, check_picker, levels, padded_batch};
use crate::event::{Field, Path, Selector};

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-999..999).prop_map(|eighths| Value::from(f64::from(eighths) / 8.0)),
        "[a\"\\\\\n é{}:,]{0,24}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("[abc]", inner), 0..5)
                .prop_map(|members| Value::Object(members.into_iter().collect())),
        ]
    })
}

/// Documents, some with a byte changed or removed. All are read with one selector, one after another, as in a batch.
fn documents() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let damage = prop::option::weighted(
        0.4,
        (any::<prop::sample::Index>(), prop::option::of(prop::sample::select(&b" \"\\{}[]:,01.e-a\x01"[..]))),
    );
    let object = prop::collection::vec(("[abcd]", value()), 0..6)
        .prop_map(|members| Value::Object(members.into_iter().collect()));
    (prop_oneof![1 => value(), 4 => object], any::<bool>(), prop::collection::vec(damage, 1..24)).prop_map(
        |(value, is_pretty, damages)| {
            let text = if is_pretty { format!("{value:#}") } else { value.to_string() };
            let damaged = damages.into_iter().map(|damage| {
                let mut text = text.clone().replace('é', "e").into_bytes();
                if let Some((at, byte)) = damage {
                    let at = at.index(text.len());
                    text.splice(at..=at, byte);
                }
                text
            });
            damaged.collect()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn checks_and_picks_as_a_full_parser_does(documents in documents()) {
        let paths = [(".a", "/a"), (".b.c", "/b/c"), (".b", "/b"), (".c[1].a", "/c/1/a")];
        let selector = Selector::new(paths.map(|(path, _)| Path::parse(path).unwrap()));
        let mut fields = vec![Field::Missing; paths.len()];
        for text in &documents {
            let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
            prop_assert_eq!(pick(text, &selector, &mut fields).is_ok(), is_json, "{}", text.escape_ascii());
            let Ok(tree) = serde_json::from_slice::<Value>(text) else { continue };
            for (field, (_, pointer)) in fields.iter().zip(paths) {
                let mut written = Vec::new();
                field.write_json(&mut written);
                let found = (*field != Field::Missing).then(|| serde_json::from_slice::<Value>(&written).unwrap());
                prop_assert_eq!(found.as_ref(), tree.pointer(pointer), "{}", text.escape_ascii());
            }
        }
        check_picker(&padded_batch(&documents), &selector);
        check_picker(&padded_batch(&documents), &Selector::new([".a", ".b.c"].map(|path| Path::parse(path).unwrap())));
    }
}

#[test]
fn a_layout_follows_repeated_names_and_values_that_change_kind() {
    let selector = Selector::new([".a.x", ".b"].map(|path| Path::parse(path).unwrap()));
    let values = ["1", "1.50", "-1", "1e3", "01", "1.", "1234567890123456789", r#""\n""#, "[{}]", "0", "1.2.3"];
    let events = [r#"{"y":2}"#, r#"{"y":2}"#, r#"{"x":3}"#, r#"{"x":3}"#, "null", r#"{"y":2}"#]
        .map(|a| values.map(|b| format!(r#"{{"a":{{"x":1}},"b":"first","a":{a},"b":{b}}}"#)));
    check_picker(&padded_batch(events.as_flattened()), &selector);
    events.iter().for_each(|alike| check_picker(&padded_batch(alike), &selector));
}

#[test]
fn a_string_of_the_usual_length_is_still_checked_at_every_byte() {
    for (len, path) in [1, 15, 16, 17, 32, 33, 58, 64, 65].into_iter().flat_map(|len| [(len, ".a"), (len, ".b")]) {
        let selector = Selector::new([Path::parse(path).unwrap()]);
        let usual = format!(r#"{{"a":"{}","b":1}}"#, "x".repeat(len));
        for (at, odd) in (0..usual.len() - 1).flat_map(|at| ["y", "\"", "\\", "\\n", "\x01"].map(|odd| (at, odd))) {
            let mut events = vec![usual.clone(); 8];
            events[2].replace_range(at..at + odd.len(), odd);
            events[5] = events[2].clone();
            check_picker(&padded_batch(events), &selector);
        }
    }
}

#[test]
fn a_layout_fits_events_that_are_alike_and_no_others() {
    let selector = Selector::new([Path::parse(".b.c").unwrap()]);
    let batch = padded_batch([
        r#"{"a":"xx","b":{"c":1},"d":[]}"#,
        r#"{"a":"yy","b":{"c":-2e1},"d":[true]}"#,
        r#"{"a":"z\"z","b":{"c":"3"},"d":0.5}"#,
        r#"{"a":"xx","b":{"e":1},"d":[]}"#,
        r#"{"a":"xx","b":{"c":1},"d":[]}}"#,
        // It would fit if the next event were part of it.
        r#"{"a":"xx","b":{"c":1},"d":["#,
        r#"]}"#,
    ]);
    for level in levels() {
        let (mut layout, mut fields) = (Layout::new(&selector, level).unwrap(), vec![Field::Missing; batch.len()]);
        layout.learn(batch.event(0).bytes);
        assert_eq!(layout.follow(&batch.data, &batch.spans, &mut fields), 0b011);
        assert!(layout.loosen(batch.event(2).bytes) && !layout.loosen(batch.event(3).bytes));
        assert_eq!(layout.follow(&batch.data, &batch.spans, &mut fields), 0b111);
        assert_eq!(fields[..3], [Field::Number(b"1"), Field::Number(b"-2e1"), Field::Text(b"3".into())]);
    }
}

#[test]
fn the_index_accepts_what_programs_write_and_nothing_that_is_not_json() {
    let selector = Selector::new([".a", ".b.c"].map(|path| Path::parse(path).unwrap()));
    let compact = r#""a":"x\\\"\\","xa":{"a":1},"b":{"c":[-1.5e3,null,{"d":[]},[{}],"\u00e9,:[{"]},"e":0,"a":10.25}"#;
    for (pad, members) in
        (0..64).flat_map(|pad| [(pad, compact.to_owned()), (pad, compact.replace(":", ": ").replace(",", ", "))])
    {
        let event = format!(r#"{{"pad":"{}",{members}"#, "x".repeat(pad));
        levels()
            .into_iter()
            .for_each(|level| assert_eq!(check_index(&padded_batch([&event; 2]), &selector, level), 2, "{event}"));
        // Each byte replaced, removed or doubled. The paddings share that work.
        let damaged = (pad % 8..event.len()).step_by(8).flat_map(|at| {
            let others = [
                " ",
                "\"",
                "\\",
                "{",
                "}",
                "[",
                "]",
                ":",
                ",",
                "0",
                ".",
                "x",
                "\n",
                "\x01",
                "",
                &event[at..=at].repeat(2),
            ];
            others.map(|other| format!("{}{other}{}", &event[..at], &event[at + 1..]))
        });
        check_index(&padded_batch(damaged), &selector, fearless_simd::Level::new());
    }
    let deep = |depth: usize| format!("{{\"a\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    let odd = [
        r#"{"\u0061":1}"#,
        r#"{"x\"a":1}"#,
        r#"{"a"}"#,
        r#"{"a":1:2}"#,
        r#"{"a":["a":1]}"#,
        "{1:2}",
        "{},{}",
        "{}{}",
        "{",
        "}",
        "{}",
    ];
    check_picker(&padded_batch(odd.map(str::to_owned).into_iter().chain([62, 63, 64, 200].map(deep))), &selector);
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |depth: usize| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(is_valid(nested(128).as_bytes()));
    assert!(!is_valid(nested(129).as_bytes()));
    assert!(!is_valid(nested(1_000_000).as_bytes()));
}

#[test]
fn strings_need_not_be_utf8() {
    assert!(is_valid(b"{\"a\":\"\xff\xfe\"}"));
}

#[test]
fn a_field_is_set_last_and_the_rest_keeps_its_spelling() {
    let with = |json: &str, path: &str| {
        let mut out = Vec::new();
        set(json.as_bytes(), &Path::parse(path).unwrap().segments, b"7", Placement::Last, &mut out);
        String::from_utf8(out).unwrap()
    };
    assert_eq!(with(r#"{ "x": 1, "n": 1.50, "s": "\u00e9 " }"#, ".x"), r#"{"n":1.50,"s":"\u00e9 ","x":7}"#);
    assert_eq!(with(r#"{"a":{"b":1},"c":2}"#, ".a.x"), r#"{"a":{"b":1,"x":7},"c":2}"#);
    assert_eq!(with("[1]", ".x"), json!({"message": [1], "x": 7}).to_string());
}
