//! Turns features into columns of bins, which is all that growing a tree sees of them.
//!
//! A feature's [profile] decides its bins, once for all the rows. It gives one column, or none if it is constant. One
//! with more categories than bins is also [encoded](encode) as numbers, afresh for each set of training rows.
//! Free text and tags get only such columns. A column's last bin holds the missing values.

mod column;
mod distribution;
mod edges;
pub mod encode;
mod profile;
mod row_major;
mod sketch;

pub use column::BinnedColumn;
use edges::Edges;
use gbm_base::data::{Categories, FeatureType, Source};
use gbm_model::model::Feature;
pub use profile::{CategoryCounts, FeatureProfile};
pub use row_major::{Copied, RowMajorBins};
use serde::{Deserialize, Serialize};
pub use sketch::ValueSketch;

/// Of more categories than bins, one with fewer rows than this gets no bin of its own.
const MIN_ROWS_FOR_A_BIN: usize = 10;

/// With no `max_bins`, numbers get this many bins, and so do categories unless more are well filled.
pub const USUAL_BINS: usize = 255;
const MAX_CATEGORY_BINS: usize = 4_095;

/// What the bins of one column mean.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FeatureBins {
    pub feature: usize,
    /// The bin of missing values, which is also the number of other bins.
    pub missing: usize,
    /// The edges of a number, or `None` if each bin is a category.
    pub edges: Option<Edges>,
    /// The encoding that gives the number, if the feature is categorical.
    pub encoding: Option<usize>,
    /// The category of each bin, in ascending order. Any others are pooled with the missing values.
    pub codes: Vec<u32>,
}

/// The features as the usable rows showed them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BinMapper {
    pub features: Vec<Feature>,
    pub columns: Vec<FeatureBins>,
    /// The features with more categories than bins.
    pub encoded: Vec<usize>,
    /// The features that are free text or tags.
    pub bags: Vec<usize>,
}

impl BinMapper {
    /// The mapper of one feature, which is the `index`th.
    pub fn of(index: usize, source: &Source, profile: FeatureProfile, given_bins: Option<usize>) -> Self {
        let max_bins = given_bins.unwrap_or(USUAL_BINS);
        let mut feature = Feature::new(source.name.clone(), source.feature_type);
        let column = match profile {
            FeatureProfile::Numbers(sketch) => FeatureBins::of_numbers(index, &sketch, max_bins),
            FeatureProfile::Categories(CategoryCounts { categories, rows }) => {
                let (counts, missing) = (&rows[..categories.len()], rows[categories.len()]);
                (feature.categories, feature.lists_all_seen) = (Some(categories), true);
                let codes = commonest(counts, given_bins.unwrap_or_else(|| category_bins(counts)));
                let varies = codes.len() > 1 || (codes.len() == 1 && missing > 0);
                varies.then_some(FeatureBins {
                    feature: index,
                    missing: codes.len(),
                    edges: None,
                    encoding: None,
                    codes,
                })
            }
        };
        let is_encoded = feature.categories.as_ref().is_some_and(|categories| categories.len() > max_bins);
        Self {
            features: vec![feature],
            columns: Vec::from_iter(column),
            encoded: Vec::from_iter(is_encoded.then_some(index)),
            bags: Vec::new(),
        }
    }

    /// The same for free text or tags with these terms.
    pub fn of_bag(index: usize, source: &Source, terms: Categories) -> Self {
        let (categories, is_free_text) = (Some(terms), source.feature_type == FeatureType::Text);
        let feature = Feature { categories, is_free_text, ..Feature::new(source.name.clone(), source.feature_type) };
        Self { features: vec![feature], bags: vec![index], ..Self::default() }
    }

    /// Adds later features.
    pub fn append(&mut self, later: Self) {
        self.features.extend(later.features);
        self.columns.extend(later.columns);
        self.encoded.extend(later.encoded);
        self.bags.extend(later.bags);
    }
}

impl FeatureBins {
    /// `None` if all the rows would share a bin.
    pub fn of_numbers(feature: usize, sketch: &ValueSketch, max_bins: usize) -> Option<Self> {
        let edges = Edges::choose(sketch, max_bins);
        let (missing, varies) = (edges.edges.len() + 1, sketch.missing > 0 || !edges.edges.is_empty());
        varies.then_some(Self { feature, missing, edges: Some(edges), encoding: None, codes: Vec::new() })
    }

    /// The same for numbers that other folds gave the training rows. New rows get others, so no value is exact.
    pub fn out_of_fold(feature: usize, sketch: &ValueSketch, max_bins: usize) -> Option<Self> {
        let mut own = Self::of_numbers(feature, sketch, max_bins)?;
        own.edges.as_mut()?.values.clear();
        Some(own)
    }

    /// Empty for categories.
    pub fn edges(&self) -> &[f64] {
        self.edges.as_ref().map_or(&[], |own| &own.edges)
    }

    /// The bins, with that of the missing values.
    pub fn bins(&self) -> usize {
        self.missing + 1
    }
}

/// Where well-filled categories hold most of the rows, each can have effects of its own, which pooling would hide.
fn category_bins(rows: &[usize]) -> usize {
    let filled = || rows.iter().filter(|&&rows| rows >= MIN_ROWS_FOR_A_BIN);
    let are_usual = 5 * filled().sum::<usize>() >= 4 * rows.iter().sum::<usize>();
    if are_usual { filled().count().clamp(USUAL_BINS, MAX_CATEGORY_BINS) } else { USUAL_BINS }
}

/// The categories that get a bin of their own: all if they fit, or else the commonest if those hold much of the rows.
fn commonest(rows: &[usize], max_bins: usize) -> Vec<u32> {
    let mut own: Vec<u32> = (0..rows.len() as u32).collect();
    if own.len() <= max_bins {
        return own;
    }
    own.select_nth_unstable_by_key(max_bins, |&code| (std::cmp::Reverse(rows[code as usize]), code));
    own.truncate(max_bins);
    own.retain(|&code| rows[code as usize] >= MIN_ROWS_FOR_A_BIN);
    own.sort_unstable();
    let covered: usize = own.iter().map(|&code| rows[code as usize]).sum();
    if 2 * covered >= rows.iter().sum() { own } else { Vec::new() }
}
