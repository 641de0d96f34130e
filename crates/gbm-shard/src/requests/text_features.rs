//! Requests from which training chooses the columns of a feature of free text or tags.
//!
//! They read a run's training rows and their gradients. The choice comes back to the shard as
//! [`TextColumns`](crate::TextColumns).

use std::borrow::Cow;
use std::ops::Range;

use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::math::round_to_i64;
use gbm_base::numeric::simd::{dispatch, prevent_vectorization};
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
use crate::state::term_weights::TermWeights;
use crate::state::text_columns::TextRows;

const MIN_ROWS_PER_THREAD: usize = 4_096;

/// Identifies one feature of free text or tags on a run's training rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TextFeatureId {
    pub run: RunId,
    pub feature: usize,
    /// Assigns the rows to folds for cross fitting.
    pub shuffle: RowShuffle,
}

impl TextFeatureId {
    /// Divides the training rows among threads, calls `sum_rows` with each thread's range, and merges the results.
    ///
    /// `sum_rows` also gets the gradients of `output`. Each of its results takes about `result_bytes` of memory.
    pub(super) fn sum_in_parallel<T: Merge + Default + Send>(
        self,
        shard: &LocalShard,
        output: usize,
        result_bytes: usize,
        sum_rows: impl Fn(&TextRows, &[PackedGradient], Range<usize>) -> T + Sync,
    ) -> Result<T> {
        shard.check_cancelled()?;
        let run = shard.run(self.run)?;
        let text = TextRows::select(&run.table, &run.sets.train, self.feature, Some(self.shuffle));
        let output = lock(&run.outputs[output]);
        let rows_per_thread = text.len().div_ceil(tasks::threads_for(usize::MAX)).max(MIN_ROWS_PER_THREAD);
        let n_results = text.len().div_ceil(rows_per_thread);
        let _result_memory = Reservation::reserve(shard.monitor, result_bytes * n_results, Purpose::Bins)?;
        let gradients = &output.gradients.packed;
        let ranges = tasks::ranges(text.len(), rows_per_thread);
        let results = tasks::map(ranges, usize::MAX, |rows| sum_rows(&text, gradients, rows));
        Ok(T::merge_all(results).unwrap_or_default())
    }
}

/// Asks for the gradient sums of the rows that have each term. A last entry has the sums of all the rows.
#[derive(Serialize, Deserialize)]
pub struct SumTermGradients {
    pub text_feature: TextFeatureId,
    pub output: usize,
    /// The number of terms in the feature's vocabulary.
    pub terms: usize,
}

impl Request for SumTermGradients {
    type Answer = Vec<GradientSum<i64>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let result_bytes = size_of::<GradientSum<i64>>() * self.terms;
        self.text_feature.sum_in_parallel(shard, self.output, result_bytes, |text, gradients, rows| {
            let mut sums = vec![GradientSum::default(); self.terms + 1];
            for row in rows {
                let codes = text.get(row).into_iter().flat_map(|tokens| tokens.codes).map(|&code| code as usize);
                codes.chain([self.terms]).for_each(|code| sums[code].merge(GradientSum::from_packed(gradients[row])));
            }
            sums
        })
    }
}

/// Evaluates some weights of a linear text score under the second-order expansion of the loss.
///
/// That expansion is the sum over the rows of `gradient * score + hessian * score^2 / 2`.
#[derive(Serialize, Deserialize)]
pub struct EvaluateTermWeights<'a> {
    pub text_feature: TextFeatureId,
    pub output: usize,
    pub weights: Cow<'a, TermWeights>,
    /// For a map, the factor on each key's values in its derivative. `weights` already include it.
    pub key_factors: Cow<'a, [f32]>,
}

/// The answer to [`EvaluateTermWeights`]. Every number is multiplied by [`EvaluateTermWeights::UNITS`].
#[derive(Default, Serialize, Deserialize)]
pub struct TermWeightGradients {
    /// The expansion's derivative by each weight, in the layout of [`TermWeights`]. Each fit leaves out its own fold.
    pub gradients: Vec<[i64; FOLDS]>,
    /// The sum of `gradient * score`, with each row's out-of-fold score.
    pub linear_term: i128,
    /// The sum of `hessian * score^2`, with each row's out-of-fold score.
    pub quadratic_term: i128,
}

merge_fields!(TermWeightGradients { gradients, linear_term, quadratic_term });

impl EvaluateTermWeights<'_> {
    /// Each row's term is multiplied by this and rounded to an integer, so that the sums are exact.
    pub const UNITS: f64 = 16.0;
    /// The limit on the magnitude of one such integer.
    const MAX_UNITS: f64 = 1e13;
}

impl Request for EvaluateTermWeights<'_> {
    type Answer = TermWeightGradients;

    fn answer(&self, shard: &LocalShard) -> Result<TermWeightGradients> {
        let (weights, n_weights) = (&*self.weights, self.weights.0.len());
        let to_units =
            |value: f32| round_to_i64((f64::from(value) * Self::UNITS).clamp(-Self::MAX_UNITS, Self::MAX_UNITS));
        let result_bytes = size_of::<[i64; FOLDS]>() * n_weights;
        self.text_feature.sum_in_parallel(shard, self.output, result_bytes, |text, gradients, rows| {
            let mut sums = TermWeightGradients { gradients: vec![[0; FOLDS]; n_weights], ..Default::default() };
            dispatch(
                #[inline(always)]
                |_| {
                    for row in rows {
                        let (Some(tokens), fold) = (text.get(row), usize::from(text.folds[row])) else { continue };
                        let (unpacked, scores) = (GradientSum::from_packed(gradients[row]), weights.scores(tokens));
                        let (gradient, hessian) = (unpacked.gradient as f32, unpacked.hessian as f32);
                        sums.linear_term += i128::from(to_units(gradient * scores[fold]));
                        sums.quadratic_term += i128::from(to_units(hessian * scores[fold] * scores[fold]));

                        let mut residuals = scores.map(|score| gradient + hessian * score);
                        // The fit that leaves out this row's fold must learn nothing from the row.
                        residuals[fold] = 0.0;
                        let intercept = n_weights - 1;
                        sums.gradients[intercept].merge(residuals.map(to_units));
                        if tokens.values.is_empty() {
                            let term_gradients = residuals.map(|residual| to_units(residual * tokens.scale));
                            for &code in tokens.codes {
                                prevent_vectorization();
                                sums.gradients[code as usize].merge(term_gradients);
                            }
                        }
                        for (code, value) in tokens.terms() {
                            prevent_vectorization();
                            let value = value * self.key_factors[code];
                            sums.gradients[code].merge(residuals.map(|residual| to_units(residual * value)));
                        }
                    }
                },
            );
            sums
        })
    }
}

/// Asks for a sketch of a numeric text column on the training rows, from which training chooses the column's bins.
#[derive(Serialize, Deserialize)]
pub struct SketchTextColumn<'a> {
    pub text_feature: TextFeatureId,
    /// The weights of a score. `None` means that the column holds each row's number of terms.
    pub weights: Option<Cow<'a, TermWeights>>,
    pub max_bins: usize,
}

impl Request for SketchTextColumn<'_> {
    type Answer = ValueSketch;

    fn answer(&self, shard: &LocalShard) -> Result<ValueSketch> {
        let TextFeatureId { run, feature, shuffle } = self.text_feature;
        let run = shard.run(run)?;
        let values =
            TextRows::select(&run.table, &run.sets.train, feature, Some(shuffle)).values(self.weights.as_deref());
        Ok(ValueSketch::from_values(&values, self.max_bins))
    }
}
