//! How the names of features are ordered and matched.

use std::cmp::Ordering;
use std::collections::HashSet;

use crate::{Result, ensure};

/// The order of names in which `x2` comes before `x10`. Only identical names compare as equal.
pub fn natural_order(first: &str, second: &str) -> Ordering {
    alphanumeric_sort::compare_str(first, second)
}

/// Text without its case and outer spaces, in which people's spellings of one name differ.
pub fn folded(text: &str) -> String {
    text.trim().to_lowercase()
}

/// Refuses a feature name that is used twice.
pub fn check_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::with_hasher(foldhash::fast::FixedState::default());
    for name in names {
        ensure!(seen.insert(name), Data, "the feature name '{name}' is used twice. Rename one of them.");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sorting and binary search both need this, and a model's bytes must not depend on the order of its columns.
    #[test]
    fn the_natural_order_is_total() {
        let (mut random, letters) = (fastrand::Rng::with_seed(0), ['0', '0', '1', '9', 'a', 'B', ' ', '.', '[', '章']);
        let mut name = || (0..random.usize(..6)).map(|_| letters[random.usize(..letters.len())]).collect::<String>();
        let mut names: Vec<String> = (0..600).map(|_| name()).collect();
        names.sort_by(|first, second| natural_order(first, second));
        names.dedup();
        for (i, first) in names.iter().enumerate() {
            for (j, second) in names.iter().enumerate() {
                assert_eq!(natural_order(first, second), i.cmp(&j), "{first:?} and {second:?}");
            }
        }
    }
}
