//! Metrics of predicted numbers. In the formulas, `y` is a row's target and `p` is its prediction, or all of them.

use gbm_base::Result;

use super::domain::check_domain;
use super::{Metric, MetricParams, MetricRows};

const POISSON_POWER: f64 = 1.0;
const GAMMA_POWER: f64 = 2.0;

/// Returns the metric, or NaN if it is undefined on the rows.
pub(super) fn evaluate(metric: Metric, rows: &MetricRows, params: &MetricParams) -> Result<f64> {
    let point = params.point_prediction_index(rows.predictions_per_row);
    let mse = || rows.weighted_mean(|y, p| (y - p[point]) * (y - p[point]));
    Ok(match metric {
        Metric::Mse => mse(),
        Metric::Rmse => mse().sqrt(),
        Metric::Mae => rows.weighted_mean(|y, p| (y - p[point]).abs()),
        Metric::Mape if rows.target.contains(&0.0) => f64::NAN,
        Metric::Mape => rows.weighted_mean(|y, p| ((y - p[point]) / y).abs()),
        Metric::R2 if rows.target.iter().all(|&y| y == rows.target[0]) => f64::NAN,
        Metric::R2 => {
            let mean = rows.weighted_mean(|y, _| y);
            let variance = rows.weighted_mean(|y, _| (y - mean) * (y - mean));
            1.0 - mse() / variance
        }
        Metric::Pinball => rows.weighted_mean(|y, predictions| {
            let loss = |(p, level): (&f64, &f64)| (level * (y - p)).max((level - 1.0) * (y - p));
            predictions.iter().zip(params.quantiles).map(loss).sum::<f64>() / predictions.len() as f64
        }),
        Metric::PoissonDeviance => tweedie_deviance(metric, rows, point, POISSON_POWER)?,
        Metric::GammaDeviance => tweedie_deviance(metric, rows, point, GAMMA_POWER)?,
        Metric::TweedieDeviance => tweedie_deviance(metric, rows, point, params.tweedie_power)?,
        _ => unreachable!("{metric:?} is not a regression metric"),
    })
}

/// Returns the mean Tweedie deviance of each row's prediction number `point`, for a power from 1 to 2.
fn tweedie_deviance(metric: Metric, rows: &MetricRows, point: usize, power: f64) -> Result<f64> {
    let targets = rows.target.iter().copied();
    if power == GAMMA_POWER {
        check_domain(metric, "targets above 0", targets, |y| y > 0.0)?;
    } else {
        check_domain(metric, "targets of 0 or more", targets, |y| y >= 0.0)?;
    }
    let predictions = rows.predictions.chunks(rows.predictions_per_row).map(|p| p[point]);
    check_domain(metric, "predictions above 0", predictions, |p| p > 0.0)?;
    let half_deviance = |y: f64, p: f64| match power {
        POISSON_POWER if y == 0.0 => p,
        POISSON_POWER => y * libm::log(y / p) - y + p,
        GAMMA_POWER => libm::log(p / y) + y / p - 1.0,
        _ => {
            let (a, b) = (1.0 - power, 2.0 - power);
            libm::pow(y, b) / (a * b) + libm::pow(p, a) * (p / b - y / a)
        }
    };
    Ok(2.0 * rows.weighted_mean(|y, p| half_deviance(y, p[point])))
}
