//! Chooses the bins of each feature from its profile, and records what every column's bins mean.

use std::cmp::Reverse;

use gbm_base::data::{Categories, ColumnReader, FeatureType};
use gbm_model::model::{Decision, Feature};
use serde::{Deserialize, Serialize};

use super::edges::Edges;
use super::profile::{CategoryCounts, FeatureProfile};
use super::sketch::ValueSketch;

/// The default of `max_bins`. A categorical feature may get more, as `default_category_bins` explains.
pub const DEFAULT_MAX_BINS: usize = 255;
const MAX_CATEGORY_BINS: usize = 4_095;
/// If a feature has more categories than bins, a category needs this many rows to get a bin to itself.
const MIN_ROWS_PER_CATEGORY: usize = 10;

/// The meaning of one column's bins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeatureBins {
    /// The index of the feature that the column comes from.
    pub feature: usize,
    /// The bin of the missing values. It is the last bin, so this is also the number of other bins.
    pub missing_bin: usize,
    /// Whether any row is in the bin of the missing values.
    pub has_missing: bool,
    /// The edges of a numeric column, or `None` if each bin is a category.
    pub edges: Option<Edges>,
    /// The index of the encoding that gives the column's values, if they are not the feature's own values.
    pub encoding: Option<usize>,
    /// The category code of each bin, in ascending order. Any other category shares the bin of the missing values.
    pub codes: Vec<u32>,
}

/// The features of a table, and the columns that they are binned into.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BinMapper {
    pub features: Vec<Feature>,
    /// One column for each numeric or categorical feature that can be split on. Encoded columns are not listed here.
    pub columns: Vec<FeatureBins>,
    /// The indices of the features that have more categories than `max_bins`, and so are target-encoded.
    pub encoded_features: Vec<usize>,
    /// The indices of the features that are free text or tags.
    pub text_features: Vec<usize>,
}

impl BinMapper {
    /// Chooses the bins of the feature at `index`, and returns a mapper that has only that feature. `requested_bins` is
    /// the `max_bins` option, if the user set it.
    pub fn for_feature(
        index: usize,
        reader: &ColumnReader,
        profile: FeatureProfile,
        requested_bins: Option<usize>,
    ) -> Self {
        let max_bins = requested_bins.unwrap_or(DEFAULT_MAX_BINS);
        let mut feature = Feature::new(reader.name.clone(), reader.feature_type);
        let column = match profile {
            FeatureProfile::Numbers(sketch) => FeatureBins::from_sketch(index, &sketch, max_bins),
            FeatureProfile::Categories(CategoryCounts { categories, rows }) => {
                let (counts, missing_rows) = (&rows[..categories.len()], rows[categories.len()]);
                feature.categories = Some(categories);
                feature.lists_all_seen = true;
                FeatureBins::from_categories(index, counts, missing_rows, requested_bins)
            }
        };
        let is_encoded = feature.categories.as_ref().is_some_and(|categories| categories.len() > max_bins);
        Self {
            features: vec![feature],
            columns: Vec::from_iter(column),
            encoded_features: Vec::from_iter(is_encoded.then_some(index)),
            text_features: Vec::new(),
        }
    }

    /// Returns a mapper that has only the feature at `index`, which is free text or tags with the vocabulary `terms`.
    pub fn for_text_feature(index: usize, reader: &ColumnReader, terms: Categories) -> Self {
        let (categories, is_free_text) = (Some(terms), reader.feature_type == FeatureType::Text);
        let feature = Feature { categories, is_free_text, ..Feature::new(reader.name.clone(), reader.feature_type) };
        Self { features: vec![feature], text_features: vec![index], ..Self::default() }
    }

    /// Appends the mapper of the features that follow.
    pub fn append(&mut self, later: Self) {
        self.features.extend(later.features);
        self.columns.extend(later.columns);
        self.encoded_features.extend(later.encoded_features);
        self.text_features.extend(later.text_features);
    }
}

impl FeatureBins {
    /// Chooses the bins of a numeric column. Returns `None` if every row would be in the same bin.
    pub fn from_sketch(feature: usize, sketch: &ValueSketch, max_bins: usize) -> Option<Self> {
        let edges = Edges::choose(sketch, max_bins);
        let missing_bin = edges.edges.len() + 1;
        let has_missing = sketch.missing > 0;
        let varies = has_missing || !edges.edges.is_empty();
        varies.then_some(Self {
            feature,
            missing_bin,
            has_missing,
            edges: Some(edges),
            encoding: None,
            codes: Vec::new(),
        })
    }

    /// Works like [`Self::from_sketch`], for values that cross fitting gave the training rows. New rows will get
    /// different values, so no bin is treated as holding one exact value.
    pub fn from_out_of_fold_sketch(feature: usize, sketch: &ValueSketch, max_bins: usize) -> Option<Self> {
        let mut feature_bins = Self::from_sketch(feature, sketch, max_bins)?;
        feature_bins.edges.as_mut()?.values.clear();
        Some(feature_bins)
    }

    /// Chooses the bins of a categorical column from each category's number of rows. Returns `None` if no category gets
    /// a bin, or if a single category gets one and no value is missing.
    fn from_categories(feature: usize, counts: &[usize], missing_rows: usize, max_bins: Option<usize>) -> Option<Self> {
        let codes = choose_binned_categories(counts, max_bins.unwrap_or_else(|| default_category_bins(counts)));
        let varies = codes.len() > 1 || (codes.len() == 1 && missing_rows > 0);
        let has_missing = missing_rows > 0 || codes.len() < counts.len();
        varies.then_some(Self { feature, missing_bin: codes.len(), has_missing, edges: None, encoding: None, codes })
    }

    /// Returns the decision that sends a numeric column's bins up to `bin` left, and those after `gap_end` right.
    /// It divides the bins between them, and this also returns the last one that it sends left.
    #[inline]
    pub(crate) fn threshold_decision(&self, bin: usize, gap_end: usize) -> (Decision, usize) {
        let edges = self.edges.as_ref().expect("only a numeric column has thresholds");
        let (threshold, last_left_bin) = edges.threshold(bin, gap_end);
        match self.encoding {
            Some(encoding) => (Decision::Derived { encoding: encoding as u32, threshold }, last_left_bin),
            None => (Decision::Numerical(threshold), last_left_bin),
        }
    }

    /// Returns the edges between the bins. A categorical column has none.
    pub fn edges(&self) -> &[f64] {
        self.edges.as_ref().map_or(&[], |edges| &edges.edges)
    }

    /// Returns the number of bins, including the bin of the missing values.
    pub fn bin_count(&self) -> usize {
        self.missing_bin + 1
    }
}

/// Returns the number of bins for a categorical feature when `max_bins` is not set.
///
/// If frequent categories hold at least 80% of the rows, each of them gets a bin, up to [`MAX_CATEGORY_BINS`]. They
/// have enough rows to show effects of their own, which pooling them would hide.
fn default_category_bins(counts: &[usize]) -> usize {
    let frequent = || counts.iter().filter(|&&count| count >= MIN_ROWS_PER_CATEGORY);
    let cover_most_rows = 5 * frequent().sum::<usize>() >= 4 * counts.iter().sum::<usize>();
    if cover_most_rows { frequent().count().clamp(DEFAULT_MAX_BINS, MAX_CATEGORY_BINS) } else { DEFAULT_MAX_BINS }
}

/// Returns the codes of the categories that get a bin each, in ascending order. If not all the categories fit, the most
/// frequent ones get bins, provided that they hold at least half of the rows. Otherwise no category does.
fn choose_binned_categories(counts: &[usize], max_bins: usize) -> Vec<u32> {
    let mut codes: Vec<u32> = (0..counts.len() as u32).collect();
    if codes.len() <= max_bins {
        return codes;
    }
    codes.select_nth_unstable_by_key(max_bins, |&code| (Reverse(counts[code as usize]), code));
    codes.truncate(max_bins);
    codes.retain(|&code| counts[code as usize] >= MIN_ROWS_PER_CATEGORY);
    codes.sort_unstable();
    let covered_rows: usize = codes.iter().map(|&code| counts[code as usize]).sum();
    if 2 * covered_rows >= counts.iter().sum() { codes } else { Vec::new() }
}
