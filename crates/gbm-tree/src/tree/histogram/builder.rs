//! Builds the histograms of some leaves: side by side, and a large leaf's in shares of its rows.

use std::sync::{Arc, Mutex};

use gbm_base::numeric::tasks;
use gbm_base::threads::lock;

use super::cumulative::{CumulativeHistogram, Histogram};
use super::partial::{Chunk, LeafRows, PartialHistogram};
use super::passes::SLOTS;
use super::pool::BIN_BYTES;
use super::queue::{MIN_ROWS_TO_HELP, Queue};
use super::sums::{add_words, run_packed, run_wide};
use super::sweep;
use crate::binning::{BinnedColumn, Copied, RowMajorBins};
use crate::loss::gradients::{GradientSum, PackedGradient};

/// Where a column is summed.
#[derive(Clone, Default)]
struct Place {
    matrix: usize,
    bundle: usize,
    /// The bin of each code, if the bundle is shared.
    bins: Option<Vec<u8>>,
}

pub struct HistogramBuilder {
    matrices: Vec<RowMajorBins>,
    rows: usize,
    copied: Copied,
    /// The bins of each column.
    column_bins: Vec<usize>,
    places: Vec<Place>,
    /// Those that no task is using: partial histograms for each matrix, and chunks.
    partials: Vec<Mutex<Vec<PartialHistogram>>>,
    chunks: Mutex<Vec<Chunk>>,
}

impl HistogramBuilder {
    /// For the first `rows` rows of a table.
    pub fn new(table: &[Arc<BinnedColumn>], column_bins: Vec<usize>, rows: usize, copied: Copied) -> Self {
        let (matrices, mut places) = (RowMajorBins::all(table, rows, copied), vec![Place::default(); table.len()]);
        for (matrix, bundles) in matrices.iter().map(|matrix| &matrix.bundles).enumerate() {
            for (bundle, own) in bundles.iter().enumerate() {
                for (digit, &(column, _)) in own.columns.iter().enumerate() {
                    places[column] =
                        Place { matrix, bundle, bins: (own.columns.len() > 1).then(|| own.bins_of(digit)) };
                }
            }
        }
        let partials = matrices.iter().map(|_| Mutex::default()).collect();
        Self { matrices, rows, copied, column_bins, places, partials, chunks: Mutex::default() }
    }

    /// Roughly the memory of the partial histograms, for columns with these bins.
    pub fn scratch_bytes(column_bins: &[usize], rows: usize) -> usize {
        let slots: usize = column_bins.iter().map(|&bins| bins.max(SLOTS)).sum();
        // A thread may hold one of a leaf that it began, and one of a leaf that it helps with.
        BIN_BYTES * slots * (2 * tasks::threads()).min(rows.div_ceil(MIN_ROWS_TO_HELP))
    }

    /// Writes the histogram of each leaf over what `out` has, which may be empty.
    pub fn build<'a>(&self, leaf_rows: impl Fn(usize) -> LeafRows<'a> + Sync, out: &mut [Histogram]) {
        for histogram in out.iter_mut().filter(|histogram| histogram.is_empty()) {
            *histogram = self.column_bins.iter().map(|&bins| CumulativeHistogram::new(bins)).collect();
        }
        let rows: usize = (0..out.len()).map(|index| leaf_rows(index).count()).sum();
        let threads = tasks::threads_for((rows + 256 * out.len()) * self.places.len());
        if self.copied != Copied::All {
            return self.build_in_sweeps(&leaf_rows, out, threads);
        }
        if threads > 1 && (rows >= 2 * MIN_ROWS_TO_HELP || out.len() * self.matrices.len() > 1) {
            return self.build_side_by_side(&leaf_rows, out, threads);
        }
        for (index, histogram) in out.iter_mut().enumerate() {
            for matrix in 0..self.matrices.len() {
                let partials = [self.sum(matrix, leaf_rows(index), leaf_rows(index).parts())];
                self.write(matrix, &partials, histogram);
                lock(&self.partials[matrix]).extend(partials);
            }
        }
    }

    fn build_side_by_side<'a>(
        &self,
        leaf_rows: &(dyn Fn(usize) -> LeafRows<'a> + Sync),
        out: &mut [Histogram],
        threads: usize,
    ) {
        let matrices = self.matrices.len();
        let queue = Queue::new((0..out.len()).map(leaf_rows), matrices, threads);
        // For each leaf and matrix: the columns to write, and the sums of the threads that shared its rows.
        let mut sums: Vec<Mutex<(Vec<_>, Vec<_>)>> = (0..queue.jobs.len()).map(|_| Mutex::default()).collect();
        for (histogram, sums) in out.iter_mut().zip(sums.chunks(matrices.max(1))) {
            self.places.iter().zip(histogram).for_each(|own| lock(&sums[own.0.matrix]).0.push(own));
        }
        let work = |_| {
            while let Some(job) = queue.next().map(|index| &queue.jobs[index]) {
                let mut rows = 0;
                let pieces = queue.take(job).inspect(|(_, own)| rows += own.len());
                let partials = [self.sum(job.matrix, leaf_rows(job.leaf), pieces)];
                let (columns, shares) = &mut *lock(&sums[job.leaf * matrices + job.matrix]);
                if rows == job.rows {
                    columns.drain(..).for_each(|(place, out)| place.totals(&partials, out));
                    lock(&self.partials[job.matrix]).extend(partials);
                } else {
                    shares.extend(partials);
                }
            }
        };
        tasks::each(0..threads, usize::MAX, work);

        let shared = sums.iter_mut().filter_map(|own| own.get_mut().ok()).filter(|(columns, _)| !columns.is_empty());
        let mut rest = Vec::new();
        for (columns, shares) in shared {
            let size = columns.len().div_ceil(threads);
            rest.extend(columns.chunks_mut(size).map(|columns| (columns, &*shares)));
        }
        let operations = rest.iter().map(|(columns, shares)| 1_024 * columns.len() * shares.len()).sum();
        tasks::each(rest, operations, |(columns, shares)| {
            columns.iter_mut().for_each(|(place, out)| place.totals(shares, out));
        });
        sums.iter().zip(self.partials.iter().cycle()).for_each(|(own, spare)| lock(spare).append(&mut lock(own).1));
    }

    fn build_in_sweeps<'a>(&self, leaf_rows: &dyn Fn(usize) -> LeafRows<'a>, out: &mut [Histogram], threads: usize) {
        for (first, out) in (0..).step_by(sweep::MAX_LEAVES).zip(out.chunks_mut(sweep::MAX_LEAVES)) {
            let (leaves, mut done): (Vec<LeafRows>, _) = ((first..first + out.len()).map(leaf_rows).collect(), 0);
            while done < self.matrices.len() {
                let mut bundles = 0;
                let fits = |matrix: &&RowMajorBins| {
                    bundles += matrix.bundles.len();
                    bundles <= sweep::MAX_BUNDLES
                };
                let count = self.matrices[done..].iter().take_while(fits).count();
                let sums = sweep::sum(&self.matrices[done..done + count], &self.column_bins, &leaves, threads);
                tasks::each(out.iter_mut().zip(sums.chunks(count)), usize::MAX, |(histogram, sums)| {
                    (done..).zip(sums).for_each(|(matrix, partials)| self.write(matrix, partials, histogram));
                });
                done += count;
            }
        }
    }

    /// Writes the totals of one matrix's columns.
    fn write(&self, matrix: usize, partials: &[PartialHistogram], histogram: &mut Histogram) {
        for &(column, _) in self.matrices[matrix].bundles.iter().flat_map(|bundle| &bundle.columns) {
            self.places[column].totals(partials, &mut histogram[column]);
        }
    }

    /// The sums of some parts of a leaf's rows, over one matrix.
    fn sum<'a>(
        &self,
        matrix: usize,
        leaf_rows: LeafRows,
        parts: impl Iterator<Item = (usize, &'a [u16])>,
    ) -> PartialHistogram {
        let (bins, partial, chunk) =
            (&self.matrices[matrix], lock(&self.partials[matrix]).pop(), lock(&self.chunks).pop());
        let mut partial = partial.unwrap_or_else(|| PartialHistogram::new(bins, &self.column_bins));
        let mut chunk = chunk.unwrap_or_else(|| Chunk::new(self.rows));
        partial.build(bins, leaf_rows, parts, &mut chunk);
        lock(&self.chunks).push(chunk);
        partial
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
        let [copied, _, in_place] = checked(&[255, 2, 2, 3, 300, 1, 17, 2, 5, 128, 256, 13].repeat(18));
        assert!(copied.matrices.iter().any(|matrix| matrix.stride == 64));
        assert!(copied.matrices.iter().flat_map(|matrix| &matrix.bundles).any(|bundle| bundle.columns.len() > 2));
        assert!(in_place.matrices.iter().any(|matrix| matrix.stride == 0 && matrix.bundles.len() == 4));

        let [_, mixed, _] = checked(&[200; 23]);
        let shapes: Vec<_> = mixed.matrices.iter().map(|matrix| (matrix.stride, matrix.bundles.len())).collect();
        assert_eq!(shapes, [(0, 4), (0, 4), (0, 3), (12, 12)]);
    }

    /// A builder for each share of copied columns, once its histograms of columns of these sizes have been checked.
    fn checked(sizes: &[usize]) -> [HistogramBuilder; 3] {
        const ROWS: usize = 70_000;
        let mut random = fastrand::Rng::with_seed(5);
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
        let builders = [Copied::All, Copied::Most, Copied::Few]
            .map(|copied| HistogramBuilder::new(&table, sizes.iter().map(|own| own + 1).collect(), ROWS, copied));

        let mut partition = Partition::new(ROWS);
        partition.reset();
        partition.apply(&[BinSplit { leaf: 0, column: 0, left: (0..256).map(|bin| bin < 9).collect() }], &table);
        let mut histograms = [Vec::new(), Vec::new()];
        let mut check = |builder: &HistogramBuilder| {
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
        };
        gbm_base::numeric::simd::forced::on_each(|| builders.iter().for_each(&mut check));
        builders
    }
}
