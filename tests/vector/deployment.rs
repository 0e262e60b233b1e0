//! The files of `integration/` that deploy and watch streamsort, held to what the program does.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::peer::{eventually, free_address};
use crate::site::{Site, get};

fn read(file: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("integration").join(file)).unwrap()
}

fn all(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn the_config_of_the_chart_answers_its_probes_and_has_what_the_alerts_read() {
    let (site, metrics, manifest) = (Site::new(), free_address(), read("helm/templates/statefulset.yaml"));
    let values = read("helm/values.yaml");
    let lines = values.split_once("\nconfig: |\n").unwrap().1.lines();
    let block = lines.take_while(|line| line.is_empty() || line.starts_with(' ')).collect::<Vec<_>>().join("\n");
    let config = block
        .replace("0.0.0.0:6000", &site.source.to_string())
        .replace("0.0.0.0:9598", &metrics.to_string())
        .replace("\"/var/lib/streamsort/", "\"");
    fs::write(site.path("c.toml"), config).unwrap();
    let _process = site.shell(&format!("export SINK_ADDRESS={}", free_address()), "run -c c.toml");
    for path in all(r"path: (/\w+)", &manifest) {
        eventually(&path, || get(metrics, &path).filter(|answer| answer.starts_with("HTTP/1.1 200")));
    }

    let (page, rules) = (get(metrics, "/metrics").unwrap(), read("prometheus/alerts.yaml"));
    let (names, labels) = (all(r"\b((?:streamsort|component)_\w+)[\[{ )]", &rules), all(r#"(\w+="[^"]*")"#, &rules));
    assert!(names.len() >= 8, "{names:?}");
    for name in names.iter().filter(|name| *name != "component_id") {
        assert!(page.lines().any(|line| line.starts_with(&format!("{name}{{"))), "there is no metric {name}");
    }
    labels.iter().filter(|label| !label.starts_with("job=")).for_each(|label| assert!(page.contains(label), "{label}"));
}

#[test]
fn the_recipes_have_the_versions_of_the_manifest() {
    let rust = BTreeSet::from([env!("CARGO_PKG_RUST_VERSION").to_owned()]);
    assert_eq!(all(r"FROM \S*rust:([\d.]+)", &read("container/Containerfile")), rust);
    assert_eq!(all(r"(?:rust:|install |default )(1\.\d+)", &read("../.github/workflows/release.yml")), rust);
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(all(r"(?m)^(?:version|appVersion): (\S+)", &read("helm/Chart.yaml")), [version.to_owned()].into());
    assert!(all(r"(?m)^## (\S+)", &read("../CHANGELOG.md")).contains(version));
}
