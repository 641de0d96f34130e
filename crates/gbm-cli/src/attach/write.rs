//! `CREATE TABLE`, `INSERT` and `DROP TABLE` in an attached database.
//!
//! The query runs first, into a temporary file. So the transaction is short however long a model trains, and it never
//! waits for a lock that its own query holds.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{self, DataType, Field, FieldRef};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{exec_err, not_impl_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder, WriteOp};
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;
use futures::TryStreamExt;

use super::{Name, Schema, quoted};
use crate::catalogs::Catalogs;
use crate::output::headings;

pub struct Write {
    schema: Arc<Schema>,
    table: String,
    kind: Kind,
    rows: LogicalPlan,
}

#[derive(Clone, Copy)]
enum Kind {
    Create { or_replace: bool, if_not_exists: bool },
    Insert,
    Drop { if_exists: bool },
}

/// What one transaction does to one table.
pub struct Change {
    pub(super) table: Name,
    drops: bool,
    creates: bool,
    /// The columns of the rows. A drop has none.
    pub(super) fields: Vec<FieldRef>,
    pub(super) rows: StreamReader<BufReader<File>>,
}

impl Change {
    /// The statements that come before the rows.
    pub(super) fn definitions(&self, type_name: fn(&DataType) -> String) -> String {
        let column = |field: &FieldRef| {
            let constraint = if field.is_nullable() { "" } else { " NOT NULL" };
            format!("{} {}{constraint}", quoted(field.name()), type_name(field.data_type()))
        };
        let (table, columns) = (self.table.sql(), Vec::from_iter(self.fields.iter().map(column)).join(", "));
        let drop = self.drops.then(|| format!("DROP TABLE {table};"));
        drop.into_iter().chain(self.creates.then(|| format!("CREATE TABLE {table} ({columns});"))).collect()
    }

    /// The table and its columns, as `INSERT` and `COPY` name them.
    pub(super) fn target(&self) -> String {
        format!(
            "{} ({})",
            self.table.sql(),
            Vec::from_iter(self.fields.iter().map(|own| quoted(own.name()))).join(", ")
        )
    }
}

impl Write {
    /// `None` unless the plan, which is that of `statement`, changes an attached database.
    pub fn of(
        plan: &LogicalPlan,
        statement: &Statement,
        catalogs: &Catalogs,
        state: &SessionState,
    ) -> Result<Option<Self>> {
        let (name, kind, rows) = match plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(own)) => (
                &own.name,
                Kind::Create { or_replace: own.or_replace, if_not_exists: own.if_not_exists },
                own.input.as_ref().clone(),
            ),
            LogicalPlan::Ddl(DdlStatement::DropTable(own)) => {
                (&own.name, Kind::Drop { if_exists: own.if_exists }, LogicalPlanBuilder::empty(false).build()?)
            }
            LogicalPlan::Dml(own) => (&own.table_name, Kind::Insert, own.input.as_ref().clone()),
            _ => return Ok(None),
        };
        let Some(schema) = catalogs.attached_schema(name, state) else { return Ok(None) };
        let rows = match plan {
            LogicalPlan::Dml(own) if own.op == WriteOp::Insert(InsertOp::Append) => named_columns(rows, statement)?,
            LogicalPlan::Dml(own) => return not_impl_err!("{} in an attached database. Use its own client", own.op),
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(own))
                if !own.constraints.is_empty() || !own.column_defaults.is_empty() =>
            {
                return not_impl_err!(
                    "keys and defaults in an attached database. Create the table with its own client"
                );
            }
            _ => rows,
        };
        Ok(Some(Self { schema, table: name.table().into(), kind, rows }))
    }

    /// Gives the number of rows.
    pub async fn run(self, state: SessionState) -> Result<u64> {
        let Self { schema, table, kind, rows } = self;
        schema.attached.refresh().await?;
        let known = schema.find(&table);
        let (drops, creates) = match (kind, known.is_some()) {
            (Kind::Create { if_not_exists: true, .. }, true) | (Kind::Drop { if_exists: true }, false) => return Ok(0),
            (Kind::Create { or_replace: false, .. }, true) => return exec_err!("Table '{table}' already exists"),
            (Kind::Create { .. }, exists) => (exists, true),
            (_, false) => return exec_err!("Table '{table}' doesn't exist"),
            (kind, true) => (matches!(kind, Kind::Drop { .. }), false),
        };
        // A query's column may happen to hold no NULL, but only a declared one forbids it.
        let (given, is_declared) = (rows.schema().inner().clone(), matches!(rows, LogicalPlan::EmptyRelation(_)));
        let field = |(name, own): (&str, &FieldRef)| {
            Field::new(name, own.data_type().clone(), own.is_nullable() || !is_declared)
        };
        let columns = Arc::new(datatypes::Schema::new(Vec::from_iter(headings(&given).zip(given.fields()).map(field))));

        let (mut spool, mut count) = (StreamWriter::try_new_buffered(tempfile::tempfile()?, &columns)?, 0);
        if !is_declared {
            let mut batches = DataFrame::new(state, rows).execute_stream().await?;
            while let Some(batch) = batches.try_next().await? {
                spool.write(&RecordBatch::try_new(columns.clone(), batch.columns().into())?)?;
                count += batch.num_rows() as u64;
            }
        }
        let mut file = spool.into_inner()?.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        let (table, rows) = (known.unwrap_or(schema.name_of(&table)), StreamReader::try_new_buffered(file, None)?);
        schema
            .attached
            .database
            .write(Change { table, drops, creates, fields: columns.fields().to_vec(), rows })
            .await?;
        Ok(count)
    }
}

/// DataFusion fills the columns that an `INSERT` leaves out with NULL, where the database may have defaults.
fn named_columns(rows: LogicalPlan, statement: &Statement) -> Result<LogicalPlan> {
    let Statement::Statement(statement) = statement else { return Ok(rows) };
    let ast::Statement::Insert(insert) = statement.as_ref() else {
        return not_impl_err!("a prepared INSERT in an attached database. Run it as it is");
    };
    let names = insert.columns.iter().map(|name| object_name_to_table_reference(name.clone(), true));
    let (names, mut columns) = (names.collect::<Result<Vec<_>>>()?, rows.schema().columns());
    columns.retain(|column| names.is_empty() || names.iter().any(|name| name.table() == column.name));
    LogicalPlanBuilder::from(rows).project(columns.into_iter().map(Expr::Column))?.build()
}
