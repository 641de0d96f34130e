//! Finds the bins of sixteen values at a time, with a binary search tree of `f32` edges in AVX-512 registers.
//!
//! Edges are rounded down to `f32` and values are rounded up, so a value always compares above the edges that are
//! truly below it. It wrongly compares above another edge only if both lie between the same two adjacent `f32`
//! numbers. The search reports those few values as uncertain, and they are looked up again exactly.

use std::arch::x86_64::*;

use crate::numeric::simd::avx512::{load, store};

/// The number of `f32` values in one register.
const LANES: usize = 16;
/// The tree fills from two to sixteen registers.
const MIN_NODES: usize = 2 * LANES;
const MAX_NODES: usize = 16 * LANES;

#[derive(Debug)]
pub(super) struct SearchTree {
    /// The edge at each node, one register per array. The root is node 1, and the children of node `i` are `2i` and
    /// `2i + 1`. Unused nodes hold infinity.
    nodes: Vec<[f32; LANES]>,
    edge_count: usize,
}

impl SearchTree {
    /// Builds the tree. Returns `None` if the edges do not fit in the registers.
    pub fn build(edges: &[f64]) -> Option<Self> {
        let node_count = (edges.len() + 1).next_power_of_two().max(MIN_NODES);
        if node_count > MAX_NODES {
            return None;
        }
        let mut nodes = vec![[f32::INFINITY; LANES]; node_count / LANES];
        for (rank, &edge) in (1_usize..).zip(edges) {
            // This is the node that an in-order traversal visits at position `rank`.
            let node = (node_count + rank) >> (rank.trailing_zeros() + 1);
            let nearest = edge as f32;
            nodes.as_flattened_mut()[node] = if f64::from(nearest) > edge { nearest.next_down() } else { nearest };
        }
        Some(Self { nodes, edge_count: edges.len() })
    }

    /// Writes the bin of each value to `bins`. It calls `exact_bin` for the values whose bin is uncertain.
    #[target_feature(enable = "avx512f,avx512dq")]
    pub fn fill(&self, values: &[f64], bins: &mut [u32], exact_bin: &dyn Fn(f64) -> u32) {
        match self.nodes.len() {
            2 => self.fill_with::<5>(values, bins, exact_bin),
            4 => self.fill_with::<6>(values, bins, exact_bin),
            8 => self.fill_with::<7>(values, bins, exact_bin),
            _ => self.fill_with::<8>(values, bins, exact_bin),
        }
    }

    #[target_feature(enable = "avx512f,avx512dq")]
    fn fill_with<const LEVELS: usize>(&self, values: &[f64], bins: &mut [u32], exact_bin: &dyn Fn(f64) -> u32) {
        let mut registers = [_mm512_setzero_ps(); MAX_NODES / LANES];
        registers
            .iter_mut()
            .zip(&self.nodes[..(1 << LEVELS) / LANES])
            .for_each(|(register, nodes)| *register = _mm512_castsi512_ps(load(nodes)));
        let (value_chunks, tail_values) = values.as_chunks::<LANES>();
        let (bin_chunks, tail_bins) = bins.as_chunks_mut::<LANES>();
        let (mut padded_values, mut padded_bins) = ([f64::NAN; LANES], [0; LANES]);
        padded_values[..tail_values.len()].copy_from_slice(tail_values);
        let padded_tail = (!tail_values.is_empty()).then_some((&padded_values, &mut padded_bins));
        for (values, out) in value_chunks.iter().zip(bin_chunks).chain(padded_tail) {
            let (bins, mut uncertain_lanes) = search::<LEVELS>(&registers, values, self.edge_count as i32 + 1);
            *out = bins;
            while uncertain_lanes != 0 {
                let lane = uncertain_lanes.trailing_zeros() as usize;
                out[lane] = exact_bin(values[lane]);
                uncertain_lanes &= uncertain_lanes - 1;
            }
        }
        tail_bins.copy_from_slice(&padded_bins[..tail_values.len()]);
    }
}

/// Returns the bin of each value, and a mask of the lanes whose bin may be too high.
#[target_feature(enable = "avx512f,avx512dq")]
#[inline]
fn search<const LEVELS: usize>(
    registers: &[__m512; MAX_NODES / LANES],
    values: &[f64; LANES],
    nan_bin: i32,
) -> ([u32; LANES], u16) {
    let halves = values.as_chunks::<8>().0;
    macro_rules! rounded {
        ($towards:ident) => {{
            let narrow =
                |half| _mm512_cvt_roundpd_ps::<{ $towards | _MM_FROUND_NO_EXC }>(_mm512_castsi512_pd(load(half)));
            _mm512_insertf32x8::<1>(_mm512_castps256_ps512(narrow(&halves[0])), narrow(&halves[1]))
        }};
    }
    let (rounded_up, rounded_down) = (rounded!(_MM_FROUND_TO_POS_INF), rounded!(_MM_FROUND_TO_NEG_INF));
    let one = _mm512_set1_epi32(1);
    // Each lane tracks its current node, and the highest edge that its value has compared above.
    let (mut node, mut edge_below) = (one, _mm512_set1_ps(f32::NAN));
    for level in 0..LEVELS {
        // One permutation reads from at most two registers. Deeper levels choose among pairs by the node's high bits.
        let from_pair = |first: usize| _mm512_permutex2var_ps(registers[first], node, registers[first + 1]);
        let by_bit = |bit, a, b| _mm512_mask_blend_ps(_mm512_test_epi32_mask(node, _mm512_set1_epi32(bit)), a, b);
        let edge = match level {
            ..5 => _mm512_permutexvar_ps(node, registers[level / 4]),
            5 => from_pair(2),
            6 => by_bit(32, from_pair(4), from_pair(6)),
            _ => by_bit(64, by_bit(32, from_pair(8), from_pair(10)), by_bit(32, from_pair(12), from_pair(14))),
        };
        let is_above = _mm512_cmp_ps_mask::<_CMP_GT_OQ>(rounded_up, edge);
        let left_child = _mm512_add_epi32(node, node);
        node = _mm512_mask_or_epi32(left_child, is_above, left_child, one);
        edge_below = _mm512_mask_mov_ps(edge_below, is_above, edge);
    }
    let is_number = _mm512_cmp_ps_mask::<_CMP_ORD_Q>(rounded_up, rounded_up);
    let bins = _mm512_mask_sub_epi32(_mm512_set1_epi32(nan_bin), is_number, node, _mm512_set1_epi32(1 << LEVELS));
    (store(bins), _mm512_cmp_ps_mask::<_CMP_LE_OQ>(rounded_down, edge_below))
}
