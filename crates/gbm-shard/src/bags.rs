//! The requests that make a run's columns of free text and tags.
//!
//! A score is fitted once without each fold of the training rows, and all those fits lie side by side in the lanes of a
//! vector. A training row's score comes from the lane that did not see it, and any other row's from their mean.

use std::borrow::Cow;
use std::ops::Range;

use gbm_base::data::{Rows, TokenSet, TokenSets};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::math::round;
use gbm_base::numeric::simd::{dispatch, keep_loop};
use gbm_base::numeric::{Merge, tasks};
use gbm_base::threads::lock;
use gbm_base::{Result, merge_fields};
use gbm_tree::binning::encode::FOLDS;
use gbm_tree::binning::{BinnedColumn, ValueSketch};
use gbm_tree::loss::gradients::{GradientSum, PackedGradient};
use serde::{Deserialize, Serialize};

use crate::keys::RowShuffle;
use crate::run::{RowSet, RunId};
use crate::table::Table;
use crate::{LocalShard, Request};

/// The most flags of one feature.
pub const MAX_FLAGS: usize = u128::BITS as usize;

/// For each term and then for the intercept, a weight in each lane.
#[derive(Clone, Serialize, Deserialize)]
pub struct TermWeights(pub Vec<[f32; FOLDS]>);

impl TermWeights {
    /// Those for rows that were not fitted.
    pub fn means(&self) -> Vec<f32> {
        self.0.iter().map(mean).collect()
    }

    /// With the intercept.
    #[inline(always)]
    fn scores(&self, bag: TokenSet) -> [f32; FOLDS] {
        let mut sums = [0.0; FOLDS];
        for &code in bag.codes {
            keep_loop();
            sums.iter_mut().zip(&self.0[code as usize]).for_each(|(sum, weight)| *sum += weight);
        }
        sums.iter_mut().zip(self.intercepts()).for_each(|(sum, intercept)| *sum = *sum * bag.scale + intercept);
        sums
    }

    /// A model's score has no intercept, so only the way in which a lane's differs is kept.
    fn out_of_fold(&self, bag: TokenSet, fold: u8) -> f32 {
        self.scores(bag)[usize::from(fold)] - mean(self.intercepts())
    }

    #[inline(always)]
    fn intercepts(&self) -> &[f32; FOLDS] {
        &self.0[self.0.len() - 1]
    }
}

fn mean(lanes: &[f32; FOLDS]) -> f32 {
    lanes.iter().sum::<f32>() / FOLDS as f32 + 0.0
}

/// Names the bags of a run's training rows, and what deals those rows into folds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BagsId {
    pub run: RunId,
    pub feature: usize,
    pub deal: RowShuffle,
}

/// One feature's bags on a set of rows.
struct SetBags<'a> {
    bags: &'a TokenSets,
    rows: Rows<'a>,
    /// Empty unless the rows are fitted.
    folds: Vec<u8>,
}

impl<'a> SetBags<'a> {
    fn new(table: &'a Table, set: &'a RowSet, feature: usize, deal: Option<RowShuffle>) -> Self {
        static NONE: TokenSets = TokenSets::EMPTY;
        let (bags, rows) = (table.bags.get(&feature).unwrap_or(&NONE), Rows::of(&set.picked, set.rows));
        Self { bags, rows, folds: deal.map(|deal| set.encoding_folds(table, deal)).unwrap_or_default() }
    }

    #[inline(always)]
    fn get(&self, place: usize) -> Option<TokenSet<'a>> {
        self.bags.get(self.rows.get(place))
    }

    /// Each row's score or, with no weights, its count of terms.
    fn numbers(&self, weights: Option<&TermWeights>) -> Vec<f64> {
        let means = weights.map(TermWeights::means).unwrap_or_default();
        let number = |place: usize, bag: TokenSet| match (weights, self.folds.get(place)) {
            (Some(weights), Some(&fold)) => f64::from(weights.out_of_fold(bag, fold)) + 0.0,
            (Some(_), None) => bag.score(&means).into(),
            (None, _) => bag.terms as f64,
        };
        tasks::collect(self.rows.len(), |place| self.get(place).map_or(f64::NAN, |bag| number(place, bag)))
    }
}

impl BagsId {
    /// Merges what each thread finds in a part of the rows, given one output's gradients. A part takes about `bytes`.
    fn fold<T: Merge + Default + Send>(
        self,
        shard: &LocalShard,
        (output, bytes): (usize, usize),
        work: impl Fn(&SetBags, &[PackedGradient], Range<usize>) -> T + Sync,
    ) -> Result<T> {
        shard.check_cancelled()?;
        let run = shard.run(self.run)?;
        let bags = SetBags::new(&run.table, &run.sets[0], self.feature, Some(self.deal));
        let (rows, output) = (bags.rows.len(), lock(&run.outputs[output]));
        let size = rows.div_ceil(tasks::threads_for(usize::MAX)).max(4_096);
        let _parts = Reservation::of(shard.monitor, bytes * rows.div_ceil(size), Purpose::Bins)?;
        let words = &output.gradients.words;
        Ok(T::merge_all(tasks::map(tasks::ranges(rows, size), usize::MAX, |part| work(&bags, words, part)))
            .unwrap_or_default())
    }
}

/// Asks for the gradients of the rows that have each term, and then of all the rows.
#[derive(Serialize, Deserialize)]
pub struct SumTerms {
    pub bags: BagsId,
    pub output: usize,
    pub terms: usize,
}

impl Request for SumTerms {
    type Answer = Vec<GradientSum<i64>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        self.bags.fold(shard, (self.output, 24 * self.terms), |bags, words, part| {
            let mut sums = vec![GradientSum::default(); self.terms + 1];
            for place in part {
                let codes = bags.get(place).into_iter().flat_map(|bag| bag.codes).map(|&code| code as usize);
                codes.chain([self.terms]).for_each(|code| sums[code].merge(GradientSum::of(words[place])));
            }
            sums
        })
    }
}

/// Asks for the slope, at some weights, of the loss's second-order expansion.
#[derive(Serialize, Deserialize)]
pub struct TermGradients<'a> {
    pub bags: BagsId,
    pub output: usize,
    pub weights: Cow<'a, TermWeights>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TermSlope {
    /// For each weight, in [`TermGradients::UNITS`] of a gradient.
    pub gradients: Vec<[i64; FOLDS]>,
    /// Of the scores out of fold, in the same units: the sums of their products with the gradients, and of their
    /// squares times the hessians.
    pub products: i128,
    pub squares: i128,
}

merge_fields!(TermSlope { gradients, products, squares });

impl TermGradients<'_> {
    pub const UNITS: f64 = 16.0;
}

impl Request for TermGradients<'_> {
    type Answer = TermSlope;

    fn answer(&self, shard: &LocalShard) -> Result<TermSlope> {
        let (weights, count) = (&*self.weights, self.weights.0.len());
        let units = |value: f32| round((f64::from(value) * Self::UNITS).clamp(-1e13, 1e13));
        self.bags.fold(shard, (self.output, 8 * FOLDS * count), |bags, words, part| {
            let mut slope = TermSlope { gradients: vec![[0; FOLDS]; count], ..TermSlope::default() };
            dispatch(
                #[inline(always)]
                |_| {
                    for place in part {
                        let (Some(bag), fold) = (bags.get(place), usize::from(bags.folds[place])) else { continue };
                        let (sums, scores) = (GradientSum::of(words[place]), weights.scores(bag));
                        let (gradient, hessian) = (sums.gradient as f32, sums.hessian as f32);
                        slope.products += i128::from(units(gradient * scores[fold]));
                        slope.squares += i128::from(units(hessian * scores[fold] * scores[fold]));

                        let mut residuals = scores.map(|score| gradient + hessian * score);
                        residuals[fold] = 0.0;
                        slope.gradients[count - 1].merge(residuals.map(units));
                        let residuals = residuals.map(|residual| units(residual * bag.scale));
                        for &code in bag.codes {
                            keep_loop();
                            slope.gradients[code as usize].merge(residuals);
                        }
                    }
                },
            );
            slope
        })
    }
}

/// Asks for a sketch of the training rows' scores or, with no weights, of their counts of terms.
#[derive(Serialize, Deserialize)]
pub struct SketchBags<'a> {
    pub bags: BagsId,
    pub weights: Option<Cow<'a, TermWeights>>,
    pub max_bins: usize,
}

impl Request for SketchBags<'_> {
    type Answer = ValueSketch;

    fn answer(&self, shard: &LocalShard) -> Result<ValueSketch> {
        let (BagsId { run, feature, deal }, table) = (self.bags, &*shard.table()?);
        let numbers =
            SetBags::new(table, &shard.run(run)?.sets[0], feature, Some(deal)).numbers(self.weights.as_deref());
        Ok(ValueSketch::of(&numbers, self.max_bins))
    }
}

/// How to bin the rows in each of one feature's encodings: the flags, and then the numbers.
#[derive(Clone, Serialize, Deserialize)]
pub struct BagColumns {
    pub feature: usize,
    pub deal: RowShuffle,
    pub terms: usize,
    /// The code of each flag's term.
    pub flags: Vec<u32>,
    /// The weights of a score, or none for the count; and the edges of its bins.
    pub numbers: Vec<(Option<TermWeights>, Vec<f64>)>,
}

impl BagColumns {
    /// The bins of each column, with that of the missing values.
    pub fn bins(&self) -> impl Iterator<Item = usize> {
        self.flags.iter().map(|_| 3).chain(self.numbers.iter().map(|(_, edges)| edges.len() + 2))
    }

    pub(crate) fn apply(&self, table: &Table, set: &RowSet, is_fitted: bool) -> Vec<BinnedColumn> {
        let bags = SetBags::new(table, set, self.feature, is_fitted.then_some(self.deal));
        let (rows, mut bit_of) = (bags.rows.len(), vec![0_u128; self.terms]);
        self.flags.iter().enumerate().for_each(|(flag, &code)| bit_of[code as usize] = 1 << flag);
        let bits = tasks::collect(rows, |place| {
            bags.get(place).map_or(0, |bag| bag.codes.iter().fold(0, |bits, &code| bits | bit_of[code as usize]))
        });
        let flag = |flag: usize| {
            BinnedColumn::new(rows, 2, |first, bins| {
                bins.iter_mut().zip(&bits[first..]).for_each(|(bin, bits)| *bin = (bits >> flag) as u32 & 1);
            })
        };
        let number = |(weights, edges): &(Option<TermWeights>, Vec<f64>)| {
            BinnedColumn::of_values(&bags.numbers(weights.as_ref()), edges)
        };
        (0..self.flags.len()).map(flag).chain(self.numbers.iter().map(number)).collect()
    }
}
