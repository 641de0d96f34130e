//! Binned rows by column, for partitioning.

use rayon::prelude::*;

/// The bin of each row in one column.
pub(crate) enum BinnedColumn {
    Narrow(Vec<u8>),
    Wide(Vec<u16>),
}

impl BinnedColumn {
    #[inline(always)]
    pub fn get(&self, row: usize) -> usize {
        match self {
            Self::Narrow(bins) => bins[row].into(),
            Self::Wide(bins) => bins[row].into(),
        }
    }

    /// The number of bins up to the last that has a row.
    pub fn used(&self) -> usize {
        1 + match self {
            Self::Narrow(bins) => usize::from(bins.iter().fold(0, |last, &bin| bin.max(last))),
            Self::Wide(bins) => usize::from(bins.iter().fold(0, |last, &bin| bin.max(last))),
        }
    }

    /// `fill` writes the bins, none above `last`, of the rows from the given one on.
    pub fn new(rows: usize, last: usize, fill: impl Fn(usize, &mut [u32]) + Sync) -> Self {
        fn build<T: Copy + Default + Send>(
            rows: usize,
            fill: impl Fn(usize, &mut [u32]) + Sync,
            cast: impl Fn(u32) -> T + Sync,
        ) -> Vec<T> {
            let mut all = vec![T::default(); rows];
            all.par_chunks_mut(BLOCK).with_min_len(128).enumerate().for_each(|(index, out)| {
                let bins = &mut [0; BLOCK][..out.len()];
                fill(index * BLOCK, bins);
                out.iter_mut().zip(bins).for_each(|(slot, bin)| *slot = cast(*bin));
            });
            all
        }
        match last {
            ..256 => Self::Narrow(build(rows, fill, |bin| bin as u8)),
            _ => Self::Wide(build(rows, fill, |bin| bin as u16)),
        }
    }
}

/// The most rows that `fill` is asked for at once.
pub(super) const BLOCK: usize = 512;
