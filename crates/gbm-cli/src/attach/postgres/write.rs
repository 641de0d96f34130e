//! Changes a table of Postgres in one transaction.
//!
//! Each value is sent with the type that it has here, and Postgres converts it to its column's, as it does for `psql`.
//! Text is sent like a quoted literal, with no type, so that a column such as an enum or a `uuid` takes it.

use std::pin::pin;

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use futures::SinkExt;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Column, Statement};

use super::columns::select_all;
use super::connection::failed;
use super::text::{copy_lines, literal, one_dimension, texts};
use super::{replace, type_name};
use crate::attach::change::{Action, Change, Rows, Spool, Value, target_sql};
use crate::attach::replace::Replacement;
use crate::attach::{Name, comma_separated, quoted};
use crate::failure::coded;
use crate::wire;

/// Postgres cuts a longer name short, which could make it the name of something else.
const MAX_NAME_BYTES: usize = 63;
/// An `INSERT` takes rows until they are about this large.
const INSERT_BYTES: usize = 64 << 20;

/// Whether `COPY` into some columns of a table does what `INSERT` would. It would not for a view, under row-level
/// security, past a rule, or into a column that the table generates.
const COPY_IS_INSERT: &str = "
    SELECT relkind IN ('r', 'p') AND NOT relhasrules AND NOT row_security_active(c.oid) AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_attribute
        WHERE attrelid = c.oid AND attname::text = ANY($2) AND (attidentity = 'a' OR attgenerated != ''))
    FROM pg_catalog.pg_class c WHERE c.oid = $1::text::regclass";

/// Returns the number of rows written. It begins a transaction, which the caller must end.
pub async fn apply(client: &Client, Change { table, action, time_zone }: Change) -> Result<u64> {
    check_names(&table, &action)?;
    let set_zone = time_zone.as_deref().map(time_zone_sql).unwrap_or_default();
    client.batch_execute(&format!("BEGIN; {set_zone}")).await.map_err(failed)?;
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
                // The columns were chosen to hold these values unchanged.
                Some(rows) if !definition.is_declared => {
                    let all = select_all(client, &table).await?;
                    copy(client, &Target::new(&table, &all, &[], all.columns().len())?, rows).await?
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
    client.execute(sql, &[]).await.map_err(failed)
}

fn check_names(table: &Name, action: &Action) -> Result<()> {
    let mut names = vec![&table.schema, &table.table];
    if let Action::Create { definition, .. } = action {
        names.extend(definition.columns.iter().map(|column| &column.name));
    }
    if let Some(name) = names.iter().find(|name| name.len() > MAX_NAME_BYTES) {
        let advice = "Choose a shorter one. AS renames a column";
        return Err(coded(
            "42622",
            format!("the name {name} is longer than Postgres' {MAX_NAME_BYTES} bytes. {advice}"),
        ));
    }
    if table.schema.starts_with("pg_") {
        return plan_err!("the schema {} is Postgres' own. Create the table in another", table.schema);
    }
    Ok(())
}

/// Postgres takes the text `+05:30` for a zone west of Greenwich, as POSIX does. So an offset is given as an interval.
fn time_zone_sql(zone: &str) -> String {
    match zone.split_at_checked(3).filter(|_| zone.starts_with(['+', '-'])) {
        Some((hours, minutes)) => {
            let offset = format!("{hours}:{:0>2}", minutes.trim_start_matches(':'));
            format!("SET LOCAL TIME ZONE INTERVAL {} HOUR TO MINUTE", literal(&offset))
        }
        None => format!("SET LOCAL TIME ZONE {}", literal(zone)),
    }
}

/// The columns that take a statement's values, in the order of those values.
struct Target<'a> {
    table: &'a Name,
    columns: Vec<&'a Column>,
}

impl<'a> Target<'a> {
    /// Finds the `named` columns among `all` of a table's. With no names, it takes the first `width` of them.
    fn new(table: &'a Name, all: &'a Statement, named: &[String], width: usize) -> Result<Self> {
        let find = |name: &String| {
            all.columns().iter().find(|column| column.name() == name).ok_or_else(|| {
                let names = comma_separated(all.columns().iter().map(|column| quoted(column.name())));
                let table = &table.table;
                coded("42703", format!("{table} has no column {name}. A write needs one of the exact names {names}"))
            })
        };
        let columns: Vec<&Column> = match named {
            [] => all.columns().iter().take(width).collect(),
            _ => named.iter().map(find).collect::<Result<_>>()?,
        };
        if columns.len() != width {
            return plan_err!("the INSERT has {width} values for {} columns", columns.len());
        }
        Ok(Self { table, columns })
    }

    fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name().into()).collect()
    }

    fn sql(&self) -> String {
        target_sql(self.table, &self.names())
    }

    fn texts(&self, batch: &RecordBatch) -> Result<Vec<StringViewArray>> {
        batch.columns().iter().zip(&self.columns).map(|(values, column)| texts(values, column.type_())).collect()
    }
}

async fn insert(client: &Client, table: &Name, named: &[String], rows: Rows) -> Result<u64> {
    let all = select_all(client, table).await?;
    let rows = match rows {
        Rows::Values(rows) => {
            return execute(client, &values_sql(&Target::new(table, &all, named, rows[0].len())?, &rows)?).await;
        }
        Rows::Query(rows) => rows,
    };
    let schema = rows.schema();
    let target = Target::new(table, &all, named, schema.fields().len())?;
    let mut pairs = schema.fields().iter().zip(&target.columns);
    let can_copy = pairs.all(|(field, column)| converts_as_text(field.data_type(), column.type_()))
        && client.query_one(COPY_IS_INSERT, &[&table.sql(), &target.names()]).await.map_err(failed)?.get(0);
    if can_copy { copy(client, &target, rows).await } else { insert_arrays(client, &target, rows).await }
}

/// Whether values are sent with no type, to be read by their column's.
fn is_untyped(source: &DataType, target: &Type) -> bool {
    matches!(wire::postgres_type(&one_dimension(source)), Type::TEXT | Type::TEXT_ARRAY | Type::JSON)
        || (source.is_nested() && matches!(*target, Type::JSON | Type::JSONB))
}

/// Whether a column that reads the text of some values gets what a cast of them would give it.
fn converts_as_text(source: &DataType, target: &Type) -> bool {
    match (wire::postgres_type(&one_dimension(source)), target) {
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
    let text = texts(value, target)?;
    Ok(if text.is_null(0) {
        "NULL".into()
    } else if is_untyped(value.data_type(), target) {
        literal(text.value(0))
    } else {
        format!("{}::{}", literal(text.value(0)), type_name(&one_dimension(value.data_type())))
    })
}

/// The fastest way to send rows, which casts nothing.
async fn copy(client: &Client, target: &Target<'_>, rows: Spool) -> Result<u64> {
    let mut sink = pin!(client.copy_in(&format!("COPY {} FROM STDIN", target.sql())).await.map_err(failed)?);
    for batch in rows {
        let batch = batch?;
        sink.send(Bytes::from(copy_lines(&target.texts(&batch)?, batch.num_rows()))).await.map_err(failed)?;
    }
    sink.finish().await.map_err(failed)
}

/// Runs `INSERT ... SELECT` over an array for each column. Unlike a temporary table, that takes no further privilege.
async fn insert_arrays(client: &Client, target: &Target<'_>, rows: Spool) -> Result<u64> {
    let schema = rows.schema();
    let selected = schema.fields().iter().zip(&target.columns).zip(1..).map(|((field, column), number)| {
        // A cast to `varchar(3)` would cut text short. Without its length, the assignment refuses such text.
        let sql_type = match is_untyped(field.data_type(), column.type_()) {
            true => format!("{}.{}", quoted(column.type_().schema()), quoted(column.type_().name())),
            false => type_name(&one_dimension(field.data_type())),
        };
        format!("unnest(${number}::text[])::{sql_type}")
    });
    let sql = format!("INSERT INTO {} SELECT {}", target.sql(), comma_separated(selected));
    let statement = client.prepare(&sql).await.map_err(failed)?;

    let (mut batches, mut count) = (rows.peekable(), 0);
    loop {
        let (mut pending, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = batches.next_if(|_| bytes < INSERT_BYTES) {
            let columns = target.texts(&batch?)?;
            bytes += columns.iter().map(Array::get_buffer_memory_size).sum::<usize>();
            pending.push(columns);
        }
        let array = |position: usize| pending.iter().flat_map(|columns| &columns[position]).collect();
        let arrays: Vec<Vec<Option<&str>>> = (0..target.columns.len()).map(array).collect();
        count += client.execute_raw(&statement, arrays).await.map_err(failed)?;
        if batches.peek().is_none() {
            return Ok(count);
        }
    }
}
