//! Reads XGBoost's JSON and UBJSON models.

use std::str::FromStr;

use gbm_base::data::Categories;
use gbm_base::{Result, error, limits};
use gbm_model::model::{Forest, Leaf, ObjectiveKind};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Doubt, Foreign, ForeignDecision, ForeignFeature, ForeignNode, damaged, json, listed_values, refused, ubjson,
};

const LIBRARY: &str = "XGBoost";

pub(super) fn read(file: &[u8]) -> Result<Foreign> {
    let document = match file.trim_ascii_start() {
        [b'{', b'L' | b'l' | b'I' | b'i' | b'U' | b'#', ..] => ubjson::parse(file).map_err(|e| damaged(LIBRARY, e))?,
        [b'{', ..] => json::parse(file).map_err(|e| damaged(LIBRARY, e))?,
        _ => Value::Null,
    };
    let learner = document.get("learner").ok_or_else(|| {
        error!(Model, "this is not an XGBoost model in JSON or UBJSON. Write one with save_model('model.json').")
    })?;
    let booster = &learner["gradient_booster"];
    if booster["name"] == "gblinear" {
        return Err(refused(LIBRARY, "the linear booster, gblinear,"));
    }
    // Before XGBoost 3.4, dart wrapped the trees in a booster of its own.
    let model = &booster.get("gbtree").unwrap_or(booster)["model"];
    let weights = booster.get("weight_drop").or(model.get("weight_drop"));
    let (objective, base) = objective(learner)?;

    let (outputs, mut notes) = (base.len(), Vec::new());
    let mut by_output: Vec<Vec<_>> = base.iter().map(|_| vec![]).collect();
    let all = model["trees"].as_array().ok_or_else(|| damaged(LIBRARY, "it has no list of trees"))?;
    for (index, tree) in all.iter().enumerate() {
        let weight = weights.map_or(Some(1.0), |weights| weights[index].as_f64());
        let output = model["tree_info"][index].as_u64().and_then(|output| by_output.get_mut(output as usize));
        let (output, weight) = output.zip(weight).ok_or_else(|| damaged(LIBRARY, "a tree has no output or weight"))?;
        output.push(nodes(tree, f64::from(weight as f32))?);
    }
    let layers = by_output[0].len();
    let parallel = parameter(&model["gbtree_model_param"], "num_parallel_tree").unwrap_or(1).max(1);
    if by_output.iter().any(|trees| trees.len() != layers) {
        return Err(damaged(LIBRARY, "its outputs have different numbers of trees"));
    }
    let mut ends = round_ends(model, outputs, layers, parallel);
    if let Ok(best) = parameter::<usize>(&learner["attributes"], "best_iteration") {
        let (best, rounds) = (best.saturating_add(1), ends.len());
        // XGBoost's scikit-learn wrappers predict with the best round, and its Booster with them all.
        if learner["attributes"].get("scikit_learn").is_some() {
            ends.truncate(best);
        } else if best < rounds {
            notes.push(format!(
                "Early stopping found {best} of the {rounds} rounds best. Predict with n_trees {best} to use them."
            ));
        }
    }
    let mut by_output: Vec<_> = by_output.into_iter().map(Vec::into_iter).collect();
    let layers = ends.last().map_or(0, |&end| end as usize);
    let trees = (0..layers * outputs).filter_map(|index| by_output[index % outputs].next()).collect();
    let forest = if ends.len() == layers { Forest::default() } else { Forest { ends, averaged: 0 } };
    let version = [0, 1].map(|part| document["version"][part].as_u64().unwrap_or(0));
    let features = features(learner, &model["cats"]["enc"], version)?;
    Ok(Foreign { library: LIBRARY, features, unplaced: vec![], objective, base, trees, forest, notes })
}

/// The trees of one output up to the end of each round. Files from before XGBoost 2 give only their number in a round.
fn round_ends(model: &Value, outputs: usize, layers: usize, parallel: usize) -> Vec<u32> {
    let listed = Vec::<usize>::deserialize(&model["iteration_indptr"]).unwrap_or_default();
    match listed.last() == Some(&(layers * outputs)) && listed.is_sorted() {
        true => listed[1..].iter().map(|&trees| (trees / outputs) as u32).collect(),
        false => (1..=layers.div_ceil(parallel)).map(|round| layers.min(round * parallel) as u32).collect(),
    }
}

/// A parameter, which XGBoost writes as text.
fn parameter<T: FromStr>(group: &Value, name: &str) -> Result<T> {
    let value = group[name].as_str().and_then(|text| text.parse().ok());
    value.ok_or_else(|| damaged(LIBRARY, format!("'{name}' is missing or is not a number")))
}

/// A parameter that is a number, or a list of them such as `[1E0,2E0]`.
fn parameter_list<T: FromStr>(group: &Value, name: &str) -> Result<Vec<T>> {
    let text: String = parameter(group, name)?;
    let numbers = text.trim_matches(['[', ']', '(', ')']).split(',').map(|number| number.trim().parse().ok());
    numbers.collect::<Option<_>>().ok_or_else(|| damaged(LIBRARY, format!("'{name}' is not a list of numbers")))
}

/// The objective, and the starting score of each output.
fn objective(learner: &Value) -> Result<(ObjectiveKind, Vec<f64>)> {
    let (own, shape) = (&learner["objective"], &learner["learner_model_param"]);
    let name = own["name"].as_str().ok_or_else(|| damaged(LIBRARY, "it has no objective"))?;
    let (classes, targets): (usize, usize) =
        (parameter(shape, "num_class")?, parameter(shape, "num_target").unwrap_or(1));
    let objective = match name {
        "reg:quantileerror" => {
            let levels: Vec<f32> = parameter_list(&own["quantile_loss_param"], "quantile_alpha")?;
            if !levels.is_sorted_by(|a, b| a < b) {
                return Err(refused(LIBRARY, "quantiles that are not in ascending order"));
            }
            // By way of text, 0.1 as a Float32 becomes 0.1 as a Float64.
            ObjectiveKind::Quantile {
                levels: levels.iter().filter_map(|level| level.to_string().parse().ok()).collect(),
            }
        }
        _ if targets > 1 => return Err(refused(LIBRARY, "several targets")),
        "multi:softprob" | "multi:softmax" if classes > 1 => ObjectiveKind::LogLoss,
        _ if classes > 1 => return Err(refused(LIBRARY, format!("several classes under the objective '{name}'"))),
        "reg:squarederror" | "reg:linear" => ObjectiveKind::SquaredError,
        "reg:absoluteerror" => ObjectiveKind::AbsoluteError,
        "count:poisson" => ObjectiveKind::Poisson,
        "reg:gamma" => ObjectiveKind::Gamma,
        "reg:tweedie" => {
            ObjectiveKind::Tweedie { power: parameter(&own["tweedie_regression_param"], "tweedie_variance_power")? }
        }
        "binary:logistic" | "reg:logistic" => ObjectiveKind::LogLoss,
        "binary:hinge" => ObjectiveKind::Hinge,
        "rank:ndcg" | "rank:map" | "rank:pairwise" => ObjectiveKind::LambdaRank,
        "reg:pseudohubererror" | "reg:squaredlogerror" | "reg:expectileerror" | "binary:logitraw" => {
            ObjectiveKind::Custom { name: name.into() }
        }
        _ => return Err(refused(LIBRARY, format!("the objective '{name}'"))),
    };
    let (outputs, given) = (classes.max(targets).max(1), parameter_list::<f32>(shape, "base_score")?);
    if outputs > limits::LABELS || (given.len() != 1 && given.len() != outputs) {
        return Err(damaged(LIBRARY, format!("it has {} starting scores for {outputs} outputs", given.len())));
    }
    // The file holds the starting prediction, except for several classes.
    let score = |&start: &f32| match f64::from(start) {
        start if objective == ObjectiveKind::LogLoss && outputs == 1 => libm::log(start / (1.0 - start)),
        start if objective.has_log_link() => libm::log(start),
        start => start,
    };
    let base = given.iter().cycle().take(outputs).map(score).collect();
    Ok((objective, base))
}

fn features(learner: &Value, encodings: &Value, version: [u64; 2]) -> Result<Vec<ForeignFeature>> {
    let (count, limit) = (parameter::<usize>(&learner["learner_model_param"], "num_feature")?, limits::FEATURES);
    if count > limit {
        return Err(error!(Limit, "{count} features are past the limit of {limit}"));
    }
    let feature = |index: usize| {
        let name = learner["feature_names"][index].as_str().map_or_else(|| format!("f{index}"), String::from);
        let (encoding, is_categorical) = (&encodings[index], learner["feature_types"][index] == "c");
        let is_listed = encoding["values"].as_array().is_some_and(|values| !values.is_empty())
            || encoding["offsets"].as_array().is_some_and(|offsets| offsets.len() > 1);
        let values = is_listed.then(|| categories(encoding, version)).flatten();
        let is_from_frame = is_categorical && learner["feature_names"][index].is_string();
        let doubt = if is_listed { Some(Doubt::Garbled) } else { is_from_frame.then_some(Doubt::Unlisted) };
        ForeignFeature { is_categorical, values, doubt, ..ForeignFeature::named(name) }
    };
    Ok((0..count).map(feature).collect())
}

/// Numbers, or text as signed bytes with the offset of each value.
fn categories(encoding: &Value, version: [u64; 2]) -> Option<Categories> {
    let Some(offsets) = encoding.get("offsets") else { return numbers(encoding) };
    let offsets = Vec::<usize>::deserialize(offsets).ok().filter(|offsets| offsets.is_sorted())?;
    let bytes: Vec<u8> =
        Vec::<i16>::deserialize(&encoding["values"]).ok()?.into_iter().map(|byte| byte as u8).collect();
    // These versions count characters where they mean bytes, which shifts the values and cuts the last short.
    if version < [3, 4] && !bytes.is_ascii() {
        return None;
    }
    let text = |ends: &[usize]| String::from_utf8(bytes.get(ends[0]..ends[1])?.into()).ok();
    offsets.windows(2).map(text).collect::<Option<_>>().map(Categories::Text)
}

/// UBJSON has no unsigned integers wider than a byte, so they are written as signed ones, beside their type.
fn numbers(encoding: &Value) -> Option<Categories> {
    let bits = match encoding["type"].as_u64() {
        Some(12) => 16,
        Some(14) => 32,
        Some(16) => 64,
        _ => return listed_values(&encoding["values"]),
    };
    let unsigned =
        |value: &Value| value.as_u64().or(value.as_i64().map(|value| value as u64 & u64::MAX >> (64 - bits)));
    let values = encoding["values"].as_array()?.iter().map(|value| unsigned(value).map(|value| value as f64));
    values.collect::<Option<_>>().map(Categories::Numbers)
}

/// A tree as the file has it: lists with an item for each node.
#[derive(Deserialize)]
struct Lists {
    left_children: Vec<i32>,
    right_children: Vec<i32>,
    split_indices: Vec<usize>,
    /// A threshold or a leaf's value. It may be NaN where the split is of categories.
    split_conditions: Vec<Option<f32>>,
    loss_changes: Vec<Option<f32>>,
    sum_hessian: Vec<f32>,
    #[serde(default)]
    categories: Vec<u32>,
    #[serde(default)]
    categories_nodes: Vec<usize>,
    #[serde(default)]
    categories_sizes: Vec<usize>,
}

fn nodes(tree: &Value, weight: f64) -> Result<Vec<ForeignNode>> {
    if parameter::<usize>(&tree["tree_param"], "size_leaf_vector").is_ok_and(|size| size > 1) {
        return Err(refused(LIBRARY, "vector leaves, from multi_output_tree,"));
    }
    let lists = Lists::deserialize(tree).map_err(|e| damaged(LIBRARY, format!("in a tree, {e}")))?;
    let uneven = || damaged(LIBRARY, "a tree's lists do not fit together");
    let (mut sets, mut rest) = (vec![None; lists.left_children.len()], lists.categories.as_slice());
    for (&node, &size) in lists.categories_nodes.iter().zip(&lists.categories_sizes) {
        *sets.get_mut(node).ok_or_else(uneven)? = Some(rest.split_off(..size).ok_or_else(uneven)?);
    }
    let (defaults, kinds) = (&tree["default_left"], &tree["split_type"]);
    let node = |index: usize| {
        let (condition, left) = (*lists.split_conditions.get(index)?, lists.left_children[index]);
        let feature = *lists.split_indices.get(index)?;
        if left == -1 {
            let cover = f64::from(*lists.sum_hessian.get(index)?);
            return Some(ForeignNode::Leaf(Leaf { value: weight * f64::from(condition?), cover }));
        }
        let (left, right) = (left as usize, *lists.right_children.get(index)? as usize);
        let default_left = defaults[index].as_bool().or(defaults[index].as_u64().map(|flag| flag != 0))?;
        // The listed categories go right, so the sides are swapped.
        let (test, missing_left, children) = match kinds[index] == 1 {
            true => (ForeignDecision::Left(sets[index]?.into()), !default_left, [right, left]),
            false => (ForeignDecision::Numerical(largest_below(condition?)), default_left, [left, right]),
        };
        let gain = lists.loss_changes.get(index)?.unwrap_or(0.0);
        Some(ForeignNode::Split { feature, test, missing_left, children, gain })
    };
    (0..lists.left_children.len()).map(node).collect::<Option<_>>().ok_or_else(uneven)
}

/// The largest Float64 that is below `threshold` once rounded to Float32, which is how XGBoost compares.
pub(super) fn largest_below(threshold: f32) -> f64 {
    let midpoint = f64::from(threshold.next_down()).midpoint(threshold.into());
    if (midpoint as f32) < threshold { midpoint } else { midpoint.next_down() }
}

#[cfg(test)]
mod tests {
    use super::largest_below;

    #[test]
    fn a_float32_threshold_parts_float64_values_as_rounding_would() {
        let mut random = fastrand::Rng::with_seed(3);
        let thresholds = (0..10_000).map(|_| f32::from_bits(random.u32(..))).chain([0.0, 1.0, -1.0]);
        for threshold in thresholds.filter(|threshold| threshold.is_finite()) {
            let at_most = largest_below(threshold);
            assert!((at_most as f32) < threshold && at_most.next_up() as f32 >= threshold, "{threshold}");
        }
    }
}
