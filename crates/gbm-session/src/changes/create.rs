//! Creates tables, views and external tables.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::MemTable;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use futures::TryStreamExt;
use gbm_database::{Relation, RelationKind, Segment};
use gbm_files::{check_table_keeps_model, has_binary_column, has_binary_value};
use gbm_postgres_types::{SqlState, sql_error};

use super::change::{IfExists, NewRelation, wrong_kind};
use super::writer::{Writer, already_exists};
use crate::catalog::catalogs::Place;
use crate::catalog::open::open_external;

const SETUP_ADVICE: &str = ". The set-up file did not make it, or a client has changed it since. Write CREATE TABLE IF NOT \
    EXISTS to keep it, or CREATE OR REPLACE to discard it";

impl Writer<'_> {
    pub(super) async fn create(
        &mut self,
        place: &Place,
        if_exists: IfExists,
        what: NewRelation,
        plan: LogicalPlan,
    ) -> Result<()> {
        let old = self.scope.catalogs.relation(place);
        match (old, if_exists) {
            (Some(_), IfExists::Keep) => return Ok(()),
            // A set-up file runs at every start, and makes its own tables anew.
            (Some(old), IfExists::Fail) if !(self.is_setup && old.is_from_setup) => {
                return Err(already_exists(place, if self.is_setup { SETUP_ADVICE } else { "" }));
            }
            (Some(Relation { kind: RelationKind::Table { .. }, .. }), _)
                if !matches!(what, NewRelation::Table { .. }) && !self.is_setup =>
            {
                return Err(wrong_kind(format!(
                    "{} is a table, whose rows would be lost. Drop it first",
                    place.name()
                )));
            }
            _ => {}
        }
        let (columns, kind) = match (what, plan) {
            (
                NewRelation::Table { defaults, has_query: false },
                LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)),
            ) => (table.input.schema().inner().clone(), RelationKind::Table { segments: Vec::new(), defaults }),
            (NewRelation::Table { defaults, .. }, LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table))) => {
                let (columns, segments) = self.store_query(place, Arc::unwrap_or_clone(table.input)).await?;
                (columns, RelationKind::Table { segments, defaults })
            }
            (NewRelation::View(query), plan) => {
                let columns = self.scope.view_rows(plan)?.schema().inner().clone();
                check_unique_names(&columns)?;
                (columns, RelationKind::View(query))
            }
            (NewRelation::External { sql }, LogicalPlan::Ddl(DdlStatement::CreateExternalTable(table))) => {
                let opened = open_external(&table, &self.scope.state).await?;
                (opened.schema(), RelationKind::External { sql, opened: Arc::new(opened.into()) })
            }
            _ => return internal_err!("the plan does not match its statement"),
        };
        self.set_relation(place, Relation { columns, kind, is_from_setup: true });
        Ok(())
    }

    /// Runs the query of `CREATE TABLE ... AS`, and returns the table's columns and segments.
    async fn store_query(&mut self, place: &Place, query: LogicalPlan) -> Result<(SchemaRef, Vec<Arc<Segment>>)> {
        let planned = query.schema().inner().clone();
        check_unique_names(&planned)?;
        let mut rows = self.start_query(query).await?;
        // The names come from the plan. The types come from the stream, because type coercion may still change the
        // plan's.
        let column = |(named, typed): (&FieldRef, &FieldRef)| Field::new(named.name(), typed.data_type().clone(), true);
        let columns =
            Arc::new(Schema::new(Vec::from_iter(planned.fields().iter().zip(rows.schema().fields()).map(column))));
        let database = self.transaction.of(place).database().clone();
        let (mut writer, mut has_binary) = (database.segment_writer(columns.clone(), self.pool()), false);
        while let Some(batch) = rows.try_next().await? {
            has_binary |= has_binary_value(&batch);
            writer.write(&batch)?;
        }
        if let Some(Relation { columns: old_columns, kind: RelationKind::Table { segments, .. }, .. }) =
            self.scope.catalogs.relation(place)
            && has_binary_column(&columns)
            && !has_binary
        {
            let batches = Segment::all_batches(segments, old_columns)?;
            let old = MemTable::try_new(old_columns.clone(), vec![batches])?;
            check_table_keeps_model(&old, place.name(), &self.scope.state).await?;
        }
        Ok((columns, writer.finish()?))
    }
}

fn check_unique_names(columns: &Schema) -> Result<()> {
    let mut names = HashSet::new();
    match columns.fields().iter().map(|field| field.name()).find(|name| !names.insert(*name)) {
        Some(name) => {
            Err(sql_error(SqlState::DUPLICATE_COLUMN, format!("two columns are called {name}. Rename one with AS")))
        }
        None => Ok(()),
    }
}
