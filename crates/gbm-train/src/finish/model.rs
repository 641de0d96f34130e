//! Builds the model from its fits.

use gbm_base::Result;
use gbm_model::Model;
use gbm_model::model::{BaselineHazard, GatedBlend, ModelData, Regions};

use super::fit_result::{Fit, Fits};
use super::interleave::interleave;
use super::intervals::calibrate_intervals;
use super::join::{Joined, TreeSet, join};
use super::summary::summarise;
use crate::context::FitRows;
use crate::input::BinnedDataset;

/// Returns a model with the trees of `init_model`, if there is one, followed by those of the fits' ensembles.
pub(crate) fn build_model(mut fits: Fits, fit_rows: FitRows) -> Result<Model> {
    let FitRows { dataset, loss_stats, .. } = fit_rows;
    let BinnedDataset { job, task, mapper, repeated_values, .. } = dataset;
    let summary = summarise(&fits, fit_rows);
    let mut calibrations = Vec::new();
    for fit in &mut fits.fits {
        calibrations.extend(calibrate_intervals(fit, fit_rows)?);
    }
    let has_regions = calibrations.len() > 1 && calibrations.len() == fits.fits.len();

    let (encodings, mut trees) = interleave(&mut fits, dataset);
    let mut blends = Vec::new();
    for (index, fit) in fits.fits.iter_mut().enumerate() {
        trees
            .extend(fit.report.drift.map(|drift| drift.scaled(fit.tree_share()).to_tree(fit_rows.counts.len() as f64)));
        let gate = || fits.region.to_tree(&|region| f64::from(region == index));
        blends.extend(fit.hybrid.take().map(|hybrid| GatedBlend { gate: gate(), blend: hybrid.blend }));
    }
    if has_regions {
        // The reported fit's calibration comes first, since a release that knows no regions uses it for every row.
        calibrations.rotate_left(fits.reported);
        let position = |fit: usize| ((fit + calibrations.len() - fits.reported) % calibrations.len()) as f64;
        // This tree goes along with the others, to be renumbered as they are.
        trees.push(fits.region.to_tree(&position));
    }
    let new_trees =
        TreeSet { features: &mapper.features, encodings: &encodings, trees: &trees, blends: &blends, repeated_values };
    let earlier_trees = job.init_model.map(|model| TreeSet::from(&model.data));
    let tree_sets: Vec<TreeSet> = earlier_trees.into_iter().chain([new_trees]).collect();
    let Joined { features, encodings, mut trees, blends } = join(&tree_sets);
    let regions = trees.pop_if(|_| has_regions).map(|tree| Regions { tree, calibrations: calibrations.split_off(1) });

    Model::try_new(ModelData {
        features,
        objective: loss_stats.objective.clone(),
        labels: task.labels.clone(),
        label_type: task.label_type,
        is_inferred_classifier: task.is_inferred_classifier,
        needs_offset: job.config.columns.offset.is_some(),
        needs_exposure: job.config.columns.exposure.is_some(),
        base_scores: fits.fits[0].ensemble.members[0].run.base_scores.clone(),
        encodings,
        trees,
        forest: job.init_model.map(|model| model.data.forest.clone()).unwrap_or_default(),
        blends,
        calibration: calibrations.into_iter().next(),
        regions,
        baseline_hazard: baseline_hazard(&fits.fits, dataset),
        summary,
    })
}

/// Returns Cox's baseline. It comes from the most cautious fit that has held-out risk sets, or else from the first.
fn baseline_hazard(fits: &[Fit], dataset: &BinnedDataset) -> Option<BaselineHazard> {
    let fit = fits.iter().rfind(|fit| fit.report.validation_risks.is_some()).unwrap_or(&fits[0]);
    let risks = fit.ensemble.train_risks.as_ref()?.or_held_out(fit.report.validation_risks.as_ref());
    Some(risks.baseline_hazard(&dataset.time_slots))
}
