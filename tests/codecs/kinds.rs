//! Values that sort as people mean them, counters that wrap, and totals without a name.

use crate::support::Folder;

/// Checks that the values, which are in order, come out so in either direction, from JSON and from a table.
#[track_caller]
fn assert_sorted(kind: &str, values: &[&str]) {
    type Spell = fn(&str) -> String;
    let forms: [(&str, &str, Spell); 2] = [
        ("a.jsonl", "", |value| format!("{{\"x\":\"{value}\"}}\n")),
        ("a.csv", "x;n\n", |value| format!("{value};a\n")),
    ];
    for (name, header, spell) in forms {
        let file = |values: &mut dyn Iterator<Item = &&str>| {
            header.to_owned() + &values.map(|value| spell(value)).collect::<String>()
        };
        let folder = Folder::with(
            name,
            file(&mut values[1..].iter().rev().chain(&values[..1]).cycle().skip(1).take(values.len())),
        );
        assert_eq!(folder.run(&format!("sort -k .x:{kind} {name}")).clean(), file(&mut values.iter()));
        assert_eq!(folder.run(&format!("sort -k .x:{kind}:desc {name}")).clean(), file(&mut values.iter().rev()));
    }
}

#[test]
fn each_kind_sorts_by_value() {
    assert_sorted("auto", &["-2s", "900ns", "980.5µs", "87.1ms", "129 ms", "1.2s", "2m3.5s", "10m", "1h 30m", "2d"]);
    assert_sorted("auto", &["512B", "900K", "1023 kB", "1,5M", "20MB", "1.5GiB", "2Ti"]);
    assert_sorted("auto", &["9.0.0.1", "10.0.0.2", "10.0.0.10", "::1", "2001:db8::9", "2001:db8::10", "fe80::1"]);
    assert_sorted(
        "auto",
        &["0x9", "0x10", "0xFF", "0x100", "0xffffffffffffffff", "0x10000000000000000", "0x0f0000000000000001"],
    );
    assert_sorted(
        "auto",
        &["9 Dec 2024", "Tue Feb 18 2025 09:50:00 GMT+0000 (UTC)", "Fri, 21 Feb 2025 09:50:00 GMT", "April 1, 2025"],
    );
}

#[test]
fn words_and_hashes_stay_text_and_a_type_settles_the_rest() {
    assert_sorted("auto", &["1000000d", "10a", "9f", "May", "marker 5"]);
    let sizes = ["20", "512", "900K", "1M"].map(|size| format!("{{\"x\":\"{size}\"}}\n"));
    assert_eq!(
        Folder::new().pipe("sort -k .x:number", [&*sizes[3], &sizes[1], &sizes[2], &sizes[0]].concat()).clean(),
        sizes.concat()
    );
    assert_eq!(Folder::with("a.csv", "x\n3B\n12B\n3C\n12A\n").run("sort -k .x a.csv").clean(), "x\n12A\n12B\n3B\n3C\n");
    assert_sorted("string", &["1.2s", "980µs"]);
    assert_sorted("natural", &["1.2.0", "1.9.12", "1.010", "1.11", "a", "a2", "a10", "a99999999999999999999999"]);
    Folder::new().pipe("sort -k .x", "{\"x\":\"5s\"}\n{\"x\":7}\n").says(0, &["numbers and durations"]);
}

#[test]
fn a_counter_goes_on_past_its_wrap() {
    let line = |n: usize| format!("{{\"g\":{},\"seq\":{}}}\n", n % 2, (250 + n / 2) % 256);
    let mut order: Vec<usize> = (0..2000).collect();
    order.chunks_mut(14).for_each(<[usize]>::reverse);
    let input: String = order.into_iter().map(line).collect();
    let flags = "reorder -k .seq --sequence --sequence-start 250 --sequence-wrap 256 --max-events 20 --group-by .g";
    let output = Folder::with("a", input).run(&format!("{flags} a")).clean();
    let of_first = |text: &str| text.lines().filter(|line| line.contains(":0,")).collect::<String>();
    assert_eq!(of_first(&output), of_first(&(0..2000).map(line).collect::<String>()));
    Folder::with("a", [0, 2, 4, 6, 8, 16].map(line).concat())
        .run(&format!("{flags} a"))
        .says(0, &["255 to 1 are missing"]);
}

#[test]
fn totals_without_a_name_are_one_row() {
    let output = Folder::new().pipe("top-k -n 1 -k .sum --aggregates sum=sum:.n", "{\"n\":1}\n{\"n\":2}\n").clean();
    assert_eq!(output, "{\"sum\":3,\"top_k\":{\"rank\":1}}\n");
}

#[test]
fn a_line_of_a_plain_tsv_is_a_row_whatever_quotes_it_has() {
    let rows = ["\"b\"\t1\n", "5\"\t2\n", "\"wide\t3\n"];
    let folder = Folder::with("a.tsv", ["size\tn\n", rows[2], rows[0], rows[1]].concat());
    assert_eq!(folder.run("sort -k .n a.tsv").clean(), format!("size\tn\n{}", rows.concat()));
    let quoted = Folder::with("a.tsv", "text\tn\n\"two\nlines\"\t2\nb\t1\n");
    assert_eq!(quoted.run("sort -k .n a.tsv").clean(), "text\tn\nb\t1\n\"two\nlines\"\t2\n");
}
