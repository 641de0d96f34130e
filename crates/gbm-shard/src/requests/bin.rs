//! The request that turns the usable rows into the binned table. It is sent once, and frees the raw columns.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use gbm_base::Result;
use gbm_base::data::{Categories, ColumnReader, MISSING_CODE, RowMetadata, Rows, TokenSets, Vocabulary, factorize};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_model::model::Feature;
use gbm_model::predict;
use gbm_model::predict::FeatureColumns;
use gbm_tree::binning::{BinMapper, BinnedColumn, FeatureBins};
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::request::Request;
use crate::state::duplicates::DuplicateStats;
use crate::state::local_shard::LocalShard;
use crate::state::raw_columns::RawColumns;
use crate::state::row_keys::hash_features;
use crate::state::table::{Table, binned_row_bytes};
use crate::state::usable_rows::{FactorizedFeature, UsableRows};

/// After tokenising this many rows, a shard reserves their memory and checks for cancellation.
const TEXT_ROWS_PER_CHUNK: usize = 1 << 15;
/// The bytes of a row's key and its copy number.
const KEY_BYTES: usize = size_of::<u64>() + size_of::<u32>();

/// Bins the rows, and asks how often they repeat. Without `needs_keys`, the answer is all zeros.
#[derive(Serialize, Deserialize)]
pub struct BinRows<'a> {
    pub mapper: Cow<'a, BinMapper>,
    /// Present for a classifier.
    pub labels: Option<LabelMapping>,
    /// The distinct groups of the whole table.
    pub groups: Option<Categories>,
    /// False if every weight is 1, in which case the weights are dropped.
    pub is_weighted: bool,
    /// Whether rows will be drawn at random, which needs a key for each row.
    pub needs_keys: bool,
    /// Whether to keep the features' values beside their bins, as a hybrid model needs.
    pub keeps_values: bool,
    /// The features that give each row's time, without the option `time`. The list is empty if there are none.
    pub time_parts: Cow<'a, [TimePart]>,
}

/// A feature that is a row's time, or a part of it such as the month. The time is the sum of `value * length`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TimePart {
    pub feature: usize,
    pub length: f64,
}

/// Maps a classifier's targets to the indices of the model's labels.
#[derive(Serialize, Deserialize)]
pub struct LabelMapping {
    /// The distinct targets of the whole table.
    pub values: Categories,
    /// The label index of each of those targets.
    pub indices: Vec<f64>,
}

impl Request for BinRows<'_> {
    type Answer = DuplicateStats;

    fn answer(&self, shard: &LocalShard) -> Result<DuplicateStats> {
        shard.store_table(self.build_table(shard)?)
    }
}

impl BinRows<'_> {
    /// Takes the shard's usable rows, and returns them binned.
    ///
    /// The table's keys are still only feature hashes. [`LocalShard::store_table`] finishes them.
    pub(crate) fn build_table<'a>(&self, shard: &LocalShard<'a>) -> Result<Table<'a>> {
        let usable = lock(&shard.usable).take().ok_or_else(out_of_order)?;
        let UsableRows {
            raw,
            row_indices,
            mut metadata,
            labels,
            groups,
            validation_mask,
            folds,
            factorized,
            reservation: _raw_memory,
        } = usable;
        let readers = ColumnReader::for_feature_columns(&raw.features)?;
        let rows = Rows::subset_or_all(&row_indices, metadata.len());
        self.recode_labels_and_groups(&mut metadata, labels, groups);
        if !self.is_weighted {
            metadata.weight = None;
        }
        let bin_counts: Vec<usize> = self.mapper.columns.iter().map(FeatureBins::bin_count).collect();
        let row_bytes = binned_row_bytes(&bin_counts)
            + metadata.row_bytes()
            + size_of::<u32>() * self.mapper.encoded_features.len()
            + if raw.time.is_some() || !self.time_parts.is_empty() { size_of::<f64>() } else { 0 }
            + if self.keeps_values { size_of::<f64>() * readers.len() } else { 0 }
            + if self.needs_keys { KEY_BYTES } else { 0 };
        let mut reservation = Reservation::reserve(shard.monitor, rows.len() * row_bytes, Purpose::Rows)?;

        let mut category_codes = self.category_codes(&readers, &rows, factorized);
        let columns = self.bin_columns(shard, &readers, &rows, &category_codes)?;
        let token_sets = self.tokenise(shard, &readers, &rows, &mut reservation)?;
        let times = self.read_times(&raw, &readers, &rows)?;
        let values = if self.keeps_values { self.read_values(&readers, &rows, &category_codes) } else { Vec::new() };
        let mut init_scores = Vec::new();
        if let Some(model) = shard.init_model {
            let n_outputs = model.data.n_outputs();
            reservation.grow(size_of::<f64>() * rows.len() * n_outputs, Purpose::Scores(n_outputs))?;
            init_scores = predict::score_rows(
                &FeatureColumns::from_columns(&raw.features)?.inputs(model)?,
                &rows,
                model.data.n_layers(),
            );
        }
        metadata.keys =
            self.needs_keys.then(|| hash_features(&readers, &category_codes, &token_sets, &rows, &metadata));
        drop(readers);
        drop(raw);
        // From here on, only target encoding reads the codes.
        for (feature, codes) in category_codes.iter_mut().enumerate() {
            if self.mapper.encoded_features.binary_search(&feature).is_err() {
                *codes = Vec::new();
            }
        }
        let table = Table::new(metadata, columns, bin_counts, reservation);
        Ok(Table { category_codes, values, token_sets, validation_mask, folds, times, init_scores, ..table })
    }

    /// Returns [`Table::values`].
    fn read_values(&self, readers: &[ColumnReader], rows: &Rows, category_codes: &[Vec<u32>]) -> Vec<Vec<f64>> {
        let to_number = |&code: &u32| if code == MISSING_CODE { f64::NAN } else { code.into() };
        let values_of = |(index, feature): (usize, &Feature)| match feature.categories {
            Some(_) => category_codes[index].iter().map(to_number).collect(),
            // Adding zero turns -0.0 into 0.0.
            None => readers[index].numbers(rows).into_iter().map(|number| number + 0.0).collect(),
        };
        self.mapper.features.iter().enumerate().map(values_of).collect()
    }

    /// Returns each row's time, or an empty list if the table has no time.
    fn read_times(&self, raw: &RawColumns, readers: &[ColumnReader], rows: &Rows) -> Result<Vec<f64>> {
        if let Some(column) = &raw.time {
            return Ok(ColumnReader::new(column, "time")?.numbers(rows));
        }
        let mut times = vec![0.0; if self.time_parts.is_empty() { 0 } else { rows.len() }];
        for &TimePart { feature, length } in self.time_parts.iter() {
            let values = readers[feature].numbers(rows);
            tasks::update(&mut times, |row, time| *time += values[row] * length);
        }
        Ok(times)
    }

    /// Turns codes among this shard's `labels` and `groups` into label indices and the whole table's group codes.
    fn recode_labels_and_groups(
        &self,
        metadata: &mut RowMetadata,
        labels: Option<Categories>,
        groups: Option<Categories>,
    ) {
        if let (Some(shard_labels), Some(mapping)) = (labels, &self.labels) {
            let label_index = |code: u32| mapping.indices.get(code as usize).copied().unwrap_or(f64::NAN);
            let indices: Vec<f64> = shard_labels.codes_in(&mapping.values).into_iter().map(label_index).collect();
            let changes_a_code = indices.iter().zip(0..).any(|(&index, code)| index != f64::from(code));
            if changes_a_code {
                tasks::update(&mut metadata.target, |_, target| *target = indices[*target as usize]);
            }
        }
        if let (Some(codes), Some(shard_groups), Some(all_groups)) = (&mut metadata.group, groups, &self.groups) {
            // As in GROUP BY, the NULLs form one group. It gets the code after the last.
            translate_codes(codes, &shard_groups, all_groups, all_groups.len() as u32);
        }
    }

    /// Returns, for each categorical feature, each row's code among the whole table's categories.
    /// The lists of the other features are empty.
    fn category_codes(
        &self,
        readers: &[ColumnReader],
        rows: &Rows,
        mut factorized: BTreeMap<usize, FactorizedFeature>,
    ) -> Vec<Vec<u32>> {
        let codes_of = |(index, feature): (usize, &Feature)| {
            let Some(all_categories) = feature.categories.as_ref().filter(|_| !feature.has_tokens()) else {
                return Vec::new();
            };
            let (shard_categories, mut codes) = match factorized.remove(&index) {
                Some(FactorizedFeature { categories, codes }) => (categories, codes),
                None => factorize(&readers[index], rows),
            };
            translate_codes(&mut codes, &shard_categories, all_categories, MISSING_CODE);
            codes
        };
        self.mapper.features.iter().enumerate().map(codes_of).collect()
    }

    fn bin_columns(
        &self,
        shard: &LocalShard,
        readers: &[ColumnReader],
        rows: &Rows,
        category_codes: &[Vec<u32>],
    ) -> Result<Vec<Arc<BinnedColumn>>> {
        let mapper = &*self.mapper;
        let bin_column = |column: &FeatureBins| {
            shard.check_cancelled()?;
            let (feature, reader) = (column.feature, &readers[column.feature]);
            let fill = |first: usize, out: &mut [f64]| reader.fill(&rows.slice(first..first + out.len()), out);
            let n_categories = mapper.features[feature].categories.as_ref().map_or(0, Categories::len);
            Ok(Arc::new(match &column.edges {
                Some(edges) => BinnedColumn::from_numbers(rows.len(), &fill, &edges.edges),
                None => BinnedColumn::from_categories(&category_codes[feature], &column.codes, n_categories),
            }))
        };
        tasks::map(&mapper.columns, rows.len() * mapper.columns.len(), bin_column).into_iter().collect()
    }

    /// Returns the rows' token sets for each feature of free text or tags, and adds their memory to `reservation`.
    fn tokenise(
        &self,
        shard: &LocalShard,
        readers: &[ColumnReader],
        rows: &Rows,
        reservation: &mut Reservation,
    ) -> Result<BTreeMap<usize, TokenSets>> {
        let mut token_sets = BTreeMap::new();
        for &feature in &self.mapper.text_features {
            let vocabulary = self.mapper.features[feature].categories.as_ref().map(Vocabulary::new).unwrap_or_default();
            for chunk in tasks::ranges(rows.len(), TEXT_ROWS_PER_CHUNK) {
                shard.check_cancelled()?;
                let sets = TokenSets::read(&readers[feature], &rows.slice(chunk), &vocabulary);
                reservation.grow(sets.bytes(), Purpose::Rows)?;
                token_sets.entry(feature).or_insert(TokenSets::EMPTY).append(sets);
            }
        }
        Ok(token_sets)
    }
}

/// Turns codes among `subset` into codes among `all`, in place. A missing value gets the code `missing_code`.
fn translate_codes(codes: &mut [u32], subset: &Categories, all: &Categories, missing_code: u32) {
    if subset.len() < all.len() {
        let new_codes = subset.codes_in(all);
        tasks::update(codes, |_, code| *code = new_codes.get(*code as usize).copied().unwrap_or(missing_code));
    } else if missing_code != MISSING_CODE {
        // The categories are the same, and `MISSING_CODE` is the only code that can be above `missing_code`.
        tasks::update(codes, |_, code| *code = missing_code.min(*code));
    }
}
