//! Each operator against a naive model, through the public interface, on a simulated clock.

mod auto_range;
mod catch_up;
mod fleets;
mod hard_time;
mod inspect;
mod keys;
mod plugin;
mod recording;
mod records;
mod reorder;
mod shipper;
mod sort;
mod support;
mod top_k;
mod unique;
mod windows;
