//! Offers the functions that describe one model as table functions too: `SELECT * FROM gbm_importance(model)`.

use std::sync::Arc;

use arrow_gbm::query::Parameter;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Column, UnnestOptions};
use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ScalarUDF};

use crate::function::SqlFunction;
use crate::scalar::Scalar;

/// The name of the column that holds the function's result, until that is unnested.
const RESULT: &str = "result";

#[derive(Debug)]
pub struct Table(SqlFunction);

impl Table {
    /// Returns the table form of a function, if the function takes only a model.
    pub fn of(function: &SqlFunction) -> Option<Self> {
        (function.core.parameters() == [Parameter::Model]).then(|| Self(function.clone()))
    }
}

impl TableFunctionImpl for Table {
    /// Returns a view with a column for each field of the result, and a row for each item if the result is a list.
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let result = ScalarUDF::from(Scalar(self.0.clone())).call(call.exprs().to_vec());
        let mut rows = LogicalPlanBuilder::empty(true).project([result.alias(RESULT)])?;
        if !matches!(self.0.core.result_type(), DataType::Struct(_)) {
            rows = rows.unnest_column_with_options(RESULT, UnnestOptions::new().with_preserve_nulls(false))?;
        }
        let rows = rows.unnest_column(RESULT)?;
        let with_field_name = |column: Column| {
            let field = column.name[RESULT.len() + 1..].to_owned();
            Expr::Column(column).alias(field)
        };
        let columns = rows.schema().columns().into_iter().map(with_field_name);
        Ok(Arc::new(ViewTable::new(rows.project(columns)?.build()?, None)))
    }
}
