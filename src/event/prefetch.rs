//! Hints that memory will be read soon. Held events and groups lie all over memory, and their cache misses, one after
//! another, would cost more than parsing them did.

/// How many events ahead of the one being copied to ask for. Asking for many at once stalls until most have come.
pub(crate) const EVENTS_AHEAD: usize = 8;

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
    for line in (0..reach.div_ceil(CACHE_LINE)).map(|line| start.wrapping_add(line * CACHE_LINE)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch reads and changes nothing, whatever the address, and every x86-64 has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = line;
    }
}
