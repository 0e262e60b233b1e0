//! Text and CSV through each operator, also beyond the memory budget.

use crate::support::{Folder, gzip};

const EVENTS: u32 = 6000;

fn shuffled() -> impl Iterator<Item = u32> {
    (0..EVENTS).map(|n| n * 7919 % EVENTS)
}

fn entry(n: u32) -> String {
    format!("May  1 {:02}:{:02}:{:02} host app: {n}\n\tat line {n}\n", n / 3600, n / 60 % 60, n % 60)
}

fn row(n: u32) -> String {
    format!("\"note\nof {n}\";{n},5\n")
}

#[test]
fn text_and_csv_spill_and_come_back() {
    let folder = Folder::with("a.log", shuffled().map(entry).collect::<String>());
    let folder = folder.and("a.csv", format!("note;n\n{}", shuffled().map(row).collect::<String>()));
    for (arguments, wanted) in [
        ("--codec text -k .timestamp a.log", (0..EVENTS).map(entry).collect()),
        ("-k .n a.csv", format!("note;n\n{}", (0..EVENTS).map(row).collect::<String>())),
    ] {
        assert!(folder.run(&format!("sort --memory-limit 128K --report report.json {arguments}")).clean() == wanted);
        let report: serde_json::Value = serde_json::from_str(&folder.read("report.json")).unwrap();
        assert!(report["spilled_runs"].as_u64() > Some(1), "{report}");
    }
}

#[test]
fn merge_takes_text_and_csv() {
    let part = |write: fn(u32) -> String, odd: u32| (0..100).filter(|n| n % 2 == odd).map(write).collect::<String>();
    let folder = Folder::with("a.log", part(entry, 0)).and("b.log.gz", gzip(part(entry, 1)));
    assert_eq!(
        folder.run("merge --codec text -k .timestamp b.log.gz a.log").clean(),
        (0..100).map(entry).collect::<String>()
    );

    let folder =
        folder.and("a.csv", format!("note;n\n{}", part(row, 0))).and("b.csv", format!("note;n\n{}", part(row, 1)));
    assert_eq!(
        folder.run("merge -k .n a.csv b.csv").clean(),
        format!("note;n\n{}", (0..100).map(row).collect::<String>())
    );
    folder.and("c.csv", "n;note\n1;x\n").run("merge -k .n a.csv c.csv").says(1, &["header differs"]);
}

#[test]
fn top_k_ranks_rows_and_totals_as_json() {
    let folder = Folder::with("a.csv", "shop;total\na;1,5\nb;2\na;1.000,25\n");
    assert_eq!(
        folder.run("top-k -n 1 -k .total a.csv").clean(),
        "{\"shop\":\"a\",\"total\":1000.25,\"top_k\":{\"rank\":1}}\n"
    );
    let totals = folder.run("top-k -n 1 -k .sum --aggregate-by .shop --aggregates sum=sum:.total a.csv");
    assert_eq!(totals.clean(), "{\"shop\":\"a\",\"sum\":1001.75,\"top_k\":{\"rank\":1}}\n");
}

#[test]
fn a_flag_on_late_rows_turns_all_of_them_into_json() {
    let out = Folder::with("a.csv", "n\n2\n3\n1\n")
        .run("reorder -k .n --max-events 1 --on-late flag a.csv")
        .says(0, &["late"]);
    assert_eq!(out, "{\"n\":2}\n{\"n\":1,\"late\":true}\n{\"n\":3}\n");
}

#[test]
fn inspect_measures_a_plain_log() {
    let folder = Folder::with("a.log", [0, 10, 3].map(entry).concat());
    let found: serde_json::Value =
        serde_json::from_str(&folder.run("inspect --json --codec text -k .timestamp a.log").clean()).unwrap();
    assert_eq!((found["events"].as_u64(), found["max_disorder"].as_f64()), (Some(3), Some(7.0)));
}

#[cfg(feature = "vrl")]
#[test]
fn vrl_sees_cells_and_groups() {
    let folder = Folder::with("a.csv", "id;n\n007;1,5\n008;0,5\n");
    let out = folder.run_with("top-k -n 5 -k .n a.csv", &["--when", ".id == \"007\" && .n == 1.5"]).clean();
    assert_eq!(out, "{\"id\":\"007\",\"n\":1.5,\"top_k\":{\"rank\":1}}\n");
}

#[test]
fn unique_keeps_cells_that_are_written_differently_and_deltas_that_differ() {
    let cells = Folder::with("a.csv", "id,name\n007,a\n7,b\n,c\n,d\n7,e\n").run("sort -k .id --unique first a.csv");
    assert_eq!(cells.out, "id,name\n,c\n,d\n007,a\n7,b\n");
    let point = |temporality: u8, value: u8| {
        let sum = serde_json::json!({"aggregationTemporality": temporality, "dataPoints": [{"timeUnixNano": "5", "asInt": value}]});
        format!(
            "{}\n",
            serde_json::json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "n", "sum": sum}]}]}]})
        )
    };
    for (temporality, kept) in [(1, vec![2, 20, 3]), (2, vec![3])] {
        let folder = Folder::with("a.json", [2, 20, 20, 3].map(|value| point(temporality, value)).concat());
        for command in ["sort", "reorder --range 1s"] {
            let out = folder.run(&format!("{command} --codec otlp -k .timestamp -k %series --unique last a.json")).out;
            let values =
                out.split("\"asInt\":\"").skip(1).map(|rest| rest.split('"').next().unwrap().parse::<u8>().unwrap());
            assert_eq!(values.collect::<Vec<_>>(), kept, "{command}");
        }
    }
}
