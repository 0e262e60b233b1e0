//! streamsort as a service: restarts, its `data_dir`, and its metrics.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use crate::peer::{Client, Server, eventually, free_address};
use crate::process::{PASS, Process, STREAMSORT, reorder, sink};
use crate::proto;
use crate::site::{Site, get, holding, numbers, shows};

#[test]
fn a_restart_leaves_no_trace_and_only_a_change_of_keys_drains() {
    let site = Site::new();
    let mut process = site.start("", &holding("max_events = 2\nmax_hold = 'off'"));
    site.push(&[5, 1, 4]).unwrap();
    process.terminate();
    // The same settings, written another way.
    let mut process = site.start("", &holding("max_hold='off' # for ever\nmax_events=2"));
    site.push(&[3, 2]).unwrap();
    process.terminate();
    assert_eq!(site.written(3), [1, 3, 2]);
    let mut process = site.start("", &holding("max_events = 9\nmemory_limit = '9M'"));
    site.push(&[7, 6]).unwrap();
    process.terminate();
    assert_eq!(site.written(3), [1, 3, 2]);
    let mut process = site.start("on_shutdown = 'drain'", &holding("max_events = 9\norder = 'descending'"));
    assert_eq!(site.written(7), [1, 3, 2, 4, 5, 6, 7]);
    site.push(&[0, 1]).unwrap();
    process.terminate();
    assert_eq!(site.written(9)[7..], [1, 0]);
}

#[test]
fn waiting_is_not_timed_from_a_stop_until_input_resumes() {
    let (site, config) = (Site::new(), holding("max_hold = '2s'"));
    let process = site.start("", &config);
    site.push(&[2]).unwrap();
    drop(process);
    let was_held = fs::read(site.dir.path().join("out.jsonl")).unwrap().is_empty();
    let _process = site.start("", &config);
    std::thread::sleep(Duration::from_millis(2500));
    // The clock would stand again if the sender left.
    let sender = Client::new(site.source);
    sender.push(&[proto::log(json!({"n": 1}))]).unwrap();
    assert_eq!(site.written(2)[0], if was_held { 1 } else { 2 });
}

#[test]
fn data_dir_is_private_has_one_user_and_is_checked() {
    let site = Site::new();
    let mut first = site.start("", &reorder(".n"));
    site.push(&[1]).unwrap();
    let mut second = site.spawn("second", "", &reorder(".n"));
    assert_eq!(second.wait().code(), Some(1));
    assert!(second.log().contains("var/data is in use by another streamsort"));
    first.terminate();

    let mode = |name: &str| fs::metadata(site.dir.path().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["var/data", "var/data/main", "var/data/main/journal"].map(mode), [0o700, 0o700, 0o600]);
    let journal = site.dir.path().join("var/data/main/journal");
    let mut bytes = fs::read(&journal).unwrap();
    bytes[100] ^= 1;
    fs::write(&journal, bytes).unwrap();
    let mut third = site.spawn("third", "", &reorder(".n"));
    assert_eq!(third.wait().code(), Some(1));
    assert!(third.log().contains("var/data/main/journal is damaged"));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let dir = TempDir::new().unwrap();
    let source = "[source]\ntype = 'vector'\naddress = '127.0.0.1:1'";
    for (config, message) in [
        (format!("{source}\n{PASS}"), "data_dir: this source needs a directory"),
        (format!("data_dir = 'd'\n{source}\n{PASS}on_error = 'fail'"), "at every restart"),
        (format!("data_dir = 'd'\nmax_journal = 0\n{source}\n{PASS}"), "line 2: max_journal: it must be above 0"),
        (format!("on_shutdown = 'drain'\n{PASS}"), "a file source does not have"),
        (format!("[metrics]\naddress = 9598\n{PASS}"), "line 2: address: 9598 is not a host and a port"),
    ] {
        let mut process = Process::streamsort(dir.path(), "refused", &config);
        assert_eq!(process.wait().code(), Some(2));
        assert!(process.log().contains(message), "{message}");
    }
}

#[test]
fn metrics_follow_a_backlog_up_to_max_journal_and_down() {
    let (site, metrics, down) = (Site::new(), free_address(), free_address());
    let transform = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.n']\nmax_events = 2\nmax_hold = 'off'";
    let process =
        site.start("max_journal = 10", &format!("{transform}\n[metrics]\naddress = '{metrics}'\n{}", sink(down)));
    let series = || {
        let page = get(metrics, "/metrics").unwrap();
        let samples = page.lines().filter(|line| line.starts_with("streamsort_") || line.starts_with("component_"));
        samples.map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect::<Vec<_>>()
    };
    let at_first = series();
    site.push(&[3, 2, 4, 5, 1]).unwrap();
    shows(metrics, "streamsort_accepting", "source", 0);
    let refusal = site.push(&[6]).unwrap_err();
    assert!(refusal.code() == tonic::Code::Unavailable && refusal.message().contains("max_journal"), "{refusal}");
    process.wait_for_log("3 events wait for a sink");
    shows(metrics, "streamsort_refused_requests_total", "source", 1);
    shows(metrics, "streamsort_waiting_events", "source", 3);
    shows(metrics, "component_received_events_total", "source", 5);
    shows(metrics, "streamsort_held_events", "transform", 2);
    shows(metrics, "streamsort_late_events_total", "transform", 1);
    assert!(
        get(metrics, "/health").unwrap().starts_with("HTTP/1.1 200")
            && get(metrics, "/other").unwrap().starts_with("HTTP/1.1 404")
    );

    let server = Server::start_at(down);
    eventually("room", || site.push(&[6]).ok());
    assert_eq!(numbers(server.wait_for(4).iter().map(|event| proto::json(event))), [2, 3, 1, 4]);
    shows(metrics, "component_sent_events_total", "sink", 4);
    shows(metrics, "streamsort_waiting_bytes", "source", 0);
    shows(metrics, "streamsort_oldest_waiting_seconds", "source", 0);
    Client::new(site.source).push(&[proto::log(json!({"n": {"not": "a key"}}))]).unwrap();
    shows(metrics, "component_errors_total", "transform", 1);
    assert_eq!(series(), at_first, "every series exists from the start");
}

#[test]
fn metrics_show_how_late_events_are_and_how_far_behind_the_output_is() {
    let (site, metrics) = (Site::new(), free_address());
    let transform =
        "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.t']\nrange = '1s'\ncatch_up = 'off'\nmax_hold = 'off'";
    let _process = site.start("", &format!("{transform}\n[metrics]\naddress = '{metrics}'\n{}", sink(free_address())));
    let now = jiff::Timestamp::now().as_second();
    let event = |ago: i64| proto::log(json!({"t": jiff::Timestamp::from_second(now - ago).unwrap().to_string()}));
    Client::new(site.source).push(&[1000, 900, 1007].map(event)).unwrap();
    shows(metrics, "streamsort_lateness_seconds_sum", "transform", 7);
    let page = get(metrics, "/metrics").unwrap();
    let value = |name: &str| {
        page.lines().find(|line| line.starts_with(name)).unwrap().rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    assert!((1000.0..1200.0).contains(&value("streamsort_output_lag_seconds")));
    assert!(value("streamsort_oldest_waiting_seconds") > 0.0 && value("streamsort_build_info") == 1.0);
}

#[test]
fn a_pipe_has_metrics_too() {
    let (dir, metrics) = (TempDir::new().unwrap(), free_address());
    fs::write(
        dir.path().join("pipe.toml"),
        format!("[metrics]\naddress = '{metrics}'\n{}", holding("max_events = 1\nmax_hold = 'off'")),
    )
    .unwrap();
    let (reader, mut writer) = std::io::pipe().unwrap();
    let _process = Process::spawn(
        Command::new(STREAMSORT).args(["run", "-c", "pipe.toml"]).stdin(Stdio::from(reader)),
        dir.path(),
        "pipe",
    );
    writer.write_all(b"{\"n\":2}\n{\"n\":1}\nnonsense\n").unwrap();
    shows(metrics, "component_received_events_total", "source", 3);
    shows(metrics, "component_errors_total", "transform", 1);
    shows(metrics, "streamsort_held_events", "transform", 1);
    shows(metrics, "component_sent_events_total", "sink", 2);
    assert!(get(metrics, "/health").unwrap().ends_with("{\"ok\":true}\n"));
}

#[test]
fn a_rejected_row_of_a_file_is_kept_with_its_fields_or_else_fails_the_run() {
    let (dir, server) = (TempDir::new().unwrap(), Server::start());
    fs::write(dir.path().join("in.csv"), "n,name\n1,one\n").unwrap();
    for (top, status, message) in [("", 1, "set `data_dir`"), ("data_dir = 'data'", 0, "for `streamsort resend`")] {
        server.answer_next(tonic::Code::DataLoss);
        let config = format!("{top}\n[source]\npaths = ['in.csv']\n{PASS}{}", sink(server.address));
        let mut process = Process::streamsort(dir.path(), "rows", &config);
        assert_eq!(process.wait().code(), Some(status));
        assert!(process.log().contains(message));
    }
    let mut print =
        Process::spawn(Command::new(STREAMSORT).args(["resend", "--print", "-c", "rows.toml"]), dir.path(), "print");
    assert!(print.wait().success());
    assert_eq!(print.wait_for_lines(1), [json!({"n": 1, "name": "one"})]);
}
