//! The `vector` source and sink, through the binary: against stand-ins, and, in ignored tests, against Vector itself.

mod backlog;
mod captured;
mod crash;
mod operators;
mod peer;
mod process;
mod proto;
mod protocol;
mod real;
mod service;
mod tls;
