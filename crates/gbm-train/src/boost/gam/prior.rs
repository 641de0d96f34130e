//! Learns the ridge penalties from the coefficients themselves, by empirical Bayes.
//!
//! A *group* is the coefficients of one kind in one term, over all the outputs. A group has one prior variance, which
//! is shrunk towards the pooled variance of its kind. So a feature that shows no effect is held near zero, and a
//! feature with a strong effect is hardly penalised.

use super::basis::CoefficientKind;

/// In a group's variance, the pooled variance of its kind counts as this many degrees of freedom.
const POOLED_DEGREES_OF_FREEDOM: f64 = 2.0;
/// One update changes a variance by at most this factor.
const MAX_VARIANCE_CHANGE: f64 = 10.0;

pub(super) struct Prior {
    /// The group of each coefficient. The intercepts have none, and are not penalised.
    group_of_coefficient: Vec<Option<usize>>,
    groups: Vec<Group>,
}

struct Group {
    kind: CoefficientKind,
    variance: f64,
}

/// Sums over some coefficients. The first divided by the second estimates those coefficients' variance.
#[derive(Clone, Copy, Default)]
struct VarianceSums {
    squares: f64,
    degrees_of_freedom: f64,
}

impl Prior {
    /// Returns a prior in which every group has `variance`, except that waves have half of it.
    ///
    /// `terms` has the kinds of each term's coefficients. Each output has an intercept, followed by all of those.
    pub fn new(terms: impl Iterator<Item = Vec<CoefficientKind>>, outputs: usize, variance: f64) -> Self {
        let (mut group_of_coefficient, mut groups) = (vec![None], Vec::new());
        for term_kinds in terms {
            for group_kinds in term_kinds.chunk_by(|a, b| a == b) {
                let kind = group_kinds[0];
                group_of_coefficient.extend(group_kinds.iter().map(|_| Some(groups.len())));
                groups.push(Group {
                    kind,
                    variance: if kind == CoefficientKind::Wave { variance / 2.0 } else { variance },
                });
            }
        }
        Self { group_of_coefficient: group_of_coefficient.repeat(outputs), groups }
    }

    /// Returns the ridge penalty of each coefficient: the dispersion of the noise over the coefficient's prior
    /// variance.
    pub fn penalties(&self, dispersion: f64) -> Vec<f64> {
        let penalty = |group: usize| dispersion / self.groups[group].variance;
        self.group_of_coefficient.iter().map(|group| group.map_or(0.0, penalty)).collect()
    }

    /// Estimates the variances again from `coefficients`. Returns the effective degrees of freedom of all the groups.
    pub fn update(&mut self, coefficients: &[f64], penalties: &[f64], hessian_diagonal: &[f64]) -> f64 {
        let mut group_sums = vec![VarianceSums::default(); self.groups.len()];
        let mut kind_sums = [VarianceSums::default(); CoefficientKind::COUNT];
        for (index, &group) in self.group_of_coefficient.iter().enumerate() {
            let Some(group) = group else { continue };
            // This is near 1 if the data sets the coefficient, and near 0 if the penalty does.
            let degrees_of_freedom = hessian_diagonal[index] / (hessian_diagonal[index] + penalties[index]);
            for sums in [&mut group_sums[group], &mut kind_sums[self.groups[group].kind as usize]] {
                sums.squares += coefficients[index] * coefficients[index];
                sums.degrees_of_freedom += degrees_of_freedom;
            }
        }
        for (Group { kind, variance }, sums) in self.groups.iter_mut().zip(group_sums) {
            let pooled = kind_sums[*kind as usize];
            let pooled_squares = POOLED_DEGREES_OF_FREEDOM * pooled.squares / pooled.degrees_of_freedom;
            let estimate = (sums.squares + pooled_squares) / (sums.degrees_of_freedom + POOLED_DEGREES_OF_FREEDOM);
            // Unlike `clamp`, `max` also replaces an estimate of NaN.
            *variance = estimate.max(*variance / MAX_VARIANCE_CHANGE).min(*variance * MAX_VARIANCE_CHANGE);
        }
        kind_sums.iter().map(|sums| sums.degrees_of_freedom).sum()
    }
}
