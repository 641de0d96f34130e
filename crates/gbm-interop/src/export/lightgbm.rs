//! Writes a model in LightGBM's text format, version 4.
//!
//! The file ends with a `pandas_categorical` list for each categorical feature. A category's code is its index in
//! that list.

use std::collections::HashSet;
use std::fmt::Debug;

use gbm_base::data::{Categories, format_number};
use gbm_base::{Result, ensure, error};
use gbm_model::model::describe::{listed_codes, oriented_children};
use gbm_model::model::{Child, Decision, Feature, Leaf, ModelData, Node, ObjectiveKind, Tree};

use super::checks::{check_exportable, check_length};
use crate::lightgbm_decision_type::{CATEGORICAL, MISSING_LEFT, NAN_IS_MISSING, ZERO_IS_MISSING};

/// The largest row count to write for a tree. LightGBM stores the counts as 32-bit integers.
const MAX_ROW_COUNT: f64 = 1e9;

/// Returns the text of a LightGBM model that gives the same predictions.
pub fn to_lightgbm(data: &ModelData) -> Result<String> {
    check_exportable(data, "lightgbm")?;
    let refusal = "the format 'lightgbm' cannot express a model";
    ensure!(!data.needs_offset, Model, "{refusal} that needs an offset. The format 'sql' can.");
    ensure!(!data.needs_exposure, Model, "{refusal} that needs an exposure. The format 'sql' can.");
    ensure!(!data.features.is_empty(), Model, "{refusal} with no features.");
    let (objective, parameter) =
        lightgbm_objective(data).map_err(|reason| error!(Model, "{refusal} {reason}. The format 'sql' can."))?;
    let outputs = data.n_outputs();
    let mut text = format!("tree\nversion=v4\nnum_class={outputs}\nnum_tree_per_iteration={outputs}\nlabel_index=0\n");
    text += &format!("max_feature_idx={}\n", data.features.len() - 1);
    text += &objective.map_or(String::new(), |objective| format!("objective={objective}\n"));
    text += &format!("feature_names={}\n", sanitized_names(&data.features).join(" "));
    text += &format!("feature_infos={}\n\n", data.features.iter().map(feature_info).collect::<Vec<_>>().join(" "));
    // The format has no initial scores, so they are added to the first tree of each output. A model without trees gets
    // trees of one leaf to hold them.
    let single_leaves = vec![Tree { splits: vec![], leaves: vec![Leaf { value: 0.0, cover: 1.0 }] }; outputs];
    let trees = if data.trees.is_empty() { &single_leaves } else { &data.trees };
    for (index, tree) in trees.iter().enumerate() {
        text += &format!("Tree={index}\n");
        write_tree(&mut text, data, tree, data.base_scores.get(index).copied().unwrap_or(0.0))?;
    }
    text += "end of trees\n\n";
    if let Some((name, value)) = parameter {
        text += &format!("parameters:\n[{name}: {value}]\n\nend of parameters\n\n");
    }
    let lists: Vec<_> =
        data.features.iter().filter_map(|feature| feature.categories.as_ref()).map(categories_to_json).collect();
    Ok(text + &format!("pandas_categorical:[{}]\n", lists.join(", ")))
}

/// The name and the value of an objective's parameter.
type Parameter = (&'static str, f64);

/// Returns the value of the header's `objective` line and the objective's parameter. A custom objective has neither.
/// The error describes a model that LightGBM cannot express.
fn lightgbm_objective(data: &ModelData) -> Result<(Option<String>, Option<Parameter>), &'static str> {
    let (name, parameter) = match &data.objective {
        ObjectiveKind::SquaredError => ("regression", None),
        ObjectiveKind::AbsoluteError => ("regression_l1", None),
        ObjectiveKind::Huber { delta } => ("huber", Some(("alpha", *delta))),
        ObjectiveKind::Quantile { levels } => ("quantile", Some(("alpha", levels[0]))),
        ObjectiveKind::Tweedie { power } => ("tweedie", Some(("tweedie_variance_power", *power))),
        ObjectiveKind::Poisson | ObjectiveKind::Gamma | ObjectiveKind::LambdaRank => (data.objective.name(), None),
        ObjectiveKind::Hinge => return Err("with the objective 'hinge'"),
        ObjectiveKind::LogLoss if data.labels.len() == 1 => return Err("with one label"),
        ObjectiveKind::LogLoss if data.n_outputs() == 1 => ("binary sigmoid:1", None),
        ObjectiveKind::LogLoss => return Ok((Some(format!("multiclass num_class:{}", data.n_outputs())), None)),
        // LightGBM lacks these objectives. Prediction needs only the link, so an objective with the same link is used.
        objective @ (ObjectiveKind::Cox | ObjectiveKind::Formula(_)) if objective.is_exponential() => ("poisson", None),
        objective if objective.has_logit_link() => ("cross_entropy", None),
        ObjectiveKind::Custom { .. } | ObjectiveKind::Cox | ObjectiveKind::Formula(_) => return Ok((None, None)),
    };
    Ok((Some(name.into()), parameter))
}

/// Returns distinct feature names, with `_` in place of each character that LightGBM does not allow.
fn sanitized_names(features: &[Feature]) -> Vec<String> {
    let is_forbidden = |c: char| c.is_whitespace() || c.is_control() || "\"\\,:=[]{}".contains(c);
    let mut used_names = HashSet::new();
    let sanitize = |(index, feature): (usize, &Feature)| {
        let mut name = feature.name.replace(is_forbidden, "_");
        while name.is_empty() || !used_names.insert(name.clone()) {
            name += &format!("_{index}");
        }
        name
    };
    features.iter().enumerate().map(sanitize).collect()
}

/// Returns a feature's entry in `feature_infos`: the list of its codes, or the range of its numbers.
fn feature_info(feature: &Feature) -> String {
    match &feature.categories {
        Some(categories) => (0..categories.len()).fold("-1".into(), |codes, code| codes + ":" + &code.to_string()),
        None => "[-inf:inf]".into(),
    }
}

fn categories_to_json(categories: &Categories) -> String {
    match categories {
        Categories::Text(values) => serde_json::Value::from(values.as_slice()).to_string(),
        // An empty list would not say that the feature takes numbers.
        Categories::Numbers(values) if values.is_empty() => "[0]".into(),
        Categories::Numbers(values) => {
            let texts: Vec<_> = values.iter().map(|&value| format_number(value).replace("inf", "Infinity")).collect();
            format!("[{}]", texts.join(","))
        }
    }
}

fn write_line<T: Debug>(text: &mut String, key: &str, values: impl IntoIterator<Item = T>) {
    let values: Vec<_> = values.into_iter().map(|value| format!("{value:?}")).collect();
    *text += &format!("{key}={}\n", values.join(" "));
}

/// Appends a tree's block to `text`, with `base_score` added to the value of every node.
fn write_tree(text: &mut String, data: &ModelData, tree: &Tree, base_score: f64) -> Result<()> {
    let (mut thresholds, mut decision_types) = (vec![], vec![]);
    // The categories of all splits are bit sets in one list of words. The boundaries delimit the sets.
    let (mut boundaries, mut words) = (vec![0], Vec::<u32>::new());
    for split in &tree.splits {
        if let Decision::Numerical(threshold) = split.decision {
            let zero_is_missing = data.features[split.feature as usize].zero_is_missing;
            let missing_rule = if zero_is_missing { ZERO_IS_MISSING } else { NAN_IS_MISSING };
            thresholds.push(threshold);
            decision_types.push(missing_rule | if split.missing_left { MISSING_LEFT } else { 0 });
            continue;
        }
        // LightGBM sends the listed categories left. Missing values and all other categories go right.
        let (codes, start) = (listed_codes(split, data).unwrap_or_default(), words.len());
        words.resize(start + codes.last().map_or(0, |&last| last as usize / 32) + 1, 0);
        codes.iter().for_each(|&code| words[start + code as usize / 32] |= 1 << (code % 32));
        // Each word takes at least two characters.
        check_length(text.len() + 2 * words.len())?;
        // The threshold of a categorical split is the index of its bit set.
        thresholds.push(boundaries.len() as f64 - 1.0);
        boundaries.push(words.len());
        decision_types.push(CATEGORICAL | NAN_IS_MISSING);
    }
    let child_number = |child: Child| match child.node() {
        Node::Split(split) => split as i64,
        Node::Leaf(leaf) => !(leaf as i64),
    };
    let subtrees = tree.subtree_summaries();
    // LightGBM computes SHAP values from integer row counts, so fractional or very large covers are rescaled.
    let total_cover = tree.node_summary(tree.root(), &subtrees).cover;
    let covers_are_counts = total_cover <= MAX_ROW_COUNT && tree.leaves.iter().all(|leaf| leaf.cover.fract() == 0.0);
    let row_count = |node: &Leaf| {
        let count = if covers_are_counts { node.cover } else { node.cover / total_cover * MAX_ROW_COUNT };
        count.round().max(1.0) as i32
    };
    let children = tree.splits.iter().map(|split| {
        let children = oriented_children(split, data);
        [children.left, children.right].map(child_number)
    });

    *text += &format!("num_leaves={}\nnum_cat={}\n", tree.leaves.len(), boundaries.len() - 1);
    write_line(text, "split_feature", tree.splits.iter().map(|split| split.feature));
    write_line(text, "split_gain", tree.splits.iter().map(|split| split.gain));
    write_line(text, "threshold", thresholds);
    write_line(text, "decision_type", decision_types);
    write_line(text, "left_child", children.clone().map(|[left, _]| left));
    write_line(text, "right_child", children.map(|[_, right]| right));
    for (kind, nodes) in [("leaf", &tree.leaves), ("internal", &subtrees)] {
        write_line(text, &format!("{kind}_value"), nodes.iter().map(|node| node.value + base_score));
        write_line(text, &format!("{kind}_weight"), nodes.iter().map(|node| node.cover));
        write_line(text, &format!("{kind}_count"), nodes.iter().map(row_count));
    }
    if boundaries.len() > 1 {
        write_line(text, "cat_boundaries", boundaries);
        write_line(text, "cat_threshold", words);
    }
    *text += "is_linear=0\nshrinkage=1\n\n\n";
    check_length(text.len())
}
