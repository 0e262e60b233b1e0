//! Text, CSV, JSON documents and archives, and what the binary prints about itself.

mod bundles;
mod csv;
mod files;
mod follow;
mod incident;
mod kinds;
mod layouts;
mod manual;
mod operators;
mod outputs;
mod spellings;
mod support;
mod text;
mod timeline;
mod values;
