//! Turns a feature of free text or tags into binned columns that trees can split on.
//!
//! There are three kinds of column: a flag for whether a row has one term, a linear score of all the row's terms, and
//! the number of its terms. A feature of maps has the values of some keys in place of the flags, and no number of
//! terms.

use gbm_base::data::{Rows, TokenSet, TokenSets};
use gbm_base::numeric::tasks;
use gbm_tree::binning::BinnedColumn;
use serde::{Deserialize, Serialize};

use crate::state::key_values::KeyValues;
use crate::state::row_set::RowSet;
use crate::state::shuffle::RowShuffle;
use crate::state::table::Table;
use crate::state::term_weights::TermWeights;

/// The maximum number of flag columns for one feature.
pub const MAX_FLAGS: usize = u128::BITS as usize;
/// A flag has a bin for 0, a bin for 1, and the bin that every column has for missing values.
const FLAG_BINS: usize = 3;

/// The definitions of one feature's columns. The flags or the keys come first, and then the numeric columns.
#[derive(Clone, Serialize, Deserialize)]
pub struct TextColumns {
    pub feature: usize,
    /// Assigns the training rows to the folds that the scores were fitted with.
    pub shuffle: RowShuffle,
    /// The number of terms in the feature's vocabulary.
    pub terms: usize,
    /// The code of each flag's term.
    pub flag_terms: Vec<u32>,
    /// The code of each key that has a column of its own, with the edges between that column's bins.
    pub keys: Vec<(u32, Vec<f64>)>,
    pub numeric: Vec<NumericTextColumn>,
}

/// A column that holds each row's linear score, or its number of terms.
#[derive(Clone, Serialize, Deserialize)]
pub struct NumericTextColumn {
    /// The weights of the score. `None` means that the column holds the number of terms.
    pub weights: Option<TermWeights>,
    /// The edges between the column's bins.
    pub edges: Vec<f64>,
}

impl TextColumns {
    /// Returns the number of bins in each column, including the bin for missing values.
    pub(crate) fn bin_counts(&self) -> impl Iterator<Item = usize> {
        let flags = self.flag_terms.iter().map(|_| FLAG_BINS);
        let edges = self.keys.iter().map(|(_, edges)| edges).chain(self.numeric.iter().map(|column| &column.edges));
        flags.chain(edges.map(|edges| edges.len() + 2))
    }

    /// Computes and bins every column for a set of rows. Training rows get out-of-fold scores.
    pub(crate) fn bin_rows(&self, table: &Table, set: &RowSet, is_train: bool) -> Vec<BinnedColumn> {
        let text = TextRows::select(table, set, self.feature, is_train.then_some(self.shuffle));
        let mut bit_of_term = vec![0_u128; self.terms];
        self.flag_terms.iter().enumerate().for_each(|(flag, &code)| bit_of_term[code as usize] = 1 << flag);
        let bits_of = |tokens: TokenSet| tokens.codes.iter().fold(0, |bits, &code| bits | bit_of_term[code as usize]);
        let flagged_rows = if self.flag_terms.is_empty() { 0 } else { text.len() };
        let flag_bits = tasks::collect(flagged_rows, |row| text.get(row).map_or(0, bits_of));
        let bin_flag = |flag: usize| {
            BinnedColumn::build(text.len(), FLAG_BINS - 1, |first_row, bins| {
                bins.iter_mut().zip(&flag_bits[first_row..]).for_each(|(bin, bits)| *bin = (bits >> flag) as u32 & 1);
            })
        };
        let bin_numeric = |column: &NumericTextColumn| {
            BinnedColumn::from_values(&text.values(column.weights.as_ref()), &column.edges)
        };
        let key_values = KeyValues::gather(&text, self.terms, self.keys.iter().map(|&(code, _)| code));
        let bin_key = |(key, (_, edges)): (usize, &(u32, Vec<f64>))| {
            BinnedColumn::from_numbers(text.len(), &|first, out| key_values.fill(key, first, out), edges)
        };
        let keys = tasks::map(self.keys.iter().enumerate(), text.len() * self.keys.len(), bin_key);
        (0..self.flag_terms.len()).map(bin_flag).chain(keys).chain(self.numeric.iter().map(bin_numeric)).collect()
    }
}

/// One feature's token sets on one set of rows. Rows are numbered within the set.
pub(crate) struct TextRows<'a> {
    token_sets: &'a TokenSets,
    rows: Rows<'a>,
    /// Each row's fold for cross fitting. It is empty unless these are training rows.
    pub folds: Vec<u8>,
}

impl<'a> TextRows<'a> {
    /// Selects the rows of `set`. Training rows need a `shuffle`, which assigns their folds.
    pub fn select(table: &'a Table, set: &'a RowSet, feature: usize, shuffle: Option<RowShuffle>) -> Self {
        static EMPTY: TokenSets = TokenSets::EMPTY;
        Self {
            token_sets: table.token_sets.get(&feature).unwrap_or(&EMPTY),
            rows: set.rows(),
            folds: shuffle.map(|shuffle| set.encoding_folds(table, shuffle)).unwrap_or_default(),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Returns a row's terms, or `None` if the row is NULL.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<TokenSet<'a>> {
        self.token_sets.get(self.rows.get(row))
    }

    /// Returns each row's score or, without `weights`, its number of terms. A NULL gives NaN.
    pub fn values(&self, weights: Option<&TermWeights>) -> Vec<f64> {
        let mean_weights = weights.map(TermWeights::means).unwrap_or_default();
        let value_of = |row: usize, tokens: TokenSet| match (weights, self.folds.get(row)) {
            // Adding zero turns -0.0 into 0.0.
            (Some(weights), Some(&fold)) => f64::from(weights.out_of_fold_score(tokens, fold)) + 0.0,
            (Some(_), None) => tokens.score(&mean_weights).into(),
            (None, _) => tokens.token_count as f64,
        };
        tasks::collect(self.len(), |row| self.get(row).map_or(f64::NAN, |tokens| value_of(row, tokens)))
    }
}
