//! Holds the docs to the program.

use std::path::PathBuf;

use crate::shell::{Shell, files_in};

fn pages() -> Vec<(PathBuf, String)> {
    let pages = [".", "docs"].into_iter().flat_map(|folder| files_in(folder, "md"));
    pages.map(|page| (page.clone(), std::fs::read_to_string(page).unwrap())).collect()
}

/// The code blocks in one language, with continued lines joined.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let inside = page.split("```").skip(1).step_by(2);
    inside
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(|block| block.replace("\\\n", " "))
        .collect()
}

#[test]
fn console_blocks_show_what_their_commands_write() {
    let mut commands = 0;
    for (_, page) in pages() {
        let shell = Shell::new();
        for block in blocks(&page, "console") {
            for entry in format!("\n{}", block.trim_end()).split("\n$ ").skip(1) {
                let (command, shown) = entry.split_once('\n').unwrap_or((entry, ""));
                assert_eq!(shell.ok(command).trim_end(), shown.trim_end(), "{command}");
                commands += 1;
            }
        }
    }
    assert!(commands >= 10);
}

/// These commands need files or servers of the reader's own.
#[test]
fn shell_blocks_use_flags_that_exist() {
    let shell = Shell::new();
    for block in pages().iter().flat_map(|(_, page)| blocks(page, "sh")) {
        for command in
            block.lines().flat_map(|line| line.split('|')).filter_map(|part| part.trim().strip_prefix("streamsort "))
        {
            let help = shell.ok(&format!("streamsort {} --help", command.split(' ').next().unwrap()));
            for flag in command.split([' ', '=']).filter(|word| word.starts_with("--")) {
                assert!(help.split([' ', '\n', '[', ',']).any(|word| word == flag), "{flag} in {command}");
            }
        }
    }
}

#[test]
fn whole_configurations_are_valid() {
    let shell = Shell::new();
    for block in pages().iter().flat_map(|(_, page)| blocks(page, "toml")) {
        let is_ours = block.contains("[[transforms]]") && !block.contains("crt_file");
        if is_ours {
            let outcome = shell.write("shown.toml", &block).run("TOKEN=secret streamsort validate -c shown.toml");
            assert!(outcome.status == 0 || outcome.lacks_a_feature(), "{block}\n{}", outcome.err);
        }
    }
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '));
    let is_kept = |sign: &char| sign.is_alphanumeric() || "-_".contains(*sign);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

#[test]
fn links_lead_to_files_and_headings() {
    for (file, page) in pages() {
        let prose: String = page.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { file.clone() } else { file.parent().unwrap().join(path) };
            let has_anchor = || anchors(&std::fs::read_to_string(&target).unwrap()).iter().any(|own| own == anchor);
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{} links to {link}", file.display());
        }
    }
}
