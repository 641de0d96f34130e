//! Encodes a feature with many categories as numbers: a target encoding for each output, and a count encoding.
//!
//! A category's target encoding is the Newton step of its rows at their initial scores, relative to the step of all
//! rows.
//!
//! Cross fitting keeps a row's own target out of its encoding: each training row is encoded from the other folds. Rows
//! that must stay together in a validation set share a fold. All other rows use the encoding that the model stores,
//! which comes from all the folds.
//!
//! A cell is the set of rows that have one category and one fold.

use std::ops::Range;

use gbm_base::binner::Binner;
use gbm_base::data::MISSING_CODE;
use gbm_base::numeric::{Merge, tasks};
use gbm_model::model::Encoding;
use serde::{Deserialize, Serialize};

use super::column::BinnedColumn;
use super::mapper::FeatureBins;
use super::sketch::ValueSketch;
use crate::loss::gradients::{GradientSum, PackedGradient};

/// The number of folds for cross fitting. A set of folds fits in the bits of a `u8`.
pub const FOLDS: usize = 8;
/// The maximum number of outputs that get a target encoding. A classifier with more labels uses its first ones.
pub const MAX_OUTPUTS: usize = 16;
/// Smooths each target encoding towards zero, as if the category had this many more average rows.
const PRIOR_ROWS: f64 = 2.0;

/// Numbers the cells that have rows, in order of category and then of fold.
#[derive(Clone, Serialize, Deserialize)]
struct CellIndex {
    /// For each category, a bit for each fold in which it has rows.
    fold_masks: Vec<u8>,
    /// The index of each category's first cell, followed by the number of cells.
    starts: Vec<u32>,
}

impl CellIndex {
    fn from_fold_masks(fold_masks: Vec<u8>) -> Self {
        let mut starts = vec![0];
        fold_masks.iter().for_each(|mask| starts.push(starts[starts.len() - 1] + mask.count_ones()));
        Self { fold_masks, starts }
    }

    fn len(&self) -> usize {
        self.starts[self.fold_masks.len()] as usize
    }

    /// Returns the index of a cell. Missing values have the index after the last cell.
    #[inline]
    fn index_of(&self, code: u32, fold: u8) -> usize {
        let Some(mask) = self.fold_masks.get(code as usize) else { return self.len() };
        let earlier_folds = mask & ((1 << fold) - 1);
        (self.starts[code as usize] + earlier_folds.count_ones()) as usize
    }

    /// Returns the range of each category's cells.
    fn category_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    /// Returns the category code and the fold of each cell, in order.
    fn iter(&self) -> impl Iterator<Item = (u32, u8)> {
        let category_cells = |(&mask, code): (&u8, u32)| {
            (0..FOLDS as u8).filter(move |fold| mask >> fold & 1 == 1).map(move |fold| (code, fold))
        };
        self.fold_masks.iter().zip(0..).flat_map(category_cells)
    }
}

/// The gradient sums of one feature's cells, over the training rows at their initial scores.
#[derive(Serialize, Deserialize)]
pub struct CellSums {
    cells: CellIndex,
    /// For each output, the sums of each cell, followed by the sums of the rows whose value is missing.
    sums: Vec<Vec<GradientSum<i64>>>,
}

/// Lookup tables that give a row's bin in each of one feature's encoded columns.
#[derive(Clone, Serialize, Deserialize)]
pub struct EncodedBins {
    pub feature: usize,
    cells: CellIndex,
    columns: Vec<EncodedColumn>,
}

#[derive(Clone, Serialize, Deserialize)]
struct EncodedColumn {
    /// The bin of each cell, for training rows. The bin of the missing values comes last.
    bin_of_cell: Vec<u16>,
    /// The bin of each category, for all other rows. The bin of the missing values comes last.
    bin_of_category: Vec<u16>,
}

impl CellSums {
    /// Sums the gradients by cell. `codes`, `folds` and each of `outputs` have an entry for each row.
    pub fn accumulate(codes: &[u32], category_count: usize, folds: &[u8], outputs: &[&[PackedGradient]]) -> Self {
        let mut fold_masks = vec![0; category_count];
        let rows = || codes.iter().copied().zip(folds.iter().copied());
        rows()
            .filter(|&(code, _)| code != MISSING_CODE)
            .for_each(|(code, fold)| fold_masks[code as usize] |= 1 << fold);
        let cells = CellIndex::from_fold_masks(fold_masks);
        let sums = tasks::map(outputs, codes.len() * outputs.len(), |gradients| {
            let mut sums = vec![GradientSum::default(); cells.len() + 1];
            for ((code, fold), &packed) in rows().zip(*gradients) {
                let sum = &mut sums[cells.index_of(code, fold)];
                *sum = *sum + GradientSum::from_packed(packed);
            }
            sums
        });
        Self { cells, sums }
    }

    /// Returns roughly the peak number of bytes needed to encode a feature.
    pub fn peak_bytes(rows: usize, category_count: usize, outputs: usize) -> usize {
        rows.min(category_count * FOLDS) * (32 * outputs + 8) + category_count * (6 * outputs + 16)
    }

    /// Computes the feature's encodings. Returns the tables that bin the rows, and for each encoding its bins and the
    /// form that the model stores. The encodings are numbered from `first_encoding` on. A constant encoding is left
    /// out.
    pub fn encode(
        self,
        feature: usize,
        first_encoding: usize,
        max_bins: usize,
    ) -> (EncodedBins, Vec<(FeatureBins, Encoding)>) {
        // Each output gets a target encoding, and `None` stands for the count encoding.
        let encode_output = |output: Option<&Vec<GradientSum<i64>>>| {
            let Some(sums) = output else {
                // A count does not use the target, so it includes the row's own fold.
                return self.encode_column(feature, &self.sums[0], max_bins, |_, all_folds| all_folds.rows as f64);
            };
            let all_rows = total(sums);
            let mean = all_rows.gradient as f64 / all_rows.hessian.max(1) as f64;
            let prior_hessian = PRIOR_ROWS * all_rows.hessian.max(1) as f64 / all_rows.rows as f64;
            self.encode_column(feature, sums, max_bins, |other_folds, _| {
                let (gradient, hessian) = (other_folds.gradient as f64, other_folds.hessian as f64);
                (mean * hessian - gradient) / (hessian + prior_hessian)
            })
        };
        let encoded = tasks::map(self.sums.iter().map(Some).chain([None]), 50 * self.cells.len(), encode_output);
        let (mut columns, mut encodings) = (Vec::new(), Vec::new());
        for (column, feature_bins, values) in encoded.into_iter().flatten() {
            let feature_bins = FeatureBins { encoding: Some(first_encoding + columns.len()), ..feature_bins };
            encodings.push((feature_bins, Encoding::by_category(feature as u32, values)));
            columns.push(column);
        }
        (EncodedBins { feature, cells: self.cells, columns }, encodings)
    }

    /// Computes one encoding. Returns its lookup tables, its bins and each category's value, or `None` if it is
    /// constant.
    ///
    /// `formula` is given the sums of a category's rows in the other folds, and the sums of its rows in all the folds.
    fn encode_column(
        &self,
        feature: usize,
        sums: &[GradientSum<i64>],
        max_bins: usize,
        formula: impl Fn(GradientSum<i64>, GradientSum<i64>) -> f64,
    ) -> Option<(EncodedColumn, FeatureBins, Vec<f32>)> {
        let value_of = |other_folds: GradientSum<i64>, all_folds| {
            if other_folds.rows > 0 { formula(other_folds, all_folds) as f32 + 0.0 } else { f32::NAN }
        };
        let (mut cell_values, mut category_values) = (Vec::with_capacity(sums.len()), Vec::new());
        for cells in self.cells.category_ranges() {
            let all_folds = total(&sums[cells.clone()]);
            cell_values.extend(sums[cells].iter().map(|&cell| value_of(all_folds - cell, all_folds)));
            category_values.push(value_of(all_folds, all_folds));
        }
        // If no category appears in two folds, as with unique ids, no training row has a value.
        if cell_values.iter().all(|value| value.is_nan()) {
            return None;
        }
        let counts =
            cell_values.iter().chain(&[f32::NAN]).zip(sums).map(|(&value, sum)| (value.into(), sum.rows as usize));
        let feature_bins =
            FeatureBins::from_out_of_fold_sketch(feature, &ValueSketch::from_counts(counts, max_bins), max_bins)?;
        let binner = Binner::new(feature_bins.edges().into());
        let to_bins = |values: &[f32]| {
            let values: Vec<f64> = values.iter().chain(&[f32::NAN]).map(|&value| value.into()).collect();
            let mut bins = vec![0; values.len()];
            binner.fill(&values, &mut bins);
            bins.into_iter().map(|bin| bin as u16).collect()
        };
        let column = EncodedColumn { bin_of_cell: to_bins(&cell_values), bin_of_category: to_bins(&category_values) };
        Some((column, feature_bins, category_values))
    }
}

fn total(sums: &[GradientSum<i64>]) -> GradientSum<i64> {
    sums.iter().fold(GradientSum::default(), |total, &sum| total + sum)
}

impl Merge for CellSums {
    fn merge(&mut self, other: Self) {
        let fold_masks = self.cells.fold_masks.iter().zip(&other.cells.fold_masks).map(|(a, b)| a | b);
        let cells = CellIndex::from_fold_masks(fold_masks.collect());
        let mut sums = vec![vec![GradientSum::default(); cells.len() + 1]; self.sums.len()];
        for part in [&*self, &other] {
            for (merged, part_sums) in sums.iter_mut().zip(&part.sums) {
                for ((code, fold), &sum) in part.cells.iter().chain([(MISSING_CODE, 0)]).zip(part_sums) {
                    merged[cells.index_of(code, fold)].merge(sum);
                }
            }
        }
        *self = Self { cells, sums };
    }
}

impl EncodedBins {
    /// Returns the number of bins in each column, including the bin of the missing values.
    pub fn bin_counts(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| usize::from(column.bin_of_cell[self.cells.len()]) + 1)
    }

    /// Returns the encoded columns of some rows. Pass `folds` for training rows. Without `folds`, rows are binned as
    /// prediction would route them.
    pub fn apply(&self, codes: &[u32], folds: Option<&[u8]>) -> Vec<BinnedColumn> {
        let bin_column = |(column, bins): (&EncodedColumn, usize)| {
            BinnedColumn::build(codes.len(), bins - 1, |first, out| {
                for (row, bin) in (first..).zip(out) {
                    *bin = u32::from(match folds {
                        Some(folds) => column.bin_of_cell[self.cells.index_of(codes[row], folds[row])],
                        None => column.bin_of_category[self.cells.fold_masks.len().min(codes[row] as usize)],
                    });
                }
            })
        };
        self.columns.iter().zip(self.bin_counts()).map(bin_column).collect()
    }
}
