//! The columns that are derived from free text and tags.

use gbm_base::data::{Rows, TokenSet, TokenSets};
use gbm_base::numeric::simd::keep_loop;
use gbm_base::numeric::tasks;
use gbm_tree::binning::BinnedColumn;
use gbm_tree::binning::encode::FOLDS;
use serde::{Deserialize, Serialize};

use crate::state::run::RowSet;
use crate::state::shuffle::RowShuffle;
use crate::state::table::Table;

/// The most flag_terms of one feature.
pub const MAX_FLAGS: usize = u128::BITS as usize;

/// For each term and then for the intercept, a weight in each lane.
#[derive(Clone, Serialize, Deserialize)]
pub struct TermWeights(pub Vec<[f32; FOLDS]>);

impl TermWeights {
    /// Those for rows that were not fitted.
    pub fn means(&self) -> Vec<f32> {
        self.0.iter().map(mean).collect()
    }

    /// With the intercept.
    #[inline(always)]
    pub(crate) fn scores(&self, bag: TokenSet) -> [f32; FOLDS] {
        let mut sums = [0.0; FOLDS];
        for &code in bag.codes {
            keep_loop();
            sums.iter_mut().zip(&self.0[code as usize]).for_each(|(sum, weight)| *sum += weight);
        }
        sums.iter_mut().zip(self.intercepts()).for_each(|(sum, intercept)| *sum = *sum * bag.scale + intercept);
        sums
    }

    /// A model's score has no intercept, so only the way in which a lane's differs is kept.
    fn out_of_fold(&self, bag: TokenSet, fold: u8) -> f32 {
        self.scores(bag)[usize::from(fold)] - mean(self.intercepts())
    }

    #[inline(always)]
    fn intercepts(&self) -> &[f32; FOLDS] {
        &self.0[self.0.len() - 1]
    }
}

fn mean(lanes: &[f32; FOLDS]) -> f32 {
    lanes.iter().sum::<f32>() / FOLDS as f32 + 0.0
}

/// One feature's bags on a set of rows.
pub(crate) struct SetBags<'a> {
    bags: &'a TokenSets,
    pub rows: Rows<'a>,
    /// Empty unless the rows are fitted.
    pub folds: Vec<u8>,
}

impl<'a> SetBags<'a> {
    pub(crate) fn new(table: &'a Table, set: &'a RowSet, feature: usize, shuffle: Option<RowShuffle>) -> Self {
        static NONE: TokenSets = TokenSets::EMPTY;
        let (bags, rows) = (table.bags.get(&feature).unwrap_or(&NONE), Rows::of(&set.picked, set.rows));
        Self { bags, rows, folds: shuffle.map(|shuffle| set.encoding_folds(table, shuffle)).unwrap_or_default() }
    }

    #[inline(always)]
    pub(crate) fn get(&self, place: usize) -> Option<TokenSet<'a>> {
        self.bags.get(self.rows.get(place))
    }

    /// Each row's score or, with no weights, its count of terms.
    pub(crate) fn numbers(&self, weights: Option<&TermWeights>) -> Vec<f64> {
        let means = weights.map(TermWeights::means).unwrap_or_default();
        let number = |place: usize, bag: TokenSet| match (weights, self.folds.get(place)) {
            (Some(weights), Some(&fold)) => f64::from(weights.out_of_fold(bag, fold)) + 0.0,
            (Some(_), None) => bag.score(&means).into(),
            (None, _) => bag.terms as f64,
        };
        tasks::collect(self.rows.len(), |place| self.get(place).map_or(f64::NAN, |bag| number(place, bag)))
    }
}

/// How to bin the rows in each of one feature's encodings: the flag_terms, and then the numbers.
#[derive(Clone, Serialize, Deserialize)]
pub struct TextColumns {
    pub feature: usize,
    pub shuffle: RowShuffle,
    pub terms: usize,
    /// The code of each flag's term.
    pub flag_terms: Vec<u32>,
    /// The weights of a score, or none for the count; and the edges of its bins.
    pub numeric: Vec<NumericTextColumn>,
}

impl TextColumns {
    /// The bins of each column, with that of the missing values.
    pub fn bins(&self) -> impl Iterator<Item = usize> {
        self.flag_terms.iter().map(|_| 3).chain(self.numeric.iter().map(|column| column.edges.len() + 2))
    }

    pub(crate) fn apply(&self, table: &Table, set: &RowSet, is_fitted: bool) -> Vec<BinnedColumn> {
        let bags = SetBags::new(table, set, self.feature, is_fitted.then_some(self.shuffle));
        let (rows, mut bit_of) = (bags.rows.len(), vec![0_u128; self.terms]);
        self.flag_terms.iter().enumerate().for_each(|(flag, &code)| bit_of[code as usize] = 1 << flag);
        let bits = tasks::collect(rows, |place| {
            bags.get(place).map_or(0, |bag| bag.codes.iter().fold(0, |bits, &code| bits | bit_of[code as usize]))
        });
        let flag = |flag: usize| {
            BinnedColumn::new(rows, 2, |first, bins| {
                bins.iter_mut().zip(&bits[first..]).for_each(|(bin, bits)| *bin = (bits >> flag) as u32 & 1);
            })
        };
        let number = |NumericTextColumn { weights, edges }: &NumericTextColumn| {
            BinnedColumn::of_values(&bags.numbers(weights.as_ref()), edges)
        };
        (0..self.flag_terms.len()).map(flag).chain(self.numeric.iter().map(number)).collect()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NumericTextColumn {
    pub weights: Option<TermWeights>,
    pub edges: Vec<f64>,
}
