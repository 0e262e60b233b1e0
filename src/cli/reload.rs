//! What a hang-up does to a run that has a configuration file.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use tokio::signal::unix::Signal;

use super::messages::Lines;
use crate::config::{Config, Environment, Stage};
use crate::error::{Error, Result};
use crate::pipeline::Successor;
use crate::transform::chain_of;

/// Says how a reload went, and gives what it found if that changes anything.
pub(super) fn tell<T>(file: &Path, found: Result<Option<T>>) -> Option<T> {
    let file = file.display();
    match &found {
        Ok(Some(_)) => tracing::info!("{file} was reloaded"),
        Ok(None) => tracing::info!("{file} has not changed"),
        Err(error) => tracing::error!("{file} was not reloaded, and the run goes on as it was: {}", Lines(error)),
    }
    found.ok().flatten()
}

/// A run over files or pipes cannot open them again, so only its transforms are replaced.
pub(super) async fn transforms(
    mut hangups: Signal,
    file: PathBuf,
    mut config: Config,
    environment: Environment,
    successors: mpsc::Sender<Successor>,
) {
    // These decide how the input is read and the output written.
    let frame = |config: &Config| {
        let any = |has: fn(&Stage) -> bool| config.stages.iter().any(has);
        (config.ends_as_text(), any(Stage::is_blocking), any(Stage::adds_fields))
    };
    while hangups.recv().await.is_some() {
        let found = Config::load(&file, &environment).map_err(Error::from).and_then(|next| {
            let is_same = next.transforms_as_text() == config.transforms_as_text();
            if frame(&next) != frame(&config) || !(environment.live || is_same) {
                return Err(Error::Failed(
                    "without a journal, only the transforms of a live input can change, and not the output's format; start again for the rest".to_owned(),
                ));
            }
            if !is_same {
                successors.send(Successor::new(chain_of(&next.stages, &environment)?)?).ok();
            }
            Ok((!is_same).then_some(next))
        });
        config = tell(&file, found).unwrap_or(config);
    }
}
