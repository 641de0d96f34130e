//! Times each kernel on one thread, and the serial fraction of each phase of training. `make bench-kernels` runs it.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::Arc;

use arrow_array::Float32Array;
use gbm_base::data::{ColumnReader, RowMetadata, Rows};
use gbm_base::numeric::math::mix;
use gbm_base::numeric::serial_time::clock;
use gbm_base::{Column, Result};
use gbm_model::model::ObjectiveKind;
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::TRAINING;
use gbm_model::predict::FeatureColumns;
use gbm_model::{Options, predict};
use gbm_shard::{Call, Shard};
use gbm_train::InMemoryJob;
use gbm_tree::binning::{BinMapper, BinnedColumn, FeatureProfile, RowMajorBins, ValueSketch};
use gbm_tree::loss::gradients::{GradientPass, Gradients};
use gbm_tree::loss::{FixedTotals, HighPrecision, LossEvaluator, RelevanceGain};
use gbm_tree::tree::Report;
use gbm_tree::{loss, tree};

use crate::train;

const ROWS: usize = 1_000_000;
const FEATURES: usize = 28;

/// Does the minimum work of a histogram: for each row and feature, it loads a bin and adds to memory.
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

/// Runs all the benchmarks and prints their tables. The argument `serial` skips the kernels.
pub fn run() -> Result<()> {
    let (target, features) = generate_table();
    if std::env::args().all(|argument| argument != "serial") {
        let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("one thread");
        one_thread.install(|| report_kernels(&target, &features))?;
    }
    let options = Options::new().with("objective", "log_loss");
    let fixed = |leaves| options.clone().with("n_trees", 100).with("max_leaves", leaves).with("feature_sample", 1);
    for (title, options) in [("31 leaves", fixed(31)), ("255 leaves", fixed(255)), ("no options", options.clone())] {
        report_serial_time(title, (target.clone(), features.clone()), &options.check(TRAINING)?)?;
    }
    Ok(())
}

/// A shard that attributes its time to a phase named after the request that it is answering.
struct MeteredShard<'a>(&'a dyn Shard);

const BETWEEN_REQUESTS: &str = "split search, and all else";

impl Shard for MeteredShard<'_> {
    fn dispatch(&self, call: &mut dyn Call) -> Result<()> {
        let name = call.request_name();
        clock::enter(name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(name));
        let outcome = self.0.dispatch(call);
        clock::enter(BETWEEN_REQUESTS);
        outcome
    }
}

/// Trains a model, and prints each phase's time and the part of it in which only one thread was working.
fn report_serial_time(title: &str, (target, features): (Column, Vec<Column>), options: &CheckedOptions) -> Result<()> {
    let (model, phases) = clock::measure(BETWEEN_REQUESTS, || {
        InMemoryJob { target, features, options, init_model: None, custom_loss: None, monitor: &() }
            .run(|job, shard| gbm_train::train(job, &MeteredShard(shard)))
    });
    let total @ [total_seconds, _] = phases
        .values()
        .fold([0.0; 2], |[total, total_serial], [seconds, serial]| [total + seconds, total_serial + serial]);
    println!("\n## serial time, {title}\n\n| phase | seconds | with one thread at work, % of all |\n|---|--:|--:|");
    for (phase, [seconds, serial]) in phases.into_iter().chain([("all", total)]) {
        println!("| {phase} | {seconds:.3} | {:.2} |", 100.0 * serial / total_seconds);
    }
    model.map(drop)
}

/// Hashes an index to a number between 0 and 1.
fn uniform(index: usize) -> f32 {
    (mix(index as u64) >> 40) as f32 / (1 << 24) as f32
}

/// Returns a binary target, and uniform features whose noisy sum decides it.
fn generate_table() -> (Column, Vec<Column>) {
    let column = |name: String, values: Float32Array| Column::new(name, Arc::new(values));
    let feature_column =
        |feature: usize| column(format!("x{feature}"), (0..ROWS).map(|row| uniform(feature * ROWS + row)).collect());
    let features: Vec<Column> = (0..FEATURES).map(feature_column).collect();
    let label = |row: usize| f32::from((0..=FEATURES).map(|feature| uniform(feature * ROWS + row)).sum::<f32>() > 14.5);
    (column("y".into(), (0..ROWS).map(label).collect()), features)
}

fn report_kernels(target: &Column, features: &[Column]) -> Result<()> {
    let (report, rows, cells) = (Report::measure_clock(), Rows::Range(0..ROWS), ROWS * FEATURES);

    report.time("bare additions, in the first-level cache", 8 * 1000 * 1024, "addition", bare_additions);

    let metadata =
        &RowMetadata { target: ColumnReader::new(target, "target")?.numbers(&rows), ..RowMetadata::default() };
    let objective = &*loss::build_objective(&ObjectiveKind::LogLoss, 1, None, RelevanceGain::Exponential);
    let (scores, gradients) =
        ((0..ROWS).map(|row| uniform(row).into()).collect::<Vec<_>>(), RefCell::new(Gradients::default()));
    let mut evaluator = LossEvaluator::new(
        ROWS,
        FixedTotals { constant_loss: 0.0, total_weight: ROWS as f64 },
        1,
        HighPrecision::BeyondUnevenness(f64::INFINITY),
    );
    report.time("gradients and loss", ROWS, "row", || {
        evaluator.evaluate(0.0, |rounding| {
            Ok(GradientPass { objective, metadata, scores: &[&scores], rounding }
                .run(vec![&mut gradients.borrow_mut()]))
        })
    });

    let readers = ColumnReader::for_feature_columns(features)?;
    let bin = |(index, reader): (usize, &ColumnReader)| {
        let fill = |first: usize, out: &mut [f64]| reader.fill(&Rows::Range(first..first + out.len()), out);
        let profile = FeatureProfile::Numbers(ValueSketch::scan(ROWS, &fill, 255));
        let feature_bins = BinMapper::for_feature(index, reader, profile, None).columns.remove(0);
        let column = BinnedColumn::from_numbers(ROWS, &fill, &feature_bins.edges.as_ref().expect("a number").edges);
        (feature_bins, Arc::new(column))
    };
    let bin_all = || -> (Vec<_>, Vec<_>) { readers.iter().enumerate().map(bin).unzip() };
    report.time("binning, edges included", cells, "row and feature", bin_all);
    let (column_bins, table) = bin_all();
    report.time("rows from columns", cells, "row and feature", || {
        RowMajorBins::build_all(&table, ROWS, gbm_tree::binning::RowMajorCopy::All)
    });
    tree::time_kernels(&report, &column_bins, &table, &gradients.borrow().packed);

    for leaves in [31, 255] {
        let options = Options::new().with("objective", "log_loss").with("n_trees", 100).with("max_leaves", leaves);
        let model = train(target, features, &options, &())?.expect("every row is usable").inner;
        let feature_columns = FeatureColumns::from_columns(features)?;
        let (inputs, kernel) = (feature_columns.inputs(&model)?, format!("prediction, {leaves} leaves"));
        report.time(&kernel, ROWS * 100, "row and tree", || predict::score_rows(&inputs, &rows, 100));
    }
    Ok(())
}
