//! Partitions rows with AVX-512. It avoids the gather instruction, which many processors run slowly.
//!
//! If a leaf's rows lie close together, the whole range of the column that they span is converted to a bit for each
//! row. Sixteen rows at a time then look up their bits in two registers.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice};
use gbm_base::numeric::simd::avx512::load;
use gbm_base::numeric::simd::prefetch;

use super::leaf_bins::LeafBins;
use super::scratch::Scratch;

/// A leaf's rows count as close together if they are at least one in this many of the rows that they span.
const MAX_SPARSITY: usize = 40;

/// Implements [`super::kernel::partition_narrow`].
#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx2,bmi2,popcnt")]
pub(super) fn partition_narrow(leaf: LeafBins, scratch: &mut Scratch, goes_left: &[bool; 256]) -> usize {
    let (rows, bins) = leaf.into_parts();
    let (Some(&first), Some(&last)) = (rows.first(), rows.last()) else { return 0 };
    let (first, end) = (usize::from(first) / 64 * 64, bins.len().min((usize::from(last) + 1).next_multiple_of(64)));
    let scalar_sides = |rows: &[u16]| {
        rows.iter()
            .rev()
            .fold(0, |bits: u16, &row| 2 * bits + u16::from(goes_left[usize::from(bins[usize::from(row)])]))
    };
    let (sides, (sixteens, rest)) = (&mut scratch.sides[..rows.len().div_ceil(16)], rows.as_chunks::<16>());
    if rows.len() * MAX_SPARSITY >= end - first {
        column_bits(&bins[first..end], goes_left, &mut scratch.block_bits[first / 64..]);
        // If the leaf has every row of the block, the block's bits are already the leaf's sides.
        if rows.len() == bins.len() {
            sides.copy_from_slice(&cast_slice(&scratch.block_bits)[..sides.len()]);
        } else {
            let bits = cast_slice(&scratch.block_bits);
            for (sides, rows) in sides.iter_mut().zip(sixteens) {
                *sides = look_up(rows, bits).unwrap_or_else(|| scalar_sides(rows));
            }
        }
    } else {
        rows.iter().for_each(|&row| prefetch(bins, row.into()));
        sides.iter_mut().zip(sixteens).for_each(|(sides, rows)| *sides = scalar_sides(rows));
    }
    sides[sixteens.len()..].fill(scalar_sides(rest));
    if is_x86_feature_detected!("avx512vbmi2") {
        // SAFETY: `avx512vbmi2` has just been detected, and this function has every other feature that `move_rows`
        // needs.
        return unsafe { move_rows(rows, &mut scratch.right_rows, cast_slice(&scratch.sides)) };
    }
    super::avx2::move_rows(rows, &mut scratch.right_rows, cast_slice(sides))
}

/// Writes to `bits` a bit for each of `bins`, which is set if that bin goes left.
///
/// `goes_left` becomes a table of 256 bits. A bin's top five bits choose a byte of the table, and the rest choose a
/// bit.
#[target_feature(enable = "avx512f,avx512bw")]
fn column_bits(bins: &[u8], goes_left: &[bool; 256], bits: &mut [u64]) {
    let quarter = |index: usize| {
        let flags = load(&cast_slice::<_, u8>(goes_left).as_chunks::<64>().0[index]);
        _mm512_test_epi8_mask(flags, flags)
    };
    let [low, high] = [0, 2].map(|index| _mm512_broadcast_i32x4(cast([quarter(index), quarter(index + 1)])));
    let powers = _mm512_set1_epi64(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
    let test = |bins: __m512i| {
        let byte_index = _mm512_and_si512(_mm512_srli_epi16::<3>(bins), _mm512_set1_epi8(15));
        let byte =
            _mm512_mask_shuffle_epi8(_mm512_shuffle_epi8(low, byte_index), _mm512_movepi8_mask(bins), high, byte_index);
        _mm512_test_epi8_mask(byte, _mm512_shuffle_epi8(powers, _mm512_and_si512(bins, _mm512_set1_epi8(7))))
    };
    let (whole, rest) = bins.as_chunks::<64>();
    for (bits, bins) in bits.iter_mut().zip(whole) {
        prefetch(bins, 2048);
        *bits = test(load(bins));
    }
    // SAFETY: the mask limits the load to the bytes of `rest`.
    bits[whole.len()] = test(unsafe { _mm512_maskz_loadu_epi8((1 << rest.len()) - 1, rest.as_ptr().cast()) });
}

/// Returns the bits of sixteen ascending rows, or `None` if they are too far apart to fit in two registers.
#[target_feature(enable = "avx512f")]
#[inline]
fn look_up(rows: &[u16; 16], bits: &[u32]) -> Option<u16> {
    let first = usize::from(rows[0]) / 32;
    let window = bits[first..].first_chunk::<32>().filter(|_| usize::from(rows[15]) / 32 < first + 32)?;
    let (window, rows) = (window.as_chunks::<16>().0, _mm512_cvtepu16_epi32(cast(*rows)));
    let word_indices = _mm512_sub_epi32(_mm512_srli_epi32::<5>(rows), _mm512_set1_epi32(first as i32));
    let words = _mm512_permutex2var_epi32(load(&window[0]), word_indices, load(&window[1]));
    Some(_mm512_test_epi32_mask(_mm512_rorv_epi32(words, rows), _mm512_set1_epi32(1)))
}

/// Moves the rows whose bit in `sides` is set to the front, and returns how many they are.
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,bmi2,popcnt")]
fn move_rows(rows: &mut [u16], right_rows: &mut [u16], sides: &[[u8; 4]]) -> usize {
    let (count, mut left_count) = (rows.len(), 0);
    assert!(right_rows.len() >= count.next_multiple_of(32));
    let (rows, right_rows) = (rows.as_mut_ptr().cast::<i16>(), right_rows.as_mut_ptr().cast::<i16>());
    let mut step = |start: usize, present: u32, sides: [u8; 4]| {
        let sides = u32::from_le_bytes(sides);
        // SAFETY: `left_count` is at most `start`, and `present` has no bit for an index at or past `count`. The
        // assertion covers the unmasked store to `right_rows`.
        unsafe {
            let vector = _mm512_maskz_loadu_epi16(present, rows.add(start));
            _mm512_mask_storeu_epi16(rows.add(left_count), present, _mm512_mask_compress_epi16(vector, sides, vector));
            _mm512_storeu_epi16(right_rows.add(start - left_count), _mm512_mask_compress_epi16(vector, !sides, vector));
        }
        left_count += (sides & present).count_ones() as usize;
    };
    let (whole, rest) = sides[..count.div_ceil(32)].split_at(count / 32);
    whole.iter().enumerate().for_each(|(index, &sides)| step(32 * index, u32::MAX, sides));
    rest.iter().for_each(|&sides| step(32 * whole.len(), (1 << (count % 32)) - 1, sides));
    // SAFETY: the two slices do not overlap, and each has `count - left_count` elements from these positions on.
    unsafe { rows.add(left_count).copy_from_nonoverlapping(right_rows, count - left_count) };
    left_count
}
