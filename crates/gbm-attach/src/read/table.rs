//! A DataFusion table that streams its rows from an attached database.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::datasource::TableType;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::{RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{TryStreamExt, stream};

use super::filters::FilterTranslator;
use crate::database::Database;
use crate::database::batches::BatchSender;
use crate::database::column::{Column, arrow_schema};
use crate::database::names::TableName;
use crate::database::spool::spool;

#[derive(Debug)]
pub struct AttachedTable {
    database: Arc<dyn Database>,
    name: TableName,
    columns: Vec<Column>,
}

impl AttachedTable {
    pub fn new(database: Arc<dyn Database>, name: TableName, columns: Vec<Column>) -> Self {
        Self { database, name, columns }
    }

    /// Returns a column's labels in their declared order, if the column is an enum.
    pub fn enum_labels(&self, column_name: &str) -> Option<Arc<[String]>> {
        self.columns.iter().find(|column| column.name == column_name)?.enum_labels.clone()
    }

    fn filter_translator(&self) -> FilterTranslator<'_> {
        FilterTranslator::new(self.database.as_ref(), &self.columns)
    }
}

#[async_trait]
impl TableProvider for AttachedTable {
    fn schema(&self) -> SchemaRef {
        arrow_schema(&self.columns)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// A translated filter may keep extra rows, so DataFusion applies the filter again.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.filter_translator().translate(filter) {
            Some(_) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns: Vec<Column> = match projection {
            Some(indices) => indices.iter().map(|&index| self.columns[index].clone()).collect(),
            None => self.columns.clone(),
        };
        let selected = Vec::from_iter(columns.iter().map(|column| &*column.sql)).join(", ");
        let mut sql = format!("SELECT {} FROM {}", if columns.is_empty() { "1" } else { &selected }, self.name.sql());
        let mut translator = self.filter_translator();
        for (index, filter) in filters.iter().enumerate() {
            let condition = translator.translate(filter).unwrap_or("1 = 1".into());
            sql += &format!(" {} {condition}", if index == 0 { "WHERE" } else { "AND" });
        }
        // With filters, the database might fill the limit with rows that DataFusion then discards.
        if let Some(limit) = limit.filter(|_| filters.is_empty()) {
            sql += &format!(" LIMIT {limit}");
        }
        let schema = arrow_schema(&columns);
        let scan = Scan {
            database: self.database.clone(),
            table: self.name.table.clone(),
            sql,
            parameters: translator.parameters,
            columns,
            schema: schema.clone(),
        };
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(scan)], None, [], false, None)?))
    }
}

#[derive(Clone, Debug)]
struct Scan {
    database: Arc<dyn Database>,
    table: String,
    sql: String,
    parameters: Vec<ScalarValue>,
    columns: Vec<Column>,
    schema: SchemaRef,
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Self { database, table, sql, parameters, columns, schema } = self.clone();
        let is_in_transaction = database.is_in_transaction();
        let mut stream = RecordBatchReceiverStreamBuilder::new(schema.clone(), 1);
        let batches = BatchSender::new(table, columns, task.session_config().batch_size(), stream.tx());
        stream.spawn(async move { database.read(sql, parameters, batches).await });
        let rows = stream.build();
        if !is_in_transaction {
            return rows;
        }
        // A transaction has one connection, so a scan that waited for its reader would block the query's other scans.
        // Its task also outlives the query, because abandoning a read would end the transaction.
        let spooled = tokio::spawn(async move { spool(&rows.schema(), rows).await });
        let rows = stream::once(async move {
            let batches = spooled.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
            Result::<_>::Ok(stream::iter(batches).err_into())
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, rows.try_flatten()))
    }
}
