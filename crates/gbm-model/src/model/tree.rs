//! One tree, and the one rule that routes a value at a split.
//!
//! A feature's value is a number, or a category's code as a number, or NaN when it is missing. Free text and tags have
//! no one value: a split on them is given the number that its encoding makes of the row.

use gbm_base::data::TokenSet;

/// A binary tree with one more leaf than splits. A split's children come after it.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub splits: Vec<Split>,
    pub leaves: Vec<Leaf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leaf {
    /// What the leaf adds to the score, after the learning rate.
    pub value: f64,
    /// The weight of the training rows that reached it.
    pub cover: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub feature: u32,
    pub test: Decision,
    pub missing_left: bool,
    pub left: Child,
    pub right: Child,
    pub gain: f32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Numbers up to this one go left.
    Numerical(f64),
    /// The categories with these codes, in ascending order, go the way that missing values do not.
    /// All others follow the missing values, so a model need not list a category that no split names.
    Categorical(Box<[u32]>),
    /// Categories whose number in one of the model's encodings is at most this go left.
    Derived { encoding: u32, at_most: f64 },
}

/// A number for each category of one feature, such as its mean target. NaN counts as missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    pub feature: u32,
    pub values: Vec<f32>,
    /// For free text and tags: what makes one number of a row's terms.
    pub rule: Option<TokenRule>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenRule {
    /// 1 if the row has the term with this code, and otherwise 0.
    Flag(u32),
    /// The [sum](TokenSet::score) of its terms' values. No other rule has values.
    Score,
    /// The number of its terms.
    Count,
}

impl Encoding {
    /// The number for a category's code, or NaN. That of a bag is already made.
    pub fn get(&self, code: f64) -> f64 {
        if code.is_nan() || self.rule.is_some() { code } else { self.values[code as usize].into() }
    }

    /// The number for a row of free text or tags.
    pub fn of_bag(&self, bag: Option<TokenSet>) -> f64 {
        match (self.rule, bag) {
            (Some(TokenRule::Flag(code)), _) => bag.is_some_and(|bag| bag.codes.binary_search(&code).is_ok()).into(),
            (Some(TokenRule::Score), Some(bag)) => bag.score(&self.values).into(),
            (Some(TokenRule::Count), Some(bag)) => bag.terms as f64,
            _ => f64::NAN,
        }
    }
}

/// A reference to a node: twice its index, plus one for a leaf.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Child(u32);

/// An index into a tree's splits or its leaves.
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

    pub fn node(self) -> Node {
        let index = (self.0 >> 1) as usize;
        if self.0 & 1 == 1 { Node::Leaf(index) } else { Node::Split(index) }
    }
}

impl Split {
    /// Whether a value of this split's feature goes to the left child.
    #[inline(always)]
    pub fn goes_left(&self, value: f64, encodings: &[Encoding]) -> bool {
        let ordered = |value: f64, at_most: f64| (value <= at_most) | (value.is_nan() & self.missing_left);
        match &self.test {
            Decision::Numerical(at_most) => ordered(value, *at_most),
            Decision::Categorical(codes) => {
                self.missing_left != (!value.is_nan() && codes.binary_search(&(value as u32)).is_ok())
            }
            Decision::Derived { encoding, at_most } => ordered(encodings[*encoding as usize].get(value), *at_most),
        }
    }
}

impl Tree {
    pub fn root(&self) -> Child {
        if self.splits.is_empty() { Child::leaf(0) } else { Child::split(0) }
    }

    /// The index of the leaf that a row reaches, given the value that each split reads.
    pub fn leaf_of(&self, value: impl Fn(&Split) -> f64, encodings: &[Encoding]) -> usize {
        let mut child = self.root();
        loop {
            match child.node() {
                Node::Leaf(leaf) => return leaf,
                Node::Split(index) => {
                    let split = &self.splits[index];
                    let left = split.goes_left(value(split), encodings);
                    child = if left { split.left } else { split.right };
                }
            }
        }
    }

    /// For each split, the cover of the leaves below it and their mean value by cover.
    pub fn subtrees(&self) -> Vec<Leaf> {
        let mut subtrees = vec![Leaf { value: 0.0, cover: 0.0 }; self.splits.len()];
        for (index, split) in self.splits.iter().enumerate().rev() {
            let [left, right] = [split.left, split.right].map(|child| self.summary(child, &subtrees));
            let cover = left.cover + right.cover;
            let share = if cover > 0.0 { left.cover / cover } else { 0.5 };
            subtrees[index] = Leaf { value: share * left.value + (1.0 - share) * right.value, cover };
        }
        subtrees
    }

    /// The value and cover of any node, given [`Self::subtrees`].
    pub fn summary(&self, child: Child, subtrees: &[Leaf]) -> Leaf {
        match child.node() {
            Node::Split(index) => subtrees[index],
            Node::Leaf(index) => self.leaves[index],
        }
    }
}
