//! The accumulator of `gbm_drift`. Its state is a few counts for each feature, rather than the rows.

use arrow_gbm::query::drift::Drift;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

use crate::error::catch_panic;
use crate::function::SqlFunction;
use crate::layout::Layout;

#[derive(Debug)]
pub struct DriftAccumulator {
    function: SqlFunction,
    layout: Layout,
    drift: Drift,
}

impl DriftAccumulator {
    pub fn new(function: SqlFunction, layout: Layout) -> Self {
        Self { function, layout, drift: Drift::default() }
    }
}

impl Accumulator for DriftAccumulator {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        catch_panic(|| {
            let arguments = self.layout.batch_arguments(values)?;
            self.drift.add(&arguments, self.function.monitor.as_ref()).map_err(|error| self.function.translate(error))
        })
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        catch_panic(|| {
            let merged = states[0].as_binary::<i64>().iter().flatten().try_for_each(|state| self.drift.merge(state));
            merged.map_err(|error| self.function.translate(error))
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(self.drift.state()))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        catch_panic(|| {
            let result = self.drift.result().map_err(|error| self.function.translate(error))?;
            ScalarValue::try_from_array(&result, 0)
        })
    }

    fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.layout.slots[..]) + self.drift.bytes()
    }
}
