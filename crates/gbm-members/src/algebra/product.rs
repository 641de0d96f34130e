//! Products of matrices and of vectors.

#[cfg(target_arch = "x86_64")]
use gbm_base::numeric::simd::Level;
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::tasks::ranges;

/// A panel has this many rows of the right factor, so that it stays in the fastest cache.
const PANEL_DEPTH: usize = 128;

/// A part of a matrix, as one factor of a product.
#[derive(Clone, Copy)]
pub(super) struct Factor<'a> {
    values: &'a [f32],
    row_step: usize,
    column_step: usize,
}

impl<'a> Factor<'a> {
    /// Views `values` as rows that begin `row_step` apart.
    pub fn by_rows(values: &'a [f32], row_step: usize) -> Self {
        Self { values, row_step, column_step: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { row_step: self.column_step, column_step: self.row_step, ..self }
    }
}

/// Adds `sign * left * right` to `sum`, whose rows begin `sum_step` apart. `right` must not be transposed.
/// `shape` has the rows of `left`, the rows of `right`, and the columns of `right`.
///
/// Each entry gets its terms one at a time and in order. So the size of the tiles, which suits the processor's
/// registers, changes no result. Nor does an entry depend on which other rows are in the product.
pub(super) fn add_product(sum: &mut [f32], sum_step: usize, sign: f32, left: Factor, right: Factor, shape: [usize; 3]) {
    let product = Product { sum_step, sign, left, right, shape };
    dispatch(
        #[inline(always)]
        |isa| match isa.level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 if shape[2] > 32 => product.add_in_tiles::<6, 64>(sum),
            _ => product.add_in_tiles::<6, 16>(sum),
        },
    );
}

struct Product<'a> {
    sum_step: usize,
    sign: f32,
    left: Factor<'a>,
    right: Factor<'a>,
    shape: [usize; 3],
}

impl Product<'_> {
    #[inline(always)]
    fn add_in_tiles<const ROWS: usize, const COLUMNS: usize>(&self, sum: &mut [f32]) {
        #[repr(align(64))]
        struct Panel<const COLUMNS: usize>([[f32; COLUMNS]; PANEL_DEPTH]);

        let (Self { left, right, .. }, [n_rows, depth, n_columns]) = (self, self.shape);
        let mut panel = Panel([[0.0; COLUMNS]; PANEL_DEPTH]);
        for terms in ranges(depth, PANEL_DEPTH) {
            for columns in ranges(n_columns, COLUMNS) {
                let panel = &mut panel.0[..terms.len()];
                for (panel_row, term) in panel.iter_mut().zip(terms.clone()) {
                    *panel_row = load(&right.values[term * right.row_step..][columns.clone()]);
                    panel_row.iter_mut().for_each(|value| *value *= self.sign);
                }
                for rows in ranges(n_rows, ROWS) {
                    // A tile that would pass the last row repeats it.
                    let (mut tile, mut left_rows) = ([[0.0; COLUMNS]; ROWS], [left.values; ROWS]);
                    for index in 0..ROWS {
                        let row = (rows.start + index).min(n_rows - 1);
                        tile[index] = load(&sum[row * self.sum_step..][columns.clone()]);
                        let first = row * left.row_step + terms.start * left.column_step;
                        left_rows[index] = &left.values[first..][..(panel.len() - 1) * left.column_step + 1];
                    }
                    let tile = add_panel(tile, left_rows, left.column_step, panel);
                    for (row, tile_row) in rows.zip(&tile) {
                        store(tile_row, &mut sum[row * self.sum_step..][columns.clone()]);
                    }
                }
            }
        }
    }
}

/// Returns `values`, followed by zeros if there are fewer than `N`.
#[inline(always)]
fn load<const N: usize>(values: &[f32]) -> [f32; N] {
    if let Some(&all) = values.first_chunk() {
        return all;
    }
    let mut padded = [0.0; N];
    padded[..values.len()].copy_from_slice(values);
    padded
}

#[inline(always)]
fn store<const N: usize>(values: &[f32; N], out: &mut [f32]) {
    match out.first_chunk_mut() {
        Some(all) => *all = *values,
        None => out.copy_from_slice(&values[..out.len()]),
    }
}

/// The rows are written out one by one, because the compiler then keeps the whole tile in registers.
#[inline(always)]
fn add_panel<const ROWS: usize, const COLUMNS: usize>(
    mut tile: [[f32; COLUMNS]; ROWS],
    left_rows: [&[f32]; ROWS],
    left_step: usize,
    panel: &[[f32; COLUMNS]],
) -> [[f32; COLUMNS]; ROWS] {
    for (term, panel_row) in panel.iter().enumerate() {
        macro_rules! add_rows {
            ($($row:literal)*) => {$(
                let factor = left_rows[$row][term * left_step];
                for column in 0..COLUMNS {
                    tile[$row][column] = factor.mul_add(panel_row[column], tile[$row][column]);
                }
            )*};
        }
        add_rows!(0 1 2 3 4 5);
    }
    tile
}

/// Returns the dot product. Call it inside `dispatch`.
#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 32;
    let ((a_groups, a_rest), (b_groups, b_rest)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_groups.iter().zip(b_groups) {
        for lane in 0..LANES {
            sums[lane] = a[lane].mul_add(b[lane], sums[lane]);
        }
    }
    let rest = a_rest.iter().zip(b_rest).fold(0.0, |sum, (a, b)| a.mul_add(*b, sum));
    sums.iter().fold(rest, |sum, lane| sum + lane)
}

/// Adds `factor` times `addend` to `sum`. Call it inside `dispatch`.
#[inline(always)]
pub(super) fn add_scaled(sum: &mut [f32], factor: f32, addend: &[f32]) {
    sum.iter_mut().zip(addend).for_each(|(sum, value)| *sum = factor.mul_add(*value, *sum));
}
