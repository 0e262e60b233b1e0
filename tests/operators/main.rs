//! Each operator against a naive model, through the public interface, on a simulated clock.

mod keys;
mod reorder;
mod support;
