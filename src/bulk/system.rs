//! The calls that differ between systems.

use std::fs::File;
use std::io;

/// What the addresses, offsets and lengths of direct writes are multiples of. It is the largest page size in use, so that
/// no page is written both ways.
pub(super) const ALIGN: usize = 64 << 10;

/// The same file, opened to bypass the cache, if its file system says that it can. The flag is not set on `file` itself,
/// which other processes may share.
#[cfg(target_os = "linux")]
pub(super) fn open_direct(file: &File) -> Option<File> {
    use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags, open, statx};
    use std::os::fd::AsRawFd;

    let facts = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN).ok()?;
    // They are 0 where there is no support.
    let fits =
        [facts.stx_dio_mem_align, facts.stx_dio_offset_align].iter().all(|of| ALIGN.is_multiple_of(*of as usize));
    let path = fits.then(|| format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    open(path, OFlags::WRONLY | OFlags::DIRECT | OFlags::CLOEXEC, Mode::empty()).ok().map(File::from)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn open_direct(_: &File) -> Option<File> {
    None
}

#[cfg(unix)]
pub(super) fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(unix)]
pub(crate) fn read_at(file: &File, offset: u64, room: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, room, offset)
}

#[cfg(not(unix))]
pub(super) fn write_at(_: &File, _: u64, _: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(unix))]
pub(crate) fn read_at(_: &File, _: u64, _: &mut [u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
