//! Turns a feature with many categories into numbers: the step that a category's rows ask for, and how many they are.
//!
//! A row's own target never reaches its number: each training row's step comes from the other folds, and rows that stay
//! together in a holdout share a fold. The stored encoding, for all other rows, comes from all the folds.
//! A cell is one category's rows in one fold.

use std::ops::Range;

use gbm_base::binner::Binner;
use gbm_base::data::MISSING;
use gbm_base::numeric::{Merge, tasks};
use gbm_model::model::Encoding;
use serde::{Deserialize, Serialize};

use super::{BinnedColumn, FeatureBins, ValueSketch};
use crate::loss::gradients::{GradientSum, PackedGradient};

pub const FOLDS: usize = 8;
/// The outputs that get an encoding each. A classifier with more uses its first ones.
pub const MAX_OUTPUTS: usize = 16;
/// A category's step is drawn towards that of all rows as if by this many more rows.
const PRIOR_ROWS: f64 = 2.0;

/// Numbers the cells that have rows, by category and then by fold.
#[derive(Clone, Serialize, Deserialize)]
struct Cells {
    /// For each category, a bit for each of its folds, and the number of its first cell.
    folds: Vec<u8>,
    starts: Vec<u32>,
}

impl Cells {
    fn new(folds: Vec<u8>) -> Self {
        let mut starts = vec![0];
        folds.iter().for_each(|folds| starts.push(starts[starts.len() - 1] + folds.count_ones()));
        Self { folds, starts }
    }

    fn len(&self) -> usize {
        self.starts[self.folds.len()] as usize
    }

    /// Missing values come after the last cell.
    #[inline]
    fn of(&self, code: u32, fold: u8) -> usize {
        let Some(folds) = self.folds.get(code as usize) else { return self.len() };
        (self.starts[code as usize] + (folds & ((1 << fold) - 1)).count_ones()) as usize
    }

    fn of_each_category(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    fn all(&self) -> impl Iterator<Item = (u32, u8)> {
        let of_category = |(&folds, code): (&u8, u32)| {
            (0..FOLDS as u8).filter(move |fold| folds >> fold & 1 == 1).map(move |fold| (code, fold))
        };
        self.folds.iter().zip(0..).flat_map(of_category)
    }
}

/// The gradients of one feature's training rows at their starting scores.
#[derive(Serialize, Deserialize)]
pub struct CellSums {
    cells: Cells,
    /// For each output: the sums of each cell, and then of the missing values.
    sums: Vec<Vec<GradientSum<i64>>>,
}

/// How to bin the rows in each of one feature's encodings.
#[derive(Clone, Serialize, Deserialize)]
pub struct EncodedBins {
    pub feature: usize,
    cells: Cells,
    columns: Vec<EncodedColumn>,
}

#[derive(Clone, Serialize, Deserialize)]
struct EncodedColumn {
    /// The bin of each cell, and of each category. Both end with that of the missing values.
    of_cell: Vec<u16>,
    of_category: Vec<u16>,
}

impl CellSums {
    /// `codes`, `folds` and each output's words have a value for each row. There are `count` categories.
    pub fn new(codes: &[u32], count: usize, folds: &[u8], outputs: &[&[PackedGradient]]) -> Self {
        let mut seen = vec![0; count];
        let rows = || codes.iter().copied().zip(folds.iter().copied());
        rows().filter(|&(code, _)| code != MISSING).for_each(|(code, fold)| seen[code as usize] |= 1 << fold);
        let cells = Cells::new(seen);
        let sums = tasks::map(outputs, codes.len() * outputs.len(), |words| {
            let mut sums = vec![GradientSum::default(); cells.len() + 1];
            for ((code, fold), &word) in rows().zip(*words) {
                let sum = &mut sums[cells.of(code, fold)];
                *sum = *sum + GradientSum::of(word);
            }
            sums
        });
        Self { cells, sums }
    }

    /// Roughly the most memory that encoding a feature takes.
    pub fn bytes(rows: usize, count: usize, outputs: usize) -> usize {
        rows.min(count * FOLDS) * (32 * outputs + 8) + count * (6 * outputs + 16)
    }

    /// The feature's encodings, and what their bins mean. `first` is the number that the first encoding will have.
    pub fn encode(self, feature: usize, first: usize, max_bins: usize) -> (EncodedBins, Vec<(FeatureBins, Encoding)>) {
        let column = |output: Option<&Vec<GradientSum<i64>>>| {
            let Some(sums) = output else {
                // A count uses no target, so it takes in the row's own fold too.
                return self.column(feature, &self.sums[0], max_bins, |_, all| all.rows as f64);
            };
            let all = total(sums);
            let mean = all.gradient as f64 / all.hessian.max(1) as f64;
            let prior = PRIOR_ROWS * all.hessian.max(1) as f64 / all.rows as f64;
            self.column(feature, sums, max_bins, |others, _| {
                (mean * others.hessian as f64 - others.gradient as f64) / (others.hessian as f64 + prior)
            })
        };
        let found = tasks::map(self.sums.iter().map(Some).chain([None]), 50 * self.cells.len(), column);
        let (mut columns, mut encodings) = (Vec::new(), Vec::new());
        for (column, feature_bins, values) in found.into_iter().flatten() {
            let feature_bins = FeatureBins { encoding: Some(first + columns.len()), ..feature_bins };
            encodings.push((feature_bins, Encoding { feature: feature as u32, values, rule: None }));
            columns.push(column);
        }
        (EncodedBins { feature, cells: self.cells, columns }, encodings)
    }

    /// `number` gets the sums of a category's rows in the other folds, and in all of them.
    fn column(
        &self,
        feature: usize,
        sums: &[GradientSum<i64>],
        max_bins: usize,
        number: impl Fn(GradientSum<i64>, GradientSum<i64>) -> f64,
    ) -> Option<(EncodedColumn, FeatureBins, Vec<f32>)> {
        let number =
            |others: GradientSum<i64>, all| if others.rows > 0 { number(others, all) as f32 + 0.0 } else { f32::NAN };
        let (mut of_cell, mut of_category) = (Vec::with_capacity(sums.len()), Vec::new());
        for cells in self.cells.of_each_category() {
            let all = total(&sums[cells.clone()]);
            of_cell.extend(sums[cells].iter().map(|&own| number(all - own, all)));
            of_category.push(number(all, all));
        }
        // Unique ids have no number on any row.
        of_cell.iter().any(|number| !number.is_nan()).then_some(())?;
        let counts =
            of_cell.iter().chain(&[f32::NAN]).zip(sums).map(|(&number, sum)| (number.into(), sum.rows as usize));
        let feature_bins = FeatureBins::out_of_fold(feature, &ValueSketch::of_counts(counts, max_bins), max_bins)?;
        let binner = Binner::new(feature_bins.edges().into());
        let bins = |numbers: &[f32]| {
            let numbers: Vec<f64> = numbers.iter().chain(&[f32::NAN]).map(|&number| number.into()).collect();
            let mut bins = vec![0; numbers.len()];
            binner.fill(&numbers, &mut bins);
            bins.into_iter().map(|bin| bin as u16).collect()
        };
        Some((EncodedColumn { of_cell: bins(&of_cell), of_category: bins(&of_category) }, feature_bins, of_category))
    }
}

fn total(sums: &[GradientSum<i64>]) -> GradientSum<i64> {
    sums.iter().fold(GradientSum::default(), |all, &sum| all + sum)
}

impl Merge for CellSums {
    fn merge(&mut self, other: Self) {
        let cells =
            Cells::new(self.cells.folds.iter().zip(&other.cells.folds).map(|(own, other)| own | other).collect());
        let mut sums = vec![vec![GradientSum::default(); cells.len() + 1]; self.sums.len()];
        for part in [&*self, &other] {
            for (sums, own) in sums.iter_mut().zip(&part.sums) {
                for ((code, fold), &own) in part.cells.all().chain([(MISSING, 0)]).zip(own) {
                    sums[cells.of(code, fold)] = sums[cells.of(code, fold)] + own;
                }
            }
        }
        *self = Self { cells, sums };
    }
}

impl EncodedBins {
    /// The bins of each column, with that of the missing values.
    pub fn bins(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| usize::from(column.of_cell[self.cells.len()]) + 1)
    }

    /// The columns of some rows. Training rows have `folds`; the others are binned as prediction would route them.
    pub fn apply(&self, codes: &[u32], folds: Option<&[u8]>) -> Vec<BinnedColumn> {
        let of_column = |(column, bins): (&EncodedColumn, usize)| {
            BinnedColumn::new(codes.len(), bins - 1, |first, out| {
                for (row, bin) in (first..).zip(out) {
                    *bin = u32::from(match folds {
                        Some(folds) => column.of_cell[self.cells.of(codes[row], folds[row])],
                        None => column.of_category[self.cells.folds.len().min(codes[row] as usize)],
                    });
                }
            })
        };
        self.columns.iter().zip(self.bins()).map(of_column).collect()
    }
}
