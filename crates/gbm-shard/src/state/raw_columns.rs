//! The rows as the engine supplies them: Arrow columns, not yet checked or converted.

use gbm_base::data::{ColumnReader, TextEquality, flatten_and_exclude, hash_rows, row_count};
use gbm_base::numeric::math::{mix, random_below};
use gbm_base::{Column, Result};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{EVENT, EXCLUDE, EXPOSURE, FOLD, GROUP, OFFSET, TIME, VALIDATION, WEIGHT};

/// The columns of a training call. Each optional column comes from the option of the same name.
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
    pub time: Option<Column>,
}

impl RawColumns {
    /// Takes the optional columns from `options`, and leaves out the features that the option `exclude` names.
    pub fn new(target: Column, features: Vec<Column>, options: &CheckedOptions) -> Self {
        let excluded = options.texts(EXCLUDE).unwrap_or_default();
        let features = flatten_and_exclude(&features, &excluded).into_iter().cloned().collect();
        let [weight, offset, exposure, event, group, validation, fold, time] =
            [WEIGHT, OFFSET, EXPOSURE, EVENT, GROUP, VALIDATION, FOLD, TIME]
                .map(|option| options.column(option).cloned());
        Self { target, features, weight, offset, exposure, event, group, validation, fold, time }
    }

    /// Returns the same columns with no rows.
    pub fn without_rows(mut self) -> Self {
        let Self { target, features, weight, offset, exposure, event, group, validation, fold, time } = &mut self;
        let options = [weight, offset, exposure, event, group, validation, fold, time].into_iter().flatten();
        options.chain(features).chain([target]).for_each(|column| *column = column.without_rows());
        self
    }

    /// Returns every column: the features, then the optional columns, then the target.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Column> {
        let options = [
            &self.event,
            &self.exposure,
            &self.fold,
            &self.group,
            &self.offset,
            &self.time,
            &self.validation,
            &self.weight,
        ];
        self.features.iter().chain(options.into_iter().flatten()).chain([&self.target])
    }

    /// Returns a checksum of every value. It is a wrapping sum over the rows, so their order does not change it.
    pub(crate) fn checksum(&self) -> Result<u64> {
        let mut readers = ColumnReader::for_feature_columns(&self.features)?;
        for column in self.all().skip(self.features.len()) {
            readers.push(ColumnReader::new(column, "option")?);
        }
        let hashes = hash_rows(&readers, row_count(self.all())?, TextEquality::Bytes);
        Ok(hashes.into_iter().map(|hash| mix(!hash)).fold(0, u64::wrapping_add))
    }

    /// Returns each row's shard, from 0 to `n_shards - 1`.
    ///
    /// The rows of a group get the same shard or, without groups, the rows that have the same features. Texts are
    /// compared by their words, so this holds whether a text is later read as a category or as prose.
    pub fn assign_shards(&self, n_shards: usize) -> Result<Vec<u32>> {
        let readers = match &self.group {
            Some(group) => vec![ColumnReader::new(group, "group")?],
            None => ColumnReader::for_feature_columns(&self.features)?,
        };
        let hashes = hash_rows(&readers, row_count(self.all())?, TextEquality::Tokens);
        // Row keys are made from similar hashes. Mixing the hash again keeps the keys uniform within each shard.
        let shard_of = |hash: u64| random_below(n_shards, mix(!hash)) as u32;
        Ok(hashes.into_iter().map(shard_of).collect())
    }
}
