//! Which features a leaf may split on, and in which direction.

use gbm_base::numeric::math::mix;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Constraints {
    /// For each feature: 1 if the score may only rise with it, -1 if only fall, or 0.
    pub directions: Vec<i8>,
    /// The sets of features that may share a path, each in ascending order. Empty if any may.
    pub interactions: Vec<Vec<usize>>,
}

impl Constraints {
    /// The sets of interactions that are open at the root.
    pub(super) fn all_sets(&self) -> Vec<usize> {
        (0..self.interactions.len()).collect()
    }

    /// Those of `sets` that stay open below a split on a feature.
    pub(super) fn narrowed(&self, sets: &[usize], feature: usize) -> Vec<usize> {
        sets.iter().copied().filter(|&set| self.interactions[set].binary_search(&feature).is_ok()).collect()
    }

    /// Which features a leaf tries: the sampled `share` of the `usable` ones first, the other
    /// allowed ones only if those give no split, and the rest never.
    pub(super) fn feature_sample(&self, usable: &[usize], sets: &[usize], share: f64, seed: u64) -> FeatureSample {
        if share == 1.0 && self.interactions.is_empty() {
            return FeatureSample::All(Candidacy::Sampled);
        }
        let is_open = |feature: &usize| sets.iter().any(|&set| self.interactions[set].binary_search(feature).is_ok());
        let mut allowed: Vec<usize> =
            usable.iter().copied().filter(|f| self.interactions.is_empty() || is_open(f)).collect();
        let sampled = ((allowed.len() as f64 * share).round() as usize).max(1);
        if sampled < allowed.len() {
            allowed.select_nth_unstable_by_key(sampled, |&feature| mix(seed.wrapping_add(feature as u64)));
        }
        let mut feature_sample = vec![Candidacy::Excluded; self.directions.len()];
        for (index, feature) in allowed.into_iter().enumerate() {
            feature_sample[feature] = if index < sampled { Candidacy::Sampled } else { Candidacy::Fallback };
        }
        FeatureSample::Each(feature_sample)
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum FeatureSample {
    All(Candidacy),
    Each(Vec<Candidacy>),
}

impl FeatureSample {
    /// That of a leaf that cannot be split.
    pub const NONE: Self = Self::All(Candidacy::Excluded);

    pub fn of(&self, feature: usize) -> Candidacy {
        match self {
            Self::All(candidacy) => *candidacy,
            Self::Each(feature_sample) => feature_sample[feature],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Candidacy {
    Sampled,
    Fallback,
    Excluded,
}
