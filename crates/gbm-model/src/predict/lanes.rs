//! Scores a few rows by walking eight trees at a time.
//!
//! A step is a comparison and an addition, with no branch to mispredict, so the processor overlaps the eight walks.

use std::collections::BTreeMap;

use gbm_base::data::Rows;

use super::Inputs;
use crate::model;
use crate::model::{Decision, ModelData};

const LANES: usize = 8;
/// The rows whose values are read together.
const ROWS: usize = 64;
/// The slot that holds NaN on every row, and the one that marks a category split.
const NAN: u32 = 0;
const LISTED: u32 = u32::MAX;

/// A row goes on to the node `first` if the value in `slot` is at most `number`, and otherwise to the one after that.
///
/// A leaf's number is its value. It reads NaN, and lies just after its own `first`, so a row stays there.
#[derive(Clone, Copy, Debug, Default)]
struct Node {
    /// In a category split, its bits are a place in [`Lanes::lists`].
    number: f64,
    slot: u32,
    first: u32,
}

/// A model's trees, arranged for walking.
#[derive(Debug, Default)]
pub(super) struct Lanes {
    nodes: Vec<Node>,
    roots: Vec<u32>,
    /// The first of two slots for each input and encoding. In the second, a missing value is below every threshold.
    slots: BTreeMap<(usize, Option<usize>), u32>,
    /// For each category split: its slot, and the codes that go to its first child.
    lists: Vec<(u32, Box<[u32]>)>,
}

impl Lanes {
    pub fn new(data: &ModelData) -> Self {
        let mut lanes = Self::default();
        lanes.nodes.reserve_exact(data.trees.iter().map(|tree| 2 * tree.leaves.len() - 1).sum());
        let mut children = Vec::new();
        for tree in &data.trees {
            let root = lanes.nodes.len() as u32;
            lanes.roots.push(root);
            children.clear();
            children.push(tree.root());
            for place in 0..2 * tree.leaves.len() - 1 {
                let node = match children[place].node() {
                    model::Node::Leaf(leaf) => Node {
                        number: tree.leaves[leaf].value,
                        slot: NAN,
                        first: (root + place as u32).wrapping_sub(1),
                    },
                    model::Node::Split(index) => {
                        let (split, first) = (&tree.splits[index], root + children.len() as u32);
                        let is_swapped = split.missing_left && matches!(split.test, Decision::Categorical(_));
                        children.extend(if is_swapped { [split.right, split.left] } else { [split.left, split.right] });
                        Node { first, ..lanes.test(data, split) }
                    }
                };
                lanes.nodes.push(node);
            }
        }
        lanes
    }

    fn test(&mut self, data: &ModelData, split: &model::Split) -> Node {
        let mut slot_of = |encoding| {
            let free = 1 + 2 * self.slots.len() as u32;
            *self.slots.entry((data.input_of(split), encoding)).or_insert(free)
        };
        let (number, slot) = match &split.test {
            &Decision::Numerical(at_most) => (at_most, slot_of(None) + u32::from(split.missing_left)),
            &Decision::Derived { encoding, at_most } => {
                (at_most, slot_of(Some(encoding as usize)) + u32::from(split.missing_left))
            }
            Decision::Categorical(codes) => {
                let list = (slot_of(None), codes.clone());
                self.lists.push(list);
                (f64::from_bits(self.lists.len() as u64 - 1), LISTED)
            }
        };
        Node { number, slot, first: 0 }
    }

    /// Writes, for each of `rows`, the score of each output after `layers` layers.
    pub fn score(&self, inputs: &Inputs, rows: &Rows, layers: usize, scores: &mut [f64]) {
        let (data, width) = (&inputs.model.data, 1 + 2 * self.slots.len());
        let (roots, mut values) =
            (&self.roots[..layers * data.outputs()], vec![f64::NAN; width * rows.len().min(ROWS)]);
        for (index, scores) in scores.chunks_mut(ROWS * data.outputs()).enumerate() {
            self.read(inputs, &rows.block(index, ROWS), &mut values);
            scores.chunks_mut(data.outputs()).for_each(|scores| scores.copy_from_slice(&data.base));
            for (first, roots) in (0..).step_by(LANES).zip(roots.chunks(LANES)) {
                let starts = std::array::from_fn(|lane| roots[lane.min(roots.len() - 1)]);
                let first_output = first % data.outputs();
                for (scores, values) in scores.chunks_mut(data.outputs()).zip(values.chunks(width)) {
                    let mut output = first_output;
                    for &leaf in &self.leaves(starts, values)[..roots.len()] {
                        scores[output] += self.nodes[leaf as usize].number;
                        output = if output + 1 == scores.len() { 0 } else { output + 1 };
                    }
                }
            }
        }
    }

    /// Fills the slots of each row in turn.
    fn read(&self, inputs: &Inputs, rows: &Rows, values: &mut [f64]) {
        let (column, mut read) = (&mut [0.0; ROWS][..rows.len()], inputs.reader(rows));
        let mut last = None;
        for (&(input, encoding), &slot) in &self.slots {
            if last.replace(input) != Some(input) {
                read(input, column);
            }
            for (values, &value) in values.chunks_mut(1 + 2 * self.slots.len()).zip(&*column) {
                let value = encoding.map_or(value, |encoding| inputs.model.data.encodings[encoding].get(value));
                values[slot as usize] = value;
                values[slot as usize + 1] = if value.is_nan() { f64::NEG_INFINITY } else { value };
            }
        }
    }

    #[inline(always)]
    fn leaves(&self, mut places: [u32; LANES], values: &[f64]) -> [u32; LANES] {
        loop {
            let mut slots = NAN;
            for place in &mut places {
                // SAFETY: a walk starts at a root. A split's two children are nodes, and a leaf, whose slot holds NaN, leads
                // to itself.
                let Node { number, slot, first } = *unsafe { self.nodes.get_unchecked(*place as usize) };
                let goes_first = match values.get(slot as usize) {
                    Some(&value) => value <= number,
                    None => self.is_listed(number.to_bits() as usize, values),
                };
                *place = first.wrapping_add(u32::from(!goes_first));
                slots |= slot;
            }
            if slots == NAN {
                return places;
            }
        }
    }

    #[inline(never)]
    fn is_listed(&self, list: usize, values: &[f64]) -> bool {
        let (slot, codes) = &self.lists[list];
        let code = values[*slot as usize];
        !code.is_nan() && codes.binary_search(&(code as u32)).is_ok()
    }
}
