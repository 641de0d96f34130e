//! The link function of a formula, which relates its prediction to the raw score.

use gbm_base::numeric::math::{exp, sigmoid};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Link {
    Identity,
    Log,
    Logit,
}

impl Link {
    /// The values of the option `link`, in the order of the variants.
    pub const NAMES: &[&str] = &["identity", "log", "logit"];

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Identity, Self::Log, Self::Logit].into_iter().find(|link| link.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Returns the prediction for a raw score.
    pub(super) fn inverse(self, score: f64) -> f64 {
        match self {
            Self::Identity => score,
            Self::Log => exp(score),
            Self::Logit => sigmoid(score),
        }
    }
}
