//! Runs the command that each example gives in its first lines.

use crate::shell::{Shell, files_in};

#[test]
fn every_example_runs() {
    for file in files_in("config-examples", "toml") {
        let (text, name) = (std::fs::read_to_string(&file).unwrap(), file.file_stem().unwrap().to_str().unwrap());
        let command = text
            .lines()
            .find_map(|line| line.find("streamsort ").map(|at| &line[at..]).filter(|line| line.contains(name)));
        let (shell, command) = (Shell::new(), command.unwrap_or_else(|| panic!("{name} does not say how to run it")));
        let outcome = shell.run(command);
        assert!(outcome.status == 0 || outcome.lacks_a_feature(), "{command}\n{}", outcome.err);
        if outcome.status == 0 && !command.contains("validate") {
            let written = shell.ok("find . -type f | sort | xargs -r tail -v -n +1");
            let lines: Vec<&str> = outcome.out.lines().chain(written.lines()).collect();
            insta::assert_snapshot!(
                name,
                format!("{}\n({} lines)", lines[..lines.len().min(20)].join("\n"), lines.len()),
                command
            );
        }
    }
}
