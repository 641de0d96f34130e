//! Reads a table of an attached database, a batch at a time.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::datasource::TableType;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use tokio::sync::mpsc::Sender;

use super::filters::Conditions;
use super::{Attached, Column, Name};
use crate::cells::{Cell, Cells};

/// A batch of long values ends at about this size.
const BATCH_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub struct Table {
    attached: Arc<Attached>,
    name: Name,
    columns: Vec<Column>,
}

impl Table {
    pub fn new(attached: Arc<Attached>, name: Name, columns: Vec<Column>) -> Self {
        Self { attached, name, columns }
    }

    /// The labels of a column, in their order, if it is an enum.
    pub fn labels(&self, column_name: &str) -> Option<Arc<[String]>> {
        self.columns.iter().find(|column| column.name == column_name)?.labels.clone()
    }

    fn conditions(&self) -> Conditions<'_> {
        Conditions::new(self.attached.database.as_ref(), &self.columns)
    }
}

fn schema_of(columns: &[Column]) -> SchemaRef {
    let fields = columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        schema_of(&self.columns)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The database may send rows that do not match, so DataFusion tests them again.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.conditions().sql(filter) {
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
        let columns =
            projection.map_or(self.columns.clone(), |all| all.iter().map(|&at| self.columns[at].clone()).collect());
        let selected = Vec::from_iter(columns.iter().map(|column| &*column.sql)).join(", ");
        let mut sql = format!("SELECT {} FROM {}", if columns.is_empty() { "1" } else { &selected }, self.name.sql());
        let mut conditions = self.conditions();
        for (place, filter) in filters.iter().enumerate() {
            let condition = conditions.sql(filter).unwrap_or("1 = 1".into());
            sql += &format!(" {} {condition}", if place == 0 { "WHERE" } else { "AND" });
        }
        sql.extend(limit.filter(|_| filters.is_empty()).map(|rows| format!(" LIMIT {rows}")));
        let (attached, schema, parameters) = (self.attached.clone(), schema_of(&columns), conditions.parameters);
        let scan = Scan { attached, table: self.name.table.clone(), sql, parameters, columns, schema: schema.clone() };
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(scan)], None, [], false, None)?))
    }
}

#[derive(Clone, Debug)]
struct Scan {
    attached: Arc<Attached>,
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
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 1);
        let cells = self.columns.iter().map(|column| Cells::new(&column.sent_type)).collect();
        let max_rows = task.session_config().batch_size();
        let batches = Batches { scan: self.clone(), cells, rows: 0, bytes: 0, max_rows, sender: stream.tx() };
        let Self { attached, sql, parameters, .. } = self.clone();
        stream.spawn(async move { attached.database.read(sql, parameters, batches).await });
        stream.build()
    }
}

/// Takes a query's rows, and passes them on in batches.
pub struct Batches {
    scan: Scan,
    cells: Vec<Cells>,
    rows: usize,
    bytes: usize,
    max_rows: usize,
    sender: Sender<Result<RecordBatch>>,
}

impl Batches {
    /// Adds a row, whose value in each column `cell` gives. It is true if it is time to [`Self::send`].
    pub fn push<'a>(&mut self, cell: impl Fn(usize) -> Result<Cell<'a>>) -> Result<bool> {
        for (place, (cells, column)) in self.cells.iter_mut().zip(&self.scan.columns).enumerate() {
            let pushed = cell(place).and_then(|cell| cells.push(&cell));
            self.bytes += pushed.map_err(|error| self.scan.unreadable(column, error))?;
        }
        self.rows += 1;
        Ok(self.rows >= self.max_rows || self.bytes >= BATCH_BYTES)
    }

    pub async fn send(&mut self) -> Result<()> {
        let finish = |(cells, column): (&mut Cells, &Column)| {
            let converted = cells.take().and_then(|values| (column.convert)(&values, &column.data_type));
            converted.map_err(|error| self.scan.unreadable(column, error))
        };
        let columns = self.cells.iter_mut().zip(&self.scan.columns).map(finish).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        let batch = RecordBatch::try_new_with_options(self.scan.schema.clone(), columns, &options)?;
        (self.rows, self.bytes) = (0, 0);
        self.sender.send(Ok(batch)).await.map_err(|_| exec_datafusion_err!("the query has ended"))
    }
}

impl Scan {
    fn unreadable(&self, column: &Column, error: DataFusionError) -> DataFusionError {
        let (Column { name, data_type, .. }, table) = (column, &self.table);
        exec_datafusion_err!(
            "cannot read the column {name} of {table} as {data_type}: {}. Correct the value, or cast the column to a \
             type that holds it, in a view in that database",
            error.message()
        )
    }
}
