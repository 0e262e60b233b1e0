//! Text, CSV, JSON documents and archives, and what the binary prints about itself.

mod csv;
mod files;
mod manual;
mod operators;
mod support;
mod text;
mod values;
