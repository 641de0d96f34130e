//! Adds up a model's trees on some rows. It chooses the kernel, and divides the rows among threads.

use gbm_base::data::Rows;
use gbm_base::numeric::{scalar_calls, tasks};

use super::blends::add_blend_scores;
use super::mask::BLOCK_ROWS;
use super::{ScoringInputs, block_kernel, walk_kernel};

/// The block kernel takes as long on a nearly empty block as on a full one, so fewer rows than this are walked.
const MIN_ROWS_FOR_BLOCKS: usize = 16;
const MAX_TASK_ROWS: usize = 32 * BLOCK_ROWS;
/// A task is worth waking a thread for if its rows times its trees come to at least this.
const MIN_TASK_WORK: usize = 100_000;
/// A blend takes about as long as this many trees.
const WORK_OF_BLEND: usize = 10_000;
const TASKS_PER_THREAD: usize = 8;

/// Returns the raw scores after the first `layers` layers, row by row, with one for each output. No offset is added.
pub fn score_rows(inputs: &ScoringInputs, rows: &Rows, layers: usize) -> Vec<f64> {
    let model = inputs.model;
    let n_outputs = model.data.n_outputs();
    let mut scores = vec![0.0; rows.len() * n_outputs];
    let block_plan = if rows.len() >= MIN_ROWS_FOR_BLOCKS { model.block_plan() } else { None };
    let score_task = |rows: &Rows, scores: &mut [f64]| {
        match block_plan {
            Some(plan) => block_kernel::score(plan, inputs, rows, layers, scores),
            None => walk_kernel::score(model.walk_plan(), inputs, rows, layers, scores),
        }
        add_blend_scores(inputs, rows, scores);
    };
    let row_work = layers * n_outputs + WORK_OF_BLEND * model.data.blends.len();
    let min_task_rows = MIN_TASK_WORK.div_ceil(row_work.max(1));
    let even_task_rows = rows.len() / (TASKS_PER_THREAD * tasks::available_threads());
    let task_rows = even_task_rows.max(min_task_rows).next_multiple_of(BLOCK_ROWS).min(MAX_TASK_ROWS);
    if rows.len() < 2 * task_rows {
        score_task(rows, &mut scores);
    } else {
        let tasks = scores.chunks_mut(task_rows * n_outputs).enumerate();
        scalar_calls::run_tasks(rows.len(), tasks, |(index, scores)| score_task(&rows.block(index, task_rows), scores));
    }
    scores
}

/// Writes the same scores as [`score_rows`], by following each row down each tree. Tests compare both kernels with it.
pub fn score_rows_naively(inputs: &ScoringInputs, rows: &Rows, layers: usize, scores: &mut [f64]) {
    let data = &inputs.model.data;
    let (n_outputs, batch_rows) = (data.n_outputs(), rows.len().clamp(1, 64));
    let mut values = vec![0.0; data.n_inputs() * batch_rows];
    for (batch, scores) in scores.chunks_mut(batch_rows * n_outputs).enumerate() {
        let rows = rows.block(batch, batch_rows);
        let mut read = inputs.reader(&rows);
        values.chunks_mut(batch_rows).enumerate().for_each(|(input, values)| read(input, &mut values[..rows.len()]));
        scores.chunks_mut(n_outputs).for_each(|scores| scores.copy_from_slice(&data.base_scores));
        for (index, tree) in data.trees[..layers * n_outputs].iter().enumerate() {
            for row in 0..rows.len() {
                let leaf = tree.find_leaf(|split| values[data.input_index(split) * batch_rows + row], &data.encodings);
                scores[row * n_outputs + index % n_outputs] += tree.leaves[leaf].value;
            }
        }
    }
    add_blend_scores(inputs, rows, scores);
}
