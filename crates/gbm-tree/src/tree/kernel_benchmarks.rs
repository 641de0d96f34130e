//! Times the kernels that grow a tree.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use super::histogram::{HistogramBuilder, LeafRows};
use super::split::{ColumnSearch, SplitParams, StepBounds};
use super::{BinSplit, Partition};
use crate::binning::{BinnedColumn, FeatureBins, RowMajorCopy};
use crate::loss::gradients::PackedGradient;

/// Runs `work` five times, and returns the shortest time in seconds.
fn min_seconds<T>(mut work: impl FnMut() -> T) -> f64 {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    };
    (0..5).map(time).fold(f64::INFINITY, f64::min)
}

/// Prints a Markdown table of the kernels' times, in processor cycles.
pub struct Report {
    hertz: f64,
}

impl Report {
    /// Measures the processor's clock rate, and prints the table's header.
    pub fn measure_clock() -> Self {
        // On x86-64, each step of this dependency chain takes four cycles: three for the multiplication and one for the
        // xor.
        let chain = || (0..20_000_000).fold(black_box(3_u64), |x, _| x.wrapping_mul(x) ^ 0x5555);
        let hertz = 20e6 * 4.0 / min_seconds(chain);
        println!("\n## kernels, at {:.2} GHz\n\n| kernel | cycles | for each |\n|---|--:|---|", hertz / 1e9);
        Self { hertz }
    }

    /// Times `work`, which processes `count` of `unit`, and prints the cycles for each unit.
    pub fn time<T>(&self, kernel: &str, count: usize, unit: &str, work: impl FnMut() -> T) {
        println!("| {kernel} | {:.2} | {unit} |", min_seconds(work) * self.hertz / count as f64);
    }
}

/// Times the partition, the histograms and the split search on a table.
pub fn time_kernels(
    report: &Report,
    column_bins: &[FeatureBins],
    table: &[Arc<BinnedColumn>],
    gradients: &[PackedGradient],
) {
    let (rows, mut partition, mut out) = (gradients.len(), Partition::new(gradients.len()), [Vec::new()]);
    let builder = HistogramBuilder::from_table(
        table,
        column_bins.iter().map(FeatureBins::bin_count).collect(),
        rows,
        RowMajorCopy::All,
    );
    let halve = |column| BinSplit { leaf: 0, column, goes_left: (0..256).map(|bin| bin < 128).collect() };
    report.time("partition", rows, "row", || {
        partition.reset();
        partition.apply(&[halve(0)], table);
    });
    for (kernel, depth) in
        [("histogram, all rows", 0), ("histogram, one row in 8", 3), ("histogram, one row in 128", 7)]
    {
        partition.reset();
        partition.apply(&(0..depth).map(halve).collect::<Vec<_>>(), table);
        let (count, leaf_rows) =
            (partition.row_count(0), LeafRows { table, gradients, partition: &partition, leaf: 0 });
        report.time(kernel, count * column_bins.len(), "row and feature", || builder.build(|_| leaf_rows, &mut out));
    }

    let split_params =
        &SplitParams { min_rows: 1.0, min_hessian: 1.0, min_gain: 0.0, l1: 0.0, l2: 0.0, category_penalty: 0.0 };
    let (totals, bins) = (&out[0][0], column_bins[0].missing_bin);
    let search = ColumnSearch {
        split_params,
        bounds: StepBounds::UNBOUNDED,
        column: 0,
        feature_bins: &column_bins[0],
        direction: 0,
        gain_to_beat: 0.0,
        seed: 0,
    };
    report.time("split search", 1000 * bins, "bin", || (0..1000).filter_map(|_| search.best_split(totals)).count());
}
