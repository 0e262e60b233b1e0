//! `-o` changes a file's contents, and nothing else about it.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::shell::{Shell, numbered};

fn shell() -> Shell {
    let shell = Shell::new();
    shell.write("in", numbered([2, 1]));
    shell
}

#[test]
fn other_names_and_links_stay() {
    let shell = shell();
    shell
        .ok("ln in hard; ln -s missing dangling; streamsort sort -k .n in -o dangling; streamsort sort -k .n in -o in");
    assert_eq!([shell.read("hard"), shell.read("missing")], [numbered([1, 2]), numbered([1, 2])]);
    assert!(shell.path("dangling").is_symlink());
    assert!(!shell.ok("ls -A").contains(".streamsort"));
}

#[test]
fn the_owner_the_rights_and_attributes_stay() {
    let shell = shell();
    shell.ok("seq 99 > plain; seq 99 > marked; chmod 640 plain marked");
    // Only root can give a file away, and not every file system has attributes.
    let _ = chown(shell.path("plain"), Some(12345), Some(54321));
    let _ = setxattr(shell.path("marked"), "user.origin", b"test", XattrFlags::empty());
    let look = |name: &str| {
        let file = fs::metadata(shell.path(name)).unwrap();
        (file.uid(), file.gid(), file.mode(), getxattr(shell.path(name), "user.origin", &mut [0u8; 9][..]))
    };
    for name in ["plain", "marked"] {
        let before = look(name);
        shell.ok(&format!("streamsort sort -k .n in -o {name}"));
        assert_eq!((look(name), shell.read(name)), (before, numbered([1, 2])));
    }
}

#[test]
fn a_read_only_file_is_replaced_only_if_the_shell_could_write_it() {
    let shell = shell();
    let can_write = shell.run("echo old > out; chmod 444 out; : >> out").status == 0;
    let outcome = shell.run("streamsort sort -k .n in -o out");
    assert_eq!(
        (outcome.status, shell.read("out")),
        if can_write { (0, numbered([1, 2])) } else { (1, "old\n".to_owned()) }
    );
}

#[test]
fn a_descriptor_is_appended_to() {
    let shell = shell();
    shell.ok(
        "echo old > out; streamsort sort -k .n in -o /dev/fd/1 >> out; streamsort sort -k .n in -o /dev/fd/7 7>> out",
    );
    assert_eq!(shell.read("out"), format!("old\n{}", numbered([1, 2, 1, 2])));
}
