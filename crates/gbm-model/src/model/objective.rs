//! What a model was trained to predict, and the link from its scores to its predictions.

use Link::*;
use gbm_base::numeric::math::{exp, sigmoid};

use crate::formula;
use crate::formula::Formula;

/// Declares each built-in objective: `Variant { parameter } = "name", link, targets;`.
macro_rules! objectives {
    ($($(#[$doc:meta])* $variant:ident $({ $field:ident: $type:ty })? = $name:literal, $link:expr, $targets:expr;)+) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub enum ObjectiveKind {
            $($(#[$doc])* $variant $({ $field: $type })?,)+
            /// A `Loss` of the user's own. Its predictions are raw scores.
            Custom { name: String },
            /// The option `loss`.
            Formula(Formula),
        }

        impl ObjectiveKind {
            /// The values of the option `objective`.
            pub const NAMES: &[&str] = &[$($name),+];

            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant { .. } => $name,)+
                    Self::Custom { name } => name,
                    Self::Formula(_) => "formula",
                }
            }

            /// The numbers that, with its name, make the objective.
            pub fn parameters(&self) -> &[f64] {
                match self {
                    $($(Self::$variant { $field } => Parameter::numbers($field),)?)+
                    _ => &[],
                }
            }

            /// The built-in objective with this name and these [parameters](Self::parameters).
            pub fn named(name: &str, parameters: &[f64]) -> Option<Self> {
                let found = match name {
                    $($name => Self::$variant $({ $field: Parameter::from_numbers(parameters)? })?,)+
                    _ => return None,
                };
                (found.parameters().len() == parameters.len()).then_some(found)
            }

            #[inline]
            fn link_kind(&self) -> Link {
                match self {
                    $(Self::$variant { .. } => $link,)+
                    Self::Custom { .. } => Score,
                    Self::Formula(formula) => match formula.link {
                        formula::Link::Identity => Identity,
                        formula::Link::Log => Log,
                        formula::Link::Logit => Logit,
                    },
                }
            }

            /// The targets that it accepts, if that is not every finite number.
            pub fn targets(&self) -> Option<Targets> {
                match self {
                    $(Self::$variant { .. } => $targets,)+
                    Self::Custom { .. } | Self::Formula(_) => None,
                }
            }
        }
    };
}

objectives! {
    SquaredError = "squared_error", Identity, ANY;
    AbsoluteError = "absolute_error", Identity, ANY;
    Huber { delta: f64 } = "huber", Identity, ANY;
    /// One output for each level, in ascending order.
    Quantile { levels: Vec<f64> } = "quantile", Identity, ANY;
    Poisson = "poisson", Log, NOT_NEGATIVE;
    Gamma = "gamma", Log, Some(("above 0", |target| target > 0.0));
    Tweedie { power: f64 } = "tweedie", Log, NOT_NEGATIVE;
    /// One output, the log odds of the second of two labels, or one output for each label.
    LogLoss = "log_loss", Labels, ANY;
    /// One output, positive for the second of two labels.
    Hinge = "hinge", Labels, ANY;
    LambdaRank = "lambdarank", Score, Some(("a relevance of 0 or more", |target| target >= 0.0));
    /// Its target is a time, and its prediction a hazard ratio.
    Cox = "cox", Ratio, Some(("a time of 0 or more", |target| target >= 0.0));
}

/// What a prediction is.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// The score, which is in the target's units.
    Identity,
    /// The exponential of the score.
    Log,
    /// The same, but in no units.
    Ratio,
    /// The sigmoid of the score.
    Logit,
    /// A number for each label.
    Labels,
    /// The score, which is in no units.
    Score,
}

/// Some numbers, in words and as a test.
type Targets = (&'static str, fn(f64) -> bool);
const ANY: Option<Targets> = None;
const NOT_NEGATIVE: Option<Targets> = Some(("0 or more", |target| target >= 0.0));

trait Parameter: Sized {
    fn numbers(&self) -> &[f64];
    fn from_numbers(numbers: &[f64]) -> Option<Self>;
}

impl Parameter for f64 {
    fn numbers(&self) -> &[f64] {
        std::slice::from_ref(self)
    }

    fn from_numbers(numbers: &[f64]) -> Option<Self> {
        numbers.first().copied()
    }
}

impl Parameter for Vec<f64> {
    fn numbers(&self) -> &[f64] {
        self
    }

    fn from_numbers(numbers: &[f64]) -> Option<Self> {
        Some(numbers.into())
    }
}

impl ObjectiveKind {
    pub fn is_classifier(&self) -> bool {
        self.link_kind() == Labels
    }

    /// Whether a prediction is in the target's own units.
    pub fn predicts_the_target(&self) -> bool {
        matches!(self.link_kind(), Identity | Log)
    }

    pub fn formula(&self) -> Option<&Formula> {
        if let Self::Formula(formula) = self { Some(formula) } else { None }
    }

    /// Whether a formula's prediction is the sigmoid of the score.
    pub fn has_logit_link(&self) -> bool {
        self.link_kind() == Logit
    }

    /// Whether the prediction is the exponential of the score.
    #[inline]
    pub fn is_exponential(&self) -> bool {
        matches!(self.link_kind(), Log | Ratio)
    }

    /// Whether it is, and in the target's units too.
    #[inline]
    pub fn has_log_link(&self) -> bool {
        self.link_kind() == Log
    }

    /// Turns each row's `outputs` scores into its `width` predictions: a value, a value for each quantile, or a
    /// probability for each label. Hinge has no probabilities and gives 1 to the label it picks. NaN stays NaN.
    ///
    /// The exponentials have loops of their own, which vectorise.
    #[inline(always)]
    pub fn link(&self, (scores, outputs): (&[f64], usize), (predictions, width): (&mut [f64], usize)) {
        match self {
            Self::LogLoss if outputs < width => {
                for (pair, &score) in predictions.as_chunks_mut().0.iter_mut().zip(scores) {
                    *pair = [sigmoid(-score), sigmoid(score)];
                }
            }
            Self::Hinge if outputs < width => {
                for (pair, &score) in predictions.as_chunks_mut().0.iter_mut().zip(scores) {
                    *pair = if score.is_nan() { [score; 2] } else { [score <= 0.0, score > 0.0].map(f64::from) };
                }
            }
            Self::LogLoss | Self::Hinge => {
                for (row, scores) in predictions.chunks_mut(width).zip(scores.chunks(width)) {
                    let top = scores.iter().fold(f64::MIN, |top, &score| if score > top { score } else { top });
                    row.iter_mut().zip(scores).for_each(|(own, score)| *own = score - top);
                }
                for own in &mut *predictions {
                    *own = exp(*own);
                }
                for row in predictions.chunks_mut(width) {
                    let total: f64 = row.iter().sum();
                    row.iter_mut().for_each(|own| *own /= total);
                }
            }
            _ if self.has_logit_link() => {
                for (own, &score) in predictions.iter_mut().zip(scores) {
                    *own = sigmoid(score);
                }
            }
            _ if self.is_exponential() => {
                for (own, &score) in predictions.iter_mut().zip(scores) {
                    *own = mean_of(score);
                }
            }
            // Sorting is what keeps quantiles from crossing, and it never raises their total loss.
            _ => {
                predictions.copy_from_slice(scores);
                predictions.chunks_mut(width).for_each(|row| row.sort_unstable_by(f64::total_cmp));
            }
        }
    }
}

/// The inverse of the log link. No exposure gives a score of minus infinity, and a mean of exactly zero.
#[inline(always)]
pub fn mean_of(score: f64) -> f64 {
    if score == f64::NEG_INFINITY { 0.0 } else { exp(score) }
}
