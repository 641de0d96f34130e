//! Summarises a feature's values in one pass. The profiles of different shards merge exactly.

use gbm_base::data::{Categories, MISSING_CODE};
use gbm_base::numeric::{Merge, tasks};
use serde::{Deserialize, Serialize};

use super::sketch::ValueSketch;

#[derive(Serialize, Deserialize)]
pub enum FeatureProfile {
    Numbers(ValueSketch),
    Categories(CategoryCounts),
}

#[derive(Serialize, Deserialize)]
pub struct CategoryCounts {
    pub categories: Categories,
    /// The number of rows in each category, followed by the number of rows whose value is missing.
    pub rows: Vec<usize>,
}

impl CategoryCounts {
    /// Counts the rows of each category. `codes` holds each row's index in `categories`, or [`MISSING_CODE`].
    pub fn count(categories: Categories, codes: &[u32]) -> Self {
        let count = categories.len();
        let count_chunk = |codes: &[u32]| {
            let mut rows = vec![0; count + 1];
            codes.iter().for_each(|&code| rows[if code == MISSING_CODE { count } else { code as usize }] += 1);
            rows
        };
        let chunk_counts = tasks::map(codes.chunks((8 * count).max(1 << 16)), codes.len(), count_chunk);
        Self { categories, rows: Merge::merge_all(chunk_counts).unwrap_or_else(|| count_chunk(&[])) }
    }
}

impl Merge for CategoryCounts {
    fn merge(&mut self, other: Self) {
        let new_codes = self.categories.merge_and_recode(other.categories);
        // `new_codes` maps each side's old codes to the merged codes. The missing values stay last.
        let (count, mut rows) = (self.categories.len(), vec![0; self.categories.len() + 1]);
        for (new_codes, old_rows) in new_codes.into_iter().zip([&self.rows, &other.rows]) {
            let new_codes = new_codes.into_iter().chain([count as u32]);
            new_codes.zip(old_rows).for_each(|(code, old_rows)| rows[code as usize] += old_rows);
        }
        self.rows = rows;
    }
}

impl Merge for FeatureProfile {
    fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Numbers(sketch), Self::Numbers(other)) => sketch.merge(other),
            (Self::Categories(counts), Self::Categories(other)) => counts.merge(other),
            _ => unreachable!("the request says which features are categorical"),
        }
    }
}

impl FeatureProfile {
    /// Returns the number of entries that the profile stores.
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(sketch) => sketch.len(),
            Self::Categories(counts) => counts.rows.len(),
        }
    }

    /// Returns the bytes that the categories' names take.
    pub fn category_bytes(&self) -> usize {
        if let Self::Categories(counts) = self { counts.categories.bytes() } else { 0 }
    }

    /// Returns the number of distinct values, if they have one and a half rows each on average. The attributes of a
    /// customer with several rows repeat in that way.
    pub fn repeated_values(&self, rows: usize) -> Option<usize> {
        let distinct = match self {
            Self::Numbers(sketch) => sketch.estimated_distinct(),
            Self::Categories(counts) => counts.categories.len(),
        };
        (3 * distinct <= 2 * rows).then_some(distinct)
    }

    /// Returns the number of distinct values of a numeric feature, if its sketch shows only whole numbers.
    pub fn distinct_whole_numbers(&self) -> Option<usize> {
        let Self::Numbers(sketch) = self else { return None };
        sketch.has_only_whole_numbers().then(|| sketch.estimated_distinct())
    }

    /// Returns the probability that two random rows have the same value. It is zero for a numeric feature with many
    /// distinct values, which counts as continuous.
    pub fn collision_rate(&self) -> f64 {
        const MAX_DISCRETE_VALUES: usize = 255;
        match self {
            Self::Numbers(sketch) if sketch.exact_distinct().is_some_and(|count| count <= MAX_DISCRETE_VALUES) => {
                sketch.collision_rate()
            }
            Self::Numbers(_) => 0.0,
            Self::Categories(CategoryCounts { rows, .. }) => {
                let total_rows = rows.iter().sum::<usize>() as f64;
                rows.iter().map(|&count| (count as f64 / total_rows).powi(2)).sum()
            }
        }
    }
}
