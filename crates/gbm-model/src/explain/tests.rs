//! Compares contributions with Shapley values that are computed from their definition, over every subset of features.

use fastrand::Rng;
use gbm_base::data::{Categories, FeatureType};
use gbm_base::limits::TREE_DEPTH;
use gbm_base::numeric::simd::forced;

use super::*;
use crate::Model;
use crate::model::{Child, Decision, Encoding, Feature, Leaf, ModelData, Node, ObjectiveKind, Split, Tree};

/// The numbers of categories of features 0 and 1. Feature 1 also has an encoding. All other features are numerical.
const CATEGORIES: [usize; 2] = [70, 300];

fn random_split(random: &mut Rng, features: usize, [left, right]: [Child; 2]) -> Split {
    let feature = random.usize(..features);
    let decision = match CATEGORIES.get(feature) {
        Some(300) if random.bool() => Decision::Derived { encoding: 0, threshold: random.f64() },
        Some(&count) => Decision::Categorical((0..count as u32).filter(|_| random.bool()).collect()),
        None => Decision::Numerical(f64::from(random.u8(0..8))),
    };
    Split { feature: feature as u32, decision, missing_left: random.bool(), left, right, gain: 1.0 }
}

/// Grows a tree by splitting random leaves, or always the newest leaf if `chain` is set. Some leaves have no cover.
fn random_tree(random: &mut Rng, features: usize, splits: usize, chain: bool) -> Tree {
    let mut leaf = || Leaf { value: random.f64() - 0.5, cover: f64::from(random.u8(0..9)).powi(3) };
    let mut tree = Tree { splits: vec![], leaves: (0..=splits).map(|_| leaf()).collect() };
    for index in 0..splits {
        let old = Child::leaf(if chain { index } else { random.usize(..=index) });
        let sides = tree.splits.iter_mut().flat_map(|split| [&mut split.left, &mut split.right]);
        sides.filter(|side| **side == old).for_each(|side| *side = Child::split(index));
        let mut children = [old, Child::leaf(index + 1)];
        random.shuffle(&mut children);
        tree.splits.push(random_split(random, features, children));
    }
    tree
}

fn model_of(random: &mut Rng, features: usize, trees: Vec<Tree>) -> Model {
    let feature = |index: usize| Feature {
        categories: CATEGORIES.get(index).map(|&count| Categories::Numbers((0..count).map(|c| c as f64).collect())),
        ..Feature::new(format!("x{index}"), FeatureType::Number)
    };
    let values = (0..300).map(|code| if code % 9 == 0 { f32::NAN } else { random.f32() }).collect();
    let data = ModelData {
        features: (0..features).map(feature).collect(),
        encodings: vec![Encoding::by_category(1, values)],
        trees,
        ..ModelData::constant(ObjectiveKind::SquaredError, 2.0)
    };
    Model::try_new(data).unwrap()
}

fn random_rows(random: &mut Rng, features: usize, rows: usize) -> Vec<Vec<f64>> {
    let mut value = |feature| match random.u8(..6) {
        0 => f64::NAN,
        _ => random.usize(..*CATEGORIES.get(feature).unwrap_or(&9)) as f64,
    };
    (0..rows).map(|_| (0..features).map(&mut value).collect()).collect()
}

/// Returns the expected score, and the contributions of each row.
fn explain(data: &ModelData, rows: &[Vec<f64>]) -> (f64, Vec<f64>) {
    let explainer = Explainer::build(data, 0, data.n_layers()).unwrap();
    let mut out = vec![0.0; rows.len() * data.features.len()];
    explainer.explain(|feature, out| out.iter_mut().zip(rows).for_each(|(slot, row)| *slot = row[feature]), &mut out);
    (explainer.expected_score, out)
}

/// Returns a node's cover, and its expected value when only the features in the bit set `known` are present.
fn expected(data: &ModelData, tree: &Tree, node: Child, row: &[f64], known: usize) -> Leaf {
    let split = match node.node() {
        Node::Leaf(leaf) => return tree.leaves[leaf],
        Node::Split(split) => &tree.splits[split],
    };
    let [left, right] = [split.left, split.right].map(|child| expected(data, tree, child, row, known));
    let cover = left.cover + right.cover;
    let left_probability = if known >> split.feature & 1 == 1 {
        f64::from(split.goes_left(row[split.feature as usize], &data.encodings))
    } else if cover == 0.0 {
        0.5
    } else {
        left.cover / cover
    };
    Leaf { value: left_probability * left.value + (1.0 - left_probability) * right.value, cover }
}

fn shapley_values(data: &ModelData, row: &[f64]) -> Vec<f64> {
    let worth = |known| data.trees.iter().map(|tree| expected(data, tree, tree.root(), row, known).value).sum();
    let worths: Vec<f64> = (0..1 << row.len()).map(worth).collect();
    let factorial = |n: usize| (1..=n).product::<usize>() as f64;
    let value = |feature: usize| {
        let gain = |known: usize| {
            let size = known.count_ones() as usize;
            let orders = factorial(size) * factorial(row.len() - size - 1) / factorial(row.len());
            orders * (worths[known | 1 << feature] - worths[known])
        };
        (0..worths.len()).filter(|known| known >> feature & 1 == 0).map(gain).sum()
    };
    (0..row.len()).map(value).collect()
}

#[test]
fn contributions_are_shapley_values_with_the_same_bits_on_every_instruction_set() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let features = random.usize(2..9);
        let trees = [0, 1, 5, 30].map(|splits| random_tree(random, features, splits, seed % 4 == 0));
        let model = model_of(random, features, trees.into());
        let rows = random_rows(random, features, 1 + seed as usize % 37);
        let results = forced::on_each_level(|| explain(&model.data, &rows));
        assert!(results.iter().all(|result| *result == results[0]), "seed {seed}");
        let exact = rows.iter().flat_map(|row| shapley_values(&model.data, row));
        for (actual, exact) in results[0].1.iter().zip(exact) {
            assert!((actual - exact).abs() < 1e-13, "seed {seed}: {actual} against {exact}");
        }
    }
}

#[test]
fn contributions_sum_to_the_score_in_large_and_deep_trees() {
    let (random, features) = (&mut Rng::with_seed(1), 400);
    let trees = [(2000, false), (60, true), (TREE_DEPTH, true)];
    let trees = trees.map(|(splits, chain)| random_tree(random, features, splits, chain));
    let data = model_of(random, features, trees.into()).data;
    let rows = random_rows(random, features, 40);
    let (baseline, contributions) = explain(&data, &rows);
    for (row, contributions) in rows.iter().zip(contributions.chunks(features)) {
        let leaf =
            |tree: &Tree| tree.leaves[tree.find_leaf(|split| row[split.feature as usize], &data.encodings)].value;
        let score = data.base_scores[0] + data.trees.iter().map(leaf).sum::<f64>();
        assert!((baseline + contributions.iter().sum::<f64>() - score).abs() < 1e-11);
    }
}

#[test]
fn a_tree_past_the_depth_limit_is_refused() {
    let random = &mut Rng::with_seed(2);
    let tree = random_tree(random, 3, TREE_DEPTH + 1, true);
    let error = Explainer::build(&model_of(random, 3, vec![tree]).data, 0, 1).err().unwrap();
    assert_eq!(error.kind(), gbm_base::ErrorKind::Limit);
}

#[test]
fn a_split_on_a_feature_with_no_categories_is_explained() {
    let random = &mut Rng::with_seed(3);
    let mut data = model_of(random, 2, vec![]).data;
    data.features[1].categories = Some(Categories::Numbers(vec![]));
    data.encodings[0] = Encoding::by_category(1, Vec::new());
    let mut tree = random_tree(random, 2, 1, false);
    (tree.splits[0].feature, tree.splits[0].decision) = (1, Decision::Derived { encoding: 0, threshold: 0.5 });
    data.trees.push(tree);
    let (data, row) = (Model::try_new(data).unwrap().data, vec![0.0, f64::NAN]);
    assert!((explain(&data, std::slice::from_ref(&row)).1[1] - shapley_values(&data, &row)[1]).abs() < 1e-13);
}
