//! Binned rows side by side, for histograms.
//!
//! Columns with few bins share a byte, as the digits of a number. One addition then counts a row for all of them.

use rayon::prelude::*;

use super::table::{BLOCK, Bins};
use crate::sample::grain;

/// The most lanes in a panel: a row of it then lies within one cache line.
pub(crate) const PANEL_WIDTH: usize = 32;
/// Parting a shared lane's sums takes a step for each code, so a table must have this many rows for each.
const ROWS_FOR_A_CODE: usize = 256;

/// The columns that have one code for each row between them.
pub(crate) struct Lane {
    /// Each column, and how many of its first bins have any rows. The first is the highest digit.
    pub columns: Vec<(usize, usize)>,
}

impl Lane {
    /// The column with the most bins starts a lane, and those with the fewest join it while they fit.
    fn share(mut columns: Vec<(usize, usize)>, most_codes: usize) -> Vec<Self> {
        columns.sort_by_key(|&(_, bins)| bins);
        let (mut left, mut lanes) = (columns.as_slice(), Vec::new());
        while let Some(&largest) = left.split_off_last() {
            let (mut lane, mut codes) = (Self { columns: vec![largest] }, largest.1);
            while let Some(&smallest) = left.first().filter(|&&(_, bins)| codes * bins <= most_codes) {
                lane.columns.push(smallest);
                (left, codes) = (&left[1..], codes * smallest.1);
            }
            lanes.push(lane);
        }
        lanes
    }

    /// Every code is below this.
    pub fn codes(&self) -> usize {
        self.columns.iter().map(|&(_, bins)| bins).product()
    }

    /// The bin that each code stands for in the `digit`th column.
    pub fn bins_of(&self, digit: usize) -> Vec<u8> {
        let step: usize = self.columns[digit + 1..].iter().map(|&(_, bins)| bins).product();
        (0..self.codes()).map(|code| (code / step % self.columns[digit].1) as u8).collect()
    }
}

/// Lanes whose histograms are built together: narrow ones side by side, row after row, or one wide one.
pub(crate) struct Panel {
    pub lanes: Vec<Lane>,
    /// The bytes from one row to the next.
    pub stride: usize,
    bytes: Vec<u8>,
    /// Where the first row begins, at a multiple of the widest stride.
    start: usize,
}

impl Panel {
    /// The panels of a table.
    pub fn all(table: &[Bins], rows: usize) -> Vec<Self> {
        let used = table.par_iter().with_min_len(grain(rows * table.len() / 16)).map(Bins::used);
        let columns: Vec<(usize, usize)> = used.enumerate().collect();
        let (wide, narrow): (Vec<_>, _) = columns.iter().partition(|own| matches!(table[own.0], Bins::Wide(_)));
        let alone = |own| Self { lanes: vec![Lane { columns: vec![own] }], stride: 0, bytes: Vec::new(), start: 0 };
        let mut panels: Vec<Self> = wide.into_iter().map(alone).collect();
        let mut lanes = Lane::share(narrow, (rows / ROWS_FOR_A_CODE).min(256)).into_iter();
        while lanes.len() > 0 {
            panels.push(Self::new(lanes.by_ref().take(PANEL_WIDTH).collect(), table, rows));
        }
        panels
    }

    fn new(lanes: Vec<Lane>, table: &[Bins], rows: usize) -> Self {
        let stride = lanes.len().next_power_of_two();
        let mut bytes: Vec<u8> = crate::pages::zeros(rows * stride + 2 * PANEL_WIDTH);
        let start = bytes.as_ptr().addr().wrapping_neg() % PANEL_WIDTH;
        let blocks = bytes[start..][..rows * stride].par_chunks_mut(BLOCK * stride).with_min_len(32);
        blocks.enumerate().for_each(|(index, block)| {
            for (place, lane) in lanes.iter().enumerate() {
                let mut codes = [0_u8; BLOCK];
                for &(column, used) in &lane.columns {
                    let Bins::Narrow(bins) = &table[column] else { unreachable!("a wide column has its own panel") };
                    for (code, bin) in codes.iter_mut().zip(&bins[index * BLOCK..]) {
                        *code = code.wrapping_mul(used as u8) + bin;
                    }
                }
                block.chunks_exact_mut(stride).zip(&codes).for_each(|(row, &code)| row[place] = code);
            }
        });
        Self { lanes, stride, bytes, start }
    }

    /// The rows, one after another, and then some spare bytes. A wide column's are in the table instead.
    pub fn rows(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}
