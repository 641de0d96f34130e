//! Changes a SQLite table, within a transaction that has begun.

use datafusion::common::{exec_datafusion_err, plan_datafusion_err};
use datafusion::error::Result;
use rusqlite::{Connection, params_from_iter};
use tokio_util::sync::CancellationToken;

use super::columns::{DeclaredType, declarations, is_view};
use super::connection::{SCHEMA, SqliteResult};
use super::replace;
use super::values::BindableColumn;
use crate::database::change::{Action, Change, Rows, SpooledRows, Value, target_sql};
use crate::database::names::TableName;
use crate::database::replace::Replacement;

/// Applies a change, and returns the number of rows written. It fails once `cancellation` is cancelled.
pub fn apply(connection: &Connection, change: Change, cancellation: &CancellationToken) -> SqliteResult<u64> {
    let Change { table, action, .. } = change;
    if !table.schema.eq_ignore_ascii_case(SCHEMA) {
        return Err(plan_datafusion_err!("a SQLite file has no schema {}. Leave it out", table.schema).into());
    }
    let count = match action {
        Action::Create { definition, replaces, rows } => {
            let replacement = match replaces {
                true => Some(replace::compare(connection, &table, &definition)?.choose(&table)?),
                false => None,
            };
            if replacement == Some(Replacement::Refill) {
                connection.execute(&format!("DELETE FROM {}", table.sql()), [])?;
            } else {
                if replaces {
                    drop_table(connection, &table)?;
                }
                connection.execute(&definition.create_sql(&table), [])?;
            }
            // `OR ABORT` overrides a key's ON CONFLICT IGNORE, which would silently lose some of the query's rows.
            let inserter = Inserter::prepare(connection, "INSERT OR ABORT", &table, &[])?;
            rows.map_or(Ok(0), |rows| inserter.insert_query(rows, cancellation))?
        }
        Action::Insert { columns, rows } => {
            let inserter = Inserter::prepare(connection, "INSERT", &table, &columns)?;
            match rows {
                Rows::Query(rows) => inserter.insert_query(rows, cancellation)?,
                Rows::Values(rows) => rows.iter().map(|row| inserter.insert_values(row)).sum::<SqliteResult<u64>>()?,
            }
        }
        Action::Drop => drop_table(connection, &table).map(|()| 0)?,
    };
    if cancellation.is_cancelled() {
        return Err(exec_datafusion_err!("the statement was cancelled").into());
    }
    Ok(count)
}

/// Drops a table, unless a foreign key refers to it. SQLite deletes the rows first, which may cascade to other tables.
fn drop_table(connection: &Connection, table: &TableName) -> SqliteResult<()> {
    if let Some(child) = replace::referring_tables(connection, table)?.first() {
        let table = &table.table;
        return Err(exec_datafusion_err!(
            "cannot drop the table {table}: a foreign key of the table {child} refers to it. Drop {child} first, or \
             use SQLite's own client"
        )
        .into());
    }
    connection.execute(&format!("DROP TABLE {}", table.sql()), [])?;
    Ok(())
}

/// Inserts rows into some columns of a table.
struct Inserter<'a> {
    connection: &'a Connection,
    /// The statement's text before `VALUES`.
    sql_start: String,
    /// Whether each of the columns is declared as text.
    is_text: Vec<bool>,
    is_view: bool,
}

impl<'a> Inserter<'a> {
    /// Looks up the target columns. If `named` is empty, they are all the columns that the table does not generate.
    fn prepare(connection: &'a Connection, verb: &str, table: &TableName, named: &[String]) -> SqliteResult<Self> {
        let mut columns = declarations(connection, table)?;
        columns.retain(|column| !column.is_generated);
        let position = |name: &String| columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        let positions: Vec<Option<usize>> = match named {
            [] => (0..columns.len()).map(Some).collect(),
            _ => named.iter().map(position).collect(),
        };
        let is_text = |position: usize| DeclaredType::parse(&columns[position].sql_type) == DeclaredType::Text;
        Ok(Self {
            connection,
            sql_start: format!("{verb} INTO {}", target_sql(table, named)),
            is_text: positions.into_iter().map(|position| position.is_some_and(is_text)).collect(),
            is_view: is_view(connection, table)?,
        })
    }

    fn is_text(&self, position: usize) -> bool {
        self.is_text.get(position) == Some(&true)
    }

    /// Returns the number of rows to report for one `INSERT`. SQLite reports 0 for a view, whose trigger does the work.
    fn count(&self, changes: usize) -> u64 {
        if self.is_view { 1 } else { changes as u64 }
    }

    fn insert_query(&self, rows: SpooledRows, cancellation: &CancellationToken) -> SqliteResult<u64> {
        let placeholders = vec!["?"; rows.schema().fields().len()].join(", ");
        let mut insert = self.connection.prepare(&format!("{} VALUES ({placeholders})", self.sql_start))?;
        let mut count = 0;
        for batch in rows.take_while(|_| !cancellation.is_cancelled()) {
            let batch = batch?;
            let columns = batch.columns().iter().enumerate();
            let columns = columns.map(|(position, values)| BindableColumn::convert(values, self.is_text(position)));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                for (position, column) in columns.iter().enumerate() {
                    insert.raw_bind_parameter(position + 1, column.value(row)?)?;
                }
                count += self.count(insert.raw_execute()?);
            }
        }
        Ok(count)
    }

    fn insert_values(&self, row: &[Value]) -> SqliteResult<u64> {
        let (mut terms, mut parameters) = (Vec::new(), Vec::new());
        for (position, value) in row.iter().enumerate() {
            terms.push(match value {
                Value::Default => {
                    return Err(plan_datafusion_err!("SQLite has no DEFAULT in VALUES. Leave the column out").into());
                }
                Value::Typed(..) => unreachable!("SQLite has no typed literals"),
                Value::Number(digits) => digits.as_str(),
                Value::Scalar(value) => {
                    parameters.push(BindableColumn::convert(value, self.is_text(position))?);
                    "?"
                }
            });
        }
        let values = if terms.is_empty() { "DEFAULT VALUES".into() } else { format!("VALUES ({})", terms.join(", ")) };
        let parameters = parameters.iter().map(|column| column.value(0)).collect::<Result<Vec<_>>>()?;
        let mut insert = self.connection.prepare_cached(&format!("{} {values}", self.sql_start))?;
        Ok(self.count(insert.execute(params_from_iter(parameters))?))
    }
}
