//! SIGTERM and SIGINT.

use std::path::PathBuf;

use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Error, Result};
use crate::pipeline::Stop;

/// The first signal requests `stop`, if there is one. Any other ends the process at once, and takes `draft` with it.
pub(super) fn watch(stop: Option<Stop>, draft: Option<PathBuf>) -> Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind).map_err(Error::io("watch for signals"))?;
        let (stop, draft) = (stop.clone(), draft.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                match &stop {
                    Some(stop) if !stop.is_requested() => stop.request(),
                    _ => {
                        let _ = draft.map(std::fs::remove_file);
                        std::process::exit(128 + kind.as_raw_value());
                    }
                }
            }
        });
    }
    Ok(())
}
