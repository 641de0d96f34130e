//! Runs `CREATE MODEL`, `ALTER MODEL` and `DROP MODEL`.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use arrow_gbm::query::{self, Arguments};
use arrow_gbm::{Column, Model, Options};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use gbm_database::{Entry, Key, ModelFacts, NamedModel};
use gbm_postgres_types::{SqlState, sql_error};
use gbm_sql::{ModelAction, ParsedStatement};

use super::writer::Writer;
use crate::catalog::catalogs::Place;
use crate::catalog::computed_features;
use crate::catalog::models::{find_version, missing_model};
use crate::report::secrets::redact_passwords;

impl Writer<'_> {
    pub(super) async fn change_model(
        &mut self,
        name: String,
        action: ModelAction,
        query: LogicalPlan,
        statement: &ParsedStatement,
    ) -> Result<()> {
        let catalog = &self.scope.catalogs.lasting;
        let changed = match (action, catalog.model(&name)) {
            (ModelAction::Create { if_not_exists: true, .. }, Some(_))
            | (ModelAction::Drop { if_exists: true }, None) => return Ok(()),
            (ModelAction::Create { or_replace: false, .. }, Some(_)) => {
                let message =
                    format!("the model '{name}' already exists. To add a version, write CREATE OR REPLACE MODEL");
                return Err(sql_error(SqlState::DUPLICATE_OBJECT, message));
            }
            (ModelAction::Create { .. }, old) => {
                Some(self.add_version(old.cloned().unwrap_or_default(), query, statement).await?)
            }
            (_, None) => return Err(missing_model(&name, catalog)),
            (ModelAction::SetVersion, Some(old)) => {
                let number = self.only_value(query, 0, "version").await?;
                let (current, _) = find_version(&name, old, &ScalarValue::try_from_array(&number, 0)?.to_string())?;
                Some(NamedModel { current, ..old.clone() })
            }
            (ModelAction::Drop { .. }, Some(_)) => None,
        };
        self.transaction.set(&Place::lasting(Key::Model(name)), changed.map(Entry::Model));
        Ok(())
    }

    /// Runs a query that gives a model, and makes that the current version.
    async fn add_version(
        &self,
        mut named: NamedModel,
        query: LogicalPlan,
        statement: &ParsedStatement,
    ) -> Result<NamedModel> {
        let mut computed_features = computed_features::record(&statement.syntax, &query, &self.scope.state)?;
        let columns = query.schema().fields();
        let binary_columns =
            Vec::from_iter((0..columns.len()).filter(|&position| columns[position].data_type().is_binary()));
        let [position] = binary_columns[..] else {
            return plan_err!(
                "CREATE MODEL needs a query with one column of models, and this one has {}",
                binary_columns.len()
            );
        };
        let model = cast(&self.only_value(query, position, "model").await?, &DataType::BinaryView)?;
        let bytes = model.as_binary_view().value(0);
        if !Model::is_model(bytes) {
            return exec_err!("the query gave bytes that are no model");
        }
        let summary = summary_of(&model)?;
        let field = |name: &str| summary.as_struct().column_by_name(name).expect("a summary has that field");
        // The statement may also train another model, such as its `init_model`. A struct gives several features.
        let features = field("features").as_list::<i64>().value(0);
        let is_from = |feature: &str, name: &str| {
            feature.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        computed_features
            .retain(|name, _| features.as_string_view().iter().flatten().any(|feature| is_from(feature, name)));
        let facts = ModelFacts {
            created: UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64,
            rows: field("rows").as_primitive::<Int64Type>().iter().next().flatten(),
            validation_loss: field("validation_loss").as_primitive::<Float64Type>().iter().next().flatten(),
            sql: redact_passwords(&statement.text),
            computed_features,
        };
        named.versions.push(Arc::new(self.transaction.lasting.database().store_model(bytes, facts, self.pool())?));
        Ok(NamedModel { current: named.versions.len(), ..named })
    }

    /// Returns the value in one column of a query, which must give one row and no NULL there.
    async fn only_value(&self, query: LogicalPlan, column: usize, noun: &str) -> Result<ArrayRef> {
        let (mut rows, mut value) = (self.start_query(query).await?, None);
        while let Some(batch) = rows.try_next().await? {
            if batch.num_rows() + usize::from(value.is_some()) > 1 {
                return exec_err!(
                    "the query gave several {noun}s, and a name stands for one. Keep them in a table, with CREATE TABLE"
                );
            }
            value = value.or((batch.num_rows() == 1).then(|| batch.column(column).clone()));
        }
        let advice = if noun == "model" { " Training gives none when no row is usable." } else { "" };
        value
            .filter(|value| value.logical_null_count() == 0)
            .ok_or_else(|| exec_datafusion_err!("the query gave no {noun}, so nothing has changed.{advice}"))
    }
}

/// Returns `gbm_summary` of a model, and fails if the model is damaged.
fn summary_of(model: &ArrayRef) -> Result<ArrayRef> {
    let arguments = Arguments::new(vec![Column::new("model", model.clone())], Vec::new(), Options::new());
    let summary = query::function("summary").expect("the core has a function `summary`");
    summary.consume(arguments, &()).map_err(|error| exec_datafusion_err!("{error}"))
}
