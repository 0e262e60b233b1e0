//! The options of spilling, which `sort` and `top_k` share.

use crate::error::Result;
use crate::options::{Setting, Shape, Table, option, read};
use crate::spill::{LEAST_BAND, SpillSettings, usual_dir};
use crate::transform::{Environment, Stage};

pub(super) const SPILL: &[Setting] = &[
    option("spill_dir", Shape::File, "Where sorted runs go beyond the memory budget")
        .unless_set("$TMPDIR, else /var/tmp"),
    option("io_buffer", Shape::Size, "The buffer for each run that is merged").default("64K"),
    option("max_merge", Shape::Count, "The most runs merged at once; more take several passes")
        .unless_set("the budget divided by io_buffer, also if it is 0"),
];

pub(super) fn read(table: &Table<'_>, environment: &Environment) -> SpillSettings {
    if !environment.has_disk {
        table.forbid(
            &["spill_dir", "io_buffer", "max_merge"],
            "it is for spilling, and there is no disk where this runs; remove it",
        );
    } else if environment.is_journaled && environment.has_data_dir {
        table.forbid(&["spill_dir"], "with a journal, runs are kept in data_dir; remove it");
    }
    let max_merge = table.get("max_merge", |node| match read::count(0)(node)? {
        1 => Err("a merge takes at least 2 runs; 0 takes as many as the memory budget allows".to_owned()),
        most => Ok(most),
    });
    SpillSettings {
        dir: environment.has_disk.then(|| table.get("spill_dir", read::file).unwrap_or_else(usual_dir)),
        io_buffer: table.value("io_buffer", read::modest_size),
        max_merge: max_merge.filter(|most| *most > 0).unwrap_or(usize::MAX),
        writes_behind: environment.cores > 1,
        least_band: LEAST_BAND,
    }
}

/// Fits the settings to a run.
pub(super) fn prepare(
    disk: &SpillSettings,
    stage: &Stage,
    environment: &Environment,
    budget: usize,
) -> Result<SpillSettings> {
    disk.prepared(environment.spill_dir.as_ref(), stage.node.member("spill_dir").is_some(), budget)
}
