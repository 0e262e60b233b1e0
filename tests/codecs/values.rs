//! Long integers, the cells of a spreadsheet, and values that are missing or unreadable.

use std::io::{BufRead, BufReader, Write};

use serde_json::Value;

use crate::support::{Folder, Outcome};

/// Checks that the cells, which are in order, come out so from a shuffled column.
#[track_caller]
fn assert_sorted(flags: &[&str], cells: &[&str]) {
    let table = |cells: &[&str]| format!("x;n\n{}", cells.iter().map(|cell| format!("{cell};a\n")).collect::<String>());
    let mut shuffled: Vec<&str> = cells.iter().rev().copied().collect();
    shuffled.rotate_left(1);
    assert_eq!(Folder::with("a.csv", table(&shuffled)).run_with("sort -k .x a.csv", flags).clean(), table(cells));
}

#[test]
fn a_column_sorts_by_what_its_first_rows_show() {
    for cells in [
        &["-", "($20.00)", "-$5", "$95.00", "$300.00", "$1,200.00"][..],
        &["N/A", "9,50 €", "95,00 €", "1.200,00 €"],
        &["\\N", "9%", "10%", "100%"],
        &["NULL", "900", "1000"],
        &["NA", "12/31/2023", "1/15/2024", "2/1/2024"],
        &["31.12.2023", "15.01.2024", "01.02.2024", "01.02.2024 9:00", "01.02.2024 10:00"],
        &["9-Dec-23", "31-Jan-24", "1-Feb-24"],
        &["-", "2024-05-01", "2024-05-01 09:00:00 AM", "2024-05-01T10:00:00Z", "2024-05-01 01:00:00 PM", "2024-05-02"],
        &["2024/9/1", "2024/10/12"],
        &["6:30:00", "10:00", "1:15 PM", "25:10:00"],
        &["20000 Leagues", "Dune", "Emma", "NA"],
    ] {
        assert_sorted(&[], cells);
    }
    assert_sorted(&["--format", "%Hh%M"], &["-", "9h05", "10h00"]);
    assert_sorted(&["--format", "%d/%m/%Y"], &["04/03/2023", "05/03/2024", "03/04/2024"]);
}

#[test]
fn dates_that_read_two_ways_fail_the_run_with_both_formats() {
    let folder =
        Folder::with("a.csv", "day,n\n03/04/24 9:00,2\n04/03/23 9:00,1\n").and("b.csv", "day,n\n13/04/24 9:00,3\n");
    let out = folder.run("sort -k .day a.csv").says(1, &["line 2", "\"%d/%m/%y %H:%M\" or \"%m/%d/%y %H:%M\""]);
    assert_eq!(out, "");
    folder.run("sort -k .n a.csv").clean();
    assert_eq!(
        folder.run("sort -k .day b.csv a.csv").clean(),
        "day,n\n04/03/23 9:00,1\n03/04/24 9:00,2\n13/04/24 9:00,3\n"
    );
}

#[test]
fn strings_in_json_that_would_sort_as_text_are_warned_of() {
    for (value, words) in
        [("31/01/2024", ["dates", "format"]), ("9:00", ["dates", "format"]), ("$9.50", ["amounts", "as text"])]
    {
        Folder::new().pipe("sort -k .x", format!(r#"{{"x":"{value}"}}"#)).says(0, &words);
    }
}

/// The rows of totals for each `.id`, without their ranks.
fn totals(folder: &Folder, aggregates: &str, file: &str) -> Outcome {
    let mut outcome = folder.run(&format!("top-k -n 99 -k .n --aggregate-by .id --aggregates {aggregates} {file}"));
    outcome.out =
        outcome.out.lines().map(|row| row.split(r#","top_k""#).next().unwrap()).collect::<Vec<_>>().join("} ");
    outcome
}

#[test]
fn a_cell_names_its_group_by_its_text() {
    let folder = Folder::with(
        "a.csv",
        "id,n\n1.1,7\n1.10,6\n1e1,5\n10,4\n010,3\n89000000000000000011,2\n89000000000000000012,1\n",
    );
    let wanted = r#"{"id":1.1,"n":7} {"id":"1.10","n":6} {"id":"1e1","n":5} {"id":10,"n":4} {"id":"010","n":3} "#
        .to_owned()
        + r#"{"id":89000000000000000011,"n":2} {"id":89000000000000000012,"n":1"#;
    assert_eq!(totals(&folder, "n=sum:.n", "a.csv").clean(), wanted);
}

#[test]
fn integers_of_any_length_sort_and_group_exactly() {
    let nines = "9".repeat(400);
    let sizes = [
        "9223372036854775808",
        "9223372036854775809",
        "18446744073709551615",
        "18446744073709551616",
        "18446744073709551617",
    ];
    let long = ["99999999999999999999", "100000000000000000000", "100000000000000000001", &nines, &format!("1{nines}")];
    let positive: Vec<String> = sizes.iter().chain(&long).map(|id| id.to_string()).collect();
    let ids: Vec<String> = positive.iter().rev().map(|id| format!("-{id}")).chain(positive.clone()).collect();
    let lines = |ids: Vec<&String>| ids.iter().map(|id| format!("{{\"id\":{id},\"n\":1}}\n")).collect::<String>();
    let (rising, falling) = (lines(ids.iter().collect()), lines(ids.iter().rev().collect()));
    let folder = Folder::with("rising", &rising).and("falling", &falling);
    assert_eq!(folder.run("sort -k .id -k .n falling").clean(), rising);
    assert_eq!(folder.run("sort -k .id:desc:number rising").clean(), falling);
    assert_eq!(totals(&folder, "n=count", "rising").clean() + "}", rising.trim().replace('\n', " "));
    #[cfg(feature = "vrl")]
    assert_eq!(folder.run_with("sort falling -k", &["{ vrl = '.id' }"]).clean(), rising);
}

#[test]
fn totals_of_long_integers_are_exact() {
    let folder =
        Folder::with("a.csv", "id,v\na,89000000000000000011\na,89000000000000000012\na,-18446744073709551617\n");
    let wanted = r#"{"id":"a","n":159553255926290448406,"max":89000000000000000012,"min":-18446744073709551617"#;
    assert_eq!(totals(&folder, "n=sum:.v,max=max:.v,min=min:.v", "a.csv").clean(), wanted);
}

#[cfg(feature = "vrl")]
#[test]
fn remap_keeps_long_integers_apart_wherever_they_go() {
    let folder = Folder::with("c.toml", "transforms = [{ type = 'remap', source = '.b = .a' }]");
    let out = folder.pipe("run -c c.toml", r#"{"a":18446744073709551615,"c":NaN}"#).clean();
    assert_eq!(out.trim(), r#"{"a":18446744073709551615,"b":"18446744073709551615","c":NaN}"#);
}

#[test]
fn a_value_that_cannot_be_totalled_is_skipped_with_a_warning() {
    let folder = Folder::with("a.jsonl", "{\"id\":1,\"v\":\"-\"}\n{\"id\":1,\"v\":5}\n{\"id\":1,\"v\":[]}\n");
    let out =
        totals(&folder, "n=count,mean=mean:.v", "a.jsonl").says(0, &["line 1", "left out of its total", "1 more"]);
    assert_eq!(out, r#"{"id":1,"n":3,"mean":5.0"#);
    let folder = Folder::with("a.csv", "id,v\na,$1.50\na,-\na,\"$1,000.00\"\n");
    assert_eq!(totals(&folder, "n=count,sum=sum:.v", "a.csv").clean(), r#"{"id":"a","n":3,"sum":1001.5"#);
}

#[test]
fn cells_with_no_name_go_by_their_position() {
    let run = |text: &str, flags: &str| Folder::with("a.csv", text).run(&format!("sort {flags} a.csv")).clean();
    assert_eq!(run("b;2\na;-1;x\n", "--no-header -k .column_2"), "a;-1;x\nb;2\n");
    assert_eq!(run("b\na\n", "--header=false -k .column_1"), "a\nb\n");
    assert_eq!(run("name,n\na,1,9\nb,2,8\n", "-k .column_3"), "name,n\nb,2,8\na,1,9\n");
    assert_eq!(run("word\nz\nword\na\n", "-k .word"), "word\na\nword\nz\n");
}

#[test]
fn rows_that_are_left_out_are_counted() {
    let folder = Folder::with("a.csv", "Title\na,b\n1,2\n,\na,b\n3,4\n");
    folder.run("sort -k .a --report report.json a.csv").says(0, &["title"]);
    let report: Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    assert_eq!((&report["received"], &report["rows_left_out"]), (&2.into(), &3.into()));
}

#[test]
fn pythons_words_for_numbers_are_numbers() {
    let lines = ["{\"v\":NaN}\n", "{\"v\":-Infinity}\n", "{\"v\":0,\"w\":[NaN]}\n", "{\"v\":Infinity}\n"]
        .map(|line| line.repeat(20));
    assert_eq!(
        Folder::new().pipe("sort -k .v", lines.iter().rev().cloned().collect::<String>()).clean(),
        lines.concat()
    );
    Folder::new().pipe("sort -k .v", "{\"v\":1}\n{\"v\":-NaN}\n").says(0, &["invalid_json"]);
}

#[test]
fn documents_read_from_a_pipe_as_from_a_file() {
    for text in [
        "[\n  {\"t\":2},\n  {\"t\":1}\n]\n",
        "[{\"t\":2},{\"t\":1}]",
        "{\n\"t\": 2\n}\n{\n\"t\": 1\n}\n",
        "{\"t\":\n2}\n{\"t\":\n1}",
    ] {
        for command in ["sort -k .t", "reorder -k .t --max-events 9"] {
            assert_eq!(Folder::new().pipe(command, text).clean(), "{\"t\":1}\n{\"t\":2}\n", "{command}: {text}");
        }
    }
}

#[test]
fn the_first_event_of_a_stream_that_stays_open_leaves_at_once() {
    for (sent, key, wanted) in [("[\n{\"t\":1},", ".t", "{\"t\":1}\n"), ("[1,2]\n", ".[0]", "[1,2]\n")] {
        let folder = Folder::new();
        let mut child = folder.start("reorder --max-events 0 -k", &[key]);
        child.stdin.as_mut().unwrap().write_all(sent.as_bytes()).unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, wanted);
        Outcome::of(child);
    }
}

#[test]
fn a_key_that_no_event_has_fails_the_run_before_any_output() {
    let folder = Folder::with("a.jsonl", "{\"time\":2}\n{\"time\":1}\n")
        .and("b.jsonl", "{\"ts\":1}\n")
        .and("a.csv", "time\n2\n1\n");
    for command in ["sort -k .tiem a.jsonl", "top-k -n 1 -k .tiem -k .other a.jsonl", "sort -k .tiem a.csv"] {
        assert_eq!(folder.run(command).says(1, &[".tiem", "did you mean .time?"]), "");
    }
    folder.run("sort -k .tiem --lenient-paths a.jsonl").says(0, &["no event has .tiem"]);
    folder.run("sort -k .tiem -k .time a.jsonl").says(0, &["no event has .tiem"]);
    folder.run("sort -k .time a.jsonl b.jsonl").says(0, &["no event of b.jsonl has .time"]);
    Folder::new().pipe("sort -k .time", "").clean();
}

#[test]
fn sorting_in_place_keeps_the_file_as_it_was_saved() {
    for (name, flags, [above, first, second]) in [
        ("a.csv", "", ["sep=;\nMay statement\n\nt;x\n", "1;a\n", "2;b\n"]),
        ("a.jsonl", "", ["", "{\"t\":1}\n", "{\"t\":2}\n"]),
        (
            "a.log",
            " -k .timestamp --codec text --lenient-paths",
            ["", "2024-05-01 12:00:01 a\n", "2024-05-01 12:00:02 b\n"],
        ),
    ] {
        for (mark, end) in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
            let saved = |rows: [&str; 2]| format!("{mark}{above}{}", rows.concat()).replace('\n', end);
            let folder = Folder::with(name, saved([second, first]));
            let outcome = folder.run(&format!("sort -k .t{flags} {name} -o {name}"));
            assert!(outcome.status == 0 && !outcome.messages.contains("left out"), "{outcome:?}");
            assert_eq!(folder.read(name), saved([first, second]));
        }
    }
}

#[test]
fn a_year_of_two_digits_that_may_come_first_is_asked_about() {
    for sign in ["-", "/", "."] {
        let folder = Folder::with("a.csv", "d\n24-01-15\n23-12-31\n24-02-01\n".replace('-', sign));
        folder.run("sort -k .d a.csv").says(1, &["the day or the year", &"%y-%m-%d".replace('-', sign)]);
    }
    assert_eq!(
        Folder::with("a.csv", "d\n15/01/24\n31/12/23\n").run("sort -k .d a.csv").clean(),
        "d\n31/12/23\n15/01/24\n"
    );
}

#[test]
fn totals_rank_by_the_value_of_a_cell_that_they_keep_as_text() {
    for (cells, greatest) in [("9.50\n100.00\n10.25", "100.00"), ("12/15/2023\n1/15/2024\n2/1/2023", "1/15/2024")] {
        let folder = Folder::with("a.csv", format!("v\n{cells}\n"));
        let row = folder.run("top-k -n 1 -k .v --aggregate-by .v --aggregates c=count a.csv").clean();
        assert!(row.starts_with(&format!("{{\"v\":\"{greatest}\"")), "{row}");
    }
}

#[test]
fn a_pause_in_a_pipe_does_not_decide_a_column_for_a_sort() {
    let folder = Folder::new();
    let mut child = folder.start("sort --codec csv -k .d", &[]);
    child.stdin.as_mut().unwrap().write_all(b"d,n\n03/02/2024,1\n").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(500));
    child.stdin.as_mut().unwrap().write_all(b"15/01/2024,2\n").unwrap();
    assert_eq!(Outcome::of(child).clean(), "d,n\n15/01/2024,2\n03/02/2024,1\n");
}

#[test]
fn figures_that_sort_as_text_are_warned_of() {
    let titles = Folder::with("a.csv", "v\nDune\n451\nEmma\n1984\nIt\n").run("sort -k .v a.csv");
    assert_eq!(titles.says(0, &["numbers among words"]), "v\n1984\n451\nDune\nEmma\nIt\n");
    for cells in ["100\n20\nheld\nlost\nopen", "59:30\n1:02:10\n45:10", "100.00 CR\n20.00 CR"] {
        Folder::with("a.csv", format!("v\n{cells}\n")).run("sort -k .v a.csv").says(0, &["sort as text"]);
    }
}

#[test]
fn more_spellings_of_amounts_dates_and_times_sort_by_value() {
    for (low, high, flags) in [
        ("\"20,- €\"", "\"100,- €\"", ""),
        ("Rs. 20.00", "Rs. 100.00", ""),
        ("\"Monday, January 15, 2024\"", "\"Friday, February 2, 2024\"", ""),
        ("6:30:00", "25:10:00", " --format %H:%M:%S"),
    ] {
        let folder = Folder::with("a.csv", format!("v,n\n{high},1\n{low},2\n"));
        assert_eq!(folder.run(&format!("sort -k .v{flags} a.csv")).clean(), format!("v,n\n{low},2\n{high},1\n"));
    }
}

#[test]
fn files_that_disagree_on_the_order_of_dates_lend_it_to_no_other() {
    let folder =
        Folder::with("a.csv", "d\n15/03/2024\n").and("b.csv", "d\n03/20/2024\n").and("c.csv", "d\n03/04/2024\n");
    folder.run("sort -k .d a.csv b.csv c.csv").says(1, &["another order", "c.csv", "give the key a format"]);
}

#[test]
fn an_infinite_value_is_left_out_of_totals_with_a_warning() {
    let outcome = Folder::new().pipe(
        "top-k -n 1 -k .s --aggregate-by .g --aggregates s=sum:.v",
        "{\"g\":1,\"v\":Infinity}\n{\"g\":1,\"v\":2}\n",
    );
    assert!(outcome.says(0, &["infinite"]).starts_with("{\"g\":1,\"s\":2,"));
}
