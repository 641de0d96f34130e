//! One of a run's sets of rows: where the rows are in the table, their targets and weights, and their loss.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use gbm_base::data::{RowMetadata, Rows, take_rows};
use gbm_base::merge_fields;
use gbm_base::numeric::{ExactSum, tasks};
use gbm_model::model::ObjectiveKind;
use gbm_tree::binning::encode::FOLDS;
use gbm_tree::loss;
use gbm_tree::loss::{Objective, RelevanceGain};
use serde::{Deserialize, Serialize};

use crate::state::shuffle::RowShuffle;
use crate::state::table::Table;

pub(crate) struct RowSet<'a> {
    pub n_rows: usize,
    /// The position of each row in the table. `None` means that the set is the table's first `n_rows` rows.
    pub row_indices: Option<Vec<u32>>,
    /// Its first `n_rows` rows are the set's. It may have more if `row_indices` is `None`.
    pub metadata: Arc<RowMetadata>,
    /// Each row's [cell](gbm_tree::loss::cox::assign_cells) for the Cox loss. It is empty for other losses.
    pub cox_cells: Vec<u16>,
    /// Each set has its own objective, because a ranking objective stores the order of the rows.
    pub objective: RwLock<Box<dyn Objective + 'a>>,
}

/// The parts of a set's mean loss that do not depend on the scores.
#[derive(Default, Serialize, Deserialize)]
pub struct LossTotals {
    /// The constant term of the total loss.
    pub constant: ExactSum,
    /// The total weight, which divides the total loss to give the mean.
    pub weight: ExactSum,
}

merge_fields!(LossTotals { constant, weight });

impl<'a> RowSet<'a> {
    pub fn empty() -> Self {
        let objective =
            RwLock::new(loss::build_objective(&ObjectiveKind::SquaredError, 1, None, RelevanceGain::Linear));
        Self { n_rows: 0, row_indices: Some(Vec::new()), metadata: Arc::default(), cox_cells: Vec::new(), objective }
    }

    /// Returns the positions of the set's rows in the table.
    pub fn rows(&self) -> Rows<'_> {
        Rows::subset_or_all(&self.row_indices, self.n_rows)
    }

    /// Returns the index in this set of a row of the table, if the set has that row.
    pub fn index_of(&self, row: usize) -> Option<usize> {
        match &self.row_indices {
            Some(rows) => rows.binary_search(&(row as u32)).ok(),
            None => (row < self.n_rows).then_some(row),
        }
    }

    pub fn objective(&self) -> RwLockReadGuard<'_, Box<dyn Objective + 'a>> {
        self.objective.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Shows the objective every output's raw scores, which it needs before it evaluates any row.
    pub fn prepare_objective(&self, scores: &[&[f64]]) {
        self.objective.write().unwrap_or_else(PoisonError::into_inner).prepare(&self.metadata, scores);
    }

    /// Returns one output's raw scores before any base score or new tree: those of `init_model`, plus the offsets.
    pub fn initial_scores(&self, table: &Table, output: usize, n_outputs: usize) -> Vec<f64> {
        let (metadata, rows) = (&self.metadata, self.rows());
        if table.init_scores.is_empty() {
            return metadata
                .offset
                .as_ref()
                .map_or_else(|| vec![0.0; rows.len()], |offset| offset[..rows.len()].into());
        }
        tasks::collect(rows.len(), |row| {
            table.init_scores[rows.get(row) * n_outputs + output] + metadata.offset_of(row)
        })
    }

    /// Sums the constant loss and the weight of the rows. The objective must have been prepared.
    pub fn loss_totals(&self) -> LossTotals {
        let (metadata, objective) = (&self.metadata, self.objective());
        let constant_of = |row: usize| Some(metadata.weight_of(row) * objective.constant_term(metadata.target[row])?);
        let weight_of = |row: usize| metadata.weight_of(row) * objective.row_fraction(row).unwrap_or(1.0);
        tasks::map_merge(self.n_rows, |rows| {
            // An objective scales either every row's weight or none, so the first row tells.
            let has_unit_weights =
                metadata.weight.is_none() && (rows.is_empty() || objective.row_fraction(rows.start).is_none());
            let weight = if has_unit_weights {
                [rows.len() as f64].into_iter().collect()
            } else {
                rows.clone().map(weight_of).collect()
            };
            LossTotals { constant: rows.map_while(constant_of).collect(), weight }
        })
    }

    /// Returns each row's category in a target-encoded feature.
    pub fn category_codes<'t>(&self, table: &'t Table, feature: usize) -> Cow<'t, [u32]> {
        let codes = &table.category_codes[feature];
        self.row_indices.as_ref().map_or(codes[..self.n_rows].into(), |rows| take_rows(codes, rows).into())
    }

    /// Returns each row's fold for cross fitting, which target encodings and text scores use.
    pub fn encoding_folds(&self, table: &Table, shuffle: RowShuffle) -> Vec<u8> {
        let rows = self.rows();
        tasks::collect(rows.len(), |row| (shuffle.key(table, rows.get(row)) % FOLDS as u64) as u8)
    }
}
