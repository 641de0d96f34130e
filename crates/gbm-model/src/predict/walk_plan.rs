//! A model's trees in the layout of the walk kernel: one array of nodes, in which a split's two children are adjacent.
//!
//! The kernel copies each row's values into numbered slots, so that every numerical split is the one comparison
//! `values[slot] <= number`.

use std::collections::BTreeMap;

use crate::model::{Decision, ModelData, Node, Split};

/// The slot that holds NaN on every row. Only leaves read it.
pub(super) const NAN_SLOT: u32 = 0;
/// A slot number that is out of bounds, which marks a categorical split.
const CATEGORICAL_SLOT: u32 = u32::MAX;

/// A row moves to the node `first_child` if the value in `slot` is at most `number`, and otherwise to the next node.
///
/// A leaf reads NaN, so its comparison fails. Its `first_child` is the node before itself, so the row stays at the
/// leaf.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct WalkNode {
    /// A split's threshold, or a leaf's value. In a categorical split, its bits are an index into
    /// [`WalkPlan::category_tests`].
    pub number: f64,
    pub slot: u32,
    pub first_child: u32,
}

/// The test of a categorical split.
#[derive(Debug)]
pub(super) struct CategoryTest {
    /// The slot that holds the row's code.
    pub slot: u32,
    /// The codes that go to the first child, in ascending order.
    pub codes: Box<[u32]>,
}

#[derive(Debug, Default)]
pub(super) struct WalkPlan {
    pub nodes: Vec<WalkNode>,
    /// The root node of each tree.
    pub roots: Vec<u32>,
    /// Maps an input, and the encoding to apply to it if any, to the first of its two slots. The first slot holds a
    /// missing value as NaN, which goes right. The second holds it as minus infinity, which goes left.
    pub slots: BTreeMap<(usize, Option<usize>), u32>,
    pub category_tests: Vec<CategoryTest>,
}

impl WalkPlan {
    pub fn build(data: &ModelData) -> Self {
        let mut plan = Self::default();
        plan.nodes.reserve_exact(data.trees.iter().map(|tree| 2 * tree.leaves.len() - 1).sum());
        // The nodes of the current tree, in breadth-first order.
        let mut queue = Vec::new();
        for tree in &data.trees {
            let root = plan.nodes.len() as u32;
            plan.roots.push(root);
            queue.clear();
            queue.push(tree.root());
            for position in 0..2 * tree.leaves.len() - 1 {
                let node = match queue[position].node() {
                    Node::Leaf(leaf) => WalkNode {
                        number: tree.leaves[leaf].value,
                        slot: NAN_SLOT,
                        first_child: (root + position as u32).wrapping_sub(1),
                    },
                    Node::Split(index) => {
                        let (split, first_child) = (&tree.splits[index], root + queue.len() as u32);
                        let listed_go_right = split.missing_left && matches!(split.decision, Decision::Categorical(_));
                        queue.extend(if listed_go_right {
                            [split.right, split.left]
                        } else {
                            [split.left, split.right]
                        });
                        plan.split_node(data, split, first_child)
                    }
                };
                plan.nodes.push(node);
            }
        }
        plan
    }

    /// Returns the number of slots on each row.
    #[inline]
    pub fn n_slots(&self) -> usize {
        1 + 2 * self.slots.len()
    }

    /// Returns the node of a split, and allocates the slots and the category test that it needs.
    fn split_node(&mut self, data: &ModelData, split: &Split, first_child: u32) -> WalkNode {
        let next_free_slot = self.n_slots() as u32;
        let mut slot_of = |encoding| *self.slots.entry((data.input_index(split), encoding)).or_insert(next_free_slot);
        let (number, slot) = match &split.decision {
            &Decision::Numerical(threshold) => (threshold, slot_of(None) + u32::from(split.missing_left)),
            &Decision::Derived { encoding, threshold } => {
                (threshold, slot_of(Some(encoding as usize)) + u32::from(split.missing_left))
            }
            Decision::Categorical(codes) => {
                self.category_tests.push(CategoryTest { slot: slot_of(None), codes: codes.clone() });
                (f64::from_bits(self.category_tests.len() as u64 - 1), CATEGORICAL_SLOT)
            }
        };
        WalkNode { number, slot, first_child }
    }
}
