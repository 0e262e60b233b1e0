//! Each operator against a naive model, through the public interface, on a simulated clock.

mod auto_range;
mod hard_time;
mod inspect;
mod keys;
mod recording;
mod reorder;
mod sort;
mod support;
mod top_k;
