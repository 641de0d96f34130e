//! A decision tree, and [`Split::goes_left`], the one rule that routes a value at a split.
//!
//! The value that a split routes is an `f64`: a number, a category's code, or NaN for a missing value. Free text and
//! tags have no single value, so a split on them routes the number that its encoding computes from the row's tokens.

use super::Encoding;

/// A binary tree, which has one more leaf than it has splits. A split's index is lower than that of any split below it.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub splits: Vec<Split>,
    pub leaves: Vec<Leaf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leaf {
    /// What the leaf adds to the raw score. The learning rate has already been applied.
    pub value: f64,
    /// The total weight of the training rows that reached the leaf.
    pub cover: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub feature: u32,
    pub decision: Decision,
    /// Whether a missing value goes to the left child.
    pub missing_left: bool,
    pub left: Child,
    pub right: Child,
    pub gain: f32,
}

/// How a split routes a value that is not missing.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Numbers up to and including this threshold go left.
    Numerical(f64),
    /// The categories with these codes, which are in ascending order, go to the opposite side from missing values.
    /// All other categories follow the missing values, so a model need not list a category that no split names.
    Categorical(Box<[u32]>),
    /// An [`Encoding`] derives a number from the feature, and numbers up to and including the threshold go left.
    Derived {
        /// An index into the model's encodings.
        encoding: u32,
        threshold: f64,
    },
}

/// A [`Node`] packed into 32 bits: twice its index, plus one if it is a leaf.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Child(u32);

/// An index into a tree's splits or into its leaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    Split(usize),
    Leaf(usize),
}

impl Child {
    pub fn split(index: usize) -> Self {
        Self((index as u32) << 1)
    }

    pub fn leaf(index: usize) -> Self {
        Self((index as u32) << 1 | 1)
    }

    #[inline]
    pub fn node(self) -> Node {
        let index = (self.0 >> 1) as usize;
        if self.0 & 1 == 1 { Node::Leaf(index) } else { Node::Split(index) }
    }
}

impl Split {
    /// Returns the split's feature and, if it compares a pair of features, the second one.
    pub fn features(&self, encodings: &[Encoding]) -> impl Iterator<Item = usize> + Clone + use<> {
        let second = match self.decision {
            Decision::Derived { encoding, .. } => encodings[encoding as usize].second_feature(),
            _ => None,
        };
        [self.feature].into_iter().chain(second).map(|feature| feature as usize)
    }

    /// Returns whether a value of this split's feature goes to the left child.
    #[inline(always)]
    pub fn goes_left(&self, value: f64, encodings: &[Encoding]) -> bool {
        let compare = |value: f64, threshold: f64| (value <= threshold) | (value.is_nan() & self.missing_left);
        match &self.decision {
            Decision::Numerical(threshold) => compare(value, *threshold),
            Decision::Categorical(codes) => {
                let is_listed = !value.is_nan() && codes.binary_search(&(value as u32)).is_ok();
                self.missing_left != is_listed
            }
            Decision::Derived { encoding, threshold } => {
                compare(encodings[*encoding as usize].encode(value), *threshold)
            }
        }
    }
}

impl Tree {
    #[inline]
    pub fn root(&self) -> Child {
        if self.splits.is_empty() { Child::leaf(0) } else { Child::split(0) }
    }

    /// Returns the index of the leaf that a row reaches. `value` returns the row's value for a split.
    pub fn find_leaf(&self, value: impl Fn(&Split) -> f64, encodings: &[Encoding]) -> usize {
        let mut child = self.root();
        loop {
            match child.node() {
                Node::Leaf(leaf) => return leaf,
                Node::Split(index) => {
                    let split = &self.splits[index];
                    let goes_left = split.goes_left(value(split), encodings);
                    child = if goes_left { split.left } else { split.right };
                }
            }
        }
    }

    /// Returns, for each split, the total cover of the leaves below it and their mean value weighted by cover.
    pub fn subtree_summaries(&self) -> Vec<Leaf> {
        let mut subtrees = vec![Leaf { value: 0.0, cover: 0.0 }; self.splits.len()];
        for (index, split) in self.splits.iter().enumerate().rev() {
            let [left, right] = [split.left, split.right].map(|child| self.node_summary(child, &subtrees));
            let cover = left.cover + right.cover;
            let left_fraction = if cover > 0.0 { left.cover / cover } else { 0.5 };
            subtrees[index] = Leaf { value: left_fraction * left.value + (1.0 - left_fraction) * right.value, cover };
        }
        subtrees
    }

    /// Returns the value and the cover of any node. `subtrees` is the result of [`Self::subtree_summaries`].
    pub fn node_summary(&self, child: Child, subtrees: &[Leaf]) -> Leaf {
        match child.node() {
            Node::Split(index) => subtrees[index],
            Node::Leaf(index) => self.leaves[index],
        }
    }
}
