//! Chooses a numeric feature's bin edges from the sketch of its values. An edge lies midway between two values.

use serde::{Deserialize, Serialize};

use super::sketch::{Run, ValueSketch};

/// A bin of fewer rows than this costs time and tells little.
const MIN_ROWS_PER_BIN: usize = 3;
/// The total mass that width adds to the runs in [`choose_cuts`], as a fraction of the rows.
const WIDTH_FRACTION: f64 = 0.25;

/// The boundaries between a numeric feature's bins. A value equal to an edge belongs to the bin below that edge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edges {
    /// In ascending order. There is one fewer than there are bins of values that are not missing.
    pub edges: Vec<f64>,
    /// The value in each bin, if every bin holds a single distinct value. Otherwise empty.
    pub(super) values: Vec<f64>,
}

impl Edges {
    /// Chooses the edges of at most `max_bins` bins.
    pub(super) fn choose(sketch: &ValueSketch, max_bins: usize) -> Self {
        let runs = sketch.runs();
        let present: usize = runs.iter().map(|run| run.count).sum();
        let (cuts, values) = match sketch.exact_distinct() {
            Some(count) if count <= max_bins => ((1..count).collect(), runs.iter().map(|run| run.values.min).collect()),
            _ => {
                let bins = max_bins.min(present.div_ceil(MIN_ROWS_PER_BIN)).max(2);
                (choose_cuts(&runs, present, bins), Vec::new())
            }
        };
        let edges = cuts.into_iter().map(|cut| between(runs[cut - 1].values.max, runs[cut].values.min)).collect();
        Self { edges, values }
    }

    /// Returns a typical value for each bin. The first and last bins are unbounded, so each of their centres mirrors
    /// the neighbouring centre across the edge between them.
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

    /// Returns the threshold of a split, and the last bin that goes left. The leaf has rows in the bin `first`, and
    /// none in the following bins up to and including `last`. The threshold is the middle of that gap.
    pub fn threshold(&self, first: usize, last: usize) -> (f64, usize) {
        let Self { edges, values } = self;
        if last == edges.len() {
            return (f64::INFINITY, last);
        }
        if !values.is_empty() {
            let middle = between(values[first], values[last + 1]);
            return (middle, first + values[first + 1..=last].partition_point(|&value| value <= middle));
        }
        // A bin of several values cannot be divided, so the threshold is the edge nearest to the middle.
        let middle = edges[first].midpoint(edges[last]);
        let above = first + edges[first..last].partition_point(|&edge| edge < middle);
        let is_lower_edge_nearer = above > first && middle - edges[above - 1] <= edges[above] - middle;
        let bin = above - usize::from(is_lower_edge_nearer);
        (edges[bin], bin)
    }
}

/// Returns a number that is at least `low` and below `high`: their midpoint, where there is one. If `low` or `high` is
/// infinite, the result lies right beside the finite one.
pub(super) fn between(low: f64, high: f64) -> f64 {
    let middle = if low == f64::NEG_INFINITY { high.next_down() } else { low.midpoint(high) };
    // Adding zero turns a negative zero into a positive one.
    (if middle < high { middle } else { low }) + 0.0
}

/// Returns the index of the first run of each bin except the first bin.
///
/// Bins get equal [mass](run_masses), and a run with more than one bin's mass gets a bin to itself.
fn choose_cuts(runs: &[Run], rows: usize, bins: usize) -> Vec<usize> {
    let masses = run_masses(runs, rows, bins);
    let bin_mass = mass_per_bin(&masses, bins);
    let (mut cuts, mut bins_before, mut last_bin) = (Vec::new(), 0.0, 0);
    for (index, size_in_bins) in masses.iter().map(|mass| (mass / bin_mass).min(1.0)).enumerate() {
        // A run belongs to the bin that holds its middle.
        let bin = ((bins_before + size_in_bins / 2.0) as usize).min(bins - 1);
        if bin > last_bin && index > 0 {
            cuts.push(index);
        }
        (bins_before, last_bin) = (bins_before + size_in_bins, bin);
    }
    cuts
}

/// Returns each run's mass: its rows, plus a bonus for its width, so that a sparse tail is not left in a single bin.
///
/// A run's width is its distance from the previous run. Far from the median, width is measured on a log scale.
/// Otherwise the last few values of a heavy tail would get the whole bonus.
fn run_masses(runs: &[Run], rows: usize, bins: usize) -> Vec<f64> {
    let finite_or_zero = |x: f64| if x.is_finite() { x } else { 0.0 };
    let run_end = |run: &Run| finite_or_zero(run.values.max);
    let decile = |tenths: usize| {
        let mut rows_so_far = 0;
        let has_passed = |run: &&Run| {
            rows_so_far += run.count;
            10 * rows_so_far > tenths * rows
        };
        runs.iter().find(has_passed).map_or(0.0, run_end)
    };
    let [low, median, high] = [1, 5, 9].map(decile);
    let spread = if high > low {
        high - low
    } else {
        // One value fills the middle of the distribution, so use the distance from it to the nearest other value.
        runs.iter().map(|run| (run_end(run) - median).abs()).filter(|&gap| gap > 0.0).fold(f64::MAX, f64::min)
    };
    let width = |index: usize| {
        let (from, to) = (runs[index.saturating_sub(1)].values.max, runs[index].values.max);
        finite_or_zero((to - from) / (spread + (from.midpoint(to) - median).abs()))
    };
    let widths: Vec<f64> = (0..runs.len()).map(width).collect();
    let total_width: f64 = widths.iter().sum();
    // The bonus is capped, so that it does not aim for bins of fewer than `MIN_ROWS_PER_BIN` rows.
    let max_bonus_per_row = (rows as f64 / bins as f64 / MIN_ROWS_PER_BIN as f64).max(1.0);
    let mass = |(width, run): (&f64, &Run)| {
        let count = run.count as f64;
        let bonus = WIDTH_FRACTION * rows as f64 * finite_or_zero(width / total_width);
        count + bonus.min(max_bonus_per_row * count)
    };
    widths.iter().zip(runs).map(mass).collect()
}

/// Returns the mass of an ordinary bin, once every run that is heavier than that has taken one bin.
fn mass_per_bin(masses: &[f64], bins: usize) -> f64 {
    const MAX_ITERATIONS: usize = 8;
    let mut bin_mass = masses.iter().sum::<f64>() / bins as f64;
    let mut previous_heavy_runs = 0;
    for _ in 0..MAX_ITERATIONS {
        let heavy_runs = masses.iter().filter(|&&mass| mass > bin_mass).count();
        if heavy_runs == previous_heavy_runs {
            break;
        }
        previous_heavy_runs = heavy_runs;
        let light_mass: f64 = masses.iter().filter(|&&mass| mass <= bin_mass).sum();
        bin_mass = light_mass / bins.saturating_sub(heavy_runs).max(1) as f64;
    }
    bin_mass
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edges_of(values: &[f64], max_bins: usize) -> Vec<f64> {
        Edges::choose(&ValueSketch::from_values(values, max_bins), max_bins).edges
    }

    #[test]
    fn few_distinct_values_get_edges_at_their_midpoints() {
        let mut distinct: Vec<f64> = (0..200).map(|step| 1.0 + f64::from(step) * 1e-13).collect();
        distinct.extend((1..56).map(|step| 10f64.powi(5 * step)));
        let values: Vec<f64> = distinct.iter().copied().chain([f64::NAN]).cycle().take(50_000).collect();
        let midpoints: Vec<f64> = distinct.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect();
        assert_eq!(edges_of(&values, 255), midpoints);
    }

    #[test]
    fn many_distinct_values_fill_the_bins_evenly_in_any_order() {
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
    fn a_tight_cluster_far_from_zero_gets_enough_bins() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut draw = |row| if row % 2 == 0 { 1.7e9 + random.f64() } else { (random.f64() * 15.0).exp() };
        let values: Vec<f64> = (0..100_000).map(&mut draw).collect();
        let edges = edges_of(&values, 255);
        let mut counts = vec![0; edges.len() + 1];
        values.iter().for_each(|x| counts[edges.partition_point(|edge| edge < x)] += 1);
        assert!(edges.len() > 245 && counts.iter().all(|&count| count < 1_000), "{counts:?}");
    }
}
