//! Builds the histograms of some leaves: side by side, and a large leaf's in shares of its rows.

use std::sync::{Arc, Mutex};

use super::cumulative::{CumulativeHistogram, Histogram};
use super::partial::{Chunk, LeafRows, PartialHistogram, SLOTS};
use super::pool::BIN_BYTES;
use super::sums::{add_words, run_packed, run_wide};
use crate::binning::{BinnedColumn, ROW_BYTES, RowMajorBins};
use crate::loss::gradients::{GradientSum, PackedGradient};
use crate::numeric::tasks;
use crate::threads::lock;

/// A share costs a set of bins, which takes about as long as this many rows do.
const FEWEST_ROWS_FOR_A_SHARE: usize = 512;
/// Shares at least this large are made smaller than a thread's part, so that the threads finish together.
const ROWS_OF_A_SMALL_SHARE: usize = 1 << 14;
const MOST_SHARES_FOR_A_THREAD: usize = 8;

/// Where a column is summed.
#[derive(Clone, Default)]
struct Place {
    matrix: usize,
    bundle: usize,
    /// The bin of each code, if the bundle is shared.
    bins: Option<Vec<u8>>,
}

pub(crate) struct HistogramBuilder {
    matrices: Vec<RowMajorBins>,
    rows: usize,
    /// The bins of each column.
    column_bins: Vec<usize>,
    places: Vec<Place>,
    /// Those that no task is using: partial histograms for each matrix, and chunks.
    partials: Vec<Mutex<Vec<PartialHistogram>>>,
    chunks: Mutex<Vec<Chunk>>,
}

impl HistogramBuilder {
    pub fn new(table: &[Arc<BinnedColumn>], column_bins: Vec<usize>, rows: usize) -> Self {
        let (matrices, mut places) = (RowMajorBins::all(table, rows), vec![Place::default(); table.len()]);
        for (matrix, bundles) in matrices.iter().map(|matrix| &matrix.bundles).enumerate() {
            for (bundle, own) in bundles.iter().enumerate() {
                for (digit, &(column, _)) in own.columns.iter().enumerate() {
                    places[column] =
                        Place { matrix, bundle, bins: (own.columns.len() > 1).then(|| own.bins_of(digit)) };
                }
            }
        }
        let partials = matrices.iter().map(|_| Mutex::default()).collect();
        Self { matrices, rows, column_bins, places, partials, chunks: Mutex::default() }
    }

    /// Roughly the memory of the partial histograms, for columns with these bins.
    pub fn scratch_bytes(column_bins: &[usize], rows: usize) -> usize {
        let slots: usize = column_bins.iter().map(|&bins| bins.max(SLOTS)).sum();
        let (threads, shares) = (tasks::threads(), rows.div_ceil(FEWEST_ROWS_FOR_A_SHARE));
        let of_one_matrix = slots.min(ROW_BYTES * SLOTS) * (MOST_SHARES_FOR_A_THREAD * threads).min(shares);
        BIN_BYTES * (slots * threads.min(shares)).max(of_one_matrix)
    }

    /// Writes the histogram of each leaf over what `out` has, which may be empty.
    pub fn build<'a>(&self, leaf_rows: impl Fn(usize) -> LeafRows<'a> + Sync, out: &mut [Histogram]) {
        let count = |index| leaf_rows(index).partition.count(leaf_rows(index).leaf);
        let (all, threads) = ((0..out.len()).map(count).sum::<usize>(), tasks::threads());
        let operations = if threads == 1 { 0 } else { (all + 256 * out.len()) * self.places.len() };
        let wanted =
            (all * self.matrices.len() / ROWS_OF_A_SMALL_SHARE).clamp(threads, MOST_SHARES_FOR_A_THREAD * threads);
        tasks::each(out.iter_mut().enumerate(), operations, |(index, histogram)| {
            if histogram.is_empty() {
                *histogram = self.column_bins.iter().map(|&bins| CumulativeHistogram::new(bins)).collect();
            }
            let (rows, leaf_rows) = (count(index), leaf_rows(index));
            let own = if threads == 1 { 1 } else { (wanted * rows).div_ceil(all.max(1)) };
            let most = (rows / FEWEST_ROWS_FOR_A_SHARE).min(leaf_rows.partition.blocks());
            let shares = own.div_ceil(self.matrices.len().max(1)).min(most).max(1);
            match self.matrices.len() {
                0 => {}
                1 => self.build_matrix(0, leaf_rows, shares, histogram.iter_mut().enumerate()),
                _ => {
                    let mut columns: Vec<_> = histogram.iter_mut().enumerate().collect();
                    columns.sort_by_key(|&(column, _)| self.places[column].matrix);
                    let matrices = columns.chunk_by_mut(|a, b| self.places[a.0].matrix == self.places[b.0].matrix);
                    tasks::each(matrices.enumerate(), if own > 1 { operations } else { 0 }, |(matrix, columns)| {
                        self.build_matrix(
                            matrix,
                            leaf_rows,
                            shares,
                            columns.iter_mut().map(|(at, out)| (*at, &mut **out)),
                        )
                    });
                }
            }
        });
    }

    /// Writes the totals of one matrix's columns.
    fn build_matrix<'a>(
        &self,
        matrix: usize,
        leaf_rows: LeafRows,
        shares: usize,
        columns: impl Iterator<Item = (usize, &'a mut CumulativeHistogram)>,
    ) {
        let (bins, blocks) = (&self.matrices[matrix], leaf_rows.partition.blocks());
        let sum = |share: usize| {
            let (partial, chunk) = (lock(&self.partials[matrix]).pop(), lock(&self.chunks).pop());
            let mut partial = partial.unwrap_or_else(|| PartialHistogram::new(bins, &self.column_bins));
            let mut chunk = chunk.unwrap_or_else(|| Chunk::new(self.rows));
            partial.build(bins, leaf_rows, share * blocks / shares..(share + 1) * blocks / shares, &mut chunk);
            lock(&self.chunks).push(chunk);
            partial
        };
        if shares == 1 {
            let partials = [sum(0)];
            columns.for_each(|(column, out)| self.places[column].totals(&partials, out));
            return lock(&self.partials[matrix]).extend(partials);
        }
        let (partials, mut columns) = (tasks::map(0..shares, usize::MAX, sum), columns.collect::<Vec<_>>());
        let (size, operations) = (columns.len().div_ceil(tasks::threads()), 256 * shares * columns.len());
        tasks::each(columns.chunks_mut(size), operations, |columns| {
            columns.iter_mut().for_each(|(column, out)| self.places[*column].totals(&partials, out));
        });
        lock(&self.partials[matrix]).extend(partials);
    }
}

impl Place {
    fn totals(&self, partials: &[PartialHistogram], out: &mut CumulativeHistogram) {
        let load =
            partials.iter().try_fold(GradientSum::default(), |load, partial| Some(load + partial.packed_load()?));
        match load.is_some_and(GradientSum::fits) {
            true => self.packed_totals(partials, out.make_packed()),
            false => self.wide_totals(partials, out.make_wide()),
        }
    }

    fn packed_totals(&self, partials: &[PartialHistogram], totals: &mut [PackedGradient]) {
        let words = |partial| PartialHistogram::bundle(partial, self.bundle).0;
        if let Some(bins) = &self.bins {
            let mut sums: [PackedGradient; 256] = [0; 256];
            for (&bin, &word) in partials.iter().flat_map(|partial| bins.iter().zip(words(partial))) {
                sums[usize::from(bin)] = word.wrapping_add(sums[usize::from(bin)]);
            }
            return run_packed(totals, &sums, false);
        }
        if let [second, later @ ..] = &partials[1..] {
            totals.copy_from_slice(&words(second)[..totals.len()]);
            for partial in later {
                totals.iter_mut().zip(words(partial)).for_each(|(sum, &word)| *sum = word.wrapping_add(*sum));
            }
        }
        run_packed(totals, words(&partials[0]), partials.len() > 1);
    }

    fn wide_totals(&self, partials: &[PartialHistogram], totals: &mut [f64]) {
        let merge = |all: &mut [f64]| {
            for (packed, spilled) in partials.iter().map(|partial| partial.bundle(self.bundle)) {
                add_words(all, 1.0, packed);
                for (sums, spilled) in all.chunks_mut(all.len() / 3).zip(spilled.chunks(packed.len())) {
                    sums.iter_mut().zip(spilled).for_each(|(sum, spilled)| *sum += spilled);
                }
            }
        };
        if let Some(bins) = &self.bins {
            let by_code = &mut [0.0; 3 * 256][..3 * bins.len()];
            merge(by_code);
            for (sums, by_code) in totals.chunks_mut(totals.len() / 3).zip(by_code.chunks(bins.len())) {
                bins.iter().zip(by_code).for_each(|(&bin, sum)| sums[usize::from(bin)] += sum);
            }
        } else {
            merge(totals);
        }
        run_wide(totals);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loss::gradients::{GRADIENT_SHIFT, HESSIAN_SHIFT};
    use crate::tree::histogram::{Cumulative, Form};
    use crate::tree::{BinSplit, Partition};

    #[test]
    fn each_instruction_set_counts_as_a_plain_loop_would() {
        const ROWS: usize = 70_000;
        let mut random = fastrand::Rng::with_seed(5);
        let sizes = [255, 2, 2, 3, 300, 1, 17, 2, 5, 128, 256, 13].repeat(6);
        let column = |&missing: &usize| {
            let used = missing + random.usize(..2);
            let bins: Vec<u32> = (0..ROWS).map(|_| random.usize(..used) as u32).collect();
            Arc::new(BinnedColumn::new(ROWS, missing, |first, out| {
                out.copy_from_slice(&bins[first..first + out.len()])
            }))
        };
        let table: Vec<_> = sizes.iter().map(column).collect();
        let word = |_| (random.i64(-2000..2000) as u64) << GRADIENT_SHIFT | random.u64(..1000) << HESSIAN_SHIFT | 1;
        let words: Vec<PackedGradient> = (0..ROWS).map(word).collect();
        let builder = HistogramBuilder::new(&table, sizes.iter().map(|missing| missing + 1).collect(), ROWS);
        assert!(builder.matrices.iter().flat_map(|matrix| &matrix.bundles).any(|bundle| bundle.columns.len() > 2));

        let mut partition = Partition::new(ROWS);
        partition.reset();
        partition.apply(&[BinSplit { leaf: 0, column: 0, left: (0..256).map(|bin| bin < 9).collect() }], &table);
        let mut histograms = [Vec::new(), Vec::new()];
        crate::numeric::simd::forced::on_each(|| {
            builder
                .build(|leaf| LeafRows { table: &table, words: &words, partition: &partition, leaf }, &mut histograms);
            for (leaf, histogram) in histograms.iter().enumerate() {
                for (column, totals) in histogram.iter().enumerate() {
                    let mut expected = vec![GradientSum::default(); sizes[column] + 1];
                    for row in partition.rows(leaf) {
                        let sums = &mut expected[table[column].get(row)];
                        *sums = *sums + words.as_slice().at(row);
                    }
                    let bins = 0..expected.len();
                    let found: Vec<GradientSum> = match (leaf, totals.form()) {
                        (0, Form::Packed(totals)) => bins.map(|bin| totals.bin(bin)).collect(),
                        (1, Form::Wide(totals)) => bins.map(|bin| totals.bin(bin)).collect(),
                        _ => panic!("only the small leaf fits in words"),
                    };
                    assert_eq!(found, expected, "column {column}");
                }
            }
        });
    }
}
