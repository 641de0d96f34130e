//! Requests that count the binned rows, so that training can divide them into validation sets and folds.
//!
//! A classifier has a *stratum* for each label. Any other model has one stratum, which holds every row.

use std::borrow::Cow;

use foldhash::HashMap;
use gbm_base::data::{Rows, take_rows};
use gbm_base::numeric::quantile::{KeySlice, Probe, Span};
use gbm_base::numeric::{MinMax, UnorderedList, tasks};
use gbm_base::{Result, merge_fields};
use gbm_tree::binning::ValueSketch;
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::selection::Selection;
use crate::state::shuffle::RowShuffle;

/// The logarithm of each weight is multiplied by this and truncated to an integer, so that their sum is exact.
const LOG_WEIGHT_SCALE: f64 = (1_u64 << 50) as f64;

/// Asks for the number and the total weight of the selected rows.
#[derive(Serialize, Deserialize)]
pub struct CountRows<'a> {
    pub selection: Cow<'a, Selection>,
    /// The number of strata.
    pub strata: usize,
    /// Each weight is multiplied by this and truncated to an integer, so that the sums are exact.
    pub weight_scale: f64,
}

#[derive(Serialize, Deserialize)]
pub struct RowCounts {
    /// The number of rows in each stratum.
    pub rows: Vec<usize>,
    /// The total weight of each stratum, times the request's `weight_scale`.
    pub weights: Vec<i128>,
    /// The sum of the weights' logarithms, times [`LOG_WEIGHT_SCALE`].
    log_weights: i128,
    /// The number of rows where the option `validation` is true.
    pub validation_rows: usize,
    pub target: MinMax,
    /// The number of rows whose target is 0.
    pub zero_targets: usize,
    /// The number of rows whose target has a minus sign. For Cox's loss, those are the censored rows.
    pub negative_targets: usize,
}

merge_fields!(RowCounts { rows, weights, log_weights, validation_rows, target, zero_targets, negative_targets });

impl RowCounts {
    /// Returns the number of rows in all the strata.
    pub fn len(&self) -> usize {
        self.rows.iter().sum()
    }

    /// Returns the geometric mean of the weights. Unlike their mean, it is hardly moved by a few heavy rows.
    pub fn geometric_mean_weight(&self) -> f64 {
        libm::exp(self.log_weights as f64 / LOG_WEIGHT_SCALE / self.len() as f64)
    }
}

impl Request for CountRows<'_> {
    type Answer = RowCounts;

    fn answer(&self, shard: &LocalShard) -> Result<RowCounts> {
        let table = &*shard.table()?;
        let (metadata, mask) = (&table.metadata, &table.validation_mask);
        let row_indices = self.selection.row_indices(table);
        let selected = Rows::subset_or_all(&row_indices, metadata.len());
        let divides_weights = self.selection.divides_weights();
        let weight_of =
            |row| if divides_weights { self.selection.weight_of(table, row) } else { metadata.weight_of(row) };
        Ok(tasks::map_merge(selected.len(), |chunk| {
            let rows = || chunk.clone().map(|index| selected.get(index));
            let targets = || rows().map(|row| metadata.target[row]);
            let (mut counts, mut weights) = (vec![0; self.strata], vec![0; self.strata]);
            for row in rows() {
                let stratum = table.stratum(self.strata, row);
                counts[stratum] += 1;
                weights[stratum] += i128::from((weight_of(row) * self.weight_scale) as i64);
            }
            let log_weight = |row| i128::from((libm::log(weight_of(row)) * LOG_WEIGHT_SCALE) as i64);
            RowCounts {
                rows: counts,
                weights,
                log_weights: if metadata.weight.is_some() { rows().map(log_weight).sum() } else { 0 },
                validation_rows: if mask.is_empty() { 0 } else { rows().filter(|&row| mask[row]).count() },
                target: MinMax::of(targets()),
                zero_targets: targets().filter(|&target| target == 0.0).count(),
                negative_targets: targets().filter(|target| target.is_sign_negative()).count(),
            }
        }))
    }
}

/// Asks for the number of selected rows in each pair of a group and a stratum. Pairs with no rows are left out.
/// A pair may be listed once for each shard.
#[derive(Serialize, Deserialize)]
pub struct CountGroups<'a> {
    pub selection: Cow<'a, Selection>,
    /// The number of strata.
    pub strata: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupCount {
    pub group: u32,
    /// The stratum: a classifier's label, or else 0.
    pub label: u32,
    pub rows: usize,
}

impl Request for CountGroups<'_> {
    type Answer = UnorderedList<GroupCount>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let table = &*shard.table()?;
        let mut counts = HashMap::default();
        for (row, &group) in table.groups().iter().enumerate() {
            if self.selection.contains(table, row) {
                *counts.entry((group, table.stratum(self.strata, row) as u32)).or_default() += 1;
            }
        }
        Ok(UnorderedList(counts.into_iter().map(|((group, label), rows)| GroupCount { group, label, rows }).collect()))
    }
}

/// One step of the [search for quantiles](gbm_base::numeric::quantile) of the selected rows' shuffled keys.
/// Those quantiles become the boundaries between folds.
#[derive(Serialize, Deserialize)]
pub struct ProbeKeys<'a> {
    pub selection: Cow<'a, Selection>,
    /// The number of strata.
    pub strata: usize,
    pub shuffle: RowShuffle,
    /// The `set` of each probe is a stratum.
    pub probes: Cow<'a, [Probe]>,
}

impl Request for ProbeKeys<'_> {
    type Answer = Vec<UnorderedList<Span>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        const CHUNK_ROWS: usize = 1 << 16;
        let table = &*shard.table()?;
        let n_rows = table.metadata.len();
        let row_indices = self.selection.row_indices(table);
        let selected = Rows::subset_or_all(&row_indices, n_rows);
        let keys_by_chunk = tasks::map(tasks::ranges(selected.len(), CHUNK_ROWS), n_rows, |chunk| {
            let mut keys_by_stratum = vec![Vec::new(); self.strata];
            for row in chunk.map(|index| selected.get(index)) {
                keys_by_stratum[table.stratum(self.strata, row)].push(self.shuffle.key(table, row));
            }
            keys_by_stratum
        });
        let probe_stratum = |probes: &[Probe]| {
            let stratum = probes[0].set;
            let keys: Vec<_> =
                keys_by_chunk.iter().map(|keys| KeySlice { keys: &keys[stratum], weights: &[1] }).collect();
            probes.iter().map(|probe| shard.check_cancelled().map(|()| probe.answer(&keys))).collect::<Vec<_>>()
        };
        let probes_by_stratum = self.probes.chunk_by(|a, b| a.set == b.set);
        tasks::map(probes_by_stratum, n_rows, probe_stratum).into_iter().flatten().collect()
    }
}

/// Asks for a sketch of the selected rows' times.
#[derive(Serialize, Deserialize)]
pub struct SketchTimes<'a> {
    pub selection: Cow<'a, Selection>,
    pub max_bins: usize,
}

impl Request for SketchTimes<'_> {
    type Answer = ValueSketch;

    fn answer(&self, shard: &LocalShard) -> Result<ValueSketch> {
        let table = &*shard.table()?;
        Ok(match self.selection.row_indices(table) {
            Some(rows) => ValueSketch::from_values(&take_rows(&table.times, &rows), self.max_bins),
            None => ValueSketch::from_values(&table.times, self.max_bins),
        })
    }
}
