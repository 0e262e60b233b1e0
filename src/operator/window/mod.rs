//! Where windows lie in time, and when they close. A window is named by its end.

mod grid;
mod options;
mod watermark;

pub(crate) use grid::{Grid, Slot};
pub(crate) use options::{WINDOW, Window, for_input, kinds, merging, needs_keys, read};
pub(crate) use watermark::{DAWN, Timing, Watermark};
