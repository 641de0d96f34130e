//! What a model was trained to predict, and the link from its scores to its predictions.

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Objective {
    SquaredError,
    AbsoluteError,
    Huber {
        delta: f64,
    },
    /// One output for each level, in ascending order.
    Quantile {
        levels: Vec<f64>,
    },
    Poisson,
    Gamma,
    Tweedie {
        power: f64,
    },
    /// One output, the log odds of the second of two labels, or one output for each label.
    LogLoss,
    /// One output, positive for the second of two labels.
    Hinge,
    LambdaRank,
    /// A [`Loss`](crate::Loss) of the user's own. Its predictions are raw scores.
    Custom {
        name: String,
    },
}

impl Objective {
    pub fn name(&self) -> &str {
        match self {
            Self::SquaredError => "squared_error",
            Self::AbsoluteError => "absolute_error",
            Self::Huber { .. } => "huber",
            Self::Quantile { .. } => "quantile",
            Self::Poisson => "poisson",
            Self::Gamma => "gamma",
            Self::Tweedie { .. } => "tweedie",
            Self::LogLoss => "log_loss",
            Self::Hinge => "hinge",
            Self::LambdaRank => "lambdarank",
            Self::Custom { name } => name,
        }
    }

    /// The numbers that, with its name, make the objective.
    pub fn parameters(&self) -> &[f64] {
        match self {
            Self::Huber { delta: number } | Self::Tweedie { power: number } => std::slice::from_ref(number),
            Self::Quantile { levels } => levels,
            _ => &[],
        }
    }

    /// The built-in objective with this name and these [parameters](Self::parameters).
    pub fn named(name: &str, parameters: &[f64]) -> Option<Self> {
        Some(match (name, parameters) {
            ("squared_error", []) => Self::SquaredError,
            ("absolute_error", []) => Self::AbsoluteError,
            ("huber", &[delta]) => Self::Huber { delta },
            ("quantile", levels) => Self::Quantile { levels: levels.into() },
            ("poisson", []) => Self::Poisson,
            ("gamma", []) => Self::Gamma,
            ("tweedie", &[power]) => Self::Tweedie { power },
            ("log_loss", []) => Self::LogLoss,
            ("hinge", []) => Self::Hinge,
            ("lambdarank", []) => Self::LambdaRank,
            _ => return None,
        })
    }

    pub fn is_classifier(&self) -> bool {
        matches!(self, Self::LogLoss | Self::Hinge)
    }

    /// Whether a prediction is in the target's own units.
    pub fn predicts_the_target(&self) -> bool {
        !matches!(self, Self::LogLoss | Self::Hinge | Self::LambdaRank | Self::Custom { .. })
    }

    /// Whether the prediction is the exponential of the score.
    pub fn has_log_link(&self) -> bool {
        matches!(self, Self::Poisson | Self::Gamma | Self::Tweedie { .. })
    }

    /// Turns one row's scores into its predictions: a value, a value for each quantile, or a
    /// probability for each label. Hinge has no probabilities and gives 1 to the label it picks.
    #[inline]
    pub fn link(&self, scores: &[f64], predictions: &mut [f64]) {
        match (self, scores, predictions) {
            (Self::LogLoss, &[score], [first, second]) => {
                (*first, *second) = (crate::math::sigmoid(-score), crate::math::sigmoid(score));
            }
            (Self::Hinge, &[score], [first, second]) => {
                (*first, *second) = if score > 0.0 { (0.0, 1.0) } else { (1.0, 0.0) };
            }
            (Self::LogLoss | Self::Hinge, _, predictions) => {
                let top = scores.iter().copied().fold(f64::MIN, f64::max);
                predictions.iter_mut().zip(scores).for_each(|(p, score)| *p = crate::math::exp(score - top));
                let total: f64 = predictions.iter().sum();
                predictions.iter_mut().for_each(|p| *p /= total);
            }
            (_, &[score], [value]) => *value = if self.has_log_link() { crate::math::exp(score) } else { score },
            // Sorting is what keeps quantiles from crossing, and it never raises their total loss.
            (_, _, predictions) => {
                predictions.copy_from_slice(scores);
                predictions.sort_unstable_by(f64::total_cmp);
            }
        }
    }
}
