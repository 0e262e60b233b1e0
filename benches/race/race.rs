//! streamsort beside ClickHouse, DuckDB, Polars, GNU sort and a plain copy.

use std::io;
use std::path::Path;

use crate::data::{self, Layout, Order, Request};
use crate::measure::{PLAIN_COPY, ours};
use crate::{Bench, chart};

const PEERS: [(&str, &str); 4] = [
    ("ClickHouse", "python3 -c 'import chdb'"),
    ("DuckDB", "python3 -c 'import duckdb'"),
    ("Polars", "python3 -c 'import polars'"),
    ("GNU sort", "sort --version | grep GNU"),
];

pub struct Job {
    pub name: &'static str,
    pub order: Order,
    pub layout: Layout,
    pub arguments: &'static str,
    /// A command for each of [`PEERS`] that can do the job.
    peers: [Option<String>; 4],
    /// Filters output down to what every right answer has in common.
    essence: &'static str,
}

fn python(program: &str) -> Option<String> {
    Some(format!("exec python3 - <<'END'\n{program}\nEND"))
}

/// Each line is one value, whose keys are found by a search for their names, with no parsing. `spill_at` is 0 for never.
fn clickhouse(spill_at: u64, order: &str) -> Option<String> {
    python(&format!(
        "import chdb\nchdb.query(\"\"\"insert into function file('out', 'LineAsString') select line from file('in', 'LineAsString') \
         order by {order} settings engine_file_truncate_on_insert = 1, max_bytes_before_external_sort = {spill_at}, \
         max_bytes_ratio_before_external_sort = 0\"\"\")"
    ))
}

/// Rows are written as they are, with no quoting.
fn duckdb(memory: &str, query: &str) -> Option<String> {
    python(&format!(
        "import duckdb\nbase = duckdb.connect(config={{'memory_limit': '{memory}', 'temp_directory': 'duckdb'}})\n\
         base.execute('pragma disable_progress_bar')\n\
         base.execute(\"\"\"copy ({query}) to 'out' (format csv, header 0, delimiter '\\t', quote '', escape '')\"\"\")"
    ))
}

fn polars(steps: &str) -> Option<String> {
    python(&format!("import polars as pl\npl.scan_ndjson('in').{steps}.sink_ndjson('out')"))
}

/// It is told where the keys stand, by counting quotes, which only works on lines of one fixed layout.
fn gnu(options: &str) -> Option<String> {
    Some(format!("exec sort --stable {options} in"))
}

pub fn jobs() -> Vec<Job> {
    // Reading each line as one value is DuckDB's fastest way to sort it.
    let lines_by = |keys: &str| format!("from read_ndjson_objects('in') order by {keys}");
    let (time, host_and_time) = ("cast(json->>'time' as timestamp)", "json->>'host', cast(json->>'time' as timestamp)");
    let [host_text, time_text] = ["host", "time"].map(|name| format!("simpleJSONExtractString(line, '{name}')"));
    let by_time = || {
        [
            clickhouse(0, &time_text),
            duckdb("8GB", &lines_by(time)),
            polars("sort('time')"),
            gnu("-S 4G -t '\"' -k 12,12"),
        ]
    };
    let by_host = || {
        [
            clickhouse(0, &format!("{host_text}, {time_text}")),
            duckdb("8GB", &lines_by(host_and_time)),
            polars("sort('host', 'time')"),
            gnu("-S 4G -t '\"' -k 8,8 -k 12,12"),
        ]
    };
    // Polars needs one schema, and GNU sort one layout.
    let mixed = |job: Job| {
        let peers = [clickhouse(0, &time_text), duckdb("8GB", &lines_by(time)), None, None];
        Job { layout: Request::mixed_json, peers, essence: r#"grep -o '"time":"[^"]*'"#, ..job }
    };
    // DuckDB runs out of memory under 400 MB.
    let spilling =
        [clickhouse(100 << 20, &time_text), duckdb("400MB", &lines_by(time)), None, gnu("-S 100M -t '\"' -k 12,12")];
    let ranking = [
        clickhouse(0, &format!("simpleJSONExtractFloat(line, 'millis') desc limit 10 by left({time_text}, 18)")),
        duckdb(
            "8GB",
            "from read_ndjson('in') qualify 10 >= rank() over (partition by epoch_ms(cast(time as timestamp)) // 10000 order by millis desc)",
        ),
        polars("filter(pl.col('millis').rank('min', descending=True).over(pl.col('time').str.head(18)).le(10))"),
        None,
    ];
    let job =
        |name, order, arguments, peers, essence| Job { name, order, layout: Request::json, arguments, peers, essence };
    // Both peers are told where in a line the time stands.
    let as_text = |key, options| [clickhouse(0, key), None, None, gnu(options)];
    let top = "top-k -n 10 -k .millis --window 10s --time-path .time --allowed-lateness 5s in";
    vec![
        job("sort", Order::Shuffled, "sort -k .time --memory-limit 4G in", by_time(), "cat"),
        job("sort by two keys", Order::Shuffled, "sort -k .host -k .time --memory-limit 4G in", by_host(), "cat"),
        job("sort in 100 MiB", Order::Shuffled, "sort -k .time --memory-limit 100M in", spilling, "cat"),
        job("reorder", Order::Jittered, "reorder -k .time --range 5s in", by_time(), "cat"),
        job(
            "reorder for each host",
            Order::Jittered,
            "reorder -k .time --range 5s --group-by .host in",
            by_host(),
            "sort -s -t '\"' -k 8,8",
        ),
        job("top 10 of each 10 s", Order::Jittered, top, ranking, "grep -Eo '[0-9a-f]{32}' | sort"),
        mixed(job("sort mixed shapes", Order::Shuffled, "sort -k .time --memory-limit 4G in", by_time(), "")),
        mixed(job("reorder mixed shapes", Order::Jittered, "reorder -k .time --range 5s in", by_time(), "")),
        Job {
            layout: Request::log_line,
            ..job(
                "sort a plain log",
                Order::Shuffled,
                "sort --codec text -k .timestamp in",
                as_text("left(line, 27)", "-S 4G -t ' ' -k 1,1"),
                "cat",
            )
        },
        // GNU sort puts the header last.
        Job {
            layout: Request::csv_row,
            ..job(
                "sort CSV",
                Order::Shuffled,
                "sort --codec csv -k .time in",
                as_text("substring(line, position(line, ',') + 1, 27)", "-S 4G -t , -k 2,2"),
                "grep -v ^level",
            )
        },
    ]
}

pub fn run(bench: &Bench) -> io::Result<()> {
    let installed = PEERS.map(|(_, probe)| bench.succeeds(probe));
    println!(
        "| Job | streamsort | Peak MiB | ClickHouse | DuckDB | Polars | GNU sort | Times the fastest peer | Plain copy |\n{}|",
        "|---".repeat(9)
    );
    let mut bars = Vec::new();
    for job in jobs().into_iter().filter(|job| bench.wants(job.name)) {
        data::write(&bench.folder.join("in"), bench.events, job.order, job.layout)?;
        let peers: Vec<usize> =
            (0..PEERS.len()).filter(|peer| installed[*peer] && job.peers[*peer].is_some()).collect();
        let mut commands = vec![ours(job.arguments), PLAIN_COPY.to_owned()];
        commands.extend(peers.iter().filter_map(|peer| job.peers[*peer].clone()));
        let figures = bench.medians(&commands)?;
        if !peers.is_empty()
            && digest(bench, job.essence)? != bench.once(&commands[0]).and_then(|_| digest(bench, job.essence))?
        {
            return Err(io::Error::other(format!("{}: our output differs from the last peer's", job.name)));
        }

        let time_of = |peer: usize| peers.iter().position(|raced| *raced == peer).map(|at| figures[2 + at].seconds);
        let cells: Vec<String> =
            (0..PEERS.len()).map(|peer| time_of(peer).map_or("-".to_owned(), |time| format!("{time:.2} s"))).collect();
        let fastest = (0..PEERS.len())
            .filter_map(|peer| Some((PEERS[peer].0, time_of(peer)?)))
            .min_by(|a, b| a.1.total_cmp(&b.1));
        let (own, copy) = (figures[0], figures[1].seconds);
        let ratio = fastest.map_or("-".to_owned(), |(_, time)| format!("{:.1}", time / own.seconds));
        println!(
            "| {} | {:.2} s | {:.0} | {} | {ratio} | {copy:.2} s |",
            job.name,
            own.seconds,
            own.peak_mib,
            cells.join(" | ")
        );
        bars.extend(fastest.map(|peer| chart::Pair { job: job.name, ours: own.seconds, peer }));
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("race.svg");
    std::fs::write(&path, chart::draw(&bars))?;
    println!("\nThe chart is {}", path.display());
    Ok(())
}

fn digest(bench: &Bench, essence: &str) -> io::Result<Vec<u8>> {
    Ok(bench.shell(&format!("({essence}) < out | cksum")).output()?.stdout)
}
