use std::io::{Read, Write};

use crate::support::{Folder, Outcome, gzip, utf16};

const CLEAN: &str = "name,size\nb,10\nc,\na,9.5\n";
const SORTED: &str = "name,size\nc,\na,9.5\nb,10\n";

fn by_size(contents: impl AsRef<[u8]>) -> Outcome {
    Folder::with("a.csv", contents).run("sort -k .size a.csv")
}

#[test]
fn files_as_spreadsheets_save_them_give_the_clean_result() {
    for saved in [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into_bytes(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.trim_end().into(),
        format!("\n,\n{}", CLEAN.replace('\n', "\n,\n\n")).into(),
        format!("sep=,\n{CLEAN}").into(),
        "name,size\nb,10\n\u{feff}name,size\nc,\na,9.5\n".into(),
        utf16(CLEAN),
    ] {
        assert_eq!(by_size(&saved).clean(), SORTED, "{:?}", String::from_utf8_lossy(&saved));
        assert_eq!(Folder::new().pipe("sort --codec csv -k .size", saved).clean(), SORTED);
    }
}

#[test]
fn the_delimiter_and_the_decimal_mark_are_those_of_the_file() {
    for (delimiter, mark) in [(";", "."), (";", ","), ("\t", ","), ("|", "."), (", ", ".")] {
        let saved = |text: &str| text.replace(',', delimiter).replace('.', mark);
        assert_eq!(by_size(saved(CLEAN)).clean(), saved(SORTED));
    }
    assert_eq!(by_size("size\n10,5\n9,5\n").clean(), "size\n9,5\n10,5\n");
    assert_eq!(by_size("size,n\n\"10,5\",1\n\"9,5\",2\n").clean(), "size,n\n\"9,5\",2\n\"10,5\",1\n");
    assert_eq!(by_size("size;n\n1.200;1\n950,5;2\n").clean(), "size;n\n950,5;2\n1.200;1\n");
    assert_eq!(by_size("size,n\n\"1,200.5\",1\n007,2\n").clean(), "size,n\n007,2\n\"1,200.5\",1\n");
}

#[test]
fn a_number_that_reads_two_ways_is_warned_of() {
    let folder = Folder::with("a.tsv", "size\tn\n1,200\t1\n5\t2\n");
    assert_eq!(folder.run("sort -k .size a.tsv").says(0, &["read as 1200", "decimal"]), "size\tn\n5\t2\n1,200\t1\n");
    assert_eq!(folder.run("sort -k .size --decimal comma a.tsv").clean(), "size\tn\n1,200\t1\n5\t2\n");
}

#[test]
fn a_title_is_left_out_with_a_warning() {
    for title in ["Sizes\n", "Sizes,\nMay 2024,\n,\n", "# sizes, by name, in May\n", "Sizes; May\n\n"] {
        assert_eq!(by_size(format!("{title}{CLEAN}")).says(0, &["title"]), SORTED, "{title}");
    }
    assert_eq!(by_size(",size\n0,2\n1,1\n").clean(), ",size\n1,1\n0,2\n");
    assert_eq!(by_size("size,note,\n2,,x\n1,,y\n").clean(), "size,note,\n1,,y\n2,,x\n");
}

#[test]
fn quoted_cells_keep_their_line_breaks() {
    let rows = ["\"two\r\nlines, \"\"quoted\"\"\",3\n", "5\" disk,2\n", "\"\",\"1\"\n"];
    let out = by_size(format!("name,size\n{}", rows.concat())).clean();
    assert_eq!(out, format!("name,size\n{}{}{}", rows[2], rows[1], rows[0]));
}

#[test]
fn broken_rows_are_named() {
    by_size("name,size\n\"a\nb\",1\nc,d,2\ne,3\n").says(0, &["line 4", "3 cells", "invalid_csv"]);
    by_size("name,size\n\"a,1\n\"b\",2\ne,3\n").says(0, &["line 2", "quote", "invalid_csv"]);
    by_size("name,size\na,1\n\"b,2\nc,3\n").says(1, &["line 3", "never closed"]);
    by_size("\"name,size\na,1\n").says(1, &["header", "never closed"]);
    let endless = format!("name,size\n\"a,1\n{}", "b,2\n".repeat(200_000));
    Folder::with("a.csv", endless)
        .run("sort -k .size --max-event-size 1K a.csv")
        .says(1, &["line 2", "max_event_size", "quote"]);
}

#[test]
fn several_files_share_one_header() {
    let folder = Folder::with("a.csv", "name,size\nb,10\n").and("b.CSV.gz", gzip("\"name\",\"size\"\r\nc,\r\na,9.5"));
    let folder = folder.and("empty.csv", "").and("bare.csv", "name,size\n");
    assert_eq!(folder.run("sort -k .size empty.csv a.csv bare.csv b.CSV.gz").clean(), SORTED);
    assert_eq!(folder.run("sort -k .size bare.csv").clean(), "name,size\n");
    assert_eq!(folder.run("sort -k .file --with-file bare.csv a.csv").clean(), "file,name,size\na.csv,b,10\n");

    let folder = folder.and("other.csv", "size,name\n1,a\n").and("semi.csv", "name;size\na;1\n").and("a.jsonl", "{}");
    folder.run("sort -k .size a.csv other.csv").says(1, &["other.csv", "a.csv", "header", "column 1"]);
    folder.run("sort -k .size a.csv semi.csv").says(1, &["header", "delimiter"]);
    folder.run("sort -k .size a.csv a.jsonl").says(2, &["codec"]);
}

#[test]
fn late_rows_get_the_header_too() {
    let folder = Folder::with("a.csv", "n\n2\n3\n1\n");
    let out = folder.run("reorder -k .n --max-events 1 --late-to late.csv a.csv").says(0, &["line 4"]);
    assert_eq!((out.as_str(), folder.read("late.csv").as_str()), ("n\n2\n3\n", "n\n1\n"));
}

#[test]
fn a_string_key_sees_the_cell_as_it_is_written() {
    let out = Folder::with("a.csv", "zip\n9\n010\n1.50\n").run("sort -k .zip:string a.csv").clean();
    assert_eq!(out, "zip\n010\n1.50\n9\n");
}

#[test]
fn rows_become_json_when_fields_change() {
    let config = r#"transforms = [{ type = "select", paths = [".größe", ".zip", ".note", ".none"] }]"#;
    let folder =
        Folder::with("c.toml", config).and("a.csv", b"zip;gr\xf6\xdfe;note;none\n01067;1,5;\"a \"\"b\"\"\";\n");
    let wanted = "{\"größe\":1.5,\"zip\":\"01067\",\"note\":\"a \\\"b\\\"\",\"none\":null}\n";
    assert_eq!(folder.run("run -c c.toml a.csv").clean(), wanted);
}

#[test]
fn in_a_stream_an_open_quote_costs_one_line() {
    let rows = "b,2\n".repeat(200_000);
    let outcome =
        Folder::new().pipe("sort --codec csv -k .size --max-event-size 1K", format!("name,size\n\"a,1\n{rows}"));
    assert!(outcome.says(0, &["line 2", "skipped"]) == format!("name,size\n{rows}"));
}

#[test]
fn a_lone_row_of_a_quiet_stream_leaves_at_once() {
    for sent in ["n\n1\n", "n;name\n1;a\n"] {
        let folder = Folder::new();
        let mut child = folder.start("reorder --codec csv -k .n --max-hold 10ms", &[]);
        child.stdin.as_mut().unwrap().write_all(sent.as_bytes()).unwrap();
        let mut received = vec![0; sent.len()];
        child.stdout.as_mut().unwrap().read_exact(&mut received).unwrap();
        assert_eq!((received.as_slice(), Outcome::of(child).clean().as_str()), (sent.as_bytes(), ""));
    }
}

#[test]
fn thousands_may_be_parted_by_the_no_break_space_of_windows() {
    let out =
        Folder::with("a.csv", b"x;n\nc;10\xa0000,0\na;1\xa0234,5\nb;2\xa0234,5\n").run("sort -k .n a.csv").clean();
    assert_eq!(out.lines().map(|row| &row[..1]).collect::<String>(), "xabc");
}

#[test]
fn a_header_may_leave_its_last_column_unnamed() {
    let out = Folder::with("a.csv", "name,city,\nZed,Rome,x\nAl,Oslo,y\n").run("sort -k .name a.csv").clean();
    assert_eq!(out, "name,city,\nAl,Oslo,y\nZed,Rome,x\n");
}
