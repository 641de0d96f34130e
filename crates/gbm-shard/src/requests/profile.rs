//! What the features of the usable rows hold, before they are binned.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::data::{Rows, Source, check_long_integers, factorize};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::{Extent, Merge, tasks};
use gbm_base::threads::lock;
use gbm_tree::binning::{CategoryCounts, FeatureProfile, ValueSketch};
use serde::{Deserialize, Serialize};

use crate::error::out_of_turn;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::usable_rows::Usable;

/// Asks, of each feature, how far the offsets lie from its logarithm. Once that is plain to vary, the rest go unread.
#[derive(Serialize, Deserialize)]
pub struct CompareOffsets;

impl CompareOffsets {
    /// Whether the offsets are a feature's logarithm plus a constant, but for rounding in single precision.
    pub fn is_constant(gaps: &Extent) -> bool {
        gaps.high - gaps.low < 1e-5
    }
}

impl Request for CompareOffsets {
    type Answer = Vec<Extent>;

    fn answer(&self, shard: &LocalShard) -> Result<Vec<Extent>> {
        shard.with_features(|sources, rows, dataset| {
            let compare = |source: &Source| {
                let mut gaps = Extent::EMPTY;
                for part in tasks::ranges(rows.len(), 64) {
                    let values = source.numbers(&rows.slice(part.clone()));
                    let each = part.zip(values).map(|(row, value)| dataset.offset_of(row) - libm::log(value));
                    gaps.merge(Extent::of(each.map(|gap| if gap.is_nan() { f64::INFINITY } else { gap })));
                    if !Self::is_constant(&gaps) {
                        break;
                    }
                }
                gaps
            };
            Ok(sources.iter().map(compare).collect())
        })
    }
}

/// Asks for the profiles of some features, in the order of their names.
#[derive(Serialize, Deserialize)]
pub struct ProfileFeatures<'a> {
    /// Each with whether it is categorical.
    pub features: Cow<'a, [FeatureToProfile]>,
    pub max_bins: usize,
}

impl Request for ProfileFeatures<'_> {
    type Answer = Vec<FeatureProfile>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let mut usable = lock(&shard.usable);
        let Usable { raw, picked, dataset, codes, reservation, .. } = usable.as_mut().ok_or_else(out_of_turn)?;
        let (sources, rows) = (Source::features(&raw.features)?, Rows::of(picked, dataset.len()));
        let categorical = self.features.iter().filter(|feature| feature.is_categorical).count();
        reservation.grow(4 * categorical * rows.len(), Purpose::Rows)?;
        let sketches = (self.features.len() - categorical) * ValueSketch::bytes(rows.len(), self.max_bins);
        let _sketches = Reservation::of(shard.monitor, sketches, Purpose::Bins)?;
        let profile = |&FeatureToProfile { index: feature, is_categorical }| {
            shard.check_cancelled()?;
            let source = &sources[feature];
            if !is_categorical {
                let fill = |first: usize, out: &mut [f64]| source.fill(&rows.slice(first..first + out.len()), out);
                return Ok((FeatureProfile::Numbers(ValueSketch::new(rows.len(), &fill, self.max_bins)), None));
            }
            let (categories, codes) = factorize(source, &rows);
            check_long_integers(source, "feature", &rows, &categories, &codes)?;
            Ok((
                FeatureProfile::Categories(CategoryCounts::new(categories.clone(), &codes)),
                Some((feature, (categories, codes))),
            ))
        };
        let found = tasks::map(&*self.features, rows.len() * self.features.len(), profile);
        let (profiles, own): (_, Vec<_>) = found.into_iter().collect::<Result<_>>()?;
        // Training holds the categories too.
        reservation
            .grow(own.iter().flatten().map(|(_, (categories, _))| 3 * categories.bytes()).sum(), Purpose::Rows)?;
        codes.extend(own.into_iter().flatten());
        Ok(profiles)
    }
}
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FeatureToProfile {
    pub index: usize,
    pub is_categorical: bool,
}
