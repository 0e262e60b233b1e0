//! A transform's memory budget.

use super::Environment;
use crate::options::{Setting, Shape, Table, option, read};

pub(crate) const MEMORY: &[Setting] = &[
    option(
        "memory_limit",
        Shape::Size,
        "The memory budget, from 128K to 16G; it wins over memory_percent, unless it is 0",
    ),
    option("memory_percent", Shape::Number, "The budget as a share of the container's or machine's memory")
        .default("10"),
];

const LEAST: u64 = 128 << 10;
const MOST: u64 = 16 << 30;
/// What a share of memory yields at least, if the container has twice that.
const FLOOR: u64 = 100 << 20;

/// Under this, what an allocator keeps is too little to matter.
const NO_MARGIN: usize = 32 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Budget {
    Bytes(u64),
    Percent(f64),
}

impl Budget {
    pub fn read(table: &Table<'_>) -> Budget {
        if cfg!(target_family = "wasm") {
            table.forbid(&["memory_percent"], "WebAssembly cannot see the machine's memory; use memory_limit");
        }
        let percent = table.value("memory_percent", |node| match read::number(node).map(|number| number.as_f64()) {
            Ok(percent) if percent > 0.0 && percent <= 100.0 => Ok(percent),
            _ => Err(format!("{node} is not a number above 0 and up to 100")),
        });
        Budget::limit(table).unwrap_or(Budget::Percent(percent))
    }

    /// `memory_limit`, unless it is absent or 0.
    pub fn limit(table: &Table<'_>) -> Option<Budget> {
        let asked = table.get("memory_limit", read::size).filter(|asked| *asked > 0)?;
        if !(LEAST..=MOST).contains(&asked) {
            let used = if asked < LEAST { "128K" } else { "16G" };
            tracing::warn!("memory_limit is {asked} bytes, which is outside 128K to 16G, so {used} is used");
        }
        Some(Budget::Bytes(asked.clamp(LEAST, MOST)))
    }

    /// What a transform may count up to, in all its partitions together: the budget less the allocator's margin.
    pub fn usable(self, environment: &Environment) -> usize {
        let whole = self.bytes().max(LEAST as usize);
        whole - (whole.saturating_sub(NO_MARGIN) as f64 * environment.allocator_margin.clamp(0.0, 0.9)) as usize
    }

    pub fn bytes(self) -> usize {
        let bytes = match self {
            Budget::Bytes(bytes) => bytes,
            Budget::Percent(percent) => share(percent, machine_memory()),
        };
        bytes.try_into().unwrap_or(usize::MAX / 2)
    }
}

/// The part of each budget that one partition has, where several run the same transforms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(pub(crate) u64);

impl Share {
    pub(crate) const WHOLE: Share = Share(1 << 24);

    /// The share that `bytes` are of `budget`. It can be more than the whole.
    pub(crate) fn taken_by(bytes: u64, budget: u64) -> Share {
        Share((u128::from(bytes) * u128::from(Share::WHOLE.0)).div_ceil(budget.max(1).into()).min(1 << 40) as u64)
    }

    pub(crate) fn of(self, budget: usize) -> usize {
        let part = budget as u128 * u128::from(self.min(Share::WHOLE).0) / u128::from(Share::WHOLE.0);
        (part as usize).max(budget.min(LEAST as usize))
    }
}

fn share(percent: f64, (machine, container): (u64, Option<u64>)) -> u64 {
    let floor = container.map_or(FLOOR, |limit| FLOOR.min(limit / 2));
    ((container.unwrap_or(machine) as f64 * percent / 100.0) as u64).max(floor)
}

/// The machine's memory, and the container's limit if there is one.
#[cfg(not(target_family = "wasm"))]
fn machine_memory() -> (u64, Option<u64>) {
    let Ok(mut system) = sysinfo::System::new() else { return (0, None) };
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let machine = system.total_memory();
    #[cfg(target_os = "linux")]
    let container = container_limits(&mut system).filter(|limit| (1..machine).contains(limit)).min();
    #[cfg(not(target_os = "linux"))]
    let container = None;
    (machine, container)
}

/// The limits on memory that cgroups put on this process.
#[cfg(target_os = "linux")]
fn container_limits(system: &mut sysinfo::System) -> impl Iterator<Item = u64> {
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate};

    let own = sysinfo::Pid::from_u32(std::process::id());
    // Each partition asks, and would else list the threads of all the others.
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[own]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let limits =
        system.process(own).and_then(sysinfo::Process::cgroup_limits).into_iter().chain(system.cgroup_limits());
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    limits.map(|limits| limits.total_memory).chain(cgroup_limit("/sys/fs/cgroup".as_ref(), &membership))
}

/// The least limit of a process's cgroup and all above it. `sysinfo` misses `memory.high`, and the parents of a cgroup
/// that has no memory controller.
#[cfg(target_os = "linux")]
fn cgroup_limit(root: &std::path::Path, membership: &str) -> Option<u64> {
    let own = std::path::Path::new(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let files = own.ancestors().flat_map(|group| ["memory.max", "memory.high"].map(|name| root.join(group).join(name)));
    files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(target_family = "wasm")]
fn machine_memory() -> (u64, Option<u64>) {
    (0, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_share_a_budget_down_to_the_least() {
        let parts = [1, 4, 1000].map(|partitions| Share::taken_by(1, partitions).of(8 << 20));
        assert_eq!(parts, [8 << 20, 2 << 20, 128 << 10]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_least_limit_of_a_cgroup_and_its_parents_counts() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("a/b/leaf")).unwrap();
        let set = |file: &str, value: &str| std::fs::write(root.path().join(file), value).unwrap();
        let limit = || cgroup_limit(root.path(), "1:name=x:/y\n0::/a/b/leaf\n");
        set("a/b/memory.max", "max\n");
        assert_eq!(limit(), None);
        set("a/memory.max", "900\n");
        assert_eq!(limit(), Some(900));
        set("a/b/memory.high", "500\n");
        assert_eq!(limit(), Some(500));
    }

    #[test]
    fn a_share_has_a_floor_that_a_small_container_lowers() {
        const M: u64 = 1 << 20;
        assert_eq!(share(10.0, (20_000 * M, None)), 2000 * M);
        assert_eq!(share(10.0, (500 * M, None)), 100 * M);
        assert_eq!(share(10.0, (20_000 * M, Some(4000 * M))), 400 * M);
        assert_eq!(share(10.0, (20_000 * M, Some(128 * M))), 64 * M);
    }
}
