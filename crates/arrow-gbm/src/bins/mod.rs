//! Turns features into columns of bins, which is all that growing a tree sees of them.
//!
//! A feature gives one column, or several if it is encoded, or none if it is constant. A column's last bin holds
//! the missing values.

mod edges;
mod encode;
mod table;

use rayon::prelude::*;

pub(crate) use table::{Bins, PANEL_WIDTH, Panel};

use crate::binner::Binner;
use crate::column::Rows;
use crate::gradients::Gradients;
use crate::model::{Encoding, Feature};
use crate::monitor::proceed;
use crate::read::{Lookup, MISSING, Source, factorize};
use crate::sample::{Sample, grain};
use crate::{Monitor, Result};

/// What the bins of one column mean.
#[derive(Debug)]
pub(crate) struct Layout {
    pub feature: usize,
    /// The bin of missing values, which is also the number of other bins.
    pub missing: usize,
    /// The edges of a number, or `None` if each bin is a category.
    pub edges: Option<Vec<f64>>,
    /// The encoding that gives the number, if the feature is categorical.
    pub encoding: Option<usize>,
}

/// The features as the fitted rows showed them.
#[derive(Debug, Default)]
pub(crate) struct Schema {
    pub features: Vec<Feature>,
    pub encodings: Vec<Encoding>,
    pub columns: Vec<Layout>,
}

/// What binning needs beside the features.
pub(crate) struct Binning<'a> {
    pub sample: &'a Sample,
    /// For each feature, whether it is categorical.
    pub categorical: &'a [bool],
    pub max_bins: usize,
    /// The derivatives at the starting scores, which encodings are made of.
    pub gradients: &'a [Gradients],
    pub seed: u64,
    pub monitor: &'a dyn Monitor,
}

/// A column, and the numbers of its encoding if it has one.
type Binned = (Layout, Bins, Option<Vec<f32>>);

impl Binning<'_> {
    /// Chooses the bins, and bins the fitted rows.
    pub fn run(&self, sources: &[Source]) -> Result<(Schema, Vec<Bins>)> {
        let features = sources.par_iter().with_min_len(grain(self.sample.len() * sources.len())).enumerate();
        let found: Vec<_> = features.map(|(index, source)| self.feature(index, source)).collect::<Result<_>>()?;
        let (mut schema, mut table) = (Schema::default(), Vec::new());
        for (feature, columns) in found {
            for (mut layout, bins, encoded) in columns {
                if let Some(values) = encoded {
                    layout.encoding = Some(schema.encodings.len());
                    schema.encodings.push(Encoding { feature: layout.feature as u32, values });
                }
                schema.columns.push(layout);
                table.push(bins);
            }
            schema.features.push(feature);
        }
        Ok((schema, table))
    }

    fn feature(&self, index: usize, source: &Source) -> Result<(Feature, Vec<Binned>)> {
        proceed(self.monitor)?;
        let rows = self.sample.rows();
        let mut feature =
            Feature { name: source.name.clone(), family: source.family, categories: None, zero_is_missing: false };
        if !self.categorical[index] {
            let fill = |first: usize, out: &mut [f64]| source.fill(&rows.slice(first..first + out.len()), out);
            return Ok((feature, self.ordered(index, &fill, None).into_iter().collect()));
        }
        let (categories, codes) = factorize(source, &rows);
        let (count, mut columns) = (categories.len(), Vec::new());
        feature.categories = Some(categories);
        if count <= self.max_bins && (count > 1 || (count == 1 && codes.contains(&MISSING))) {
            let layout = Layout { feature: index, missing: count, edges: None, encoding: None };
            columns.push((layout, category_bins(&codes, count), None));
        }
        if count > self.max_bins.min(crate::knob("ENCODE", 255.0) as usize) {
            let salt = crate::math::mix(self.seed ^ xxhash_rust::xxh3::xxh3_64(source.name.as_bytes()));
            for encoded in encode::encode(&codes, count, self.sample, self.gradients, salt) {
                let fill = |first: usize, out: &mut [f64]| {
                    out.iter_mut().zip(&encoded.rows[first..]).for_each(|(slot, &value)| *slot = value.into());
                };
                columns.extend(self.ordered(index, &fill, Some(encoded.categories)));
            }
        }
        Ok((feature, columns))
    }

    fn ordered(&self, feature: usize, fill: edges::Fill, encoded: Option<Vec<f32>>) -> Option<Binned> {
        let (edges, any_missing) = edges::edges(self.sample.len(), fill, self.max_bins);
        (any_missing || !edges.is_empty()).then(|| {
            let bins = number_bins(self.sample.len(), fill, &edges);
            (Layout { feature, missing: edges.len() + 1, edges: Some(edges), encoding: None }, bins, encoded)
        })
    }
}

impl Schema {
    /// Bins rows that were not fitted, just as prediction would route them.
    pub fn bin(&self, sources: &[Source], rows: &Rows) -> Vec<Bins> {
        let column = |layout: &Layout| {
            let source = &sources[layout.feature];
            let edges = layout.edges.as_deref().unwrap_or_default();
            let Some(categories) = &self.features[layout.feature].categories else {
                return number_bins(
                    rows.len(),
                    &|first, out| source.fill(&rows.slice(first..first + out.len()), out),
                    edges,
                );
            };
            let mut codes = vec![0; rows.len()];
            Lookup::new(categories).fill(source, rows, &mut codes);
            let Some(encoding) = layout.encoding else { return category_bins(&codes, layout.missing) };
            let number = |code: u32| self.encodings[encoding].values.get(code as usize).map_or(f64::NAN, |&x| x.into());
            let fill = |first: usize, out: &mut [f64]| {
                out.iter_mut().zip(&codes[first..]).for_each(|(slot, &code)| *slot = number(code));
            };
            number_bins(rows.len(), &fill, edges)
        };
        self.columns.par_iter().with_min_len(grain(rows.len() * self.columns.len())).map(column).collect()
    }
}

fn number_bins(rows: usize, fill: edges::Fill, edges: &[f64]) -> Bins {
    let binner = Binner::new(edges);
    Bins::new(rows, edges.len() + 1, |first, bins| {
        let values = &mut [0.0; table::BLOCK][..bins.len()];
        fill(first, values);
        binner.fill(values, bins);
    })
}

fn category_bins(codes: &[u32], count: usize) -> Bins {
    Bins::new(codes.len(), count, |first, bins| {
        bins.iter_mut().zip(&codes[first..]).for_each(|(bin, &code)| *bin = code.min(count as u32));
    })
}
