//! Times each kernel alone, on one thread: `make bench-kernels`.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::Float32Array;

use crate::binning::{Binning, RowMajorBins};
use crate::data::Dataset;
use crate::data::Rows;
use crate::data::Source;
use crate::loss::gradients::{Gradients, LossEvaluator};
use crate::model::ObjectiveKind;
use crate::numeric::math::mix;
use crate::predict::{self, Frame};
use crate::tree;
use crate::{Column, Options, Result, loss, train};

const ROWS: usize = 1_000_000;
const FEATURES: usize = 28;

/// The least seconds that `work` takes in five tries.
fn seconds<T>(mut work: impl FnMut() -> T) -> f64 {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    };
    (0..5).map(time).fold(f64::INFINITY, f64::min)
}

/// Prints kernels' times in cycles.
pub(crate) struct Report {
    hertz: f64,
}

impl Report {
    fn new() -> Self {
        // On x86-64, each step of this chain takes four cycles: three to multiply, and one for the rest.
        let chain = || (0..20_000_000).fold(black_box(3_u64), |x, _| x.wrapping_mul(x) ^ 0x5555);
        let hertz = 20e6 * 4.0 / seconds(chain);
        println!("\n## kernels, at {:.2} GHz\n\n| kernel | cycles | for each |\n|---|--:|---|", hertz / 1e9);
        Self { hertz }
    }

    /// Times work that handles `count` of `unit`.
    pub fn time<T>(&self, kernel: &str, count: usize, unit: &str, work: impl FnMut() -> T) {
        println!("| {kernel} | {:.2} | {unit} |", seconds(work) * self.hertz / count as f64);
    }
}

/// The least that a histogram can cost: for each row and feature, a load of the bin and an addition to memory.
fn bare_additions() -> [[u64; 264]; 8] {
    let rows: Vec<[u8; 8]> = (0..1024).map(|row| mix(row).to_le_bytes()).collect();
    let mut slots = [[0; 264]; 8];
    for word in 0..1000 {
        for row in black_box(&rows) {
            slots.iter_mut().zip(row).for_each(|(slots, &bin)| slots[usize::from(bin)] += word);
        }
    }
    slots
}

/// Runs them all.
pub fn run() -> Result<()> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("one thread").install(all)
}

fn all() -> Result<()> {
    let uniform = |index: usize| (mix(index as u64) >> 40) as f32 / (1 << 24) as f32;
    let column = |name: String, values: Float32Array| Column::new(name, Arc::new(values));
    let feature = |at: usize| column(format!("x{at}"), (0..ROWS).map(|row| uniform(at * ROWS + row)).collect());
    let features: Vec<Column> = (0..FEATURES).map(feature).collect();
    let label = |row: usize| f32::from((0..=FEATURES).map(|at| uniform(at * ROWS + row)).sum::<f32>() > 14.5);
    let target = column("y".into(), (0..ROWS).map(label).collect());
    let (report, rows, cells) = (Report::new(), Rows::Range(0..ROWS), ROWS * FEATURES);

    report.time("bare additions, in the first-level cache", 8 * 1000 * 1024, "addition", bare_additions);

    let dataset = Dataset { target: Source::new(&target, "target")?.numbers(&rows), ..Dataset::default() };
    let mut evaluator = LossEvaluator::new(
        loss::objective(&ObjectiveKind::LogLoss, 1, None, loss::Gain::Exponential, &dataset),
        &dataset,
    );
    let (scores, mut gradients) = ([(0..ROWS).map(|row| uniform(row).into()).collect()], [Gradients::new(ROWS, false)]);
    report.time("gradients and loss", ROWS, "row", || evaluator.evaluate(&scores, &mut gradients));

    let (sources, categorical, gradients) = (Source::features(&features)?, &[false; FEATURES], &gradients);
    let binning = Binning { dataset: &dataset, categorical, max_bins: 255, gradients, monitor: &() };
    report.time("binning, edges included", cells, "row and feature", || binning.run(&sources, Vec::new));
    let (mapper, table) = binning.run(&sources, Vec::new)?;
    report.time("rows from columns", cells, "row and feature", || RowMajorBins::all(&table, ROWS));
    tree::time_kernels(&report, &mapper.columns, &table, &gradients[0]);

    for leaves in [31, 255] {
        let options = Options::new().with("objective", "log_loss").with("n_trees", 100).with("max_leaves", leaves);
        let model = train(&target, &features, &options, &())?.expect("every row is usable");
        let frame = Frame::new(&features)?;
        let (inputs, kernel) = (frame.inputs(&model)?, format!("prediction, {leaves} leaves"));
        report.time(&kernel, ROWS * 100, "row and tree", || predict::scores(&inputs, &rows, 100));
    }
    Ok(())
}
