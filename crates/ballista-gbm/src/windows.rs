//! Prevents the scheduler from reversing window functions.
//!
//! To reuse rows that are sorted in the opposite order, DataFusion runs a reversed form of `lag` or `nth_value`. The
//! plan that an executor receives does not record the reversal, so the results would be those of the opposite order.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{LimitEffect, PartitionEvaluator, ReversedUDWF, Signature, WindowUDF, WindowUDFImpl};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::prelude::SessionContext;

pub fn forbid_reversal(ctx: &SessionContext) {
    for function in ctx.state().window_functions().values() {
        if let ReversedUDWF::Reversed(_) = function.reverse_expr() {
            ctx.register_udwf(Irreversible(function.clone()).into());
        }
    }
}

/// Wraps a window function under the same name, but offers no reversed form.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Irreversible(Arc<WindowUDF>);

impl WindowUDFImpl for Irreversible {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn expressions(&self, arguments: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.0.expressions(arguments)
    }

    fn partition_evaluator(&self, arguments: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        self.0.partition_evaluator_factory(arguments)
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.0.field(arguments)
    }

    fn sort_options(&self) -> Option<SortOptions> {
        self.0.sort_options()
    }

    fn limit_effect(&self, arguments: &[Arc<dyn PhysicalExpr>]) -> LimitEffect {
        self.0.inner().limit_effect(arguments)
    }
}
