//! Tables over rows in the order of their predictions: the decisions at each threshold, and the lift of each bin.
//!
//! Rows with one prediction are never parted.

use gbm_base::numeric::math::key_of;
use rayon::prelude::*;

/// None has a NaN, a -0.0 or a weight of zero.
#[derive(Clone, Copy)]
pub struct Row {
    pub prediction: f64,
    /// For a label, 1 or 0.
    pub target: f64,
    pub weight: f64,
}

impl Row {
    /// Puts the highest prediction first, and ties in an order that depends only on their values.
    pub fn sort(rows: &mut [Self]) {
        rows.par_sort_unstable_by_key(|row| !key_of(row.prediction));
        for tied in rows.chunk_by_mut(|a, b| a.prediction == b.prediction).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|row| (row.target.to_bits(), row.weight.to_bits()));
        }
    }
}

fn ties(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    rows.chunk_by(|a, b| a.prediction == b.prediction)
}

/// The weights of the rows that are predicted at a threshold or above.
#[derive(Clone, Copy)]
pub struct Flagged {
    pub threshold: f64,
    pub positives: f64,
    pub negatives: f64,
}

/// Chooses among the thresholds of sorted rows, of which there is at least one.
pub struct Thresholds<'a> {
    rows: &'a [Row],
    /// At the lowest threshold, which flags every row.
    pub all: Flagged,
    count: usize,
    /// Of a false positive, and of a false negative.
    costs: [f64; 2],
}

const NONE: Flagged = Flagged { threshold: f64::INFINITY, positives: 0.0, negatives: 0.0 };

impl<'a> Thresholds<'a> {
    pub fn new(rows: &'a [Row], costs: [f64; 2]) -> Self {
        let empty = Self { rows, all: NONE, count: 0, costs };
        let (count, all) = empty.each().fold((0, NONE), |(count, _), at| (count + 1, at));
        Self { all, count, ..empty }
    }

    fn each(&self) -> impl Iterator<Item = Flagged> {
        ties(self.rows).scan(NONE, |at, tied| {
            at.threshold = tied[0].prediction;
            for row in tied {
                at.positives += row.weight * row.target;
                at.negatives += row.weight * (1.0 - row.target);
            }
            Some(*at)
        })
    }

    pub fn cost(&self, at: &Flagged) -> f64 {
        self.costs[0] * at.negatives + self.costs[1] * (self.all.positives - at.positives)
    }

    /// How far along the ROC curve a threshold is, from 0 to 1.
    fn progress(&self, at: &Flagged) -> f64 {
        let rates = [at.positives / self.all.positives, at.negatives / self.all.negatives];
        if rates.iter().any(|rate| rate.is_nan()) { rates[0].max(rates[1]) } else { rates[0].midpoint(rates[1]) }
    }

    /// At most `points`, the highest first, with the cheapest among them. That is infinite if it is cheaper to flag no row.
    pub fn choose(&self, points: usize) -> Vec<Flagged> {
        let (mut chosen, mut reached, mut cheapest) = (Vec::new(), 0, (f64::INFINITY, self.all));
        for at in self.each() {
            let step = (self.progress(&at) * points as f64) as usize;
            if self.count <= points || step > reached {
                chosen.push(at);
                reached = step;
            }
            if self.cost(&at) < cheapest.0 {
                cheapest = (self.cost(&at), at);
            }
        }
        let cheapest = if self.cost(&NONE) < cheapest.0 { NONE } else { cheapest.1 };
        let place = chosen.partition_point(|at| at.threshold > cheapest.threshold);
        if chosen.get(place).is_none_or(|at| at.threshold != cheapest.threshold) {
            chosen.insert(place, cheapest);
            if chosen.len() > points {
                // The lowest threshold ends the curves, so another neighbour goes if there is one.
                chosen.remove(if place > 0 && place + 2 >= chosen.len() { place - 1 } else { place + 1 });
            }
        }
        chosen
    }
}

/// Weighted sums over the rows of one bin.
#[derive(Clone, Copy, Default)]
pub struct Bin {
    pub rows: usize,
    pub weight: f64,
    pub prediction: f64,
    pub target: f64,
}

/// Cuts sorted rows into bins of about equal weight, the highest predictions first. None is empty.
///
/// The edges are the quantiles of the predictions, and a prediction that lies on one is in the lower bin.
pub fn bins(rows: &[Row], count: usize) -> Vec<Bin> {
    let (total, least) =
        rows.iter().fold((0.0, f64::MAX), |(sum, least), row| (sum + row.weight, least.min(row.weight)));
    let (mut bins, mut through) = (vec![Bin::default(); count], 0.0);
    for tied in ties(rows) {
        tied.iter().for_each(|row| through += row.weight);
        // As with n rows the quantiles divide n - 1 gaps. The margin keeps equal weights from rounding past an edge.
        let edges_below = (count as f64 * (total - through) / (total - least) - 1e-9) as usize;
        let bin = &mut bins[edges_below.min(count - 1)];
        bin.rows += tied.len();
        for row in tied {
            bin.weight += row.weight;
            bin.prediction += row.weight * row.prediction;
            bin.target += row.weight * row.target;
        }
    }
    bins.into_iter().rev().filter(|bin| bin.rows > 0).collect()
}
