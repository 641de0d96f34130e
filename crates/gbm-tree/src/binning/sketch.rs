//! A summary of a number's values that takes one pass, merges exactly, and is enough to place bin edges.
//!
//! Up to some thousands of distinct values, it is simply their counts. Past that it has two parts. Cells of floats with
//! the same leading bits count every row, so they know the tails, the gaps and any value that most rows have. A sample
//! of the distinct values, chosen by their hashes, divides the cells that are crowded, as those of timestamps are.

use foldhash::HashMap;
use gbm_base::numeric::math::{key_of, number_of};
use gbm_base::numeric::{Extent, Merge, tasks};
use serde::{Deserialize, Serialize};

use super::column::BLOCK;

/// Writes the values of the rows from the given one on.
pub(crate) type Fill<'a> = &'a (dyn Fn(usize, &mut [f64]) + Sync);

/// This many values are sorted rather than counted.
const FEW: usize = 2048;
const TASK_ROWS: usize = 1 << 18;

/// Neighbouring values, which no edge will part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Run {
    pub values: Extent,
    pub count: usize,
}

impl Run {
    fn new(low: f64, high: f64, count: usize) -> Self {
        Self { values: Extent { low, high }, count }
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
    pub(super) missing: usize,
    /// The sample has the values whose hashes begin with this many zeros. It is the least that keeps the sample small.
    level: u32,
    /// Values and their counts, in ascending order.
    sample: Vec<(f64, usize)>,
    /// In ascending order. Empty while the sample has every value.
    cells: Vec<Run>,
}

impl ValueSketch {
    pub fn new(rows: usize, fill: Fill, max_bins: usize) -> Self {
        let empty = Self { max_bins, missing: 0, level: 0, sample: Vec::new(), cells: Vec::new() };
        if rows <= FEW {
            let mut values = vec![0.0; rows];
            fill(0, &mut values);
            let mut keys: Vec<u64> = values.into_iter().filter(|value| !value.is_nan()).map(key_of).collect();
            keys.sort_unstable();
            let mut sample = Vec::with_capacity(keys.len());
            sample.extend(keys.chunk_by(u64::eq).map(|same| (number_of(same[0]), same.len())));
            return Self { missing: rows - keys.len(), sample, ..empty };
        }
        let parts = tasks::map(tasks::ranges(rows, TASK_ROWS.max(64 * max_bins)), rows, |rows| {
            let (mut counter, mut block) = (Counter::new(max_bins), [0.0; BLOCK]);
            for first in rows.clone().step_by(BLOCK) {
                let block = &mut block[..BLOCK.min(rows.end - first)];
                fill(first, block);
                block.iter().for_each(|&value| counter.add(value, 1));
            }
            counter.finish()
        });
        Self::merge_all(parts).unwrap_or(empty)
    }

    pub fn of(values: &[f64], max_bins: usize) -> Self {
        Self::new(values.len(), &|first, out| out.copy_from_slice(&values[first..first + out.len()]), max_bins)
    }

    /// The sketch of values that each stand for some rows.
    pub fn of_counts(counts: impl Iterator<Item = (f64, usize)>, max_bins: usize) -> Self {
        let mut counter = Counter::new(max_bins);
        counts.for_each(|(value, count)| counter.add(value, count));
        counter.finish()
    }

    /// Roughly the most memory that making one takes.
    pub fn bytes(rows: usize, max_bins: usize) -> usize {
        96 * rows.min(capacity(max_bins))
    }

    /// The values and cells that it lists.
    pub fn len(&self) -> usize {
        self.sample.len() + self.cells.len()
    }

    /// The number of distinct values, if it knows them all.
    pub fn distinct(&self) -> Option<usize> {
        (self.level == 0).then_some(self.sample.len())
    }

    pub fn estimated_distinct(&self) -> usize {
        self.sample.len() << self.level
    }

    /// The chance that two rows have the same value. Of very many values, only the sampled ones and zero count.
    pub fn collision_rate(&self) -> f64 {
        let counts = || self.sample.iter().map(|&(_, count)| count).chain([self.missing]);
        let rows = counts().sum::<usize>().max(self.cells.iter().map(|cell| cell.count).sum::<usize>() + self.missing);
        counts().map(|count| (count as f64 / rows as f64).powi(2)).sum()
    }

    /// The values as ascending runs. Within a crowded cell, their counts are estimates.
    pub(super) fn runs(&self) -> Vec<Run> {
        if self.level == 0 {
            return self.sample.iter().map(|&(value, count)| Run::new(value, value, count)).collect();
        }
        let is_mixed = |cell: &&Run| cell.values.low < cell.values.high;
        let crowd = self.cells.iter().filter(is_mixed).map(|cell| cell.count).sum::<usize>() / (4 * self.max_bins);
        let (mut runs, mut rest) = (Vec::new(), self.sample.as_slice());
        for cell in &self.cells {
            let inside;
            (inside, rest) = rest.split_at(rest.partition_point(|&(value, _)| value <= cell.values.high));
            divide(*cell, if cell.count > crowd { inside } else { &[] }, crowd, &mut runs);
        }
        runs
    }

    /// Cuts the values from `least` on into at most so many spans of about equal rows. Few values get one each.
    pub fn spans_from(&self, least: f64, most: usize) -> Vec<Extent> {
        let mut runs = self.runs();
        runs.retain(|run| run.values.low >= least && run.count > 0);
        let (total, mut below) = (runs.iter().map(|run| run.count).sum::<usize>(), 0);
        let (mut spans, mut last) = (Vec::<Extent>::new(), None);
        for (index, run) in runs.iter().enumerate() {
            let part = if runs.len() <= most { index } else { (below + run.count / 2) * most / total };
            match spans.last_mut().filter(|_| last == Some(part)) {
                Some(span) => span.merge(run.values),
                None => spans.push(run.values),
            }
            (last, below) = (Some(part), below + run.count);
        }
        spans
    }

    fn shift(&self) -> u32 {
        cell_shift(self.max_bins)
    }

    /// The cells, whether or not it has needed them yet.
    fn all_cells(&self) -> Vec<Run> {
        if self.level == 0 { joined_cells(self.runs(), self.shift()) } else { self.cells.clone() }
    }
}

/// Ends a run at each sampled value of a cell. The rows that the sample lacks are taken to lie evenly between those.
fn divide(cell: Run, sample: &[(f64, usize)], crowd: usize, runs: &mut Vec<Run>) {
    let Extent { mut low, high } = cell.values;
    let mut unseen = cell.count - sample.iter().map(|&(_, count)| count).sum::<usize>();
    let has_end = sample.last().is_none_or(|&(value, _)| value < high);
    for (index, &(value, count)) in sample.iter().enumerate() {
        let gaps = sample.len() - index + usize::from(has_end);
        let before = if low < value { unseen / gaps } else { 0 };
        if count > crowd && before > 0 {
            runs.extend([Run::new(low, value.next_down(), before), Run::new(value, value, count)]);
        } else {
            runs.push(Run::new(low, value, before + count));
        }
        (low, unseen) = (value.next_up(), unseen - before);
    }
    runs.extend(has_end.then(|| Run::new(low, high, unseen)));
}

impl Merge for ValueSketch {
    fn merge(&mut self, other: Self) {
        let cells = joined_cells([self.all_cells(), other.all_cells()].concat(), self.shift());
        self.missing += other.missing;
        self.level = self.level.max(other.level);
        self.sample.extend(other.sample);
        self.sample.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.sample.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        loop {
            self.sample.retain(|&(value, _)| is_sampled(value.to_bits(), self.level));
            if self.sample.len() <= capacity(self.max_bins) {
                break;
            }
            self.level += 1;
        }
        self.cells = if self.level > 0 { cells } else { Vec::new() };
    }
}

/// Joins the runs that lie in one cell.
fn joined_cells(mut runs: Vec<Run>, shift: u32) -> Vec<Run> {
    let cell = |run: &Run| key_of(run.values.low) >> shift;
    runs.sort_by_key(cell);
    runs.dedup_by(|next, kept| {
        let is_same = cell(next) == cell(kept);
        kept.add(if is_same { *next } else { Run::default() });
        is_same
    });
    runs
}

fn capacity(max_bins: usize) -> usize {
    (8 * max_bins).max(2 * FEW)
}

/// The bits of a float that its cell ignores. With the usual bins, a cell is about a 200th of its values wide.
fn cell_shift(max_bins: usize) -> u32 {
    52 - max_bins.ilog2().clamp(7, 10)
}

/// The hash is a bijection, so a high enough level leaves only zero, whose hash is zero.
#[inline(always)]
fn is_sampled(bits: u64, level: u32) -> bool {
    (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) <= u64::MAX >> level
}

/// A sketch in the making.
struct Counter {
    max_bins: usize,
    missing: usize,
    level: u32,
    sample: HashMap<u64, usize>,
    shift: u32,
    /// For each sign and exponent, where its cells begin, or 0 before it has any.
    starts: Vec<u32>,
    cells: Vec<Run>,
}

impl Counter {
    fn new(max_bins: usize) -> Self {
        let (sample, shift) = (HashMap::default(), cell_shift(max_bins));
        Self { max_bins, missing: 0, level: 0, sample, shift, starts: Vec::new(), cells: Vec::new() }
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
                Some(known) => *known += count,
                None => self.add_to_sample(value, count),
            }
        }
    }

    #[inline(always)]
    fn add_to_cell(&mut self, value: f64, count: usize) {
        let (exponent, within) =
            ((value.to_bits() >> 52) as usize, (value.to_bits() << 12 >> 12 >> self.shift) as usize);
        if self.starts[exponent] == 0 {
            self.starts[exponent] = self.cells.len() as u32;
            self.cells.resize(self.cells.len() + (1 << (52 - self.shift)), Run::default());
        }
        self.cells[self.starts[exponent] as usize + within].add(Run::new(value, value, count));
    }

    #[inline(never)]
    fn add_to_sample(&mut self, value: f64, count: usize) {
        self.sample.insert(value.to_bits(), count);
        while self.sample.len() > capacity(self.max_bins) {
            if self.level == 0 {
                (self.starts, self.cells) = (vec![0; 1 << 12], vec![Run::default()]);
                let seen: Vec<_> = self.sample.iter().map(|(&bits, &count)| (f64::from_bits(bits), count)).collect();
                seen.into_iter().for_each(|(value, count)| self.add_to_cell(value, count));
            }
            self.level += 1;
            self.sample.retain(|&bits, _| is_sampled(bits, self.level));
        }
    }

    fn finish(self) -> ValueSketch {
        let mut sample: Vec<_> = self.sample.into_iter().map(|(bits, count)| (f64::from_bits(bits), count)).collect();
        sample.sort_unstable_by_key(|&(value, _)| key_of(value));
        let mut cells: Vec<_> = self.cells.iter().filter(|cell| cell.count > 0).copied().collect();
        cells.sort_unstable_by_key(|cell| key_of(cell.values.low));
        ValueSketch { max_bins: self.max_bins, missing: self.missing, level: self.level, sample, cells }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn sketch(values: &[f64], max_bins: usize) -> ValueSketch {
        ValueSketch::new(values.len(), &|first, out| out.copy_from_slice(&values[first..first + out.len()]), max_bins)
    }

    #[test]
    fn a_sketch_is_the_same_from_any_parts() {
        let mut random = fastrand::Rng::with_seed(8);
        for case in 0..40 {
            let distinct = [10, 4_000, 4_200, 9_000, 1 << 40][case % 5];
            let draw = |_| match random.u64(..distinct) {
                1 => f64::NAN,
                2 => f64::NEG_INFINITY,
                step => [step as f64, 1.7e9 + step as f64, (step as f64 * 1e-3).tan()][case % 3],
            };
            let mut values: Vec<f64> = (0..20_000).map(draw).collect();
            let whole = sketch(&values, 255);
            values.sort_by(f64::total_cmp);
            let parts = values.chunks(random.usize(500..15_000)).map(|part| sketch(part, 255));
            assert_eq!(ValueSketch::merge_all(parts).unwrap(), whole, "case {case}");
        }
    }
}
