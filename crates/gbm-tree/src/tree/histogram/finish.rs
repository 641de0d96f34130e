//! Merges the threads' partial histograms of a bundle, and extracts one column's running totals from them.

use super::cumulative::CumulativeHistogram;
use super::partial::PartialHistogram;
use super::sums::{add_packed, prefix_sum_floats, prefix_sum_packed};
use crate::binning::RowMajorBins;
use crate::loss::gradients::{GradientSum, PackedGradient};

/// Where a column is among a table's matrices.
#[derive(Clone, Default)]
pub(super) struct ColumnLocation {
    pub matrix: usize,
    bundle: usize,
    /// The column's bin for each of the bundle's codes, if the bundle is shared. Otherwise the codes are the bins.
    bins_by_code: Option<Vec<u8>>,
}

impl ColumnLocation {
    /// Returns the location of each of a table's columns.
    pub fn locate_all(matrices: &[RowMajorBins], column_count: usize) -> Vec<Self> {
        let mut locations = vec![Self::default(); column_count];
        for (matrix_index, matrix) in matrices.iter().enumerate() {
            for (bundle_index, bundle) in matrix.bundles.iter().enumerate() {
                for (digit, member) in bundle.members.iter().enumerate() {
                    let bins_by_code = bundle.is_shared().then(|| bundle.bins_by_code(digit));
                    locations[member.column] = Self { matrix: matrix_index, bundle: bundle_index, bins_by_code };
                }
            }
        }
        locations
    }

    /// Writes the column's running totals over the rows of all the `partials`. The totals are packed if they fit.
    #[inline]
    pub fn write_totals(&self, partials: &[PartialHistogram], out: &mut CumulativeHistogram) {
        let bound =
            partials.iter().try_fold(GradientSum::default(), |bound, partial| Some(bound + partial.packed_bound()?));
        match bound.is_some_and(GradientSum::fits_packed) {
            true => self.write_packed(partials, out.make_packed()),
            false => self.write_floats(partials, out.make_float()),
        }
    }

    fn write_packed(&self, partials: &[PartialHistogram], totals: &mut [PackedGradient]) {
        let packed_sums = |partial| PartialHistogram::bundle(partial, self.bundle).0;
        if let Some(bins) = &self.bins_by_code {
            let mut sums: [PackedGradient; 256] = [0; 256];
            for (&bin, &packed) in partials.iter().flat_map(|partial| bins.iter().zip(packed_sums(partial))) {
                sums[usize::from(bin)] = packed.wrapping_add(sums[usize::from(bin)]);
            }
            return prefix_sum_packed(totals, &sums, false);
        }
        // All the partial histograms except the first are added up in `totals`. The prefix sum adds the first.
        if let [second, later @ ..] = &partials[1..] {
            totals.copy_from_slice(&packed_sums(second)[..totals.len()]);
            for partial in later {
                totals.iter_mut().zip(packed_sums(partial)).for_each(|(sum, &packed)| *sum = packed.wrapping_add(*sum));
            }
        }
        prefix_sum_packed(totals, packed_sums(&partials[0]), partials.len() > 1);
    }

    fn write_floats(&self, partials: &[PartialHistogram], totals: &mut [f64]) {
        let merge_into = |merged: &mut [f64]| {
            for (packed, spilled) in partials.iter().map(|partial| partial.bundle(self.bundle)) {
                add_packed(merged, 1.0, packed);
                for (sums, spilled) in merged.chunks_mut(merged.len() / 3).zip(spilled.chunks(packed.len())) {
                    sums.iter_mut().zip(spilled).for_each(|(sum, spilled)| *sum += spilled);
                }
            }
        };
        if let Some(bins) = &self.bins_by_code {
            let by_code = &mut [0.0; 3 * 256][..3 * bins.len()];
            merge_into(by_code);
            for (sums, by_code) in totals.chunks_mut(totals.len() / 3).zip(by_code.chunks(bins.len())) {
                bins.iter().zip(by_code).for_each(|(&bin, sum)| sums[usize::from(bin)] += sum);
            }
        } else {
            merge_into(totals);
        }
        prefix_sum_floats(totals);
    }
}
