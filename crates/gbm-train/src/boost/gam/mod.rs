//! GAM initialisation: fits a generalised additive model (GAM) of all the features, for boosting to start from.
//!
//! Trees need many rows to follow a smooth slope, and a ridge regression needs few. The regression reads only the
//! root's histogram. Each feature's effect is constant within a bin, so it is stored as an ordinary tree.
//!
//! | Module | Job |
//! |---|---|
//! | `basis` | The curves that one feature's effect is a weighted sum of |
//! | `regression` | The loss and its derivatives, as functions of the curves' coefficients |
//! | `prior` | The ridge penalties, learned by empirical Bayes |
//! | `solver` | Minimise the penalised loss by L-BFGS |

mod basis;
mod prior;
mod regression;
mod solver;

use gbm_base::{ErrorKind, Result};
use gbm_model::model::ObjectiveKind;
use gbm_shard::Role;
use gbm_tree::binning::FeatureBins;
use gbm_tree::loss::LeafStep;
use gbm_tree::tree::{Constraints, StepFunction, StepTree};

use self::regression::{INTERCEPT, Regression};
use self::solver::Solution;
use super::scores::Scores;
use crate::input::BinnedDataset;

/// A split in an effect's tree must gain this fraction of what a split gains by chance. Finer splits would only make
/// prediction slower.
const MIN_GAIN_FRACTION: f64 = 0.05;

/// One column's effect. It has a tree for each output.
pub(super) type GamRound = Vec<StepTree>;

/// Fits a GAM to the training rows, and returns it as rounds of trees. Returns no rounds if the objective does not suit
/// a GAM, or if the GAM does not lower the loss.
///
/// The run must have no tree yet. Its gradients must be up to date, and `starting_loss` must be its training loss.
/// The scores and the gradients are left as they were.
pub(super) fn fit(
    dataset: &BinnedDataset,
    constraints: &Constraints,
    column_bins: &[FeatureBins],
    scores: &mut Scores,
    starting_loss: f64,
) -> Result<Vec<GamRound>> {
    let objective = &dataset.task.objective;
    let lacks_reliable_hessians = scores.objective.leaf_step() == LeafStep::LineSearch
        || matches!(objective, ObjectiveKind::Hinge | ObjectiveKind::LambdaRank | ObjectiveKind::Custom { .. });
    if lacks_reliable_hessians {
        return Ok(Vec::new());
    }
    let Some(mut regression) = Regression::build(dataset, constraints, column_bins, scores)? else {
        return Ok(Vec::new());
    };
    let result = solver::solve(&mut regression, scores, starting_loss);
    // The solver has moved the scores. A blend of no runs sets them back to the starting scores.
    scores.blend(Role::Train, &[], 0.0)?;
    scores.update_gradients()?;
    match result {
        // A step made some row's loss overflow. Trees take bounded steps, so boosting can go on without the GAM.
        Err(error) if error.kind() == ErrorKind::Data => Ok(Vec::new()),
        Err(error) => Err(error),
        Ok(solution) if solution.derivatives.loss >= starting_loss => Ok(Vec::new()),
        Ok(solution) => Ok(to_rounds(&regression, &solution, column_bins, scores.rows)),
    }
}

/// Returns a round of trees for each term, leaving out the terms whose effects are too small to need a split.
fn to_rounds(regression: &Regression, solution: &Solution, column_bins: &[FeatureBins], rows: usize) -> Vec<GamRound> {
    let Solution { coefficients, derivatives } = solution;
    let mut rounds: Vec<GamRound> = Vec::new();
    for term in &regression.terms {
        let to_tree = |(output_coefficients, hessian_sum): (&[f64], &f64)| {
            let mut values = term.effect(output_coefficients);
            // The first round's trees carry the intercepts.
            if rounds.is_empty() {
                values.iter_mut().for_each(|value| *value += output_coefficients[INTERCEPT]);
            }
            StepFunction {
                column: term.column,
                feature_bins: &column_bins[term.column],
                rows: &term.bin_rows,
                values: &values,
                mean_hessian: hessian_sum / rows as f64,
                min_gain: MIN_GAIN_FRACTION * derivatives.dispersion,
            }
            .to_tree()
        };
        let by_output = coefficients.chunks(regression.coefficients_per_output());
        let round: GamRound = by_output.zip(&derivatives.hessian_sums).map(to_tree).collect();
        if round.iter().any(|tree| tree.structure.leaf_count() > 1) {
            rounds.push(round);
        }
    }
    rounds
}
