//! Learns how the size of an error follows the features and the prediction.
//!
//! Each half of the held-out rows gets a few small trees, stopped early on the other half. The model is their mean, and a
//! row is calibrated by the trees that did not fit it.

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

const MIN_ROWS_OF_A_HALF: usize = 40;
const PREDICTION_BINS: usize = 63;
/// No size is less than this share of their mean.
const MIN_SIZE: f64 = 0.05;

/// The model, and each row's scale. `None` if nothing tells of the errors.
pub(super) fn fit(
    dataset: &BinnedDataset,
    held_out: &mut ValidationSample,
    shape: &IntervalShape,
) -> Result<Option<(ModelData, Vec<f64>)>> {
    let (rows, marked) = (held_out.target.len(), held_out.in_second_half.iter().filter(|&&half| half).count());
    let predictions: Vec<f64> = held_out.predictions.iter().map(|own| own[0]).collect();
    // Sizes are learned as square roots, which keeps a few wild errors from setting them.
    let sizes = predictions
        .iter()
        .zip(&held_out.target)
        .map(|(&own, target)| ((target - own).abs() / shape.growth(own)).sqrt());
    let mean = math::sum(sizes.clone()) / rows as f64;
    if marked.min(rows - marked) < MIN_ROWS_OF_A_HALF || !mean.is_normal() {
        return Ok(None);
    }
    let all = &dataset.mapper;
    let bins =
        FeatureBins::out_of_fold(all.features.len(), &ValueSketch::of(&predictions, PREDICTION_BINS), PREDICTION_BINS);
    let column = bins.as_ref().map(|bins| BinnedColumn::of_values(&predictions, bins.edges()));
    let mapper = BinMapper {
        features: vec![Feature::new(String::new(), FeatureType::Number); all.features.len() + 1],
        columns: all.columns.iter().cloned().chain(bins).collect(),
        ..BinMapper::default()
    };
    let (target, column_bins) =
        (sizes.map(|size| size / mean + MIN_SIZE).collect(), mapper.columns.iter().map(FeatureBins::bins));
    let shard = held_out.move_into_shard(target, column, column_bins, dataset.job.monitor)?;
    let halves = boost(&dataset.auxiliary(&shard, mapper, ObjectiveKind::Gamma), rows)?;
    if halves.iter().all(|half| half.trees.is_empty()) {
        return Ok(None);
    }

    let mut sizes: Vec<_> = halves.iter().map(|half| half.sizes.iter()).collect();
    let scales = held_out
        .in_second_half
        .iter()
        .filter_map(|&half| sizes[usize::from(half)].next())
        .map(|size| size * size)
        .collect();
    let factor = 2.0 / halves.len() as f64;
    let base = factor * halves.iter().map(|half| half.base).sum::<f64>();
    let mut trees: Vec<Tree> = halves.into_iter().flat_map(|half| half.trees).collect();
    trees.iter_mut().flat_map(|tree| &mut tree.leaves).for_each(|leaf| leaf.value *= factor);
    Ok(Some((model(base, trees, &all.features), scales)))
}

/// What was learned without one half, and the sizes that it predicts for that half's rows.
struct Half {
    base: f64,
    trees: Vec<Tree>,
    sizes: Vec<f64>,
}

fn boost(dataset: &BinnedDataset, rows: usize) -> Result<Vec<Half>> {
    let all = Selection::default();
    let loss_stats = &measure_loss(dataset, &all, &dataset.count(&all)?)?;
    let mut params =
        BoostParams::auxiliary(dataset, loss_stats, 60, 0.3, (rows / 500).clamp(3, 16), (rows / 20).clamp(15, 40));
    params.tree.l2 = 10.0 * loss_stats.mean_weight;
    (params.patience, params.tolerance) = (Some(3), Some(1e-3));
    let booster = Booster { dataset, loss_stats, reporter: &Reporter::silent(), keeps_train_scores: false };
    parallel::map(2, 2, |half| {
        let RowSplit { held_out: validation, train } = all.split(&FoldAssignment::ValidationMask, half as i64);
        let counts = dataset.count(&train)?;
        let (mut run, scores) =
            booster.run(&params, RunRows { validation: Some(&validation), ..RunRows::train_only(&train, &counts) })?;
        scores.restore_best(Role::Validation)?;
        let sizes = scores.predict(Role::Validation)?.predictions;
        Ok(Half { base: run.base_scores[0], trees: std::mem::take(&mut run.trees.all), sizes })
    })
}

/// The model of trees that split on `all` the features and then the prediction. It keeps only what they use.
pub(super) fn model(base: f64, mut trees: Vec<Tree>, all: &[Feature]) -> ModelData {
    let splits = trees.iter().flat_map(|tree| &tree.splits).map(|split| split.feature as usize);
    let mut used: Vec<usize> = splits.filter(|&feature| feature < all.len()).collect();
    used.sort_unstable();
    used.dedup();
    for split in trees.iter_mut().flat_map(|tree| &mut tree.splits) {
        split.feature = used.partition_point(|&feature| feature < split.feature as usize) as u32;
    }
    let mut features: Vec<Feature> =
        used.iter().enumerate().map(|(place, &at)| with_named_categories(&all[at], place, &mut trees)).collect();
    // It is known by its place, and needs only a name that no other has.
    let name = format!("{}.prediction", features.last().map_or("", |last| &last.name));
    features.push(Feature::new(name, FeatureType::Number));
    ModelData { features, trees, ..ModelData::constant(ObjectiveKind::Gamma, base) }
}

/// The feature at some place, with only the categories that splits name. It gives the splits their new codes.
fn with_named_categories(feature: &Feature, place: usize, trees: &mut [Tree]) -> Feature {
    let splits = trees.iter_mut().flat_map(|tree| &mut tree.splits).filter(|split| split.feature as usize == place);
    let lists =
        splits.filter_map(|split| if let Decision::Categorical(codes) = &mut split.test { Some(codes) } else { None });
    let codes: Vec<&mut u32> = lists.flatten().collect();
    let mut named: Vec<u32> = codes.iter().map(|code| **code).collect();
    named.sort_unstable();
    named.dedup();
    codes.into_iter().for_each(|code| *code = named.partition_point(|other| other < code) as u32);
    let categories = feature.categories.as_ref().map(|all| all.take(named.into_iter().map(|code| code as usize)));
    Feature { name: feature.name.clone(), categories, lists_all_seen: false, ..*feature }
}
