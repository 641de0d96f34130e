//! Changes a Postgres table, within a transaction that has begun.
//!
//! Each value is sent with its own type, and Postgres converts it to the column's type, as it does for `psql`. Text is
//! sent without a type, like a quoted literal, so that a column such as an enum or a `uuid` accepts it.

use std::pin::pin;

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use futures::SinkExt;
use gbm_postgres_types::{SqlState, postgres_type, sql_error};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Column, Statement};

use super::columns::select_all;
use super::connection::postgres_error;
use super::replace;
use super::text::{copy_lines, format_values, one_dimension, string_literal};
use super::types::type_name;
use crate::database::change::{Action, Change, Rows, SpooledRows, Value, target_sql};
use crate::database::names::{TableName, comma_separated, quoted};
use crate::database::replace::Replacement;

/// Postgres truncates a longer name, which could turn it into the name of something else.
const MAX_NAME_BYTES: usize = 63;
/// The approximate size limit for the rows of one `INSERT`.
const INSERT_BYTES: usize = 64 << 20;

/// Returns whether `COPY` into some columns of a table has the same effect as `INSERT`. It does not for a view, for a
/// table with rules or row-level security, or for a generated column.
const COPY_IS_INSERT: &str = "
    SELECT relkind IN ('r', 'p') AND NOT relhasrules AND NOT row_security_active(c.oid) AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_attribute
        WHERE attrelid = c.oid AND attname::text = ANY($2) AND (attidentity = 'a' OR attgenerated != ''))
    FROM pg_catalog.pg_class c WHERE c.oid = $1::text::regclass";

/// Applies a change, and returns the number of rows written.
pub async fn apply(client: &Client, Change { table, action, time_zone }: Change) -> Result<u64> {
    check_names(&table, &action)?;
    if let Some(zone) = time_zone {
        client.batch_execute(&time_zone_sql(&zone)).await.map_err(postgres_error)?;
    }
    Ok(match action {
        Action::Create { definition, replaces, rows } => {
            let replacement = match replaces {
                true => Some(replace::compare(client, &table, &definition).await?.choose(&table)?),
                false => None,
            };
            if replacement == Some(Replacement::Refill) {
                execute(client, &format!("TRUNCATE ONLY {}", table.sql())).await?;
            } else {
                if replaces {
                    execute(client, &format!("DROP TABLE {}", table.sql())).await?;
                }
                execute(client, &definition.create_sql(&table)).await?;
            }
            match rows {
                // The columns were chosen to hold these values unchanged, so `COPY` needs no casts.
                Some(rows) if !definition.is_declared => {
                    let all_columns = select_all(client, &table).await?;
                    copy(client, &Target::find(&table, &all_columns, &[], all_columns.columns().len())?, rows).await?
                }
                Some(rows) => insert(client, &table, &[], Rows::Query(rows)).await?,
                None => 0,
            }
        }
        Action::Insert { columns, rows } => insert(client, &table, &columns, rows).await?,
        Action::Drop => execute(client, &format!("DROP TABLE {}", table.sql())).await?,
    })
}

async fn execute(client: &Client, sql: &str) -> Result<u64> {
    client.execute(sql, &[]).await.map_err(postgres_error)
}

fn check_names(table: &TableName, action: &Action) -> Result<()> {
    let mut names = vec![&table.schema, &table.table];
    if let Action::Create { definition, .. } = action {
        names.extend(definition.columns.iter().map(|column| &column.name));
    }
    if let Some(name) = names.iter().find(|name| name.len() > MAX_NAME_BYTES) {
        let advice = "Choose a shorter one. AS renames a column";
        return Err(sql_error(
            SqlState::NAME_TOO_LONG,
            format!("the name {name} is longer than Postgres' {MAX_NAME_BYTES} bytes. {advice}"),
        ));
    }
    if table.schema.starts_with("pg_") {
        return plan_err!("the schema {} is Postgres' own. Create the table in another", table.schema);
    }
    Ok(())
}

/// Returns the statement that sets the transaction's time zone.
///
/// An offset is given as an interval, because Postgres reads the text `+05:30` as west of Greenwich, as POSIX does.
fn time_zone_sql(zone: &str) -> String {
    match zone.split_at_checked(3).filter(|_| zone.starts_with(['+', '-'])) {
        Some((hours, minutes)) => {
            let offset = format!("{hours}:{:0>2}", minutes.trim_start_matches(':'));
            format!("SET LOCAL TIME ZONE INTERVAL {} HOUR TO MINUTE", string_literal(&offset))
        }
        None => format!("SET LOCAL TIME ZONE {}", string_literal(zone)),
    }
}

/// The columns that receive a statement's values, in the order of those values.
struct Target<'a> {
    table: &'a TableName,
    columns: Vec<&'a Column>,
}

impl<'a> Target<'a> {
    /// Finds the `named` columns among the columns of `all_columns`. If `named` is empty, it takes the first
    /// `n_values`.
    fn find(table: &'a TableName, all_columns: &'a Statement, named: &[String], n_values: usize) -> Result<Self> {
        let find = |name: &String| {
            all_columns.columns().iter().find(|column| column.name() == name).ok_or_else(|| {
                let names = comma_separated(all_columns.columns().iter().map(|column| quoted(column.name())));
                let table = &table.table;
                sql_error(
                    SqlState::UNDEFINED_COLUMN,
                    format!("{table} has no column {name}. A write needs one of the exact names {names}"),
                )
            })
        };
        let columns: Vec<&Column> = match named {
            [] => all_columns.columns().iter().take(n_values).collect(),
            _ => named.iter().map(find).collect::<Result<_>>()?,
        };
        if columns.len() != n_values {
            return plan_err!("the INSERT has {n_values} values for {} columns", columns.len());
        }
        Ok(Self { table, columns })
    }

    fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name().into()).collect()
    }

    fn sql(&self) -> String {
        target_sql(self.table, &self.names())
    }

    fn format_batch(&self, batch: &RecordBatch) -> Result<Vec<StringViewArray>> {
        let pairs = batch.columns().iter().zip(&self.columns);
        pairs.map(|(values, column)| format_values(values, column.type_())).collect()
    }
}

async fn insert(client: &Client, table: &TableName, named: &[String], rows: Rows) -> Result<u64> {
    let all_columns = select_all(client, table).await?;
    let rows = match rows {
        Rows::Values(rows) => {
            return execute(client, &values_sql(&Target::find(table, &all_columns, named, rows[0].len())?, &rows)?)
                .await;
        }
        Rows::Query(rows) => rows,
    };
    let schema = rows.schema();
    let target = Target::find(table, &all_columns, named, schema.fields().len())?;
    let mut pairs = schema.fields().iter().zip(&target.columns);
    let can_copy = pairs.all(|(field, column)| converts_as_text(field.data_type(), column.type_()))
        && client.query_one(COPY_IS_INSERT, &[&table.sql(), &target.names()]).await.map_err(postgres_error)?.get(0);
    if can_copy { copy(client, &target, rows).await } else { insert_arrays(client, &target, rows).await }
}

/// Returns whether values are sent without a type, so that Postgres parses them as the column's type.
fn is_untyped(source: &DataType, target: &Type) -> bool {
    matches!(postgres_type(&one_dimension(source)), Type::TEXT | Type::TEXT_ARRAY | Type::JSON)
        || (source.is_nested() && matches!(*target, Type::JSON | Type::JSONB))
}

/// Returns whether parsing the values' text as the column's type gives the same result as casting the values.
fn converts_as_text(source: &DataType, target: &Type) -> bool {
    match (postgres_type(&one_dimension(source)), target) {
        (Type::INT2 | Type::INT4 | Type::INT8, &(Type::INT2 | Type::INT4 | Type::INT8)) => true,
        (Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC, &(Type::NUMERIC | Type::FLOAT4 | Type::FLOAT8)) => true,
        (source_type, _) => source_type == *target || is_untyped(source, target),
    }
}

fn values_sql(target: &Target, rows: &[Vec<Value>]) -> Result<String> {
    if target.columns.is_empty() {
        return Ok(format!("INSERT INTO {} DEFAULT VALUES", target.sql()));
    }
    let row_sql = |row: &Vec<Value>| {
        if row.len() != target.columns.len() {
            return plan_err!("the rows of VALUES differ in length");
        }
        let values = row.iter().zip(&target.columns).map(|(value, column)| value_sql(value, column.type_()));
        let values = values.collect::<Result<Vec<_>>>()?;
        Ok(format!("({})", values.join(", ")))
    };
    let rows = rows.iter().map(row_sql).collect::<Result<Vec<_>>>()?;
    Ok(format!("INSERT INTO {} VALUES {}", target.sql(), rows.join(", ")))
}

fn value_sql(value: &Value, target: &Type) -> Result<String> {
    match value {
        Value::Default => Ok("DEFAULT".into()),
        Value::Number(digits) => Ok(digits.clone()),
        Value::Typed(value, sql_type) => Ok(format!("CAST({} AS {sql_type})", value_sql(value, target)?)),
        Value::Scalar(value) => scalar_sql(value, target),
    }
}

fn scalar_sql(value: &ArrayRef, target: &Type) -> Result<String> {
    let text = format_values(value, target)?;
    Ok(if text.is_null(0) {
        "NULL".into()
    } else if is_untyped(value.data_type(), target) {
        string_literal(text.value(0))
    } else {
        format!("{}::{}", string_literal(text.value(0)), type_name(&one_dimension(value.data_type())))
    })
}

/// Sends rows with `COPY`, which is the fastest way but casts nothing.
async fn copy(client: &Client, target: &Target<'_>, rows: SpooledRows) -> Result<u64> {
    let mut sink = pin!(client.copy_in(&format!("COPY {} FROM STDIN", target.sql())).await.map_err(postgres_error)?);
    for batch in rows {
        let batch = batch?;
        sink.send(Bytes::from(copy_lines(&target.format_batch(&batch)?, batch.num_rows())))
            .await
            .map_err(postgres_error)?;
    }
    sink.finish().await.map_err(postgres_error)
}

/// Sends rows with `INSERT ... SELECT` from one array for each column. A temporary table would need another privilege.
async fn insert_arrays(client: &Client, target: &Target<'_>, rows: SpooledRows) -> Result<u64> {
    let schema = rows.schema();
    let selected = schema.fields().iter().zip(&target.columns).zip(1..).map(|((field, column), number)| {
        // The type has no length, because a cast to `varchar(3)` would truncate text that the assignment refuses.
        let sql_type = match is_untyped(field.data_type(), column.type_()) {
            true => format!("{}.{}", quoted(column.type_().schema()), quoted(column.type_().name())),
            false => type_name(&one_dimension(field.data_type())),
        };
        format!("unnest(${number}::text[])::{sql_type}")
    });
    let sql = format!("INSERT INTO {} SELECT {}", target.sql(), comma_separated(selected));
    let statement = client.prepare(&sql).await.map_err(postgres_error)?;

    let (mut batches, mut count) = (rows.peekable(), 0);
    loop {
        let (mut pending, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = batches.next_if(|_| bytes < INSERT_BYTES) {
            let columns = target.format_batch(&batch?)?;
            bytes += columns.iter().map(Array::get_buffer_memory_size).sum::<usize>();
            pending.push(columns);
        }
        let array = |position: usize| pending.iter().flat_map(|columns| &columns[position]).collect();
        let arrays: Vec<Vec<Option<&str>>> = (0..target.columns.len()).map(array).collect();
        count += client.execute_raw(&statement, arrays).await.map_err(postgres_error)?;
        if batches.peek().is_none() {
            return Ok(count);
        }
    }
}
