//! One network: linear layers, with a smooth rectifier between each and the next.

use gbm_base::numeric::simd::dispatch;
use serde::{Deserialize, Serialize};

use crate::algebra::Matrix;
use crate::linear::Linear;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Network {
    pub layers: Vec<Linear>,
}

/// Returns the activation and its slope. It has the shape of SiLU, but needs no exponential.
#[inline(always)]
fn activate(x: f32) -> (f32, f32) {
    let inverse = 1.0 / x.mul_add(x, 2.0).sqrt();
    let gate = (0.5 * x).mul_add(inverse, 0.5);
    (x * gate, (x * inverse).mul_add(inverse * inverse, gate))
}

impl Network {
    pub fn predict(&self, inputs: &Matrix) -> Matrix {
        let mut values = self.layers[0].predict(inputs);
        for layer in &self.layers[1..] {
            dispatch(
                #[inline(always)]
                |_| {
                    for value in &mut values.values {
                        *value = activate(*value).0;
                    }
                },
            );
            values = layer.predict(&values);
        }
        values
    }

    pub fn n_weights(&self) -> usize {
        self.layers.iter().map(|layer| layer.weights.values.len()).sum()
    }

    pub fn is_valid(&self, n_inputs: usize, n_outputs: usize) -> bool {
        let next_width = |width, layer: &Linear| Some(layer.biases.len()).filter(|&next| layer.is_valid(width, next));
        !self.layers.is_empty() && self.layers.iter().try_fold(n_inputs, next_width) == Some(n_outputs)
    }

    /// Returns the gradient of a loss with respect to each layer. `by_score` takes the scores of `inputs`, and returns
    /// the gradient with respect to those.
    pub fn gradient(&self, inputs: Matrix, by_score: impl FnOnce(&Matrix) -> Matrix) -> Vec<Linear> {
        let mut values = self.layers[0].predict(&inputs);
        let (mut layer_inputs, mut slopes) = (vec![inputs], Vec::new());
        for layer in &self.layers[1..] {
            slopes.push(activate_with_slopes(&mut values.values));
            let next = layer.predict(&values);
            layer_inputs.push(std::mem::replace(&mut values, next));
        }
        let (mut errors, mut gradients) = (by_score(&values), Vec::new());
        for (layer, inputs) in self.layers.iter().zip(layer_inputs).rev() {
            gradients.push(Linear { weights: inputs.transposed_times(&errors), biases: errors.column_sums() });
            if let Some(slopes) = slopes.pop() {
                errors = errors.times(&layer.weights.transposed());
                errors.values.iter_mut().zip(slopes).for_each(|(error, slope)| *error *= slope);
            }
        }
        gradients.reverse();
        gradients
    }
}

/// Replaces each value by its activation, and returns the slopes.
fn activate_with_slopes(values: &mut [f32]) -> Vec<f32> {
    let mut slopes = vec![0.0; values.len()];
    dispatch(
        #[inline(always)]
        |_| {
            for (value, slope) in values.iter_mut().zip(&mut slopes) {
                (*value, *slope) = activate(*value);
            }
        },
    );
    slopes
}

#[test]
fn the_gradient_is_the_slope_of_the_loss() {
    let mut random = crate::random::Random::new(1, 0);
    let mut matrix = |n_rows, n_columns| Matrix::from_fn(n_rows, n_columns, |_, _| 0.6 * random.centred());
    let to_layer =
        |[n_inputs, width]: [usize; 2]| Linear { weights: matrix(n_inputs, width), biases: matrix(1, width).values };
    let (network, inputs) = (Network { layers: [[3, 4], [4, 4], [4, 2]].map(to_layer).into() }, matrix(5, 3));
    let loss = |network: &Network| network.predict(&inputs).values.iter().map(|score| score * score / 2.0).sum::<f32>();
    let parameter = |network: &mut Network, layer: usize, index: usize, step: f32| {
        let Linear { weights, biases } = &mut network.layers[layer];
        *weights.values.iter_mut().chain(biases).nth(index).unwrap() += step;
    };
    for (layer, gradient) in network.gradient(inputs.clone(), Matrix::clone).iter().enumerate() {
        for (index, found) in gradient.weights.values.iter().chain(&gradient.biases).enumerate() {
            let [above, below] = [0.01, -0.01].map(|step| {
                let mut moved = network.clone();
                parameter(&mut moved, layer, index, step);
                loss(&moved)
            });
            assert!((found - (above - below) / 0.02).abs() < 0.005 * (1.0 + found.abs()), "layer {layer}, {index}");
        }
    }
}
