//! Writes the trees as `TreeEnsemble` nodes, whose splits all compare a column with a threshold.
//!
//! onnxruntime loads a split on a set of categories by copying its subtree for each member, which can exhaust memory.
//! So each set becomes a column of 0 and 1, which a table gives for the row's category. The trees are divided among
//! several nodes, so that few such columns exist at a time.

use std::collections::BTreeMap;

use gbm_base::Result;
use gbm_base::data::Categories;
use gbm_model::model::{Child, Decision, Feature, ModelData, Node, Split, Tree};

use super::builder::GraphBuilder;
use super::proto::{Attribute, Tensor};

/// A node takes no further tree once its trees have this many sets of categories.
const MAX_SETS_PER_NODE: usize = 256;

/// What a split compares with its threshold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source<'a> {
    Number {
        feature: u32,
    },
    Encoding {
        encoding: u32,
    },
    /// 1 if the row's category is in the set, and otherwise 0.
    Set {
        feature: u32,
        codes: &'a [u32],
    },
}

impl<'a> Source<'a> {
    fn of(split: &'a Split) -> Self {
        match &split.decision {
            Decision::Numerical(_) => Self::Number { feature: split.feature },
            &Decision::Derived { encoding, .. } => Self::Encoding { encoding },
            Decision::Categorical(codes) => Self::Set { feature: split.feature, codes },
        }
    }
}

pub(super) struct TreeWriter<'a> {
    data: &'a ModelData,
    builder: &'a mut GraphBuilder,
    /// The column of each number and encoding that has been computed.
    columns: BTreeMap<Source<'a>, String>,
    /// The codes of each categorical feature that have been computed.
    codes: BTreeMap<u32, String>,
}

impl<'a> TreeWriter<'a> {
    /// Adds the trees that have splits. Returns matrices of raw scores, whose sum is the sum of those trees.
    pub fn write(data: &'a ModelData, builder: &'a mut GraphBuilder) -> Result<Vec<String>> {
        let mut writer = Self { data, builder, columns: BTreeMap::new(), codes: BTreeMap::new() };
        let outputs = (0..data.n_outputs()).cycle();
        let mut trees = data.trees.iter().zip(outputs).filter(|(tree, _)| !tree.splits.is_empty()).peekable();
        let mut scores = Vec::new();
        while trees.peek().is_some() {
            let (mut batch, mut sources, mut n_sets) = (Vec::new(), BTreeMap::new(), 0);
            while let Some((tree, output)) = trees.next_if(|_| n_sets < MAX_SETS_PER_NODE) {
                for source in tree.splits.iter().map(Source::of) {
                    n_sets += usize::from(sources.insert(source, 0).is_none() && matches!(source, Source::Set { .. }));
                }
                batch.push((tree, output));
            }
            sources.values_mut().zip(0..).for_each(|(column, index)| *column = index);
            let matrix = writer.matrix(&Vec::from_iter(sources.keys().copied()));
            scores.push(writer.ensemble(&batch, &sources, &matrix));
            writer.builder.check_size()?;
        }
        Ok(scores)
    }

    /// Returns a matrix with a column for each source. The sources must be in order.
    fn matrix(&mut self, sources: &[Source<'a>]) -> String {
        let share_a_table = |a: &Source, b: &Source| matches!((a, b), (Source::Set { feature: first, .. }, Source::Set { feature: second, .. }) if first == second);
        let parts: Vec<String> = sources.chunk_by(share_a_table).map(|run| self.columns(run)).collect();
        self.builder.concat(&Vec::from_iter(&parts))
    }

    /// Returns the column of one number or encoding, or the columns of some sets of one feature.
    fn columns(&mut self, run: &[Source<'a>]) -> String {
        if let Some(column) = self.columns.get(&run[0]) {
            return column.clone();
        }
        let column = match run[0] {
            Source::Number { feature } => self.number(feature),
            Source::Encoding { encoding } => {
                let encoding = &self.data.encodings[encoding as usize];
                let numbers = encoding.numbers().iter().map(|&number| number.into()).chain([f64::NAN]);
                self.look_up(encoding.feature, Tensor::doubles(numbers).with_columns(1))
            }
            Source::Set { feature, .. } => {
                let mut table = vec![0; (self.n_categories(feature) + 1) * run.len()];
                for (column, source) in run.iter().enumerate() {
                    let Source::Set { codes, .. } = source else { continue };
                    codes.iter().for_each(|&code| table[code as usize * run.len() + column] = 1);
                }
                let flags = self.look_up(feature, Tensor::bytes(table).with_columns(run.len()));
                return self.builder.cast_to_double(&flags);
            }
        };
        self.columns.insert(run[0], column.clone());
        column
    }

    fn number(&mut self, feature: u32) -> String {
        let (feature, builder) = (&self.data.features[feature as usize], &mut *self.builder);
        if !feature.zero_is_missing {
            return feature.name.clone();
        }
        let (size, threshold) = (builder.apply("Abs", &[&feature.name]), builder.number(Feature::ZERO_THRESHOLD));
        let (is_zero, missing) = (builder.apply("LessOrEqual", &[&size, &threshold]), builder.number(f64::NAN));
        builder.apply("Where", &[&is_zero, &missing, &feature.name])
    }

    fn n_categories(&self, feature: u32) -> usize {
        self.data.features[feature as usize].categories.as_ref().map_or(0, Categories::len)
    }

    /// Returns the row of a table for each row's category. The table's last row is for missing and unknown values.
    fn look_up(&mut self, feature: u32, table: Tensor) -> String {
        let n_categories = self.n_categories(feature) as i64;
        let (description, builder) = (&self.data.features[feature as usize], &mut *self.builder);
        let codes = self.codes.entry(feature).or_insert_with(|| {
            // An encoder needs a key. Without any category, that key gets the code of unknown values.
            let keys = match &description.categories {
                Some(Categories::Text(texts)) if texts.is_empty() => {
                    Attribute::strings("keys_strings", vec![String::new()])
                }
                Some(Categories::Text(texts)) => Attribute::strings("keys_strings", texts.clone()),
                Some(Categories::Numbers(numbers)) if !numbers.is_empty() => {
                    Attribute::tensor("keys_tensor", Tensor::doubles(numbers.iter().copied()))
                }
                _ => Attribute::tensor("keys_tensor", Tensor::doubles([0.0])),
            };
            let values = Attribute::ints("values_int64s", 0..n_categories.max(1));
            let attributes = vec![keys, values, Attribute::int("default_int64", n_categories)];
            let column = builder.apply_with("LabelEncoder", &[&description.name], attributes);
            let axes = builder.constant(Tensor::ints([1]));
            builder.apply("Squeeze", &[&column, &axes])
        });
        let table = builder.constant(table);
        builder.apply("Gather", &[&table, codes])
    }

    /// Adds a node that sums some trees, each for its output. `columns` gives each source's column in `matrix`.
    fn ensemble(&mut self, trees: &[(&Tree, usize)], columns: &BTreeMap<Source, i64>, matrix: &String) -> String {
        let (mut roots, mut branches, mut leaves) = (Vec::new(), Vec::new(), Vec::new());
        for &(tree, output) in trees {
            let (first_branch, first_leaf) = (branches.len(), leaves.len());
            let target = |child: Child| match child.node() {
                Node::Split(index) => Target { index: (first_branch + index) as i64, is_leaf: false },
                Node::Leaf(index) => Target { index: (first_leaf + index) as i64, is_leaf: true },
            };
            roots.push(first_branch as i64);
            branches.extend(tree.splits.iter().map(|split| {
                let (threshold, children) = match split.decision {
                    Decision::Numerical(threshold) | Decision::Derived { threshold, .. } => {
                        (threshold, [split.left, split.right])
                    }
                    // The categories that are not in the set go the way of missing values.
                    Decision::Categorical(_) if split.missing_left => (0.5, [split.left, split.right]),
                    Decision::Categorical(_) => (0.5, [split.right, split.left]),
                };
                let [at_most, above] = children.map(target);
                Branch {
                    column: columns[&Source::of(split)],
                    threshold,
                    at_most,
                    above,
                    missing_left: split.missing_left,
                }
            }));
            leaves.extend(tree.leaves.iter().map(|leaf| (output as i64, leaf.value)));
        }
        let of_branches = |name: &str, field: fn(&Branch) -> i64| Attribute::ints(name, branches.iter().map(field));
        let attributes = vec![
            Attribute::int("n_targets", self.data.n_outputs() as i64),
            Attribute::ints("tree_roots", roots),
            // Mode 0 is "at most".
            Attribute::tensor("nodes_modes", Tensor::bytes(vec![0; branches.len()])),
            Attribute::tensor("nodes_splits", Tensor::doubles(branches.iter().map(|branch| branch.threshold))),
            of_branches("nodes_featureids", |branch| branch.column),
            of_branches("nodes_missing_value_tracks_true", |branch| branch.missing_left.into()),
            of_branches("nodes_truenodeids", |branch| branch.at_most.index),
            of_branches("nodes_trueleafs", |branch| branch.at_most.is_leaf.into()),
            of_branches("nodes_falsenodeids", |branch| branch.above.index),
            of_branches("nodes_falseleafs", |branch| branch.above.is_leaf.into()),
            Attribute::ints("leaf_targetids", leaves.iter().map(|&(output, _)| output)),
            Attribute::tensor("leaf_weights", Tensor::doubles(leaves.iter().map(|&(_, value)| value))),
        ];
        self.builder.apply_with("TreeEnsemble", &[matrix], attributes)
    }
}

/// A split, as `TreeEnsemble` takes it.
struct Branch {
    column: i64,
    threshold: f64,
    at_most: Target,
    above: Target,
    missing_left: bool,
}

/// An index among a node's branches or among its leaves.
struct Target {
    index: i64,
    is_leaf: bool,
}
