//! Text, CSV, JSON documents and archives, through the binary.

mod csv;
mod files;
mod support;
mod text;
