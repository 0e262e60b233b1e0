//! How `merge` keeps to its budget, however many its inputs are.

use crate::config::{Budget, Config, Operation, Stage};
use crate::host::descriptors;

/// Less than a `sort` gets, since a merge is expected to be light.
const MEMORY: u64 = 64 << 20;
/// What an input that is read side by side holds: a batch, the next, and their keys.
const MEMORY_PER_INPUT: usize = 1 << 20;

/// Regular files that are too many to read side by side are read in turn and sorted, which gives good events the same order. This gives
/// the configuration for that.
pub(super) fn as_sort(config: &Config, inputs: usize) -> Option<Config> {
    let mut config = config.clone();
    let [Stage { name, budget, node, operation: Operation::Sort(_, settings), .. }] = &mut config.stages[..] else {
        return None;
    };
    if node.member("memory_limit").is_none() {
        *budget = Budget::Bytes(MEMORY);
    }
    (*name, settings.checks_order) = ("merge".to_owned(), true);
    (inputs > (budget.bytes_for_one_of(1) / MEMORY_PER_INPUT).max(2).min(descriptors::for_inputs())).then_some(config)
}
