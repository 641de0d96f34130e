//! Times the kernels that grow a tree.

use super::counter::Counter;
use super::histogram::Totals;
use super::split::{Bounds, Rules, Search};
use super::tally::Supply;
use super::{Cut, Partition};
use crate::bins::{Bins, Layout, Panel};
use crate::gradients::Gradients;
use crate::kernel_benchmarks::Report;

pub(crate) fn time_kernels(report: &Report, layouts: &[Layout], table: &[Bins], gradients: &Gradients) {
    let rows = gradients.words.len();
    let (panels, mut partition) = (Panel::all(table, rows), Partition::new(rows));
    let mut counter = Counter::new(&panels, layouts, rows, partition.shards());
    let halve = |column| Cut { leaf: 0, column, left: (0..256).map(|bin| bin < 128).collect(), parted: None };
    report.time("partition", rows, "row", || {
        partition.reset();
        partition.cut(&[halve(0)], table, rows);
    });
    for (kernel, depth) in
        [("histogram, all rows", 0), ("histogram, one row in 8", 3), ("histogram, one row in 128", 7)]
    {
        partition.reset();
        partition.cut(&(0..depth).map(halve).collect::<Vec<_>>(), table, rows);
        let (count, supply) =
            (partition.count(0), Supply { table, words: &gradients.words, partition: &partition, leaf: 0 });
        report.time(kernel, count * layouts.len(), "row and feature", || counter.count(supply, count));
    }

    let rules =
        &Rules { min_rows: 1.0, min_hessian: 1.0, min_gain: 0.0, l1: 0.0, l2: 0.0, category_luck: 0.0, guesses: false };
    let (mut totals, bins) = (Totals::new(&layouts[0]), layouts[0].missing);
    let search =
        Search { rules, bounds: Bounds::NONE, column: 0, layout: &layouts[0], direction: 0, to_beat: 0.0, salt: 0 };
    report.time("running totals", 1000 * bins, "bin", || (0..1000).for_each(|_| counter.totals(0, &mut totals)));
    report.time("split search", 1000 * bins, "bin", || (0..1000).filter_map(|_| search.best(&totals)).count());
}
