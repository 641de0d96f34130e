//! The factors by which a loss and its derivatives are multiplied before they are rounded to integers.
//!
//! A value "in scaled units" has been multiplied by its scale. Histograms and the split search work in scaled units.

use serde::{Deserialize, Serialize};

/// The scales of one output's derivatives.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scales {
    pub gradient: f64,
    pub hessian: f64,
    /// Whether the derivatives are also stored with more bits, for leaf values.
    pub high_precision: bool,
    /// The sum of squared gradients over the sum of hessians, in scaled units. A split gains about this much by chance.
    pub dispersion: f64,
    /// The sizes of the gradients and of the hessians, in scaled units.
    pub sizes: [Sizes; 2],
}

/// The mean and the largest of some absolute values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sizes {
    pub mean: f64,
    pub max: f64,
}

impl Scales {
    /// The scales that leave values unchanged.
    pub const ONE: Self = Self {
        gradient: 1.0,
        hessian: 1.0,
        high_precision: false,
        dispersion: 0.0,
        sizes: [Sizes { mean: 0.0, max: 0.0 }; 2],
    };

    /// Converts a gain from scaled units to the units of the loss.
    pub fn unscale_gain(&self, gain: f64) -> f64 {
        gain / self.gradient * self.hessian / self.gradient
    }
}

/// The scales of one pass over the rows. A pass with no `outputs` only measures the loss.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassScales {
    pub loss: f64,
    pub outputs: Vec<Scales>,
}
