//! Keeps the tables of `docs/reference.md` in step with the code. `UPDATE_DOCS=1` rewrites them.

use std::collections::{BTreeMap, BTreeSet};

use super::commands;
use super::manual::EXIT_STATUSES;
use crate::operator::KEY;
use crate::options::{Fallback, Kind, Setting, Shape};
use crate::registry::Registry;

type Row = Vec<String>;

const OPEN: &str = "<!-- generated: ";
const CLOSE: &str = "<!-- end -->";
const OPTION_COLUMNS: [&str; 4] = ["Option", "Value", "Default", "Meaning"];

fn code(text: impl AsRef<str>) -> String {
    format!("`{}`", text.as_ref())
}

fn codes<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(code).collect::<Vec<_>>().join(", ")
}

fn table(columns: &[&str], rows: impl IntoIterator<Item = Row>) -> String {
    let rows: String = rows.into_iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    format!("| {} |\n{}|\n{rows}", columns.join(" | "), "|---".repeat(columns.len()))
}

fn value(shape: Shape) -> String {
    let words = match shape {
        Shape::Choice(choices) => return codes(choices.iter().copied()),
        Shape::Switch => "`true`, `false`",
        Shape::Count | Shape::Integer => "integer",
        Shape::Counts => "integers",
        Shape::Number => "number",
        Shape::Size => "size",
        Shape::Duration => "duration",
        Shape::Timeout => "duration, `off`",
        Shape::Distance => "duration, number",
        Shape::Range => "duration, number, `auto`",
        Shape::Share => "up to 0.5, or a percentage",
        Shape::Text => "text",
        Shape::Vrl => "VRL",
        Shape::File => "file name",
        Shape::Files => "file names",
        Shape::Path => "path",
        Shape::Paths => "paths",
        Shape::Words => "words",
        Shape::Key(_) => "key",
        Shape::Keys(_) => "keys",
        Shape::Table(_) | Shape::Secrets | Shape::Aggregates | Shape::Typed(_) | Shape::Section => "table",
        Shape::Sections => "tables",
    };
    words.to_owned()
}

/// A row for each option, and for each inside it.
fn option_rows<'a>(settings: impl IntoIterator<Item = &'a Setting>, prefix: &str) -> Vec<Row> {
    let mut rows = Vec::new();
    for setting @ Setting { name, shape, help, fallback } in settings {
        let default =
            if *fallback == Fallback::Required { "required" } else { setting.shown_default().unwrap_or_default() };
        if !matches!((*name, shape), ("type", Shape::Text)) {
            rows.push(vec![code(format!("{prefix}{name}")), value(*shape), default.to_string(), help.to_string()]);
        }
        if let Shape::Table(inner) = shape {
            rows.extend(option_rows(*inner, &format!("{name}.")));
        }
    }
    rows
}

/// Each distinct row once, with the kinds that have it.
fn rows_by_kind(kinds: &[Kind]) -> Vec<(Row, Vec<&'static str>)> {
    let mut rows: Vec<(Row, Vec<&str>)> = Vec::new();
    for kind in kinds {
        for row in option_rows(&kind.settings, "") {
            match rows.iter_mut().find(|(known, _)| *known == row) {
                Some((_, owners)) => owners.push(kind.name),
                None => rows.push((row, vec![kind.name])),
            }
        }
    }
    rows
}

/// The kinds, and then the options that enough of them share.
fn kinds_and_options(kinds: &[Kind], least_owners: usize) -> String {
    let options = rows_by_kind(kinds).into_iter().filter(|(_, owners)| owners.len() >= least_owners);
    let options = options.map(|(mut row, owners)| {
        row.insert(1, if owners.len() == kinds.len() { "all".to_owned() } else { codes(owners) });
        row
    });
    let types = table(&["`type`", "Meaning"], kinds.iter().map(|kind| vec![code(kind.name), kind.help.to_owned()]));
    format!("{types}\n{}", table(&["Option", "In", "Value", "Default", "Meaning"], options))
}

/// The flags that are not named after an option.
fn other_flags(options: &BTreeSet<&str>) -> String {
    let program = commands::all();
    let mut flags: BTreeMap<(String, String), Vec<&str>> = BTreeMap::new();
    for command in program.get_subcommands() {
        for flag in command.get_arguments().filter(|flag| !options.contains(flag.get_id().as_str())) {
            let Some(long) = flag.get_long() else { continue };
            let short = flag.get_short().map_or(String::new(), |short| format!("`-{short}`, "));
            let help = flag.get_help().unwrap_or_default().to_string();
            flags.entry((format!("{short}`--{long}`"), help)).or_default().push(command.get_name());
        }
    }
    table(&["Flag", "In", "Meaning"], flags.into_iter().map(|((flag, help), owners)| vec![flag, codes(owners), help]))
}

fn tables() -> BTreeMap<&'static str, String> {
    let program = commands::all();
    let commands = program
        .get_subcommands()
        .map(|command| vec![code(command.get_name()), command.get_about().unwrap_or_default().to_string()]);
    let statuses = EXIT_STATUSES.map(|(status, meaning)| vec![status.to_owned(), meaning.to_owned()]);
    let (catalog, windows) = (Registry::new().catalog(), &crate::operator::window::kinds()[..]);
    let [sources, transforms, sinks] = ["source", "transforms", "sinks"].map(|section| catalog.kinds(section));
    let options = [sources, transforms, windows].into_iter().flatten().flat_map(|kind| &kind.settings);
    let options = options.chain(KEY).map(|setting| setting.name).collect();
    let mut tables = BTreeMap::from([
        ("commands", table(&["Command", "Meaning"], commands)),
        ("flags", other_flags(&options)),
        ("statuses", table(&["Status", "Meaning"], statuses)),
        ("top", table(&OPTION_COLUMNS, option_rows(&catalog.top, ""))),
        ("key", table(&OPTION_COLUMNS, option_rows(KEY, ""))),
        ("sources", kinds_and_options(sources, 1)),
        ("sinks", kinds_and_options(sinks, 1)),
        ("windows", kinds_and_options(windows, 1)),
        ("transforms", kinds_and_options(transforms, 2)),
    ]);
    for kind in transforms {
        let own = rows_by_kind(transforms).into_iter().filter(|(_, owners)| *owners == [kind.name]);
        tables.insert(kind.name, table(&OPTION_COLUMNS, own.map(|(row, _)| row)));
    }
    tables
}

#[test]
fn the_reference_has_every_command_flag_and_option() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
    let (page, mut tables) = (std::fs::read_to_string(path).unwrap(), tables());
    let mut parts = page.split(OPEN);
    let mut fresh = parts.next().unwrap().to_owned();
    for part in parts {
        let (name, after) = (part.split(' ').next().unwrap(), part.split_once(CLOSE).unwrap().1);
        fresh += &format!("{OPEN}{name} -->\n\n{}\n{CLOSE}{after}", tables.remove(name).unwrap());
    }
    assert!(tables.is_empty(), "the page has no place for {:?}", tables.keys());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, fresh).unwrap();
    } else {
        assert!(page == fresh, "docs/reference.md is out of date; run `UPDATE_DOCS=1 cargo test --lib reference`");
    }
}
