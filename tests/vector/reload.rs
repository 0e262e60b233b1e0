//! Changes to a running service: hang-ups, rotated files, sinks that come and go, and variables.

use std::fs;

use serde_json::json;
use tonic::transport::ClientTlsConfig;

use crate::peer::{Client, Server, eventually, free_address};
use crate::process::{PASS, sink};
use crate::proto;
use crate::site::{Site, TO_FILE, holding, numbers, shows};
use crate::tls::Authority;

#[test]
fn a_reload_keeps_what_is_held_and_a_bad_one_changes_nothing() {
    let (site, top) = (Site::new(), "on_shutdown = 'drain'");
    let mut process = site.start(top, &holding("max_events = 2\nmax_hold = 'off'"));
    site.push(&[5, 1, 4]).unwrap();
    let good = site.config(top, &holding("max_events = 9\nmax_hold = 'off'"));
    process.reload(&good, "listening");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (bad, cause) in [
        (good.replace("max_events", "max_evnts"), "max_evnts"),
        (good.replace("out.jsonl", "nowhere/out.jsonl"), "cannot write nowhere"),
        (good.replace("var/data", "elsewhere"), "only at a restart"),
        (good.replace(&site.source.to_string(), &taken.local_addr().unwrap().to_string()), "cannot listen"),
    ] {
        process.reload(&bad, cause);
    }
    process.reload(&good, "has not changed");
    site.push(&[3, 2]).unwrap();
    process.terminate();
    assert_eq!(site.written(5), [1, 2, 3, 4, 5]);
}

#[test]
fn a_reload_reads_new_certificates() {
    let (site, old, new) = (Site::new(), Authority::new(), Authority::new());
    let rest = format!("{}{PASS}{TO_FILE}", old.option());
    let process = site.start("", &rest);
    let trusting_new =
        || Client::with_tls(site.source, ClientTlsConfig::new().ca_certificate(new.root()).identity(new.identity()));
    let event = [proto::log(json!({"n": 1}))];
    assert!(trusting_new().push(&event).is_err());
    ["ca.crt", "end.crt", "end.key"].iter().for_each(|name| assert!(fs::copy(new.path(name), old.path(name)).is_ok()));
    process.reload(&site.config("", &rest), "listening");
    trusting_new().push(&event).unwrap();
    assert_eq!(site.written(1), [1]);
}

#[test]
fn a_file_sink_follows_its_rotation() {
    let site = Site::new();
    let _process = site.start("", &format!("{PASS}{TO_FILE}"));
    for number in 0..3 {
        site.push(&[number]).unwrap();
        assert_eq!(site.written(1), [number]);
        fs::rename(site.path("out.jsonl"), site.path(&format!("out.{number}"))).unwrap();
    }
}

#[test]
fn the_backlog_of_a_removed_sink_is_kept_until_it_is_back() {
    let (site, down, metrics) = (Site::new(), free_address(), free_address());
    let one = format!("[metrics]\naddress = '{metrics}'\n{PASS}{TO_FILE}");
    let both = format!("{one}{}", sink(down));
    let mut process = site.start("", &both);
    site.push(&[1, 2, 3]).unwrap();
    site.written(3);
    process.terminate();
    let mut process = site.start("", &one);
    assert!(process.log().contains("was removed while 3 events waited for it"));
    shows(metrics, "streamsort_undeliverable_events", "source", 3);
    process.terminate();

    let server = Server::start_at(down);
    fs::write(site.path("both.toml"), site.config("", &both)).unwrap();
    assert!(site.shell("", "resend -c both.toml").wait().success());
    assert_eq!(numbers(server.events().iter().map(|event| proto::json(event))), [1, 2, 3]);
    assert_eq!(site.written(3), [1, 2, 3]);
}

#[test]
fn variables_are_filled_in_and_reach_neither_log_nor_journal() {
    let (site, server) = (Site::new(), Server::start());
    let sinks = format!("[[sinks]]\ntype = 'vector'\naddress = '${{SINK}}:{}'", server.address.port());
    let config = site.config("", &format!("{PASS}{sinks}")).replace("var/data", "${DATA:-var/data}");
    fs::write(site.path("c.toml"), config).unwrap();
    let mut unset = site.shell("", "validate -c c.toml");
    assert_eq!(unset.wait().code(), Some(2));
    assert!(unset.log().contains("address: the variable SINK is not set"));

    let process = site.shell("export SINK=LocalHost", "run -c c.toml --log-format json");
    server.answer_next(tonic::Code::DataLoss);
    eventually("the source", || site.push(&[1]).ok());
    process.wait_for_log("vector ${SINK}:");
    for line in process.log().lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()) {
        assert!(line["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok() && line["level"].is_string());
    }
    let stored = fs::read_dir(site.path("var/data/main")).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    let mut texts = stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).chain([process.log()]);
    assert!(texts.all(|text| !text.to_lowercase().contains("localhost")));
}

#[test]
fn the_lines_of_a_service_begin_with_the_time() {
    let log = Site::new().start("", PASS).log();
    assert!(log.split(' ').next().unwrap().parse::<jiff::Timestamp>().is_ok(), "{log}");
}

#[test]
fn a_new_variable_does_not_make_a_sink_new_and_a_sink_that_cannot_open_blocks_nothing() {
    let site = Site::new();
    let config = site.config("", &format!("{PASS}{TO_FILE}{}", sink(free_address())));
    fs::write(site.path("shell.toml"), &config).unwrap();
    let mut process = site.shell("export ENDING=jsonl; mkfifo unread", "run -c shell.toml");
    eventually("the source", || site.push(&[1]).ok());
    site.written(1);
    process.reload(&format!("{config}{}", TO_FILE.replace("out.jsonl", "copy.${ENDING}")), "listening");
    fs::write(site.path("shell.toml"), format!("{config}{}", TO_FILE.replace("out.jsonl", "unread"))).unwrap();
    process.signal(rustix::process::Signal::HUP);
    site.push(&[2]).unwrap();
    assert_eq!(site.written(2), [1, 2]);
    process.terminate();
}
