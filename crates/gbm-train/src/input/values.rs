//! Refuses targets, weights, offsets and exposures that cannot be used.
//!
//! An error shows a column's minimum or maximum, so its message does not depend on the order of the rows.

use gbm_base::data::{ColumnReader, FeatureType};
use gbm_base::numeric::MinMax;
use gbm_base::{Result, ensure, error};
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::read::RowSummary;

use super::job::Job;

/// Returns an error if the target or a per-row option holds a value that `objective` cannot use.
pub(super) fn check(job: &Job, objective: &ObjectiveKind, summary: &RowSummary) -> Result<()> {
    let (values, name) = (&summary.values, objective.name());
    ensure!(
        ColumnReader::new(job.target, "target")?.feature_type != FeatureType::Text
            || objective.is_classifier()
            || summary.rows == 0,
        Data,
        "target '{}' holds text, but the objective '{name}' needs numbers. Cast it to a number, or use 'log_loss'.",
        job.target.name()
    );
    let (columns, target) = (&job.config.columns, Some(job.target.name()));
    refuse(target, "target", "finite", invalid_extreme(values.target, f64::MIN))?;
    refuse(columns.weight.as_deref(), "weight", "finite and 0 or more", invalid_extreme(values.weight, 0.0))?;
    refuse(columns.exposure.as_deref(), "exposure", "finite and 0 or more", invalid_extreme(values.exposure, 0.0))?;
    refuse(columns.offset.as_deref(), "offset", "finite", invalid_extreme(values.offset, f64::MIN))?;
    let domain = objective.target_domain().map_or("in the domain", |domain| domain.description);
    refuse(target, "target", &format!("{domain} for the objective '{name}'"), values.out_of_domain.min_if_any())
}

/// Returns an end of `range` that is infinite or below `min`. Returns `None` if there is none, or the range is empty.
fn invalid_extreme(range: MinMax, min: f64) -> Option<f64> {
    range.min_if_any()?;
    [range.min, range.max].into_iter().find(|value| !(min..f64::INFINITY).contains(value))
}

/// Returns an error if `column` was given and holds an `invalid_value`.
fn refuse(column: Option<&str>, role: &str, requirement: &str, invalid_value: Option<f64>) -> Result<()> {
    match column.zip(invalid_value) {
        Some((column, value)) => Err(error!(
            Data,
            "{role} '{column}' must be {requirement}, but it holds {value}. Filter such rows out, or set them to NULL."
        )),
        None => Ok(()),
    }
}
