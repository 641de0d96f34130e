//! Orders, matches and checks feature names.

use std::cmp::Ordering;
use std::collections::HashSet;

use crate::{Result, ensure};

/// Compares names in natural order, in which `x2` comes before `x10`. Only identical names compare as equal.
pub fn natural_order(first: &str, second: &str) -> Ordering {
    alphanumeric_sort::compare_str(first, second)
}

/// Returns text in lower case without leading or trailing spaces, so that different spellings of a name match.
pub fn trim_and_lowercase(text: &str) -> String {
    text.trim().to_lowercase()
}

/// Fails if a feature name occurs twice.
pub fn check_distinct_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::with_hasher(foldhash::fast::FixedState::default());
    for name in names {
        ensure!(seen.insert(name), Data, "the feature name '{name}' is used twice. Rename one of them.");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sorting and binary search need a total order. Without one, a model's bytes would depend on its column order.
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
