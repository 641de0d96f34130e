//! Metrics of a predicted number.

use gbm_base::Result;

use super::{Metric, Scored, Settings, check_domain};

/// The metric, or NaN where it is undefined.
pub(super) fn measure(metric: Metric, scored: &Scored, settings: &Settings) -> Result<f64> {
    let at = settings.central(scored.width);
    let mse = || scored.mean(|y, p| (y - p[at]) * (y - p[at]));
    Ok(match metric {
        Metric::Mse => mse(),
        Metric::Rmse => mse().sqrt(),
        Metric::Mae => scored.mean(|y, p| (y - p[at]).abs()),
        Metric::Mape if scored.target.contains(&0.0) => f64::NAN,
        Metric::Mape => scored.mean(|y, p| ((y - p[at]) / y).abs()),
        Metric::R2 if scored.target.iter().all(|&y| y == scored.target[0]) => f64::NAN,
        Metric::R2 => {
            let mean = scored.mean(|y, _| y);
            1.0 - mse() / scored.mean(|y, _| (y - mean) * (y - mean))
        }
        Metric::Pinball => scored.mean(|y, predictions| {
            let loss = |(p, level): (&f64, &f64)| (level * (y - p)).max((level - 1.0) * (y - p));
            predictions.iter().zip(settings.quantiles).map(loss).sum::<f64>() / predictions.len() as f64
        }),
        Metric::PoissonDeviance => deviance(metric, scored, at, 1.0)?,
        Metric::GammaDeviance => deviance(metric, scored, at, 2.0)?,
        _ => deviance(metric, scored, at, settings.tweedie_power)?,
    })
}

/// The mean Tweedie deviance, for a power from 1 (Poisson) to 2 (gamma).
fn deviance(metric: Metric, scored: &Scored, at: usize, power: f64) -> Result<f64> {
    let targets = scored.target.iter().copied();
    if power == 2.0 {
        check_domain(metric, "targets above 0", targets, |y| y > 0.0)?;
    } else {
        check_domain(metric, "targets of 0 or more", targets, |y| y >= 0.0)?;
    }
    check_domain(metric, "predictions above 0", scored.predictions.chunks(scored.width).map(|p| p[at]), |p| p > 0.0)?;
    let half = |y: f64, p: f64| match power {
        1.0 if y == 0.0 => p,
        1.0 => y * libm::log(y / p) - y + p,
        2.0 => libm::log(p / y) + y / p - 1.0,
        _ => {
            let (a, b) = (1.0 - power, 2.0 - power);
            libm::pow(y, b) / (a * b) + libm::pow(p, a) * (p / b - y / a)
        }
    };
    Ok(2.0 * scored.mean(|y, p| half(y, p[at])))
}
