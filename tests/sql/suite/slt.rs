//! Runs tests/sql/*.slt, once as a single partition and once scattered over many small batches.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::{SessionConfig, SessionContext};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::{query, session};

struct Engine(SessionContext);

#[async_trait::async_trait]
impl AsyncDB for Engine {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let batch = query(&self.0, sql).await?;
        if batch.num_columns() == 0 {
            return Ok(DBOutput::StatementComplete(0));
        }
        let rows = (0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| cell(column, row)).collect());
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; batch.num_columns()], rows: rows.collect() })
    }

    async fn shutdown(&mut self) {}
}

/// Formats one value. Floats are rounded to four decimal places, without trailing zeros.
fn cell(column: &dyn Array, row: usize) -> String {
    match column.as_primitive_opt::<Float64Type>() {
        Some(floats) if floats.is_valid(row) => ((floats.value(row) * 1e4).round() / 1e4).to_string(),
        _ => ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL")).unwrap().value(row).to_string(),
    }
}

async fn run_files(config: SessionConfig) {
    let files = std::fs::read_dir(env!("CARGO_MANIFEST_DIR")).unwrap().map(|entry| entry.unwrap().path());
    let (mut records, mut failures) = (0, Vec::new());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "slt")) {
        let mut runner = Runner::new(|| async { Ok(Engine(session(config.clone()))) });
        for record in sqllogictest::parse_file(file).unwrap() {
            records += 1;
            failures.extend(runner.run_async(record).await.err().map(|error| error.display(false).to_string()));
        }
    }
    assert!(records > 0);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn in_one_partition() {
    run_files(SessionConfig::new().with_target_partitions(1)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_many_partitions() {
    run_files(SessionConfig::new().with_target_partitions(5).with_batch_size(64)).await;
}
