//! Fits the *scale model*, which predicts the size of a row's error from its features and its prediction.
//!
//! It uses cross fitting. Each half of the sample is fitted by a few small trees, which stop early on the other half.
//! The scale model is the mean of the two fits, and each row is calibrated with the fit that was not trained on it.

use gbm_base::Result;
use gbm_base::data::FeatureType;
use gbm_base::numeric::math;
use gbm_model::model::{Decision, Feature, IntervalShape, ModelData, ObjectiveKind, Tree};
use gbm_shard::requests::validation_sample::ValidationSample;
use gbm_shard::{FoldAssignment, Role, RowSplit, Selection};
use gbm_tree::binning::{BinMapper, BinnedColumn, FeatureBins, ValueSketch};

use crate::boost::{Booster, RunRows, measure_loss};
use crate::input::BinnedDataset;
use crate::parallel;
use crate::plan::BoostParams;
use crate::progress::Reporter;

const MIN_ROWS_PER_HALF: usize = 40;
/// The most bins for the prediction, when it serves as a feature.
const PREDICTION_BINS: usize = 63;
/// The trees' targets have a mean of 1 before this is added to them. It keeps them in the gamma loss's domain.
const TARGET_PADDING: f64 = 0.05;

/// The settings of each half's boosting run.
const MAX_ROUNDS: usize = 60;
const LEARNING_RATE: f64 = 0.3;
const L2_ROWS: f64 = 10.0;
const PATIENCE: usize = 3;
const TOLERANCE: f64 = 1e-3;

/// A fit to one half of the sample.
struct HalfFit {
    base_score: f64,
    trees: Vec<Tree>,
    /// The predicted square root of the error, for each row of the other half.
    held_out_predictions: Vec<f64>,
}

/// Returns the scale model, and each row's out-of-fold scale. Returns `None` if the rows are too few, or if nothing
/// predicts their errors. It may move the binned columns out of `sample`.
pub(super) fn fit(
    dataset: &BinnedDataset,
    sample: &mut ValidationSample,
    shape: &IntervalShape,
    ignored_features: &[usize],
) -> Result<Option<(ModelData, Vec<f64>)>> {
    let rows = sample.target.len();
    let second_half_rows = sample.in_second_half.iter().filter(|&&is_second| is_second).count();
    let predictions: Vec<f64> = sample.predictions.iter().map(|&[prediction, _]| prediction).collect();
    // The trees learn the square roots of the errors, so that a few outliers do not dominate them.
    let root_error =
        |(&prediction, target): (&f64, &f64)| ((target - prediction).abs() / shape.margin_factor(prediction)).sqrt();
    let root_errors = predictions.iter().zip(&sample.target).map(root_error);
    let mean_root_error = math::order_independent_sum(root_errors.clone()) / rows as f64;
    if second_half_rows.min(rows - second_half_rows) < MIN_ROWS_PER_HALF || !mean_root_error.is_normal() {
        return Ok(None);
    }
    let targets = root_errors.map(|root_error| root_error / mean_root_error + TARGET_PADDING).collect();

    let (mapper, prediction_column) = add_prediction_feature(&dataset.mapper, &predictions);
    let column_bins = mapper.columns.iter().map(FeatureBins::bin_count);
    let shard = sample.move_into_shard(targets, prediction_column, column_bins, dataset.job.monitor)?;
    let mut errors = dataset.auxiliary(&shard, mapper, ObjectiveKind::Gamma);
    errors.constraints.ignored_features = ignored_features.into();
    let fits = fit_halves(&errors, rows)?;
    if fits.iter().all(|fit| fit.trees.is_empty()) {
        return Ok(None);
    }

    let mut predictions_by_half: Vec<_> = fits.iter().map(|fit| fit.held_out_predictions.iter()).collect();
    let predicted_roots =
        sample.in_second_half.iter().filter_map(|&is_second| predictions_by_half[usize::from(is_second)].next());
    let row_scales = predicted_roots.map(|root| root * root).collect();

    // Raw scores are logarithms, so doubling them undoes the square root. Dividing them takes the mean of the fits.
    let factor = 2.0 / fits.len() as f64;
    let base_score = factor * fits.iter().map(|fit| fit.base_score).sum::<f64>();
    let mut trees: Vec<Tree> = fits.into_iter().flat_map(|fit| fit.trees).collect();
    trees.iter_mut().flat_map(|tree| &mut tree.leaves).for_each(|leaf| leaf.value *= factor);
    Ok(Some((build_model(base_score, trees, &dataset.mapper.features), row_scales)))
}

/// Returns a mapper with the columns of `mapper` and one more for the prediction, and that column's bin for each row.
/// Predictions that do not vary get no column.
fn add_prediction_feature(mapper: &BinMapper, predictions: &[f64]) -> (BinMapper, Option<BinnedColumn>) {
    let prediction_feature = mapper.features.len();
    let sketch = ValueSketch::from_values(predictions, PREDICTION_BINS);
    let bins = FeatureBins::from_out_of_fold_sketch(prediction_feature, &sketch, PREDICTION_BINS);
    let column = bins.as_ref().map(|bins| BinnedColumn::from_values(predictions, bins.edges()));
    let extended = BinMapper {
        // Boosting on binned columns needs only the number of features, so these are placeholders.
        features: vec![Feature::new(String::new(), FeatureType::Number); prediction_feature + 1],
        columns: mapper.columns.iter().cloned().chain(bins).collect(),
        ..BinMapper::default()
    };
    (extended, column)
}

/// Returns the fit that holds out the first half of the `rows` rows, and then the fit that holds out the second half.
fn fit_halves(dataset: &BinnedDataset, rows: usize) -> Result<Vec<HalfFit>> {
    let all_rows = Selection::default();
    let loss_stats = &measure_loss(dataset, &all_rows, &dataset.count(&all_rows)?)?;
    let (max_leaves, min_leaf_rows) = ((rows / 500).clamp(3, 16), (rows / 20).clamp(15, 40));
    let mut params = BoostParams::auxiliary(dataset, loss_stats, MAX_ROUNDS, LEARNING_RATE, max_leaves, min_leaf_rows);
    params.tree.l2 = L2_ROWS * loss_stats.mean_weight;
    (params.patience, params.tolerance) = (Some(PATIENCE), Some(TOLERANCE));
    let booster = Booster { dataset, loss_stats, reporter: &Reporter::silent(), keeps_train_scores: false };
    parallel::map(2, 2, |half| {
        // The shard's validation mask marks the second half.
        let RowSplit { held_out, train } = all_rows.split(&FoldAssignment::ValidationMask, half as i64);
        let counts = dataset.count(&train)?;
        let run_rows = RunRows { validation: Some(&held_out), ..RunRows::train_only(&train, &counts) };
        let (mut run, scores) = booster.run(&params, run_rows)?;
        scores.restore_best(Role::Validation)?;
        let held_out_predictions = scores.predict(Role::Validation)?.predictions;
        Ok(HalfFit { base_score: run.base_scores[0], trees: std::mem::take(&mut run.trees.list), held_out_predictions })
    })
}

/// Returns a scale model of `trees`, which split on `features` and on the prediction, whose index follows theirs.
///
/// The model keeps only the features and categories that the trees use. Its last feature is always the prediction.
pub(super) fn build_model(base_score: f64, mut trees: Vec<Tree>, features: &[Feature]) -> ModelData {
    let split_features = trees.iter().flat_map(|tree| &tree.splits).map(|split| split.feature as usize);
    let mut used_features: Vec<usize> = split_features.filter(|&feature| feature < features.len()).collect();
    used_features.sort_unstable();
    used_features.dedup();
    for split in trees.iter_mut().flat_map(|tree| &mut tree.splits) {
        split.feature = used_features.partition_point(|&feature| feature < split.feature as usize) as u32;
    }
    let prune =
        |(new_index, &old_index): (usize, &usize)| prune_categories(&features[old_index], new_index, &mut trees);
    let mut features: Vec<Feature> = used_features.iter().enumerate().map(prune).collect();
    // The prediction is identified by its position, so it only needs a name that no other feature has.
    let name = format!("{}.prediction", features.last().map_or("", |last| &last.name));
    features.push(Feature::new(name, FeatureType::Number));
    ModelData { features, trees, ..ModelData::constant(ObjectiveKind::Gamma, base_score) }
}

/// Returns `feature` with only the categories that its splits list, and gives those splits the new codes.
/// The splits in `trees` refer to the feature by `index`.
fn prune_categories(feature: &Feature, index: usize, trees: &mut [Tree]) -> Feature {
    let splits = trees.iter_mut().flat_map(|tree| &mut tree.splits).filter(|split| split.feature as usize == index);
    let code_lists = splits
        .filter_map(|split| if let Decision::Categorical(codes) = &mut split.decision { Some(codes) } else { None });
    let split_codes: Vec<&mut u32> = code_lists.flatten().collect();
    let mut used_codes: Vec<u32> = split_codes.iter().map(|code| **code).collect();
    used_codes.sort_unstable();
    used_codes.dedup();
    for code in split_codes {
        *code = used_codes.partition_point(|used_code| used_code < code) as u32;
    }
    let used_codes = used_codes.into_iter().map(|code| code as usize);
    let categories = feature.categories.as_ref().map(|categories| categories.take(used_codes));
    Feature { name: feature.name.clone(), categories, lists_all_seen: false, ..*feature }
}
