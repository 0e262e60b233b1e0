//! Text, CSV, JSON documents and archives, and what the binary prints about itself.

mod csv;
mod files;
mod follow;
mod manual;
mod operators;
mod spellings;
mod support;
mod text;
mod timeline;
mod values;
