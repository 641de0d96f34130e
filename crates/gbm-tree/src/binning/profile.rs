//! What one pass over a feature learns about it.

use gbm_base::data::{Categories, MISSING};
use gbm_base::numeric::{Merge, tasks};
use serde::{Deserialize, Serialize};

use super::ValueSketch;

#[derive(Serialize, Deserialize)]
pub enum FeatureProfile {
    Numbers(ValueSketch),
    Categories(CategoryCounts),
}

#[derive(Serialize, Deserialize)]
pub struct CategoryCounts {
    pub categories: Categories,
    /// The rows of each category, and then those with none.
    pub rows: Vec<usize>,
}

impl CategoryCounts {
    pub fn new(categories: Categories, codes: &[u32]) -> Self {
        let count = categories.len();
        let of_part = |codes: &[u32]| {
            let mut rows = vec![0; count + 1];
            codes.iter().for_each(|&code| rows[if code == MISSING { count } else { code as usize }] += 1);
            rows
        };
        let parts = tasks::map(codes.chunks((8 * count).max(1 << 16)), codes.len(), of_part);
        Self { categories, rows: Merge::merge_all(parts).unwrap_or_else(|| of_part(&[])) }
    }
}

impl Merge for CategoryCounts {
    fn merge(&mut self, other: Self) {
        let codes = self.categories.absorb(other.categories);
        let (count, mut rows) = (self.categories.len(), vec![0; self.categories.len() + 1]);
        for (codes, part) in codes.into_iter().zip([&self.rows, &other.rows]) {
            codes.into_iter().chain([count as u32]).zip(part).for_each(|(code, own)| rows[code as usize] += own);
        }
        self.rows = rows;
    }
}

impl Merge for FeatureProfile {
    fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Numbers(own), Self::Numbers(other)) => own.merge(other),
            (Self::Categories(own), Self::Categories(other)) => own.merge(other),
            _ => unreachable!("the request says which features are categorical"),
        }
    }
}

impl FeatureProfile {
    /// The values that it lists.
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(sketch) => sketch.len(),
            Self::Categories(counts) => counts.rows.len(),
        }
    }

    /// The memory that its categories take.
    pub fn category_bytes(&self) -> usize {
        if let Self::Categories(counts) = self { counts.categories.bytes() } else { 0 }
    }

    /// If the values mostly repeat, as the traits of a customer with many rows do: how many there are.
    pub fn repeated_values(&self, rows: usize) -> Option<usize> {
        let distinct = match self {
            Self::Numbers(sketch) => sketch.estimated_distinct(),
            Self::Categories(counts) => counts.categories.len(),
        };
        (3 * distinct <= rows).then_some(distinct)
    }

    /// The chance that two rows have the same value. A number with many values counts as continuous.
    pub fn collision_rate(&self) -> f64 {
        const MAX_LEVELS: usize = 255;
        match self {
            Self::Numbers(sketch) if sketch.distinct().is_some_and(|count| count <= MAX_LEVELS) => {
                sketch.collision_rate()
            }
            Self::Numbers(_) => 0.0,
            Self::Categories(CategoryCounts { rows, .. }) => {
                let all = rows.iter().sum::<usize>() as f64;
                rows.iter().map(|&count| (count as f64 / all).powi(2)).sum()
            }
        }
    }
}
