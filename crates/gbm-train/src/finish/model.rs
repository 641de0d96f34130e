//! Builds the model from a fit.

use gbm_base::Result;
use gbm_model::Model;
use gbm_model::model::ModelData;

use super::fit_result::Fit;
use super::interleave::interleave;
use super::intervals::calibrate_intervals;
use super::join::{TreeSet, join};
use super::summary::summarise;
use crate::input::BinnedDataset;

/// Returns a model with the trees of `init_model`, if there is one, followed by those of the fit's ensemble.
pub(crate) fn build_model(mut fit: Fit, dataset: &BinnedDataset) -> Result<Model> {
    let BinnedDataset { job, task, mapper, repeated_values, .. } = dataset;
    let calibration = calibrate_intervals(&mut fit, dataset)?;
    let summary = summarise(&fit, dataset);

    let (encodings, trees) = interleave(&mut fit.ensemble, task.outputs);
    let new_trees = TreeSet { features: &mapper.features, encodings: &encodings, trees: &trees, repeated_values };
    let earlier_trees = job.init_model.map(|model| TreeSet::from(&model.data));
    let tree_sets: Vec<TreeSet> = earlier_trees.into_iter().chain([new_trees]).collect();
    let (features, encodings, trees) = join(&tree_sets);

    let baseline_hazard = fit.ensemble.train_risks.as_ref().map(|train_risks| {
        train_risks.or_held_out(fit.report.validation_risks.as_ref()).baseline_hazard(&dataset.time_slots)
    });
    Model::try_new(ModelData {
        features,
        objective: fit.loss_stats.objective,
        labels: task.labels.clone(),
        label_type: task.label_type,
        is_inferred_classifier: task.is_inferred_classifier,
        needs_offset: job.config.columns.offset.is_some(),
        needs_exposure: job.config.columns.exposure.is_some(),
        base_scores: fit.ensemble.members[0].run.base_scores.clone(),
        encodings,
        trees,
        forest: job.init_model.map(|model| model.data.forest.clone()).unwrap_or_default(),
        calibration,
        baseline_hazard,
        summary,
    })
}
