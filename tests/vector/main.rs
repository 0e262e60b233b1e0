//! The `vector` source and sink, through the binary: against stand-ins, and, in ignored tests, against Vector itself.

mod backlog;
mod captured;
mod crash;
mod deployment;
mod everyday;
mod limits;
mod operators;
mod peer;
mod plugin;
mod process;
mod proto;
mod protocol;
mod real;
mod reload;
mod service;
mod site;
mod status;
mod stop;
mod tls;
