//! Adds what the members of a hybrid model that are not trees contribute to scores and to explanations.

use gbm_base::data::Rows;
use gbm_members::Blend;

use super::ScoringInputs;

/// Calls `visit` with each blend, the rows that it applies to, and the positions of those among `rows`.
fn for_each_blend(inputs: &ScoringInputs, rows: &Rows, mut visit: impl FnMut(&Blend, &Rows, &[usize])) {
    for gated in &inputs.model.data.blends {
        let gates = inputs.leaf_values(&gated.gate, rows);
        let positions: Vec<usize> = (0..rows.len()).filter(|&position| gates[position] != 0.0).collect();
        for positions in positions.chunks(Blend::BLOCK_ROWS) {
            let open_rows: Vec<u32> = positions.iter().map(|&position| rows.get(position) as u32).collect();
            visit(&gated.blend, &Rows::Indices(&open_rows), positions);
        }
    }
}

/// `scores` has each row's raw score for each output.
pub(super) fn add_blend_scores(inputs: &ScoringInputs, rows: &Rows, scores: &mut [f64]) {
    let n_outputs = inputs.model.data.n_outputs();
    for_each_blend(inputs, rows, |blend, rows, positions| {
        let changes = blend.predict(rows.len(), |feature, values| inputs.fill(feature, rows, values));
        for (position, changes) in positions.iter().zip(changes.chunks(n_outputs)) {
            scores[position * n_outputs..].iter_mut().zip(changes).for_each(|(score, change)| *score += change);
        }
    });
}

/// Adds estimates of the blends' Shapley values for one output. `baselines` has an entry for each row, and
/// `contributions` has one for each feature of each row.
pub fn add_blend_contributions(
    inputs: &ScoringInputs,
    output: usize,
    rows: &Rows,
    baselines: &mut [f64],
    contributions: &mut [f64],
) {
    let n_features = inputs.model.data.features.len();
    for_each_blend(inputs, rows, |blend, rows, positions| {
        let (baseline, by_row) =
            blend.explain(output, rows.len(), |feature, values| inputs.fill(feature, rows, values));
        let features = blend.inputs.features();
        for (&position, values) in positions.iter().zip(by_row) {
            baselines[position] += baseline;
            for ((feature, _), value) in features.iter().zip(values) {
                contributions[position * n_features + feature] += value;
            }
        }
    });
}
