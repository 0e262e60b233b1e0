//! What the binary prints about itself.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::Folder;

#[test]
fn bash_completes_commands_flags_and_choices() {
    let script = Folder::new().run("completions bash").clean();
    let complete = |words: &str| {
        let call = format!(
            r#"COMP_WORDS=(streamsort {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _streamsort streamsort "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let folder = Folder::with("test.bash", format!("{script}\n{call}"));
        String::from_utf8(Command::new("bash").arg(folder.path("test.bash")).output().unwrap().stdout).unwrap()
    };
    assert_eq!(complete("reo"), "reorder\n");
    assert_eq!(complete("top-k --aggregate-"), "--aggregate-by\n");
    assert_eq!(complete("sort --codec c"), "csv\n");
}

#[test]
fn the_man_page_has_every_command_and_its_flags() {
    let (page, help) = (Folder::new().run("man").clean().replace("\\-", "-"), Folder::new().run("--help").clean());
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.contains(&"sort"), "{help}");
    for command in commands.into_iter().filter(|command| !matches!(*command, "" | "help")) {
        let section =
            page.split(".SH").find(|section| section.starts_with(&format!(" \"streamsort {command}\""))).unwrap();
        let help = Folder::new().run(&format!("{command} --help")).clean();
        assert!(help.starts_with("Examples:"), "{help}");
        for flag in help.lines().filter(|line| line.starts_with("      --")).map(str::trim) {
            assert!(section.contains(flag.split([' ', '[']).next().unwrap()), "{command} {flag}");
        }
    }
}

#[test]
fn the_schema_takes_the_examples_and_refuses_mistakes() {
    let schema: Value = serde_json::from_str(&Folder::new().run("schema").clean()).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let mut checked = 0;
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config-examples")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "toml") {
            let config: Value = toml::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
            validator.validate(&config).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            checked += 1;
        }
    }
    assert!(checked > 0);

    let good = json!({ "type": "reorder", "sort_paths": [{ "path": ".t", "unit": "ms" }], "range": "1h 30m" });
    assert!(validator.is_valid(&json!({ "transforms": [good] })));
    for (option, value) in [
        ("type", json!("top_k")),
        ("rnage", json!("5s")),
        ("range", json!("soon")),
        ("on_late", json!("ignore")),
        ("sort_paths", json!([{ "path": ".t", "unit": "days" }])),
    ] {
        let mut bad = good.clone();
        bad[option] = value;
        assert!(!validator.is_valid(&json!({ "transforms": [bad] })), "{bad}");
    }
    assert!(!validator.is_valid(&json!({ "transforms": [{ "type": "sort" }] })));
}
