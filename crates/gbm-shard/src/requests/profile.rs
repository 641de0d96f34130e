//! Requests that describe the raw features of the usable rows, before those are binned.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::data::{ColumnReader, Rows, check_long_integers, factorize};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::{Merge, MinMax, tasks};
use gbm_base::threads::lock;
use gbm_tree::binning::{CategoryCounts, FeatureProfile, ValueSketch};
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::usable_rows::{FactorizedFeature, UsableRows};

/// Memory is reserved for this many copies of the categories, because training holds them as well as the shard.
pub(crate) const CATEGORY_COPIES: usize = 3;

/// Asks, for each feature, for the range of `offset - log(feature)`. A narrow range means that the offset is that
/// feature's logarithm plus a constant.
///
/// A shard stops reading a feature as soon as the range is wide, so a wide range may be incomplete.
#[derive(Serialize, Deserialize)]
pub struct CompareOffsets;

impl CompareOffsets {
    /// Returns whether a range holds only one value, apart from rounding in single precision.
    pub fn is_constant(range: &MinMax) -> bool {
        const TOLERANCE: f64 = 1e-5;
        range.max - range.min < TOLERANCE
    }
}

impl Request for CompareOffsets {
    type Answer = Vec<MinMax>;

    fn answer(&self, shard: &LocalShard) -> Result<Vec<MinMax>> {
        const ROWS_PER_CHECK: usize = 64;
        shard.with_raw_features(|readers, rows, metadata| {
            let compare = |reader: &ColumnReader| {
                let mut range = MinMax::EMPTY;
                for chunk in tasks::ranges(rows.len(), ROWS_PER_CHECK) {
                    let values = reader.numbers(&rows.slice(chunk.clone()));
                    let gaps = chunk.zip(values).map(|(row, value)| metadata.offset_of(row) - libm::log(value));
                    range.merge(MinMax::of(gaps.map(|gap| if gap.is_nan() { f64::INFINITY } else { gap })));
                    if !Self::is_constant(&range) {
                        break;
                    }
                }
                range
            };
            Ok(readers.iter().map(compare).collect())
        })
    }
}

/// Asks for a profile of each of some features: a sketch of its numbers, or the row count of each of its categories.
#[derive(Serialize, Deserialize)]
pub struct ProfileFeatures<'a> {
    pub features: Cow<'a, [FeatureToProfile]>,
    pub max_bins: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FeatureToProfile {
    /// The feature's position when all the features are sorted by name.
    pub index: usize,
    pub is_categorical: bool,
}

impl Request for ProfileFeatures<'_> {
    type Answer = Vec<FeatureProfile>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let mut usable = lock(&shard.usable);
        let UsableRows { raw, row_indices, metadata, factorized, reservation, .. } =
            usable.as_mut().ok_or_else(out_of_order)?;
        let readers = ColumnReader::for_feature_columns(&raw.features)?;
        let rows = Rows::subset_or_all(row_indices, metadata.len());
        let n_categorical = self.features.iter().filter(|feature| feature.is_categorical).count();
        reservation.grow(size_of::<u32>() * n_categorical * rows.len(), Purpose::Rows)?;
        let sketch_bytes = (self.features.len() - n_categorical) * ValueSketch::peak_bytes(rows.len(), self.max_bins);
        let _sketch_memory = Reservation::reserve(shard.monitor, sketch_bytes, Purpose::Bins)?;

        let profile_feature = |&FeatureToProfile { index, is_categorical }| {
            shard.check_cancelled()?;
            let reader = &readers[index];
            if !is_categorical {
                let fill = |first: usize, out: &mut [f64]| reader.fill(&rows.slice(first..first + out.len()), out);
                return Ok((FeatureProfile::Numbers(ValueSketch::scan(rows.len(), &fill, self.max_bins)), None));
            }
            let (categories, codes) = factorize(reader, &rows);
            check_long_integers(reader, "feature", &rows, &categories, &codes)?;
            let profile = FeatureProfile::Categories(CategoryCounts::count(categories.clone(), &codes));
            Ok((profile, Some((index, FactorizedFeature { categories, codes }))))
        };
        let results = tasks::map(&*self.features, rows.len() * self.features.len(), profile_feature);
        let (profiles, categorical): (_, Vec<_>) = results.into_iter().collect::<Result<_>>()?;
        let category_bytes: usize = categorical.iter().flatten().map(|(_, feature)| feature.categories.bytes()).sum();
        reservation.grow(CATEGORY_COPIES * category_bytes, Purpose::Rows)?;
        factorized.extend(categorical.into_iter().flatten());
        Ok(profiles)
    }
}
