//! Raw scores for rows of features.
//!
//! A score is the starting score plus each tree's leaf, added in the order of the trees. The kernel for a few
//! rows and the one for blocks both do exactly that, so a row's score does not depend on its batch.

mod block;
mod expectation;
mod frame;
mod inputs;
mod lanes;
mod leaves;
mod mask;
mod model;
mod plan;
mod records;
mod request;
mod unusual;

pub use frame::Frame;
use gbm_base::data::Rows;
use gbm_base::numeric::{crowd, tasks};
pub use inputs::Inputs;
pub use model::Model;
pub use records::{Records, Slot};
pub use request::{chosen_output, default_label, offsets, predict_values, predictions, prefix, raw_scores};

/// Fewer rows than this are walked: a block costs the same however empty it is.
const MIN_FOR_BLOCKS: usize = 16;
/// The most rows of one task, and the fewest pairs of a row and a tree that are worth waking a thread for.
const TASK_ROWS: usize = 32 * mask::ROWS;
const MIN_WORK: usize = 100_000;

/// The scores after the first `layers` layers: for each of `rows`, one for each output.
pub fn scores(inputs: &Inputs, rows: &Rows, layers: usize) -> Vec<f64> {
    let model = inputs.model;
    let outputs = model.data.outputs();
    let mut scores = vec![0.0; rows.len() * outputs];
    let plan = (rows.len() >= MIN_FOR_BLOCKS).then(|| model.plan());
    let task = |rows: &Rows, scores: &mut [f64]| match plan.flatten() {
        Some(plan) => block::score(plan, inputs, rows, layers, scores),
        None => model.lanes().score(inputs, rows, layers, scores),
    };
    let fewest = MIN_WORK.div_ceil((layers * outputs).max(1));
    let size = (rows.len() / (8 * tasks::threads())).max(fewest).next_multiple_of(mask::ROWS).min(TASK_ROWS);
    if rows.len() < 2 * size {
        task(rows, &mut scores);
    } else {
        let tasks = scores.chunks_mut(size * outputs).enumerate();
        crowd::share(rows.len(), tasks, |(index, scores)| task(&rows.block(index, size), scores));
    }
    scores
}

/// Follows each row down each tree: the plain twin of both kernels.
pub fn walk(inputs: &Inputs, rows: &Rows, layers: usize, scores: &mut [f64]) {
    let data = &inputs.model.data;
    let (outputs, size) = (data.outputs(), rows.len().clamp(1, 64));
    let mut values = vec![0.0; data.inputs() * size];
    for (index, scores) in scores.chunks_mut(size * outputs).enumerate() {
        let rows = rows.block(index, size);
        let mut read = inputs.reader(&rows);
        values.chunks_mut(size).enumerate().for_each(|(input, values)| read(input, &mut values[..rows.len()]));
        scores.chunks_mut(outputs).for_each(|scores| scores.copy_from_slice(&data.base));
        for (index, tree) in data.trees[..layers * outputs].iter().enumerate() {
            for row in 0..rows.len() {
                let leaf = tree.leaf_of(|split| values[data.input_of(split) * size + row], &data.encodings);
                scores[row * outputs + index % outputs] += tree.leaves[leaf].value;
            }
        }
    }
}
