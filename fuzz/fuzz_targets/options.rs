//! Options as JSON, checked for every function and then used to forecast and train on a few rows.
#![no_main]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{Date32Array, Float64Array};
use arrow_gbm::query::{Arguments, function, functions};
use arrow_gbm::{Column, Monitor, Options, Progress};
use arrow_gbm_fuzz::{allowed, exercise, numbers, texts};

/// Cancels training after a few rounds, however many the options ask for.
#[derive(Default)]
struct Impatient(AtomicUsize);

impl Monitor for Impatient {
    fn progress(&self, _: &Progress) {
        self.0.fetch_add(1, Relaxed);
    }

    fn cancelled(&self) -> bool {
        self.0.load(Relaxed) > 8
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some(options) = allowed(Options::from_json(text)) else { return };
    for function in functions() {
        allowed(function.check(&options));
    }
    let target = Column::new("y", Arc::new(Float64Array::from(vec![1.0, 2.0, 1.0, 2.0, 2.0, 1.0, 2.0, 1.0])));
    // A pool of a thousand threads for each input would only time the system.
    let options = options.with("threads", None::<u8>);
    let days = Column::new("day", Arc::new(Date32Array::from_iter_values((0..8).map(|week| 19_000 + 7 * week))));
    let series = Arguments::new(vec![target.clone(), days], vec![], options.clone());
    for name in ["forecast", "backtest", "backtest_rows", "anomalies"] {
        allowed(function(name).unwrap().consume(series.clone(), &Impatient::default()));
    }
    let trained = arrow_gbm::train(&target, &[numbers("x"), texts("c")], &options, &Impatient::default());
    if let Some(model) = allowed(trained).flatten() {
        exercise(&model);
    }
});
