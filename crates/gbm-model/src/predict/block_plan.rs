//! A model's trees in the layout of the block kernel.
//!
//! The kernel holds a set of rows as a mask, with one bit for each row. A plan numbers the masks that a block needs,
//! and rewrites every split in terms of those numbers. The masks come in this order:
//!
//! 1. The empty mask.
//! 2. Room for the unions that one tree's categorical splits test.
//! 3. A spare mask, which collects the rows of the categories that no split lists.
//! 4. For each feature, a mask for each distinct threshold, for missing values, and for each listed category.

use std::collections::BTreeMap;

use gbm_base::binner::Binner;

use crate::model::{Child, Decision, ModelData, Node, Split, Tree};

/// The block kernel's work grows with the number of leaves, and a walk's with the depth. With more leaves than this in
/// a tree, the walk kernel is faster.
const MAX_LEAVES: usize = 4096;

/// The number of the empty mask.
const EMPTY_MASK: u32 = 0;

#[derive(Debug)]
pub(super) struct BlockPlan {
    /// The features that some split uses, in ascending order.
    pub features: Vec<FeatureMasks>,
    /// The trees of each output.
    pub trees: Vec<Vec<TreePlan>>,
    pub n_masks: usize,
    /// The number of leaves in the largest tree.
    pub max_leaves: usize,
}

/// The masks that are built from one feature.
#[derive(Debug)]
pub(super) struct FeatureMasks {
    pub feature: usize,
    /// An entry for a numerical feature itself, and one for each encoding that splits use, in ascending order.
    pub threshold_masks: Vec<ThresholdMasks>,
    /// The mask of each category, and then the mask of missing values. Values that no split lists share the spare mask.
    /// The list is empty if no split lists a category.
    pub category_masks: Vec<u32>,
}

/// The consecutive masks of a numerical feature or of one encoding. There is one for the rows at or below each
/// threshold, and then one for the rows with a missing value.
#[derive(Debug)]
pub(super) struct ThresholdMasks {
    pub encoding: Option<usize>,
    /// A binner whose edges are the thresholds.
    pub binner: Binner,
    pub first_mask: usize,
}

#[derive(Debug)]
pub(super) struct TreePlan {
    /// For each categorical split, the masks whose union it tests. Union `i` is written to mask `1 + i`.
    pub unions: Vec<Box<[u32]>>,
    /// One step for each split, with parents before their children.
    pub steps: Vec<Step>,
    /// The leaf values, each at the Gray code of the leaf's position. The length is a power of two, and at least 16.
    pub values: Vec<f64>,
}

/// A split of the leaves `low..high`. Rows that are in either mask go to `low..middle`, and the rest to `middle..high`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub masks: [u32; 2],
    pub low: u16,
    pub middle: u16,
    pub high: u16,
}

/// What the splits on one feature test, with duplicates.
#[derive(Default)]
struct FeatureUsage {
    /// The thresholds on each encoding, or on the feature itself under the key `None`.
    thresholds: BTreeMap<Option<usize>, Vec<f64>>,
    listed_codes: Vec<u32>,
}

impl BlockPlan {
    /// Returns the model's plan, or `None` if the model has no trees or is better served by the walk kernel.
    pub fn build(data: &ModelData) -> Option<Self> {
        let max_leaves = data.trees.iter().map(|tree| tree.leaves.len()).max().filter(|&n| n <= MAX_LEAVES)?;
        let mut usage = BTreeMap::<u32, FeatureUsage>::new();
        for split in data.trees.iter().flat_map(|tree| &tree.splits) {
            let FeatureUsage { thresholds, listed_codes } = usage.entry(split.feature).or_default();
            match (&split.decision, comparison(split)) {
                (Decision::Categorical(codes), _) => listed_codes.extend(codes),
                (_, Some((encoding, threshold))) => thresholds.entry(encoding).or_default().push(threshold),
                _ => {}
            }
        }
        // A tree has fewer than `max_leaves` unions, and they start at mask 1.
        let spare_mask = max_leaves as u32;
        let mut plan = Self { features: Vec::new(), trees: Vec::new(), n_masks: max_leaves + 1, max_leaves };
        for (feature, FeatureUsage { thresholds, listed_codes }) in usage {
            let feature = feature as usize;
            let threshold_masks = thresholds
                .into_iter()
                .map(|(encoding, thresholds)| plan.allocate_masks(encoding, thresholds))
                .collect();
            let categories = data.features[feature].categories.as_ref().filter(|_| !listed_codes.is_empty());
            let mut category_masks = vec![spare_mask; categories.map_or(0, |categories| categories.len() + 1)];
            for code in listed_codes {
                if category_masks[code as usize] == spare_mask {
                    category_masks[code as usize] = plan.n_masks as u32;
                    plan.n_masks += 1;
                }
            }
            plan.features.push(FeatureMasks { feature, threshold_masks, category_masks });
        }
        let plan_output = |output| data.trees_of_output(output).map(|tree| plan.plan_tree(tree)).collect();
        plan.trees = (0..data.n_outputs()).map(plan_output).collect();
        Some(plan)
    }

    /// Allocates a mask for each distinct threshold, and one for missing values.
    fn allocate_masks(&mut self, encoding: Option<usize>, mut thresholds: Vec<f64>) -> ThresholdMasks {
        thresholds.sort_unstable_by(f64::total_cmp);
        thresholds.dedup();
        thresholds.shrink_to_fit();
        let first_mask = self.n_masks;
        self.n_masks += thresholds.len() + 1;
        ThresholdMasks { encoding, binner: Binner::new(thresholds), first_mask }
    }

    fn plan_tree(&self, tree: &Tree) -> TreePlan {
        let mut leaves_below = vec![0; tree.splits.len()];
        let n_leaves = |child: Child, leaves_below: &[u16]| match child.node() {
            Node::Split(index) => leaves_below[index],
            Node::Leaf(_) => 1,
        };
        for (index, split) in tree.splits.iter().enumerate().rev() {
            leaves_below[index] = n_leaves(split.left, &leaves_below) + n_leaves(split.right, &leaves_below);
        }
        let values = vec![0.0; tree.leaves.len().next_power_of_two().max(16)];
        let mut plan = TreePlan { unions: Vec::new(), steps: Vec::with_capacity(tree.splits.len()), values };
        // Each entry is a node and the position of its first leaf.
        let mut pending = vec![(tree.root(), 0_u16)];
        while let Some((child, low)) = pending.pop() {
            match child.node() {
                Node::Leaf(leaf) => {
                    let gray_code = low ^ low >> 1;
                    plan.values[usize::from(gray_code)] = tree.leaves[leaf].value;
                }
                Node::Split(index) => {
                    let (masks, [first, second]) = self.plan_split(&tree.splits[index], &mut plan.unions);
                    let middle = low + n_leaves(first, &leaves_below);
                    plan.steps.push(Step { masks, low, middle, high: low + leaves_below[index] });
                    pending.extend([(first, low), (second, middle)]);
                }
            }
        }
        plan
    }

    /// Returns the masks that a split tests, and its children. The rows in those masks go to the first child.
    /// A categorical split also adds its union to `unions`.
    fn plan_split(&self, split: &Split, unions: &mut Vec<Box<[u32]>>) -> ([u32; 2], [Child; 2]) {
        let feature = &self.features[self.features.partition_point(|masks| masks.feature < split.feature as usize)];
        let Some((encoding, threshold)) = comparison(split) else {
            let codes = if let Decision::Categorical(codes) = &split.decision { &codes[..] } else { &[] };
            unions.push(codes.iter().map(|&code| feature.category_masks[code as usize]).collect());
            let children = if split.missing_left { [split.right, split.left] } else { [split.left, split.right] };
            return ([unions.len() as u32, EMPTY_MASK], children);
        };
        let masks =
            &feature.threshold_masks[feature.threshold_masks.partition_point(|masks| masks.encoding < encoding)];
        let thresholds = masks.binner.edges();
        let threshold_mask = masks.first_mask + thresholds.partition_point(|&other| other < threshold);
        let missing_mask = if split.missing_left { (masks.first_mask + thresholds.len()) as u32 } else { EMPTY_MASK };
        ([threshold_mask as u32, missing_mask], [split.left, split.right])
    }
}

/// Returns the encoding, if any, and the threshold of a split that compares numbers. A categorical split gives `None`.
fn comparison(split: &Split) -> Option<(Option<usize>, f64)> {
    match split.decision {
        Decision::Numerical(threshold) => Some((None, threshold)),
        Decision::Derived { encoding, threshold } => Some((Some(encoding as usize), threshold)),
        Decision::Categorical(_) => None,
    }
}
