//! Makes a [`Destination`] a DataFusion table, so that a `COPY` can be planned as an `INSERT`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::TableType;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::ExecutionPlan;

use super::destination::Destination;
use super::sink::Sink;
use crate::format::state_of;

#[async_trait]
impl TableProvider for Destination {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan_err!("the destination of a COPY cannot be read")
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        rows: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // The names come from the statement, and the types from the physical plan. The analyzer may have widened a
        // type, or found that a column can be NULL.
        let merge_field = |(logical, physical): (&FieldRef, &FieldRef)| {
            Field::clone(physical)
                .with_name(logical.name())
                .with_nullable(logical.is_nullable() || physical.is_nullable())
        };
        let fields: Vec<_> = self.schema.fields().iter().zip(rows.schema().fields()).map(merge_field).collect();
        let destination = Self { schema: Schema::new(fields).into(), ..self.clone() };
        let order = rows.properties().output_ordering().cloned().map(Into::into);
        Ok(Arc::new(DataSinkExec::new(rows, Arc::new(Sink::new(destination, state_of(session)?.clone())), order)))
    }
}
