//! Finds bins with a lookup table. This works on every processor and for any number of edges.
//!
//! The range of the edges is divided into cells. The table gives the first bin of a value's cell, and a short binary
//! search among the edges in that cell finds the exact bin.

use crate::numeric::simd::dispatch;

/// The grid has at most this many cells for each edge, and at most `MAX_CELLS` in all.
const CELLS_PER_EDGE: usize = 16;
const MAX_CELLS: usize = 1 << 16;
/// The ends of the grid are clamped to this magnitude, so that its width is finite.
const MAX_MAGNITUDE: f64 = 1e300;
/// The values of `relative_shift` that are tried if an even grid leaves several edges in one cell.
const UNEVEN_SHIFTS: [f64; 4] = [3e-2, 1e-3, 1e-5, 1e-9];

/// Divides the range from `low` to `high` into cells by the leading bits of the float `x - low + shift`.
///
/// A large `shift` gives cells of equal width. A small one makes the cells grow with their distance from `low`, which
/// suits a feature with a long tail.
#[derive(Clone, Copy, Debug)]
struct Grid {
    low: f64,
    high: f64,
    shift: f64,
    /// The number of trailing bits that do not affect the cell.
    dropped_bits: u32,
    /// The number of cells. It is also the index of the extra cell for NaN.
    cell_count: u32,
}

impl Grid {
    /// Creates a grid whose `shift` is `relative_shift` times its width.
    fn new(low: f64, high: f64, relative_shift: f64, max_cells: usize) -> Self {
        let shift = ((high - low) * relative_shift).max(f64::MIN_POSITIVE);
        let bit_range = (high - low + shift).to_bits() - shift.to_bits();
        let dropped_bits = (u64::BITS - bit_range.leading_zeros()).saturating_sub(max_cells.ilog2());
        Self { low, high, shift, dropped_bits, cell_count: (bit_range >> dropped_bits) as u32 + 1 }
    }

    /// Returns the cell of `x`. The cell never decreases as `x` increases.
    #[inline(always)]
    fn cell(&self, x: f64) -> u32 {
        let at_least_low = if x > self.low { x } else { self.low };
        let clamped = if at_least_low < self.high { at_least_low } else { self.high };
        let cell = (clamped - self.low + self.shift).to_bits().wrapping_sub(self.shift.to_bits()) >> self.dropped_bits;
        (if x.is_nan() { self.cell_count.into() } else { cell }) as u32
    }

    /// Returns the number of comparisons that a binary search needs in the cell with the most edges.
    fn search_steps(&self, edges: &[f64]) -> u32 {
        let max_edges_per_cell = edges.chunk_by(|&a, &b| self.cell(a) == self.cell(b)).map(<[f64]>::len).max();
        usize::BITS - max_edges_per_cell.unwrap_or(1).leading_zeros()
    }
}

#[derive(Debug)]
pub(super) struct LookupTable {
    grid: Grid,
    /// The lowest bin that a value in each cell can have. The last entry is the bin of NaN.
    first_bins: Vec<u32>,
    /// The number of comparisons in the binary search within a cell.
    steps: u32,
    /// The edges, followed by infinities so that the search needs no test for the end.
    padded_edges: Vec<f64>,
}

impl LookupTable {
    /// Builds the table on the grid that needs the fewest search steps.
    pub fn build(edges: &[f64]) -> Self {
        let clamp = |edge: Option<&f64>| edge.map_or(0.0, |edge| edge.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE));
        let low = clamp(edges.first());
        let high = clamp(edges.iter().rfind(|edge| edge.is_finite())).max(low);
        let max_cells = (CELLS_PER_EDGE * edges.len()).clamp(CELLS_PER_EDGE, MAX_CELLS);
        let mut grid = Grid::new(low, high, 1.0, max_cells);
        let mut steps = grid.search_steps(edges);
        for relative_shift in UNEVEN_SHIFTS {
            let candidate = Grid::new(low, high, relative_shift, max_cells);
            if steps > 1 && candidate.search_steps(edges) < steps {
                (grid, steps) = (candidate, candidate.search_steps(edges));
            }
        }
        let mut first_bins = Vec::with_capacity(grid.cell_count as usize + 1);
        for (bin, &edge) in edges.iter().enumerate() {
            first_bins.resize(grid.cell(edge) as usize + 1, bin as u32);
        }
        first_bins.resize(grid.cell_count as usize, edges.len() as u32);
        first_bins.push(edges.len() as u32 + 1);
        let mut padded_edges = edges.to_vec();
        padded_edges.resize(edges.len() + 1 + (1 << steps), f64::INFINITY);
        Self { grid, first_bins, steps, padded_edges }
    }

    /// Returns the bin of one value.
    #[cfg(target_arch = "x86_64")]
    pub fn bin(&self, value: f64) -> u32 {
        let mut bin = [self.grid.cell(value)];
        self.replace_cells_with_bins(&[value], &mut bin, self.steps);
        bin[0]
    }

    /// Writes the bin of each value to `bins`.
    pub fn fill(&self, values: &[f64], bins: &mut [u32]) {
        let grid = self.grid;
        dispatch(
            #[inline(always)]
            |_| bins.iter_mut().zip(values).for_each(|(bin, &value)| *bin = grid.cell(value)),
        );
        // A constant number of steps lets the compiler unroll the search.
        match self.steps {
            1 => self.replace_cells_with_bins(values, bins, 1),
            2 => self.replace_cells_with_bins(values, bins, 2),
            steps => self.replace_cells_with_bins(values, bins, steps),
        }
    }

    /// Replaces the cell of each value in `slots` with the value's bin, by a binary search without branches.
    #[inline(always)]
    fn replace_cells_with_bins(&self, values: &[f64], slots: &mut [u32], steps: u32) {
        let (first_bins, edges) = (self.first_bins.as_slice(), self.padded_edges.as_slice());
        for (slot, &value) in slots.iter_mut().zip(values) {
            let mut bin = first_bins[*slot as usize] as usize;
            for step in (0..steps).rev() {
                bin += usize::from(value > edges[bin + (1 << step) - 1]) << step;
            }
            *slot = bin as u32;
        }
    }
}
