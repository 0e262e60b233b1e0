//! Holds the folders of `src` to the order that `docs/architecture.md` lists them in.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn layers() -> Vec<String> {
    let page = fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| In `src/`")).skip(2);
    rows.map_while(|row| Some(row.strip_prefix("| `")?.split('`').next()?.to_owned())).collect()
}

/// Each file of the product, with its layer and its text. Tests may use any layer, so they are left out.
fn sources(dir: &Path, found: &mut Vec<(String, PathBuf, String)>) {
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let within = path.strip_prefix(format!("{ROOT}/src")).unwrap().with_extension("");
        let layer = within.iter().next().unwrap().to_str().unwrap().to_owned();
        if within.ends_with("tests") || ["lib", "main", "fuzzing"].contains(&&*layer) {
        } else if path.is_dir() {
            sources(&path, found);
        } else {
            let text = fs::read_to_string(&path).unwrap();
            found.push((layer, path, text.split("\nmod tests {").next().unwrap().to_owned()));
        }
    }
}

fn all_sources() -> Vec<(String, PathBuf, String)> {
    let mut found = Vec::new();
    sources(&Path::new(ROOT).join("src"), &mut found);
    assert!(found.len() > 100);
    found
}

#[test]
fn each_folder_imports_only_those_above_it() {
    let (layers, import) = (layers(), Regex::new(r"crate::(\{[^;]*|\w+)").unwrap());
    let (comment, first_names) = (Regex::new("//.*").unwrap(), Regex::new(r"(?:^\{?|,)\s*(\w+)").unwrap());
    let rank = |name: &str| layers.iter().position(|layer| layer == name);
    for (layer, path, text) in all_sources() {
        let own = rank(&layer).unwrap_or_else(|| panic!("docs/architecture.md does not list {layer}"));
        for used in import.captures_iter(&comment.replace_all(&text, "")) {
            for name in first_names.captures_iter(&used[1]) {
                assert!(rank(&name[1]).is_some_and(|used| used <= own), "{} uses crate::{}", path.display(), &name[1]);
            }
        }
    }
}

#[test]
fn only_hosts_codecs_and_the_registry_name_a_host() {
    let host = Regex::new(r#"\bVector\b|\bvector::|["`]vector["`]|(?i:fluvio|otlp|kafka)"#).unwrap();
    for (_, path, text) in all_sources().iter().filter(|(layer, ..)| !["host", "codec", "registry"].contains(&&**layer))
    {
        assert_eq!(host.find(text).map(|found| found.as_str()), None, "in {}", path.display());
    }
}
