//! streamsort's operators as a Fluvio SmartModule of the kind `array_map`. See `docs/fluvio.md`.
//!
//! The exports are written out, because Fluvio's `#[smartmodule]` macro hides a batch's bounds, which a module with state
//! needs, and never frees its output.

#![cfg(target_family = "wasm")]

mod broker_log;
mod exports;
mod module;
mod outbox;
mod params;
mod protocol;
#[path = "../../../src/host/fluvio/wire.rs"]
mod wire;
