//! Learns the ridge penalties from the coefficients themselves, by empirical Bayes.
//!
//! The coefficients of one kind in one feature share a variance, which is drawn towards that of all of their kind.
//! So a feature that shows no effect is held near zero, and one with a strong effect is left nearly free.

use super::basis::Kind;

const KINDS: usize = 3;
/// The degrees of freedom with which a kind draws each of its groups.
const PULL: f64 = 2.0;

pub(super) struct Prior {
    /// For each coefficient, its group. The intercepts have none.
    groups: Vec<Option<usize>>,
    /// For each group.
    kinds: Vec<Kind>,
    variances: Vec<f64>,
}

impl Prior {
    /// `terms` has the kinds of each term's coefficients. Each output has an intercept, and then all of those.
    pub fn new(terms: impl Iterator<Item = Vec<Kind>>, outputs: usize, variance: f64) -> Self {
        let (mut groups, mut kinds) = (vec![None], Vec::new());
        for term in terms {
            for group in term.chunk_by(|a, b| a == b) {
                groups.extend(group.iter().map(|_| Some(kinds.len())));
                kinds.push(group[0]);
            }
        }
        let variances = kinds.iter().map(|&kind| if kind == Kind::Wave { variance / 2.0 } else { variance }).collect();
        Self { groups: groups.repeat(outputs), kinds, variances }
    }

    pub fn penalties(&self, dispersion: f64) -> Vec<f64> {
        self.groups.iter().map(|group| group.map_or(0.0, |group| dispersion / self.variances[group])).collect()
    }

    /// It gives the degrees of freedom that the coefficients have taken.
    pub fn update(&mut self, coefficients: &[f64], penalties: &[f64], curvatures: &[f64]) -> f64 {
        let (mut own, mut pooled) = (vec![[0.0; 2]; self.kinds.len()], [[0.0; 2]; KINDS]);
        for (at, group) in self.groups.iter().enumerate().filter_map(|(at, group)| Some((at, (*group)?))) {
            let freedom = curvatures[at] / (curvatures[at] + penalties[at]);
            for sums in [&mut own[group], &mut pooled[self.kinds[group] as usize]] {
                *sums = [sums[0] + coefficients[at] * coefficients[at], sums[1] + freedom];
            }
        }
        for ((variance, [squares, freedom]), &kind) in self.variances.iter_mut().zip(own).zip(&self.kinds) {
            let [all_squares, all_freedom] = pooled[kind as usize];
            let found = (squares + PULL * all_squares / all_freedom) / (freedom + PULL);
            *variance = found.max(*variance / 10.0).min(*variance * 10.0);
        }
        pooled.iter().map(|[_, freedom]| freedom).sum()
    }
}
