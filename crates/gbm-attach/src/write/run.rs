//! Runs `CREATE TABLE`, `INSERT` and `DROP TABLE` in an attached database.
//!
//! The statement's query runs first, into a temporary file. So no lock is taken while a model trains, and the
//! write never waits for a lock that its own query holds.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{self, Field, FieldRef};
use datafusion::catalog::SchemaProvider;
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, WriteOp};
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast;
use futures::TryStreamExt;
use gbm_files::{check_table_keeps_model, has_binary_column, has_binary_value};
use gbm_postgres_types::{SqlState, sql_error};

use super::literals;
use super::planner::inserted_columns;
use super::transaction::AttachedTransactions;
use crate::catalog::{AttachedSchema, SchemaResolver};
use crate::database::change::{Action, Change, Definition, NewColumn, Rows, SpooledRows};
use crate::database::names::TableName;
use crate::database::spool::spool;
use crate::database::{Database, declared_type_sql};

/// A statement that changes one table of an attached database.
pub struct AttachedWrite {
    schema: Arc<AttachedSchema>,
    table: TableName,
    kind: Kind,
}

enum Kind {
    Create { or_replace: bool, if_not_exists: bool, columns: Vec<ast::ColumnDef>, query: Option<LogicalPlan> },
    Insert { insert: Box<ast::Insert>, query: LogicalPlan },
    Drop { if_exists: bool },
}

impl AttachedWrite {
    /// Returns the write for a statement and the plan that [`crate::plan`] made from it.
    /// Returns `None` if the statement changes no attached database.
    pub fn from_plan(
        plan: &LogicalPlan,
        statement: &Statement,
        schemas: &dyn SchemaResolver,
        state: &SessionState,
    ) -> Result<Option<Self>> {
        let name = match plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => &create.name,
            LogicalPlan::Ddl(DdlStatement::DropTable(drop)) => &drop.name,
            LogicalPlan::Ddl(DdlStatement::DropView(drop)) => &drop.name,
            LogicalPlan::Dml(change) => &change.table_name,
            _ => return Ok(None),
        };
        let (Some(schema), Statement::Statement(statement)) = (schemas.attached_schema(name, state), statement) else {
            return Ok(None);
        };
        let kind = match (plan, statement.as_ref()) {
            (LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)), statement) => {
                let (columns, has_query) = match statement {
                    ast::Statement::CreateTable(parsed) => (parsed.columns.clone(), parsed.query.is_some()),
                    // `SELECT ... INTO`
                    _ => (Vec::new(), true),
                };
                let query = has_query.then(|| create.input.as_ref().clone());
                Kind::Create { or_replace: create.or_replace, if_not_exists: create.if_not_exists, columns, query }
            }
            (LogicalPlan::Ddl(DdlStatement::DropTable(drop)), _) => Kind::Drop { if_exists: drop.if_exists },
            (LogicalPlan::Dml(change), ast::Statement::Insert(insert)) => {
                Kind::Insert { insert: Box::new(insert.clone()), query: change.input.as_ref().clone() }
            }
            (LogicalPlan::Dml(change), _) if matches!(change.op, WriteOp::Insert(_)) => {
                return not_impl_err!("a prepared INSERT in an attached database. Run it as it is");
            }
            (LogicalPlan::Dml(change), _) => {
                return not_impl_err!("{} in an attached database. Use its own client", change.op);
            }
            _ => return not_impl_err!("DROP VIEW in an attached database. Use its own client"),
        };
        Ok(Some(Self { table: schema.full_name(name.table())?, schema, kind }))
    }

    /// Runs the statement within the database's transaction, and returns the number of rows written.
    pub async fn run(self, state: SessionState, transactions: &mut AttachedTransactions) -> Result<u64> {
        let Self { schema, table, kind } = self;
        let schema = transactions.current(&schema.attached).schema(Some(&table.schema));
        schema.attached.refresh().await?;
        let exists = schema.has_exactly(&table);
        let action = match kind {
            Kind::Create { if_not_exists: true, .. } if exists => return Ok(0),
            Kind::Create { or_replace: false, .. } if exists => {
                return Err(sql_error(SqlState::DUPLICATE_TABLE, format!("Table '{}' already exists", table.table)));
            }
            Kind::Create { columns, query, .. } => {
                let declared = columns.iter().map(|column| declared_column(column, schema.database(), &state));
                let declared = declared.collect::<Result<Vec<_>>>()?;
                let mut has_binary = false;
                let rows = match query {
                    Some(query) => Some(run_query(query, &state, |batch| has_binary |= has_binary_value(batch)).await?),
                    None => None,
                };
                if exists
                    && !has_binary
                    && rows.as_ref().is_some_and(|rows| has_binary_column(&rows.schema()))
                    && let Some(old) = schema.table(&table.table).await?
                {
                    check_table_keeps_model(old.as_ref(), &table.table, &state).await?;
                }
                let definition = definition(declared, rows.as_ref(), schema.database())?;
                Action::Create { definition, replaces: exists, rows }
            }
            Kind::Drop { if_exists: true } if !exists => return Ok(0),
            _ if !exists => return Err(missing_table(&table, &schema)),
            Kind::Drop { .. } => Action::Drop,
            Kind::Insert { insert, query } => {
                let rows = match insert.source.as_deref().map(literals::values_list) {
                    Some(Some(rows)) => {
                        let computed = struct_fields(query, &state).await?;
                        Rows::Values(literals::values(&rows, computed, schema.database())?)
                    }
                    Some(None) => Rows::Query(run_query(query, &state, |_| {}).await?),
                    // `DEFAULT VALUES`
                    None => Rows::Values(vec![Vec::new()]),
                };
                Action::Insert { columns: inserted_columns(&insert, &state)?, rows }
            }
        };
        let time_zone = state.config_options().execution.time_zone.clone();
        transactions.join(&schema.attached).await?.database.write(Change { table, action, time_zone }).await
    }
}

fn missing_table(table: &TableName, schema: &AttachedSchema) -> DataFusionError {
    let advice = schema.find_for_reading(&table.table).map(|similar| {
        format!(". A write needs the exact name. If you mean {}, write it with its quotes", similar.sql())
    });
    let (TableName { schema, table }, advice) = (table, advice.unwrap_or_default());
    sql_error(SqlState::UNDEFINED_TABLE, format!("Table '{table}' doesn't exist in the schema {schema}{advice}"))
}

fn declared_column(column: &ast::ColumnDef, database: &dyn Database, state: &SessionState) -> Result<NewColumn> {
    let Some(sql_type) = declared_type_sql(&column.data_type, database) else {
        return plan_err!(
            "the column {} cannot have the type {} in an attached database",
            column.name,
            column.data_type
        );
    };
    let normalizer = IdentNormalizer::new(state.config_options().sql_parser.enable_ident_normalization);
    let is_not_null = column.options.iter().any(|option| option.option == ast::ColumnOption::NotNull);
    Ok(NewColumn { name: normalizer.normalize(column.name.clone()), sql_type, is_not_null })
}

/// Returns the columns of a new table: those that the statement declares, or else those of its query.
fn definition(declared: Vec<NewColumn>, rows: Option<&SpooledRows>, database: &dyn Database) -> Result<Definition> {
    match rows.map(|rows| rows.schema()) {
        Some(schema) if declared.is_empty() => {
            let column = |field: &FieldRef| NewColumn {
                name: field.name().clone(),
                sql_type: database.type_for_values(field.data_type()),
                is_not_null: false,
            };
            Ok(Definition { columns: schema.fields().iter().map(column).collect(), is_declared: false })
        }
        Some(schema) if schema.fields().len() != declared.len() => {
            plan_err!("the table has {} columns, but its query gives {}", declared.len(), schema.fields().len())
        }
        _ => Ok(Definition { columns: declared, is_declared: true }),
    }
}

/// Runs a query to its end, and stores its rows in a temporary file. It shows each batch to `inspect`.
async fn run_query(
    query: LogicalPlan,
    state: &SessionState,
    inspect: impl FnMut(&RecordBatch) + Send,
) -> Result<SpooledRows> {
    let planned = query.schema().inner().clone();
    let batches = gbm_sql::execute_query(query, state).await?;
    // The names come from the plan. The types come from the stream, because type coercion may still change the plan's.
    let computed = batches.schema();
    let field = |(named, typed): (&FieldRef, &FieldRef)| Field::new(named.name(), typed.data_type().clone(), true);
    let fields: Vec<Field> = planned.fields().iter().zip(computed.fields()).map(field).collect();
    spool(&Arc::new(datatypes::Schema::new(fields)), batches.inspect_ok(inspect)).await
}

/// Runs a query that returns one struct, and returns the struct's fields. A query without columns gives no fields.
async fn struct_fields(query: LogicalPlan, state: &SessionState) -> Result<Vec<ArrayRef>> {
    if query.schema().fields().is_empty() {
        return Ok(Vec::new());
    }
    let batches = DataFrame::new(state.clone(), query).collect().await?;
    let rows = batches.iter().filter(|batch| batch.num_rows() > 0);
    Ok(rows.flat_map(|batch| batch.column(0).as_struct().columns()).cloned().collect())
}
