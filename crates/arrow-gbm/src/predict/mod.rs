//! Raw scores for rows of features.
//!
//! A score is the starting score plus each tree's leaf, added in the order of the trees. The plain walk
//! and the block kernel both do exactly that, so a row's score does not depend on its batch.

mod block;
mod inputs;
mod leaves;
mod mask;
mod plan;
mod request;

use rayon::prelude::*;

pub(crate) use inputs::{Frame, Inputs};
pub(crate) use plan::Plan;
pub(crate) use request::{chosen_output, offsets, predictions, prefix, raw_scores};

use crate::column::Rows;
use crate::sample::Sample;

/// Fewer rows than this are walked: a block costs the same however empty it is.
const FEWEST_FOR_BLOCKS: usize = 4;
/// The rows of one parallel task. Engines run smaller batches side by side themselves.
const TASK_ROWS: usize = 32 * mask::ROWS;

/// The scores after the first `layers` layers: for each of `rows`, one for each output.
pub(crate) fn scores(inputs: &Inputs, rows: &Rows, layers: usize) -> Vec<f64> {
    let model = inputs.model;
    let outputs = model.parts.outputs();
    let mut scores = vec![0.0; rows.len() * outputs];
    let plan = (rows.len() >= FEWEST_FOR_BLOCKS).then(|| model.plan.get_or_init(|| Plan::new(&model.parts)));
    let task = |rows: &Rows, scores: &mut [f64]| match plan.and_then(Option::as_ref) {
        Some(plan) => block::score(plan, inputs, rows, layers, scores),
        None => walk(inputs, rows, layers, scores),
    };
    if rows.len() <= TASK_ROWS {
        task(rows, &mut scores);
    } else {
        let tasks = scores.par_chunks_mut(TASK_ROWS * outputs).enumerate();
        tasks.for_each(|(index, scores)| task(&rows.block(index, TASK_ROWS), scores));
    }
    scores
}

/// The predictions of all the rounds for each row of a sample, with its offset.
pub(crate) fn of_sample(inputs: &Inputs, sample: &Sample) -> Vec<f64> {
    let parts = &inputs.model.parts;
    let mut scores = scores(inputs, &sample.rows(), parts.layers());
    scores.iter_mut().enumerate().for_each(|(index, score)| *score += sample.offset_of(index / parts.outputs()));
    predictions(parts, &scores)
}

/// Follows each row down each tree.
pub(crate) fn walk(inputs: &Inputs, rows: &Rows, layers: usize, scores: &mut [f64]) {
    let parts = &inputs.model.parts;
    let (outputs, size) = (parts.outputs(), rows.len().clamp(1, 64));
    let mut values = vec![0.0; parts.features.len() * size];
    for (index, scores) in scores.chunks_mut(size * outputs).enumerate() {
        let rows = rows.block(index, size);
        for (feature, values) in values.chunks_mut(size).enumerate() {
            inputs.fill(feature, &rows, &mut values[..rows.len()]);
        }
        scores.chunks_mut(outputs).for_each(|scores| scores.copy_from_slice(&parts.base));
        for (index, tree) in parts.trees[..layers * outputs].iter().enumerate() {
            for row in 0..rows.len() {
                let leaf = tree.leaf_of(|feature| values[feature * size + row], &parts.encodings);
                scores[row * outputs + index % outputs] += tree.leaves[leaf].value;
            }
        }
    }
}
