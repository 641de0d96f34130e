//! Forecasts the latest values from those before them, to learn how far to trust the trees and how wide a band must be.

use gbm_base::Result;
use gbm_model::{Model, Options};

use crate::band::Band;
use crate::examples::{self, Case, Cleaned, Examples};
use crate::numbers::mean;
use crate::table::Table;
use crate::{History, Job};

const MIN_EXAMPLES: usize = 200;
const MAX_ROUNDS: usize = 200;
/// In units of the scale. A series that has hardly moved yet has errors of any size.
const LARGEST_ERROR: f64 = 4.0;

pub(crate) struct Trial {
    /// The share of the trees' correction that is taken.
    pub trust: f64,
    rounds: usize,
    pub band: Band,
}

impl Trial {
    pub fn new(job: &Job, histories: &[History]) -> Result<Self> {
        // Few series need a longer stretch of each to tell anything.
        let share = 0.25 / libm::pow(histories.len() as f64, 0.2);
        let held_out = |places: usize| job.horizon.max((share * places as f64) as usize).min(places / 3);
        let seen: Vec<usize> = histories.iter().map(|own| own.values.len() - held_out(own.values.len())).collect();
        let all = job.cleaned(histories, &seen)?;
        let earlier =
            Examples::drawn(job, &all, &seen.iter().map(|&seen| 0..seen).collect::<Vec<_>>(), job.effort.rows())?;
        let latest: Vec<_> = all.iter().zip(&seen).map(|(own, &seen)| seen..own.values.len()).collect();
        let Examples { cases, cells } = Examples::drawn(job, &all, &latest, job.effort.rows() / 3)?;
        let independent =
            |places: usize| places as f64 / (job.horizon as f64).sqrt() / libm::pow(histories.len() as f64, 0.3);
        let tested = independent(latest.iter().map(|own| own.len()).sum());

        let past = earlier.cases.clone();
        let (mut trust, mut rounds, mut corrections) = (0.0, 0, vec![0.0; cases.len()]);
        if let Some(model) = train(job, earlier, MAX_ROUNDS)?.filter(|_| !cases.is_empty()) {
            let tried = [8, 4, 2, 1].map(|part| MAX_ROUNDS / part);
            let mut least = loss(&cases, &corrections, 0.0);
            let table = Table { names: &examples::names(job), cells };
            for (count, found) in tried.into_iter().zip(table.predict(&model, tried.map(Some))?) {
                for share in [0.25, 0.5, 0.75, 1.0] {
                    let own = loss(&cases, &found, share);
                    if own < least {
                        (least, trust, rounds) = (own, share, count);
                        corrections.clone_from(&found);
                    }
                }
            }
            trust *= tested / (tested + 3.0);
        }

        let error =
            |case: &Case, correction: f64| (case.step, (case.error - trust * correction) * case.scale / case.band);
        let mut errors: Vec<_> =
            cases.iter().zip(corrections).map(|(case, correction)| error(case, correction)).collect();
        let mut count = tested;
        // Earlier errors count too, unless effects were fitted to their values.
        if all.iter().all(|own| own.effects.sizes.is_empty()) {
            errors.extend(past.iter().map(|case| error(case, 0.0)));
            count += independent(seen.iter().map(|&seen| seen.saturating_sub(6)).sum());
        }
        errors.retain(|own| own.1.is_finite());
        Ok(Self { trust, rounds, band: Band::new(&errors, count, job.coverage) })
    }

    /// The trees, from all the values. `None` if they are not trusted.
    pub fn refit(&self, job: &Job, all: &[Cleaned]) -> Result<Option<Model>> {
        if self.trust == 0.0 {
            return Ok(None);
        }
        let origins: Vec<_> = all.iter().map(|own| 0..own.values.len()).collect();
        train(job, Examples::drawn(job, all, &origins, job.effort.rows())?, self.rounds)
    }
}

fn held(case: &Case) -> f64 {
    case.error.clamp(-LARGEST_ERROR, LARGEST_ERROR)
}

/// It lies between the absolute and the squared error, as forecasts are judged by both.
fn loss(cases: &[Case], corrections: &[f64], share: f64) -> f64 {
    let errors = cases.iter().zip(corrections).map(|(case, correction)| (held(case) - share * correction).abs());
    mean(errors.map(|error| error * error.sqrt()))
}

/// The errors are mostly noise, so the trees are small and their leaves large.
fn train(job: &Job, Examples { cases, cells }: Examples, rounds: usize) -> Result<Option<Model>> {
    if cases.len() < MIN_EXAMPLES {
        return Ok(None);
    }
    let root = cases.len().isqrt();
    let options = Options::new()
        .with("objective", "huber")
        .with("huber_delta", 1.5)
        .with("n_trees", rounds)
        .with("learning_rate", 0.05)
        .with("max_leaves", (root / 10).clamp(4, 63))
        .with("min_leaf_rows", root / 2)
        .with("max_bins", 63)
        .with("feature_sample", 0.4)
        .with("seed", job.seed);
    Table { names: &examples::names(job), cells }.train(cases.iter().map(held).collect(), options, job.monitor)
}
