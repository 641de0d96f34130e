//! A linear model that gives a text a score from its terms, with cross fitting to prevent leakage.
//!
//! The model is fitted once without each fold of the training rows. All those fits are stored side by side, so that one
//! SIMD vector holds a term's weight in each of them. A training row is scored by the fit that left its fold out, and
//! any other row by the mean of the fits.

use gbm_base::data::TokenSet;
use gbm_base::numeric::simd::prevent_vectorization;
use gbm_tree::binning::encode::FOLDS;
use serde::{Deserialize, Serialize};

/// The weights of each term and, last, the intercepts. Entry `k` of an array belongs to the fit without fold `k`.
#[derive(Clone, Serialize, Deserialize)]
pub struct TermWeights(pub Vec<[f32; FOLDS]>);

impl TermWeights {
    /// Returns each weight's mean over the fits. These means score the rows that are not training rows.
    pub fn means(&self) -> Vec<f32> {
        self.0.iter().map(mean).collect()
    }

    /// Returns a row's score in each fit, including the intercept.
    #[inline(always)]
    pub(crate) fn scores(&self, tokens: TokenSet) -> [f32; FOLDS] {
        let mut sums = [0.0; FOLDS];
        if tokens.values.is_empty() {
            for &code in tokens.codes {
                prevent_vectorization();
                sums.iter_mut().zip(&self.0[code as usize]).for_each(|(sum, weight)| *sum += weight);
            }
        }
        for (code, value) in tokens.terms() {
            prevent_vectorization();
            sums.iter_mut().zip(&self.0[code]).for_each(|(sum, weight)| *sum += weight * value);
        }
        sums.iter_mut().zip(self.intercepts()).for_each(|(sum, intercept)| *sum = *sum * tokens.scale + intercept);
        sums
    }

    /// Returns a training row's score in the fit that left out its `fold`.
    ///
    /// The mean intercept is subtracted, because the score that a stored model computes has no intercept.
    pub(crate) fn out_of_fold_score(&self, tokens: TokenSet, fold: u8) -> f32 {
        self.scores(tokens)[usize::from(fold)] - mean(self.intercepts())
    }

    #[inline(always)]
    fn intercepts(&self) -> &[f32; FOLDS] {
        &self.0[self.0.len() - 1]
    }
}

fn mean(weights: &[f32; FOLDS]) -> f32 {
    // Adding zero turns -0.0 into 0.0.
    weights.iter().sum::<f32>() / FOLDS as f32 + 0.0
}
