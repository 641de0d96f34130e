//! Decides from a formula alone how a leaf's step is to be found. A line search is always sound; the others are faster.

use super::Link;
use super::program::Program;
use super::syntax::{Binary, Node, Syntax, Unary};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Newton's step lands near the minimum, wherever it was tried.
    Curved {
        /// Whether the hessian is that of a count, which grows with the prediction whatever the target.
        is_count: bool,
        /// Under a logit link, the hessian over that of the log loss.
        unit: f64,
    },
    /// A multiple of the pinball loss, whose line search is a quantile.
    Pinball {
        level: f64,
        factor: f64,
    },
    Other,
}

impl Shape {
    /// `derivatives` gives the loss, the gradient and the hessian.
    pub(super) fn of(syntax: &Syntax, link: Link, derivatives: &Program) -> Self {
        if link == Link::Identity
            && let (Some(under), Some(over)) = (slope_beside_target(syntax, -1.0), slope_beside_target(syntax, 1.0))
            && under < 0.0
            && over > 0.0
            && syntax.values(0.0, 0.0)[syntax.root] == 0.0
        {
            return Self::Pinball { level: under / (under - over), factor: over - under };
        }
        let at = |targets: &[f64], scores: &[f64]| {
            let mut terms = [(); 3].map(|()| vec![0.0; targets.len()]);
            derivatives.run(targets, scores, &mut terms.each_mut().map(Vec::as_mut_slice));
            terms
        };
        let (targets, scores) = probes(link);
        let ([losses, gradients, hessians], longest) =
            (at(&targets, &scores), if link == Link::Identity { f64::MAX } else { 1.0 });
        let stepped =
            (0..scores.len()).map(|row| scores[row] - (gradients[row] / hessians[row]).clamp(-longest, longest));
        let [_, later, _] = at(&targets, &stepped.collect::<Vec<_>>());
        let mut sloped = (0..scores.len()).filter(|&row| losses[row].is_finite() && gradients[row] != 0.0).peekable();
        // A step may pass the minimum, but must end where the loss is less steep.
        if sloped.peek().is_none() || !sloped.all(|row| hessians[row] > 0.0 && later[row] / gradients[row] > -0.9) {
            return Self::Other;
        }
        let [_, _, pair] = at(if link == Link::Log { &[1.0, 2.0] } else { &[0.0, 1.0] }, &[0.0; 2]);
        let unit = Some(2.0 * (pair[0] + pair[1])).filter(|unit| unit.is_normal() && *unit > 0.0).unwrap_or(1.0);
        Self::Curved { is_count: link == Link::Log && (pair[0] / pair[1] - 1.0).abs() < 1e-9, unit }
    }
}

/// Targets of many sizes, each with scores near it and far from it. None is so far that a derivative is lost to rounding.
fn probes(link: Link) -> (Vec<f64>, Vec<f64>) {
    let both_ways = |sizes: Vec<f64>| sizes.into_iter().flat_map(|size| [-size, size]);
    let powers =
        |least: i32, most: i32| (least..=most).map(|power| libm::pow(10.0, power.into())).collect::<Vec<f64>>();
    let gaps = || both_ways(vec![0.03, 0.3, 0.7, 1.3, 2.1, 4.3, 9.1]);
    match link {
        Link::Identity => {
            let around = |target: f64| {
                let gaps = both_ways(powers(-8, 15)).filter(move |gap| gap.abs() > 1e-6 * target.abs());
                gaps.map(move |gap| (target, target + 1.37 * gap))
            };
            both_ways(vec![1e-3, 1.0, 30.0, 1e4, 1e8]).chain([0.0]).flat_map(around).unzip()
        }
        Link::Log => {
            let around = |target: f64| gaps().map(move |gap| (target, libm::log(target.max(1e-3)) + gap));
            powers(-3, 8).into_iter().chain([0.0]).flat_map(around).unzip()
        }
        Link::Logit => [0.0, 1.0].into_iter().flat_map(|target| gaps().map(move |score| (target, score))).unzip(),
    }
}

/// The factors on the target and on the prediction, and a constant.
type Line = [f64; 3];

/// If the formula is a multiple of `prediction - target` wherever that has the sign of `side`, the multiple.
fn slope_beside_target(syntax: &Syntax, side: f64) -> Option<f64> {
    let number = |line: Line| (line[..2] == [0.0; 2]).then_some(line[2]);
    let multiple = |line: Line| (line[0] == -line[1] && line[2] == 0.0).then_some(line[1]);
    let sign = |line: Line| number(line).or(multiple(line).map(|factor| factor * side));
    let scaled = |line: Line, factor: f64| line.map(|own| own * factor);
    let sum = |a: Line, b: Line| [0, 1, 2].map(|at| a[at] + b[at]);
    let mut lines: Vec<Option<Line>> = Vec::new();
    for &node in &syntax.nodes {
        let line = || {
            let known: Option<Vec<f64>> = node.operands().iter().map(|&id| number(lines[id]?)).collect();
            Some(match node {
                Node::Target => [1.0, 0.0, 0.0],
                Node::Variable => [0.0, 1.0, 0.0],
                _ if known.is_some() => [0.0, 0.0, node.value([0.0; 2], |id| lines[id].map_or(0.0, |line| line[2]))],
                Node::Unary(Unary::Negate, a) => scaled(lines[a]?, -1.0),
                Node::Unary(Unary::Abs, a) => scaled(lines[a]?, sign(lines[a]?)?.signum()),
                Node::Binary(op, a, b) => match (op, lines[a]?, lines[b]?) {
                    (Binary::Add, a, b) => sum(a, b),
                    (Binary::Subtract, a, b) => sum(a, scaled(b, -1.0)),
                    (Binary::Multiply, a, b) => number(a).map(|a| scaled(b, a)).or(number(b).map(|b| scaled(a, b)))?,
                    (Binary::Divide, a, b) => scaled(a, 1.0 / number(b)?),
                    (Binary::Power, ..) => return None,
                    (_, a, b) => {
                        let gap = [sign(sum(a, scaled(b, -1.0)))?, 0.0];
                        [0.0, 0.0, Node::Binary(op, 0, 1).value([0.0; 2], |id| gap[id])]
                    }
                },
                Node::Select(a, b, c) => lines[if number(lines[a]?)? != 0.0 { b } else { c }]?,
                _ => return None,
            })
        };
        lines.push(line());
    }
    multiple(lines[syntax.root]?).filter(|factor| factor.is_finite())
}
