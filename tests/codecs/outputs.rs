//! How the name of `-o` says that it is written, and the time that an OTLP log gets.

use crate::support::Folder;

#[test]
fn a_name_says_how_the_output_is_compressed_or_is_refused() {
    let folder = Folder::with("a.jsonl", "{\"t\":2}\n{\"t\":1}\n");
    for (name, magic) in [("b.jsonl.gz", 0x1f), ("b.ZST", 0x28), ("b.xz", 0xfd), ("b.bz2", b'B')] {
        folder.run(&format!("sort -k .t a.jsonl -o {name}")).clean();
        assert_eq!(std::fs::read(folder.path(name)).unwrap()[0], magic);
        assert_eq!(folder.run(&format!("reorder -k .t --max-events 1 {name}")).clean(), "{\"t\":1}\n{\"t\":2}\n");
    }
    for name in ["b.parquet", "b.xlsx", "b.tar.gz", "b.csv"] {
        folder.run(&format!("sort -k .t a.jsonl -o {name}")).says(2, &[name, ".jsonl"]);
        assert!(!folder.path(name).exists());
    }
}

#[test]
fn a_table_stays_one_with_its_cells_as_they_were_and_added_fields_last() {
    let folder = Folder::with("a.csv", b"id;name;sum\r\n007;M\xfcller;1.200,50\r\n7;\"a;\"\"b\";3,5\r\n8\r\n");
    folder.run("top-k -n 3 -k .sum a.csv -o b.csv").clean();
    let wanted = b"id;name;sum;top_k.rank\r\n007;M\xfcller;1.200,50;1\r\n7;\"a;\"\"b\";3,5;2\r\n8;;;3\r\n";
    assert_eq!(std::fs::read(folder.path("b.csv")).unwrap(), wanted);

    let folder = Folder::with("a.csv", "n,x\n5,\"a,b\"\n9,c\n1,d\n");
    folder.run("reorder -k .n --range 1 --on-late flag a.csv -o b.csv").says(0, &["late"]);
    assert_eq!(folder.read("b.csv"), "n,x,late\n5,\"a,b\",\n1,d,true\n9,c,\n");
    folder.run("sort -k .n a.csv -o b.tsv").clean();
    assert_eq!(folder.read("b.tsv"), "n\tx\n1\td\n5\ta,b\n9\tc\n");
    folder.run("sort -k .n a.csv -o b.jsonl").clean();
    assert!(folder.read("b.jsonl").starts_with("{\"n\":1,\"x\":\"d\"}\n"));
}

#[test]
fn an_otlp_log_has_the_time_that_it_was_ordered_by() {
    let config = "[[transforms]]\ntype = 'sort'\nsort_paths = ['.host', { path = '.at', timezone = 'Europe/Vienna' }]\n\
        [[sinks]]\ntype = 'stdout'\ncodec = 'otlp'";
    let event = r#"{"host":"a","at":"2025-02-18 10:50:05","timestamp":"2020-01-01T00:00:00Z"}"#;
    let output = Folder::with("c.toml", config).pipe("run -c c.toml", event).clean();
    assert!(output.contains(r#""timeUnixNano":"1739872205000000000""#) && output.contains("2020-01-01"), "{output}");
}

#[test]
fn a_timeline_with_the_name_of_json_is_json() {
    let folder = Folder::with("a.log", "2024-05-01T12:00:01Z a\n").and("b.log", "{\"ts\":1714564802}\n");
    folder.run("timeline a.log b.log -o c.jsonl").clean();
    let wanted =
        "{\"timestamp\":\"2024-05-01T12:00:01Z\",\"message\":\"2024-05-01T12:00:01Z a\"}\n{\"ts\":1714564802}\n";
    assert_eq!(folder.read("c.jsonl"), wanted);
}
