//! LightGBM's text model, version 4.
//!
//! A category's code is its place in the file's `pandas_categorical` lists, one for each categorical feature.

use std::collections::HashSet;
use std::fmt::Debug;

use gbm_base::data::{Categories, number_text};
use gbm_base::{Result, ensure, error};
use gbm_model::model::describe::{codes_apart, facing};
use gbm_model::model::{Child, Decision, Feature, Leaf, ModelData, Node, ObjectiveKind, Tree};

use super::{check, check_length};

pub fn lightgbm(data: &ModelData) -> Result<String> {
    check(data, "lightgbm")?;
    let refusal = "the format 'lightgbm' cannot express a model";
    ensure!(!data.needs_offset, Model, "{refusal} that needs an offset. The format 'sql' can.");
    ensure!(!data.needs_exposure, Model, "{refusal} that needs an exposure. The format 'sql' can.");
    ensure!(!data.features.is_empty(), Model, "{refusal} with no features.");
    let (objective, parameter) =
        objective(data).map_err(|kind| error!(Model, "{refusal} {kind}. The format 'sql' can."))?;
    let outputs = data.outputs();
    let mut text = format!("tree\nversion=v4\nnum_class={outputs}\nnum_tree_per_iteration={outputs}\nlabel_index=0\n");
    text += &format!("max_feature_idx={}\n", data.features.len() - 1);
    text += &objective.map_or(String::new(), |objective| format!("objective={objective}\n"));
    text += &format!("feature_names={}\n", names(&data.features).join(" "));
    text += &format!("feature_infos={}\n\n", data.features.iter().map(range).collect::<Vec<_>>().join(" "));
    // The file has no starting scores, so the first round holds them.
    let stumps = vec![Tree { splits: vec![], leaves: vec![Leaf { value: 0.0, cover: 1.0 }] }; outputs];
    for (index, tree) in if data.trees.is_empty() { &stumps } else { &data.trees }.iter().enumerate() {
        text += &format!("Tree={index}\n");
        write_tree(&mut text, data, tree, data.base.get(index).copied().unwrap_or(0.0))?;
    }
    text += "end of trees\n\n";
    if let Some((name, value)) = parameter {
        text += &format!("parameters:\n[{name}: {value}]\n\nend of parameters\n\n");
    }
    let lists: Vec<_> = data.features.iter().filter_map(|feature| feature.categories.as_ref()).map(json).collect();
    Ok(text + &format!("pandas_categorical:[{}]\n", lists.join(", ")))
}

type Parameter = (&'static str, f64);

/// The objective's line and its parameter, or what kind of model has none.
fn objective(data: &ModelData) -> Result<(Option<String>, Option<Parameter>), &'static str> {
    let (name, parameter) = match &data.objective {
        ObjectiveKind::SquaredError => ("regression", None),
        ObjectiveKind::AbsoluteError => ("regression_l1", None),
        ObjectiveKind::Huber { delta } => ("huber", Some(("alpha", *delta))),
        ObjectiveKind::Quantile { levels } => ("quantile", Some(("alpha", levels[0]))),
        ObjectiveKind::Tweedie { power } => ("tweedie", Some(("tweedie_variance_power", *power))),
        ObjectiveKind::Poisson | ObjectiveKind::Gamma | ObjectiveKind::LambdaRank => (data.objective.name(), None),
        ObjectiveKind::Hinge => return Err("with the objective 'hinge'"),
        ObjectiveKind::LogLoss if data.labels.len() == 1 => return Err("with one label"),
        ObjectiveKind::LogLoss if data.outputs() == 1 => ("binary sigmoid:1", None),
        ObjectiveKind::LogLoss => return Ok((Some(format!("multiclass num_class:{}", data.outputs())), None)),
        // These names stand only for their links.
        objective @ (ObjectiveKind::Cox | ObjectiveKind::Formula(_)) if objective.is_exponential() => ("poisson", None),
        objective if objective.has_logit_link() => ("cross_entropy", None),
        ObjectiveKind::Custom { .. } | ObjectiveKind::Cox | ObjectiveKind::Formula(_) => return Ok((None, None)),
    };
    Ok((Some(name.into()), parameter))
}

/// The features' names, with `_` for each character that LightGBM does not take in one.
fn names(features: &[Feature]) -> Vec<String> {
    let is_barred = |c: char| c.is_whitespace() || c.is_control() || "\"\\,:=[]{}".contains(c);
    let mut taken = HashSet::new();
    let name = |(index, feature): (usize, &Feature)| {
        let mut name = feature.name.replace(is_barred, "_");
        while name.is_empty() || !taken.insert(name.clone()) {
            name += &format!("_{index}");
        }
        name
    };
    features.iter().enumerate().map(name).collect()
}

fn range(feature: &Feature) -> String {
    match &feature.categories {
        Some(categories) => (0..categories.len()).fold("-1".into(), |codes, code| codes + ":" + &code.to_string()),
        None => "[-inf:inf]".into(),
    }
}

fn json(categories: &Categories) -> String {
    match categories {
        Categories::Text(values) => serde_json::Value::from(values.as_slice()).to_string(),
        // An empty list would not say that the feature takes numbers.
        Categories::Numbers(values) if values.is_empty() => "[0]".into(),
        Categories::Numbers(values) => {
            let texts: Vec<_> = values.iter().map(|&value| number_text(value).replace("inf", "Infinity")).collect();
            format!("[{}]", texts.join(","))
        }
    }
}

fn write_line<T: Debug>(text: &mut String, key: &str, values: impl IntoIterator<Item = T>) {
    let values: Vec<_> = values.into_iter().map(|value| format!("{value:?}")).collect();
    *text += &format!("{key}={}\n", values.join(" "));
}

fn write_tree(text: &mut String, data: &ModelData, tree: &Tree, base: f64) -> Result<()> {
    const CATEGORICAL: u8 = 1;
    const MISSING_LEFT: u8 = 2;
    const ZERO_IS_MISSING: u8 = 4;
    const NAN_IS_MISSING: u8 = 8;
    let (mut thresholds, mut kinds) = (vec![], vec![]);
    let (mut boundaries, mut words) = (vec![0], Vec::<u32>::new());
    for split in &tree.splits {
        if let Decision::Numerical(at_most) = split.test {
            let zero_is_missing = data.features[split.feature as usize].zero_is_missing;
            let missing = if zero_is_missing { ZERO_IS_MISSING } else { NAN_IS_MISSING };
            thresholds.push(at_most);
            kinds.push(missing | if split.missing_left { MISSING_LEFT } else { 0 });
            continue;
        }
        // LightGBM sends the listed categories left, and missing values right with all the rest.
        let (codes, start) = (codes_apart(split, data).unwrap_or_default(), words.len());
        words.resize(start + codes.last().map_or(0, |&last| last as usize / 32) + 1, 0);
        codes.iter().for_each(|&code| words[start + code as usize / 32] |= 1 << (code % 32));
        check_length(text.len() + 2 * words.len())?;
        thresholds.push(boundaries.len() as f64 - 1.0);
        boundaries.push(words.len());
        kinds.push(CATEGORICAL | NAN_IS_MISSING);
    }
    let number = |child: Child| match child.node() {
        Node::Split(split) => split as i64,
        Node::Leaf(leaf) => !(leaf as i64),
    };
    let subtrees = tree.subtrees();
    // LightGBM's contributions go by whole counts of rows, so fractional or huge covers are scaled to fit.
    let total = tree.summary(tree.root(), &subtrees).cover;
    let are_counts = total <= 1e9 && tree.leaves.iter().all(|leaf| leaf.cover.fract() == 0.0);
    let count = |node: &Leaf| (if are_counts { node.cover } else { node.cover / total * 1e9 }).round().max(1.0) as i32;

    *text += &format!("num_leaves={}\nnum_cat={}\n", tree.leaves.len(), boundaries.len() - 1);
    write_line(text, "split_feature", tree.splits.iter().map(|split| split.feature));
    write_line(text, "split_gain", tree.splits.iter().map(|split| split.gain));
    write_line(text, "threshold", thresholds);
    write_line(text, "decision_type", kinds);
    write_line(text, "left_child", tree.splits.iter().map(|split| number(facing(split, data).0[0])));
    write_line(text, "right_child", tree.splits.iter().map(|split| number(facing(split, data).0[1])));
    for (kind, nodes) in [("leaf", &tree.leaves), ("internal", &subtrees)] {
        write_line(text, &format!("{kind}_value"), nodes.iter().map(|node| node.value + base));
        write_line(text, &format!("{kind}_weight"), nodes.iter().map(|node| node.cover));
        write_line(text, &format!("{kind}_count"), nodes.iter().map(count));
    }
    if boundaries.len() > 1 {
        write_line(text, "cat_boundaries", boundaries);
        write_line(text, "cat_threshold", words);
    }
    *text += "is_linear=0\nshrinkage=1\n\n\n";
    check_length(text.len())
}
