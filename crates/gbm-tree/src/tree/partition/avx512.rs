//! Partitions rows with AVX-512, and without its gather, which many processors run slowly.
//!
//! Where a leaf's rows lie close together, the whole stretch of the column becomes a bit for each row. Sixteen rows
//! then find their bits within two registers.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice};
use gbm_base::numeric::simd::avx512::load;
use gbm_base::numeric::simd::prefetch;

use super::order::LeafBins;
use super::scratch::Scratch;

/// Rows count as close together if they are at least one in this many.
const SPARSEST: usize = 40;

/// As [`super::kernel::narrow`].
#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx2,bmi2,popcnt")]
pub(super) fn narrow(leaf: LeafBins, scratch: &mut Scratch, left: &[bool; 256]) -> usize {
    let (rows, bins) = leaf.into_parts();
    let (Some(&first), Some(&last)) = (rows.first(), rows.last()) else { return 0 };
    let (first, end) = (usize::from(first) / 64 * 64, bins.len().min((usize::from(last) + 1).next_multiple_of(64)));
    let each = |rows: &[u16]| {
        rows.iter().rev().fold(0, |bits: u16, &row| 2 * bits + u16::from(left[usize::from(bins[usize::from(row)])]))
    };
    let (sides, (sixteens, rest)) = (&mut scratch.sides[..rows.len().div_ceil(16)], rows.as_chunks::<16>());
    if rows.len() * SPARSEST >= end - first {
        column_bits(&bins[first..end], left, &mut scratch.bits[first / 64..]);
        // Where the leaf has every row, the bits are its sides already.
        if rows.len() == bins.len() {
            sides.copy_from_slice(&cast_slice(&scratch.bits)[..sides.len()]);
        } else {
            let bits = cast_slice(&scratch.bits);
            for (sides, rows) in sides.iter_mut().zip(sixteens) {
                *sides = look_up(rows, bits).unwrap_or_else(|| each(rows));
            }
        }
    } else {
        rows.iter().for_each(|&row| prefetch(bins, row.into()));
        sides.iter_mut().zip(sixteens).for_each(|(sides, rows)| *sides = each(rows));
    }
    sides[sixteens.len()..].fill(each(rest));
    if is_x86_feature_detected!("avx512vbmi2") {
        // SAFETY: the machine has the one feature that this function lacks.
        return unsafe { move_rows(rows, &mut scratch.spare, cast_slice(&scratch.sides)) };
    }
    super::avx2::move_rows(rows, &mut scratch.spare, cast_slice(sides))
}

/// Writes a bit for each bin: whether it goes left.
#[target_feature(enable = "avx512f,avx512bw")]
fn column_bits(bins: &[u8], left: &[bool; 256], bits: &mut [u64]) {
    let quarter = |index: usize| {
        let flags = load(&cast_slice::<_, u8>(left).as_chunks::<64>().0[index]);
        _mm512_test_epi8_mask(flags, flags)
    };
    let [low, high] = [0, 2].map(|index| _mm512_broadcast_i32x4(cast([quarter(index), quarter(index + 1)])));
    let powers = _mm512_set1_epi64(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
    let test = |bins: __m512i| {
        let place = _mm512_and_si512(_mm512_srli_epi16::<3>(bins), _mm512_set1_epi8(15));
        let byte = _mm512_mask_shuffle_epi8(_mm512_shuffle_epi8(low, place), _mm512_movepi8_mask(bins), high, place);
        _mm512_test_epi8_mask(byte, _mm512_shuffle_epi8(powers, _mm512_and_si512(bins, _mm512_set1_epi8(7))))
    };
    let (whole, rest) = bins.as_chunks::<64>();
    for (bits, bins) in bits.iter_mut().zip(whole) {
        prefetch(bins, 2048);
        *bits = test(load(bins));
    }
    // SAFETY: only the bytes of `rest` are read.
    bits[whole.len()] = test(unsafe { _mm512_maskz_loadu_epi8((1 << rest.len()) - 1, rest.as_ptr().cast()) });
}

/// The bits of some ascending rows, unless they are too far apart.
#[target_feature(enable = "avx512f")]
#[inline]
fn look_up(rows: &[u16; 16], bits: &[u32]) -> Option<u16> {
    let first = usize::from(rows[0]) / 32;
    let window = bits[first..].first_chunk::<32>().filter(|_| usize::from(rows[15]) / 32 < first + 32)?;
    let (window, rows) = (window.as_chunks::<16>().0, _mm512_cvtepu16_epi32(cast(*rows)));
    let places = _mm512_sub_epi32(_mm512_srli_epi32::<5>(rows), _mm512_set1_epi32(first as i32));
    let words = _mm512_permutex2var_epi32(load(&window[0]), places, load(&window[1]));
    Some(_mm512_test_epi32_mask(_mm512_rorv_epi32(words, rows), _mm512_set1_epi32(1)))
}

/// Moves the rows whose bit is set to the front, and counts them.
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,bmi2,popcnt")]
fn move_rows(rows: &mut [u16], spare: &mut [u16], sides: &[[u8; 4]]) -> usize {
    let (count, mut kept) = (rows.len(), 0);
    assert!(spare.len() >= count.next_multiple_of(32));
    let (rows, spare) = (rows.as_mut_ptr().cast::<i16>(), spare.as_mut_ptr().cast::<i16>());
    let mut step = |at: usize, present: u32, sides: [u8; 4]| {
        let sides = u32::from_le_bytes(sides);
        // SAFETY: `kept` is at most `at`, and `present` has no bit for a place at or past `count`.
        unsafe {
            let own = _mm512_maskz_loadu_epi16(present, rows.add(at));
            _mm512_mask_storeu_epi16(rows.add(kept), present, _mm512_mask_compress_epi16(own, sides, own));
            _mm512_storeu_epi16(spare.add(at - kept), _mm512_mask_compress_epi16(own, !sides, own));
        }
        kept += (sides & present).count_ones() as usize;
    };
    let (whole, rest) = sides[..count.div_ceil(32)].split_at(count / 32);
    whole.iter().enumerate().for_each(|(index, &sides)| step(32 * index, u32::MAX, sides));
    rest.iter().for_each(|&sides| step(32 * whole.len(), (1 << (count % 32)) - 1, sides));
    // SAFETY: the two slices are distinct, and each has this many places.
    unsafe { rows.add(kept).copy_from_nonoverlapping(spare, count - kept) };
    kept
}
