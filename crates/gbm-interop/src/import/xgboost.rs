//! Reads XGBoost's JSON and UBJSON models.

use std::str::FromStr;

use gbm_base::data::Categories;
use gbm_base::{Result, error, limits};
use gbm_model::model::{Forest, Leaf, ObjectiveKind};
use serde::Deserialize;
use serde_json::Value;

use super::errors::{damaged, unsupported};
use super::parsed::{CategoryProblem, ParsedDecision, ParsedFeature, ParsedModel, ParsedNode, ParsedSplit};
use super::{json, ubjson};

const LIBRARY: &str = "XGBoost";
/// The `split_type` of a categorical split.
const CATEGORICAL_SPLIT: u64 = 1;
/// The value in `left_children` that marks a leaf.
const NO_CHILD: i32 = -1;
// XGBoost's ids for the types of numeric categories.
const UINT16_TYPE: u64 = 12;
const UINT32_TYPE: u64 = 14;
const UINT64_TYPE: u64 = 16;

/// The version of XGBoost that wrote a file.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Version {
    major: u64,
    minor: u64,
}

/// Earlier versions count a category's offset in characters but store it as bytes. For text that is not ASCII, that
/// shifts the values and truncates the last one.
const FIRST_VERSION_WITH_BYTE_OFFSETS: Version = Version { major: 3, minor: 4 };

pub(super) fn read(file: &[u8]) -> Result<ParsedModel> {
    let document = match file.trim_ascii_start() {
        // In UBJSON, the brace is followed by the type of the first key's length, or by a count.
        [b'{', b'L' | b'l' | b'I' | b'i' | b'U' | b'#', ..] => ubjson::parse(file).map_err(|e| damaged(LIBRARY, e))?,
        [b'{', ..] => json::parse(file).map_err(|e| damaged(LIBRARY, e))?,
        _ => Value::Null,
    };
    let learner = document.get("learner").ok_or_else(|| {
        error!(Model, "this is not an XGBoost model in JSON or UBJSON. Write one with save_model('model.json').")
    })?;
    let booster = &learner["gradient_booster"];
    if booster["name"] == "gblinear" {
        return Err(unsupported(LIBRARY, "the linear booster, gblinear,"));
    }
    // Before XGBoost 3.4, a dart booster holds its trees in a nested gbtree booster.
    let model = &booster.get("gbtree").unwrap_or(booster)["model"];
    let dart_weights = booster.get("weight_drop").or(model.get("weight_drop"));
    let (objective, base_scores) = read_objective(learner)?;
    let outputs = base_scores.len();
    let trees_by_output = read_trees(model, dart_weights, outputs)?;

    let mut round_ends = read_round_ends(model, outputs, trees_by_output[0].len());
    let mut notes = Vec::new();
    if let Ok(best_iteration) = parse_parameter::<usize>(&learner["attributes"], "best_iteration") {
        let (best, rounds) = (best_iteration.saturating_add(1), round_ends.len());
        // XGBoost's scikit-learn wrappers predict with the rounds up to the best one, and its Booster with all rounds.
        if learner["attributes"].get("scikit_learn").is_some() {
            round_ends.truncate(best);
        } else if best < rounds {
            notes.push(format!(
                "Early stopping found {best} of the {rounds} rounds best. Predict with n_trees {best} to use them."
            ));
        }
    }
    // Our models interleave the outputs: the first tree of every output, then the second, and so on.
    let trees_per_output = round_ends.last().map_or(0, |&end| end as usize);
    let mut remaining: Vec<_> = trees_by_output.into_iter().map(Vec::into_iter).collect();
    let trees = (0..trees_per_output * outputs).filter_map(|index| remaining[index % outputs].next()).collect();
    let has_one_tree_per_round = round_ends.len() == trees_per_output;
    let forest = if has_one_tree_per_round { Forest::default() } else { Forest { round_ends, averaged_rounds: 0 } };

    let [major, minor] = [0, 1].map(|index| document["version"][index].as_u64().unwrap_or(0));
    let features = read_features(learner, &model["cats"]["enc"], Version { major, minor })?;
    Ok(ParsedModel {
        library: LIBRARY,
        features,
        pandas_categories: vec![],
        objective,
        base_scores,
        trees,
        forest,
        notes,
    })
}

/// Returns the trees of each output. It fails unless every output has the same number of trees.
fn read_trees(model: &Value, dart_weights: Option<&Value>, outputs: usize) -> Result<Vec<Vec<Vec<ParsedNode>>>> {
    let mut trees_by_output: Vec<Vec<_>> = (0..outputs).map(|_| vec![]).collect();
    let trees = model["trees"].as_array().ok_or_else(|| damaged(LIBRARY, "it has no list of trees"))?;
    for (index, tree) in trees.iter().enumerate() {
        let weight = dart_weights.map_or(Some(1.0), |weights| weights[index].as_f64());
        let output_trees =
            model["tree_info"][index].as_u64().and_then(|output| trees_by_output.get_mut(output as usize));
        let (Some(output_trees), Some(weight)) = (output_trees, weight) else {
            return Err(damaged(LIBRARY, "a tree has no output or weight"));
        };
        output_trees.push(read_tree(tree, f64::from(weight as f32))?);
    }
    if trees_by_output.iter().any(|trees| trees.len() != trees_by_output[0].len()) {
        return Err(damaged(LIBRARY, "its outputs have different numbers of trees"));
    }
    Ok(trees_by_output)
}

/// Returns the number of trees that one output has at the end of each round.
fn read_round_ends(model: &Value, outputs: usize, trees_per_output: usize) -> Vec<u32> {
    let offsets = Vec::<usize>::deserialize(&model["iteration_indptr"]).unwrap_or_default();
    if offsets.last() == Some(&(trees_per_output * outputs)) && offsets.is_sorted() {
        return offsets[1..].iter().map(|&trees| (trees / outputs) as u32).collect();
    }
    // Files from before XGBoost 2 give only the number of trees in a round.
    let trees_per_round: usize = parse_parameter(&model["gbtree_model_param"], "num_parallel_tree").unwrap_or(1).max(1);
    let rounds = trees_per_output.div_ceil(trees_per_round);
    (1..=rounds).map(|round| trees_per_output.min(round * trees_per_round) as u32).collect()
}

/// Parses a parameter. XGBoost writes every parameter as a string.
fn parse_parameter<T: FromStr>(parameters: &Value, name: &str) -> Result<T> {
    let value = parameters[name].as_str().and_then(|text| text.parse().ok());
    value.ok_or_else(|| damaged(LIBRARY, format!("'{name}' is missing or is not a number")))
}

/// Parses a parameter that is one number, or a list of numbers such as `[1E0,2E0]`.
fn parse_parameter_list<T: FromStr>(parameters: &Value, name: &str) -> Result<Vec<T>> {
    let text: String = parse_parameter(parameters, name)?;
    let numbers = text.trim_matches(['[', ']', '(', ')']).split(',').map(|number| number.trim().parse().ok());
    numbers.collect::<Option<_>>().ok_or_else(|| damaged(LIBRARY, format!("'{name}' is not a list of numbers")))
}

/// Returns the objective, and the initial raw score of each output.
fn read_objective(learner: &Value) -> Result<(ObjectiveKind, Vec<f64>)> {
    let (config, parameters) = (&learner["objective"], &learner["learner_model_param"]);
    let name = config["name"].as_str().ok_or_else(|| damaged(LIBRARY, "it has no objective"))?;
    let classes: usize = parse_parameter(parameters, "num_class")?;
    let targets: usize = parse_parameter(parameters, "num_target").unwrap_or(1);
    let objective = match name {
        "reg:quantileerror" => {
            let levels: Vec<f32> = parse_parameter_list(&config["quantile_loss_param"], "quantile_alpha")?;
            if !levels.is_sorted_by(|a, b| a < b) {
                return Err(unsupported(LIBRARY, "quantiles that are not in ascending order"));
            }
            // Converting through text turns the `f32` 0.1 into the `f64` 0.1. A cast would give 0.10000000149.
            ObjectiveKind::Quantile {
                levels: levels.iter().filter_map(|level| level.to_string().parse().ok()).collect(),
            }
        }
        _ if targets > 1 => return Err(unsupported(LIBRARY, "several targets")),
        "multi:softprob" | "multi:softmax" if classes > 1 => ObjectiveKind::LogLoss,
        _ if classes > 1 => return Err(unsupported(LIBRARY, format!("several classes under the objective '{name}'"))),
        "reg:squarederror" | "reg:linear" => ObjectiveKind::SquaredError,
        "reg:absoluteerror" => ObjectiveKind::AbsoluteError,
        "count:poisson" => ObjectiveKind::Poisson,
        "reg:gamma" => ObjectiveKind::Gamma,
        "reg:tweedie" => ObjectiveKind::Tweedie {
            power: parse_parameter(&config["tweedie_regression_param"], "tweedie_variance_power")?,
        },
        "binary:logistic" | "reg:logistic" => ObjectiveKind::LogLoss,
        "binary:hinge" => ObjectiveKind::Hinge,
        "rank:ndcg" | "rank:map" | "rank:pairwise" => ObjectiveKind::LambdaRank,
        "reg:pseudohubererror" | "reg:squaredlogerror" | "reg:expectileerror" | "binary:logitraw" => {
            ObjectiveKind::Custom { name: name.into() }
        }
        _ => return Err(unsupported(LIBRARY, format!("the objective '{name}'"))),
    };
    let outputs = classes.max(targets).max(1);
    let stored_scores = parse_parameter_list::<f32>(parameters, "base_score")?;
    if outputs > limits::LABELS || (stored_scores.len() != 1 && stored_scores.len() != outputs) {
        return Err(damaged(LIBRARY, format!("it has {} starting scores for {outputs} outputs", stored_scores.len())));
    }
    // `base_score` is a prediction, so the link function converts it. For several classes it is already a raw score.
    let to_raw_score = |&stored: &f32| match f64::from(stored) {
        value if objective == ObjectiveKind::LogLoss && outputs == 1 => libm::log(value / (1.0 - value)),
        value if objective.has_log_link() => libm::log(value),
        value => value,
    };
    let base_scores = stored_scores.iter().cycle().take(outputs).map(to_raw_score).collect();
    Ok((objective, base_scores))
}

/// Returns the features. `category_lists` has an entry for each feature, if the file stores categories at all.
fn read_features(learner: &Value, category_lists: &Value, version: Version) -> Result<Vec<ParsedFeature>> {
    let (count, limit) = (parse_parameter::<usize>(&learner["learner_model_param"], "num_feature")?, limits::FEATURES);
    if count > limit {
        return Err(error!(Limit, "{count} features are past the limit of {limit}"));
    }
    let read_feature = |index: usize| {
        let (name, list) = (learner["feature_names"][index].as_str(), &category_lists[index]);
        let is_categorical = learner["feature_types"][index] == "c";
        let has_list = list["values"].as_array().is_some_and(|values| !values.is_empty())
            || list["offsets"].as_array().is_some_and(|offsets| offsets.len() > 1);
        let (categories, category_problem) = if has_list {
            let categories = read_categories(list, version);
            let problem = categories.is_none().then_some(CategoryProblem::Garbled);
            (categories, problem)
        } else {
            // A feature that has a name probably came from a data frame.
            (None, (is_categorical && name.is_some()).then_some(CategoryProblem::NotListed))
        };
        let name = name.map_or_else(|| format!("f{index}"), String::from);
        ParsedFeature { is_categorical, categories, category_problem, ..ParsedFeature::new(name) }
    };
    Ok((0..count).map(read_feature).collect())
}

/// Returns one feature's categories, or `None` if the list is corrupt.
/// XGBoost stores text as an array of signed bytes, with the offset at which each category starts.
fn read_categories(list: &Value, version: Version) -> Option<Categories> {
    let Some(offsets) = list.get("offsets") else { return read_numeric_categories(list) };
    let offsets = Vec::<usize>::deserialize(offsets).ok().filter(|offsets| offsets.is_sorted())?;
    let bytes: Vec<u8> = Vec::<i16>::deserialize(&list["values"]).ok()?.into_iter().map(|byte| byte as u8).collect();
    if version < FIRST_VERSION_WITH_BYTE_OFFSETS && !bytes.is_ascii() {
        return None;
    }
    let read_text = |&[start, end]: &[usize; 2]| String::from_utf8(bytes.get(start..end)?.into()).ok();
    offsets.array_windows().map(read_text).collect::<Option<_>>().map(Categories::Text)
}

/// Returns numeric categories. UBJSON has no unsigned integers wider than a byte, so XGBoost writes them as signed
/// integers and stores their true type next to them.
fn read_numeric_categories(list: &Value) -> Option<Categories> {
    let mask = match list["type"].as_u64() {
        Some(UINT16_TYPE) => u16::MAX.into(),
        Some(UINT32_TYPE) => u32::MAX.into(),
        Some(UINT64_TYPE) => u64::MAX,
        _ => return json::to_categories(&list["values"]),
    };
    let to_unsigned = |value: &Value| value.as_u64().or(value.as_i64().map(|signed| signed as u64 & mask));
    let values = list["values"].as_array()?.iter().map(|value| to_unsigned(value).map(|value| value as f64));
    values.collect::<Option<_>>().map(Categories::Numbers)
}

/// The arrays that describe a tree in the file. Those without "categories" in their name have one item per node.
#[derive(Deserialize)]
struct TreeArrays {
    left_children: Vec<i32>,
    right_children: Vec<i32>,
    /// The feature of each split.
    split_indices: Vec<usize>,
    /// A split's threshold or a leaf's value. It may be NaN, which is read as `None`, for a categorical split.
    split_conditions: Vec<Option<f32>>,
    /// The gain of each split.
    loss_changes: Vec<Option<f32>>,
    sum_hessian: Vec<f32>,
    /// The codes that all the categorical splits list, concatenated.
    #[serde(default)]
    categories: Vec<u32>,
    /// The node of each categorical split.
    #[serde(default)]
    categories_nodes: Vec<usize>,
    /// The number of codes that each categorical split lists.
    #[serde(default)]
    categories_sizes: Vec<usize>,
}

/// Returns a tree's nodes, with the leaf values multiplied by `weight`.
fn read_tree(tree: &Value, weight: f64) -> Result<Vec<ParsedNode>> {
    if parse_parameter::<usize>(&tree["tree_param"], "size_leaf_vector").is_ok_and(|size| size > 1) {
        return Err(unsupported(LIBRARY, "vector leaves, from multi_output_tree,"));
    }
    let arrays = TreeArrays::deserialize(tree).map_err(|e| damaged(LIBRARY, format!("in a tree, {e}")))?;
    let node_count = arrays.left_children.len();
    let inconsistent = || damaged(LIBRARY, "a tree's lists do not fit together");
    let (mut codes_by_node, mut remaining_codes) = (vec![None; node_count], arrays.categories.as_slice());
    for (&node, &size) in arrays.categories_nodes.iter().zip(&arrays.categories_sizes) {
        let codes = remaining_codes.split_off(..size).ok_or_else(inconsistent)?;
        *codes_by_node.get_mut(node).ok_or_else(inconsistent)? = Some(codes);
    }
    let (default_lefts, split_types) = (&tree["default_left"], &tree["split_type"]);
    let read_node = |index: usize| {
        let (condition, left) = (*arrays.split_conditions.get(index)?, arrays.left_children[index]);
        let feature = *arrays.split_indices.get(index)?;
        if left == NO_CHILD {
            let cover = f64::from(*arrays.sum_hessian.get(index)?);
            return Some(ParsedNode::Leaf(Leaf { value: weight * f64::from(condition?), cover }));
        }
        let (left, right) = (left as usize, *arrays.right_children.get(index)? as usize);
        let default_left = default_lefts[index].as_bool().or(default_lefts[index].as_u64().map(|flag| flag != 0))?;
        let gain = arrays.loss_changes.get(index)?.unwrap_or(0.0);
        Some(ParsedNode::Split(if split_types[index] == CATEGORICAL_SPLIT {
            // XGBoost sends the listed categories right, so the children are swapped.
            let decision = ParsedDecision::Categorical(codes_by_node[index]?.into());
            ParsedSplit { feature, decision, missing_left: !default_left, left: right, right: left, gain }
        } else {
            let decision = ParsedDecision::Numerical(largest_below(condition?));
            ParsedSplit { feature, decision, missing_left: default_left, left, right, gain }
        }))
    };
    (0..node_count).map(read_node).collect::<Option<_>>().ok_or_else(inconsistent)
}

/// Returns the largest `f64` that is below `threshold` after rounding to `f32`.
/// This converts XGBoost's test, `(x as f32) < threshold`, into our test, `x <= result`.
fn largest_below(threshold: f32) -> f64 {
    let midpoint = f64::from(threshold.next_down()).midpoint(threshold.into());
    if (midpoint as f32) < threshold { midpoint } else { midpoint.next_down() }
}

#[cfg(test)]
mod tests {
    use super::largest_below;

    #[test]
    fn a_converted_threshold_splits_f64_values_as_rounding_to_f32_would() {
        let mut random = fastrand::Rng::with_seed(3);
        let thresholds = (0..10_000).map(|_| f32::from_bits(random.u32(..))).chain([0.0, 1.0, -1.0]);
        for threshold in thresholds.filter(|threshold| threshold.is_finite()) {
            let at_most = largest_below(threshold);
            assert!((at_most as f32) < threshold && at_most.next_up() as f32 >= threshold, "{threshold}");
        }
    }
}
