//! The requests that make a run's columns of free text and tags.
//!
//! A score is fitted once without each fold of the training rows, and all those fits lie side by side in the lanes of a
//! vector. A training row's score comes from the lane that did not see it, and any other row's from their mean.

use std::borrow::Cow;
use std::ops::Range;

use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::math::round;
use gbm_base::numeric::simd::{dispatch, keep_loop};
use gbm_base::numeric::{Merge, tasks};
use gbm_base::threads::lock;
use gbm_base::{Result, merge_fields};
use gbm_tree::binning::ValueSketch;
use gbm_tree::binning::encode::FOLDS;
use gbm_tree::loss::gradients::{GradientSum, PackedGradient};
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::run::RunId;
use crate::state::shuffle::RowShuffle;
use crate::state::text_columns::{SetBags, TermWeights};

/// Names the bags of a run's training rows, and what deals those rows into folds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TextFeatureId {
    pub run: RunId,
    pub feature: usize,
    pub shuffle: RowShuffle,
}

impl TextFeatureId {
    /// Merges what each thread finds in a part of the rows, given one output's gradients. A part takes about `bytes`.
    fn fold<T: Merge + Default + Send>(
        self,
        shard: &LocalShard,
        (output, bytes): (usize, usize),
        work: impl Fn(&SetBags, &[PackedGradient], Range<usize>) -> T + Sync,
    ) -> Result<T> {
        shard.check_cancelled()?;
        let run = shard.run(self.run)?;
        let bags = SetBags::new(&run.table, &run.sets.train, self.feature, Some(self.shuffle));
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
pub struct SumTermGradients {
    pub text_feature: TextFeatureId,
    pub output: usize,
    pub terms: usize,
}

impl Request for SumTermGradients {
    type Answer = Vec<GradientSum<i64>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        self.text_feature.fold(shard, (self.output, 24 * self.terms), |bags, words, part| {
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
pub struct EvaluateTermWeights<'a> {
    pub text_feature: TextFeatureId,
    pub output: usize,
    pub weights: Cow<'a, TermWeights>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TermWeightGradients {
    /// For each weight, in [`EvaluateTermWeights::UNITS`] of a gradient.
    pub gradients: Vec<[i64; FOLDS]>,
    /// Of the scores out of fold, in the same units: the sums of their linear_term with the gradients, and of their
    /// quadratic_term times the hessians.
    pub linear_term: i128,
    pub quadratic_term: i128,
}

merge_fields!(TermWeightGradients { gradients, linear_term, quadratic_term });

impl EvaluateTermWeights<'_> {
    pub const UNITS: f64 = 16.0;
}

impl Request for EvaluateTermWeights<'_> {
    type Answer = TermWeightGradients;

    fn answer(&self, shard: &LocalShard) -> Result<TermWeightGradients> {
        let (weights, count) = (&*self.weights, self.weights.0.len());
        let units = |value: f32| round((f64::from(value) * Self::UNITS).clamp(-1e13, 1e13));
        self.text_feature.fold(shard, (self.output, 8 * FOLDS * count), |bags, words, part| {
            let mut slope =
                TermWeightGradients { gradients: vec![[0; FOLDS]; count], ..TermWeightGradients::default() };
            dispatch(
                #[inline(always)]
                |_| {
                    for place in part {
                        let (Some(bag), fold) = (bags.get(place), usize::from(bags.folds[place])) else { continue };
                        let (sums, scores) = (GradientSum::of(words[place]), weights.scores(bag));
                        let (gradient, hessian) = (sums.gradient as f32, sums.hessian as f32);
                        slope.linear_term += i128::from(units(gradient * scores[fold]));
                        slope.quadratic_term += i128::from(units(hessian * scores[fold] * scores[fold]));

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
pub struct SketchTextColumn<'a> {
    pub text_feature: TextFeatureId,
    pub weights: Option<Cow<'a, TermWeights>>,
    pub max_bins: usize,
}

impl Request for SketchTextColumn<'_> {
    type Answer = ValueSketch;

    fn answer(&self, shard: &LocalShard) -> Result<ValueSketch> {
        let (TextFeatureId { run, feature, shuffle }, table) = (self.text_feature, &*shard.table()?);
        let numbers =
            SetBags::new(table, &shard.run(run)?.sets.train, feature, Some(shuffle)).numbers(self.weights.as_deref());
        Ok(ValueSketch::of(&numbers, self.max_bins))
    }
}
