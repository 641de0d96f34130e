//! Harrell's concordance, in `n log n` steps.

use gbm_base::data::survival;
use gbm_base::numeric::math::key_of;
use rayon::prelude::*;

use super::Scored;

/// Of the pairs in which one row's event is known to come first, the share where that row has the higher prediction.
///
/// An event comes before a row that is still waiting at the same time. Tied predictions count half, and a pair weighs
/// the product of its weights.
pub(super) fn concordance(scored: &Scored) -> f64 {
    let row = |row: usize| {
        let (time, is_event) = survival::parts(scored.target[row]);
        (!key_of(time), is_event, key_of(scored.row(row)[0] + 0.0), scored.weight_of(row).to_bits())
    };
    let mut rows: Vec<_> = (0..scored.target.len()).map(row).collect();
    let mut risks: Vec<u64> = rows.iter().map(|row| row.2).collect();
    rows.par_sort_unstable();
    risks.par_sort_unstable();
    risks.dedup();
    rows.par_iter_mut()
        .with_min_len(1 << 14)
        .for_each(|row| row.2 = risks.partition_point(|&risk| risk < row.2) as u64);

    // The rows that outlast the present ones, by the rank of their prediction: a Fenwick tree, and the plain weights.
    let (mut tree, mut at_rank) = (vec![0.0; risks.len() + 1], vec![0.0; risks.len()]);
    let (mut later, mut agreeing, mut pairs) = (0.0, 0.0, 0.0);
    for tied in rows.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        for &(.., rank, weight) in tied.iter().filter(|row| row.1) {
            let nodes = std::iter::successors(Some(rank as usize), |&node| (node > 0).then(|| node & (node - 1)));
            let lower: f64 = nodes.map(|node| tree[node]).sum();
            agreeing += f64::from_bits(weight) * (lower + at_rank[rank as usize] / 2.0);
            pairs += f64::from_bits(weight) * later;
        }
        for &(.., rank, weight) in tied {
            let (weight, mut node) = (f64::from_bits(weight), rank as usize + 1);
            at_rank[rank as usize] += weight;
            later += weight;
            while node < tree.len() {
                tree[node] += weight;
                node += node & node.wrapping_neg();
            }
        }
    }
    agreeing / pairs
}
