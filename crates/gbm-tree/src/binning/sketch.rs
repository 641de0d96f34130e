//! Summarises a numeric feature's values in one pass. Sketches merge exactly, and hold enough to place bin edges.
//!
//! Up to a few thousand distinct values, a sketch is simply the count of each value. Beyond that it has two parts:
//!
//! - Cells count every row. A cell covers the floats that have the same leading bits, so the cells show the tails, the
//!   gaps, and any value that most rows have.
//! - A sample holds the exact counts of some distinct values, chosen by their hashes. The sample subdivides crowded
//!   cells, such as those of timestamps.

use foldhash::HashMap;
use gbm_base::numeric::math::{from_sort_key, to_sort_key};
use gbm_base::numeric::{Merge, MinMax, tasks};
use serde::{Deserialize, Serialize};

use super::fill::{FILL_ROWS, FillValues};

/// Up to this many rows are sorted, rather than counted in a hash map.
const MAX_ROWS_TO_SORT: usize = 2048;
const TASK_ROWS: usize = 1 << 18;
/// The number of mantissa bits in an `f64`. The 12 bits above them hold the sign and the exponent.
const MANTISSA_BITS: u32 = 52;

/// A range of neighbouring values, and the number of rows in it. A bin edge never falls inside a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub values: MinMax,
    pub count: usize,
}

impl Run {
    fn new(min: f64, max: f64, count: usize) -> Self {
        Self { values: MinMax { min, max }, count }
    }

    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.values.merge(other.values);
        self.count += other.count;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueSketch {
    max_bins: usize,
    /// The number of rows whose value is NaN.
    pub(super) missing: usize,
    /// The sample holds the values whose hashes start with this many zero bits, so level 0 holds every value. The level
    /// is the lowest at which the sample fits in [`sample_capacity`].
    level: u32,
    /// The sampled values, in ascending order, each with its number of rows.
    sample: Vec<(f64, usize)>,
    /// The cells that have rows, in ascending order. Empty at level 0.
    cells: Vec<Run>,
}

impl ValueSketch {
    /// Sketches the values that `fill` writes for `rows` rows.
    pub fn scan(rows: usize, fill: FillValues, max_bins: usize) -> Self {
        let empty = Self { max_bins, missing: 0, level: 0, sample: Vec::new(), cells: Vec::new() };
        if rows <= MAX_ROWS_TO_SORT {
            let mut values = vec![0.0; rows];
            fill(0, &mut values);
            let mut keys: Vec<u64> = values.into_iter().filter(|value| !value.is_nan()).map(to_sort_key).collect();
            keys.sort_unstable();
            let mut sample = Vec::with_capacity(keys.len());
            sample.extend(keys.chunk_by(u64::eq).map(|same| (from_sort_key(same[0]), same.len())));
            return Self { missing: rows - keys.len(), sample, ..empty };
        }
        let parts = tasks::map(tasks::ranges(rows, TASK_ROWS.max(64 * max_bins)), rows, |rows| {
            let (mut builder, mut block) = (SketchBuilder::new(max_bins), [0.0; FILL_ROWS]);
            for first in rows.clone().step_by(FILL_ROWS) {
                let block = &mut block[..FILL_ROWS.min(rows.end - first)];
                fill(first, block);
                block.iter().for_each(|&value| builder.add(value, 1));
            }
            builder.finish()
        });
        Self::merge_all(parts).unwrap_or(empty)
    }

    pub fn from_values(values: &[f64], max_bins: usize) -> Self {
        Self::scan(values.len(), &|first, out| out.copy_from_slice(&values[first..first + out.len()]), max_bins)
    }

    /// Sketches pairs of a value and the number of rows that have it.
    pub fn from_counts(counts: impl Iterator<Item = (f64, usize)>, max_bins: usize) -> Self {
        let mut builder = SketchBuilder::new(max_bins);
        counts.for_each(|(value, count)| builder.add(value, count));
        builder.finish()
    }

    /// Returns roughly the peak number of bytes needed to build a sketch.
    pub fn peak_bytes(rows: usize, max_bins: usize) -> usize {
        96 * rows.min(sample_capacity(max_bins))
    }

    /// Returns the number of sampled values and cells that the sketch stores.
    pub fn len(&self) -> usize {
        self.sample.len() + self.cells.len()
    }

    /// Returns the number of distinct values, if the sketch holds them all.
    pub fn exact_distinct(&self) -> Option<usize> {
        (self.level == 0).then_some(self.sample.len())
    }

    pub fn estimated_distinct(&self) -> usize {
        self.sample.len() << self.level
    }

    pub(super) fn has_only_whole_numbers(&self) -> bool {
        let cell_ends = self.cells.iter().flat_map(|cell| [cell.values.min, cell.values.max]);
        // From this size on, a float cannot hold every whole number, and may be a different one rounded.
        const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        let mut values = self.sample.iter().map(|&(value, _)| value).chain(cell_ends);
        values.all(|value| value.fract() == 0.0 && value.abs() < MAX_EXACT)
    }

    /// Returns the probability that two random rows have the same value. Above level 0, only the sampled values count,
    /// and those always include zero.
    pub fn collision_rate(&self) -> f64 {
        let counts = || self.sample.iter().map(|&(_, count)| count).chain([self.missing]);
        let rows_in_cells: usize = self.cells.iter().map(|cell| cell.count).sum();
        let rows = counts().sum::<usize>().max(rows_in_cells + self.missing);
        counts().map(|count| (count as f64 / rows as f64).powi(2)).sum()
    }

    /// Returns all the values as ascending runs. The counts of the runs within a crowded cell are estimates.
    pub fn runs(&self) -> Vec<Run> {
        if self.level == 0 {
            return self.sample.iter().map(|&(value, count)| Run::new(value, value, count)).collect();
        }
        let has_several_values = |cell: &&Run| cell.values.min < cell.values.max;
        let mixed_rows: usize = self.cells.iter().filter(has_several_values).map(|cell| cell.count).sum();
        // A cell is crowded if it holds more than about a quarter of a bin.
        let crowded_rows = mixed_rows / (4 * self.max_bins);
        let (mut runs, mut rest) = (Vec::new(), self.sample.as_slice());
        for cell in &self.cells {
            let cell_sample;
            (cell_sample, rest) = rest.split_at(rest.partition_point(|&(value, _)| value <= cell.values.max));
            divide_cell(*cell, if cell.count > crowded_rows { cell_sample } else { &[] }, crowded_rows, &mut runs);
        }
        runs
    }

    /// Divides the values that are at least `min_value` into at most `max_spans` ranges of about equal rows. If there
    /// are few enough distinct values, each gets a range to itself.
    pub fn spans_from(&self, min_value: f64, max_spans: usize) -> Vec<MinMax> {
        let mut runs = self.runs();
        runs.retain(|run| run.values.min >= min_value && run.count > 0);
        let (total, mut rows_below) = (runs.iter().map(|run| run.count).sum::<usize>(), 0);
        let (mut spans, mut last_index) = (Vec::<MinMax>::new(), None);
        for (index, run) in runs.iter().enumerate() {
            let span_index =
                if runs.len() <= max_spans { index } else { (rows_below + run.count / 2) * max_spans / total };
            match spans.last_mut().filter(|_| last_index == Some(span_index)) {
                Some(span) => span.merge(run.values),
                None => spans.push(run.values),
            }
            (last_index, rows_below) = (Some(span_index), rows_below + run.count);
        }
        spans
    }

    fn shift(&self) -> u32 {
        cell_shift(self.max_bins)
    }

    /// Returns the cells. At level 0, where none are stored, it computes them from the sample.
    fn all_cells(&self) -> Vec<Run> {
        if self.level == 0 { merge_by_cell(self.runs(), self.shift()) } else { self.cells.clone() }
    }
}

/// Appends a cell to `runs`, ending a run at each of its sampled values. The rows that the sample lacks are assumed to
/// be spread evenly between those values. A value with more than `crowded_rows` rows gets a run to itself.
fn divide_cell(cell: Run, sample: &[(f64, usize)], crowded_rows: usize, runs: &mut Vec<Run>) {
    let MinMax { min: mut low, max: high } = cell.values;
    let mut unsampled_rows = cell.count - sample.iter().map(|&(_, count)| count).sum::<usize>();
    let has_final_gap = sample.last().is_none_or(|&(value, _)| value < high);
    for (index, &(value, count)) in sample.iter().enumerate() {
        let gaps = sample.len() - index + usize::from(has_final_gap);
        let gap_rows = if low < value { unsampled_rows / gaps } else { 0 };
        if count > crowded_rows && gap_rows > 0 {
            runs.extend([Run::new(low, value.next_down(), gap_rows), Run::new(value, value, count)]);
        } else {
            runs.push(Run::new(low, value, gap_rows + count));
        }
        (low, unsampled_rows) = (value.next_up(), unsampled_rows - gap_rows);
    }
    runs.extend(has_final_gap.then(|| Run::new(low, high, unsampled_rows)));
}

impl Merge for ValueSketch {
    fn merge(&mut self, other: Self) {
        let cells = merge_by_cell([self.all_cells(), other.all_cells()].concat(), self.shift());
        self.missing += other.missing;
        self.level = self.level.max(other.level);
        self.sample.extend(other.sample);
        self.sample.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        self.sample.dedup_by(|(value, count), (previous_value, previous_count)| {
            let is_same = value == previous_value;
            *previous_count += if is_same { *count } else { 0 };
            is_same
        });
        loop {
            self.sample.retain(|&(value, _)| is_sampled(value.to_bits(), self.level));
            if self.sample.len() <= sample_capacity(self.max_bins) {
                break;
            }
            self.level += 1;
        }
        self.cells = if self.level > 0 { cells } else { Vec::new() };
    }
}

/// Merges the runs that lie in the same cell, and returns the cells in ascending order.
fn merge_by_cell(mut runs: Vec<Run>, shift: u32) -> Vec<Run> {
    let cell = |run: &Run| to_sort_key(run.values.min) >> shift;
    runs.sort_by_key(cell);
    runs.dedup_by(|next, previous| {
        let is_same = cell(next) == cell(previous);
        previous.add(if is_same { *next } else { Run::default() });
        is_same
    });
    runs
}

/// Returns the maximum number of values in the sample.
fn sample_capacity(max_bins: usize) -> usize {
    (8 * max_bins).max(2 * MAX_ROWS_TO_SORT)
}

/// Returns the number of low bits of a float that its cell ignores. With the default number of bins, a cell's width is
/// about a 200th of its values.
fn cell_shift(max_bins: usize) -> u32 {
    MANTISSA_BITS - max_bins.ilog2().clamp(7, 10)
}

/// Returns whether the value with these bits is in the sample at this level. The hash is a bijection, so a high enough
/// level leaves only zero, whose hash is zero.
#[inline(always)]
fn is_sampled(bits: u64, level: u32) -> bool {
    (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) <= u64::MAX >> level
}

/// A sketch under construction. Its fields mean what they do in [`ValueSketch`], but are laid out for fast updates.
struct SketchBuilder {
    max_bins: usize,
    missing: usize,
    level: u32,
    /// The number of rows of each sampled value, keyed by the value's bits.
    sample: HashMap<u64, usize>,
    shift: u32,
    /// For each sign and exponent, the index of its first cell in `cells`, or 0 if it has none yet. Cell 0 is unused.
    first_cells: Vec<u32>,
    cells: Vec<Run>,
}

impl SketchBuilder {
    fn new(max_bins: usize) -> Self {
        let (sample, shift) = (HashMap::default(), cell_shift(max_bins));
        Self { max_bins, missing: 0, level: 0, sample, shift, first_cells: Vec::new(), cells: Vec::new() }
    }

    #[inline(always)]
    fn add(&mut self, value: f64, count: usize) {
        if value.is_nan() {
            return self.missing += count;
        }
        if self.level > 0 {
            self.add_to_cell(value, count);
        }
        if is_sampled(value.to_bits(), self.level) {
            match self.sample.get_mut(&value.to_bits()) {
                Some(sampled_count) => *sampled_count += count,
                None => self.add_to_sample(value, count),
            }
        }
    }

    #[inline(always)]
    fn add_to_cell(&mut self, value: f64, count: usize) {
        let exponent = (value.to_bits() >> MANTISSA_BITS) as usize;
        let mantissa = value.to_bits() << 12 >> 12;
        let within = (mantissa >> self.shift) as usize;
        if self.first_cells[exponent] == 0 {
            self.first_cells[exponent] = self.cells.len() as u32;
            self.cells.resize(self.cells.len() + (1 << (MANTISSA_BITS - self.shift)), Run::default());
        }
        self.cells[self.first_cells[exponent] as usize + within].add(Run::new(value, value, count));
    }

    /// Adds a new value to the sample, and raises the level if the sample is full. The first raise creates the cells.
    #[inline(never)]
    fn add_to_sample(&mut self, value: f64, count: usize) {
        self.sample.insert(value.to_bits(), count);
        while self.sample.len() > sample_capacity(self.max_bins) {
            if self.level == 0 {
                (self.first_cells, self.cells) = (vec![0; 1 << 12], vec![Run::default()]);
                let seen: Vec<_> = self.sample.iter().map(|(&bits, &count)| (f64::from_bits(bits), count)).collect();
                seen.into_iter().for_each(|(value, count)| self.add_to_cell(value, count));
            }
            self.level += 1;
            self.sample.retain(|&bits, _| is_sampled(bits, self.level));
        }
    }

    fn finish(self) -> ValueSketch {
        let mut sample: Vec<_> = self.sample.into_iter().map(|(bits, count)| (f64::from_bits(bits), count)).collect();
        sample.sort_unstable_by_key(|&(value, _)| to_sort_key(value));
        let mut cells: Vec<_> = self.cells.iter().filter(|cell| cell.count > 0).copied().collect();
        cells.sort_unstable_by_key(|cell| to_sort_key(cell.values.min));
        ValueSketch { max_bins: self.max_bins, missing: self.missing, level: self.level, sample, cells }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_the_sketches_of_any_parts_gives_the_sketch_of_the_whole() {
        let mut random = fastrand::Rng::with_seed(8);
        for case in 0..40 {
            let distinct = [10, 4_000, 4_200, 9_000, 1 << 40][case % 5];
            let draw = |_| match random.u64(..distinct) {
                1 => f64::NAN,
                2 => f64::NEG_INFINITY,
                step => [step as f64, 1.7e9 + step as f64, (step as f64 * 1e-3).tan()][case % 3],
            };
            let mut values: Vec<f64> = (0..20_000).map(draw).collect();
            let whole = ValueSketch::from_values(&values, 255);
            values.sort_by(f64::total_cmp);
            let parts = values.chunks(random.usize(500..15_000)).map(|part| ValueSketch::from_values(part, 255));
            assert_eq!(ValueSketch::merge_all(parts).unwrap(), whole, "case {case}");
        }
    }
}
