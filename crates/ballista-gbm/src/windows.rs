//! Keeps the scheduler from turning window functions round.
//!
//! To use rows that are sorted the other way, DataFusion runs `lag` or `nth_value` reversed. The plan that an executor
//! gets does not say so, and its results are then those of the opposite order.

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
            ctx.register_udwf(Forwards(function.clone()).into());
        }
    }
}

/// The same function under the same name, but with no reverse.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Forwards(Arc<WindowUDF>);

impl WindowUDFImpl for Forwards {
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
