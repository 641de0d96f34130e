//! Puts rows in an order that follows from their contents, which is where all of training's randomness comes from.
//!
//! Identical rows get neighbouring ranks. Which of them gets which cannot matter, since they are identical.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::data::Dataset;
use crate::data::{Categories, Family, Source, factorize};
use crate::numeric::TASK_ROWS;
use crate::numeric::math::mix;
use crate::train::input::Prepared;

const BLOCK: usize = 1024;

/// Gives a dataset its ranks, if it has none.
pub(crate) fn rank(prepared: &Prepared, dataset: &mut Dataset) {
    if dataset.ranks.is_none() {
        dataset.ranks = Some(ranks(prepared, dataset));
    }
}

/// The rank of each row. For a classifier the rows of each label come together, so every `n`th is a stratified sample.
pub(crate) fn ranks(prepared: &Prepared, dataset: &Dataset) -> Vec<u32> {
    let (sources, by_label) = (prepared.sources(), prepared.task.objective.is_classifier());
    let rows = dataset.rows();
    let absorb = |hash: u64, value: f64| mix(hash ^ if value.is_nan() { u64::MAX } else { value.to_bits() });
    let own = |row: usize| {
        let group = dataset.group.as_ref().map_or(0, |group| group[row]);
        [dataset.target[row], dataset.weight_of(row), dataset.offset_of(row), group.into()].into_iter().fold(0, absorb)
    };
    let mut hashes: Vec<u64> = (0..rows.len()).into_par_iter().with_min_len(TASK_ROWS).map(own).collect();

    let (texts, numbers): (Vec<&Source>, Vec<&Source>) =
        sources.iter().partition(|source| source.family == Family::Text);
    hashes.par_chunks_mut(BLOCK).with_min_len(8).enumerate().for_each(|(index, hashes)| {
        let values = &mut [0.0; BLOCK][..hashes.len()];
        for source in &numbers {
            source.fill(&rows.block(index, BLOCK), values);
            hashes.iter_mut().zip(&*values).for_each(|(hash, &value)| *hash = absorb(*hash, value));
        }
    });
    for source in texts {
        let (Categories::Text(values), codes) = factorize(source, &rows) else { continue };
        let known: Vec<u64> = values.iter().map(|value| xxh3_64(value.as_bytes())).collect();
        let pairs = hashes.par_iter_mut().zip(codes).with_min_len(TASK_ROWS);
        pairs.for_each(|(hash, code)| *hash = mix(*hash ^ known.get(code as usize).unwrap_or(&0)));
    }

    let key = |(row, hash): (usize, u64)| (if by_label { dataset.target[row] as u32 } else { 0 }, hash, row as u32);
    let mut order: Vec<_> = hashes.into_par_iter().with_min_len(TASK_ROWS).enumerate().map(key).collect();
    order.par_sort_unstable_by_key(|&(label, hash, _)| (label, hash));
    let mut ranks = vec![0; order.len()];
    order.iter().enumerate().for_each(|(rank, &(_, _, row))| ranks[row as usize] = rank as u32);
    ranks
}
