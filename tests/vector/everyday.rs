//! What operators do to a running service, between two real Vectors: `cargo test --test vector everyday -- --ignored`.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::peer::{Client, eventually, free_address};
use crate::process::{PASS, Process, reorder, sink, wait_for_lines};
use crate::proto;
use crate::real::start;
use crate::site::{Site, TO_FILE, numbers};
use crate::tls::Authority;

/// A Vector that takes events at the address that it gives, and hands them to `sink` through a transform, if there is one.
fn last_vector(site: &Site, transform: Option<Json>, mut sink: Json) -> (Process, SocketAddr) {
    let address = free_address();
    let mut config = json!({"data_dir": ".", "sources": {"in": {"type": "vector", "address": address}}});
    (sink["inputs"], sink["acknowledgements"], sink["encoding"]) =
        (json!(["in"]), json!(true), json!({"codec": "json"}));
    if let Some(mut transform) = transform {
        (transform["inputs"], sink["inputs"]) = (json!(["in"]), json!(["between"]));
        config["transforms"] = json!({"between": transform});
    }
    config["sinks"] = json!({"out": sink});
    let mut process = start(site.dir.path(), "last", &config.to_string(), Stdio::null());
    process.wait_for_port(address);
    (process, address)
}

/// Writes 1,000 events a second, each up to 99 ms out of place, until `is_done`. Gives their number.
fn feed(mut pipe: impl Write, is_done: &AtomicBool) -> u64 {
    let (start, mut count) = (jiff::Timestamp::now(), 0);
    // A test that fails never says that it is done.
    while !is_done.load(Ordering::Relaxed) && count < 120_000 {
        for n in (0..100).map(|n| count + n * 37 % 100) {
            writeln!(pipe, "{}", json!({"n": n, "t": format!("{:.3}", start + Duration::from_millis(n))})).unwrap();
        }
        count += 100;
        std::thread::sleep(Duration::from_millis(100));
    }
    count
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn changes_under_load_lose_nothing_and_keep_the_order() {
    let (site, authority, renewed) = (Site::new(), Authority::new(), Authority::new());
    let (last, address) = last_vector(&site, None, json!({"type": "console"}));
    let (both, [crt, key]) = (site.path("both.crt"), ["end.crt", "end.key"].map(|name| authority.path(name)));
    fs::write(&both, [&authority, &renewed].map(|one| fs::read_to_string(one.path("ca.crt")).unwrap()).concat())
        .unwrap();
    let settings = |range: u32| {
        let transform =
            format!("type = 'reorder'\nsort_paths = ['.t']\nrange = '{range}s'\nmemory_limit = '{range}0M'");
        format!(
            "tls = {{ crt_file = '{crt}', key_file = '{key}' }}\n[[transforms]]\n{transform}\n{}{TO_FILE}",
            sink(address)
        )
    };
    let mut process = site.start("", &settings(2));
    let config = json!({
        "sources": {"in": {"type": "stdin", "decoding": {"codec": "json"}}},
        "sinks": {"out": {
            "type": "vector", "inputs": ["in"], "address": site.source, "tls": {"enabled": true, "ca_file": both},
            "request": {"concurrency": 1, "retry_max_duration_secs": 1}, "batch": {"timeout_secs": 0.03},
        }},
    });
    let ((reader, writer), is_done) = (std::io::pipe().unwrap(), AtomicBool::new(false));
    let mut first = start(site.dir.path(), "first", &config.to_string(), reader.into());
    let flows = || drop(last.wait_for_lines(last.wait_for_lines(1).len() + 1500));
    let count = std::thread::scope(|scope| {
        let feeding = scope.spawn(|| feed(writer, &is_done));
        flows();
        process.reload(&site.config("", &settings(3)), "listening");
        flows();
        fs::rename(site.path("out.jsonl"), site.path("out.1")).unwrap();
        flows();
        process.reload("[[transforms", "was not reloaded");
        flows();
        [("end.crt", &crt), ("end.key", &key)]
            .iter()
            .for_each(|(name, to)| assert!(fs::copy(renewed.path(name), to).is_ok()));
        process.reload(&site.config("", &settings(3)), "listening");
        flows();
        process.terminate();
        process = site.start("on_shutdown = 'drain'", &settings(4));
        flows();
        is_done.store(true, Ordering::Relaxed);
        feeding.join().unwrap()
    });
    assert!(first.wait().success());
    process.terminate();
    let all: Vec<u64> = (0..count).collect();
    assert!(numbers(last.wait_for_lines(all.len())) == all);
    assert!(numbers(["out.1", "out.jsonl"].iter().flat_map(|name| wait_for_lines(&site.path(name), 1))) == all);
    println!("{count} events");
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn an_event_that_the_last_sink_can_never_write_is_kept() {
    let site = Site::new();
    let (_last, address) = last_vector(&site, None, json!({"type": "file", "path": site.path("by-{{ app }}.jsonl")}));
    let process = site.start("", &format!("{PASS}{}", sink(address)));
    let event = |n: u64| proto::log(if n == 333 { json!({"n": n}) } else { json!({"n": n, "app": "a"}) });
    Client::new(site.source).push(&(0..1000).map(event).collect::<Vec<_>>()).unwrap();
    process.wait_for_log("cannot take 1 event");
    Client::new(site.source).push(&[event(1000)]).unwrap();
    let read = || numbers(wait_for_lines(&site.path("by-a.jsonl"), 1));
    let written = eventually("the newest event", || Some(read()).filter(|written| written.contains(&1000)));
    assert_eq!(BTreeSet::from_iter(written.clone()), (0..=1000).filter(|n| *n != 333).collect());
    let most = (0..1000).map(|n| written.iter().filter(|other| **other == n).count()).max().unwrap();
    assert!(most <= 17, "{most}");
    assert_eq!(site.shell("", "resend --print -c streamsort.toml").wait_for_lines(1), [json!({"n": 333})]);
    println!("an event was written at most {most} times");
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn a_large_drain_before_a_slow_sink_is_whole() {
    const COUNT: u64 = 600_000;
    let site = Site::new();
    let slow =
        json!({"type": "remap", "source": "for_each(chunks(\"0123456789\", 1)) -> |_, digit| { .digit = digit }"});
    let (last, address) = last_vector(&site, Some(slow), json!({"type": "console"}));
    let mut process = site.start("on_shutdown = 'drain'", &(reorder(".n") + &sink(address)));
    (0..COUNT).collect::<Vec<_>>().chunks(50_000).for_each(|numbers| site.push(numbers).unwrap());
    let begun = std::time::Instant::now();
    process.signal(rustix::process::Signal::TERM);
    (1..=6).for_each(|sixth| {
        drop(eventually("progress", || {
            std::thread::sleep(Duration::from_secs(1));
            fs::read_to_string(site.path("last.out"))
                .ok()
                .filter(|text| text.lines().count() as u64 >= COUNT / 6 * sixth)
        }))
    });
    assert!(process.wait().success());
    println!("the drain took {:?}", begun.elapsed());
    assert!(numbers(last.wait_for_lines(COUNT as usize)).into_iter().eq(0..COUNT));
}
