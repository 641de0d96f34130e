//! Rows as they arrive.

use gbm_base::data::{SameText, Source, hash_rows, kept, row_count};
use gbm_base::numeric::math::mix;
use gbm_base::{Column, Result};
use gbm_model::options::Settings;
use gbm_model::options::declared::{EVENT, EXCLUDE, EXPOSURE, FOLD, GROUP, OFFSET, VALIDATION, WEIGHT};

/// The columns of a training call.
pub struct RawColumns {
    pub target: Column,
    pub features: Vec<Column>,
    pub weight: Option<Column>,
    pub offset: Option<Column>,
    pub exposure: Option<Column>,
    pub event: Option<Column>,
    pub group: Option<Column>,
    pub validation: Option<Column>,
    pub fold: Option<Column>,
}

impl RawColumns {
    pub fn new(target: Column, features: Vec<Column>, settings: &Settings) -> Self {
        let features = kept(&features, &settings.texts(EXCLUDE).unwrap_or_default()).into_iter().cloned().collect();
        let [weight, offset, exposure, event, group, validation, fold] =
            [WEIGHT, OFFSET, EXPOSURE, EVENT, GROUP, VALIDATION, FOLD].map(|option| settings.column(option).cloned());
        Self { target, features, weight, offset, exposure, event, group, validation, fold }
    }

    /// The same columns, with no rows.
    pub fn emptied(mut self) -> Self {
        let Self { target, features, weight, offset, exposure, event, group, validation, fold } = &mut self;
        let options = [weight, offset, exposure, event, group, validation, fold].into_iter().flatten();
        options.chain(features).chain([target]).for_each(|column| *column = column.emptied());
        self
    }

    pub fn all(&self) -> impl Iterator<Item = &Column> {
        let options =
            [&self.event, &self.exposure, &self.fold, &self.group, &self.offset, &self.validation, &self.weight];
        self.features.iter().chain(options.into_iter().flatten()).chain([&self.target])
    }

    /// A number that depends on every value, and adds up over the rows in any order.
    pub(crate) fn checksum(&self) -> Result<u64> {
        let mut sources = Source::features(&self.features)?;
        for column in self.all().skip(self.features.len()) {
            sources.push(Source::new(column, "option")?);
        }
        let hashes = hash_rows(&sources, row_count(self.all())?, SameText::Bytes);
        Ok(hashes.into_iter().map(|hash| mix(!hash)).fold(0, u64::wrapping_add))
    }

    /// Deals the rows to so many shards. Those that must share one do, however their text comes to be read.
    pub fn assign_shards(&self, count: usize) -> Result<Vec<u32>> {
        let sources = match &self.group {
            Some(group) => vec![Source::new(group, "group")?],
            None => Source::features(&self.features)?,
        };
        let hashes = hash_rows(&sources, row_count(self.all())?, SameText::Words);
        // Keys are made of much the same hashes, and must look random within a shard too.
        Ok(hashes.into_iter().map(|hash| (((mix(!hash) >> 32) * count as u64) >> 32) as u32).collect())
    }
}
