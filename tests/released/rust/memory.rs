//! `arrow-gbm`: memory limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_gbm::query::{self, Arguments};
use arrow_gbm::{Column, ErrorKind, Monitor, Options};
use datafusion::arrow::array::Float64Array;

/// The bytes that are left.
struct Limit(AtomicUsize);

impl Monitor for Limit {
    fn reserve(&self, bytes: usize) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }

    fn release(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }
}

#[test]
fn a_monitor_grants_memory_and_gets_it_back() {
    let column = |name| Column::new(name, Arc::new(Float64Array::from_iter_values((0..1000).map(f64::from))));
    let arguments = || Arguments::new(vec![column("y")], vec![column("x")], Options::new().with("n_trees", 2));
    let train = query::function("train").unwrap();
    let (ample, scant) = (Limit(AtomicUsize::new(1 << 30)), Limit(AtomicUsize::new(100)));
    assert_eq!(&train.consume(arguments(), &ample).unwrap(), &train.call(&arguments(), &()).unwrap());
    assert_eq!(train.consume(arguments(), &scant).unwrap_err().kind(), ErrorKind::Memory);
    assert_eq!([ample.0.into_inner(), scant.0.into_inner()], [1 << 30, 100]);
}
