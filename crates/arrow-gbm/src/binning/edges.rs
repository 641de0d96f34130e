//! Chooses a number's bin edges from all its values, without sampling, so that row order changes nothing.
//!
//! Values are counted in narrow cells, and crowded cells are divided again. Edges fall midway between values.

use rayon::prelude::*;

use super::column::BLOCK;
use crate::numeric::math::round;
use crate::numeric::simd::dispatch;

/// Writes the values of the rows from the given one on.
pub(super) type Fill<'a> = &'a (dyn Fn(usize, &mut [f64]) + Sync);

/// This many values are sorted rather than counted.
const FEW: usize = 2048;
const TASK_ROWS: usize = 1 << 19;

/// Neighbouring values, which no edge will part.
#[derive(Clone, Copy, Debug)]
struct Run {
    low: f64,
    high: f64,
    count: usize,
}

impl Run {
    const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, count: 0 };

    /// NaN changes only the count.
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.low = if other.low < self.low { other.low } else { self.low };
        self.high = if other.high > self.high { other.high } else { self.high };
        self.count += other.count;
    }

    #[inline(always)]
    fn of(value: f64) -> Self {
        Self { low: value, high: value, count: 1 }
    }
}

/// Where a number's bins end.
#[derive(Debug)]
pub(crate) struct Edges {
    /// In ascending order, and one fewer than the bins.
    pub edges: Vec<f64>,
    /// The value in each bin, if each holds just one; otherwise empty.
    pub(super) values: Vec<f64>,
}

impl Edges {
    /// At most `max_bins` bins, and whether any value is missing.
    pub(super) fn choose(rows: usize, fill: Fill, max_bins: usize) -> (Self, bool) {
        let runs = runs(rows, fill, max_bins, rows.div_ceil(4 * max_bins), 0);
        let present: usize = runs.iter().map(|run| run.count).sum();
        let (cuts, values) = match runs.len() {
            count if count <= max_bins => ((1..count).collect(), runs.iter().map(|run| run.low).collect()),
            // A bin of fewer than three rows costs time and tells little.
            _ => (cuts(&runs, present, max_bins.min(present.div_ceil(3)).max(2)), Vec::new()),
        };
        let edges = cuts.into_iter().map(|cut| between(runs[cut - 1].high, runs[cut].low)).collect();
        (Self { edges, values }, present < rows)
    }

    /// The threshold for a leaf that has rows in bin `first` and then none up to bin `last`: the middle of that gap.
    /// Also the last bin whose fitted rows are at most that.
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
fn between(low: f64, high: f64) -> f64 {
    let middle = if low == f64::NEG_INFINITY { high.next_down() } else { low.midpoint(high) };
    (if middle < high { middle } else { low }) + 0.0
}

/// Folds the values in parallel, a block at a time.
fn fold<T: Send>(
    rows: usize,
    fill: Fill,
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, &[f64]) + Sync,
    merge: impl Fn(T, T) -> T + Sync + Send,
) -> T {
    let task = |task: usize| {
        let (mut state, mut block, end) = (start(), [0.0; BLOCK], rows.min((task + 1) * TASK_ROWS));
        for first in (task * TASK_ROWS..end).step_by(BLOCK) {
            let block = &mut block[..(end - first).min(BLOCK)];
            fill(first, block);
            add(&mut state, block);
        }
        state
    };
    (0..rows.div_ceil(TASK_ROWS)).into_par_iter().map(task).reduce_with(merge).unwrap_or_else(start)
}

/// The values as ascending runs. A run of several values has at most `crowd` rows, and there are such runs only
/// if there are more than `max_bins` in all.
fn runs(rows: usize, fill: Fill, max_bins: usize, crowd: usize, depth: usize) -> Vec<Run> {
    if rows <= FEW || depth > 4 {
        let mut values = vec![0.0; rows];
        fill(0, &mut values);
        let mut keys: Vec<i64> = values.into_iter().filter(|value| !value.is_nan()).map(key_of).collect();
        keys.sort_unstable();
        let mut runs = Vec::with_capacity(keys.len().min(FEW));
        let run = |same: &[i64]| Run { count: same.len(), ..Run::of(number_of(same[0])) };
        runs.extend(keys.chunk_by(|&a, &b| number_of(a) == number_of(b)).map(run));
        return runs;
    }
    let (low, high) = finite_range(rows, fill);
    let count = (rows / 8).min(32 * max_bins).max(256);
    let scale = ((count - 1) as f64 / (high - low)).clamp(f64::MIN_POSITIVE, f64::MAX);
    let grid = Grid { low, scale, count };
    let add = |cells: &mut Vec<Run>, block: &[f64]| {
        let cells = cells.as_mut_slice();
        block.iter().zip(&grid.cells(block)).for_each(|(&x, &cell)| cells[cell as usize].add(Run::of(x)));
    };
    let merge = |mut all: Vec<Run>, more: Vec<Run>| {
        all.iter_mut().zip(more).for_each(|(run, more)| run.add(more));
        all
    };
    let mut cells = fold(rows, fill, || vec![Run::EMPTY; count + 1], add, merge);
    cells[count] = Run::EMPTY;

    let sparse = cells.iter().filter(|run| run.count > 0).count() <= max_bins;
    let is_crowded = |run: &Run| run.low < run.high && (sparse || run.count > crowd);
    if !cells.iter().any(is_crowded) {
        cells.retain(|run| run.count > 0);
        return cells;
    }
    let add = |inside: &mut Vec<Vec<f64>>, block: &[f64]| {
        for (&x, &cell) in block.iter().zip(&grid.cells(block)).filter(|&(_, &cell)| is_crowded(&cells[cell as usize]))
        {
            inside[cell as usize].push(x);
        }
    };
    let merge = |mut all: Vec<Vec<f64>>, more: Vec<Vec<f64>>| {
        all.iter_mut().zip(more).for_each(|(values, more)| values.extend(more));
        all
    };
    let inside = fold(rows, fill, || vec![Vec::new(); count], add, merge);
    let divide = |(run, values): (Run, Vec<f64>)| {
        let fill = |first: usize, out: &mut [f64]| out.copy_from_slice(&values[first..first + out.len()]);
        if values.is_empty() { vec![run] } else { runs(values.len(), &fill, max_bins, crowd, depth + 1) }
    };
    cells.into_iter().zip(inside).filter(|(run, _)| run.count > 0).flat_map(divide).collect()
}

/// Cells of one width, from `low` on.
#[derive(Clone, Copy)]
struct Grid {
    low: f64,
    scale: f64,
    count: usize,
}

impl Grid {
    /// The cell of each value in a block. NaN takes one after the last.
    fn cells(self, block: &[f64]) -> [u32; BLOCK] {
        let (mut cells, last) = ([0; BLOCK], (self.count - 1) as f64);
        dispatch(
            #[inline(always)]
            |_| {
                for (cell, &x) in cells.iter_mut().zip(block) {
                    let place = ((x - self.low) * self.scale).clamp(0.0, last);
                    *cell = round(if x.is_nan() { last + 1.0 } else { place.floor() }) as u32;
                }
            },
        );
        cells
    }
}

/// An integer in the numbers' own order. Integers are faster to sort, and their least and greatest vectorise.
#[inline(always)]
fn key_of(number: f64) -> i64 {
    let bits = number.to_bits() as i64;
    bits ^ (bits >> 63 & i64::MAX)
}

fn number_of(key: i64) -> f64 {
    f64::from_bits((key ^ (key >> 63 & i64::MAX)) as u64)
}

fn finite_range(rows: usize, fill: Fill) -> (f64, f64) {
    let add = |range: &mut (i64, i64), block: &[f64]| {
        dispatch(
            #[inline(always)]
            |_| {
                let (mut low, mut high) = *range;
                for x in block {
                    let own = key_of(*x);
                    low = low.min(if x.is_finite() { own } else { i64::MAX });
                    high = high.max(if x.is_finite() { own } else { i64::MIN });
                }
                *range = (low, high);
            },
        );
    };
    let (low, high) = fold(rows, fill, || (i64::MAX, i64::MIN), add, |a, b| (a.0.min(b.0), a.1.max(b.1)));
    if low <= high { (number_of(low), number_of(high)) } else { (0.0, 0.0) }
}

/// The runs that begin each bin but the first. Bins get equal mass, and a run with more than that gets its own.
///
/// Mass is mostly rows, and partly width, so that a sparse tail is not left in a single bin.
fn cuts(runs: &[Run], rows: usize, bins: usize) -> Vec<usize> {
    const WIDTH_SHARE: f64 = 0.2;
    let finite = |x: f64| if x.is_finite() { x } else { 0.0 };
    let gap = |index: usize| finite(runs[index].high - runs[index.saturating_sub(1)].high);
    let span: f64 = (0..runs.len()).map(gap).sum();
    let mass = |(index, run): (usize, &Run)| {
        let count = run.count as f64;
        count + (WIDTH_SHARE * rows as f64 * finite(gap(index) / span)).min(10.0 * count)
    };
    let masses: Vec<f64> = runs.iter().enumerate().map(mass).collect();
    // The share of each bin, once the runs above it have had a bin each.
    let mut share = masses.iter().sum::<f64>() / bins as f64;
    for _ in 0..8 {
        let heavy = masses.iter().filter(|&&mass| mass > share).count();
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
        Edges::choose(values.len(), &|first, out| out.copy_from_slice(&values[first..first + out.len()]), max_bins)
            .0
            .edges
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
}
