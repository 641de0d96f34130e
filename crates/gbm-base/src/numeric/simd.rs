//! Chooses vector instructions at run time.
//!
//! A kernel is plain Rust that [`dispatch`] compiles once for each instruction set. Kernels use only
//! integer and correctly rounded float operations in a fixed order, so every set gives the same bits.
//! On aarch64 the portable build is the NEON one.

use std::sync::LazyLock;

/// An instruction set that this machine has. Only this module makes one, which is what lets a
/// kernel that matches on it use that set's intrinsics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Level);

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

/// The sets that this machine has, the fastest last.
static AVAILABLE: LazyLock<Vec<Level>> = LazyLock::new(|| {
    #[allow(unused_mut)]
    let mut levels = vec![Level::Portable];
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("fma") && has!("bmi2") && has!("popcnt") {
            levels.push(Level::Avx2);
            let is_wanted = std::env::var_os("GBM_DISABLE_AVX512").is_none_or(|value| value.is_empty() || value == "0");
            if is_wanted && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                levels.push(Level::Avx512);
            }
        }
    }
    levels
});

/// The best instruction set of this machine.
#[inline(always)]
pub fn level() -> Level {
    AVAILABLE[forced::max_index().min(AVAILABLE.len() - 1)]
}

/// Runs a kernel compiled for the best instruction set. The closure, and what it calls in its loops,
/// must be `#[inline(always)]` to be compiled so.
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
        // SAFETY: the level is listed only where the machine has these features.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { avx2(kernel) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { avx512(kernel) },
    }
}

/// Keeps the loop around it as written. A loop whose every turn is already one vector is otherwise vectorised
/// again, across its turns, with gather instructions that take many times as long.
#[inline(always)]
pub fn keep_loop() {
    // SAFETY: there is no instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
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

/// As [`prefetch`], for a read that is far enough off to leave the first-level cache alone.
#[inline(always)]
pub fn prefetch_far<T>(values: &[T], index: usize) {
    let _address = values.as_ptr().wrapping_add(index);
    // SAFETY: as in `prefetch`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

/// A value that the compiler cannot see through, in a register whose two lowest bytes can each be read at once.
#[inline(always)]
pub fn opaque(#[allow(unused_mut)] mut value: u64) -> u64 {
    // SAFETY: there is no instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("/* {} */", inout(reg_abcd) value, options(pure, nomem, nostack, preserves_flags));
    }
    value
}

/// Between arrays of 64 bytes and vectors.
#[cfg(target_arch = "x86_64")]
pub mod avx512 {
    use std::arch::x86_64::__m512i;
    use std::mem::transmute;

    use bytemuck::{Pod, cast};

    #[inline(always)]
    pub fn load<T: Pod>(values: &T) -> __m512i {
        // SAFETY: the sizes are equal, and any bits are a vector.
        unsafe { transmute::<[u64; 8], __m512i>(cast(*values)) }
    }

    #[inline(always)]
    pub fn store<T: Pod>(vector: __m512i) -> T {
        // SAFETY: the sizes are equal, and any bits are integers.
        cast(unsafe { transmute::<__m512i, [u64; 8]>(vector) })
    }
}

/// Lets tests run the same work under each instruction set.
pub mod forced {
    use std::sync::Mutex;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use super::AVAILABLE;

    static INDEX: AtomicUsize = AtomicUsize::new(usize::MAX);
    static TURN: Mutex<()> = Mutex::new(());

    /// The index in `AVAILABLE` of the fastest set that kernels may use. Only a test lowers it.
    #[inline(always)]
    pub(super) fn max_index() -> usize {
        INDEX.load(Relaxed)
    }

    /// The result of `work` under each set that the machine has, the portable one first.
    pub fn on_each<R>(mut work: impl FnMut() -> R) -> Vec<R> {
        let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let run = |index| {
            INDEX.store(index, Relaxed);
            work()
        };
        (0..AVAILABLE.len()).map(run).collect()
    }
}
