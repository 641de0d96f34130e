//! Draws the sample of validation rows that intervals are calibrated on.

use gbm_base::Result;
use gbm_base::numeric::Merge;
use gbm_shard::requests::validation_sample::{SampleValidationRows, ValidationSample};
use gbm_shard::{RowShuffle, RunId};

use crate::context::FitContext;

/// The sample aims for this many rows times columns, but for no fewer than `MIN_ROWS` and no more than `MAX_ROWS`.
const MAX_CELLS: usize = 4_000_000;
const MIN_ROWS: usize = 4_000;
const MAX_ROWS: usize = 40_000;
const SEED: u64 = 1 << 60;

/// Returns a sample of the validation rows of `runs`, with their predictions. Returns `None` if it would be empty.
///
/// `total_rows` is the number of validation rows in all the runs together.
pub(crate) fn sample_validation_rows(
    context: &FitContext,
    runs: impl Iterator<Item = RunId>,
    total_rows: usize,
) -> Result<Option<ValidationSample>> {
    let dataset = context.dataset;
    let sample_rows = (MAX_CELLS / dataset.mapper.columns.len().max(1)).clamp(MIN_ROWS, MAX_ROWS);
    // A row that is counted many times is sampled only once.
    let fraction = (sample_rows as f64 / total_rows.min(context.counts.len()) as f64).min(1.0);
    let predictions_per_row = dataset.task.predictions_per_row();
    let shuffle = RowShuffle { seed: SEED, together: context.plan.together };
    let samples =
        runs.map(|run| dataset.shard.ask(&SampleValidationRows { run, predictions_per_row, fraction, shuffle }));
    Ok(Merge::merge_all(samples.collect::<Result<Vec<_>>>()?).filter(|sample| !sample.target.is_empty()))
}
