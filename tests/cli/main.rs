//! The program, run as users run it.

mod docs;
mod examples;
mod files;
mod live;
mod messages;
mod shell;
mod vrl;
