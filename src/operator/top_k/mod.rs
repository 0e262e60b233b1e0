//! `top_k`: the best events, or the best totals, of each window and group.

mod alive;
mod best;
mod blocks;
mod living;
mod options;
mod panes;
mod ranker;
mod ranking;
mod rows;
mod snapshot_windows;
mod sum;
mod timed;
mod totals;

pub(crate) use options::transform_type;
pub(crate) use ranker::{Cut, Ties};
pub(crate) use snapshot_windows::SnapshotTopK;
pub(crate) use timed::TopK;
pub(crate) use totals::{Aggregate, Function};

use super::Fields;
use super::window::{Grid, Timing};
use crate::event::Path;
use crate::spill::SpillSettings;
use crate::time::Nanos;

#[derive(Clone, Debug)]
pub(crate) enum Windows {
    None,
    Grid(Grid),
    /// With how long an event lives, unless it has an end of its own.
    Snapshot(Option<Nanos>),
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub cut: Cut,
    pub result_field: Path,
    /// Whether a result's start is its window's end too.
    pub aligns_to_end: bool,
    pub windows: Windows,
    pub timing: Timing,
    pub disk: SpillSettings,
    pub totals: Option<Totalling>,
    pub is_live: bool,
    /// Whether late events are ranked among themselves.
    pub reopens: bool,
}

impl Settings {
    fn grid(&self) -> Option<Grid> {
        if let Windows::Grid(grid) = &self.windows { Some(grid.clone()) } else { None }
    }
}

/// How events become rows.
#[derive(Clone, Debug)]
pub(crate) struct Totalling {
    /// The `group_by` paths, then those of `aggregate_by`.
    pub paths: Vec<Path>,
    pub aggregates: Vec<Aggregate>,
    /// What is read from the rows.
    pub row_fields: Fields,
}
