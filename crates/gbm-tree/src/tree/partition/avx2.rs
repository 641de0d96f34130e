//! Partitions rows with AVX2: byte shuffles find the sides of thirty-two rows at a time, and move eight.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut};
use gbm_base::numeric::simd::keep_loop;

use super::order::LeafBins;
use super::scratch::Scratch;

/// For each set of eight rows, the bytes that bring its members to the front.
static SHUFFLES: [[u8; 16]; 256] = {
    let (mut shuffles, mut index) = ([[0; 16]; 256], 0_usize);
    while index < 256 * 8 {
        let (set, row) = (index / 8, index % 8);
        let place = (set & ((1 << row) - 1)).count_ones() as usize;
        (shuffles[set][2 * place], shuffles[set][2 * place + 1]) = (2 * row as u8, 2 * row as u8 + 1);
        index += 1;
    }
    shuffles
};

/// As [`super::kernel::narrow`].
#[target_feature(enable = "avx2,popcnt")]
pub(super) fn narrow(leaf: LeafBins, scratch: &mut Scratch, left: &[bool; 256]) -> usize {
    let (rows, bins) = leaf.into_parts();
    // SAFETY: every row of a `LeafBins` is within its bins.
    let bin = |row: u16| unsafe { *bins.get_unchecked(usize::from(row)) };
    let (eights, rest) = rows.as_chunks::<8>();
    if rows.len() == bins.len() {
        scratch.bins[..bins.len()].copy_from_slice(bins);
    } else {
        for (own, rows) in scratch.bins.as_chunks_mut::<8>().0.iter_mut().zip(eights) {
            keep_loop();
            for (own, &row) in own.iter_mut().zip(rows) {
                // SAFETY: the place is a reference. A volatile store keeps the compiler from assembling a word first.
                unsafe { std::ptr::write_volatile(own, bin(row)) };
            }
        }
        scratch.bins[8 * eights.len()..].iter_mut().zip(rest).for_each(|(own, &row)| *own = bin(row));
    }
    let sides = cast_slice_mut(&mut scratch.sides);
    find_sides(&scratch.bins.as_chunks().0[..rows.len().div_ceil(32)], left, sides);
    move_rows(rows, &mut scratch.spare, sides)
}

/// Writes a bit for each bin: whether it goes left.
#[target_feature(enable = "avx2")]
fn find_sides(bins: &[[u8; 32]], left: &[bool; 256], sides: &mut [u8]) {
    let flags = cast_slice::<_, u8>(left).as_chunks::<32>().0;
    let mut bits = [[0; 4]; 2];
    for (bits, &flags) in bits.as_flattened_mut().iter_mut().zip(flags) {
        *bits = _mm256_movemask_epi8(_mm256_slli_epi16::<7>(cast(flags)));
    }
    let (low, high) = (_mm256_broadcastsi128_si256(cast(bits[0])), _mm256_broadcastsi128_si256(cast(bits[1])));
    let powers = _mm256_set1_epi64x(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
    for (sides, &bins) in sides.as_chunks_mut::<4>().0.iter_mut().zip(bins) {
        let place = _mm256_and_si256(_mm256_srli_epi16::<3>(cast(bins)), _mm256_set1_epi8(15));
        let byte = _mm256_blendv_epi8(_mm256_shuffle_epi8(low, place), _mm256_shuffle_epi8(high, place), cast(bins));
        let bit = _mm256_shuffle_epi8(powers, _mm256_and_si256(cast(bins), _mm256_set1_epi8(7)));
        *sides = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit)).to_le_bytes();
    }
}

/// Moves the rows whose bit is set to the front, and counts them.
#[target_feature(enable = "avx2,popcnt")]
pub(super) fn move_rows(rows: &mut [u16], spare: &mut [u16], sides: &[u8]) -> usize {
    let (count, mut kept) = (rows.len(), 0);
    assert!(spare.len() >= count);
    for (at, &sides) in (0..).step_by(8).zip(&sides[..count / 8]) {
        // SAFETY: `kept` is at most `at`, and `at + 8` is at most `count`.
        unsafe {
            let eight = _mm_loadu_si128(rows.as_ptr().add(at).cast());
            let pick = |set: u8| _mm_shuffle_epi8(eight, cast(SHUFFLES[usize::from(set)]));
            _mm_storeu_si128(rows.as_mut_ptr().add(kept).cast(), pick(sides));
            _mm_storeu_si128(spare.as_mut_ptr().add(at - kept).cast(), pick(!sides));
        }
        kept += sides.count_ones() as usize;
    }
    let rest = sides.get(count / 8).map_or(0, |&sides| sides.into());
    kept = super::kernel::move_each(rows, spare, count / 8 * 8..count, kept, rest);
    rows[kept..].copy_from_slice(&spare[..count - kept]);
    kept
}
