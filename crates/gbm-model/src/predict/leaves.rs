//! Adds to each row's score the value of its leaf, given the leaf's code.

/// A byte for each row of a block. That of row `64 * i + 8 * j + k` is byte `i` of the word `[j][k]`.
pub(super) type Codes = [[u64; 8]; 8];

/// The code of row `8 * eight + lane`.
#[inline(always)]
pub(super) fn code(codes: &Codes, eight: usize, lane: usize) -> usize {
    let byte = if cfg!(target_endian = "little") { eight / 8 % 8 } else { 7 - eight / 8 % 8 };
    bytemuck::bytes_of(&codes[eight % 8][lane])[byte].into()
}

/// Trees whose leaves are added while a row's score stays in a register.
pub(super) const BATCH: usize = 4;

/// `sums` comes in whole eights. Kept out of `dispatch`: gather instructions are slower here than plain loads.
#[inline(never)]
pub(super) fn add_by_loads(codes: &[Codes; BATCH], values: &[[f64; 256]; BATCH], sums: &mut [f64]) {
    for (eight, sums) in sums.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        for (lane, sum) in sums.iter_mut().enumerate() {
            for tree in 0..BATCH {
                *sum += values[tree][code(&codes[tree], eight, lane)];
            }
        }
    }
}

/// The most leaves for which [`add_by_permutes`] is the faster way.
#[cfg(target_arch = "x86_64")]
pub(super) const MAX_IN_REGISTERS: usize = 64;

/// Holds one tree's values in registers, and picks from them for eight rows at a time.
/// There must be 16, 32 or 64 values.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
#[inline]
pub(super) fn add_by_permutes(codes: &Codes, values: &[f64], sums: &mut [[f64; 64]]) {
    use std::arch::x86_64::*;

    let eights = values.as_chunks::<8>().0;
    // SAFETY: the array is as long as the vector, and the load needs no alignment.
    let load = |eight: &[f64; 8]| unsafe { _mm512_loadu_pd(eight.as_ptr()) };
    let table = |index: usize| [load(&eights[2 * index]), load(&eights[2 * index + 1])];
    let pick = |[low, high]: [__m512d; 2], codes| _mm512_permutex2var_pd(low, codes, high);
    let by_bit = |codes, bit, a, b| _mm512_mask_blend_pd(_mm512_test_epi64_mask(codes, _mm512_set1_epi64(bit)), a, b);
    let of_two = |a, b, codes| by_bit(codes, 16, pick(a, codes), pick(b, codes));
    // A permute reads only the low bits of each lane, so the later rows' bytes above them do no harm.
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
                    // SAFETY: as for the load.
                    unsafe { _mm512_storeu_pd(sum.as_mut_ptr(), added) };
                }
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
