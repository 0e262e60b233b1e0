//! Two sinks with one address, which only a header tells apart.

use std::fs;
use std::process::{Command, Output};

use super::Behind;
use crate::Receiver;
use crate::process::STREAMSORT;

#[test]
fn resend_knows_a_tenant_whose_secret_has_changed_and_guesses_no_other() {
    let dir = tempfile::tempdir().unwrap();
    let mut receiver = Behind::start(dir.path());
    let poison = receiver.refuse_some_events().unwrap();
    fs::write(dir.path().join("in.jsonl"), format!("{{\"n\":1,\"text\":\"{poison}\"}}\n")).unwrap();
    let run = |arguments: &[&str], tenants: &[&str], secret: &str| -> Output {
        let sink = |tenant: &&str| format!("{}\nheaders = {{ x-key = '{tenant} ${{SECRET}}' }}\n", receiver.config());
        let sinks: String = tenants.iter().map(sink).collect();
        let config = format!("data_dir = 'data'\n{sinks}[[transforms]]\ntype = 'sort'\nsort_paths = ['.n']");
        fs::write(dir.path().join("c.toml"), config).unwrap();
        let mut command = Command::new(STREAMSORT);
        command.args(arguments).args(["-c", "c.toml"]).env("SECRET", secret).current_dir(dir.path()).output().unwrap()
    };
    let resend = |tenants: &[&str]| String::from_utf8(run(&["resend"], tenants, "second").stderr).unwrap();
    assert!(run(&["run", "in.jsonl"], &["red", "blue"], "first").status.success());

    let message = resend(&["blue", "red"]);
    assert!(message.contains("refused again and still kept: 2"), "{message}");
    let message = resend(&["green", "grey"]);
    assert!(message.contains("none of its sinks now") && !message.contains("refused again"), "{message}");
    assert_eq!(run(&["resend", "--print"], &["red"], "").stdout.iter().filter(|byte| **byte == b'\n').count(), 2);
}
