//! Harrell's concordance index, computed in `O(n log n)` time.

use gbm_base::data::survival;
use gbm_base::numeric::math::to_sort_key;
use rayon::prelude::*;

use super::MetricRows;
use super::rows::MIN_ROWS_PER_TASK;

/// One row. The derived order puts the latest time first, and at each time the censored rows before the events.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    descending_time_key: u64,
    is_event: bool,
    /// At first the sort key of the prediction, and later its rank among the distinct predictions.
    risk: u64,
    weight_bits: u64,
}

/// Returns the fraction of comparable pairs in which the row with the earlier event has the higher prediction.
///
/// A pair is comparable if one row's event is known to come first. An event comes before a row that is censored at the
/// same time. Tied predictions count half, and the weight of a pair is the product of its rows' weights.
pub(super) fn concordance(rows: &MetricRows) -> f64 {
    let subject = |row: usize| {
        let (time, is_event) = survival::decode_target(rows.target[row]);
        Subject {
            descending_time_key: !to_sort_key(time),
            is_event,
            risk: to_sort_key(rows.predictions_of(row)[0] + 0.0),
            weight_bits: rows.weight_of(row).to_bits(),
        }
    };
    let mut subjects: Vec<_> = (0..rows.target.len()).map(subject).collect();
    let mut risks: Vec<u64> = subjects.iter().map(|subject| subject.risk).collect();
    subjects.par_sort_unstable();
    risks.par_sort_unstable();
    risks.dedup();
    subjects
        .par_iter_mut()
        .with_min_len(MIN_ROWS_PER_TASK)
        .for_each(|subject| subject.risk = risks.partition_point(|&risk| risk < subject.risk) as u64);

    // The loop goes back in time, so the rows that it has passed are those that outlast the current ones.
    let mut survivors = WeightsByRank::new(risks.len());
    let (mut concordant_weight, mut comparable_weight) = (0.0, 0.0);
    for tied in subjects.chunk_by(|a, b| a.descending_time_key == b.descending_time_key && a.is_event == b.is_event) {
        for event in tied.iter().filter(|subject| subject.is_event) {
            let (rank, weight) = (event.risk as usize, f64::from_bits(event.weight_bits));
            concordant_weight += weight * (survivors.sum_below(rank) + survivors.at_rank[rank] / 2.0);
            comparable_weight += weight * survivors.total;
        }
        for subject in tied {
            survivors.add(subject.risk as usize, f64::from_bits(subject.weight_bits));
        }
    }
    concordant_weight / comparable_weight
}

/// The total weight at each rank, with a Fenwick tree for sums over the lower ranks.
struct WeightsByRank {
    fenwick_tree: Vec<f64>,
    at_rank: Vec<f64>,
    total: f64,
}

impl WeightsByRank {
    fn new(n_ranks: usize) -> Self {
        Self { fenwick_tree: vec![0.0; n_ranks + 1], at_rank: vec![0.0; n_ranks], total: 0.0 }
    }

    fn add(&mut self, rank: usize, weight: f64) {
        self.at_rank[rank] += weight;
        self.total += weight;
        let mut node = rank + 1;
        while node < self.fenwick_tree.len() {
            self.fenwick_tree[node] += weight;
            node += node & node.wrapping_neg();
        }
    }

    fn sum_below(&self, rank: usize) -> f64 {
        let nodes = std::iter::successors(Some(rank), |&node| (node > 0).then(|| node & (node - 1)));
        nodes.map(|node| self.fenwick_tree[node]).sum()
    }
}
