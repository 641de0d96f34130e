//! Fits one network by Adam, on small batches of rows.
//!
//! Each input also has a factor that is learned faster than the weights, as in RealMLP (Holzmüller, Grinsztajn and
//! Steinwart, 2024). It lets the network mute the inputs that do not matter.

use gbm_base::Result;
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::simd::dispatch;

use super::layers::Network;
use crate::algebra::{Matrix, dot};
use crate::linear::Linear;
use crate::optimise::Adam;
use crate::problem::{Problem, Subset};
use crate::random::Random;

/// Training is divided into this many equal parts, after each of which the network may be kept.
pub(super) const CHECKPOINTS: usize = 20;
const WIDTH: usize = 128;
/// A multiple of the six rows that a product takes at a time.
const BATCH_ROWS: usize = 126;
/// Training passes over the rows this many times, within these limits on the steps.
const EPOCHS: usize = 60;
const MIN_STEPS: usize = 300;
const MAX_STEPS: usize = 2_400;
/// The learning rate rises to this over the first steps, and then falls evenly to nearly 0.
const LEARNING_RATE: f32 = 0.007;
const WARM_UP_STEPS: f32 = 30.0;
const RATE_FACTOR_OF_INPUT_FACTORS: f32 = 6.0;
const MOMENT_UPDATES: [f32; 2] = [0.1, 0.02];
const WEIGHT_DECAY: f32 = 0.02;
/// The network that is kept is a running mean, of which each step makes up this fraction.
const AVERAGING: f32 = 0.05;

pub(super) struct Trainer<'a> {
    problem: &'a Problem<'a>,
    inputs: &'a Matrix,
    subset: &'a Subset,
    random: Random,
    /// The positions of the rows that are left in this epoch.
    queue: Vec<u32>,
    steps_done: usize,
    steps_per_checkpoint: usize,
    /// Its first layer is `first_weights` times `input_factors`.
    network: Network,
    mean_network: Network,
    first_weights: Matrix,
    input_factors: Vec<f32>,
    /// The state for each layer's weights and biases, and that for the input factors.
    layer_states: Vec<[Adam; 2]>,
    factor_state: Adam,
}

impl<'a> Trainer<'a> {
    /// `inputs` has every row of the problem. Each `stream` gives a different network.
    pub fn new(problem: &'a Problem<'a>, inputs: &'a Matrix, subset: &'a Subset, stream: usize) -> Self {
        let mut random = Random::new(!problem.seed, stream);
        let total_variance =
            inputs.values.iter().map(|&value| f64::from(value * value)).sum::<f64>() / inputs.n_rows() as f64;
        // This is He's initialisation. The last layer starts at 0, so the network starts from the base scores.
        let mut random_layer = |n_inputs: usize, total_variance: f32| Linear {
            weights: Matrix::from_fn(n_inputs, WIDTH, |_, _| random.centred() * (2.0 / total_variance).sqrt()),
            biases: vec![0.0; WIDTH],
        };
        let layers = vec![
            random_layer(inputs.n_columns, total_variance as f32),
            random_layer(WIDTH, WIDTH as f32),
            Linear::zeros(WIDTH, problem.n_outputs()),
        ];
        let new_state = |parameters: &[f32]| Adam::new(parameters.len(), MOMENT_UPDATES);
        let (network, input_factors) = (Network { layers }, vec![1.0; inputs.n_columns]);
        let steps = (EPOCHS * problem.all_rows.len() / BATCH_ROWS).clamp(MIN_STEPS, MAX_STEPS);
        Self {
            problem,
            inputs,
            subset,
            random,
            queue: Vec::new(),
            steps_done: 0,
            steps_per_checkpoint: steps / CHECKPOINTS,
            mean_network: network.clone(),
            first_weights: network.layers[0].weights.clone(),
            layer_states: network
                .layers
                .iter()
                .map(|layer| [&layer.weights.values, &layer.biases].map(|values| new_state(values)))
                .collect(),
            factor_state: new_state(&input_factors),
            input_factors,
            network,
        }
    }

    /// Trains up to the next checkpoint, and returns the network there.
    pub fn next_checkpoint(&mut self) -> Result<Network> {
        check_cancelled(self.problem.monitor)?;
        (0..self.steps_per_checkpoint).for_each(|_| self.step());
        Ok(self.mean_network.clone())
    }

    fn next_batch(&mut self) -> Subset {
        if self.queue.len() < BATCH_ROWS {
            self.queue = self.random.choose(self.subset.len(), self.subset.len());
        }
        self.subset.take(&self.queue.split_off(self.queue.len().saturating_sub(BATCH_ROWS)))
    }

    fn step(&mut self) {
        let batch = self.next_batch();
        let by_score = |scores: &Matrix| self.problem.evaluate(&batch, scores).1;
        let mut gradients = self.network.gradient(self.inputs.take(&batch.rows), by_score);

        self.steps_done += 1;
        let (step, steps) = (self.steps_done as f32, (CHECKPOINTS * self.steps_per_checkpoint) as f32);
        let rate = LEARNING_RATE * (step / WARM_UP_STEPS).min(1.0) * (1.02 - step / steps);
        let mut by_factor = Vec::with_capacity(self.input_factors.len());
        dispatch(
            #[inline(always)]
            |_| {
                for (gradients, weights) in gradients[0].weights.rows().zip(self.first_weights.rows()) {
                    by_factor.push(dot(gradients, weights));
                }
            },
        );
        gradients[0].weights.scale_rows(&self.input_factors);
        self.factor_state.step(&mut self.input_factors, &by_factor, RATE_FACTOR_OF_INPUT_FACTORS * rate, WEIGHT_DECAY);
        let layers = self.network.layers.iter_mut().zip(&gradients).zip(&mut self.layer_states);
        for (index, ((layer, gradient), [weight_state, bias_state])) in layers.enumerate() {
            let weights = if index == 0 { &mut self.first_weights } else { &mut layer.weights };
            weight_state.step(&mut weights.values, &gradient.weights.values, rate, WEIGHT_DECAY);
            bias_state.step(&mut layer.biases, &gradient.biases, rate, 0.0);
        }
        self.network.layers[0].weights.values.copy_from_slice(&self.first_weights.values);
        self.network.layers[0].weights.scale_rows(&self.input_factors);

        let fraction = AVERAGING.max(1.0 / step);
        for (mean, layer) in self.mean_network.layers.iter_mut().zip(&self.network.layers) {
            for (means, values) in
                [(&mut mean.weights.values, &layer.weights.values), (&mut mean.biases, &layer.biases)]
            {
                means.iter_mut().zip(values).for_each(|(mean, value)| *mean += fraction * (value - *mean));
            }
        }
    }
}
