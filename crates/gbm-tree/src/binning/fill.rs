//! The callback through which binning reads a numeric feature, one block of rows at a time.

/// `fill(first, out)` writes to `out` the values of the rows from `first` on. A missing value is NaN.
pub(crate) type FillValues<'a> = &'a (dyn Fn(usize, &mut [f64]) + Sync);

/// The number of rows that binning asks for at once from a large table.
pub(super) const FILL_ROWS: usize = 512;
