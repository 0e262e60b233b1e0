//! Finds the logs under some paths, and tells which are rotations of one log.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use walkdir::WalkDir;

use super::Identity;
use super::compression::EXTENSIONS;
use super::input::expand;

/// A number or a date in a name, with the sign before it: `.1`, `-20240501` or `_2024-05-01`.
static ROTATION: LazyLock<Option<regex::Regex>> = LazyLock::new(|| {
    regex::Regex::new(r"\.(?<number>\d{1,4})(?<end>\.\D|$)|[-_.]?\d{4}[-_.]?\d\d[-\d_.T]*\d|\.old$").ok()
});

/// Says whether a file is to be left out.
pub(crate) type Exclusion = dyn Fn(&Path) -> bool + Send + Sync;

/// Where a file stands among the rotations of its log. An earlier one is less.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Age {
    /// `app.log.2` is older than `app.log.1`.
    Numbered(Reverse<u32>),
    Dated(String),
    Current,
}

/// The path of the log that a file is a rotation of, and its age.
fn rotation(path: &Path) -> (PathBuf, Age) {
    let is_archive = path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known));
    let name = if is_archive { path.file_stem() } else { path.file_name() }.unwrap_or_default().to_string_lossy();
    let Some(found) = ROTATION.as_ref().and_then(|rotation| rotation.captures(&name)) else {
        return (path.with_file_name(&*name), Age::Current);
    };
    let age = found
        .name("number")
        .and_then(|number| number.as_str().parse().ok())
        .map_or(Age::Dated(found[0].to_owned()), |number| Age::Numbered(Reverse(number)));
    (path.with_file_name(name.replacen(&found[0], found.name("end").map_or("", |end| end.as_str()), 1)), age)
}

/// Whether `path` may be what a rotator has made of `log`, or has put in its place. A rotation may be kept in another folder.
pub(super) fn is_rotation_of(path: &Path, log: &Path) -> bool {
    let ((own, age), (log, _)) = (rotation(path), rotation(log));
    own == log || (own.file_name() == log.file_name() && age != Age::Current)
}

/// The rotations of `logs` that lie beside them, and are not among them, oldest first. Their names are the log's with an ending.
pub(super) fn rotations_beside(logs: &[PathBuf]) -> Vec<PathBuf> {
    let named: HashSet<&Path> = logs.iter().map(PathBuf::as_path).collect();
    let mut found = Vec::new();
    for folder in logs.iter().filter_map(|log| log.parent()).collect::<HashSet<_>>() {
        let entries = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
        found.extend(entries.map(|entry| folder.join(entry.file_name())).filter(|path| {
            let has_name_of =
                |log: &Path| path.as_os_str().as_encoded_bytes().starts_with(log.as_os_str().as_encoded_bytes());
            !named.contains(&**path) && named.get(&*rotation(path).0).is_some_and(|log| has_name_of(log))
        }));
    }
    found.sort_by_cached_key(|path| rotation(path));
    found
}

/// The files that `paths` name or hold, each once, with a rotated file before its successor. A path that is no folder is kept
/// whatever it is. `unlisted` is told of each folder that cannot be read.
pub(crate) fn find_logs(paths: &[PathBuf], mut unlisted: impl FnMut(walkdir::Error)) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in paths.iter().flat_map(|path| expand(path)) {
        if path.is_dir() {
            let entries = WalkDir::new(path)
                .sort_by_file_name()
                .into_iter()
                .filter_map(|entry| entry.map_err(&mut unlisted).ok());
            found.extend(entries.map(walkdir::DirEntry::into_path).filter(|path| path.is_file()));
        } else {
            found.push(path);
        }
    }
    let mut seen = HashSet::new();
    found.retain(|path| Identity::at(path).is_none_or(|identity| seen.insert(identity)));
    order_rotations(&mut found, PathBuf::clone);
    found
}

/// Puts each rotated file before its successor. Other files keep their order.
pub(super) fn order_rotations<T>(files: &mut [T], path: impl Fn(&T) -> PathBuf) {
    let mut logs = HashMap::new();
    files.sort_by_cached_key(|file| {
        let ((log, age), next) = (rotation(&path(file)), logs.len());
        (*logs.entry(log).or_insert(next), age)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotations_come_before_their_successors_and_other_files_keep_their_order() {
        let names = [
            "z.log",
            "a.log",
            "a.log.1",
            "a.log.10.gz",
            "a.log.2.xz",
            "b.log",
            "b-2024-05-02.log",
            "b-2024-05-01.log",
            "c.1.log",
            "c.2.log",
            "web2",
            "web1",
        ];
        let found = find_logs(&names.map(PathBuf::from), |_| {});
        let wanted = [
            "z.log",
            "a.log.10.gz",
            "a.log.2.xz",
            "a.log.1",
            "a.log",
            "b-2024-05-01.log",
            "b-2024-05-02.log",
            "b.log",
            "c.2.log",
            "c.1.log",
            "web2",
            "web1",
        ];
        assert_eq!(found, wanted.map(PathBuf::from));
    }
}
