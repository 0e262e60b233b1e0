//! JSON that is not in lines, archives, and files from Windows.

use crate::support::{Folder, Outcome, gzip, utf16, zstd};

const LINES: &str = "{\"n\":2,\"s\":\"] \\\" {\\\\\"}\n{\"n\":1}\n";
const SORTED: &str = "{\"n\":1}\n{\"n\":2,\"s\":\"] \\\" {\\\\\"}\n";

fn by_n(name: &str, contents: impl AsRef<[u8]>) -> Outcome {
    Folder::with(name, contents).run(&format!("sort -k .n {name}"))
}

#[test]
fn arrays_and_pretty_values_give_their_events() {
    let values: Vec<serde_json::Value> = LINES.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let pretty = |value: &serde_json::Value| serde_json::to_string_pretty(value).unwrap();
    for document in [
        serde_json::to_string(&values).unwrap(),
        pretty(&values.clone().into()),
        values.iter().map(pretty).collect::<Vec<_>>().join("\n"),
        format!("[{},\n{}]", values[0], values[1]),
        format!("[{}]\n[{}]\n[]", values[0], values[1]),
        format!("{{ \"n\": 2,\n  \"s\": {} }}\n{}", values[0]["s"], values[1]),
    ] {
        assert_eq!(by_n("a.json", &document).clean(), SORTED, "{document}");
        assert_eq!(by_n("a.json.gz", gzip(utf16(&document))).clean(), SORTED, "{document}");
    }
    assert_eq!(by_n("a.json", "[]\n").clean(), "");
}

#[test]
fn an_array_may_be_larger_than_any_event() {
    let events = |order: &mut dyn Iterator<Item = u32>| order.map(|n| format!("{{\"n\": {n}}}")).collect::<Vec<_>>();
    let folder = Folder::with("a.json", format!("[{}]", events(&mut (0..60_000).rev()).join(", ")));
    assert!(folder.run("sort -k .n --max-event-size 20 a.json").clean() == events(&mut (0..60_000)).join("\n") + "\n");
}

#[test]
fn json_lines_stay_lines_whatever_the_first_is() {
    for first in ["{\"n\":", "{\"n\":1", "{\"n\":\"a", "[INFO] starting", "[2024-05-01] up", &"[".repeat(1_000_000)] {
        assert!(
            by_n("a.jsonl", format!("{first}\n{LINES}")).says(0, &["line 1", "invalid_json"])
                == format!("{first}\n{SORTED}")
        );
    }
    assert_eq!(Folder::with("a", "[2,0]\n[1,0]\n").run("sort -k .[0] a").clean(), "[1,0]\n[2,0]\n");
}

#[test]
fn broken_documents_are_named() {
    by_n("a.json", "[\n{\"n\":1},\n{\"n\":").says(1, &["a.json, line 3", "never closed"]);
    by_n("a.json", "[\n{\"n\":1},\n").says(1, &["a.json, line 1", "never closed"]);
    by_n("a.json", "[\n{\"n\":1},\n{\"n\":1\n2}]").says(0, &["a.json, line 3", "invalid_json"]);
}

#[test]
fn archives_may_have_several_members() {
    let (first, second) = LINES.split_at(10);
    assert_eq!(by_n("a.gz", [gzip(first), gzip(second)].concat()).clean(), SORTED);
    assert_eq!(by_n("a.zst", [zstd(first), zstd(second)].concat()).clean(), SORTED);
}

#[test]
fn an_archive_is_not_replaced_with_plain_text() {
    let folder = Folder::with("a.gz", gzip(LINES));
    folder.run("sort -k .n a.gz -o a.gz").clean();
    assert_eq!(
        std::io::read_to_string(flate2::read::GzDecoder::new(std::fs::File::open(folder.path("a.gz")).unwrap()))
            .unwrap(),
        SORTED
    );
    folder.run("sort -k .n a.gz --on-error route --errors-to b.gz").says(2, &["b.gz", "compressed"]);
}

#[test]
fn a_cut_archive_fails_with_its_name() {
    for (name, whole) in [("a.gz", gzip(LINES)), ("a.zst", zstd(LINES))] {
        for len in [1, whole.len() / 2, whole.len() - 1] {
            by_n(name, &whole[..len]).says(1, &[name, "cut short"]);
        }
    }
}

#[test]
fn an_archive_of_one_huge_line_is_refused() {
    let bomb = zstd(vec![b'x'; 1 << 20]).repeat(8000);
    for codec in ["json", "text", "csv"] {
        Folder::with("a.zst", &bomb)
            .run(&format!("sort -k .n --codec {codec} a.zst"))
            .says(1, &["line 1", "max_event_size"]);
    }
}

#[test]
fn what_is_not_text_is_named() {
    for contents in [&b"PK\x03\x04\x14\0\0\0"[..], &utf16(LINES)[2..], b"\xff\xfe\0\0{\0\0\0}\0\0\0"] {
        by_n("a.jsonl", contents).says(1, &["a.jsonl is not text"]);
    }
}

#[test]
fn lines_and_configs_from_windows_are_read() {
    let config = "[[transforms]]\ntype = \"reorder\"\nsort_paths = [\".n\"]\nmax_events = 5\n";
    let big_endian: Vec<u8> = utf16(LINES).chunks(2).flat_map(|unit| [unit[1], unit[0]]).collect();
    let folder = Folder::with("c.toml", utf16(config)).and("a", big_endian);
    assert_eq!(folder.run("run -c c.toml a").clean(), SORTED);
    assert_eq!(folder.pipe("run -c c.toml", utf16(LINES)).clean(), SORTED);
}

#[test]
fn with_file_displaces_no_field() {
    let out = Folder::with("a", "{\"n\":1}\n{\"n\":2,\"file\":\"x.go\"}\n").run("sort -k .n --with-file a").clean();
    assert_eq!(out, "{\"n\":1,\"file\":\"a\"}\n{\"n\":2,\"file\":\"x.go\",\"_file\":\"a\"}\n");
}
