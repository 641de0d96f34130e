//! Decides, from a formula alone, how training should find leaf values. A line search works for every loss. Newton's
//! method and quantiles are faster, but suit only some losses.

use super::Link;
use super::program::Program;
use super::syntax::{Binary, Node, Syntax, Unary};

/// Under a log or logit link, a Newton step changes the raw score by at most this.
const MAX_STEP_UNDER_LINK: f64 = 1.0;
/// A Newton step may pass the minimum if the gradient there is less than this fraction of the gradient at its start.
const MAX_OVERSHOOT: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LossShape {
    /// A Newton step lands near the minimum from every point that was probed.
    Curved {
        /// Whether the link is log and the hessian does not depend on the target, as in the Poisson loss.
        is_poisson_like: bool,
        /// Under a logit link, the ratio of the hessian to the hessian of the log loss.
        hessian_scale: f64,
    },
    /// The loss is `factor` times the pinball loss, so the best leaf value is the quantile `level` of the residuals.
    Pinball { level: f64, factor: f64 },
    /// The loss needs a line search.
    Other,
}

impl LossShape {
    /// Finds the shape of a formula. `program` computes its loss, its gradient and its hessian.
    pub(super) fn classify(syntax: &Syntax, link: Link, program: &Program) -> Self {
        if link == Link::Identity
            && let (Some(under), Some(over)) = (slope_beside_target(syntax, -1.0), slope_beside_target(syntax, 1.0))
            && under < 0.0
            && over > 0.0
            && syntax.evaluate_all(0.0, 0.0)[syntax.root] == 0.0
        {
            return Self::Pinball { level: under / (under - over), factor: over - under };
        }
        if !newton_steps_converge(program, link) {
            return Self::Other;
        }
        let two_targets = if link == Link::Log { [1.0, 2.0] } else { [0.0, 1.0] };
        let [_, _, hessians] = evaluate(program, &two_targets, &[0.0; 2]);
        let is_poisson_like = link == Link::Log && (hessians[0] / hessians[1] - 1.0).abs() < 1e-9;
        // At a raw score of 0, the log loss has a hessian of 1/4 for either target.
        let ratio = 2.0 * (hessians[0] + hessians[1]);
        let hessian_scale = if ratio.is_normal() && ratio > 0.0 { ratio } else { 1.0 };
        Self::Curved { is_poisson_like, hessian_scale }
    }
}

/// Returns the losses, the gradients and the hessians.
fn evaluate(program: &Program, targets: &[f64], scores: &[f64]) -> [Vec<f64>; 3] {
    let mut results = [(); 3].map(|()| vec![0.0; targets.len()]);
    program.run(targets, scores, &mut results.each_mut().map(Vec::as_mut_slice));
    results
}

/// Takes one Newton step from each probe that has a slope, and returns whether every step ends near the minimum.
fn newton_steps_converge(program: &Program, link: Link) -> bool {
    let (targets, scores) = probes(link);
    let [losses, gradients, hessians] = evaluate(program, &targets, &scores);
    let max_step = if link == Link::Identity { f64::MAX } else { MAX_STEP_UNDER_LINK };
    let after_step = |row: usize| scores[row] - (gradients[row] / hessians[row]).clamp(-max_step, max_step);
    let new_scores: Vec<_> = (0..scores.len()).map(after_step).collect();
    let [_, new_gradients, _] = evaluate(program, &targets, &new_scores);
    let mut sloped = (0..scores.len()).filter(|&row| losses[row].is_finite() && gradients[row] != 0.0).peekable();
    sloped.peek().is_some()
        && sloped.all(|row| hessians[row] > 0.0 && new_gradients[row] / gradients[row] > -MAX_OVERSHOOT)
}

/// Returns targets of many sizes and, paired with them, raw scores both near and far. No score is so far from its
/// target that a derivative is lost to rounding.
fn probes(link: Link) -> (Vec<f64>, Vec<f64>) {
    let with_both_signs = |sizes: Vec<f64>| sizes.into_iter().flat_map(|size| [-size, size]);
    let powers_of_ten =
        |min: i32, max: i32| (min..=max).map(|power| libm::pow(10.0, power.into())).collect::<Vec<f64>>();
    let gaps = || with_both_signs(vec![0.03, 0.3, 0.7, 1.3, 2.1, 4.3, 9.1]);
    match link {
        Link::Identity => {
            let around = |target: f64| {
                let gaps = with_both_signs(powers_of_ten(-8, 15)).filter(move |gap| gap.abs() > 1e-6 * target.abs());
                gaps.map(move |gap| (target, target + 1.37 * gap))
            };
            with_both_signs(vec![1e-3, 1.0, 30.0, 1e4, 1e8]).chain([0.0]).flat_map(around).unzip()
        }
        Link::Log => {
            let around = |target: f64| gaps().map(move |gap| (target, libm::log(target.max(1e-3)) + gap));
            powers_of_ten(-3, 8).into_iter().chain([0.0]).flat_map(around).unzip()
        }
        Link::Logit => [0.0, 1.0].into_iter().flat_map(|target| gaps().map(move |score| (target, score))).unzip(),
    }
}

/// The linear function `target * self.target + prediction * self.prediction + self.constant`.
#[derive(Clone, Copy)]
struct Linear {
    target: f64,
    prediction: f64,
    constant: f64,
}

impl Linear {
    const ZERO: Self = Self { target: 0.0, prediction: 0.0, constant: 0.0 };

    fn constant(constant: f64) -> Self {
        Self { constant, ..Self::ZERO }
    }

    fn as_constant(self) -> Option<f64> {
        (self.target == 0.0 && self.prediction == 0.0).then_some(self.constant)
    }

    /// Returns `k` if the function is `k * (prediction - target)`.
    fn as_multiple_of_error(self) -> Option<f64> {
        (self.target == -self.prediction && self.constant == 0.0).then_some(self.prediction)
    }

    fn times(self, factor: f64) -> Self {
        Self { target: self.target * factor, prediction: self.prediction * factor, constant: self.constant * factor }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            target: self.target + other.target,
            prediction: self.prediction + other.prediction,
            constant: self.constant + other.constant,
        }
    }

    fn minus(self, other: Self) -> Self {
        self.plus(other.times(-1.0))
    }
}

/// Returns `k` if the formula equals `k * (prediction - target)` wherever that difference has the sign of `side`.
fn slope_beside_target(syntax: &Syntax, side: f64) -> Option<f64> {
    // Returns a number with the sign that a function has on this side, if it has only one.
    let sign = |linear: Linear| linear.as_constant().or(linear.as_multiple_of_error().map(|factor| factor * side));
    // Each node as a linear function on this side, or `None` if it is not known to be one.
    let mut linears: Vec<Option<Linear>> = Vec::new();
    for &node in &syntax.nodes {
        let linearise = || {
            let has_constant_operands =
                node.operands().iter().all(|&id| linears[id].and_then(Linear::as_constant).is_some());
            Some(match node {
                Node::Target => Linear { target: 1.0, ..Linear::ZERO },
                Node::Variable => Linear { prediction: 1.0, ..Linear::ZERO },
                _ if has_constant_operands => {
                    Linear::constant(node.evaluate([0.0; 2], |id| linears[id].map_or(0.0, |linear| linear.constant)))
                }
                Node::Unary(Unary::Negate, a) => linears[a]?.times(-1.0),
                Node::Unary(Unary::Abs, a) => linears[a]?.times(sign(linears[a]?)?.signum()),
                Node::Binary(op, a, b) => match (op, linears[a]?, linears[b]?) {
                    (Binary::Add, a, b) => a.plus(b),
                    (Binary::Subtract, a, b) => a.minus(b),
                    (Binary::Multiply, a, b) => match a.as_constant() {
                        Some(factor) => b.times(factor),
                        None => a.times(b.as_constant()?),
                    },
                    (Binary::Divide, a, b) => a.times(1.0 / b.as_constant()?),
                    (Binary::Power, ..) => return None,
                    // Comparing `a` with `b` is the same as comparing the sign of `a - b` with 0.
                    (Binary::Less | Binary::LessOrEqual | Binary::Equal, a, b) => {
                        let operands = [sign(a.minus(b))?, 0.0];
                        Linear::constant(Node::Binary(op, 0, 1).evaluate([0.0; 2], |id| operands[id]))
                    }
                },
                Node::Select(condition, then, otherwise) => {
                    let holds = linears[condition]?.as_constant()? != 0.0;
                    linears[if holds { then } else { otherwise }]?
                }
                _ => return None,
            })
        };
        linears.push(linearise());
    }
    linears[syntax.root]?.as_multiple_of_error().filter(|factor| factor.is_finite())
}
