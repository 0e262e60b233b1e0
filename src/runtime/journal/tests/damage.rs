//! A start on a journal with any bytes changed must give an error or a working journal.

use std::sync::LazyLock;

use super::*;

const TRANSFORMS: [&str; 3] = [
    r#"type = "reorder"
       sort_paths = [".t"]
       range = "auto"
       max_jump = "1h"
       watermark_by = [".s"]
       group_by = [".g"]"#,
    r#"type = "sort"
       sort_paths = [".s"]
       workers = 1
       window = { type = "tumbling", size = "10s", time_path = ".t" }"#,
    r#"type = "top_k"
       sort_paths = [".s"]
       k = 2
       group_by = [".g"]
       window = { type = "hopping", size = "20s", hop = "10s", time_path = ".t" }"#,
];

/// For each of the transforms: a checkpoint that holds events, and a log after it.
static SOUND: LazyLock<Vec<(Plan, MemoryDisk)>> = LazyLock::new(|| {
    let make = |transforms: &str| {
        let (plan, disk) = (plan(&format!("memory_limit = \"1M\"\n{transforms}")), MemoryDisk::default());
        let (mut journal, _) = start(&disk, &plan, &sinks()).unwrap();
        for second in 0..3 {
            let event = |n: u64| {
                format!(r#"{{"t":{},"g":{},"s":"{}"}}"#, 1_700_000_000 + second * 30 + n * 7 % 20, n % 2, n % 3)
            };
            let now = Now { wall: 1_700_000_100 * crate::time::SECOND, waited: Duration::from_secs(second) };
            let mut step = Step { batches: vec![batch_of((0..4).map(event))], ..Step::at(now) };
            journal.commit(&mut step).and_then(|()| ready(journal.apply(step))).unwrap();
            if second == 1 {
                journal.checkpoint().unwrap();
            }
        }
        (plan, disk)
    };
    TRANSFORMS.into_iter().map(make).collect()
});

/// Writes the journal again with changed frames, under checksums that fit.
fn forge(disk: &MemoryDisk, edits: &[[u8; 4]]) {
    let (file, mut frames) = (FrameFile::open(disk, JOURNAL).unwrap(), Vec::new());
    let mut offset = file::FIRST_FRAME;
    while offset < file.size() {
        let mut payload = Vec::new();
        offset = file.read_sound(offset, &mut payload).unwrap();
        frames.push(payload);
    }
    for &[frame, low, high, byte] in edits {
        let count = frames.len();
        let frame = &mut frames[usize::from(frame) % count];
        let at = usize::from(u16::from_le_bytes([low, high])) % (frame.len() + 1);
        frame.splice(at..frame.len().min(at + 1), [byte]);
    }
    FrameFile::create(disk, JOURNAL, |file| frames.iter().try_for_each(|frame| file.append(&[frame]))).unwrap();
}

/// Changes or cuts any of the files, as a disk would.
fn spoil(disk: &MemoryDisk, edits: &[[u8; 4]]) {
    let names = disk.list().unwrap();
    for &[file, low, high, byte] in edits {
        let name = &names[usize::from(file & 0x7f) % names.len()];
        let mut contents = disk.contents(name);
        let at = usize::from(u16::from_le_bytes([low, high])) % (contents.len() + 1);
        contents.splice(at..if file < 0x80 { contents.len().min(at + 1) } else { contents.len() }, [byte]);
        disk.replace(name, &contents);
    }
}

/// The first byte picks the transforms and the kind of damage. Each four after it are one change: where, and to what.
pub(crate) fn check_journal(input: &[u8]) {
    let Some((&choice, edits)) = input.split_first() else { return };
    let ((plan, sound), is_forged) = (&SOUND[usize::from(choice / 2) % SOUND.len()], choice % 2 == 1);
    let disk = sound.copy();
    if is_forged {
        forge(&disk, edits.as_chunks().0)
    } else {
        spoil(&disk, edits.as_chunks().0)
    }
    let drained = start(&disk, plan, &sinks()).and_then(|(mut journal, mut queues)| {
        ready(journal.drain(Now::default()))?;
        queues.iter_mut().try_for_each(|queue| waiting(queue, 100).map(drop))
    });
    if let (Err(error), false) = (drained, is_forged) {
        assert!(error.to_string().contains("data/"), "no file is named: {error}");
    }
}
