//! Sets of a block's rows, with one bit for each, and the ways to make them.

use bytemuck::{Pod, Zeroable};
use gbm_base::numeric::simd::keep_loop;

/// The rows of a block.
pub(super) const ROWS: usize = 512;

/// A set of rows. Row `r` is bit `r / 8` of word `r % 8`, so eight rows in turn lie in the eight lanes of a vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Mask([u64; 8]);

impl Mask {
    pub const NONE: Self = Self([0; 8]);
    pub const ALL: Self = Self([u64::MAX; 8]);

    #[inline(always)]
    pub fn with(mut self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        for word in 0..8 {
            self.0[word] = combine(self.0[word], other.0[word]);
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
                self.with(other, std::ops::$name::$method)
            }
        }
    )+};
}
operator!(BitAnd bitand, BitOr bitor, BitXor bitxor);

/// Adds each row to the mask with its number.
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

/// The rows whose value passes a test.
#[inline(always)]
pub(super) fn select(eights: &[[f64; 8]], test: impl Fn(f64) -> bool) -> Mask {
    let (mut mask, mut bit) = (Mask::NONE, 1_u64);
    for eight in eights {
        for (word, &value) in mask.0.iter_mut().zip(eight) {
            *word |= if test(value) { bit } else { 0 };
        }
        bit <<= 1;
    }
    // Through memory, so that the compiler keeps the words in one vector.
    std::hint::black_box(mask)
}

/// Turns eight planes of bits into a byte for each row, where [`super::leaves::Codes`] has it, or back again.
#[inline(always)]
pub(super) fn transpose(planes: &mut [Mask; 8]) {
    #[inline(always)]
    fn swap(planes: &mut [Mask; 8], firsts: [usize; 4], distance: usize, keep: u64) {
        for first in firsts {
            let (a, b) = (planes[first], planes[first + distance]);
            let moved = a.with(b, |a, b| (a >> distance ^ b) & keep);
            planes[first] = a.with(moved, |a, moved| a ^ moved << distance);
            planes[first + distance] = b.with(moved, |b, moved| b ^ moved);
        }
    }
    swap(planes, [0, 2, 4, 6], 1, 0x5555_5555_5555_5555);
    swap(planes, [0, 1, 4, 5], 2, 0x3333_3333_3333_3333);
    swap(planes, [0, 1, 2, 3], 4, 0x0f0f_0f0f_0f0f_0f0f);
}

/// Tells the rows that have any given byte, from the rows that have each value of its two halves.
pub(super) struct Bytes {
    low: [Mask; 16],
    /// For the upper two pairs of bits, the rows with each value.
    high: [[Mask; 4]; 2],
}

impl Bytes {
    /// From the byte of each row.
    #[inline(always)]
    pub fn new(bytes: &[u32; ROWS]) -> Self {
        let mut planes = [Mask::NONE; 8];
        for (index, word) in bytemuck::cast_mut::<_, [u64; 64]>(&mut planes).iter_mut().enumerate() {
            for place in 0..8 {
                *word |= u64::from(bytes[64 * place + index]) << (8 * place);
            }
        }
        transpose(&mut planes);
        let mut pairs = [[Mask::NONE; 4]; 4];
        for (pair, &[a, b]) in pairs.iter_mut().zip(planes.as_chunks().0) {
            keep_loop();
            *pair = [a.with(b, |a, b| !a & !b), a.with(b, |a, b| a & !b), a.with(b, |a, b| !a & b), a & b];
        }
        let mut low = [Mask::NONE; 16];
        for (value, low) in low.iter_mut().enumerate() {
            keep_loop();
            *low = pairs[0][value % 4] & pairs[1][value / 4];
        }
        Self { low, high: [pairs[2], pairs[3]] }
    }

    #[inline(always)]
    pub fn equal_to(&self, byte: usize) -> Mask {
        self.low[byte % 16] & self.high[0][byte / 16 % 4] & self.high[1][byte / 64 % 4]
    }

    /// Writes the rows that are at most 0, at most 1, and so on.
    #[inline(always)]
    pub fn fill_at_most(&self, masks: &mut [Mask]) {
        let mut below = Mask::NONE;
        for (index, masks) in masks.chunks_mut(16).enumerate() {
            let high = self.high[0][index % 4] & self.high[1][index / 4 % 4];
            for (mask, &low) in masks.iter_mut().zip(&self.low) {
                keep_loop();
                below = below | high & low;
                *mask = below;
            }
        }
    }
}
