//! The kernel for a few rows, which walks each row down eight trees at once.
//!
//! A step is a comparison and an addition, with no branch to mispredict, so the processor overlaps the eight walks.

use gbm_base::data::Rows;

use super::ScoringInputs;
use super::walk_plan::{CategoryTest, NAN_SLOT, WalkNode, WalkPlan};

const TREES_AT_ONCE: usize = 8;
/// The number of rows whose values are read together.
const BATCH_ROWS: usize = 64;

/// Writes the raw scores after the first `layers` layers, row by row, with one for each output.
pub(super) fn score(plan: &WalkPlan, inputs: &ScoringInputs, rows: &Rows, layers: usize, scores: &mut [f64]) {
    let data = &inputs.model.data;
    let (n_outputs, n_slots) = (data.n_outputs(), plan.n_slots());
    let roots = &plan.roots[..layers * n_outputs];
    let mut values = vec![f64::NAN; n_slots * rows.len().min(BATCH_ROWS)];
    for (batch, scores) in scores.chunks_mut(BATCH_ROWS * n_outputs).enumerate() {
        fill_slots(plan, inputs, &rows.block(batch, BATCH_ROWS), &mut values);
        scores.chunks_mut(n_outputs).for_each(|scores| scores.copy_from_slice(&data.base_scores));
        for (first_tree, roots) in (0..).step_by(TREES_AT_ONCE).zip(roots.chunks(TREES_AT_ONCE)) {
            // If fewer than eight trees remain, the last one is repeated and its extra results are ignored.
            let starts = std::array::from_fn(|lane| roots[lane.min(roots.len() - 1)]);
            let first_output = first_tree % n_outputs;
            for (scores, values) in scores.chunks_mut(n_outputs).zip(values.chunks(n_slots)) {
                let mut output = first_output;
                for &leaf in &walk_to_leaves(plan, starts, values)[..roots.len()] {
                    scores[output] += plan.nodes[leaf as usize].number;
                    output = if output + 1 == scores.len() { 0 } else { output + 1 };
                }
            }
        }
    }
}

/// Writes the slots of each row to `values`, row by row. It never writes [`NAN_SLOT`].
fn fill_slots(plan: &WalkPlan, inputs: &ScoringInputs, rows: &Rows, values: &mut [f64]) {
    let (column, mut read) = (&mut [0.0; BATCH_ROWS][..rows.len()], inputs.reader(rows));
    let mut input_in_column = None;
    for (&(input, encoding), &slot) in &plan.slots {
        if input_in_column.replace(input) != Some(input) {
            read(input, column);
        }
        for (values, &value) in values.chunks_mut(plan.n_slots()).zip(&*column) {
            let value = encoding.map_or(value, |encoding| inputs.model.data.encodings[encoding].encode(value));
            values[slot as usize] = value;
            values[slot as usize + 1] = if value.is_nan() { f64::NEG_INFINITY } else { value };
        }
    }
}

/// Walks one row down from the roots in `nodes`, and returns the leaves that it reaches. `values` holds the row's
/// slots.
#[inline(always)]
fn walk_to_leaves(plan: &WalkPlan, mut nodes: [u32; TREES_AT_ONCE], values: &[f64]) -> [u32; TREES_AT_ONCE] {
    loop {
        // `NAN_SLOT` is 0, so this bitwise OR keeps that value only if every node is a leaf.
        let mut slots_read = NAN_SLOT;
        for node in &mut nodes {
            // SAFETY: a walk starts at a root. Both children of a split are nodes of the plan. A leaf's slot holds NaN,
            // so a leaf leads to itself.
            let WalkNode { number, slot, first_child } = *unsafe { plan.nodes.get_unchecked(*node as usize) };
            let goes_first = match values.get(slot as usize) {
                Some(&value) => value <= number,
                None => is_listed(plan, number.to_bits() as usize, values),
            };
            *node = first_child.wrapping_add(u32::from(!goes_first));
            slots_read |= slot;
        }
        if slots_read == NAN_SLOT {
            return nodes;
        }
    }
}

/// Returns whether a row's category is among the codes of one of the plan's category tests.
#[inline(never)]
fn is_listed(plan: &WalkPlan, test: usize, values: &[f64]) -> bool {
    let CategoryTest { slot, codes } = &plan.category_tests[test];
    let code = values[*slot as usize];
    !code.is_nan() && codes.binary_search(&(code as u32)).is_ok()
}
