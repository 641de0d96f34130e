//! Large buffers that are read in no particular order.

/// Zeros, on huge pages where the system has them: fetching scattered rows otherwise misses the TLB on most.
pub fn zeros<T: Clone + Default>(len: usize) -> Vec<T> {
    let values = vec![T::default(); len];
    prefer_huge(&values);
    values
}

/// Asks for huge pages for all of a vector's capacity.
pub(crate) fn prefer_huge<T>(#[allow(clippy::ptr_arg, unused_variables)] values: &Vec<T>) {
    #[cfg(target_os = "linux")]
    {
        const HUGE: usize = 2 << 20;
        let start = values.as_ptr().cast::<u8>().cast_mut();
        let skipped = start.align_offset(HUGE);
        let bytes = (values.capacity() * size_of::<T>()).saturating_sub(skipped) / HUGE * HUGE;
        if bytes > 0 {
            // SAFETY: the range lies within the vector's memory, and this advice changes no contents. It may be refused.
            unsafe { libc::madvise(start.add(skipped).cast(), bytes, libc::MADV_HUGEPAGE) };
        }
    }
}
