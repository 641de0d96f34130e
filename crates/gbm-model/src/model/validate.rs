//! The checks that every model passes before use, wherever it came from.

use gbm_base::data::{Categories, FeatureType, check_distinct};
use gbm_base::{Result, ensure, limits};

use super::{
    Buckets, Calibration, Decision, Distribution, Encoding, Feature, ModelData, Node, ObjectiveKind, Split, TokenRule,
    Tree,
};

fn require(holds: bool, fault: &str) -> Result<()> {
    ensure!(holds, Model, "the model is damaged: {fault}");
    Ok(())
}

pub fn check(data: &ModelData) -> Result<()> {
    require(data.features.len() <= limits::FEATURES, "it has too many features")?;
    require(check_distinct(data.features.iter().map(|f| f.name.as_str())).is_ok(), "two features share a name")?;
    data.features.iter().try_for_each(check_feature)?;
    check_outputs(data)?;
    require(data.trees.len().is_multiple_of(data.outputs()), "its last round lacks trees")?;
    let ends = &data.forest.ends;
    let fits = ends.is_sorted() && ends.last().is_none_or(|&end| end as usize <= data.layers());
    require(fits && data.forest.averaged as usize <= data.rounds(), "its rounds do not fit its trees")?;
    require(
        data.encodings.iter().all(|encoding| fits_encoding(encoding, data)),
        "an encoding does not fit its feature",
    )?;
    require(data.objective.has_log_link() || !data.needs_exposure, "its objective takes no exposure")?;
    let is_binary = data.objective == ObjectiveKind::LogLoss && data.labels == ["0", "1"] && data.outputs() == 1;
    require(is_binary || !data.is_inferred_classifier, "it is marked as a classifier of 0 and 1, but is none")?;
    data.calibration.iter().try_for_each(|calibration| check_calibration(calibration, data))?;
    let is_cox = data.objective == ObjectiveKind::Cox;
    require(
        data.baseline.as_ref().map_or(!is_cox, |own| is_cox && own.is_sound()),
        "its baseline hazard does not fit it",
    )?;
    let remembered = &data.summary.distributions;
    let fits = remembered.len() == data.features.len() && remembered.iter().zip(&data.features).all(fits_distribution);
    require(fits || remembered.is_empty(), "what it remembers of its rows does not fit its features")?;
    data.trees.iter().try_for_each(|tree| check_tree(tree, data))
}

fn fits_encoding(encoding: &Encoding, data: &ModelData) -> bool {
    let Some(feature) = data.features.get(encoding.feature as usize) else { return false };
    let Some(count) = feature.categories.as_ref().map(Categories::len) else { return false };
    feature.is_bag() == encoding.rule.is_some()
        && match encoding.rule {
            None | Some(TokenRule::Score) => encoding.values.len() == count,
            Some(TokenRule::Flag(code)) => (code as usize) < count,
            Some(TokenRule::Count) => true,
        }
}

fn fits_distribution((own, feature): (&Distribution, &Feature)) -> bool {
    const MAX_BUCKETS: usize = 1_000;
    let is_sound = match &own.buckets {
        Buckets::Numbers { range, edges } => {
            let is_ordered = edges.is_sorted() && !edges.iter().chain(range).any(|number| number.is_nan());
            is_ordered && feature.categories.is_none()
        }
        Buckets::Categories { commonest, .. } | Buckets::Terms { commonest } => {
            let is_bag = matches!(own.buckets, Buckets::Terms { .. });
            feature.categories.is_some() && feature.is_bag() == is_bag && are_of(commonest, feature.feature_type)
        }
    };
    let count = own.buckets.len();
    is_sound && own.counts.len() == count && count <= MAX_BUCKETS && own.rows > 0 && own.missing <= own.rows
}

/// Whether some categories are in order, and of the kind that a type has.
fn are_of(categories: &Categories, feature_type: FeatureType) -> bool {
    let is_text = matches!(feature_type, FeatureType::Text | FeatureType::Tags);
    match categories {
        Categories::Text(values) => is_text && values.is_sorted_by(|a, b| a < b),
        Categories::Numbers(values) => !is_text && values.is_sorted_by(|a, b| a < b),
    }
}

/// The model of the scale is checked as any other is.
fn check_calibration(Calibration { rows, errors, shape, scale }: &Calibration, data: &ModelData) -> Result<()> {
    let counted = (1..=*rows).contains(&(errors.len() as u64)) && *rows <= limits::ROWS as u64;
    require(counted && errors.is_sorted(), "its holdout errors are out of order")?;
    let is_sound = shape.is_none_or(|own| {
        own.sides.iter().all(|side| side.is_normal() && *side > 0.0)
            && own.range[0] <= own.range[1]
            && own.floor > 0.0
            && (0.0..=1.0).contains(&own.power)
    });
    let places = data.feature_places();
    let is_known = |feature: &Feature| {
        places
            .get(feature.name.as_str())
            .is_some_and(|&place| data.features[place].feature_type == feature.feature_type)
    };
    let fits = |scale: &ModelData| {
        scale
            .features
            .split_last()
            .is_some_and(|(last, others)| last.categories.is_none() && data.width() == 1 && others.iter().all(is_known))
    };
    require(is_sound && scale.as_deref().is_none_or(fits), "its intervals do not fit it")
}

fn check_feature(feature: &Feature) -> Result<()> {
    let is_text = matches!(feature.feature_type, FeatureType::Text | FeatureType::Tags);
    let sound = feature.categories.as_ref().map_or(!is_text, |categories| are_of(categories, feature.feature_type));
    require(sound && (is_text || !feature.is_free_text), "a feature's categories are of the wrong kind or out of order")
}

fn check_outputs(data: &ModelData) -> Result<()> {
    let (outputs, labels) = (data.outputs(), data.labels.len());
    require((1..=limits::LABELS).contains(&outputs), "it has no outputs, or too many")?;
    require(data.base.iter().all(|base| base.is_finite()), "a starting score is not finite")?;
    let single = outputs == 1 && labels == 0;
    let fits = match &data.objective {
        ObjectiveKind::LogLoss => labels == outputs || (labels, outputs) == (2, 1),
        ObjectiveKind::Hinge => outputs == 1 && (1..=2).contains(&labels),
        ObjectiveKind::Quantile { levels } => {
            let valid = levels.is_sorted_by(|a, b| a < b) && levels.iter().all(|&q| q > 0.0 && q < 1.0);
            valid && labels == 0 && levels.len() == outputs
        }
        ObjectiveKind::Huber { delta } => single && *delta > 0.0,
        ObjectiveKind::Tweedie { power } => single && (1.0..=2.0).contains(power),
        _ => single,
    };
    require(fits, "its outputs and labels do not fit its objective")
}

fn check_tree(tree: &Tree, data: &ModelData) -> Result<()> {
    let splits = tree.splits.len();
    require(tree.leaves.len() == splits + 1, "a tree has the wrong number of leaves")?;
    let sound = tree.leaves.iter().all(|leaf| leaf.value.is_finite() && (0.0..f64::INFINITY).contains(&leaf.cover));
    require(sound, "a leaf is not finite")?;
    // With each child after its parent and none reached twice, the nodes form one tree.
    let mut reached = vec![false; 2 * splits + 1];
    for (index, split) in tree.splits.iter().enumerate() {
        require(fits_feature(split, data), "a split does not fit its feature")?;
        for child in [split.left, split.right] {
            let slot = match child.node() {
                Node::Split(next) => (index < next && next < splits).then_some(next),
                Node::Leaf(leaf) => (leaf <= splits).then_some(splits + leaf),
            };
            require(slot.is_some_and(|slot| !std::mem::replace(&mut reached[slot], true)), "a tree is not a tree")?;
        }
    }
    Ok(())
}

fn fits_feature(split: &Split, data: &ModelData) -> bool {
    let Some(feature) = data.features.get(split.feature as usize) else { return false };
    match (&split.test, &feature.categories) {
        (Decision::Numerical(at_most), None) => !at_most.is_nan(),
        (Decision::Categorical(codes), Some(categories)) if !feature.is_bag() => {
            codes.is_sorted_by(|a, b| a < b) && codes.last().is_none_or(|&last| (last as usize) < categories.len())
        }
        (Decision::Derived { encoding, at_most }, Some(_)) => {
            !at_most.is_nan() && data.encodings.get(*encoding as usize).is_some_and(|e| e.feature == split.feature)
        }
        _ => false,
    }
}
