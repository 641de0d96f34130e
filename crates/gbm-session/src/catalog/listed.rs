//! Describes a table or a view for `information_schema` and `pg_catalog`, without reading or planning it.
//!
//! So a listing is quick, and a view whose tables are gone does not break it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::internal_err;
use datafusion::datasource::TableType;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use gbm_database::{Relation, RelationKind};

#[derive(Debug)]
pub struct ListedTable {
    columns: SchemaRef,
    table_type: TableType,
    definition: Option<String>,
}

impl ListedTable {
    pub fn of(relation: &Relation) -> Self {
        let (table_type, definition) = match &relation.kind {
            RelationKind::Table { .. } => (TableType::Base, None),
            RelationKind::View(query) => (TableType::View, Some(query.sql.clone())),
            RelationKind::External { sql, .. } => (TableType::Base, Some(sql.clone())),
        };
        Self { columns: relation.columns.clone(), table_type, definition }
    }
}

#[async_trait]
impl TableProvider for ListedTable {
    fn schema(&self) -> SchemaRef {
        self.columns.clone()
    }

    fn table_type(&self) -> TableType {
        self.table_type
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.definition.as_deref()
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("a statement reads a table that was not opened for it")
    }
}
