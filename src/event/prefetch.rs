//! Hints that memory will be read soon. Held events and groups lie all over memory, and their cache misses, one after
//! another, would cost more than parsing them did.

/// How many events ahead of the one being copied to ask for. Asking for many at once stalls until most have come.
pub(crate) const EVENTS_AHEAD: usize = 8;

/// How many events to find the pages of at once. Where pages are small, as a mapped file's are, each event costs a walk of
/// the page tables. Walks overlap only when they are asked for back to back.
pub(crate) const PAGES_AT_ONCE: usize = 32;

const CACHE_LINE: usize = 64;
/// The processor follows a longer read by itself.
const MOST_BYTES: usize = 8 * CACHE_LINE;

/// Asks for the start of `value` to be brought into the cache. It does nothing on other processors than x86-64.
#[inline(always)]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    prefetch_range(std::ptr::from_ref(value).cast(), size_of_val(value));
}

/// The same for bytes that no reference may point to.
#[inline(always)]
pub(crate) fn prefetch_range(start: *const u8, len: usize) {
    // An empty slice points nowhere, and asking for that costs a walk of the page tables.
    let reach = if len == 0 { 0 } else { start.addr() % CACHE_LINE + len.min(MOST_BYTES) };
    (0..reach.div_ceil(CACHE_LINE)).for_each(|line| prefetch_line(start.wrapping_add(line * CACHE_LINE)));
}

/// The same for the cache line of one byte.
#[inline(always)]
pub(crate) fn prefetch_line(line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads and changes nothing, whatever the address, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}
