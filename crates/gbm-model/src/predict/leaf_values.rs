//! The last stage of the block kernel, which adds the value of each row's leaf to the row's score.
//!
//! A leaf is identified by its *code*: the Gray code of its position in the tree, counted from the left.

/// One byte of the leaf code of each row of a block. Row `64 * i + 8 * j + k` has byte `i` of the word `[j][k]`.
pub(super) type LeafCodes = [[u64; 8]; 8];

/// Returns the byte of row `8 * group + lane`.
#[inline(always)]
pub(super) fn code(codes: &LeafCodes, group: usize, lane: usize) -> usize {
    let byte = if cfg!(target_endian = "little") { group / 8 % 8 } else { 7 - group / 8 % 8 };
    bytemuck::bytes_of(&codes[group % 8][lane])[byte].into()
}

/// The number of trees whose leaves are added while a row's score stays in a register.
pub(super) const BATCH_TREES: usize = 4;

/// Adds the leaf values of a batch of trees to `sums`, whose length must be a multiple of 8.
///
/// It is kept out of `dispatch`, because gather instructions are slower here than plain loads.
#[inline(never)]
pub(super) fn add_by_loads(codes: &[LeafCodes; BATCH_TREES], values: &[[f64; 256]; BATCH_TREES], sums: &mut [f64]) {
    for (group, sums) in sums.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        for (lane, sum) in sums.iter_mut().enumerate() {
            for tree in 0..BATCH_TREES {
                *sum += values[tree][code(&codes[tree], group, lane)];
            }
        }
    }
}

/// The maximum number of leaves for which [`add_by_permutes`] is faster than [`add_by_loads`].
#[cfg(target_arch = "x86_64")]
pub(super) const MAX_IN_REGISTERS: usize = 64;

/// Adds the leaf values of one tree to `sums`. It holds the values in registers, and selects from them for eight rows
/// at a time. There must be 16, 32 or 64 values.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
#[inline]
pub(super) fn add_by_permutes(codes: &LeafCodes, values: &[f64], sums: &mut [[f64; 64]]) {
    use std::arch::x86_64::*;

    let groups = values.as_chunks::<8>().0;
    // SAFETY: the array is as long as the vector, and the load needs no alignment.
    let load = |group: &[f64; 8]| unsafe { _mm512_loadu_pd(group.as_ptr()) };
    let table = |index: usize| [load(&groups[2 * index]), load(&groups[2 * index + 1])];
    let select_of_16 = |[low, high]: [__m512d; 2], codes| _mm512_permutex2var_pd(low, codes, high);
    let by_bit = |codes, bit, a, b| _mm512_mask_blend_pd(_mm512_test_epi64_mask(codes, _mm512_set1_epi64(bit)), a, b);
    let select_of_32 = |a, b, codes| by_bit(codes, 16, select_of_16(a, codes), select_of_16(b, codes));
    // A permute reads only the low bits of each lane, so it ignores the bytes of later rows that lie above them.
    let mut planes = [_mm512_setzero_si512(); 8];
    for (plane, words) in planes.iter_mut().zip(codes) {
        *plane = _mm512_castpd_si512(load(bytemuck::cast_ref(words)));
    }
    macro_rules! add {
        (|$codes:ident| $value:expr) => {
            for sums in sums {
                for (sum, plane) in sums.as_chunks_mut().0.iter_mut().zip(&mut planes) {
                    let $codes = std::mem::replace(plane, _mm512_srli_epi64::<8>(*plane));
                    let added = _mm512_add_pd(load(sum), $value);
                    // SAFETY: the array is as long as the vector, and the store needs no alignment.
                    unsafe { _mm512_storeu_pd(sum.as_mut_ptr(), added) };
                }
            }
        };
    }
    match values.len() {
        16 => {
            let a = table(0);
            add!(|codes| select_of_16(a, codes));
        }
        32 => {
            let (a, b) = (table(0), table(1));
            add!(|codes| select_of_32(a, b, codes));
        }
        _ => {
            let (a, b, c, d) = (table(0), table(1), table(2), table(3));
            add!(|codes| by_bit(codes, 32, select_of_32(a, b, codes), select_of_32(c, d, codes)));
        }
    }
}
