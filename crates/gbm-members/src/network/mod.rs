//! Small neural networks, whose predictions are averaged. They suit many features that act together smoothly.
//!
//! | Module | Job |
//! |---|---|
//! | `ramps` | Add columns that let a network bend sharply along one input |
//! | `layers` | One network, and the gradient of its loss |
//! | `train` | Fit one network by Adam |

mod layers;
mod ramps;
mod train;

use gbm_base::Result;
use gbm_base::numeric::tasks;
use layers::Network;
use ramps::Ramps;
use serde::{Deserialize, Serialize};
use train::{CHECKPOINTS, Trainer};

use crate::algebra::Matrix;
use crate::problem::Problem;

/// A refit adds networks on all the rows until there are this many, counting those of the folds.
const MIN_NETWORKS: usize = 3;
/// The networks together have at most this many weights, unless one alone has more. That bounds the time to predict.
const MAX_WEIGHTS: usize = 130_000;
/// A fold stops training after this many checkpoints without an improvement.
const PATIENCE: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Networks {
    ramps: Ramps,
    networks: Vec<Network>,
}

impl Networks {
    pub(crate) fn predict(&self, inputs: &Matrix) -> Matrix {
        let extended = self.ramps.extend(inputs);
        let mut mean = self.networks[0].predict(&extended);
        for network in &self.networks[1..] {
            mean.values.iter_mut().zip(network.predict(&extended).values).for_each(|(sum, score)| *sum += score);
        }
        mean.values.iter_mut().for_each(|sum| *sum /= self.networks.len() as f32);
        mean
    }

    pub(crate) fn is_valid(&self, n_inputs: usize, n_outputs: usize) -> bool {
        let is_valid = |network: &Network| network.is_valid(n_inputs + self.ramps.len(), n_outputs);
        self.ramps.is_valid(n_inputs) && !self.networks.is_empty() && self.networks.iter().all(is_valid)
    }
}

pub(crate) struct NetworkTrial {
    /// The network of each fold.
    networks: Networks,
    /// The number of checkpoints that they were trained for.
    n_checkpoints: usize,
}

impl NetworkTrial {
    /// Trains a network on each fold, and keeps them at the checkpoint that is best for all the folds together.
    pub fn run(problem: &Problem) -> Result<(Vec<Networks>, Self)> {
        let ramps = Ramps::fit(problem);
        let inputs = ramps.extend(&problem.inputs);
        let start = |(stream, fold): (usize, _)| Trainer::new(problem, &inputs, fold, stream);
        let mut trainers: Vec<Trainer> = problem.folds.iter().map(|fold| &fold.train).enumerate().map(start).collect();
        let validation_inputs: Vec<Matrix> =
            problem.folds.iter().map(|fold| inputs.take(&fold.validation.rows)).collect();
        let (mut networks, mut best_loss, mut n_checkpoints) = (Vec::new(), f64::INFINITY, 0);
        for checkpoint in 1..=CHECKPOINTS {
            let work = trainers.iter_mut().zip(&problem.folds).zip(&validation_inputs);
            let results = tasks::map(work, usize::MAX, |((trainer, fold), inputs)| {
                let network = trainer.next_checkpoint()?;
                Ok((problem.evaluate(&fold.validation, &network.predict(inputs)).0, network))
            });
            let (losses, latest): (Vec<f64>, Vec<Network>) = results.into_iter().collect::<Result<_>>()?;
            let loss: f64 = losses.iter().sum();
            if loss < best_loss || checkpoint == 1 {
                (networks, best_loss, n_checkpoints) = (latest, loss, checkpoint);
            } else if checkpoint >= n_checkpoints + PATIENCE {
                break;
            }
        }
        let alone = |network: &Network| Networks { ramps: ramps.clone(), networks: vec![network.clone()] };
        let members = networks.iter().map(alone).collect();
        Ok((members, Self { networks: Networks { ramps, networks }, n_checkpoints }))
    }

    pub fn refit(&self, problem: &Problem) -> Result<Networks> {
        let mut refit = self.networks.clone();
        let inputs = refit.ramps.extend(&problem.inputs);
        let max_networks = (MAX_WEIGHTS / refit.networks[0].n_weights()).max(1);
        refit.networks.truncate(max_networks);
        let added = tasks::map(refit.networks.len()..max_networks.min(MIN_NETWORKS), usize::MAX, |stream| {
            let mut trainer = Trainer::new(problem, &inputs, &problem.all_rows, stream);
            (1..self.n_checkpoints).try_for_each(|_| trainer.next_checkpoint().map(drop))?;
            trainer.next_checkpoint()
        });
        refit.networks.extend(added.into_iter().collect::<Result<Vec<_>>>()?);
        Ok(refit)
    }
}
