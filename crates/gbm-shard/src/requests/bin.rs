//! Bins the usable rows, once, and lets their raw columns go.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use gbm_base::Result;
use gbm_base::data::{Categories, Dataset, MISSING, Rows, Source, TokenSets, Vocabulary, factorize};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_model::predict;
use gbm_model::predict::Frame;
use gbm_tree::binning::{BinMapper, BinnedColumn, FeatureBins};
use serde::{Deserialize, Serialize};

use crate::error::out_of_turn;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::row_keys::{DuplicateStats, hash_features, number_copies};
use crate::state::table::Table;
use crate::state::usable_rows::Usable;

/// Between so many rows of text, a shard asks for their memory and whether to stop.
const BAGS_AT_ONCE: usize = 1 << 15;

#[derive(Serialize, Deserialize)]
pub struct BinRows<'a> {
    pub mapper: Cow<'a, BinMapper>,
    /// A classifier's distinct targets, and the index of each one's label.
    pub labels: Option<LabelMapping>,
    pub groups: Option<Categories>,
    /// False if every weight is 1.
    pub is_weighted: bool,
    /// Whether rows will be drawn at random.
    pub needs_keys: bool,
}

impl Request for BinRows<'_> {
    type Answer = DuplicateStats;

    fn answer(&self, shard: &LocalShard) -> Result<DuplicateStats> {
        keep(shard, self.bin(shard)?)
    }
}

impl BinRows<'_> {
    /// In place of each key, the table has the hash of the row's features.
    pub fn bin<'a>(&self, shard: &LocalShard<'a>) -> Result<Table<'a>> {
        let usable = lock(&shard.usable).take().ok_or_else(out_of_turn)?;
        let Usable { raw, picked, mut dataset, labels, groups, marks, folds, mut codes, reservation: _raw } = usable;
        let (sources, rows, mapper) =
            (Source::features(&raw.features)?, Rows::of(&picked, dataset.len()), &*self.mapper);
        self.recode(&mut dataset, labels, groups);
        let column_bins: Vec<usize> = mapper.columns.iter().map(FeatureBins::bins).collect();
        let row_bytes = column_bins.iter().map(|&bins| BinnedColumn::row_bytes(bins)).sum::<usize>()
            + dataset.row_bytes()
            + 4 * mapper.encoded.len()
            + 12 * usize::from(self.needs_keys);
        let mut reservation = Reservation::of(shard.monitor, rows.len() * row_bytes, Purpose::Rows)?;

        let recode = |(index, feature): (usize, &gbm_model::model::Feature)| {
            let Some(all) = feature.categories.as_ref().filter(|_| !feature.is_bag()) else { return Vec::new() };
            let (own, mut codes) = codes.remove(&index).unwrap_or_else(|| factorize(&sources[index], &rows));
            translate(&mut codes, &own, all, MISSING);
            codes
        };
        let mut codes: Vec<Vec<u32>> = mapper.features.iter().enumerate().map(recode).collect();
        let bin = |column: &FeatureBins| {
            shard.check_cancelled()?;
            let (feature, source) = (column.feature, &sources[column.feature]);
            let fill = |first: usize, out: &mut [f64]| source.fill(&rows.slice(first..first + out.len()), out);
            let count = mapper.features[feature].categories.as_ref().map_or(0, Categories::len);
            Ok(Arc::new(match &column.edges {
                Some(edges) => BinnedColumn::of_numbers(rows.len(), &fill, &edges.edges),
                None => BinnedColumn::of_categories(&codes[feature], &column.codes, count),
            }))
        };
        let columns = tasks::map(&mapper.columns, rows.len() * mapper.columns.len(), bin);
        let columns = columns.into_iter().collect::<Result<_>>()?;

        let mut bags = BTreeMap::<usize, TokenSets>::new();
        for &feature in &mapper.bags {
            let vocabulary = mapper.features[feature].categories.as_ref().map(Vocabulary::new).unwrap_or_default();
            for part in tasks::ranges(rows.len(), BAGS_AT_ONCE) {
                shard.check_cancelled()?;
                let part = TokenSets::read(&sources[feature], &rows.slice(part), &vocabulary);
                reservation.grow(part.bytes(), Purpose::Rows)?;
                bags.entry(feature).or_insert(TokenSets::EMPTY).append(part);
            }
        }
        let mut init_scores = Vec::new();
        if let Some(init) = shard.init {
            reservation.grow(8 * rows.len() * init.data.outputs(), Purpose::Scores(init.data.outputs()))?;
            init_scores = predict::scores(&Frame::new(&raw.features)?.inputs(init)?, &rows, init.data.layers());
        }
        dataset.keys = self.needs_keys.then(|| hash_features(&sources, &codes, &bags, &rows, &dataset));
        drop(sources);
        drop(raw);
        codes
            .iter_mut()
            .zip(0..)
            .filter(|(_, at)| mapper.encoded.binary_search(at).is_err())
            .for_each(|(codes, _)| *codes = Vec::new());

        Ok(Table { codes, bags, marks, folds, init_scores, ..Table::new(dataset, columns, column_bins, reservation) })
    }

    /// Turns the shard's own codes of `labels` and `groups` into those of the whole table.
    fn recode(&self, dataset: &mut Dataset, labels: Option<Categories>, groups: Option<Categories>) {
        if let Some((own, LabelMapping { values: all, indices: indexes })) = labels.zip(self.labels.as_ref()) {
            let index = |code: u32| indexes.get(code as usize).copied().unwrap_or(f64::NAN);
            let own: Vec<f64> = own.codes_in(all).into_iter().map(index).collect();
            if own.iter().zip(0..).any(|(&index, code)| index != f64::from(code)) {
                tasks::update(&mut dataset.target, |_, target| *target = own[*target as usize]);
            }
        }
        if let (Some(codes), Some(own), Some(all)) = (&mut dataset.group, groups, &self.groups) {
            // As in GROUP BY, the NULLs form one group.
            translate(codes, &own, all, all.len() as u32);
        }
        dataset.weight.take_if(|_| !self.is_weighted);
    }
}

/// Makes the keys of all a shard's rows, and gives it their table.
pub fn keep<'a>(shard: &LocalShard<'a>, mut table: Table<'a>) -> Result<DuplicateStats> {
    let (dataset, mut repeats) = (Arc::make_mut(&mut table.dataset), DuplicateStats::default());
    if let Some(hashes) = dataset.keys.take() {
        let _sorting = Reservation::of(shard.monitor, 16 * dataset.len(), Purpose::Rows)?;
        shard.check_cancelled()?;
        let keys;
        (keys, table.copies, repeats) = number_copies(hashes, dataset, &table.marks, &table.folds);
        dataset.keys = Some(keys);
    }
    *lock(&shard.table) = Some(Arc::new(table));
    Ok(repeats)
}

/// Turns codes among some categories into codes among all.
fn translate(codes: &mut [u32], own: &Categories, all: &Categories, missing: u32) {
    if own.len() < all.len() {
        let known = own.codes_in(all);
        tasks::update(codes, |_, code| *code = known.get(*code as usize).copied().unwrap_or(missing));
    } else if missing != MISSING {
        tasks::update(codes, |_, code| *code = missing.min(*code));
    }
}
#[derive(Serialize, Deserialize)]
pub struct LabelMapping {
    pub values: Categories,
    pub indices: Vec<f64>,
}
