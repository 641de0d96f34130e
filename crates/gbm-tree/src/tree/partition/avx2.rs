//! Partitions rows with AVX2. Byte shuffles find the sides of 32 rows at a time, and move 8 rows at a time.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut};
use gbm_base::numeric::simd::prevent_vectorization;

use super::leaf_bins::LeafBins;
use super::portable::move_each;
use super::scratch::Scratch;

/// For each subset of eight rows, given as a bit mask, the byte shuffle that moves those rows to the front.
static SHUFFLES: [[u8; 16]; 256] = {
    let (mut shuffles, mut index) = ([[0; 16]; 256], 0_usize);
    while index < 256 * 8 {
        let (mask, row) = (index / 8, index % 8);
        let target = (mask & ((1 << row) - 1)).count_ones() as usize;
        (shuffles[mask][2 * target], shuffles[mask][2 * target + 1]) = (2 * row as u8, 2 * row as u8 + 1);
        index += 1;
    }
    shuffles
};

/// Implements [`super::kernel::partition_narrow`].
#[target_feature(enable = "avx2,popcnt")]
pub(super) fn partition_narrow(leaf: LeafBins, scratch: &mut Scratch, goes_left: &[bool; 256]) -> usize {
    let (rows, bins) = leaf.into_parts();
    // SAFETY: `LeafBins` guarantees that every row is an index into `bins`.
    let bin = |row: u16| unsafe { *bins.get_unchecked(usize::from(row)) };
    let (eights, rest) = rows.as_chunks::<8>();
    if rows.len() == bins.len() {
        scratch.bins[..bins.len()].copy_from_slice(bins);
    } else {
        for (slots, rows) in scratch.bins.as_chunks_mut::<8>().0.iter_mut().zip(eights) {
            prevent_vectorization();
            for (slot, &row) in slots.iter_mut().zip(rows) {
                // SAFETY: `slot` is a reference. A volatile store keeps the compiler from assembling a word first.
                unsafe { std::ptr::write_volatile(slot, bin(row)) };
            }
        }
        scratch.bins[8 * eights.len()..].iter_mut().zip(rest).for_each(|(slot, &row)| *slot = bin(row));
    }
    let sides = cast_slice_mut(&mut scratch.sides);
    find_sides(&scratch.bins.as_chunks().0[..rows.len().div_ceil(32)], goes_left, sides);
    move_rows(rows, &mut scratch.right_rows, sides)
}

/// Writes to `sides` a bit for each of `bins`, which is set if that bin goes left.
///
/// `goes_left` becomes a table of 256 bits. A bin's top five bits choose a byte of the table, and the rest choose a
/// bit.
#[target_feature(enable = "avx2")]
fn find_sides(bins: &[[u8; 32]], goes_left: &[bool; 256], sides: &mut [u8]) {
    let flags = cast_slice::<_, u8>(goes_left).as_chunks::<32>().0;
    let mut bits = [[0; 4]; 2];
    for (bits, &flags) in bits.as_flattened_mut().iter_mut().zip(flags) {
        *bits = _mm256_movemask_epi8(_mm256_slli_epi16::<7>(cast(flags)));
    }
    let (low, high) = (_mm256_broadcastsi128_si256(cast(bits[0])), _mm256_broadcastsi128_si256(cast(bits[1])));
    let powers = _mm256_set1_epi64x(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
    for (sides, &bins) in sides.as_chunks_mut::<4>().0.iter_mut().zip(bins) {
        let byte_index = _mm256_and_si256(_mm256_srli_epi16::<3>(cast(bins)), _mm256_set1_epi8(15));
        let byte =
            _mm256_blendv_epi8(_mm256_shuffle_epi8(low, byte_index), _mm256_shuffle_epi8(high, byte_index), cast(bins));
        let bit = _mm256_shuffle_epi8(powers, _mm256_and_si256(cast(bins), _mm256_set1_epi8(7)));
        *sides = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit)).to_le_bytes();
    }
}

/// Moves the rows whose bit in `sides` is set to the front, and returns how many they are.
#[target_feature(enable = "avx2,popcnt")]
pub(super) fn move_rows(rows: &mut [u16], right_rows: &mut [u16], sides: &[u8]) -> usize {
    let (count, mut left_count) = (rows.len(), 0);
    assert!(right_rows.len() >= count);
    for (start, &sides) in (0..).step_by(8).zip(&sides[..count / 8]) {
        // SAFETY: `left_count` is at most `start`, and `start + 8` is at most `count`. Both slices have at least
        // `count` elements.
        unsafe {
            let eight = _mm_loadu_si128(rows.as_ptr().add(start).cast());
            let pick = |mask: u8| _mm_shuffle_epi8(eight, cast(SHUFFLES[usize::from(mask)]));
            _mm_storeu_si128(rows.as_mut_ptr().add(left_count).cast(), pick(sides));
            _mm_storeu_si128(right_rows.as_mut_ptr().add(start - left_count).cast(), pick(!sides));
        }
        left_count += sides.count_ones() as usize;
    }
    let rest = sides.get(count / 8).map_or(0, |&sides| sides.into());
    left_count = move_each(rows, right_rows, count / 8 * 8..count, left_count, rest);
    rows[left_count..].copy_from_slice(&right_rows[..count - left_count]);
    left_count
}
