//! Times the kernels that grow a tree.

use super::histogram::{CumulativeHistogram, HistogramBuilder, LeafRows};
use super::split::{Bounds, Search, SplitParams};
use super::{BinSplit, Partition};
use crate::binning::{BinnedColumn, FeatureBins, RowMajorBins};
use crate::kernel_benchmarks::Report;
use crate::loss::gradients::Gradients;

pub(crate) fn time_kernels(
    report: &Report,
    column_bins: &[FeatureBins],
    table: &[BinnedColumn],
    gradients: &Gradients,
) {
    let rows = gradients.words.len();
    let (matrices, mut partition) = (RowMajorBins::all(table, rows), Partition::new(rows));
    let mut builder = HistogramBuilder::new(&matrices, column_bins, rows, partition.blocks());
    let halve = |column| BinSplit { leaf: 0, column, left: (0..256).map(|bin| bin < 128).collect(), parted: None };
    report.time("partition", rows, "row", || {
        partition.reset();
        partition.apply(&[halve(0)], table, rows);
    });
    for (kernel, depth) in
        [("histogram, all rows", 0), ("histogram, one row in 8", 3), ("histogram, one row in 128", 7)]
    {
        partition.reset();
        partition.apply(&(0..depth).map(halve).collect::<Vec<_>>(), table, rows);
        let (count, leaf_rows) =
            (partition.count(0), LeafRows { table, words: &gradients.words, partition: &partition, leaf: 0 });
        report.time(kernel, count * column_bins.len(), "row and feature", || builder.build(leaf_rows, count));
    }

    let split_params = &SplitParams {
        min_rows: 1.0,
        min_hessian: 1.0,
        min_gain: 0.0,
        l1: 0.0,
        l2: 0.0,
        category_penalty: 0.0,
        extra_trees: false,
    };
    let (mut totals, bins) = (CumulativeHistogram::new(&column_bins[0]), column_bins[0].missing);
    let search = Search {
        split_params,
        bounds: Bounds::NONE,
        column: 0,
        feature_bins: &column_bins[0],
        direction: 0,
        to_beat: 0.0,
        seed: 0,
    };
    report.time("running totals", 1000 * bins, "bin", || (0..1000).for_each(|_| builder.totals(0, &mut totals)));
    report.time("split search", 1000 * bins, "bin", || (0..1000).filter_map(|_| search.best(&totals)).count());
}
