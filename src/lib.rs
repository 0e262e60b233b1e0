//! Puts out-of-order events back in order, sorts more than fits in memory, and ranks the top K of each window.
//!
//! Each operator is a [`Transform`]: an async trait object that takes a [`Batch`] at a time. It reads no clock and opens
//! no socket, so any host can drive it. This builds one from TOML, and chains it with a transform of your own:
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use streamsort::{Batch, Chain, Now, Output, Port, Result, Transform, async_trait};
//!
//! struct NoHeartbeats;
//!
//! #[async_trait]
//! impl Transform for NoHeartbeats {
//!     async fn process(&mut self, batch: Batch, _: Now, output: &mut dyn Output) -> Result<()> {
//!         let kept = batch.iter().filter(|event| !event.json().ends_with(br#""beat":true}"#));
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
//! let mut chain = Chain::new(vec![reorder, Box::new(NoHeartbeats)]);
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

#![warn(missing_docs)]
// WebAssembly gets the core alone, parts of which only the hosts use.
#![cfg_attr(target_family = "wasm", allow(dead_code, unused_imports))]

#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
pub mod cli;
mod config;
mod error;
mod event;
#[cfg(any(test, streamsort_fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(not(target_family = "wasm"))]
mod host;
mod key;
mod now;
mod operator;
#[cfg(not(target_family = "wasm"))]
mod pipeline;
mod prefetch;
mod spill;
mod state;
mod transform;

/// For implementing [`Transform`] and [`Output`].
pub use async_trait::async_trait;
pub use config::{ConfigError, Environment};
pub use error::{Error, Result};
pub use event::record::Record;
pub use event::{Batch, Event};
pub use now::Now;
pub use operator::{Counts, Port};
pub use transform::{Chain, Output, Preparer, Transform, from_toml, from_toml_in};
