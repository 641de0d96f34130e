//! Finds sixteen bins at a time, in a search tree of single-precision edges that AVX-512 holds in registers.
//!
//! Edges are rounded down and values up, so a value passes every edge below it. It passes another only if both lie
//! between the same two single-precision numbers. Those few values are looked up again exactly.

use std::arch::x86_64::*;

use crate::numeric::simd::avx512::{load, store};

#[derive(Debug)]
pub(super) struct Tree {
    /// The root is at 1, and the children of `i` are at `2i` and `2i + 1`. Infinities fill the spare places.
    keys: Vec<[f32; 16]>,
    edges: usize,
}

impl Tree {
    /// `None` if there are more edges than registers hold.
    pub fn new(edges: &[f64]) -> Option<Self> {
        let size = Some((edges.len() + 1).next_power_of_two().max(32)).filter(|&size| size <= 256)?;
        let mut keys = vec![[f32::INFINITY; 16]; size / 16];
        for (rank, &edge) in (1_usize..).zip(edges) {
            let (near, place) = (edge as f32, (size + rank) >> (rank.trailing_zeros() + 1));
            keys.as_flattened_mut()[place] = if f64::from(near) > edge { near.next_down() } else { near };
        }
        Some(Self { keys, edges: edges.len() })
    }

    /// Writes the bin of each value, asking `exact` for those in doubt.
    #[target_feature(enable = "avx512f,avx512dq")]
    pub fn fill(&self, values: &[f64], bins: &mut [u32], exact: &dyn Fn(f64) -> u32) {
        match self.keys.len() {
            2 => self.fill_with::<5>(values, bins, exact),
            4 => self.fill_with::<6>(values, bins, exact),
            8 => self.fill_with::<7>(values, bins, exact),
            _ => self.fill_with::<8>(values, bins, exact),
        }
    }

    #[target_feature(enable = "avx512f,avx512dq")]
    fn fill_with<const LEVELS: usize>(&self, values: &[f64], bins: &mut [u32], exact: &dyn Fn(f64) -> u32) {
        let mut keys = [_mm512_setzero_ps(); 16];
        keys.iter_mut()
            .zip(&self.keys[..1 << (LEVELS - 4)])
            .for_each(|(key, own)| *key = _mm512_castsi512_ps(load(own)));
        let ((sixteens, rest), (outs, out_rest)) = (values.as_chunks::<16>(), bins.as_chunks_mut::<16>());
        let (mut last, mut last_out) = ([f64::NAN; 16], [0; 16]);
        last[..rest.len()].copy_from_slice(rest);
        let padded = (!rest.is_empty()).then_some((&last, &mut last_out));
        for (values, out) in sixteens.iter().zip(outs).chain(padded) {
            let (found, mut doubts) = search::<LEVELS>(&keys, values, self.edges as i32 + 1);
            *out = found;
            while doubts != 0 {
                let lane = doubts.trailing_zeros() as usize;
                out[lane] = exact(values[lane]);
                doubts &= doubts - 1;
            }
        }
        out_rest.copy_from_slice(&last_out[..rest.len()]);
    }
}

/// The bins, and a bit for each that may be too high.
#[target_feature(enable = "avx512f,avx512dq")]
#[inline]
fn search<const LEVELS: usize>(keys: &[__m512; 16], values: &[f64; 16], missing: i32) -> ([u32; 16], u16) {
    let halves = values.as_chunks::<8>().0;
    macro_rules! rounded {
        ($towards:ident) => {{
            let narrow =
                |half| _mm512_cvt_roundpd_ps::<{ $towards | _MM_FROUND_NO_EXC }>(_mm512_castsi512_pd(load(half)));
            _mm512_insertf32x8::<1>(_mm512_castps256_ps512(narrow(&halves[0])), narrow(&halves[1]))
        }};
    }
    let (up, down, one) = (rounded!(_MM_FROUND_TO_POS_INF), rounded!(_MM_FROUND_TO_NEG_INF), _mm512_set1_epi32(1));
    let (mut place, mut passed) = (one, _mm512_set1_ps(f32::NAN));
    for level in 0..LEVELS {
        let pick = |first: usize| _mm512_permutex2var_ps(keys[first], place, keys[first + 1]);
        let by_bit = |bit, a, b| _mm512_mask_blend_ps(_mm512_test_epi32_mask(place, _mm512_set1_epi32(bit)), a, b);
        let edge = match level {
            ..5 => _mm512_permutexvar_ps(place, keys[level / 4]),
            5 => pick(2),
            6 => by_bit(32, pick(4), pick(6)),
            _ => by_bit(64, by_bit(32, pick(8), pick(10)), by_bit(32, pick(12), pick(14))),
        };
        let (above, left) = (_mm512_cmp_ps_mask::<_CMP_GT_OQ>(up, edge), _mm512_add_epi32(place, place));
        (place, passed) = (_mm512_mask_or_epi32(left, above, left, one), _mm512_mask_mov_ps(passed, above, edge));
    }
    let known = _mm512_cmp_ps_mask::<_CMP_ORD_Q>(up, up);
    let bins = _mm512_mask_sub_epi32(_mm512_set1_epi32(missing), known, place, _mm512_set1_epi32(1 << LEVELS));
    (store(bins), _mm512_cmp_ps_mask::<_CMP_LE_OQ>(down, passed))
}
