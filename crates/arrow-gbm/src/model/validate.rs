//! The checks that every model passes before use, wherever it came from.

use super::{Feature, ModelData, Node, ObjectiveKind, Split, Test, Tree};
use crate::data::{Categories, Family, check_distinct};
use crate::error::ensure;
use crate::{Result, limits};

fn require(holds: bool, fault: &str) -> Result<()> {
    ensure!(holds, Model, "the model is damaged: {fault}");
    Ok(())
}

pub(crate) fn check(data: &ModelData) -> Result<()> {
    require(data.features.len() <= limits::FEATURES, "it has too many features")?;
    require(check_distinct(data.features.iter().map(|f| f.name.as_str())).is_ok(), "two features share a name")?;
    data.features.iter().try_for_each(check_feature)?;
    check_outputs(data)?;
    require(data.trees.len().is_multiple_of(data.outputs()), "its last round lacks trees")?;
    let ends = &data.forest.ends;
    let fits = ends.is_sorted() && ends.last().is_none_or(|&end| end as usize <= data.layers());
    require(fits && data.forest.averaged as usize <= data.rounds(), "its rounds do not fit its trees")?;
    for encoding in &data.encodings {
        let categories = data.features.get(encoding.feature as usize).and_then(|f| f.categories.as_ref());
        require(categories.is_some_and(|c| c.len() == encoding.values.len()), "an encoding does not fit its feature")?;
    }
    if let Some(calibration) = &data.calibration {
        let kept = calibration.errors.len() as u64;
        let counted = (1..=calibration.rows).contains(&kept) && calibration.rows <= limits::ROWS as u64;
        require(counted && calibration.errors.is_sorted(), "its holdout errors are out of order")?;
    }
    data.trees.iter().try_for_each(|tree| check_tree(tree, data))
}

fn check_feature(feature: &Feature) -> Result<()> {
    let is_text = feature.family == Family::Text;
    let sound = match &feature.categories {
        None => !is_text,
        Some(Categories::Text(values)) => is_text && values.is_sorted_by(|a, b| a < b),
        Some(Categories::Numbers(values)) => !is_text && values.is_sorted_by(|a, b| a < b),
    };
    require(sound, "a feature's categories are of the wrong kind or out of order")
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
        (Test::AtMost(at_most), None) => !at_most.is_nan(),
        (Test::Apart(codes), Some(categories)) => {
            codes.is_sorted_by(|a, b| a < b) && codes.last().is_none_or(|&last| (last as usize) < categories.len())
        }
        (Test::Encoded { encoding, at_most }, Some(_)) => {
            !at_most.is_nan() && data.encodings.get(*encoding as usize).is_some_and(|e| e.feature == split.feature)
        }
        _ => false,
    }
}
