//! Confines each fit's trees to its own region of the features, so that the model stays a plain sum of trees.
//!
//! A confined tree begins with the splits that tell the regions apart. It has a leaf of 0 outside its region.

use gbm_model::model::{Child, Decision, Leaf, Node, Split, Tree};

use crate::input::{TimeAxis, TimeFeature, TimeUnit};

/// The index of the encoding that gives every known id the value 0. An unseen id has no value.
const KNOWN_IDS_ENCODING: u32 = 0;
/// The fewest days in each month.
const DAYS_IN_MONTH: [f64; 12] = [31.0, 28.0, 31.0, 30.0, 31.0, 30.0, 31.0, 31.0, 30.0, 31.0, 30.0, 31.0];
/// The usual side of a split gets this many times the cover of the other side, by how many such splits are nested.
/// Their product is kept small, because LightGBM's format stores covers as 32-bit counts.
const USUAL_SIDE_FACTORS: [f64; 5] = [256.0, 256.0, 64.0, 16.0, 8.0];

/// A decision tree whose leaves are the fits of a model.
#[derive(Clone)]
pub(crate) enum Region {
    /// The index of the fit that serves these rows.
    Fit(usize),
    Split(Box<RegionSplit>),
}

#[derive(Clone)]
pub(crate) struct RegionSplit {
    /// The split, whose children are not yet set.
    split: Split,
    sides: [Region; 2],
    /// The side that the rows to predict are expected on: the later rows, or the known ids.
    ///
    /// It gets nearly all the cover. SHAP values average over the covers, so they then explain such a row by its own
    /// fit alone.
    usual_side: Option<usize>,
}

impl Region {
    pub fn by_id(feature: usize, known: Self, unseen: Self) -> Self {
        let decision = Decision::Derived { encoding: KNOWN_IDS_ENCODING, threshold: 0.5 };
        Self::split(feature, decision, false, [known, unseen], Some(0))
    }

    /// Sends the rows after `last_time` to `later`, and the others to `within`.
    pub fn by_time(time: &TimeAxis, last_time: f64, within: Self, later: Self) -> Self {
        let mut parts: Vec<(TimeFeature, f64)> =
            time.features.iter().copied().zip(time.feature_values(last_time)).collect();
        // After the last day of a short month, no day of that month is later.
        if let [.., (month, last_month), (day, last_day)] = &mut parts[..]
            && (month.unit, day.unit) == (TimeUnit::Month, TimeUnit::Day)
            && DAYS_IN_MONTH.get((*last_month - 1.0) as usize).is_some_and(|days| *last_day >= *days)
        {
            *last_day = day.range.max;
        }
        // Nor can a row be later by having a month beyond December, or a day beyond the 31st.
        while let [.., (longer, _), (part, last)] = parts[..]
            && last == part.range.max
            && matches!(
                (longer.unit, part.unit, last),
                (_, TimeUnit::Month, 12.0) | (TimeUnit::Month, TimeUnit::Day, 31.0)
            )
        {
            parts.pop();
        }
        Self::by_parts(&parts, &within, &later)
    }

    /// Compares a row's parts of a date, in order, with the last value of each in training.
    fn by_parts(parts: &[(TimeFeature, f64)], within: &Self, later: &Self) -> Self {
        let Some((&(part, last), shorter_parts)) = parts.split_first() else { return within.clone() };
        let margin = if part.unit == TimeUnit::Whole { 0.0 } else { 0.5 };
        let at_most = |threshold: f64, sides: [Self; 2], usual_side| {
            Self::split(part.feature, Decision::Numerical(threshold), part.has_missing, sides, usual_side)
        };
        let mut not_after = Self::by_parts(shorter_parts, within, later);
        // If training ends partway through a year, then all the months of the earlier years are within the period.
        // The trees for that region are then needed twice.
        if last > part.range.min && shorter_parts.iter().any(|(shorter, last)| *last < shorter.range.max) {
            not_after = at_most(last - margin, [within.clone(), not_after], None);
        }
        at_most(last + margin, [not_after, later.clone()], Some(1))
    }

    fn split(
        feature: usize,
        decision: Decision,
        missing_left: bool,
        sides: [Self; 2],
        usual_side: Option<usize>,
    ) -> Self {
        let (left, right) = (Child::leaf(0), Child::leaf(0));
        let split = Split { feature: feature as u32, decision, missing_left, left, right, gain: 0.0 };
        Self::Split(Box::new(RegionSplit { split, sides, usual_side }))
    }

    /// Returns the number of undivided regions in this one.
    pub fn count(&self) -> usize {
        match self {
            Self::Fit(_) => 1,
            Self::Split(region) => region.sides.iter().map(Self::count).sum(),
        }
    }

    /// Returns the feature that [`Self::by_id`] was given, if it was used.
    pub(super) fn id_feature(&self) -> Option<usize> {
        let Self::Split(region) = self else { return None };
        match region.split.decision {
            Decision::Derived { .. } => Some(region.split.feature as usize),
            _ => region.sides.iter().find_map(Self::id_feature),
        }
    }

    /// Returns this region as a tree, in which `leaf_value` gives each fit its leaves' value.
    pub(super) fn to_tree(&self, leaf_value: &impl Fn(usize) -> f64) -> Tree {
        fn add(region: &Region, tree: &mut Tree, leaf_value: &impl Fn(usize) -> f64) -> Child {
            match region {
                Region::Fit(fit) => add_leaf(tree, Leaf { value: leaf_value(*fit), cover: 1.0 }),
                Region::Split(region) => {
                    add_split(tree, region.split.clone(), |tree, side| add(&region.sides[side], tree, leaf_value))
                }
            }
        }
        let mut tree = Tree { splits: Vec::new(), leaves: Vec::new() };
        add(self, &mut tree, leaf_value);
        tree
    }

    /// Returns a tree that equals `tree` times a weight, which `weights` gives for the rows of each fit.
    pub(super) fn confine(&self, weights: &[f64], tree: Tree) -> Tree {
        if self.only_weight(weights) == Some(1.0) {
            return tree;
        }
        let confiner = Confiner {
            weights,
            source: &tree,
            source_cover: tree.leaves.iter().map(|leaf| leaf.cover).sum(),
            copies: self.count_copies(weights) as f32,
            usual_factor: USUAL_SIDE_FACTORS[self.nested_usual_sides()],
        };
        let mut confined = Tree { splits: Vec::new(), leaves: Vec::new() };
        confiner.add_region(self, 1.0, &[], &mut confined);
        confined
    }

    /// Returns the weight that every fit in this region has, if they all have the same.
    fn only_weight(&self, weights: &[f64]) -> Option<f64> {
        match self {
            Self::Fit(fit) => Some(weights[*fit]),
            Self::Split(region) => {
                let [left, right] = region.sides.each_ref().map(|side| side.only_weight(weights));
                left.filter(|_| left == right)
            }
        }
    }

    /// Returns the number of copies of a tree that its confined form has.
    fn count_copies(&self, weights: &[f64]) -> usize {
        match (self.only_weight(weights), self) {
            (None, Self::Split(region)) => region.sides.iter().map(|side| side.count_copies(weights)).sum(),
            (weight, _) => usize::from(weight != Some(0.0)),
        }
    }

    fn nested_usual_sides(&self) -> usize {
        let Self::Split(region) = self else { return 0 };
        let [left, right] = region.sides.each_ref().map(Self::nested_usual_sides);
        usize::from(region.usual_side.is_some()) + left.max(right)
    }
}

/// Builds the confined form of one tree.
struct Confiner<'a> {
    weights: &'a [f64],
    source: &'a Tree,
    source_cover: f64,
    /// The number of places in the confined tree that have a copy of the source.
    copies: f32,
    usual_factor: f64,
}

/// A split of a region, and the side of it that a row has taken.
type Turn<'a> = (&'a Split, usize);

impl Confiner<'_> {
    /// Returns a region's cover, in multiples of the source's, and the factor on that of each of its sides.
    fn shares(&self, region: &Region) -> (f64, [f64; 2]) {
        let Region::Split(region) = region else { return (1.0, [1.0; 2]) };
        let (covers, mut factors) = (region.sides.each_ref().map(|side| self.shares(side).0), [1.0; 2]);
        if let Some(usual) = region.usual_side {
            factors[usual] = (self.usual_factor * covers[1 - usual] / covers[usual]).ceil();
        }
        (covers[0] * factors[0] + covers[1] * factors[1], factors)
    }

    /// Adds the nodes for `region`, with `factor` on their covers. `path` is how rows reach the region.
    fn add_region(&self, region: &Region, factor: f64, path: &[Turn], tree: &mut Tree) -> Child {
        let (share, side_factors) = self.shares(region);
        let weight = match (region.only_weight(self.weights), region) {
            (None, Region::Split(region)) => {
                return add_split(tree, region.split.clone(), |tree, side| {
                    let path = [path, &[(&region.split, side)]].concat();
                    self.add_region(&region.sides[side], factor * side_factors[side], &path, tree)
                });
            }
            (weight, _) => weight.unwrap_or_default(),
        };
        let cover = factor * share * self.source_cover;
        if weight == 0.0 {
            return add_leaf(tree, Leaf { value: 0.0, cover });
        }
        let first_leaf = tree.leaves.len();
        let root = self.add_copy(self.source.root(), path, tree);
        let leaves = &mut tree.leaves[first_leaf..];
        // A whole number keeps covers that are counts whole.
        let cover_factor = (cover / leaves.iter().map(|leaf| leaf.cover).sum::<f64>()).round();
        let cover_factor = if cover_factor.is_normal() { cover_factor } else { 1.0 };
        for leaf in leaves {
            *leaf = Leaf { value: weight * leaf.value, cover: cover_factor * leaf.cover };
        }
        root
    }

    /// Copies a subtree of the source, without the branches that no row can reach after `path`.
    fn add_copy(&self, node: Child, path: &[Turn], tree: &mut Tree) -> Child {
        let split = match node.node() {
            Node::Leaf(leaf) => return add_leaf(tree, self.source.leaves[leaf]),
            Node::Split(index) => &self.source.splits[index],
        };
        let children = [split.left, split.right];
        match path.iter().find_map(|&turn| settled_side(split, turn)) {
            Some(side) => self.add_copy(children[side], path, tree),
            None => {
                let copy = Split { gain: split.gain / self.copies, ..split.clone() };
                add_split(tree, copy, |tree, side| self.add_copy(children[side], path, tree))
            }
        }
    }
}

/// Returns the side of `split` that every row goes to, once it has taken an earlier turn. Most turns settle nothing.
fn settled_side(split: &Split, (earlier, side): Turn) -> Option<usize> {
    let (&Decision::Numerical(threshold), &Decision::Numerical(earlier_threshold)) =
        (&split.decision, &earlier.decision)
    else {
        return None;
    };
    let follows = if side == 0 { earlier_threshold <= threshold } else { earlier_threshold >= threshold };
    let has_missing = earlier.missing_left == (side == 0);
    let missing_follows = !has_missing || split.missing_left == earlier.missing_left;
    (split.feature == earlier.feature && follows && missing_follows).then_some(side)
}

pub(super) fn add_leaf(tree: &mut Tree, leaf: Leaf) -> Child {
    tree.leaves.push(leaf);
    Child::leaf(tree.leaves.len() - 1)
}

/// Adds `split`, and then calls `add_side` with 0 and 1 to add its left and its right child.
pub(super) fn add_split(tree: &mut Tree, split: Split, mut add_side: impl FnMut(&mut Tree, usize) -> Child) -> Child {
    let index = tree.splits.len();
    tree.splits.push(split);
    (tree.splits[index].left, tree.splits[index].right) = (add_side(tree, 0), add_side(tree, 1));
    Child::split(index)
}
