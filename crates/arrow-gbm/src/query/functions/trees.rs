//! `trees`: a table of a model's nodes. In each tree, the splits are numbered first and the leaves after them.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::DataType::{Boolean, Float64, Int64, Utf8View};
use gbm_base::data::Categories;
use gbm_base::{Result, ensure};
use gbm_model::model::describe::{
    OrientedChildren, format_feature_value, listed_codes, node_number, oriented_children,
};
use gbm_model::model::{Child, Decision, Encoding, EncodingRule, Leaf, ModelData, Split};

use crate::query::batch::Batch;
use crate::query::function::Parameter::Model;
use crate::query::function::{Body, Function};
use crate::query::results::{counts, floats, list_type, lists, names_at, struct_type, table};

pub(crate) const TREES: Function = Function {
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
    body: Body::PerModel(trees),
};

/// The most categories that one result lists. A split on a target-encoded feature stores only a threshold, but may send
/// thousands of categories left.
const MAX_LISTED_CATEGORIES: usize = 50_000_000;

struct Node<'a> {
    tree: usize,
    /// The node's number within its tree.
    number: usize,
    /// The node's split, or `None` if it is a leaf.
    split: Option<&'a Split>,
    /// The value and cover of the leaf, or of the whole subtree under the split.
    totals: Leaf,
}

fn trees(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let mut nodes = Vec::new();
    for (tree_index, tree) in data.trees.iter().enumerate() {
        for (number, totals) in tree.subtree_summaries().into_iter().chain(tree.leaves.iter().copied()).enumerate() {
            nodes.push(Node { tree: tree_index, number, split: tree.splits.get(number), totals });
        }
    }
    let splits = || nodes.iter().map(|node| node.split);
    let child_numbers = |side: fn(OrientedChildren) -> Child| {
        counts(nodes.iter().map(|node| {
            let child = side(oriented_children(node.split?, data));
            Some(node_number(&data.trees[node.tree], child))
        }))
    };
    let is_missing_left = |split: &Split| oriented_children(split, data).missing_left;
    let threshold = |split: &Split| match (&split.decision, data.input_rule(split)) {
        (Decision::Derived { .. }, None | Some(EncodingRule::HasToken(_))) | (Decision::Categorical(_), _) => None,
        (Decision::Numerical(threshold) | Decision::Derived { threshold, .. }, _) => Some(*threshold),
    };
    let feature_names = data.features.iter().map(|feature| feature.name.clone());
    let input_names = feature_names.chain(data.encodings.iter().map(|encoding| encoding_name(data, encoding)));
    let inputs = splits().map(|split| Some(data.input_index(split?) as u32)).collect();
    table(vec![
        ("tree", counts(nodes.iter().map(|node| node.tree))),
        ("output", counts(nodes.iter().map(|node| node.tree % data.n_outputs()))),
        ("node", counts(nodes.iter().map(|node| node.number))),
        ("left", child_numbers(|children| children.left)),
        ("right", child_numbers(|children| children.right)),
        ("feature", names_at(input_names, &inputs)?),
        ("threshold", floats(splits().map(|split| threshold(split?)))),
        ("categories", left_categories(data, splits())?),
        ("missing_left", Arc::new(splits().map(|split| split.map(is_missing_left)).collect::<BooleanArray>())),
        ("value", floats(nodes.iter().map(|node| node.totals.value))),
        ("gain", floats(splits().map(|split| Some(f64::from(split?.gain))))),
        ("cover", floats(nodes.iter().map(|node| node.totals.cover))),
    ])
}

/// Returns the name of an encoding's feature, of a map's key or, for a pair, a formula such as `debt / income`.
fn encoding_name(data: &ModelData, encoding: &Encoding) -> String {
    let name = |feature: u32| &data.features[feature as usize].name;
    match encoding.rule {
        EncodingRule::Pair { operator, second } => {
            format!("{} {} {}", name(encoding.feature), operator.symbol(), name(second))
        }
        EncodingRule::KeyValue(code) => data.features[encoding.feature as usize].key_name(code as usize),
        _ => name(encoding.feature).clone(),
    }
}

/// Lists the categories that go left at each node. The list is NULL for a leaf or a numerical split.
fn left_categories<'a>(data: &ModelData, splits: impl Iterator<Item = Option<&'a Split>>) -> Result<ArrayRef> {
    // `names` holds the categories of all the features, and `starts` the index at which each feature's begin.
    let (mut names, mut starts) = (Vec::new(), Vec::new());
    for feature in &data.features {
        starts.push(names.len() as u32);
        match &feature.categories {
            Some(Categories::Text(values)) => names.extend_from_slice(values),
            Some(Categories::Numbers(values)) => {
                names.extend(values.iter().map(|&value| format_feature_value(feature.feature_type, value)))
            }
            None => {}
        }
    }
    let (mut name_indices, mut lengths) = (Vec::new(), Vec::new());
    for split in splits {
        let codes = split.and_then(|split| Some((starts[split.feature as usize], listed_codes(split, data)?)));
        lengths.push(codes.as_ref().map(|(_, codes)| codes.len()));
        name_indices.extend(codes.iter().flat_map(|(start, codes)| codes.iter().map(move |code| start + code)));
        ensure!(
            name_indices.len() <= MAX_LISTED_CATEGORIES,
            Limit,
            "the trees name more than {MAX_LISTED_CATEGORIES} categories, too many to list."
        );
    }
    let nulls = lengths.iter().map(Option::is_some).collect();
    lists(names_at(names, &name_indices.into())?, lengths.iter().map(|length| length.unwrap_or(0)), Some(nulls))
}
