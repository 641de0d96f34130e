//! The accumulator for a single group: a query without `GROUP BY`, or one partition of a window.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::groups::GroupedRows;
use crate::error::catch_panic;

#[derive(Debug)]
pub struct SingleGroup {
    groups: GroupedRows,
    /// The cached result. A window may call `evaluate` more than once, and the first call frees the rows.
    result: Option<ScalarValue>,
}

impl SingleGroup {
    pub fn new(groups: GroupedRows) -> Self {
        Self { groups, result: None }
    }
}

impl Accumulator for SingleGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if self.result.is_some() {
            return Err(self.groups.function.partial_window_error());
        }
        catch_panic(|| self.groups.add_runs(values, &[(0, values[0].len())], 1))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.groups.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let lists = self.groups.state(EmitTo::First(1))?;
        Ok(lists.iter().map(|list| ScalarValue::LargeList(Arc::new(list.as_list().clone()))).collect())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let result = match self.result.take() {
            Some(result) => result,
            None => ScalarValue::try_from_array(&self.groups.evaluate(EmitTo::First(1))?, 0)?,
        };
        Ok(self.result.insert(result).clone())
    }

    fn size(&self) -> usize {
        self.groups.size() + self.result.as_ref().map_or(0, ScalarValue::size)
    }
}
