//! Training under a memory limit, and how long training keeps its input alive.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use arrow_array::{Array, ArrayRef, Float64Array};
use gbm_base::{Column, ErrorKind, Monitor, Progress, Result};
use serde_json::{Value, json};

use super::tables::{numbers, options, texts};
use crate::query::{Arguments, function};

/// A monitor that refuses to reserve more than `max_bytes`.
#[derive(Default)]
struct MemoryLimit {
    max_bytes: usize,
    used: AtomicUsize,
    peak: AtomicUsize,
    rounds: AtomicUsize,
}

impl Monitor for MemoryLimit {
    fn progress(&self, _: &Progress) {
        self.rounds.fetch_add(1, Relaxed);
    }

    fn reserve(&self, bytes: usize) -> bool {
        let grow = |used: usize| Some(used + bytes).filter(|&total| total <= self.max_bytes);
        let previous = self.used.fetch_update(Relaxed, Relaxed, grow);
        previous.map(|used| self.peak.fetch_max(used + bytes, Relaxed)).is_ok()
    }

    fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// Calls a function under a memory limit, and checks that it releases all that it reserved.
fn call_with_limit(
    name: &str,
    max_bytes: usize,
    target: &Column,
    features: &[Column],
    constants: Value,
) -> (Result<ArrayRef>, MemoryLimit) {
    let limit = MemoryLimit { max_bytes, ..MemoryLimit::default() };
    let arguments = Arguments::new(vec![target.clone()], features.into(), options(constants));
    let result = function(name).unwrap().consume(arguments.clone(), &limit);
    assert_eq!(limit.used.load(Relaxed), 0);
    (result, limit)
}

fn noise(name: &str, rows: usize, seed: u64) -> Column {
    let mut random = fastrand::Rng::with_seed(seed);
    numbers(name, (0..rows).map(|_| random.f64()))
}

#[test]
fn a_memory_error_names_its_cause() {
    let (y, x) = (noise("y", 20_000, 1), [noise("a", 20_000, 2), noise("b", 20_000, 3)]);
    let labels = texts("y", (0..20_000).map(|row| Some(format!("l{}", row % 200))));
    let levels: Vec<f64> = (1..200).map(|step| f64::from(step) / 200.0).collect();
    let wide: Vec<Column> = (0..40).map(|index| noise(&format!("x{index}"), 20_000, index)).collect();
    for (target, features, constants, cause) in [
        (&labels, &x[..], json!({"n_trees": 1}), "200 labels"),
        (&y, &x, json!({"objective": "quantile", "quantile": levels}), "199 labels or quantiles"),
        (&y, &wide, json!({"max_bins": 65_535}), "'max_bins'"),
        (&y, &x, json!({"n_trees": 1_000_000, "max_leaves": 500, "min_leaf_rows": 1}), "'n_trees'"),
    ] {
        let (result, limit) = call_with_limit("train", 20 << 20, target, features, constants);
        let error = result.unwrap_err();
        assert!(error.kind() == ErrorKind::Memory && error.to_string().contains(cause), "{error}");
        assert!(limit.rounds.into_inner() < 300);
    }
}

#[test]
fn a_tight_limit_changes_no_result() {
    let target = texts("y", (0..6_000).map(|row| Some(["a", "b", "c"][row % 3])));
    let features: Vec<Column> = (0..12).map(|index| noise(&format!("x{index}"), 6_000, index)).collect();
    for name in ["train", "cross_validate"] {
        let constants = json!({"n_trees": 2, "max_leaves": 400, "min_leaf_rows": 1});
        let (expected, unlimited) = call_with_limit(name, usize::MAX, &target, &features, constants.clone());
        let (actual, _) = call_with_limit(name, unlimited.peak.into_inner() / 4, &target, &features, constants);
        assert_eq!(actual.unwrap().to_data(), expected.unwrap().to_data());
    }
}

#[test]
fn the_input_columns_are_freed_before_the_first_round() {
    /// Records how many references to the arrays exist in each round.
    struct ReferenceCounter {
        arrays: [Weak<dyn Array>; 2],
        counts: Mutex<Vec<usize>>,
    }
    impl Monitor for ReferenceCounter {
        fn progress(&self, _: &Progress) {
            self.counts.lock().unwrap().push(self.arrays.iter().map(Weak::strong_count).sum());
        }
    }
    let [y, x] = [7, 3]
        .map(|step| Arc::new(Float64Array::from_iter_values((0..99).map(|row| f64::from(row % step)))) as ArrayRef);
    let monitor = ReferenceCounter { arrays: [&y, &x].map(Arc::downgrade), counts: Mutex::default() };
    let arguments =
        Arguments::new(vec![Column::new("y", y)], vec![Column::new("x", x)], options(json!({"n_trees": 2})));
    function("train").unwrap().consume(arguments, &monitor).unwrap();
    assert_eq!(monitor.counts.into_inner().unwrap(), [0, 0]);
}
