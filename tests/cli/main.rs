//! The program, run as users run it.

mod docs;
mod examples;
mod files;
mod layers;
mod live;
mod memory;
mod messages;
mod output;
mod positions;
mod shell;
mod vrl;
