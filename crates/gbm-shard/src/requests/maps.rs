//! Requests about the values of a map feature's keys. `text_features` has those about which keys a row has.

use std::borrow::Cow;

use gbm_base::numeric::math::round_to_i64;
use gbm_base::numeric::{Merge, MinMax, tasks};
use gbm_base::{Result, merge_fields};
use gbm_tree::binning::ValueSketch;
use gbm_tree::loss::gradients::GradientSum;
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::requests::text_features::TextFeatureId;
use crate::state::key_values::KeyValues;
use crate::state::local_shard::LocalShard;
use crate::state::text_columns::TextRows;

/// Asks for the range of each key's finite values.
#[derive(Serialize, Deserialize)]
pub struct FindKeyRanges {
    pub text_feature: TextFeatureId,
    pub keys: usize,
}

impl Request for FindKeyRanges {
    type Answer = Vec<MinMax>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        self.text_feature.sum_in_parallel(shard, 0, size_of::<MinMax>() * self.keys, |maps, _, rows| {
            let mut ranges = vec![MinMax::EMPTY; self.keys];
            for (code, value) in rows.filter_map(|row| maps.get(row)).flat_map(|entries| entries.terms()) {
                ranges[code].merge(MinMax { min: value.into(), max: value.into() });
            }
            ranges
        })
    }
}

/// Asks for the sums that a regression on each key's values needs.
#[derive(Serialize, Deserialize)]
pub struct SumKeyMoments<'a> {
    pub text_feature: TextFeatureId,
    pub output: usize,
    /// The factor that brings each key's values between -1 and 1.
    pub key_factors: Cow<'a, [f32]>,
}

/// Sums over the rows that have one key. Each is multiplied by [`Self::UNITS`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct KeyMoments {
    /// The sum of `gradient * value`.
    pub gradient: i64,
    /// The sum of `hessian * value`.
    pub first: i64,
    /// The sum of `hessian * value^2`.
    pub second: i64,
}

impl KeyMoments {
    pub const UNITS: f64 = 1_024.0;
}

merge_fields!(KeyMoments { gradient, first, second });

impl Request for SumKeyMoments<'_> {
    type Answer = Vec<KeyMoments>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let result_bytes = size_of::<KeyMoments>() * self.key_factors.len();
        self.text_feature.sum_in_parallel(shard, self.output, result_bytes, |maps, gradients, rows| {
            let mut sums = vec![KeyMoments::default(); self.key_factors.len()];
            for (row, entries) in rows.filter_map(|row| Some((row, maps.get(row)?))) {
                let GradientSum { gradient, hessian, .. } = GradientSum::from_packed(gradients[row]);
                for (code, value) in entries.terms() {
                    let value = f64::from(value * self.key_factors[code]);
                    let [gradient, first, second] = [gradient as f64, hessian as f64, hessian as f64 * value]
                        .map(|term| round_to_i64(term * value * KeyMoments::UNITS));
                    sums[code].merge(KeyMoments { gradient, first, second });
                }
            }
            sums
        })
    }
}

/// Asks for a sketch of each of some keys on the training rows, from which training chooses its bins.
#[derive(Serialize, Deserialize)]
pub struct SketchKeys<'a> {
    pub text_feature: TextFeatureId,
    /// The number of keys in the feature's vocabulary.
    pub keys: usize,
    pub codes: Cow<'a, [u32]>,
    pub max_bins: usize,
}

impl Request for SketchKeys<'_> {
    type Answer = Vec<ValueSketch>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let run = shard.run(self.text_feature.run)?;
        let maps = TextRows::select(&run.table, &run.sets.train, self.text_feature.feature, None);
        let values = KeyValues::gather(&maps, self.keys, self.codes.iter().copied());
        let sketch = |key: usize| ValueSketch::from_counts(values.counts(key), self.max_bins);
        Ok(tasks::map(0..self.codes.len(), maps.len() * self.codes.len(), sketch))
    }
}
