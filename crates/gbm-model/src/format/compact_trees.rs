//! The section that holds a model's encodings and trees in few bytes, with nothing lost.
//!
//! Many splits make the same test, so each test is stored once. Each list of numbers has the narrowest type that holds
//! it exactly. The order of fields and variants is the format: never change it.

use std::cmp::Reverse;

use foldhash::HashMap;
use gbm_base::{Result, ensure, error, limits};
use serde::{Deserialize, Serialize};

use super::stored::{Decision, read_child, write_child};
use crate::model;

#[derive(Serialize, Deserialize)]
pub(super) struct CompactTrees {
    /// The feature and the values of each encoding.
    encodings: Vec<(u32, Numbers)>,
    /// The commonest tests come first, because a low index takes fewer bytes.
    tests: Vec<Test>,
    trees: Vec<Tree>,
}

#[derive(Serialize, Deserialize)]
struct Test {
    feature: u32,
    decision: Decision,
    missing_left: bool,
}

#[derive(Serialize, Deserialize)]
struct Tree {
    splits: Vec<Split>,
    values: Numbers,
    covers: Numbers,
}

#[derive(Serialize, Deserialize)]
struct Split {
    test: u32,
    children: [u32; 2],
    gain: f32,
}

#[derive(Serialize, Deserialize)]
enum Numbers {
    Doubles(Vec<f64>),
    Singles(Vec<f32>),
    /// Each whole number plus one, or 0 for NaN.
    Whole(Vec<u32>),
}

impl Numbers {
    /// Whole numbers up to this take at most three bytes.
    const MAX_WHOLE: f64 = ((1 << 21) - 2) as f64;

    fn narrowest(numbers: impl Iterator<Item = f64> + Clone) -> Self {
        let survives =
            |stored: fn(f64) -> f64| numbers.clone().all(|x| x.is_nan() || stored(x).to_bits() == x.to_bits());
        if survives(|x| f64::from(x.min(Self::MAX_WHOLE) as u32)) {
            Self::Whole(numbers.map(|x| (x + 1.0) as u32).collect())
        } else if survives(|x| f64::from(x as f32)) {
            Self::Singles(numbers.map(|x| x as f32).collect())
        } else {
            Self::Doubles(numbers.collect())
        }
    }

    fn into_doubles(self) -> Vec<f64> {
        match self {
            Self::Doubles(numbers) => numbers,
            Self::Singles(numbers) => numbers.into_iter().map(f64::from).collect(),
            Self::Whole(numbers) => numbers.into_iter().map(|x| x.checked_sub(1).map_or(f64::NAN, f64::from)).collect(),
        }
    }
}

/// What makes two splits' tests the same. A threshold is compared by its bits.
#[derive(PartialEq, Eq, Hash)]
struct TestKey<'a> {
    feature: u32,
    missing_left: bool,
    encoding: Option<u32>,
    threshold_bits: u64,
    codes: Option<&'a [u32]>,
}

impl<'a> From<&'a model::Split> for TestKey<'a> {
    fn from(split: &'a model::Split) -> Self {
        let (encoding, threshold, codes) = match &split.decision {
            model::Decision::Numerical(threshold) => (None, *threshold, None),
            model::Decision::Categorical(codes) => (None, 0.0, Some(&codes[..])),
            model::Decision::Derived { encoding, threshold } => (Some(*encoding), *threshold, None),
        };
        let (feature, missing_left) = (split.feature, split.missing_left);
        Self { feature, missing_left, encoding, threshold_bits: threshold.to_bits(), codes }
    }
}

/// Returns the distinct tests of some trees, with the commonest first, and the index of each split's test.
fn index_tests(trees: &[model::Tree]) -> (Vec<Test>, impl Iterator<Item = u32>) {
    // Until they are sorted, the tests are numbered in the order in which they first appear.
    let (mut numbers, mut examples, mut uses) = (HashMap::default(), Vec::new(), Vec::new());
    let mut number_of_split = Vec::new();
    for split in trees.iter().flat_map(|tree| &tree.splits) {
        let number = *numbers.entry(TestKey::from(split)).or_insert_with(|| {
            examples.push(split);
            uses.push(0_usize);
            examples.len() - 1
        });
        uses[number] += 1;
        number_of_split.push(number);
    }
    let mut sorted_numbers: Vec<usize> = (0..examples.len()).collect();
    sorted_numbers.sort_by_key(|&number| Reverse(uses[number]));
    let mut index_of_number = vec![0; examples.len()];
    (0..).zip(&sorted_numbers).for_each(|(index, &number)| index_of_number[number] = index);

    let to_test = |number: usize| {
        let model::Split { feature, ref decision, missing_left, .. } = *examples[number];
        Test { feature, decision: decision.into(), missing_left }
    };
    let tests = sorted_numbers.into_iter().map(to_test).collect();
    (tests, number_of_split.into_iter().map(move |number| index_of_number[number]))
}

impl CompactTrees {
    pub fn from_model(data: &model::ModelData) -> Self {
        let (tests, mut test_indices) = index_tests(&data.trees);
        let to_split = |(split, test): (&model::Split, u32)| Split {
            test,
            children: [split.left, split.right].map(write_child),
            gain: split.gain,
        };
        let to_tree = |tree: &model::Tree| Tree {
            splits: tree.splits.iter().zip(&mut test_indices).map(to_split).collect(),
            values: Numbers::narrowest(tree.leaves.iter().map(|leaf| leaf.value)),
            covers: Numbers::narrowest(tree.leaves.iter().map(|leaf| leaf.cover)),
        };
        let to_encoding = |encoding: &model::Encoding| {
            (encoding.feature, Numbers::narrowest(encoding.numbers().iter().map(|&value| value.into())))
        };
        let trees = data.trees.iter().map(to_tree).collect();
        Self { encodings: data.encodings.iter().map(to_encoding).collect(), tests, trees }
    }

    pub fn into_model(self) -> Result<(Vec<model::Encoding>, Vec<model::Tree>)> {
        self.check_tests()?;
        let to_split = |Split { test, children, gain }| {
            let Test { feature, ref decision, missing_left } = self.tests[test as usize];
            let [left, right] = children.map(read_child);
            model::Split { feature, decision: decision.clone().into(), missing_left, left, right, gain }
        };
        let to_tree = |Tree { splits, values, covers }| {
            let (values, covers) = (values.into_doubles(), covers.into_doubles());
            ensure!(values.len() == covers.len(), Model, "the model is damaged: a leaf lacks its value or its cover");
            let leaves = values.into_iter().zip(covers).map(|(value, cover)| model::Leaf { value, cover }).collect();
            Ok(model::Tree { splits: splits.into_iter().map(to_split).collect(), leaves })
        };
        let to_encoding = |(feature, values): (u32, Numbers)| {
            let values = values.into_doubles().into_iter().map(|value| value as f32).collect();
            model::Encoding::by_category(feature, values)
        };
        let trees = self.trees.into_iter().map(to_tree).collect::<Result<_>>()?;
        Ok((self.encodings.into_iter().map(to_encoding).collect(), trees))
    }

    /// Checks that each split's test exists. In memory each split has a copy of its test, so it also checks that a few
    /// stored bytes do not stand for more categories than a model may list.
    fn check_tests(&self) -> Result<()> {
        let (mut listed_categories, limit) = (0, limits::LISTED_CATEGORIES);
        for split in self.trees.iter().flat_map(|tree| &tree.splits) {
            let test = self.tests.get(split.test as usize);
            let test = test.ok_or_else(|| error!(Model, "the model is damaged: a split has no test"))?;
            if let Decision::Categorical(codes) = &test.decision {
                listed_categories += codes.len();
                ensure!(listed_categories <= limit, Limit, "the model's splits list more than {limit} categories");
            }
        }
        Ok(())
    }
}
