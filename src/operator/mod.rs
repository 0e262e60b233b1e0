//! The built-in transforms. Each has a folder, with its options, and is an extractor and a machine in the harness of
//! `transform`. The other modules here are parts that they share.

mod fields;
pub(crate) mod filter;
pub(crate) mod inspect;
pub(crate) mod keys;
pub(crate) mod merge;
pub(crate) mod remap;
pub(crate) mod reorder;
mod rewrite;
pub(crate) mod select;
mod senders;
pub(crate) mod sort;
mod spilling;
pub(crate) mod top_k;
mod unique;
pub(crate) mod window;

pub(crate) use fields::{FieldReader, Fields};
pub(crate) use keys::KEY;
