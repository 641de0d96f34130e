//! Kernel ridge regression, which predicts from the training rows that are near a row. It suits smooth targets with
//! little noise, whose contours do not follow the axes.
//!
//! | Module | Job |
//! |---|---|
//! | `covariance` | How alike two rows' responses are, by the distance between them |
//! | `metric` | Learn that function, and how much each column counts in the distance |
//! | `cells` | Divide many rows into cells, and solve the regression in each |
//! | `calibration` | Turn the least-squares predictions into scores of the model's loss |

mod calibration;
mod cells;
mod covariance;
mod metric;

use calibration::Calibration;
use cells::LocalRegressions;
use gbm_base::Result;
use gbm_base::numeric::tasks;
use metric::Metric;
use serde::{Deserialize, Serialize};

use crate::algebra::Matrix;
use crate::problem::Problem;

/// A metric fits the rows that it was learned on too well, unless it has this many rows, and this many for each
/// feature. With fewer, each fold learns a metric from its own training rows.
const MIN_ROWS_TO_SHARE_METRIC: usize = 1_000;
const MIN_ROWS_PER_FEATURE_TO_SHARE_METRIC: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    regressions: LocalRegressions,
    calibration: Calibration,
}

impl Kernel {
    pub(crate) fn predict(&self, inputs: &Matrix) -> Matrix {
        self.calibration.apply(&self.regressions.predict(inputs))
    }

    pub(crate) fn is_valid(&self, n_inputs: usize, n_outputs: usize) -> bool {
        self.regressions.is_valid(n_inputs, n_outputs) && self.calibration.is_valid(n_outputs)
    }

    pub(crate) fn stored_rows(&self) -> usize {
        self.regressions.stored_rows()
    }
}

pub(crate) struct KernelTrial {
    metric: Metric,
    calibration: Calibration,
}

impl KernelTrial {
    pub fn run(problem: &Problem) -> Result<Option<(Vec<Kernel>, Self)>> {
        let min_rows =
            MIN_ROWS_TO_SHARE_METRIC.max(MIN_ROWS_PER_FEATURE_TO_SHARE_METRIC * problem.feature_columns.len());
        let n_metrics = if problem.all_rows.len() < min_rows { problem.folds.len() } else { 1 };
        let metrics =
            tasks::map(0..n_metrics, usize::MAX, |fold| Metric::learn(problem, &problem.folds[fold].train, fold));
        let metrics = metrics.into_iter().collect::<Result<Vec<_>>>()?;

        let results = tasks::map(problem.folds.iter().zip(metrics.iter().cycle()), usize::MAX, |(fold, metric)| {
            let regressions = LocalRegressions::fit(problem, &fold.train, metric)?;
            Ok(regressions.map(|regressions| {
                let predictions = regressions.predict(&problem.inputs.take(&fold.validation.rows));
                (regressions, predictions)
            }))
        });
        let Some((regressions, predictions)) = results.into_iter().collect::<Result<Option<(Vec<_>, Vec<_>)>>>()?
        else {
            return Ok(None);
        };
        let calibration = Calibration::fit(problem, &predictions);
        let to_member = |regressions| Kernel { regressions, calibration: calibration.clone() };
        let members = regressions.into_iter().map(to_member).collect();
        Ok(Some((members, Self { metric: Metric::mean(&metrics), calibration })))
    }

    pub fn refit(&self, problem: &Problem) -> Result<Option<Kernel>> {
        let regressions = LocalRegressions::fit(problem, &problem.all_rows, &self.metric)?;
        Ok(regressions.map(|regressions| Kernel { regressions, calibration: self.calibration.clone() }))
    }
}
