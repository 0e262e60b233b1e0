//! Keys: typed values read from events, and encoded once into bytes that compare in the wanted order.

mod axis;
mod column;
pub(crate) mod encode;
pub(crate) mod group;
mod group_table;
#[cfg_attr(not(feature = "vrl"), path = "no_program.rs")]
mod program;
mod spec;

pub(crate) use axis::Axis;
pub(crate) use column::{Column, PREFIX_LEN, prefix};
pub(crate) use group_table::GroupTable;
pub(crate) use program::{Expression, Program, Remapped};
pub(crate) use spec::{Key, KeySource, KeyType, Nulls, Value};
