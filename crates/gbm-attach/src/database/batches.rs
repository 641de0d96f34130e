//! Collects the rows that a database returns into record batches, and sends those to DataFusion.

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use gbm_postgres_types::{Cell, ColumnBuilder};
use tokio::sync::mpsc::Sender;

use super::column::{Column, arrow_schema};

/// A batch ends at about this size, even if it has fewer rows than the session's batch size.
const MAX_BATCH_BYTES: usize = 16 << 20;

pub struct BatchSender {
    /// The table's name, for error messages.
    table: String,
    columns: Vec<Column>,
    schema: SchemaRef,
    builders: Vec<ColumnBuilder>,
    /// The number of rows in the builders, and their approximate size.
    n_rows: usize,
    n_bytes: usize,
    max_rows: usize,
    sender: Sender<Result<RecordBatch>>,
}

impl BatchSender {
    pub fn new(table: String, columns: Vec<Column>, max_rows: usize, sender: Sender<Result<RecordBatch>>) -> Self {
        let builders = columns.iter().map(|column| ColumnBuilder::new(&column.sent_type)).collect();
        Self { table, schema: arrow_schema(&columns), columns, builders, n_rows: 0, n_bytes: 0, max_rows, sender }
    }

    /// Adds a row, whose value in each column comes from `cell_at`. Returns whether the batch is full and must be sent.
    pub fn push<'a>(&mut self, cell_at: impl Fn(usize) -> Result<Cell<'a>>) -> Result<bool> {
        for (index, (builder, column)) in self.builders.iter_mut().zip(&self.columns).enumerate() {
            let n_bytes = cell_at(index).and_then(|cell| builder.push(&cell));
            self.n_bytes += n_bytes.map_err(|error| unreadable(&self.table, column, error))?;
        }
        self.n_rows += 1;
        Ok(self.n_rows >= self.max_rows || self.n_bytes >= MAX_BATCH_BYTES)
    }

    /// Sends the rows that have been added, and starts a new batch.
    pub async fn send(&mut self) -> Result<()> {
        let finish = |(builder, column): (&mut ColumnBuilder, &Column)| {
            let converted = builder.finish().and_then(|values| (column.convert)(&values, &column.data_type));
            converted.map_err(|error| unreadable(&self.table, column, error))
        };
        let arrays = self.builders.iter_mut().zip(&self.columns).map(finish).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.n_rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        (self.n_rows, self.n_bytes) = (0, 0);
        self.sender.send(Ok(batch)).await.map_err(|_| exec_datafusion_err!("the query has ended"))
    }
}

fn unreadable(table: &str, column: &Column, error: DataFusionError) -> DataFusionError {
    let Column { name, data_type, .. } = column;
    exec_datafusion_err!(
        "cannot read the column {name} of {table} as {data_type}: {}. Correct the value, or cast the column to a \
         type that holds it, in a view in that database",
        error.message()
    )
}
