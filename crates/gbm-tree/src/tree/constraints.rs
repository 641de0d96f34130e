//! Decides which features a node may split on, from the interaction constraints and the feature sampling.

use gbm_base::numeric::math::mix;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Constraints {
    /// The monotone constraint of each feature: 1 if the score may only rise with it, -1 if it may only fall, or 0.
    pub monotone_directions: Vec<i8>,
    /// The interaction constraints: sets of features, each in ascending order. All the features on a path from the root
    /// must belong to one set. Empty if there are no such constraints.
    pub interactions: Vec<Vec<usize>>,
    /// The features that no split may use.
    pub ignored_features: Vec<usize>,
}

impl Constraints {
    /// Returns the indices of the interaction sets that are open at the root, which is all of them.
    pub(super) fn all_sets(&self) -> Vec<usize> {
        (0..self.interactions.len()).collect()
    }

    /// Returns those of `open_sets` that stay open below a split on `feature`, because they contain it.
    #[inline]
    pub(super) fn sets_open_below(&self, open_sets: &[usize], feature: usize) -> Vec<usize> {
        open_sets.iter().copied().filter(|&set| self.interactions[set].binary_search(&feature).is_ok()).collect()
    }

    /// Returns whether the interaction constraints let a node with these open sets split on `feature`.
    pub(super) fn allows(&self, open_sets: &[usize], feature: usize) -> bool {
        self.interactions.is_empty()
            || open_sets.iter().any(|&set| self.interactions[set].binary_search(&feature).is_ok())
    }

    /// Samples a node's features. The `usable` features that are in an open set are allowed. A random `fraction` of
    /// those are [`Candidacy::Sampled`], and the others are [`Candidacy::Fallback`].
    pub(super) fn sample_features(
        &self,
        usable: &[usize],
        open_sets: &[usize],
        fraction: f64,
        seed: u64,
    ) -> FeatureSample {
        if fraction == 1.0 && self.interactions.is_empty() && self.ignored_features.is_empty() {
            return FeatureSample::Uniform(Candidacy::Sampled);
        }
        let mut allowed: Vec<usize> =
            usable.iter().copied().filter(|&feature| self.allows(open_sets, feature)).collect();
        let sampled = ((allowed.len() as f64 * fraction).round() as usize).max(1);
        if sampled < allowed.len() {
            allowed.select_nth_unstable_by_key(sampled, |&feature| mix(seed.wrapping_add(feature as u64)));
        }
        let mut candidacies = vec![Candidacy::Excluded; self.monotone_directions.len()];
        for (index, feature) in allowed.into_iter().enumerate() {
            candidacies[feature] = if index < sampled { Candidacy::Sampled } else { Candidacy::Fallback };
        }
        FeatureSample::ByFeature(candidacies)
    }
}

/// The candidacy of every feature at one node.
#[derive(Debug, PartialEq)]
pub(super) enum FeatureSample {
    /// Every feature has the same candidacy.
    Uniform(Candidacy),
    ByFeature(Vec<Candidacy>),
}

/// By default, no feature is tried.
impl Default for FeatureSample {
    fn default() -> Self {
        Self::Uniform(Candidacy::Excluded)
    }
}

impl FeatureSample {
    pub fn candidacy(&self, feature: usize) -> Candidacy {
        match self {
            Self::Uniform(candidacy) => *candidacy,
            Self::ByFeature(candidacies) => candidacies[feature],
        }
    }
}

/// Whether a node tries to split on a feature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Candidacy {
    /// The feature is tried first.
    Sampled,
    /// The feature is tried only if no sampled feature gives a split.
    Fallback,
    /// The feature is never tried.
    Excluded,
}
