//! Adds to each row's score the value of its leaf, given the leaf's code.

use super::block::ROWS;

/// Trees whose leaves are added while a row's score stays in a register.
pub(super) const BATCH: usize = 4;

/// Kept out of `dispatch`: gather instructions are slower here than plain loads.
#[inline(never)]
pub(super) fn add_by_loads(codes: &[[u8; ROWS]; BATCH], values: &[[f64; 256]; BATCH], sums: &mut [f64]) {
    for (row, sum) in (0..ROWS).zip(sums) {
        for tree in 0..BATCH {
            *sum += values[tree][usize::from(codes[tree][row])];
        }
    }
}

/// The most leaves for which [`add_by_permutes`] is the faster way.
#[cfg(target_arch = "x86_64")]
pub(super) const MOST_IN_REGISTERS: usize = 64;

/// Holds one tree's values in registers, and picks from them for eight rows at a time.
/// There must be 16, 32 or 64 values.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
#[inline]
pub(super) fn add_by_permutes(codes: &[u8; ROWS], values: &[f64], sums: &mut [[f64; 8]]) {
    use std::arch::x86_64::*;

    let eights = values.as_chunks::<8>().0;
    // SAFETY: the array is as long as the vector, and the load needs no alignment.
    let load = |eight: &[f64; 8]| unsafe { _mm512_loadu_pd(eight.as_ptr()) };
    let table = |index: usize| [load(&eights[2 * index]), load(&eights[2 * index + 1])];
    let pick = |[low, high]: [__m512d; 2], codes| _mm512_permutex2var_pd(low, codes, high);
    let by_bit = |codes, bit, a, b| _mm512_mask_blend_pd(_mm512_test_epi64_mask(codes, _mm512_set1_epi64(bit)), a, b);
    let of_two = |a, b, codes| by_bit(codes, 16, pick(a, codes), pick(b, codes));
    macro_rules! add {
        (|$codes:ident| $value:expr) => {
            for (sum, eight) in sums.iter_mut().zip(codes.as_chunks::<8>().0) {
                let $codes = _mm512_cvtepu8_epi64(_mm_cvtsi64_si128(i64::from_le_bytes(*eight)));
                let added = _mm512_add_pd(load(sum), $value);
                // SAFETY: as for the load.
                unsafe { _mm512_storeu_pd(sum.as_mut_ptr(), added) };
            }
        };
    }
    match values.len() {
        16 => {
            let a = table(0);
            add!(|codes| pick(a, codes));
        }
        32 => {
            let (a, b) = (table(0), table(1));
            add!(|codes| of_two(a, b, codes));
        }
        _ => {
            let (a, b, c, d) = (table(0), table(1), table(2), table(3));
            add!(|codes| by_bit(codes, 32, of_two(a, b, codes), of_two(c, d, codes)));
        }
    }
}
