//! Builds a leaf's histogram on all threads, and then gives the totals column by column.

use rayon::prelude::*;

use super::cumulative::CumulativeHistogram;
use super::partial::{Chunk, LeafRows, PartialHistogram};
use super::sums::{add_words, run_packed, run_wide};
use crate::binning::{FeatureBins, RowMajorBins};
use crate::loss::gradients::{GradientSum, PackedGradient};
use crate::numeric::grain;

/// Where a column is summed.
#[derive(Clone, Default)]
struct Place {
    matrix: usize,
    bundle: usize,
    /// The bin of each code, if the bundle is shared.
    bins: Option<Vec<u8>>,
}

pub(crate) struct HistogramBuilder<'a> {
    matrices: &'a [RowMajorBins],
    /// For each matrix, a partial histogram for each share of the rows.
    partials: Vec<Vec<PartialHistogram>>,
    /// One for each share of the rows and each stretch of matrices.
    chunks: Vec<Chunk>,
    /// The shares of the last build.
    shares: usize,
    places: Vec<Place>,
}

impl<'a> HistogramBuilder<'a> {
    pub fn new(matrices: &'a [RowMajorBins], column_bins: &[FeatureBins], rows: usize, blocks: usize) -> Self {
        let threads = rayon::current_num_threads();
        // Each share costs a set of bins, so with many matrices the threads divide those instead.
        let shares = (4 * threads).div_ceil(matrices.len().max(1)).min(threads).min(blocks);
        let partials = matrices
            .iter()
            .map(|matrix| (0..shares).map(|_| PartialHistogram::new(matrix, column_bins)).collect())
            .collect();
        let mut places = vec![Place::default(); column_bins.len()];
        for (matrix, bundles) in matrices.iter().map(|matrix| &matrix.bundles).enumerate() {
            for (bundle, own) in bundles.iter().enumerate() {
                for (digit, &(column, _)) in own.columns.iter().enumerate() {
                    places[column] =
                        Place { matrix, bundle, bins: (own.columns.len() > 1).then(|| own.bins_of(digit)) };
                }
            }
        }
        let chunks = (0..(shares * matrices.len()).min(4 * threads)).map(|_| Chunk::new(rows)).collect();
        Self { matrices, partials, chunks, shares, places }
    }

    /// The sums that it takes to give every column's totals, beyond one for each bin.
    pub fn shared_codes(&self) -> usize {
        self.places.iter().flat_map(|place| &place.bins).map(Vec::len).sum()
    }

    /// Sums the `rows` rows of a leaf.
    pub fn build(&mut self, leaf_rows: LeafRows, rows: usize) {
        let Some(most) = self.partials.first().map(Vec::len) else { return };
        let (blocks, shares) = (leaf_rows.partition.blocks(), (rows / 512).clamp(1, most));
        self.shares = shares;
        if shares * self.matrices.len() == 1 {
            return self.partials[0][0].build(&self.matrices[0], leaf_rows, 0..blocks, &mut self.chunks[0]);
        }
        let mut tasks: Vec<(usize, &RowMajorBins, &mut PartialHistogram)> =
            Vec::with_capacity(shares * self.matrices.len());
        for (matrix, partials) in self.matrices.iter().zip(&mut self.partials) {
            tasks.extend(partials.iter_mut().take(shares).enumerate().map(|(share, partial)| (share, matrix, partial)));
        }
        // A thread then tends to sum the blocks that it partitioned.
        tasks.sort_by_key(|task| task.0);
        let size = tasks.len().div_ceil(self.chunks.len());
        let stretches = tasks.par_chunks_mut(size).zip(&mut self.chunks);
        stretches.with_min_len(grain((rows + 64) * self.places.len())).for_each(|(tasks, chunk)| {
            for (share, matrix, partial) in tasks {
                partial.build(matrix, leaf_rows, *share * blocks / shares..(*share + 1) * blocks / shares, chunk);
            }
        });
    }

    /// Writes one column's totals from the last build.
    pub fn totals(&self, column: usize, out: &mut CumulativeHistogram) {
        let place = &self.places[column];
        let partials = &self.partials[place.matrix][..self.shares];
        let load =
            partials.iter().try_fold(GradientSum::default(), |load, partial| Some(load + partial.packed_load()?));
        match load.is_some_and(GradientSum::fits) {
            true => place.packed_totals(partials, out.make_packed()),
            false => place.wide_totals(partials, out.make_wide()),
        }
    }
}

impl Place {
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
    use crate::binning::BinnedColumn;
    use crate::loss::gradients::{GRADIENT_SHIFT, HESSIAN_SHIFT};
    use crate::tree::histogram::{Cumulative, Form};
    use crate::tree::{BinSplit, Partition};

    #[test]
    fn each_instruction_set_counts_as_a_plain_loop_would() {
        const ROWS: usize = 70_000;
        let mut random = fastrand::Rng::with_seed(5);
        let sizes = [255, 2, 2, 3, 300, 1, 17, 2, 5, 128, 256, 13].repeat(6);
        let feature_bins =
            |(feature, &missing)| FeatureBins { feature, missing, edges: None, encoding: None, codes: Vec::new() };
        let column_bins: Vec<FeatureBins> = sizes.iter().enumerate().map(feature_bins).collect();
        let column = |feature_bins: &FeatureBins| {
            let used = feature_bins.missing + random.usize(..2);
            let bins: Vec<u32> = (0..ROWS).map(|_| random.usize(..used) as u32).collect();
            BinnedColumn::new(ROWS, feature_bins.missing, |first, out| {
                out.copy_from_slice(&bins[first..first + out.len()])
            })
        };
        let table: Vec<BinnedColumn> = column_bins.iter().map(column).collect();
        let word = |_| (random.i64(-2000..2000) as u64) << GRADIENT_SHIFT | random.u64(..1000) << HESSIAN_SHIFT | 1;
        let words: Vec<PackedGradient> = (0..ROWS).map(word).collect();
        let matrices = RowMajorBins::all(&table, ROWS);
        assert!(matrices.iter().flat_map(|matrix| &matrix.bundles).any(|bundle| bundle.columns.len() > 2));

        let mut partition = Partition::new(ROWS);
        partition.reset();
        partition.apply(
            &[BinSplit { leaf: 0, column: 0, left: (0..256).map(|bin| bin < 9).collect(), parted: None }],
            &table,
            0,
        );
        let mut builder = HistogramBuilder::new(&matrices, &column_bins, ROWS, partition.blocks());
        for leaf in 0..2 {
            crate::numeric::simd::forced::on_each(|| {
                builder.build(
                    LeafRows { table: &table, words: &words, partition: &partition, leaf },
                    partition.count(leaf),
                );
                for (column, feature_bins) in column_bins.iter().enumerate() {
                    let (mut expected, mut totals) = (
                        vec![GradientSum::default(); feature_bins.missing + 1],
                        CumulativeHistogram::new(feature_bins),
                    );
                    for row in partition.rows(leaf) {
                        let sums = &mut expected[table[column].get(row)];
                        *sums = *sums + words.as_slice().at(row);
                    }
                    builder.totals(column, &mut totals);
                    let bins = 0..expected.len();
                    let found: Vec<GradientSum> = match (leaf, totals.form()) {
                        (0, Form::Packed(totals)) => bins.map(|bin| totals.bin(bin)).collect(),
                        (1, Form::Wide(totals)) => bins.map(|bin| totals.bin(bin)).collect(),
                        _ => panic!("only the small leaf fits in words"),
                    };
                    assert_eq!(found, expected, "column {column}");
                }
            });
        }
    }
}
