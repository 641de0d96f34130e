//! Which features a leaf may split on, and in which direction.

use crate::math::mix;

#[derive(Clone, Debug, Default)]
pub(crate) struct Constraints {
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

    /// In which attempt a leaf tries each feature: the sampled `share` of the `usable` ones first, the other
    /// allowed ones only if those give no split, and the rest never.
    pub(super) fn attempts(&self, usable: &[usize], sets: &[usize], share: f64, salt: u64) -> Attempts {
        if share == 1.0 && self.interactions.is_empty() {
            return Attempts::All(Attempt::First);
        }
        let is_open = |feature: &usize| sets.iter().any(|&set| self.interactions[set].binary_search(feature).is_ok());
        let mut allowed: Vec<usize> =
            usable.iter().copied().filter(|f| self.interactions.is_empty() || is_open(f)).collect();
        let sampled = ((allowed.len() as f64 * share).round() as usize).max(1);
        if sampled < allowed.len() {
            allowed.select_nth_unstable_by_key(sampled, |&feature| mix(salt.wrapping_add(feature as u64)));
        }
        let mut attempts = vec![Attempt::Never; self.directions.len()];
        for (index, feature) in allowed.into_iter().enumerate() {
            attempts[feature] = if index < sampled { Attempt::First } else { Attempt::Second };
        }
        Attempts::Each(attempts)
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Attempts {
    All(Attempt),
    Each(Vec<Attempt>),
}

impl Attempts {
    /// Those of a leaf that cannot be split.
    pub const NONE: Self = Self::All(Attempt::Never);

    pub fn of(&self, feature: usize) -> Attempt {
        match self {
            Self::All(attempt) => *attempt,
            Self::Each(attempts) => attempts[feature],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Attempt {
    First,
    Second,
    Never,
}
