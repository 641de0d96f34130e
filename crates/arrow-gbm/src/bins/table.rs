//! Binned rows, held twice: by column for partitioning, and by row for histograms.

use rayon::prelude::*;

/// The bin of each row in one column.
pub(crate) enum Bins {
    Narrow(Vec<u8>),
    Wide(Vec<u16>),
}

impl Bins {
    #[inline(always)]
    pub fn get(&self, row: usize) -> usize {
        match self {
            Self::Narrow(bins) => bins[row].into(),
            Self::Wide(bins) => bins[row].into(),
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
/// The most columns in a panel: a row of it then lies within one cache line.
pub(crate) const PANEL_WIDTH: usize = 32;

/// Columns whose histograms are built together: narrow ones side by side, row after row, or one wide one.
pub(crate) struct Panel {
    pub columns: Vec<usize>,
    /// The bytes from one row to the next.
    pub stride: usize,
    bytes: Vec<u8>,
    /// Where the first row begins, at a multiple of the widest stride.
    start: usize,
}

impl Panel {
    /// The panels of a table.
    pub fn all(table: &[Bins], rows: usize) -> Vec<Self> {
        let (mut narrow, mut panels) = (Vec::new(), Vec::new());
        for (column, bins) in table.iter().enumerate() {
            match bins {
                Bins::Narrow(bins) => narrow.push((column, bins.as_slice())),
                Bins::Wide(_) => panels.push(Self { columns: vec![column], stride: 0, bytes: Vec::new(), start: 0 }),
            }
        }
        panels.extend(narrow.chunks(PANEL_WIDTH).map(|columns| Self::new(columns, rows)));
        panels
    }

    fn new(columns: &[(usize, &[u8])], rows: usize) -> Self {
        let stride = columns.len().next_power_of_two();
        let mut bytes: Vec<u8> = crate::pages::zeros(rows * stride + 2 * PANEL_WIDTH);
        let start = bytes.as_ptr().addr().wrapping_neg() % PANEL_WIDTH;
        bytes[start..][..rows * stride].par_chunks_mut(BLOCK * stride).with_min_len(32).enumerate().for_each(
            |(index, block)| {
                for (place, (_, bins)) in columns.iter().enumerate() {
                    block.chunks_exact_mut(stride).zip(&bins[index * BLOCK..]).for_each(|(row, &bin)| row[place] = bin);
                }
            },
        );
        Self { columns: columns.iter().map(|&(column, _)| column).collect(), stride, bytes, start }
    }

    /// The rows, one after another, and then some spare bytes. A wide column's are in the table instead.
    pub fn rows(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}
