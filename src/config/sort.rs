//! The options of `sort`, and those of spilling, which `top_k` shares.

use super::table::Table;
use super::window::{self, Window};
use super::{Context, keys, read};
use crate::operator::Fields;
use crate::operator::sort::{Settings, Windows};
use crate::spill::{LEAST_BAND, SpillSettings, usual_dir};

const IO_BUFFER: usize = 64 << 10;
const MAX_WORKERS: usize = 1024;

pub(super) fn read(table: &Table<'_>, context: Context<'_>) -> (Fields, Settings) {
    let mut fields = keys::fields(table, context, false);
    let (window, timing) = window::read(table, &mut fields, context);
    let windows = match window {
        Window::None => Windows::None,
        Window::Count(size) => Windows::Count(size),
        Window::Tumbling(grid) => Windows::Tumbling(grid),
        Window::Hopping(_) | Window::Snapshot(_) => {
            table.refuse(
                "window",
                "sort takes tumbling and count windows; hopping and snapshot ones would repeat events",
            );
            Windows::None
        }
    };
    let workers = table.get("workers", read::count(0)).filter(|workers| *workers > 0);
    if workers.is_some_and(|workers| workers > MAX_WORKERS) {
        table.refuse("workers", format!("the limit is {MAX_WORKERS}; more than the machine has cores gains nothing"));
    }
    let workers = workers.unwrap_or(context.environment.cores.max(1));
    (fields, Settings { windows, timing, disk: disk(table, context), workers, checks_order: false })
}

pub(super) fn disk(table: &Table<'_>, context: Context<'_>) -> SpillSettings {
    let environment = context.environment;
    if !environment.has_disk {
        table.forbid(
            &["spill_dir", "io_buffer", "max_merge"],
            "it is for spilling, and there is no disk where this runs; remove it",
        );
    } else if context.durable {
        table.forbid(&["spill_dir"], "with a journal, runs are kept in data_dir; remove it");
    }
    let io_buffer = table.get("io_buffer", |node| match read::size(node)? {
        size @ 1..=0x4000_0000 => Ok(size as usize),
        _ => Err("it must be above 0, and 1G at most".to_owned()),
    });
    let max_merge = table.get("max_merge", |node| match read::count(0)(node)? {
        1 => Err("a merge takes at least 2 runs; 0 takes as many as the memory budget allows".to_owned()),
        most => Ok(most),
    });
    SpillSettings {
        dir: environment.has_disk.then(|| table.get("spill_dir", read::file).unwrap_or_else(usual_dir)),
        io_buffer: io_buffer.unwrap_or(IO_BUFFER),
        max_merge: max_merge.filter(|most| *most > 0).unwrap_or(usize::MAX),
        writes_behind: environment.cores > 1,
        least_band: LEAST_BAND,
    }
}
