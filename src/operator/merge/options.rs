//! The options of `merge`, and how it keeps to its budget however many its inputs are.

use std::sync::Arc;

use crate::operator::{FieldReader, sort};
use crate::transform::{Blueprint, Budget, Merging, Policy, TransformType};

/// The options of `sort` that apply.
pub(crate) const OPTIONS: [&str; 7] =
    ["order", "nulls_last", "lenient_paths", "when", "on_error", "memory_limit", "spill_dir"];

/// Less than a `sort` gets, since a merge is expected to be light.
const BUDGET: Budget = Budget::Bytes(64 << 20);
/// What an input that is read side by side holds: a batch, the next, and their keys.
const MEMORY_PER_INPUT: usize = 1 << 20;

/// Regular files that are too many to read side by side are read in turn and sorted, which gives good events the same order.
pub(crate) fn transform_type() -> TransformType {
    TransformType::declare(
        "merge",
        "Gathers inputs that are each sorted already",
        sort::OPTIONS,
        |table, environment| {
            let ((fields, settings), budget) = (sort::read(table, environment), Budget::limit(table).unwrap_or(BUDGET));
            let (keys, most_files) = (Arc::new(FieldReader::new(&fields)), (budget.bytes() / MEMORY_PER_INPUT).max(2));
            let settings = sort::Settings { checks_order: true, ..settings };
            let sort = sort::blueprint(fields, settings, Policy::read(table, environment), budget);
            Some(Blueprint {
                is_blocking: false,
                positions_up_to: 0,
                merging: Some(Merging { keys, rules: None, most_files }),
                ..sort
            })
        },
    )
}
