//! The losses. Given targets and raw scores, a loss computes its value, gradient and hessian on each row. It also
//! chooses the initial score, and the method by which leaves get their values.
//!
//! # Adding a loss
//!
//! 1. Add a line to `objectives!` in `gbm-model`, with the loss's name, link function and valid targets. That
//!    declares a variant of [`ObjectiveKind`].
//! 2. Implement one of two traits.
//!    - `PointwiseLoss` suits a loss of one row's target and one score, if Newton steps work for it. They do if the
//!      hessian stays near 1, or if the score is on a log scale. Only `evaluate` is required. `Gamma`, in
//!      `regression.rs`, is a short example.
//!    - Any other loss implements [`Objective`], which requires `initial_scores` and `evaluate_block`. See `Softmax`
//!      for several scores on each row, and `LambdaRank` for rows that depend on each other.
//!    - A robust loss, whose hessian vanishes for large residuals, is an [`Objective`] with [`LeafStep::LineSearch`].
//!      `formula.rs` shows how to use the general search in `line_search.rs`.
//!
//!    Take `exp` and `ln` from `gbm_base::numeric::math` or `libm`. The methods of `f64` give different bits on
//!    different platforms.
//! 3. Add an arm to [`build_objective`], below.
//! 4. Add the loss to `crates/arrow-gbm/src/tests/losses.rs`, which checks derivatives against finite differences.
//! 5. Give the loss its metrics, its exported form and its documentation, as `docs/internals/extending.md` explains.
//!
//! A loss does not apply row weights, and does not round. [`gradients`] multiplies the derivatives by the weights and
//! rounds them to integers, at scales that [`LossEvaluator`] chooses.
//!
//! A program that only uses the library implements [`Loss`] instead, and changes nothing here.

mod aggregates;
mod classification;
pub mod cox;
mod custom;
mod evaluator;
mod formula;
pub mod gradients;
mod initial_score;
mod line_search;
mod objective;
mod pointwise;
mod projection;
mod ranking;
mod regression;
mod robust;
mod scales;

pub use aggregates::{MomentSums, RowAggregates, TargetAndScore};
pub use custom::Loss;
pub use evaluator::{FixedTotals, HighPrecision, LossEvaluator};
use gbm_model::formula::LossShape;
use gbm_model::model::ObjectiveKind;
pub use objective::{BLOCK_ROWS, LeafStep, LossBlock, Objective};
use pointwise::Pointwise;
pub use projection::Projection;
pub use ranking::RelevanceGain;
pub use scales::{PassScales, Scales, Sizes};

/// Returns the implementation of an objective. `outputs` is the number of scores for each row, `custom` is the loss of
/// [`ObjectiveKind::Custom`], and `gain` matters only for ranking.
pub fn build_objective<'a>(
    kind: &ObjectiveKind,
    outputs: usize,
    custom: Option<&'a dyn Loss>,
    gain: RelevanceGain,
) -> Box<dyn Objective + 'a> {
    match (kind, custom) {
        (_, Some(loss)) => Box::new(Pointwise(loss)),
        (ObjectiveKind::SquaredError | ObjectiveKind::Custom { .. }, _) => Box::new(Pointwise(regression::Squared)),
        (ObjectiveKind::Poisson, _) => Box::new(Pointwise(regression::Poisson)),
        (ObjectiveKind::Gamma, _) => Box::new(Pointwise(regression::Gamma)),
        (&ObjectiveKind::Tweedie { power }, _) => Box::new(Pointwise(regression::Tweedie { power })),
        (ObjectiveKind::AbsoluteError, _) => Box::new(robust::Pinball { levels: vec![0.5], factor: 2.0 }),
        (ObjectiveKind::Quantile { levels }, _) => Box::new(robust::Pinball { levels: levels.clone(), factor: 1.0 }),
        (&ObjectiveKind::Huber { delta }, _) => Box::new(robust::Huber { delta }),
        (ObjectiveKind::LogLoss, _) if outputs == 1 => Box::new(Pointwise(classification::Logistic)),
        (ObjectiveKind::LogLoss, _) => Box::new(classification::Softmax { labels: outputs }),
        (ObjectiveKind::Hinge, _) => Box::new(Pointwise(classification::Hinge)),
        (ObjectiveKind::LambdaRank, _) => Box::new(ranking::LambdaRank::new(gain)),
        (ObjectiveKind::Cox, _) => Box::new(cox::Cox::default()),
        (ObjectiveKind::Formula(formula), _) => match formula.shape {
            LossShape::Pinball { level, factor } => Box::new(robust::Pinball { levels: vec![level], factor }),
            _ => Box::new(formula::FormulaLoss(formula.clone())),
        },
    }
}
