//! Where windows lie in time, and when they close. A window is named by its end.

mod grid;
mod watermark;

pub(crate) use grid::Grid;
pub(crate) use watermark::{DAWN, PATIENCE, Timing, Watermark};
