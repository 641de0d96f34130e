//! Turns a feature with many categories into numbers: the step that a category's rows ask for, and how many they are.
//!
//! A row's own target never reaches its number: each fitted row's step comes from the other folds, and the rows of
//! one `group` share a fold. The stored encoding, for rows that were not fitted, comes from all the folds.

use rayon::prelude::*;

use crate::data::rows_by_key;
use crate::loss::gradients::{GradientSum, Gradients, PackedGradient};

pub(crate) const FOLDS: usize = 8;
/// The outputs that get an encoding each. A classifier with more uses its first ones.
const MOST_OUTPUTS: usize = 16;
/// A category's step is drawn towards that of all rows as if by this many more rows.
const PRIOR_ROWS: f64 = 2.0;

/// A number for each fitted row, and one for each category. NaN stands for a category with no rows to go by.
pub(super) struct Encoded {
    pub rows: Vec<f32>,
    pub categories: Vec<f32>,
}

/// The rows of each category, and the fold of each row.
struct Members<'a> {
    rows: Vec<u32>,
    starts: Vec<usize>,
    folds: &'a [u8],
}

pub(super) fn encode(codes: &[u32], count: usize, folds: &[u8], gradients: &[Gradients]) -> Vec<Encoded> {
    let (rows, starts) = rows_by_key(codes, count);
    let members = Members { rows, starts, folds };
    let steps = |Gradients { words, .. }: &Gradients| {
        let all = words.iter().fold(GradientSum::default(), |sums, &word| sums + GradientSum::of(word));
        let mean = all.gradient as f64 / all.hessian.max(1) as f64;
        let prior = PRIOR_ROWS * all.hessian.max(1) as f64 / all.rows as f64;
        let step = |sums: GradientSum<i64>| {
            (mean * sums.hessian as f64 - sums.gradient as f64) / (sums.hessian as f64 + prior)
        };
        members.encode(words, |others, _| step(others))
    };
    let mut encoded: Vec<Encoded> = gradients.par_iter().take(MOST_OUTPUTS).map(steps).collect();
    // A count uses no target, so it takes in the row's own fold too.
    encoded.push(members.encode(&gradients[0].words, |_, all| all.rows as f64));
    encoded
}

impl Members<'_> {
    /// `number` gets the sums of a category's rows in the other folds, and in all of them.
    fn encode(&self, words: &[PackedGradient], number: impl Fn(GradientSum<i64>, GradientSum<i64>) -> f64) -> Encoded {
        let number =
            |others: GradientSum<i64>, all| if others.rows > 0 { number(others, all) as f32 + 0.0 } else { f32::NAN };
        let mut encoded = Encoded { rows: vec![f32::NAN; words.len()], categories: Vec::new() };
        for members in self.starts.windows(2).map(|ends| &self.rows[ends[0]..ends[1]]) {
            let members = || members.iter().map(|&row| (row as usize, usize::from(self.folds[row as usize])));
            let (mut all, mut by_fold) = (GradientSum::default(), [GradientSum::default(); FOLDS]);
            for (row, fold) in members() {
                (all, by_fold[fold]) = (all + GradientSum::of(words[row]), by_fold[fold] + GradientSum::of(words[row]));
            }
            members().for_each(|(row, fold)| encoded.rows[row] = number(all - by_fold[fold], all));
            encoded.categories.push(number(all, all));
        }
        encoded
    }
}
