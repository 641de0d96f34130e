//! Refuses targets, weights, offsets and exposures that cannot be used.
//! It shows the least, so row order changes no message.

use gbm_base::data::{FeatureType, Source};
use gbm_base::numeric::Extent;
use gbm_base::{Result, ensure, error};
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::read::RowSummary;

use super::job::Job;

pub(super) fn check(job: &Job, objective: &ObjectiveKind, summary: &RowSummary) -> Result<()> {
    let (values, name) = (&summary.values, objective.name());
    ensure!(
        Source::new(job.target, "target")?.feature_type != FeatureType::Text
            || objective.is_classifier()
            || summary.rows == 0,
        Data,
        "target '{}' holds text, but the objective '{name}' needs numbers. Cast it to a number, or use 'log_loss'.",
        job.target.name()
    );
    let columns = &job.config.columns;
    let outside = |extent: Extent, least: f64| {
        extent.least().and([extent.low, extent.high].into_iter().find(|value| !(least..f64::INFINITY).contains(value)))
    };
    refuse(Some(job.target.name()), "target", "finite", outside(values.target, f64::MIN))?;
    refuse(columns.weight.as_deref(), "weight", "finite and 0 or more", outside(values.weight, 0.0))?;
    refuse(columns.exposure.as_deref(), "exposure", "finite and 0 or more", outside(values.exposure, 0.0))?;
    refuse(columns.offset.as_deref(), "offset", "finite", outside(values.offset, f64::MIN))?;
    let domain = objective.targets().map_or("in the domain", |(what, _)| what);
    refuse(
        Some(job.target.name()),
        "target",
        &format!("{domain} for the objective '{name}'"),
        values.out_of_domain.least(),
    )
}

fn refuse(column: Option<&str>, role: &str, needs: &str, value: Option<f64>) -> Result<()> {
    match column.zip(value) {
        Some((column, value)) => Err(error!(
            Data,
            "{role} '{column}' must be {needs}, but it holds {value}. Filter such rows out, or set them to NULL."
        )),
        None => Ok(()),
    }
}
