//! Checks a model before it is used, whether it was trained, imported or read from bytes.
//!
//! Prediction relies on these checks: in a model that passes, every index is in bounds and every tree is finite.

use gbm_base::data::{Categories, FeatureType, check_distinct_names};
use gbm_base::{Result, ensure, limits};

use super::{
    Buckets, Calibration, Decision, Distribution, Encoding, EncodingRule, Feature, GatedBlend, IntervalShape,
    ModelData, Node, ObjectiveKind, Regions, Split, Tree,
};

/// Training needs far fewer splits than this to tell its regions apart.
const MAX_REGION_SPLITS: usize = 64;

fn require(condition: bool, problem: &str) -> Result<()> {
    ensure!(condition, Model, "the model is damaged: {problem}");
    Ok(())
}

/// Returns an error that names the first inconsistency in a model.
pub fn check(data: &ModelData) -> Result<()> {
    require(data.features.len() <= limits::FEATURES, "it has too many features")?;
    let names = data.features.iter().map(|feature| feature.name.as_str());
    require(check_distinct_names(names).is_ok(), "two features share a name")?;
    data.features.iter().try_for_each(check_feature)?;
    check_outputs(data)?;
    check_rounds(data)?;

    let encodings_fit = data.encodings.iter().all(|encoding| encoding_fits(encoding, data));
    require(encodings_fit, "an encoding does not fit its feature")?;

    require(data.objective.has_log_link() || !data.needs_exposure, "its objective takes no exposure")?;
    let is_binary = data.objective == ObjectiveKind::LogLoss && data.labels == ["0", "1"] && data.n_outputs() == 1;
    require(is_binary || !data.is_inferred_classifier, "it is marked as a classifier of 0 and 1, but is none")?;
    data.calibrations().try_for_each(|calibration| check_calibration(calibration, data))?;
    data.regions.iter().try_for_each(|regions| check_regions(regions, data))?;

    let is_cox = data.objective == ObjectiveKind::Cox;
    let hazard_fits = data.baseline_hazard.as_ref().map_or(!is_cox, |hazard| is_cox && hazard.is_valid());
    require(hazard_fits, "its baseline hazard does not fit it")?;

    let distributions = &data.summary.distributions;
    let distributions_fit =
        distributions.len() == data.features.len() && distributions.iter().zip(&data.features).all(distribution_fits);
    require(distributions_fit || distributions.is_empty(), "what it remembers of its rows does not fit its features")?;

    data.blends.iter().try_for_each(|blend| check_blend(blend, data))?;
    data.trees.iter().try_for_each(|tree| check_tree(tree, data))
}

fn check_feature(feature: &Feature) -> Result<()> {
    let is_text = feature.feature_type.has_text();
    let fits = match &feature.categories {
        Some(categories) => categories_fit(categories, feature.feature_type),
        None => !is_text,
    };
    require(fits && (is_text || !feature.is_free_text), "a feature's categories are of the wrong kind or out of order")
}

/// Returns whether the categories are distinct and sorted, and are text exactly if the feature's type is.
fn categories_fit(categories: &Categories, feature_type: FeatureType) -> bool {
    let is_text = feature_type.has_text();
    match categories {
        Categories::Text(values) => is_text && values.is_sorted_by(|a, b| a < b),
        Categories::Numbers(values) => !is_text && values.is_sorted_by(|a, b| a < b),
    }
}

/// Checks the numbers of outputs and labels, and the objective's parameter.
fn check_outputs(data: &ModelData) -> Result<()> {
    let (n_outputs, n_labels) = (data.n_outputs(), data.labels.len());
    require((1..=limits::LABELS).contains(&n_outputs), "it has no outputs, or too many")?;
    require(data.base_scores.iter().all(|score| score.is_finite()), "a starting score is not finite")?;
    let predicts_one_value = n_outputs == 1 && n_labels == 0;
    let fits = match &data.objective {
        ObjectiveKind::LogLoss => n_labels == n_outputs || (n_labels == 2 && n_outputs == 1),
        ObjectiveKind::Hinge => n_outputs == 1 && (1..=2).contains(&n_labels),
        ObjectiveKind::Quantile { levels } => {
            let are_valid = levels.is_sorted_by(|a, b| a < b) && levels.iter().all(|&level| level > 0.0 && level < 1.0);
            are_valid && n_labels == 0 && levels.len() == n_outputs
        }
        ObjectiveKind::Huber { delta } => predicts_one_value && *delta > 0.0,
        ObjectiveKind::Tweedie { power } => predicts_one_value && (1.0..=2.0).contains(power),
        ObjectiveKind::SquaredError
        | ObjectiveKind::AbsoluteError
        | ObjectiveKind::Poisson
        | ObjectiveKind::Gamma
        | ObjectiveKind::LambdaRank
        | ObjectiveKind::Cox
        | ObjectiveKind::Formula(_)
        | ObjectiveKind::Custom { .. } => predicts_one_value,
    };
    require(fits, "its outputs and labels do not fit its objective")
}

fn check_rounds(data: &ModelData) -> Result<()> {
    require(data.trees.len().is_multiple_of(data.n_outputs()), "its last round lacks trees")?;
    let round_ends = &data.forest.round_ends;
    let ends_fit = round_ends.is_sorted() && round_ends.last().is_none_or(|&end| end as usize <= data.n_layers());
    require(ends_fit && data.forest.averaged_rounds as usize <= data.n_rounds(), "its rounds do not fit its trees")
}

fn encoding_fits(encoding: &Encoding, data: &ModelData) -> bool {
    let Some(feature) = data.features.get(encoding.feature as usize) else { return false };
    let n_codes = feature.categories.as_ref().map(Categories::len);
    match &encoding.rule {
        EncodingRule::ByCategory(numbers) => !feature.has_tokens() && n_codes == Some(numbers.len()),
        EncodingRule::TokenScore(weights) => feature.has_tokens() && n_codes == Some(weights.len()),
        EncodingRule::HasToken(code) => feature.has_tokens() && n_codes > Some(*code as usize),
        EncodingRule::TokenCount => feature.has_tokens(),
        EncodingRule::KeyValue(code) => feature.feature_type == FeatureType::Map && n_codes > Some(*code as usize),
        EncodingRule::KeyScore { weights, shares } => {
            feature.feature_type == FeatureType::Map && n_codes == Some(weights.len()) && n_codes == Some(shares.len())
        }
        EncodingRule::Pair { second, .. } => {
            n_codes.is_none() && data.features.get(*second as usize).is_some_and(|second| second.categories.is_none())
        }
    }
}

fn check_blend(GatedBlend { gate, blend }: &GatedBlend, data: &ModelData) -> Result<()> {
    check_region_tree(gate, data)?;
    let is_readable =
        |(feature, _): &(usize, _)| data.features.get(*feature).is_some_and(|feature| !feature.has_tokens());
    let fits = blend.inputs.features().iter().all(is_readable) && blend.is_valid(data.n_outputs());
    require(fits, "a member that is not a tree does not fit it")
}

/// Checks a tree that tells regions of the features apart.
fn check_region_tree(tree: &Tree, data: &ModelData) -> Result<()> {
    check_tree(tree, data)?;
    let reads_features = tree.splits.iter().all(|split| data.input_rule(split).is_none());
    require(reads_features && tree.splits.len() <= MAX_REGION_SPLITS, "its regions do not fit it")
}

/// Checks how the calibration relates to its model. `Model::try_new` checks the scale model itself, like any other.
fn check_calibration(calibration: &Calibration, data: &ModelData) -> Result<()> {
    let (rows, errors) = (calibration.rows, &calibration.errors);
    let counts_fit = (1..=rows).contains(&(errors.len() as u64)) && rows <= limits::ROWS as u64;
    require(counts_fit && errors.is_sorted(), "its holdout errors are out of order")?;

    let feature_indices = data.feature_indices();
    let is_in_main_model = |feature: &Feature| {
        let index = feature_indices.get(feature.name.as_str());
        index.is_some_and(|&index| data.features[index].feature_type == feature.feature_type)
    };
    let scale_model_fits = |scale_model: &ModelData| {
        let Some((prediction, others)) = scale_model.features.split_last() else { return false };
        prediction.categories.is_none() && data.predictions_per_row() == 1 && others.iter().all(is_in_main_model)
    };
    let fits =
        calibration.shape.is_none_or(is_valid_shape) && calibration.scale_model.as_deref().is_none_or(scale_model_fits);
    require(fits, "its intervals do not fit it")
}

fn check_regions(Regions { tree, calibrations }: &Regions, data: &ModelData) -> Result<()> {
    check_region_tree(tree, data)?;
    let leaves_fit = tree.leaves.iter().all(|leaf| (0.0..=calibrations.len() as f64).contains(&leaf.value));
    let is_small = calibrations.len() <= MAX_REGION_SPLITS;
    require(data.calibration.is_some() && leaves_fit && is_small, "its intervals do not fit it")
}

fn is_valid_shape(shape: IntervalShape) -> bool {
    let [min, max] = shape.range;
    shape.side_factors.iter().all(|factor| factor.is_normal() && *factor > 0.0)
        && min <= max
        && shape.floor > 0.0
        && (0.0..=1.0).contains(&shape.power)
}

fn distribution_fits((distribution, feature): (&Distribution, &Feature)) -> bool {
    const MAX_BUCKETS: usize = 1_000;
    let Distribution { rows, missing, buckets, counts } = distribution;
    let buckets_fit = match buckets {
        Buckets::Numbers { range, edges } => {
            let is_ordered = edges.is_sorted() && !edges.iter().chain(range).any(|number| number.is_nan());
            is_ordered && feature.categories.is_none()
        }
        Buckets::Categories { commonest, .. } | Buckets::Tokens { commonest } => {
            let counts_tokens = matches!(buckets, Buckets::Tokens { .. });
            feature.categories.is_some()
                && feature.has_tokens() == counts_tokens
                && categories_fit(commonest, feature.feature_type)
        }
    };
    buckets_fit && counts.len() == buckets.len() && buckets.len() <= MAX_BUCKETS && *rows > 0 && missing <= rows
}

fn check_tree(tree: &Tree, data: &ModelData) -> Result<()> {
    let n_splits = tree.splits.len();
    require(tree.leaves.len() == n_splits + 1, "a tree has the wrong number of leaves")?;
    let is_finite = tree.leaves.iter().all(|leaf| leaf.value.is_finite() && (0.0..f64::INFINITY).contains(&leaf.cover));
    require(is_finite, "a leaf is not finite")?;
    // If each split comes after its parent and no node has two parents, then the nodes form one tree.
    let mut has_parent = vec![false; 2 * n_splits + 1];
    for (index, split) in tree.splits.iter().enumerate() {
        require(split_fits(split, data), "a split does not fit its feature")?;
        for child in [split.left, split.right] {
            let node = match child.node() {
                Node::Split(below) => (index < below && below < n_splits).then_some(below),
                Node::Leaf(leaf) => (leaf <= n_splits).then_some(n_splits + leaf),
            };
            let is_first_parent = node.is_some_and(|node| !std::mem::replace(&mut has_parent[node], true));
            require(is_first_parent, "a tree is not a tree")?;
        }
    }
    Ok(())
}

fn split_fits(split: &Split, data: &ModelData) -> bool {
    let Some(feature) = data.features.get(split.feature as usize) else { return false };
    match (&split.decision, &feature.categories) {
        (Decision::Numerical(threshold), None) => !threshold.is_nan(),
        (Decision::Categorical(codes), Some(categories)) if !feature.has_tokens() => {
            codes.is_sorted_by(|a, b| a < b) && codes.last().is_none_or(|&last| (last as usize) < categories.len())
        }
        (Decision::Derived { encoding, threshold }, _) => {
            let encoding = data.encodings.get(*encoding as usize);
            !threshold.is_nan() && encoding.is_some_and(|encoding| encoding.feature == split.feature)
        }
        _ => false,
    }
}
