//! The suite that every source and every sink is run through. A host joins it with a [`Sender`], a [`Receiver`], and a line below.

#[cfg(feature = "fluvio")]
#[allow(dead_code)]
#[path = "../fluvio/cluster.rs"]
mod cluster;
mod files;
#[cfg(feature = "fluvio")]
mod fluvio;
mod http;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "kafka")]
#[allow(dead_code)]
#[path = "../kafka/cluster.rs"]
mod kafka_cluster;
mod memory;
mod otlp;
#[path = "../otlp/proto.rs"]
mod otlp_proto;
#[path = "../vector/peer.rs"]
mod peer;
#[allow(dead_code)]
#[path = "../vector/process.rs"]
mod process;
#[path = "../vector/proto.rs"]
mod proto;
mod suite;
mod vector;

use std::path::Path;
use std::process::Stdio;

use serde_json::Value as Json;

use peer::Trouble;

/// What stands before a source.
trait Sender: Send {
    /// The path of an event's field `n`.
    const KEY: &str = ".n";

    fn start() -> Self;

    /// The `[source]` table.
    fn config(&self) -> String;

    fn is_journaled(&self) -> bool {
        true
    }

    fn stdin(&mut self) -> Stdio {
        Stdio::null()
    }

    /// Whether the events were taken. It may wait while the source is behind.
    fn send(&mut self, events: &[Json]) -> bool;

    /// Sends something that is no event.
    fn send_garbage(&mut self);
}

/// What stands behind a sink. It starts in the directory that streamsort runs in.
trait Receiver {
    /// Those that its protocol can show.
    const TROUBLES: &[Trouble] = &[
        Trouble::Unauthorized,
        Trouble::NotFound,
        Trouble::Failing,
        Trouble::Unavailable,
        Trouble::LoginPage,
        Trouble::BurstLimit,
    ];

    fn start(dir: &Path) -> Self;

    /// The `[[sinks]]` table.
    fn config(&self) -> String;

    /// The field `n` of each event that has one, so far.
    fn received(&mut self) -> Vec<u64>;

    fn set_down(&mut self, _is_down: bool) {
        panic!("this receiver is always up");
    }

    fn set_trouble(&mut self, _trouble: Option<Trouble>) {
        panic!("this receiver has no troubles");
    }

    /// Makes it refuse some events for good. Gives the padding that makes an event one of those, if it can refuse any.
    fn refuse_some_events(&mut self) -> Option<String> {
        self.refuse_large_events();
        Some("x".repeat(100_000))
    }

    /// Makes it refuse for good an event of 100 KB.
    fn refuse_large_events(&mut self) {
        panic!("this receiver takes all");
    }
}

macro_rules! suite {
    ($(#[$attribute:meta])? $pair:ident: $sender:ty => $receiver:ty, $tests:tt) => {
        mod $pair {
            suite!(@each ($(#[$attribute])?) $sender, $receiver, $tests);
        }
    };
    (@each $attribute:tt $sender:ty, $receiver:ty, [$($test:ident),*]) => {
        $(suite!(@one $attribute $sender, $receiver, $test);)*
    };
    (@one ($($attribute:tt)*) $sender:ty, $receiver:ty, $test:ident) => {
        #[test]
        $($attribute)*
        fn $test() {
            crate::suite::$test::<$sender, $receiver>();
        }
    };
}

// A pipe has no journal to outlive a crash, a file is never down, and only a remote receiver refuses.
suite!(pipe_to_named_pipe: crate::files::Pipe => crate::files::NamedPipe, [order, backpressure, bad_input, stops]);
suite!(pipe_to_vector: crate::files::Pipe => crate::vector::Behind, [order, backpressure, bad_input, refusals, stops]);
suite!(vector_to_file: crate::vector::Before => crate::files::Regular, [order, bad_input, stops, crashes]);
suite!(vector_to_vector: crate::vector::Before => crate::vector::Behind, [order, backpressure, bad_input, refusals, troubles, stops, crashes]);
suite!(pipe_to_otlp: crate::files::Pipe => crate::otlp::Behind<false>, [order, backpressure, bad_input, refusals, stops]);
suite!(otlp_to_otlp: crate::otlp::Before => crate::otlp::Behind<false>, [order, backpressure, bad_input, refusals, troubles, stops, crashes]);
suite!(http_to_http: crate::http::Before => crate::http::Behind, [order, backpressure, bad_input, refusals, troubles, stops, crashes]);
suite!(otlp_to_otlp_over_http: crate::otlp::Before => crate::otlp::Behind<true>, [refusals, troubles]);
#[cfg(feature = "fluvio")]
suite!(#[ignore = "needs FLUVIO_RUN_BIN"] fluvio_to_vector: crate::fluvio::Topic => crate::vector::Behind, [order, backpressure, bad_input, stops, crashes]);
#[cfg(feature = "fluvio")]
suite!(#[ignore = "needs FLUVIO_RUN_BIN"] vector_to_fluvio: crate::vector::Before => crate::fluvio::Topic, [order, backpressure, refusals, stops, crashes]);
// The mock keeps only 5 MiB of a partition, and has no limit on a record.
#[cfg(feature = "kafka")]
suite!(mock_kafka_to_vector: crate::kafka::Topic<false> => crate::vector::Behind, [order, bad_input, stops, crashes]);
#[cfg(feature = "kafka")]
suite!(vector_to_mock_kafka: crate::vector::Before => crate::kafka::Topic<false>, [order, troubles, stops, crashes]);
#[cfg(feature = "kafka")]
suite!(#[ignore = "needs KAFKA_BOOTSTRAP"] kafka_to_vector: crate::kafka::Topic<true> => crate::vector::Behind, [order, backpressure, bad_input, stops, crashes]);
#[cfg(feature = "kafka")]
suite!(#[ignore = "needs KAFKA_BOOTSTRAP"] vector_to_kafka: crate::vector::Before => crate::kafka::Topic<true>, [order, refusals, stops, crashes]);
