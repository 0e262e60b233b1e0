//! Puts out-of-order events back in order, sorts more than fits in memory, and ranks the top K of each window.
//!
//! Each operator is a [`Transform`]: an async trait object that takes a [`Batch`] at a time. It reads no clock and opens
//! no socket, so any host can drive it. This builds one from TOML, and chains it with a transform of your own:
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use streamsort::{Batch, Chain, Now, Output, Path, Port, Result, Transform, Value, async_trait};
//!
//! struct NoHeartbeats(Path);
//!
//! #[async_trait]
//! impl Transform for NoHeartbeats {
//!     async fn process(&mut self, batch: Batch, _: Now, output: &mut dyn Output) -> Result<()> {
//!         let kept = batch.iter().filter(|event| !matches!(event.get(&self.0), Ok(Some(Value::Bool(true)))));
//!         output.send(Port::Main, kept.collect()).await
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<()> {
//! let reorder = streamsort::from_toml(
//!     r#"
//!     type = "reorder"
//!     sort_paths = [".n"]
//!     max_events = 10
//!     "#,
//! )?;
//! let mut chain = Chain::new(vec![reorder, Box::new(NoHeartbeats(".beat".parse()?))]);
//!
//! let mut batch = Batch::new();
//! for line in [r#"{"n":3}"#, r#"{"n":2,"beat":true}"#, r#"{"n":1}"#] {
//!     batch.push_json(line);
//! }
//! let now = Now::new(SystemTime::now(), Duration::ZERO);
//! let mut output: Vec<(Port, Batch)> = Vec::new();
//! chain.process(batch, now, &mut output).await?;
//! chain.finish(now, &mut output).await?;
//!
//! let events: Vec<_> = output.iter().flat_map(|(_, batch)| batch.iter()).map(|event| event.json()).collect();
//! assert_eq!(events, [&br#"{"n":1}"#[..], &br#"{"n":3}"#[..]]);
//! # Ok(())
//! # }
//! ```
//!
//! # Plugins
//!
//! To name your transform in TOML, give it a [`State`], make it a [`TransformType`] with its own [`Setting`]s, and add that to a
//! [`Registry`]. `streamsort::main(registry)` is then the whole program, with every source and sink, the journal and the
//! metrics. A [`Reader`] gives it times and keys, a [`Budget`] its memory, and [`Output::reject`] takes its bad events.
//! `examples/plugin` shows all of it.
//!
//! # Features
//!
//! | Feature | Default | Brings |
//! |---|---|---|
//! | `cli` | yes | `main`: sources, sinks, the journal and the command line |
//! | `vrl` | yes | VRL in keys, conditions and `remap` |
//! | `fluvio` | no | The `fluvio` source and sink |
//!
//! With `default-features = false` it is the operators alone, with no runtime, network or allocator, and builds for WebAssembly.

#![warn(missing_docs)]
// Parts of the core are only used by the program.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod cli;
mod codec;
mod config;
mod error;
mod event;
#[cfg(all(feature = "cli", any(test, streamsort_fuzzing)))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "cli")]
mod host;
mod key;
mod operator;
mod options;
mod plugin;
mod progress;
mod registry;
#[cfg(feature = "cli")]
mod runtime;
mod spill;
mod time;
mod transform;

/// For implementing [`Transform`] and [`Output`].
pub use async_trait::async_trait;
#[cfg(feature = "cli")]
pub use cli::main;
pub use config::{from_toml, from_toml_in};
pub use error::{ConfigError, Error, Result};
pub use event::record::Record;
pub use event::{BadEvent, Batch, Counts, Event, OwnedEvent, Path, Paths, Value};
pub use options::Setting;
pub use plugin::{Budget, Keys, Options, Reader, Row, State, TimeKey};
pub use registry::Registry;
pub use time::Now;
pub use transform::{Chain, Environment, Output, Port, Preparer, Transform, TransformType};
