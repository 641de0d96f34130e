//! Sets of the rows of a block, with one bit for each row, and fast ways to build them.

use bytemuck::{Pod, Zeroable};
use gbm_base::numeric::simd::prevent_vectorization;

/// The number of rows that the block kernel scores at once.
pub(super) const BLOCK_ROWS: usize = 512;

/// A set of rows. Row `r` is bit `r / 8` of word `r % 8`, so eight consecutive rows lie in the eight lanes of a vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Mask([u64; 8]);

impl Mask {
    pub const NONE: Self = Self([0; 8]);
    pub const ALL: Self = Self([u64::MAX; 8]);

    /// Combines two masks word by word.
    #[inline(always)]
    pub fn combine(mut self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        for word in 0..8 {
            self.0[word] = operation(self.0[word], other.0[word]);
        }
        self
    }
}

macro_rules! operator {
    ($($name:ident $method:ident),+) => {$(
        impl std::ops::$name for Mask {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.combine(other, std::ops::$name::$method)
            }
        }
    )+};
}
operator!(BitAnd bitand, BitOr bitor, BitXor bitxor);

/// Adds each row `r` to the mask `masks[numbers[r]]`.
#[inline(always)]
pub(super) fn scatter(numbers: &[u32], masks: &mut [Mask]) {
    let (eights, rest) = numbers.as_chunks::<8>();
    for (bit, numbers) in eights.iter().enumerate() {
        for (word, &number) in numbers.iter().enumerate() {
            masks[number as usize].0[word] |= 1 << bit;
        }
    }
    rest.iter().enumerate().for_each(|(word, &number)| masks[number as usize].0[word] |= 1 << eights.len());
}

/// Returns the rows whose value satisfies a predicate. The values come in groups of eight rows.
#[inline(always)]
pub(super) fn select(eights: &[[f64; 8]], predicate: impl Fn(f64) -> bool) -> Mask {
    let (mut mask, mut bit) = (Mask::NONE, 1_u64);
    for eight in eights {
        for (word, &value) in mask.0.iter_mut().zip(eight) {
            *word |= if predicate(value) { bit } else { 0 };
        }
        bit <<= 1;
    }
    // Passing the mask through memory makes the compiler keep its words in one vector.
    std::hint::black_box(mask)
}

/// Converts eight bit planes to one byte for each row, laid out as [`super::leaf_values::LeafCodes`], or back again.
/// Plane `i` holds the rows whose byte has bit `i` set.
#[inline(always)]
pub(super) fn transpose(planes: &mut [Mask; 8]) {
    #[inline(always)]
    fn swap(planes: &mut [Mask; 8], firsts: [usize; 4], distance: usize, keep: u64) {
        for first in firsts {
            let (a, b) = (planes[first], planes[first + distance]);
            let moved = a.combine(b, |a, b| (a >> distance ^ b) & keep);
            planes[first] = a.combine(moved, |a, moved| a ^ moved << distance);
            planes[first + distance] = b.combine(moved, |b, moved| b ^ moved);
        }
    }
    swap(planes, [0, 2, 4, 6], 1, 0x5555_5555_5555_5555);
    swap(planes, [0, 1, 4, 5], 2, 0x3333_3333_3333_3333);
    swap(planes, [0, 1, 2, 3], 4, 0x0f0f_0f0f_0f0f_0f0f);
}

/// Finds the rows whose byte has any given value, by intersecting masks for the parts of the byte.
pub(super) struct ByteIndex {
    /// The rows that have each value of bits 0 to 3.
    low: [Mask; 16],
    /// The rows that have each value of bits 4 and 5, and then of bits 6 and 7.
    high: [[Mask; 4]; 2],
}

impl ByteIndex {
    /// Builds the index from each row's value, which must be below 256.
    #[inline(always)]
    pub fn build(bytes: &[u32; BLOCK_ROWS]) -> Self {
        let mut planes = [Mask::NONE; 8];
        for (index, word) in bytemuck::cast_mut::<_, [u64; 64]>(&mut planes).iter_mut().enumerate() {
            for byte in 0..8 {
                *word |= u64::from(bytes[64 * byte + index]) << (8 * byte);
            }
        }
        transpose(&mut planes);
        let mut pairs = [[Mask::NONE; 4]; 4];
        for (pair, &[a, b]) in pairs.iter_mut().zip(planes.as_chunks().0) {
            prevent_vectorization();
            *pair = [a.combine(b, |a, b| !a & !b), a.combine(b, |a, b| a & !b), a.combine(b, |a, b| !a & b), a & b];
        }
        let mut low = [Mask::NONE; 16];
        for (value, low) in low.iter_mut().enumerate() {
            prevent_vectorization();
            *low = pairs[0][value % 4] & pairs[1][value / 4];
        }
        Self { low, high: [pairs[2], pairs[3]] }
    }

    #[inline(always)]
    pub fn equal_to(&self, byte: usize) -> Mask {
        self.low[byte % 16] & self.high[0][byte / 16 % 4] & self.high[1][byte / 64 % 4]
    }

    /// Writes to `masks[i]` the rows whose byte is at most `i`.
    #[inline(always)]
    pub fn fill_at_most(&self, masks: &mut [Mask]) {
        let mut below = Mask::NONE;
        for (index, masks) in masks.chunks_mut(16).enumerate() {
            let high = self.high[0][index % 4] & self.high[1][index / 4 % 4];
            for (mask, &low) in masks.iter_mut().zip(&self.low) {
                prevent_vectorization();
                below = below | high & low;
                *mask = below;
            }
        }
    }
}
