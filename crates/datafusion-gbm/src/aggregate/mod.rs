//! Wraps one of the core's aggregates as a DataFusion UDAF.
//!
//! Boosting needs all of a group's rows at once, so the aggregate's state is the rows themselves: one list for each
//! slot of the [`Layout`]. A list with one value means that every row has that value. The exception is `gbm_drift`,
//! whose state is [`counts`].

mod compact;
mod counts;
mod groups;
mod single;
mod store;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Documentation, GroupsAccumulator, Signature};

use self::compact::stored_type;
use self::counts::DriftAccumulator;
use self::groups::GroupedRows;
use self::single::SingleGroup;
use crate::error::catch_panic;
use crate::function::SqlFunction;
use crate::layout::{Layout, is_column};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Aggregate(pub SqlFunction);

impl Aggregate {
    /// Returns whether the aggregate's state is the rows themselves.
    pub fn holds_rows(&self) -> bool {
        self.0.core.name() != "drift"
    }

    fn grouped_rows(&self, call: &AccumulatorArgs) -> Result<GroupedRows> {
        Ok(GroupedRows::new(self.0.clone(), self.layout(call)?))
    }

    fn layout(&self, call: &AccumulatorArgs) -> Result<Layout> {
        if call.is_distinct {
            return Err(self.0.plan_error("DISTINCT is not supported. Use SELECT DISTINCT in a subquery"));
        }
        let is_column = |name: &str| is_column(name, call.schema);
        catch_panic(|| Layout::new(&self.0, call.expr_fields, is_column))
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn signature(&self) -> &Signature {
        &self.0.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.0.documentation)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.0.coerce(types))
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.0.core.result_type())
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        catch_panic(|| self.0.result_field(arguments))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if !self.holds_rows() {
            return Ok(vec![Arc::new(Field::new(format_state_name(call.name, "counts"), DataType::LargeBinary, true))]);
        }
        let layout = catch_panic(|| Layout::new(&self.0, call.input_fields, |_| false))?;
        let lists = layout.slots.iter().enumerate().map(|(index, slot)| {
            let list = DataType::new_large_list(stored_type(&slot.data_type), true);
            Arc::new(Field::new(format_state_name(call.name, &index.to_string()), list, true))
        });
        Ok(lists.collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match self.holds_rows() {
            true => Box::new(SingleGroup::new(self.grouped_rows(&call)?)),
            false => Box::new(DriftAccumulator::new(self.0.clone(), self.layout(&call)?)),
        })
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Err(self.0.partial_window_error())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        self.holds_rows()
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.grouped_rows(&call)?))
    }
}
