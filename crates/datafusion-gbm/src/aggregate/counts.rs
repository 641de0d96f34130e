//! The accumulator of `gbm_drift`, whose state is a few counts for each feature rather than the rows.

use arrow_gbm::query::drift::Drift;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

use crate::error::{contained, translate};
use crate::function::SqlFunction;
use crate::layout::Layout;

#[derive(Debug)]
pub struct Counts {
    function: SqlFunction,
    layout: Layout,
    drift: Drift,
}

impl Counts {
    pub fn new(function: SqlFunction, layout: Layout) -> Self {
        Self { function, layout, drift: Drift::default() }
    }

    fn translated<T>(&self, result: arrow_gbm::Result<T>) -> Result<T> {
        result.map_err(|error| translate(&self.function.name, error))
    }
}

impl Accumulator for Counts {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        contained(|| {
            let added = self.drift.add(&self.layout.of_batch(values)?, self.function.monitor.as_ref());
            self.translated(added)
        })
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        contained(|| {
            let merged = states[0].as_binary::<i64>().iter().flatten().try_for_each(|state| self.drift.merge(state));
            self.translated(merged)
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(self.drift.state()))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        contained(|| ScalarValue::try_from_array(&self.translated(self.drift.result())?, 0))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.layout.slots[..]) + self.drift.bytes()
    }
}
