//! Finds bins through a table, on any processor and among any number of edges.

use crate::numeric::simd::dispatch;

/// Divides a range into cells by the bits of `x - low + shift`. A large `shift` makes the cells even,
/// and a small one makes them grow with the distance from `low`, which suits a long tail.
#[derive(Clone, Copy, Debug)]
struct Cells {
    low: f64,
    high: f64,
    shift: f64,
    dropped_bits: u32,
    /// The cell after the last, which NaN takes.
    count: u32,
}

impl Cells {
    fn new(low: f64, high: f64, bend: f64, most: usize) -> Self {
        let shift = ((high - low) * bend).max(f64::MIN_POSITIVE);
        let span = (high - low + shift).to_bits() - shift.to_bits();
        let dropped_bits = (u64::BITS - span.leading_zeros()).saturating_sub(most.ilog2());
        Self { low, high, shift, dropped_bits, count: (span >> dropped_bits) as u32 + 1 }
    }

    /// Never falls as `x` rises.
    #[inline(always)]
    fn of(&self, x: f64) -> u32 {
        let above = if x > self.low { x } else { self.low };
        let within = if above < self.high { above } else { self.high };
        let cell = (within - self.low + self.shift).to_bits().wrapping_sub(self.shift.to_bits()) >> self.dropped_bits;
        (if x.is_nan() { self.count.into() } else { cell }) as u32
    }

    /// The comparisons that it takes to search the fullest cell.
    fn steps(&self, edges: &[f64]) -> u32 {
        let fullest = edges.chunk_by(|&a, &b| self.of(a) == self.of(b)).map(<[f64]>::len).max();
        usize::BITS - fullest.unwrap_or(1).leading_zeros()
    }
}

/// A table gives the first bin of a number's cell, and a search without branches does the rest.
#[derive(Debug)]
pub(super) struct Table {
    cells: Cells,
    first_bins: Vec<u32>,
    steps: u32,
    /// The edges, then infinities for the search to run into.
    padded: Vec<f64>,
}

impl Table {
    pub fn new(edges: &[f64]) -> Self {
        let bound = |edge: Option<&f64>| edge.map_or(0.0, |edge| edge.clamp(-1e300, 1e300));
        let (low, high) = (bound(edges.first()), bound(edges.iter().rfind(|edge| edge.is_finite())));
        let (high, most) = (high.max(low), (16 * edges.len()).clamp(16, 1 << 16));
        let mut cells = Cells::new(low, high, 1.0, most);
        let mut steps = cells.steps(edges);
        for bend in [3e-2, 1e-3, 1e-5, 1e-9] {
            let bent = Cells::new(low, high, bend, most);
            if steps > 1 && bent.steps(edges) < steps {
                (cells, steps) = (bent, bent.steps(edges));
            }
        }
        let mut first_bins = Vec::with_capacity(cells.count as usize + 1);
        for (bin, &edge) in edges.iter().enumerate() {
            first_bins.resize(cells.of(edge) as usize + 1, bin as u32);
        }
        first_bins.resize(cells.count as usize, edges.len() as u32);
        first_bins.push(edges.len() as u32 + 1);
        let mut padded = edges.to_vec();
        padded.resize(edges.len() + 1 + (1 << steps), f64::INFINITY);
        Self { cells, first_bins, steps, padded }
    }

    /// The bin of one value.
    #[cfg(target_arch = "x86_64")]
    pub fn bin(&self, value: f64) -> u32 {
        let mut bin = [self.cells.of(value)];
        self.search(&[value], &mut bin, self.steps);
        bin[0]
    }

    /// Writes the bin of each value.
    pub fn fill(&self, values: &[f64], bins: &mut [u32]) {
        let cells = self.cells;
        dispatch(
            #[inline(always)]
            |_| bins.iter_mut().zip(values).for_each(|(bin, &value)| *bin = cells.of(value)),
        );
        match self.steps {
            1 => self.search(values, bins, 1),
            2 => self.search(values, bins, 2),
            steps => self.search(values, bins, steps),
        }
    }

    #[inline(always)]
    fn search(&self, values: &[f64], bins: &mut [u32], steps: u32) {
        let (first_bins, padded) = (self.first_bins.as_slice(), self.padded.as_slice());
        for (slot, &value) in bins.iter_mut().zip(values) {
            let mut bin = first_bins[*slot as usize] as usize;
            for step in (0..steps).rev() {
                bin += usize::from(value > padded[bin + (1 << step) - 1]) << step;
            }
            *slot = bin as u32;
        }
    }
}
