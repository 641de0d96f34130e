//! Chooses vector instructions at run time.
//!
//! A kernel is plain Rust that [`dispatch`] compiles once for each instruction set. Kernels use only integer and
//! correctly rounded float operations in a fixed order, so every instruction set gives the same bits.
//! On aarch64 the portable build uses NEON.

use std::sync::LazyLock;

/// Proof that this machine supports an instruction set. Only this module can create an `Isa`, so a kernel that
/// matches on its level may safely use the intrinsics of that level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Level);

/// An instruction set that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    #[inline(always)]
    pub fn level(self) -> Level {
        self.0
    }
}

/// The instruction sets that this machine supports, from the slowest to the fastest.
static AVAILABLE: LazyLock<Vec<Level>> = LazyLock::new(|| {
    #[allow(unused_mut)]
    let mut levels = vec![Level::Portable];
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("fma") && has!("bmi2") && has!("popcnt") {
            levels.push(Level::Avx2);
            let is_avx512_enabled =
                std::env::var_os("GBM_DISABLE_AVX512").is_none_or(|value| value.is_empty() || value == "0");
            if is_avx512_enabled && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                levels.push(Level::Avx512);
            }
        }
    }
    levels
});

/// Returns the fastest instruction set that this machine supports.
#[inline(always)]
pub fn level() -> Level {
    AVAILABLE[forced::max_index().min(AVAILABLE.len() - 1)]
}

/// Runs a kernel that is compiled for the fastest instruction set. The closure, and every function that it calls in
/// a loop, must be `#[inline(always)]`. Code that is not inlined is compiled only for the portable level.
#[inline(always)]
pub fn dispatch<R>(kernel: impl FnOnce(Isa) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma,bmi2,popcnt")]
    fn avx2<R>(kernel: impl FnOnce(Isa) -> R) -> R {
        kernel(Isa(Level::Avx2))
    }
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi2,popcnt")]
    fn avx512<R>(kernel: impl FnOnce(Isa) -> R) -> R {
        kernel(Isa(Level::Avx512))
    }
    match level() {
        Level::Portable => kernel(Isa(Level::Portable)),
        // SAFETY: `AVAILABLE` lists a level only if the machine has the features that the level enables.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { avx2(kernel) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { avx512(kernel) },
    }
}

/// Stops the compiler from vectorising the enclosing loop. Use it where each iteration already processes one vector.
/// The compiler would otherwise vectorise across iterations, with gather instructions that are many times slower.
#[inline(always)]
pub fn prevent_vectorization() {
    // SAFETY: the assembly is empty.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
}

/// Returns a mask with a bit for each flag, which must be 0 or 1.
#[inline(always)]
pub fn flags_to_mask(flags: &[u8; 64]) -> u64 {
    let words: [[u8; 8]; 8] = bytemuck::cast(*flags);
    // The multiplication gathers the lowest bit of each of eight bytes into the top byte.
    u64::from_le_bytes(words.map(|word| (u64::from_le_bytes(word).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8))
}

/// Hints that `values[index]` will be read soon. The index may be out of bounds.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    let _address = values.as_ptr().wrapping_add(index);
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// Like [`prefetch`], but for a read further ahead. The value is not loaded into the first-level cache.
#[inline(always)]
pub fn prefetch_far<T>(values: &[T], index: usize) {
    let _address = values.as_ptr().wrapping_add(index);
    // SAFETY: as in `prefetch`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

/// Returns `value` unchanged, but hides it from the optimiser. On x86-64 the value is placed in a register whose two
/// lowest bytes can each be read directly, such as AL and AH.
#[inline(always)]
pub fn opaque(#[allow(unused_mut)] mut value: u64) -> u64 {
    // SAFETY: the assembly is only a comment.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("/* {} */", inout(reg_abcd) value, options(pure, nomem, nostack, preserves_flags));
    }
    value
}

/// Converts between 64-byte arrays and AVX-512 vectors.
#[cfg(target_arch = "x86_64")]
pub mod avx512 {
    use std::arch::x86_64::__m512i;
    use std::mem::transmute;

    use bytemuck::{Pod, cast};

    #[inline(always)]
    pub fn load<T: Pod>(values: &T) -> __m512i {
        // SAFETY: the sizes are equal, and every bit pattern is a valid vector.
        unsafe { transmute::<[u64; 8], __m512i>(cast(*values)) }
    }

    #[inline(always)]
    pub fn store<T: Pod>(vector: __m512i) -> T {
        // SAFETY: the sizes are equal, and every bit pattern is a valid array of integers.
        cast(unsafe { transmute::<__m512i, [u64; 8]>(vector) })
    }
}

/// Lets tests run the same work under each instruction set.
pub mod forced {
    use std::sync::Mutex;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use super::AVAILABLE;

    static MAX_INDEX: AtomicUsize = AtomicUsize::new(usize::MAX);
    /// Stops two tests from changing `MAX_INDEX` at the same time.
    static TEST_LOCK: Mutex<()> = Mutex::new(());

    /// Returns the index in `AVAILABLE` of the fastest instruction set that kernels may use. Only tests lower it.
    #[inline(always)]
    pub(super) fn max_index() -> usize {
        MAX_INDEX.load(Relaxed)
    }

    /// Runs `work` under each instruction set that the machine supports, portable first, and returns the results.
    pub fn on_each_level<R>(mut work: impl FnMut() -> R) -> Vec<R> {
        let _guard = crate::threads::lock(&TEST_LOCK);
        let run = |index| {
            MAX_INDEX.store(index, Relaxed);
            work()
        };
        (0..AVAILABLE.len()).map(run).collect()
    }
}
