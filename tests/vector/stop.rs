//! Stops before sinks that are slow or down.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;

use crate::peer::{Server, free_address};
use crate::process::{reorder, sink};
use crate::site::Site;

#[test]
fn a_drain_goes_on_while_the_sink_makes_progress() {
    let (site, server) = (Site::new(), Server::start());
    // The last request alone takes longer than the timeout.
    server.take_for_each_event(Duration::from_micros(150));
    let mut process =
        site.start("on_shutdown = 'drain'\nshutdown_timeout = '6s'", &(reorder(".n") + &sink(server.address)));
    site.push(&(0..65_000).collect::<Vec<_>>()).unwrap();
    process.terminate();
    assert_eq!(server.events().len(), 65_000);
}

#[test]
fn a_drain_that_leaves_events_fails() {
    let site = Site::new();
    let mut process =
        site.start("on_shutdown = 'drain'\nshutdown_timeout = '100ms'", &(reorder(".n") + &sink(free_address())));
    site.push(&[1, 2]).unwrap();
    process.signal(Signal::TERM);
    assert_eq!(process.wait().code(), Some(1));
    assert!(process.log().contains("the drain left 2 events"));
}

#[test]
fn a_pipe_before_a_dead_sink_stops_and_counts_what_it_loses() {
    for (timeout, second_signal, status) in [("100ms", None, 1), ("1h", Some(Signal::INT), 130)] {
        let site = Site::new();
        let transform = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.n']\nmax_events = 2\n";
        fs::write(site.path("c.toml"), format!("shutdown_timeout = '{timeout}'\n{transform}{}", sink(free_address())))
            .unwrap();
        let mut process =
            site.shell("mkfifo in; exec 3<>in <in; printf '{\"n\":%d}\\n' 1 2 3 4 5 >&3", "run -c c.toml");
        process.wait_for_log("cannot connect");
        process.signal(Signal::TERM);
        if let Some(signal) = second_signal {
            // Two signals that are pending at once are taken in any order.
            std::thread::sleep(Duration::from_millis(300));
            process.signal(signal);
        }
        assert_eq!(process.wait().code(), Some(status));
        assert!(process.log().contains("5 events were not delivered"));
    }
}
