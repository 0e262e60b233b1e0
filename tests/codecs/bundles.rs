//! Archives that `timeline` reads as folders.

use std::io::{Cursor, Write};

use crate::support::{Folder, gzip};

fn at(second: u32) -> Vec<u8> {
    format!("2024-05-01T12:00:{second:02}Z entry\n").into_bytes()
}

/// The names are written as they are, wherever they point.
fn tar(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_mtime(1_714_566_000);
        header.set_cksum();
        archive.append(&header, &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn archives_within_archives_are_folders_and_their_names_are_only_shown() {
    let inner = zip(&[("../up.log", at(1)), ("logs/a.log.1.gz", gzip(at(3))), ("skip/b.log", at(9))]);
    let outer =
        tar(&[("/abs.log", b"May  1 12:00:02 gw x\n".to_vec()), ("in.zip", inner), ("._in.zip", vec![0, 5, 0, 0])]);
    let folder = Folder::with("b.tgz", gzip(outer));
    let output = folder.run("timeline --with-file --exclude skip b.tgz").clean();
    let names: Vec<&str> = output.lines().filter_map(|line| line.split(": ").next()).collect();
    assert_eq!(names, ["b.tgz/in.zip/../up.log", "b.tgz/abs.log", "b.tgz/in.zip/logs/a.log.1.gz"]);
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
}

#[test]
fn a_damaged_file_gives_what_it_can() {
    let long: Vec<u8> = (0..20_000).flat_map(|n| format!("2024-05-01T12:00:30Z {}\n", n * 7919).into_bytes()).collect();
    let files = [("a.log", at(1)), ("b.log", long.clone())];
    for (name, whole) in [
        ("x.gz", gzip([at(1), long].concat())),
        ("x.tar", tar(&files)),
        ("x.tgz", gzip(tar(&files))),
        ("x.zip", zip(&files)),
    ] {
        let output = Folder::with(name, &whole[..whole.len() / 2])
            .run(&format!("timeline {name}"))
            .says(0, &[name, "cut short"]);
        assert!(output.as_bytes().starts_with(&at(1)) && output.lines().count() > 5000, "{name}");
    }
}

#[test]
fn an_archive_that_is_too_deep_or_holds_too_much_costs_no_other_file() {
    let nested = |depth| (1..depth).fold(tar(&[("a.log", at(1))]), |inner, _| tar(&[("in.tar", inner)]));
    assert_eq!(Folder::with("x.tar", nested(4)).run("timeline x.tar").clean().into_bytes(), at(1));
    let zeros = crate::support::zstd(vec![0; 1 << 20]);
    let mut header = tar::Header::new_gnu();
    header.set_path("big.log").unwrap();
    header.set_size(1100 << 20);
    header.set_cksum();
    let bomb = [crate::support::zstd(header.as_bytes()), zeros.repeat(1100)].concat();
    for (bytes, words) in [(nested(5), "within 4 other archives"), (bomb, "over 1 GiB")] {
        let folder = Folder::with("x.tar", bytes).and("b.log", at(2));
        assert_eq!(folder.run("timeline --exclude big.log x.tar b.log").says(0, &[words]).into_bytes(), at(2));
    }
}
