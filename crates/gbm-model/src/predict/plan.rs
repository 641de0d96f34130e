//! A model's trees, arranged for the block kernel.
//!
//! The kernel holds a set of rows as a mask with a bit for each. A plan numbers the masks that a block
//! needs, one for each distinct threshold and each category, and rewrites every split in terms of them.

use std::collections::BTreeMap;

use gbm_base::binner::Binner;

use crate::model::{Child, Decision, ModelData, Node, Split, Tree};

/// The kernel's work grows with the leaves and a walk's with the depth, so past this a walk is faster.
const MAX_LEAVES: usize = 4096;

/// The number of the mask with no rows.
pub(super) const NO_ROWS: u32 = 0;

#[derive(Debug)]
pub struct Plan {
    pub(super) features: Vec<FeatureMasks>,
    /// For each output.
    pub(super) trees: Vec<Vec<TreePlan>>,
    pub(super) masks: usize,
    pub(super) most_leaves: usize,
}

/// The masks made from one feature.
#[derive(Debug)]
pub(super) struct FeatureMasks {
    pub feature: usize,
    pub ladders: Vec<Ladder>,
    /// For each category and then for missing values, its mask. Those that no split lists share a spare one.
    pub category_masks: Vec<u32>,
}

/// The masks of a feature's number, or of one of its encodings: at most each threshold in turn, then missing.
#[derive(Debug)]
pub(super) struct Ladder {
    pub encoding: Option<usize>,
    /// Its edges are the thresholds.
    pub binner: Binner,
    pub first_mask: usize,
}

#[derive(Debug)]
pub(super) struct TreePlan {
    /// For each category split, the masks whose union it tests. Union `i` goes to mask `1 + i`.
    pub unions: Vec<Box<[u32]>>,
    /// Parents first.
    pub steps: Vec<Step>,
    /// The leaf values, each at the Gray code of its place in the tree's order of leaves. There are at least 16.
    pub values: Vec<f64>,
}

/// A split of the leaves `low..high`: rows in either mask stay below `middle`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub masks: [u32; 2],
    pub low: u16,
    pub middle: u16,
    pub high: u16,
}

impl Plan {
    /// `None` for a model that is better walked.
    pub fn new(data: &ModelData) -> Option<Self> {
        let most_leaves = data.trees.iter().map(|tree| tree.leaves.len()).max().filter(|&n| n <= MAX_LEAVES)?;
        let mut used = BTreeMap::<u32, (BTreeMap<Option<usize>, Vec<f64>>, Vec<u32>)>::new();
        for split in data.trees.iter().flat_map(|tree| &tree.splits) {
            let (thresholds, listed) = used.entry(split.feature).or_default();
            match (&split.test, ordered(split)) {
                (Decision::Categorical(codes), _) => listed.extend(codes),
                (_, Some((encoding, at_most))) => thresholds.entry(encoding).or_default().push(at_most),
                _ => {}
            }
        }
        // After the empty mask come a tree's unions, then the spare.
        let spare = most_leaves as u32;
        let mut plan = Self { features: Vec::new(), trees: Vec::new(), masks: most_leaves + 1, most_leaves };
        for (feature, (thresholds, listed)) in used {
            let feature = feature as usize;
            let ladders = thresholds.into_iter().map(|(encoding, at)| plan.ladder(encoding, at)).collect();
            let categories = data.features[feature].categories.as_ref().filter(|_| !listed.is_empty());
            let mut category_masks = vec![spare; categories.map_or(0, |categories| categories.len() + 1)];
            for code in listed {
                if category_masks[code as usize] == spare {
                    category_masks[code as usize] = plan.masks as u32;
                    plan.masks += 1;
                }
            }
            plan.features.push(FeatureMasks { feature, ladders, category_masks });
        }
        let of_output =
            |output| data.trees.iter().skip(output).step_by(data.outputs()).map(|tree| plan.tree(tree)).collect();
        plan.trees = (0..data.outputs()).map(of_output).collect();
        Some(plan)
    }

    fn ladder(&mut self, encoding: Option<usize>, mut thresholds: Vec<f64>) -> Ladder {
        thresholds.sort_unstable_by(f64::total_cmp);
        thresholds.dedup();
        thresholds.shrink_to_fit();
        let first_mask = self.masks;
        self.masks += thresholds.len() + 1;
        Ladder { encoding, binner: Binner::new(thresholds), first_mask }
    }

    fn tree(&self, tree: &Tree) -> TreePlan {
        let mut sizes = vec![0; tree.splits.len()];
        let size = |child: Child, sizes: &[u16]| match child.node() {
            Node::Split(index) => sizes[index],
            Node::Leaf(_) => 1,
        };
        for (index, split) in tree.splits.iter().enumerate().rev() {
            sizes[index] = size(split.left, &sizes) + size(split.right, &sizes);
        }
        let values = vec![0.0; tree.leaves.len().next_power_of_two().max(16)];
        let mut plan = TreePlan { unions: Vec::new(), steps: Vec::with_capacity(sizes.len()), values };
        let mut pending = vec![(tree.root(), 0_u16)];
        while let Some((child, low)) = pending.pop() {
            match child.node() {
                Node::Leaf(leaf) => plan.values[usize::from(low ^ low >> 1)] = tree.leaves[leaf].value,
                Node::Split(index) => {
                    let (masks, [first, second]) = self.test(&tree.splits[index], &mut plan.unions);
                    let middle = low + size(first, &sizes);
                    plan.steps.push(Step { masks, low, middle, high: low + sizes[index] });
                    pending.extend([(first, low), (second, middle)]);
                }
            }
        }
        plan
    }

    /// The masks that a split tests, and its children: first the one that the rows in those masks go to.
    fn test(&self, split: &Split, unions: &mut Vec<Box<[u32]>>) -> ([u32; 2], [Child; 2]) {
        let masks = &self.features[self.features.partition_point(|f| f.feature < split.feature as usize)];
        let Some((encoding, at_most)) = ordered(split) else {
            let codes = if let Decision::Categorical(codes) = &split.test { &codes[..] } else { &[] };
            unions.push(codes.iter().map(|&code| masks.category_masks[code as usize]).collect());
            let children = if split.missing_left { [split.right, split.left] } else { [split.left, split.right] };
            return ([unions.len() as u32, NO_ROWS], children);
        };
        let ladder = &masks.ladders[masks.ladders.partition_point(|ladder| ladder.encoding < encoding)];
        let thresholds = ladder.binner.edges();
        let rung = ladder.first_mask + thresholds.partition_point(|&threshold| threshold < at_most);
        let missing = if split.missing_left { (ladder.first_mask + thresholds.len()) as u32 } else { NO_ROWS };
        ([rung as u32, missing], [split.left, split.right])
    }
}

/// The encoding, if any, and the threshold of a split that compares.
fn ordered(split: &Split) -> Option<(Option<usize>, f64)> {
    match split.test {
        Decision::Numerical(at_most) => Some((None, at_most)),
        Decision::Derived { encoding, at_most } => Some((Some(encoding as usize), at_most)),
        Decision::Categorical(_) => None,
    }
}
