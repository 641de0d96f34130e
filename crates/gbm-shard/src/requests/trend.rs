//! The request that measures how the errors on a forward fold drift with time.

use gbm_base::numeric::math::exp;
use gbm_base::numeric::{ExactSum, tasks};
use gbm_base::threads::lock;
use gbm_base::{Result, merge_fields};
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::run::RunId;

/// Asks for the sums of a regression through the origin, of the validation rows' errors on their elapsed times.
///
/// The slope is in raw scores, so under a log link it is one Newton step of a Poisson regression.
#[derive(Serialize, Deserialize)]
pub struct SumDrift {
    pub run: RunId,
    pub has_log_link: bool,
    /// How time is counted. With `None`, every row's elapsed time is 1.
    pub clock: Option<Clock>,
}

/// Counts the time that has passed since a fold's training rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Clock {
    pub start: f64,
    /// Later times count as this one.
    pub end: f64,
    /// If time is counted in whole units such as years: the time at which one of them begins, and their length.
    pub units: Option<(f64, f64)>,
}

impl Clock {
    fn elapsed(self, time: f64) -> f64 {
        let count = |time: f64| self.units.map_or(time, |(origin, length)| ((time - origin) / length).floor());
        count(time.min(self.end)) - count(self.start)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct DriftSums {
    pub products: ExactSum,
    pub time_squares: ExactSum,
    pub error_squares: ExactSum,
}

merge_fields!(DriftSums { products, time_squares, error_squares });

impl Request for SumDrift {
    type Answer = DriftSums;

    fn answer(&self, shard: &LocalShard) -> Result<DriftSums> {
        let run = shard.run(self.run)?;
        let (set, scores) = (&run.sets.validation, &lock(&run.outputs[0]).scores.validation);
        let (metadata, rows) = (&set.metadata, set.rows());
        let terms = |index: usize| {
            let time = self.clock.map_or(1.0, |clock| clock.elapsed(run.table.times[rows.get(index)]));
            let prediction = if self.has_log_link { exp(scores[index]) } else { scores[index] };
            let variance = if self.has_log_link { prediction } else { 1.0 };
            let error = metadata.target[index] - prediction;
            [error * time, variance * time * time, error * error / variance]
                .map(|term| metadata.weight_of(index) * term)
        };
        Ok(tasks::map_merge(scores.len(), |indices| {
            let [products, time_squares, error_squares] =
                [0, 1, 2].map(|sum| indices.clone().map(|index| terms(index)[sum]).collect());
            DriftSums { products, time_squares, error_squares }
        }))
    }
}
