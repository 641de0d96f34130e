//! Puts large buffers on huge pages. With normal pages, most reads of scattered rows miss the TLB.

/// Allocates `len` default values, on huge pages if the system has them.
pub fn zeros<T: Clone + Default>(len: usize) -> Vec<T> {
    let values = vec![T::default(); len];
    advise_huge_pages(&values);
    values
}

/// Asks the system to use huge pages for a vector's whole capacity.
pub(crate) fn advise_huge_pages<T>(#[allow(clippy::ptr_arg, unused_variables)] values: &Vec<T>) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE_BYTES: usize = 2 << 20;
        let start = values.as_ptr().cast::<u8>().cast_mut();
        let unaligned_bytes = start.align_offset(HUGE_PAGE_BYTES);
        let bytes =
            (values.capacity() * size_of::<T>()).saturating_sub(unaligned_bytes) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
        if bytes > 0 {
            // SAFETY: the range lies within the vector's allocation, and this advice does not change its contents.
            // The system may refuse the advice, which is harmless.
            unsafe { libc::madvise(start.add(unaligned_bytes).cast(), bytes, libc::MADV_HUGEPAGE) };
        }
    }
}
