use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::codec::otlp::{self, Signal};
use crate::codec::vector;
use crate::event::json::agreement::{check_picker, padded_batch};
use crate::event::{Event, Field, Path, Placement, Selector, json};
use crate::key::group;

fn parse_all<const N: usize>(paths: [&str; N]) -> [Path; N] {
    paths.map(|path| Path::parse(path).unwrap())
}

fn is_json(text: &[u8]) -> bool {
    // Python's words for numbers give way to a value that is valid in the same places.
    static WORDS: LazyLock<Regex> = LazyLock::new(|| Regex::new("NaN|-?Infinity").unwrap());
    serde_json::from_slice::<IgnoredAny>(&WORDS.replace_all(text, b"[]")).is_ok()
}

/// Reads and edits an event as the operators do, and gives the fields at `paths` if it is valid.
fn exercise<'a>(event: Event<'a>, paths: &[Path]) -> Option<Vec<Field<'a>>> {
    let mut fields = vec![Field::Missing; paths.len()];
    event.pick(&Selector::new(paths.to_vec()), &mut fields).ok()?;
    let mut out = Vec::new();
    for (path, field) in paths.iter().zip(&fields) {
        let (mut name, mut text) = (Vec::new(), Vec::new());
        group::write(field, &mut name);
        assert!(group::read_json(&name, &mut text).is_empty() && is_json(&text), "{}", text.escape_ascii());
        for placement in [Placement::Last, Placement::InPlace].into_iter().filter(|_| !path.metadata) {
            assert!(is_json(&event.with_field(path, &Field::Int(7), placement, &mut out).json()));
        }
    }
    let kept: Vec<Path> = paths.iter().filter(|path| !path.metadata).cloned().collect();
    assert!(is_json(&event.selected(&kept, &mut out).json()));
    Some(fields)
}

pub fn json(input: &[u8]) {
    let fields = exercise(Event { bytes: input, ..Event::default() }, &parse_all([".a", ".a.b[2].c", ".b", ".[1]"]));
    let may_be_too_deep = input.iter().filter(|byte| matches!(byte, b'[' | b'{')).count() > json::MAX_DEPTH;
    assert!(fields.is_some() == is_json(input) || may_be_too_deep);
    let tree = serde_json::from_slice::<Value>(input).ok();
    if let (Some(fields), Some(tree)) = (fields, &tree) {
        let wanted =
            [tree.get("a"), tree.get("a").and_then(|a| a.get("b")?.get(2)?.get("c")), tree.get("b"), tree.get(1)];
        for (field, wanted) in fields.iter().zip(wanted) {
            let mut text = Vec::new();
            field.write_json(&mut text);
            assert_eq!((*field != Field::Missing).then(|| serde_json::from_slice(&text).unwrap()).as_ref(), wanted);
        }
    }
    let lines = input.split(|byte| *byte == b'\n');
    check_picker(&padded_batch(lines.cycle().take(16)), &Selector::new(parse_all([".a.b", ".b"])));
    super::codecs::check_documents(input, tree.as_ref());
}

/// A request, or JSON to make one of.
pub fn vector(input: &[u8]) {
    let mut request = input.to_vec();
    let as_json = Event { bytes: input, ..Event::default() };
    if input.starts_with(b"{") && vector::weigh(as_json).is_ok() {
        request.clear();
        vector::append_to_request(as_json, &mut request);
    }
    let paths =
        parse_all([".a", ".a.b[1]", ".timestamp", ".message", ".name", ".tags", ".tags.host", ".value", "%", "%a"]);
    for event in vector::read_request(request).iter().flat_map(|batch| batch.iter()) {
        assert!(is_json(&event.json()), "{}", event.json().escape_ascii());
        exercise(event, &paths);
        if let Ok(weight) = vector::weigh(event) {
            let mut sent = Vec::new();
            vector::append_to_request(event, &mut sent);
            assert_eq!(sent.len(), weight);
            assert!(
                vector::read_request(sent).is_some_and(|batch| batch.iter().map(|sent| sent.bytes).eq([event.bytes]))
            );
        }
    }
}

/// A request of each signal, as protobuf or as JSON. What is taken must read, take edits, and come back the same.
pub fn otlp(input: &[u8]) {
    let paths = parse_all([".timestamp", ".attributes.a", ".body[0]", ".resource", "%series", ".value", "."]);
    for signal in Signal::ALL {
        let body = otlp::from_json(input, signal).unwrap_or_else(|_| input.to_vec());
        let Ok(batch) = otlp::read_request(body, signal) else { continue };
        let (_, body) = otlp::write_request(batch.iter(), &Default::default());
        let mut scales = otlp::Scales::default();
        assert!(
            body.len()
                <= batch
                    .iter()
                    .map(|event| scales.weigh(event, &Default::default(), usize::MAX).unwrap().unwrap())
                    .sum()
        );
        let again = otlp::read_request(body, signal).unwrap();
        assert!(again.iter().map(|event| event.json()).eq(batch.iter().map(|event| event.json())));
        for event in batch.iter().take(4) {
            assert!(is_json(&event.json()) && paths.iter().all(|path| event.field(path).is_ok()));
            let line = otlp::FORMAT.files.and_then(|files| files.write).unwrap()(event, &Default::default());
            assert!(is_json(&line));
            let scratch = &mut Vec::new();
            let changed = event.with_field(&paths[1], &Field::Int(7), Placement::Last, scratch);
            assert!(matches!(changed.field(&paths[1]), Ok(Field::Int(7) | Field::Number(b"7"))));
            assert!(is_json(&event.selected(&paths[..3], scratch).json()));
        }
    }
}
