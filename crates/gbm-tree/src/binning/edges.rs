//! Chooses a number's bin edges from the sketch of its values. Edges fall midway between values.

use serde::{Deserialize, Serialize};

use super::sketch::{Run, ValueSketch};

/// Where a number's bins end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edges {
    /// In ascending order, and one fewer than the bins.
    pub edges: Vec<f64>,
    /// The value in each bin, if each holds just one; otherwise empty.
    pub(super) values: Vec<f64>,
}

impl Edges {
    /// At most `max_bins` bins.
    pub(super) fn choose(sketch: &ValueSketch, max_bins: usize) -> Self {
        let runs = sketch.runs();
        let present: usize = runs.iter().map(|run| run.count).sum();
        let (cuts, values) = match sketch.distinct() {
            Some(count) if count <= max_bins => ((1..count).collect(), runs.iter().map(|run| run.values.low).collect()),
            // A bin of fewer than three rows costs time and tells little.
            _ => (cuts(&runs, present, max_bins.min(present.div_ceil(3)).max(2)), Vec::new()),
        };
        let edges = cuts.into_iter().map(|cut| between(runs[cut - 1].values.high, runs[cut].values.low)).collect();
        Self { edges, values }
    }

    /// A typical value of each bin. Those of the outer bins are as far from their edges as their neighbours' are.
    pub fn centres(&self) -> Vec<f64> {
        let edges = &self.edges;
        let (Some(first), Some(last), true) = (edges.first(), edges.last(), self.values.is_empty()) else {
            return if self.values.is_empty() { vec![0.0] } else { self.values.clone() };
        };
        let inner: Vec<f64> = edges.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect();
        let low = inner.first().map_or(first.next_down(), |next| first - (next - first));
        let high = inner.last().map_or(last.next_up(), |next| last + (last - next));
        [&[low], &inner[..], &[high]].concat()
    }

    /// The threshold for a leaf that has rows in bin `first` and then none up to bin `last`: the middle of that gap.
    /// Also the last bin whose rows are at most that.
    pub fn threshold(&self, first: usize, last: usize) -> (f64, usize) {
        let Self { edges, values } = self;
        if last == edges.len() {
            return (f64::INFINITY, last);
        }
        if !values.is_empty() {
            let middle = between(values[first], values[last + 1]);
            return (middle, first + values[first + 1..=last].partition_point(|&value| value <= middle));
        }
        // A bin of several values cannot be parted, so the nearest edge must do.
        let middle = edges[first].midpoint(edges[last]);
        let above = first + edges[first..last].partition_point(|&edge| edge < middle);
        let bin = above - usize::from(above > first && middle - edges[above - 1] <= edges[above] - middle);
        (edges[bin], bin)
    }
}

/// A number that is at least `low` and below `high`. An infinity takes all that lies beyond the finite values.
pub(super) fn between(low: f64, high: f64) -> f64 {
    let middle = if low == f64::NEG_INFINITY { high.next_down() } else { low.midpoint(high) };
    (if middle < high { middle } else { low }) + 0.0
}

/// The runs that begin each bin but the first. Bins get equal mass, and a run with more than that gets its own.
///
/// Mass is mostly rows, and partly width, so that a sparse tail is not left in a single bin. Far from the median, width
/// is measured on a log scale: otherwise the last few values of a heavy tail would have all of it.
fn cuts(runs: &[Run], rows: usize, bins: usize) -> Vec<usize> {
    const WIDTH_SHARE: f64 = 0.25;
    let finite = |x: f64| if x.is_finite() { x } else { 0.0 };
    let quantile = |tenths: usize| {
        let mut below = 0;
        let has_passed = |run: &&Run| {
            below += run.count;
            10 * below > tenths * rows
        };
        runs.iter().find(has_passed).map_or(0.0, |run| finite(run.values.high))
    };
    // Where one value fills the middle, there is no spread to go by, and its neighbours' distance must do.
    let ([low, median, high], next) = ([1, 5, 9].map(quantile), |run: &Run| finite(run.values.high));
    let nearest =
        || runs.iter().map(|run| (next(run) - median).abs()).filter(|&gap| gap > 0.0).fold(f64::MAX, f64::min);
    let spread = if high > low { high - low } else { nearest() };
    let gap = |index: usize| {
        let (from, to) = (runs[index.saturating_sub(1)].values.high, runs[index].values.high);
        finite((to - from) / (spread + (from.midpoint(to) - median).abs()))
    };
    let gaps: Vec<f64> = (0..runs.len()).map(gap).collect();
    let span: f64 = gaps.iter().sum();
    // No bin need have fewer than three rows.
    let most = (rows as f64 / bins as f64 / 3.0).max(1.0);
    let mass = |(gap, run): (&f64, &Run)| {
        let count = run.count as f64;
        count + (WIDTH_SHARE * rows as f64 * finite(gap / span)).min(most * count)
    };
    let masses: Vec<f64> = gaps.iter().zip(runs).map(mass).collect();
    // The share of each bin, once the runs above it have had a bin each.
    let mut share = masses.iter().sum::<f64>() / bins as f64;
    let mut known = 0;
    for _ in 0..8 {
        let heavy = masses.iter().filter(|&&mass| mass > share).count();
        if std::mem::replace(&mut known, heavy) == heavy {
            break;
        }
        share = masses.iter().filter(|&&mass| mass <= share).sum::<f64>() / bins.saturating_sub(heavy).max(1) as f64;
    }
    let (mut cuts, mut before, mut last_bin) = (Vec::new(), 0.0, 0);
    for (index, mass) in masses.iter().map(|mass| (mass / share).min(1.0)).enumerate() {
        let bin = ((before + mass / 2.0) as usize).min(bins - 1);
        if bin > last_bin && index > 0 {
            cuts.push(index);
        }
        (before, last_bin) = (before + mass, bin);
    }
    cuts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edges_of(values: &[f64], max_bins: usize) -> Vec<f64> {
        Edges::choose(&crate::binning::sketch::tests::sketch(values, max_bins), max_bins).edges
    }

    #[test]
    fn few_values_are_parted_at_their_midpoints_however_they_are_spread() {
        let mut distinct: Vec<f64> = (0..200).map(|step| 1.0 + f64::from(step) * 1e-13).collect();
        distinct.extend((1..56).map(|step| 10f64.powi(5 * step)));
        let values: Vec<f64> = distinct.iter().copied().chain([f64::NAN]).cycle().take(50_000).collect();
        let midpoints: Vec<f64> = distinct.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect();
        assert_eq!(edges_of(&values, 255), midpoints);
    }

    #[test]
    fn many_values_are_spread_evenly_in_any_order() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut values: Vec<f64> = (0..60_000).map(|_| (random.f64() * 40.0).exp()).collect();
        values.extend([0.0; 40_000].into_iter().chain([f64::INFINITY, f64::NEG_INFINITY]));
        let edges = edges_of(&values, 255);
        random.shuffle(&mut values);
        assert_eq!(edges, edges_of(&values, 255));
        let mut counts = vec![0; edges.len() + 1];
        values.iter().filter(|&&x| x != 0.0).for_each(|x| counts[edges.partition_point(|edge| edge < x)] += 1);
        assert!((245..255).contains(&edges.len()) && counts.iter().all(|&count| count < 500), "{counts:?}");
    }

    #[test]
    fn a_tight_cluster_far_from_zero_gets_its_share_of_the_bins() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut draw = |row| if row % 2 == 0 { 1.7e9 + random.f64() } else { (random.f64() * 15.0).exp() };
        let values: Vec<f64> = (0..100_000).map(&mut draw).collect();
        let edges = edges_of(&values, 255);
        let mut counts = vec![0; edges.len() + 1];
        values.iter().for_each(|x| counts[edges.partition_point(|edge| edge < x)] += 1);
        assert!(edges.len() > 245 && counts.iter().all(|&count| count < 1_000), "{counts:?}");
    }
}
