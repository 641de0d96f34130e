//! `trees`.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::DataType::{Boolean, Float64, Int64, Utf8View};
use gbm_base::data::Categories;
use gbm_base::{Result, ensure};
use gbm_model::model::describe::{codes_apart, facing, node_number, value_text};
use gbm_model::model::{Decision, Leaf, ModelData, Split, TokenRule};

use super::Parameter::Model;
use super::results::{counts, floats, list_type, lists, names_at, one_list, struct_type, structs};
use super::scalar::Batch;
use super::{Body, Function};

pub(super) const TREES: Function = Function {
    name: "trees",
    description: "Every node of every tree. A row goes left if its value is at most the threshold, \
                  or is among the categories.",
    parameters: &[Model],
    options: &[],
    result_type: || {
        list_type(struct_type(&[
            ("tree", Int64),
            ("output", Int64),
            ("node", Int64),
            ("left", Int64),
            ("right", Int64),
            ("feature", Utf8View),
            ("threshold", Float64),
            ("categories", list_type(Utf8View)),
            ("missing_left", Boolean),
            ("value", Float64),
            ("gain", Float64),
            ("cover", Float64),
        ]))
    },
    check_text: None,
    body: Body::OfModel(trees),
};

/// The most categories that one result lists. A split on a large feature stores one number and lists thousands.
const MAX_LISTED: usize = 50_000_000;

struct Listed<'a> {
    tree: usize,
    node: usize,
    split: Option<&'a Split>,
    summary: Leaf,
}

fn trees(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let mut nodes = Vec::new();
    for (index, tree) in data.trees.iter().enumerate() {
        let summaries = tree.subtrees().into_iter().chain(tree.leaves.iter().copied()).enumerate();
        nodes.extend(summaries.map(|(node, summary)| Listed {
            tree: index,
            node,
            split: tree.splits.get(node),
            summary,
        }));
    }
    let splits = || nodes.iter().map(|node| node.split);
    let child = |side: usize| {
        counts(
            nodes
                .iter()
                .map(|node| node.split.map(|split| node_number(&data.trees[node.tree], facing(split, data).0[side]))),
        )
    };
    let threshold = |split: &Split| match (&split.test, data.rule_of(split)) {
        (Decision::Numerical(at_most), _)
        | (Decision::Derived { at_most, .. }, Some(TokenRule::Score | TokenRule::Count)) => Some(*at_most),
        _ => None,
    };
    let names = data.features.iter().map(|feature| &feature.name);
    let fields: Vec<(_, ArrayRef)> = vec![
        ("tree", counts(nodes.iter().map(|node| node.tree))),
        ("output", counts(nodes.iter().map(|node| node.tree % data.outputs()))),
        ("node", counts(nodes.iter().map(|node| node.node))),
        ("left", child(0)),
        ("right", child(1)),
        ("feature", names_at(names, &splits().map(|split| Some(split?.feature)).collect())?),
        ("threshold", floats(splits().map(|split| threshold(split?)))),
        ("categories", left_categories(data, splits())?),
        ("missing_left", Arc::new(splits().map(|split| Some(facing(split?, data).1)).collect::<BooleanArray>())),
        ("value", floats(nodes.iter().map(|node| node.summary.value))),
        ("gain", floats(splits().map(|split| Some(f64::from(split?.gain))))),
        ("cover", floats(nodes.iter().map(|node| node.summary.cover))),
    ];
    one_list(structs(fields, None)?)
}

fn left_categories<'a>(data: &ModelData, splits: impl Iterator<Item = Option<&'a Split>>) -> Result<ArrayRef> {
    let (mut names, mut firsts) = (Vec::new(), Vec::new());
    for feature in &data.features {
        firsts.push(names.len() as u32);
        match &feature.categories {
            Some(Categories::Text(values)) => names.extend_from_slice(values),
            Some(Categories::Numbers(values)) => {
                names.extend(values.iter().map(|&v| value_text(feature.feature_type, v)))
            }
            None => {}
        }
    }
    let (mut places, mut lengths) = (Vec::new(), Vec::new());
    for split in splits {
        let codes = split.and_then(|split| Some((firsts[split.feature as usize], codes_apart(split, data)?)));
        lengths.push(codes.as_ref().map(|(_, codes)| codes.len()));
        places.extend(codes.iter().flat_map(|(first, codes)| codes.iter().map(move |code| first + code)));
        ensure!(
            places.len() <= MAX_LISTED,
            Limit,
            "the trees name more than {MAX_LISTED} categories, too many to list."
        );
    }
    let nulls = lengths.iter().map(Option::is_some).collect();
    lists(names_at(names, &places.into())?, lengths.iter().map(|length| length.unwrap_or(0)), Some(nulls))
}
