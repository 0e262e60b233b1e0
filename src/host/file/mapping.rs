//! A regular file, mapped into memory for `sort` to take its events from.
//!
//! Holding a copy of each event costs as many fresh pages as the file has. Reading each with a system call costs more than
//! the whole sort. That is the reason for the `unsafe` code here.
//!
//! A read of a page that the file has lost raises SIGBUS. The handler then puts zeros in place of the whole mapping, so the
//! read completes, and its result fails the caller's checksum.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::mem::zeroed;
use std::ptr::{copy_nonoverlapping, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use crate::event::Backing;

/// No reference to its bytes is ever made, since they can change.
#[derive(Debug)]
pub(super) struct Mapping {
    start: *mut c_void,
    pub len: usize,
}

// SAFETY: the mapping is only read, and belongs to no thread.
unsafe impl Send for Mapping {}
unsafe impl Sync for Mapping {}

thread_local! {
    /// The start and the length of the mapping that this thread is copying from.
    static COPYING: Cell<(*mut c_void, usize)> = const { Cell::new((null_mut(), 0)) };
}

/// What handled SIGBUS before, once our handler is in place.
static EARLIER_HANDLER: OnceLock<Option<libc::sigaction>> = OnceLock::new();

fn install_handler() -> Option<libc::sigaction> {
    // SAFETY: zeros are a valid action, and the handler has the signature that `SA_SIGINFO` calls for.
    unsafe {
        let (mut own, mut earlier): (libc::sigaction, libc::sigaction) = (zeroed(), zeroed());
        own.sa_sigaction = on_bus_error as *const () as usize;
        own.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        (libc::sigaction(libc::SIGBUS, &own, &mut earlier) == 0).then_some(earlier)
    }
}

/// When it returns, the read is tried again. A fault that is not ours then meets the earlier handler.
extern "C" fn on_bus_error(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let (start, len) = COPYING.get();
    // SAFETY: the kernel gives a valid `info`. The range is a live mapping of ours, and both calls are plain system calls.
    unsafe {
        let is_ours = (*info).si_addr().addr().wrapping_sub(start.addr()) < len;
        if !is_ours || mmap_anonymous(start, len, ProtFlags::READ, MapFlags::PRIVATE | MapFlags::FIXED).is_err() {
            libc::sigaction(libc::SIGBUS, &EARLIER_HANDLER.get().copied().flatten().unwrap_or(zeroed()), null_mut());
        }
    }
}

impl Mapping {
    /// Maps the first `len` bytes. `None` if the file system cannot.
    pub fn of(file: &File, len: usize) -> Option<Mapping> {
        EARLIER_HANDLER.get_or_init(install_handler).as_ref()?;
        // SAFETY: the kernel chooses a range that is free.
        let start = unsafe { mmap(null_mut(), len, ProtFlags::READ, MapFlags::SHARED, file, 0) }.ok()?;
        Some(Mapping { start, len })
    }
}

impl Backing for Mapping {
    fn address(&self) -> usize {
        self.start.addr()
    }

    fn copy(&self, offset: usize, out: &mut [u8]) {
        if offset.saturating_add(out.len()) > self.len {
            return;
        }
        COPYING.set((self.start, self.len));
        compiler_fence(Ordering::SeqCst);
        // SAFETY: the range is inside the mapping, any bytes are valid, and the handler supplies pages that are missing.
        unsafe { copy_nonoverlapping(self.start.cast::<u8>().add(offset), out.as_mut_ptr(), out.len()) };
        compiler_fence(Ordering::SeqCst);
        COPYING.set((null_mut(), 0));
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping, and nothing points into it.
        let _ = unsafe { munmap(self.start, self.len) };
    }
}
