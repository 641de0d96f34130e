//! Finds the named models that a statement sees, and lists them for `SHOW MODELS`.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use datafusion::catalog::{MemTable, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion_gbm::model_names::{FeaturePlanner, FoundModel, ModelNames};
use gbm_database::{Catalog, ComputedFeature, ModelFacts, ModelVersion, NamedModel};
use gbm_postgres_types::{SqlState, sql_error};

use super::computed_features;

/// An error lists at most this many names of models.
const MAX_LISTED_NAMES: usize = 20;

pub struct VisibleModels {
    pub catalog: Arc<Catalog>,
    pub state: SessionState,
}

impl fmt::Debug for VisibleModels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.catalog.fmt(f)
    }
}

impl ModelNames for VisibleModels {
    fn find(&self, name_and_version: &str) -> Result<FoundModel> {
        let (name, number) =
            name_and_version.split_once('@').map_or((name_and_version, None), |(name, number)| (name, Some(number)));
        // `CREATE MODEL Churn` makes the name `churn`, as it would for a table.
        let model = self.catalog.model(name).or_else(|| self.catalog.model(&name.to_lowercase()));
        let model = model.ok_or_else(|| missing_model(name, &self.catalog))?;
        let version = find_version(name, model, number.unwrap_or(&model.current.to_string()))?.1;
        let planner = |feature: &ComputedFeature| -> FeaturePlanner {
            let (feature, state) = (feature.clone(), self.state.clone());
            Box::new(move |columns| computed_features::plan(&feature, columns, &state))
        };
        let features = version.facts.computed_features.iter().map(|(name, feature)| (name.clone(), planner(feature)));
        Ok(FoundModel { model: version.to_array()?, computed_features: features.collect() })
    }
}

pub fn missing_model(name: &str, catalog: &Catalog) -> DataFusionError {
    let names = Vec::from_iter(catalog.models().map(|(name, _)| name).take(MAX_LISTED_NAMES));
    let advice = match names[..] {
        _ if name.contains(['.', '/']) => "To use a model file, write (SELECT model FROM 'FILE')".into(),
        [] => "CREATE MODEL makes one".into(),
        _ => format!("There are: {}", names.join(", ")),
    };
    sql_error(SqlState::UNDEFINED_OBJECT, format!("there is no model '{name:.200}'. {advice}"))
}

/// Returns the version whose number is given as text, with that number.
pub fn find_version<'a>(name: &str, model: &'a NamedModel, number: &str) -> Result<(usize, &'a ModelVersion)> {
    number.parse().ok().and_then(|number| Some((number, model.version(number)?))).ok_or_else(|| {
        let message =
            format!("the model '{name}' has no version {number:.200}. Its latest is {}", model.versions.len());
        sql_error(SqlState::UNDEFINED_OBJECT, message)
    })
}

/// One row of `gbm_models()`.
struct ListedVersion<'a> {
    name: &'a str,
    number: usize,
    is_current: bool,
    n_bytes: u64,
    facts: &'a ModelFacts,
}

/// The table function `gbm_models()`, which has a row for each version of each model.
impl TableFunctionImpl for VisibleModels {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        if !call.exprs().is_empty() {
            return plan_err!("gbm_models takes no arguments. Choose a model with WHERE name = '...'");
        }
        let mut rows = Vec::new();
        for (name, model) in self.catalog.models() {
            for (number, version) in (1..).zip(&model.versions) {
                let is_current = number == model.current;
                rows.push(ListedVersion {
                    name,
                    number,
                    is_current,
                    n_bytes: version.n_bytes(),
                    facts: &version.facts,
                });
            }
        }
        let created = TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| row.facts.created));
        let columns: [(&str, ArrayRef); 8] = [
            ("name", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.name)))),
            ("version", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.number as i64)))),
            ("is_current", Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(row.is_current))))),
            ("created", Arc::new(created.with_timezone("UTC"))),
            ("rows", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.facts.rows)))),
            ("validation_loss", Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.facts.validation_loss)))),
            ("bytes", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.n_bytes as i64)))),
            ("sql", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.facts.sql)))),
        ];
        let batch = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))?;
        Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
    }
}
