//! Builds the histograms of several leaves. Threads take different leaves, and share the rows of a large leaf.

use std::sync::{Arc, Mutex};

use gbm_base::numeric::tasks;
use gbm_base::threads::lock;

use super::by_row::BUNDLE_SLOTS;
use super::cumulative::{CumulativeHistogram, Histogram};
use super::finish::ColumnLocation;
use super::partial::{ChunkBuffers, LeafRows, PartialHistogram, RowSlice};
use super::pool::BIN_BYTES;
use super::queue::{JobQueue, MIN_ROWS_TO_HELP};
use super::sweep;
use crate::binning::{BinnedColumn, RowMajorBins, RowMajorCopy};

/// Builds histograms from one table. It owns the table's row-major copy, and buffers that it reuses between calls.
pub struct HistogramBuilder {
    matrices: Vec<RowMajorBins>,
    rows: usize,
    copy: RowMajorCopy,
    /// The number of bins in each column.
    bin_counts: Vec<usize>,
    /// Where each column is in `matrices`.
    locations: Vec<ColumnLocation>,
    /// For each matrix, the partial histograms that no task is using.
    spare_partials: Vec<Mutex<Vec<PartialHistogram>>>,
    spare_buffers: Mutex<Vec<ChunkBuffers>>,
}

/// The output of one job, which sums one leaf over one matrix.
#[derive(Default)]
struct JobOutput<'a> {
    /// The columns whose totals have yet to be written.
    columns: Vec<(&'a ColumnLocation, &'a mut CumulativeHistogram)>,
    /// A partial histogram from each thread, if several threads shared the rows.
    partials: Vec<PartialHistogram>,
}

impl HistogramBuilder {
    /// Makes a builder for the first `rows` rows of a table, and copies the columns that `copy` selects.
    pub fn from_table(table: &[Arc<BinnedColumn>], bin_counts: Vec<usize>, rows: usize, copy: RowMajorCopy) -> Self {
        let matrices = RowMajorBins::build_all(table, rows, copy);
        let locations = ColumnLocation::locate_all(&matrices, table.len());
        let spare_partials = matrices.iter().map(|_| Mutex::default()).collect();
        Self { matrices, rows, copy, bin_counts, locations, spare_partials, spare_buffers: Mutex::default() }
    }

    /// Returns roughly the bytes that the partial histograms take, for columns with these numbers of bins.
    pub fn scratch_bytes(bin_counts: &[usize], rows: usize) -> usize {
        let slots: usize = bin_counts.iter().map(|&bins| bins.max(BUNDLE_SLOTS)).sum();
        // A thread may hold a partial histogram of a leaf that it began, and another of a leaf that it helps with.
        BIN_BYTES * slots * (2 * tasks::available_threads()).min(rows.div_ceil(MIN_ROWS_TO_HELP))
    }

    /// Overwrites each `out[index]` with the histogram of `leaf_rows(index)`. An empty histogram is allocated first.
    pub fn build<'a>(&self, leaf_rows: impl Fn(usize) -> LeafRows<'a> + Sync, out: &mut [Histogram]) {
        for histogram in out.iter_mut().filter(|histogram| histogram.is_empty()) {
            *histogram = self.bin_counts.iter().map(|&bins| CumulativeHistogram::new(bins)).collect();
        }
        let rows: usize = (0..out.len()).map(|index| leaf_rows(index).count()).sum();
        let threads = tasks::threads_for((rows + 256 * out.len()) * self.locations.len());
        if self.copy != RowMajorCopy::All {
            return self.build_in_sweeps(&leaf_rows, out, threads);
        }
        if threads > 1 && (rows >= 2 * MIN_ROWS_TO_HELP || out.len() * self.matrices.len() > 1) {
            return self.build_in_parallel(&leaf_rows, out, threads);
        }
        for (index, histogram) in out.iter_mut().enumerate() {
            for matrix in 0..self.matrices.len() {
                let partials = [self.sum_rows(matrix, leaf_rows(index), leaf_rows(index).slices())];
                self.write_matrix(matrix, &partials, histogram);
                lock(&self.spare_partials[matrix]).extend(partials);
            }
        }
    }

    fn build_in_parallel<'a>(
        &self,
        leaf_rows: &(dyn Fn(usize) -> LeafRows<'a> + Sync),
        out: &mut [Histogram],
        threads: usize,
    ) {
        let matrices = self.matrices.len();
        let queue = JobQueue::new((0..out.len()).map(leaf_rows), matrices, threads);
        let mut outputs: Vec<Mutex<JobOutput>> = (0..queue.jobs.len()).map(|_| Mutex::default()).collect();
        // `outputs` is ordered by leaf, and then by matrix.
        for (histogram, leaf_outputs) in out.iter_mut().zip(outputs.chunks(matrices.max(1))) {
            for (location, totals) in self.locations.iter().zip(histogram) {
                lock(&leaf_outputs[location.matrix]).columns.push((location, totals));
            }
        }
        let work = |_| {
            while let Some(job) = queue.next_job().map(|index| &queue.jobs[index]) {
                let mut summed_rows = 0;
                let slices = queue.take_slices(job).inspect(|(_, offsets)| summed_rows += offsets.len());
                let partials = [self.sum_rows(job.matrix, leaf_rows(job.leaf), slices)];
                let output = &mut *lock(&outputs[job.leaf * matrices + job.matrix]);
                // A thread that summed all of a job's rows can write the totals at once.
                if summed_rows == job.rows {
                    output.columns.drain(..).for_each(|(location, totals)| location.write_totals(&partials, totals));
                    lock(&self.spare_partials[job.matrix]).extend(partials);
                } else {
                    output.partials.extend(partials);
                }
            }
        };
        tasks::for_each(0..threads, usize::MAX, work);

        // Merge the partial histograms of the jobs that threads shared, with the columns divided among the threads.
        let unfinished =
            outputs.iter_mut().filter_map(|output| output.get_mut().ok()).filter(|output| !output.columns.is_empty());
        let mut merges = Vec::new();
        for JobOutput { columns, partials } in unfinished {
            let task_columns = columns.len().div_ceil(threads);
            merges.extend(columns.chunks_mut(task_columns).map(|columns| (columns, &*partials)));
        }
        let operations = merges.iter().map(|(columns, partials)| 1_024 * columns.len() * partials.len()).sum();
        tasks::for_each(merges, operations, |(columns, partials)| {
            columns.iter_mut().for_each(|(location, totals)| location.write_totals(partials, totals));
        });
        for (output, spare) in outputs.iter().zip(self.spare_partials.iter().cycle()) {
            lock(spare).append(&mut lock(output).partials);
        }
    }

    /// Builds histograms when some narrow columns are read in place. Each sweep covers a limited number of leaves and
    /// bundles, which bounds the memory of the partial histograms.
    fn build_in_sweeps<'a>(&self, leaf_rows: &dyn Fn(usize) -> LeafRows<'a>, out: &mut [Histogram], threads: usize) {
        for (first, out) in (0..).step_by(sweep::MAX_LEAVES).zip(out.chunks_mut(sweep::MAX_LEAVES)) {
            let leaves: Vec<LeafRows> = (first..first + out.len()).map(leaf_rows).collect();
            let mut done = 0;
            while done < self.matrices.len() {
                let mut bundles = 0;
                let fits = |matrix: &&RowMajorBins| {
                    bundles += matrix.bundles.len();
                    bundles <= sweep::MAX_BUNDLES
                };
                let count = self.matrices[done..].iter().take_while(fits).count();
                let sums = sweep::sum_leaves(&self.matrices[done..done + count], &self.bin_counts, &leaves, threads);
                tasks::for_each(out.iter_mut().zip(sums.chunks(count)), usize::MAX, |(histogram, sums)| {
                    (done..).zip(sums).for_each(|(matrix, partials)| self.write_matrix(matrix, partials, histogram));
                });
                done += count;
            }
        }
    }

    /// Writes the totals of one matrix's columns.
    fn write_matrix(&self, matrix: usize, partials: &[PartialHistogram], histogram: &mut Histogram) {
        for member in self.matrices[matrix].bundles.iter().flat_map(|bundle| &bundle.members) {
            self.locations[member.column].write_totals(partials, &mut histogram[member.column]);
        }
    }

    /// Sums some slices of a leaf's rows over one matrix, reusing spare buffers where there are any.
    fn sum_rows<'a>(
        &self,
        matrix: usize,
        leaf_rows: LeafRows,
        slices: impl Iterator<Item = RowSlice<'a>>,
    ) -> PartialHistogram {
        let bins = &self.matrices[matrix];
        let partial = lock(&self.spare_partials[matrix]).pop();
        let buffers = lock(&self.spare_buffers).pop();
        let mut partial = partial.unwrap_or_else(|| PartialHistogram::new(bins, &self.bin_counts));
        let mut buffers = buffers.unwrap_or_else(|| ChunkBuffers::new(self.rows));
        partial.build(bins, leaf_rows, slices, &mut buffers);
        lock(&self.spare_buffers).push(buffers);
        partial
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loss::gradients::{GRADIENT_SHIFT, GradientSum, HESSIAN_SHIFT, PackedGradient};
    use crate::tree::histogram::{HistogramView, RunningTotals};
    use crate::tree::{BinSplit, Partition};

    #[test]
    fn every_instruction_set_matches_a_plain_loop() {
        let [copied, _, in_place] = check_histograms(&[255, 2, 2, 3, 300, 1, 17, 2, 5, 128, 256, 13].repeat(18));
        assert!(copied.matrices.iter().any(|matrix| matrix.stride == 64));
        assert!(copied.matrices.iter().flat_map(|matrix| &matrix.bundles).any(|bundle| bundle.members.len() > 2));
        assert!(in_place.matrices.iter().any(|matrix| matrix.stride == 0 && matrix.bundles.len() == 4));

        let [_, mixed, _] = check_histograms(&[200; 23]);
        let shapes: Vec<_> = mixed.matrices.iter().map(|matrix| (matrix.stride, matrix.bundles.len())).collect();
        assert_eq!(shapes, [(0, 4), (0, 4), (0, 3), (12, 12)]);
    }

    /// Checks the histograms of random columns with these missing bins, under each choice of which columns to copy.
    /// Returns the builder for each choice.
    fn check_histograms(missing_bins: &[usize]) -> [HistogramBuilder; 3] {
        const ROWS: usize = 70_000;
        let mut random = fastrand::Rng::with_seed(5);
        let column = |&missing: &usize| {
            let used = missing + random.usize(..2);
            let bins: Vec<u32> = (0..ROWS).map(|_| random.usize(..used) as u32).collect();
            Arc::new(BinnedColumn::build(ROWS, missing, |first, out| {
                out.copy_from_slice(&bins[first..first + out.len()])
            }))
        };
        let table: Vec<_> = missing_bins.iter().map(column).collect();
        let random_gradient =
            |_| (random.i64(-2000..2000) as u64) << GRADIENT_SHIFT | random.u64(..1000) << HESSIAN_SHIFT | 1;
        let gradients: Vec<PackedGradient> = (0..ROWS).map(random_gradient).collect();
        let builders = [RowMajorCopy::All, RowMajorCopy::Most, RowMajorCopy::SharedOnly].map(|copy| {
            HistogramBuilder::from_table(&table, missing_bins.iter().map(|bin| bin + 1).collect(), ROWS, copy)
        });

        let mut partition = Partition::new(ROWS);
        partition.reset();
        partition.apply(&[BinSplit { leaf: 0, column: 0, goes_left: (0..256).map(|bin| bin < 9).collect() }], &table);
        let mut histograms = [Vec::new(), Vec::new()];
        let mut check = |builder: &HistogramBuilder| {
            builder.build(
                |leaf| LeafRows { table: &table, gradients: &gradients, partition: &partition, leaf },
                &mut histograms,
            );
            for (leaf, histogram) in histograms.iter().enumerate() {
                for (column, totals) in histogram.iter().enumerate() {
                    let mut expected = vec![GradientSum::default(); missing_bins[column] + 1];
                    for row in partition.rows(leaf) {
                        let sums = &mut expected[table[column].get(row)];
                        *sums = *sums + gradients.as_slice().up_to(row);
                    }
                    let bins = 0..expected.len();
                    let actual: Vec<GradientSum> = match (leaf, totals.view()) {
                        (0, HistogramView::Packed(totals)) => bins.map(|bin| totals.in_bin(bin)).collect(),
                        (1, HistogramView::Float(totals)) => bins.map(|bin| totals.in_bin(bin)).collect(),
                        _ => panic!("only the small leaf's sums fit in packed gradients"),
                    };
                    assert_eq!(actual, expected, "column {column}");
                }
            }
        };
        gbm_base::numeric::simd::forced::on_each_level(|| builders.iter().for_each(&mut check));
        builders
    }
}
