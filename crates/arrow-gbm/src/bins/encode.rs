//! Turns a feature with many categories into numbers: the step that a category's rows ask for, and how many they are.
//!
//! A row's own target never reaches its number. The rows are put in an order that follows from their contents, and
//! each sees only those before it; the rows of one `group` share a place in that order. The stored encoding, for
//! rows that were not fitted, has seen them all.

use rayon::prelude::*;

use crate::column::rows_by_key;
use crate::gradients::{Gradients, Sums};
use crate::math::mix;
use crate::sample::Sample;

/// The outputs that get an encoding each. A classifier with more uses its first ones.
const MOST_OUTPUTS: usize = 16;

/// A number for each fitted row, and one for each category. NaN stands for a category with no rows to go by.
pub(super) struct Encoded {
    pub rows: Vec<f32>,
    pub categories: Vec<f32>,
}

/// The rows of each category, each with its place in the order.
struct Ordered {
    rows: Vec<(u64, u32)>,
    starts: Vec<usize>,
}

pub(super) fn encode(codes: &[u32], count: usize, sample: &Sample, gradients: &[Gradients], salt: u64) -> Vec<Encoded> {
    let (rows, starts) = rows_by_key(codes, count);
    let place = |row: usize| match &sample.group {
        Some(group) => mix(salt.wrapping_add(group[row].into())),
        None => sample.chance(row, salt),
    };
    let folds = crate::knob("FOLDS", 0.0) as u64;
    let place = |row| if folds > 0 { place(row) % folds } else { place(row) };
    let mut rows: Vec<_> = rows.into_iter().map(|row| (place(row as usize), row)).collect();
    rows.par_chunk_by_mut(|a, b| codes[a.1 as usize] == codes[b.1 as usize]).for_each(<[_]>::sort_unstable);
    let ordered = Ordered { rows, starts };

    let step = |gradients: &Gradients| {
        let all = gradients.words.iter().fold(Sums::default(), |sums, &word| sums + Sums::of(word));
        let mean = all.gradient as f64 / all.hessian.max(1) as f64;
        let prior = crate::knob("PRIOR", 2.0) * all.hessian.max(1) as f64 / all.rows as f64;
        let step =
            |sums: Sums<i64>| (mean * sums.hessian as f64 - sums.gradient as f64) / (sums.hessian as f64 + prior);
        ordered.encode(gradients, codes.len(), |before, others| {
            let before = if folds > 0 { others } else { before };
            (before.rows > 0).then(|| step(before))
        })
    };
    let mut encoded: Vec<Encoded> = gradients.iter().take(MOST_OUTPUTS).map(step).collect();
    // Counts use no target, so they can take in the later rows too.
    encoded
        .push(ordered.encode(&gradients[0], codes.len(), |_, others| (others.rows > 0).then_some(others.rows as f64)));
    encoded
}

impl Ordered {
    /// `number` gets the sums of a category's rows at earlier places, and at all other places.
    fn encode(
        &self,
        gradients: &Gradients,
        rows: usize,
        number: impl Fn(Sums<i64>, Sums<i64>) -> Option<f64>,
    ) -> Encoded {
        let sum = |rows: &[(u64, u32)]| {
            rows.iter().fold(Sums::default(), |sums, row| sums + Sums::of(gradients.words[row.1 as usize]))
        };
        let number = |before, others| number(before, others).map_or(f32::NAN, |number| number as f32 + 0.0);
        let mut encoded = Encoded { rows: vec![f32::NAN; rows], categories: Vec::new() };
        for members in self.starts.windows(2).map(|ends| &self.rows[ends[0]..ends[1]]) {
            let (all, mut before) = (sum(members), Sums::default());
            for together in members.chunk_by(|a, b| a.0 == b.0) {
                let own = sum(together);
                let value = number(before, all - own);
                together.iter().for_each(|row| encoded.rows[row.1 as usize] = value);
                before = before + own;
            }
            encoded.categories.push(number(all, all));
        }
        encoded
    }
}
