//! streamsort with two more transforms. `latest` holds events and has a timer, and `number` changes them:
//!
//! ```toml
//! [[transforms]]
//! type = "latest"
//! by = [".sensor"]
//! every = "10s"
//!
//! [[transforms]]
//! type = "number"
//! by = ".sensor"
//! ```
//!
//! Run it as `cargo run --example plugin -- run -c pipeline.toml`.

mod latest;
mod number;

use streamsort::Registry;

fn main() -> std::process::ExitCode {
    streamsort::main(Registry::new().with(latest::transform_type()).with(number::transform_type()))
}
