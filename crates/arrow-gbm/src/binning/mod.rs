//! Turns features into columns of bins, which is all that growing a tree sees of them.
//!
//! A feature gives one column, or several if it is encoded, or none if it is constant. A column's last bin holds
//! the missing values.

mod binner;
mod column;
mod edges;
mod encode;
mod row_major;

use rayon::prelude::*;

pub(crate) use binner::Binner;
pub(crate) use column::BinnedColumn;
use edges::Edges;
pub(crate) use encode::FOLDS;
pub(crate) use row_major::{ROW_BYTES, RowMajorBins};

use crate::data::Dataset;
use crate::data::Rows;
use crate::data::{Lookup, MISSING, Source, factorize};
use crate::loss::gradients::Gradients;
use crate::model::{Encoding, Feature};
use crate::monitor::proceed;
use crate::numeric::grain;
use crate::{Monitor, Result};

/// Of more categories than bins, one with fewer rows than this gets no bin of its own.
const FEWEST_ROWS_FOR_A_BIN: usize = 10;

/// What the bins of one column mean.
#[derive(Debug)]
pub(crate) struct FeatureBins {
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

/// The features as the fitted rows showed them.
#[derive(Debug, Default)]
pub(crate) struct BinMapper {
    pub features: Vec<Feature>,
    pub encodings: Vec<Encoding>,
    pub columns: Vec<FeatureBins>,
}

/// What binning needs beside the features.
pub(crate) struct Binning<'a> {
    pub dataset: &'a Dataset,
    /// For each feature, whether it is categorical.
    pub categorical: &'a [bool],
    pub max_bins: usize,
    /// The derivatives at the starting scores, which encodings are made of.
    pub gradients: &'a [Gradients],
    pub monitor: &'a dyn Monitor,
}

/// A column, and the numbers of its encoding if it has one.
type Binned = (FeatureBins, BinnedColumn, Option<Vec<f32>>);

struct Found {
    feature: Feature,
    columns: Vec<Binned>,
    /// The code on each row and the number of categories, if those are more than the bins.
    to_encode: Option<(Vec<u32>, usize)>,
}

impl Binning<'_> {
    /// Chooses the bins, and bins the fitted rows. `folds` is asked for each row's fold if a feature must be encoded.
    pub fn run(&self, sources: &[Source], folds: impl FnOnce() -> Vec<u8>) -> Result<(BinMapper, Vec<BinnedColumn>)> {
        let grain = grain(self.dataset.len() * sources.len());
        let features = sources.par_iter().with_min_len(grain).enumerate();
        let mut found: Vec<_> = features.map(|(index, source)| self.feature(index, source)).collect::<Result<_>>()?;
        if found.iter().any(|found| found.to_encode.is_some()) {
            let (folds, features) = (folds(), found.par_iter_mut().with_min_len(grain).enumerate());
            features.for_each(|(index, found)| self.encode(index, found, &folds));
        }
        let (mut mapper, mut table) = (BinMapper::default(), Vec::new());
        for Found { feature, columns, .. } in found {
            for (mut feature_bins, bins, encoded) in columns {
                if let Some(values) = encoded {
                    feature_bins.encoding = Some(mapper.encodings.len());
                    mapper.encodings.push(Encoding { feature: feature_bins.feature as u32, values });
                }
                mapper.columns.push(feature_bins);
                table.push(bins);
            }
            mapper.features.push(feature);
        }
        Ok((mapper, table))
    }

    fn feature(&self, index: usize, source: &Source) -> Result<Found> {
        proceed(self.monitor)?;
        let rows = self.dataset.rows();
        let mut feature = Feature::new(source.name.clone(), source.family);
        if !self.categorical[index] {
            let fill = |first: usize, out: &mut [f64]| source.fill(&rows.slice(first..first + out.len()), out);
            return Ok(Found {
                feature,
                columns: self.ordered(index, &fill, None).into_iter().collect(),
                to_encode: None,
            });
        }
        let (categories, codes) = factorize(source, &rows);
        let (count, mut columns) = (categories.len(), Vec::new());
        (feature.categories, feature.lists_all_seen) = (Some(categories), true);
        let own = commonest(&codes, count, self.max_bins);
        if own.len() > 1 || (own.len() == 1 && codes.contains(&MISSING)) {
            let bins = category_bins(&codes, &own, count);
            columns.push((
                FeatureBins { feature: index, missing: own.len(), edges: None, encoding: None, codes: own },
                bins,
                None,
            ));
        }
        Ok(Found { feature, columns, to_encode: (count > self.max_bins).then_some((codes, count)) })
    }

    fn encode(&self, index: usize, found: &mut Found, folds: &[u8]) {
        let Some((codes, count)) = found.to_encode.take() else { return };
        for encoded in encode::encode(&codes, count, folds, self.gradients) {
            let fill = |first: usize, out: &mut [f64]| {
                out.iter_mut().zip(&encoded.rows[first..]).for_each(|(slot, &value)| *slot = value.into());
            };
            // Unique ids have no number on any row.
            if encoded.rows.iter().any(|number| !number.is_nan()) {
                found.columns.extend(self.ordered(index, &fill, Some(encoded.categories)));
            }
        }
    }

    fn ordered(&self, feature: usize, fill: edges::Fill, encoded: Option<Vec<f32>>) -> Option<Binned> {
        let (mut edges, any_missing) = Edges::choose(self.dataset.len(), fill, self.max_bins);
        if encoded.is_some() {
            // A fitted row's number is not its category's, so there is no exact middle to find.
            edges.values.clear();
        }
        (any_missing || !edges.edges.is_empty()).then(|| {
            let (bins, missing) = (number_bins(self.dataset.len(), fill, &edges.edges), edges.edges.len() + 1);
            (FeatureBins { feature, missing, edges: Some(edges), encoding: None, codes: Vec::new() }, bins, encoded)
        })
    }
}

impl BinMapper {
    /// Bins rows that were not fitted, just as prediction would route them.
    pub fn bin(&self, sources: &[Source], rows: &Rows) -> Vec<BinnedColumn> {
        let column = |feature_bins: &FeatureBins| {
            let source = &sources[feature_bins.feature];
            let edges = feature_bins.edges.as_ref().map_or(&[][..], |edges| &edges.edges);
            let Some(categories) = &self.features[feature_bins.feature].categories else {
                return number_bins(
                    rows.len(),
                    &|first, out| source.fill(&rows.slice(first..first + out.len()), out),
                    edges,
                );
            };
            let mut codes = vec![0; rows.len()];
            Lookup::new(categories).fill(source, rows, &mut codes);
            let Some(encoding) = feature_bins.encoding else {
                return category_bins(&codes, &feature_bins.codes, categories.len());
            };
            let number = |code: u32| self.encodings[encoding].values.get(code as usize).map_or(f64::NAN, |&x| x.into());
            let fill = |first: usize, out: &mut [f64]| {
                out.iter_mut().zip(&codes[first..]).for_each(|(slot, &code)| *slot = number(code));
            };
            number_bins(rows.len(), &fill, edges)
        };
        self.columns.par_iter().with_min_len(grain(rows.len() * self.columns.len())).map(column).collect()
    }
}

fn number_bins(rows: usize, fill: edges::Fill, edges: &[f64]) -> BinnedColumn {
    let binner = Binner::new(edges.to_vec());
    BinnedColumn::new(rows, edges.len() + 1, |first, bins| {
        let values = &mut [0.0; column::BLOCK][..bins.len()];
        fill(first, values);
        binner.fill(values, bins);
    })
}

/// The categories that get a bin of their own: all if they fit, or else the commonest if those hold much of the rows.
fn commonest(codes: &[u32], count: usize, max_bins: usize) -> Vec<u32> {
    let mut own: Vec<u32> = (0..count as u32).collect();
    if count <= max_bins {
        return own;
    }
    let mut rows = vec![0_usize; count];
    codes.iter().filter(|&&code| code != MISSING).for_each(|&code| rows[code as usize] += 1);
    own.select_nth_unstable_by_key(max_bins, |&code| (std::cmp::Reverse(rows[code as usize]), code));
    own.truncate(max_bins);
    own.retain(|&code| rows[code as usize] >= FEWEST_ROWS_FOR_A_BIN);
    own.sort_unstable();
    let covered: usize = own.iter().map(|&code| rows[code as usize]).sum();
    if 2 * covered >= rows.iter().sum() { own } else { Vec::new() }
}

fn category_bins(codes: &[u32], own: &[u32], count: usize) -> BinnedColumn {
    let mut bin_of = vec![own.len() as u32; count + 1];
    own.iter().enumerate().for_each(|(bin, &code)| bin_of[code as usize] = bin as u32);
    BinnedColumn::new(codes.len(), own.len(), |first, bins| {
        bins.iter_mut().zip(&codes[first..]).for_each(|(bin, &code)| *bin = bin_of[count.min(code as usize)]);
    })
}
