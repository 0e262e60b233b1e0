//! Warnings go to the standard error of the process that runs the module: its only outlet beside the records.

use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

const STANDARD_ERROR: u32 = 2;

#[repr(C)]
struct Piece {
    start: *const u8,
    len: usize,
}

// Fluvio's engine offers WASI to every module.
#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    /// With one piece. The engine checks the pointers, and writes only to `written`.
    safe fn fd_write(descriptor: u32, piece: &Piece, pieces: usize, written: &mut usize) -> u32;
}

pub fn install() {
    let _ = tracing::subscriber::set_global_default(BrokerLog);
}

struct BrokerLog;

impl Subscriber for BrokerLog {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let _ = write!(text, " {value:?}");
        });
        // A record's text must not forge a line of the log, or steer a terminal.
        let line = format!("streamsort:{}\n", text.replace(char::is_control, " "));
        fd_write(STANDARD_ERROR, &Piece { start: line.as_ptr(), len: line.len() }, 1, &mut 0);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
