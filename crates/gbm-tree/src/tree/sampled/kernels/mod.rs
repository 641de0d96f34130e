//! The inner loops of the sampled learner. `portable` says what each one computes, and the other modules give the same
//! results with vector instructions.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
mod types;

use gbm_base::numeric::simd::{Level, level};
pub(super) use types::{ByteTest, ByteTests, LANES, Lanes, Planes};

use super::sample::Chunk;
use crate::loss::gradients::GradientSum;

/// The kernels of an instruction set that this processor supports.
#[derive(Clone, Copy)]
pub(super) struct Kernels(InstructionSet);

#[derive(Clone, Copy, PartialEq)]
enum InstructionSet {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// AVX-512 with the instructions for bytes, which Ice Lake and Zen 4 added.
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// Calls the function with this name in the module of the instruction set.
macro_rules! call {
    ($kernels:expr, $name:ident($($argument:expr),*)) => {
        match $kernels.0 {
            InstructionSet::Portable => portable::$name($($argument),*),
            // SAFETY: `Kernels::fastest` has detected the features that the module's functions enable.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => unsafe { avx2::$name($($argument),*) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => unsafe { avx512::$name($($argument),*) },
        }
    };
}

impl Kernels {
    pub fn fastest() -> Self {
        Self(match level() {
            Level::Portable => InstructionSet::Portable,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 if is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512vnni") => {
                InstructionSet::Avx512
            }
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 | Level::Avx512 => InstructionSet::Avx2,
        })
    }

    /// See [`portable::distances`].
    #[inline(always)]
    pub fn distances(
        self,
        planes: Planes,
        columns: &[u32],
        up_from: Lanes<u8>,
        down_from: Lanes<u8>,
    ) -> [Lanes<u8>; 2] {
        call!(self, distances(planes, columns, &up_from, &down_from))
    }

    /// See [`portable::sum_right`].
    #[inline(always)]
    pub fn sum_right(self, planes: Planes, columns: &[u32], tests: &ByteTests) -> GradientSum<Lanes<i32>> {
        call!(self, sum_right(planes, columns, tests))
    }

    /// See [`portable::divide`].
    #[inline(always)]
    pub fn divide(self, plane: &[Chunk], masks: &[u64], test: ByteTest, sides: [&mut [u64]; 2]) -> usize {
        call!(self, divide(plane, masks, test, sides))
    }

    /// Returns whether packing is done a vector at a time, rather than a byte at a time.
    #[inline(always)]
    fn packs_vectors(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.0 == InstructionSet::Avx512;
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// Returns whether it is faster to pack the drawn rows of a table than to copy all of its rows.
    pub fn is_worth_packing_sample(self, drawn_rows: usize, rows: usize) -> bool {
        if self.packs_vectors() { 8 * drawn_rows < 7 * rows } else { 3 * drawn_rows < rows }
    }

    /// Returns whether a node should be packed, if that takes its planes from `width` chunks to `packed_width`.
    #[inline(always)]
    pub fn is_worth_packing_node(self, packed_width: usize, width: usize) -> bool {
        packed_width * (if self.packs_vectors() { 3 } else { 5 }) <= width
    }
}

/// Copies the rows that some masks mark, so that they lie side by side.
#[derive(Default)]
pub(super) struct Packer {
    /// Working memory for the positions of those rows.
    positions: Vec<u32>,
}

impl Packer {
    /// Packs each of `planes` into the next `plane_bytes` of `packed`, which needs room for one more chunk at its end.
    #[inline]
    pub fn pack<'a>(
        &mut self,
        kernels: Kernels,
        masks: &[u64],
        planes: impl Iterator<Item = &'a [u8]>,
        packed: &mut [u8],
        plane_bytes: usize,
    ) {
        #[cfg(target_arch = "x86_64")]
        if kernels.packs_vectors() {
            // SAFETY: `Kernels::fastest` has detected the features that the function enables.
            return unsafe { avx512::pack(masks, planes, packed, plane_bytes) };
        }
        portable::pack(masks, planes, packed, plane_bytes, &mut self.positions);
    }
}
