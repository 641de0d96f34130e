//! A leaf's finished histogram, stored as running totals so that the left side of any threshold is one lookup.
//!
//! If a leaf's sums fit in a [`PackedGradient`], the totals stay packed. A larger leaf stores them as floats that hold
//! integers. Both forms are exact.

use gbm_base::numeric::Merge;
use gbm_base::numeric::simd::dispatch;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::sums::{add_packed, fields, prefix_sum_floats};
use crate::loss::gradients::{GradientSum, PackedGradient, unpack};

/// One `CumulativeHistogram` for each column.
pub type Histogram = Vec<CumulativeHistogram>;

/// For each bin of one column, the sums of that bin and all the earlier bins. Only one of the two forms is in use, and
/// the other is empty.
pub struct CumulativeHistogram {
    bins: usize,
    packed: Vec<PackedGradient>,
    /// All the gradients, then all the hessians, then all the row counts.
    floats: Vec<f64>,
}

/// Reads running totals in either form. The split search is compiled once for each form.
pub(crate) trait RunningTotals: Copy {
    /// Returns the sums of the bins up to and including `bin`.
    fn up_to(self, bin: usize) -> GradientSum;

    /// Returns the running totals of the `N` bins from `first` on, as `[gradients, hessians]`.
    fn lanes<const N: usize>(self, first: usize) -> [[f64; N]; 2];

    /// Returns the number of bins whose running total has fewer than `rows` rows.
    fn bins_below(self, rows: f64) -> usize;

    /// Returns the totals if they are packed.
    #[cfg(target_arch = "x86_64")]
    fn as_packed(&self) -> Option<&[PackedGradient]> {
        None
    }

    /// Returns the sums of one bin alone.
    #[inline(always)]
    fn in_bin(self, bin: usize) -> GradientSum {
        if bin == 0 { self.up_to(0) } else { self.up_to(bin) - self.up_to(bin - 1) }
    }
}

impl RunningTotals for &[PackedGradient] {
    #[inline(always)]
    fn up_to(self, bin: usize) -> GradientSum {
        let GradientSum { gradient, hessian, rows } = GradientSum::from_packed(self[bin]);
        GradientSum { gradient: gradient as f64, hessian: hessian as f64, rows: rows as f64 }
    }

    #[inline(always)]
    fn lanes<const N: usize>(self, first: usize) -> [[f64; N]; 2] {
        let (totals, mut lanes) = (&self[first..first + N], [[0.0; N]; 2]);
        for (lane, &packed) in totals.iter().enumerate() {
            (lanes[0][lane], lanes[1][lane]) = unpack(packed);
        }
        lanes
    }

    #[inline(always)]
    fn bins_below(self, rows: f64) -> usize {
        let rows = rows as i64;
        self.partition_point(|&packed| GradientSum::from_packed(packed).rows < rows)
    }

    #[cfg(target_arch = "x86_64")]
    fn as_packed(&self) -> Option<&[PackedGradient]> {
        Some(self)
    }
}

impl RunningTotals for GradientSum<&[f64]> {
    #[inline(always)]
    fn up_to(self, bin: usize) -> GradientSum {
        GradientSum { gradient: self.gradient[bin], hessian: self.hessian[bin], rows: self.rows[bin] }
    }

    #[inline(always)]
    fn lanes<const N: usize>(self, first: usize) -> [[f64; N]; 2] {
        let mut lanes = [[0.0; N]; 2];
        lanes[0].copy_from_slice(&self.gradient[first..first + N]);
        lanes[1].copy_from_slice(&self.hessian[first..first + N]);
        lanes
    }

    #[inline(always)]
    fn bins_below(self, rows: f64) -> usize {
        self.rows.partition_point(|&total| total < rows)
    }
}

/// A `CumulativeHistogram` in whichever form it has. Both variants implement [`RunningTotals`].
pub enum HistogramView<'a> {
    Packed(&'a [PackedGradient]),
    Float(GradientSum<&'a [f64]>),
}

impl CumulativeHistogram {
    pub fn new(bins: usize) -> Self {
        Self { bins, packed: Vec::new(), floats: Vec::new() }
    }

    /// Switches to the packed form, and returns the totals to be overwritten. Their contents are arbitrary.
    pub fn make_packed(&mut self) -> &mut [PackedGradient] {
        self.floats.clear();
        self.packed.resize(self.bins, 0);
        &mut self.packed
    }

    /// Switches to the float form, and returns the totals, which are all zero.
    pub fn make_float(&mut self) -> &mut [f64] {
        self.packed.clear();
        self.floats.clear();
        self.floats.resize(3 * self.bins, 0.0);
        &mut self.floats
    }

    #[inline(always)]
    pub fn view(&self) -> HistogramView<'_> {
        if self.floats.is_empty() {
            return HistogramView::Packed(&self.packed);
        }
        let (gradient, rest) = self.floats.split_at(self.bins);
        let (hessian, rows) = rest.split_at(self.bins);
        HistogramView::Float(GradientSum { gradient, hessian, rows })
    }

    /// Returns the sums of all the leaf's rows.
    pub fn total(&self) -> GradientSum {
        match self.view() {
            HistogramView::Packed(totals) => totals.up_to(self.bins - 1),
            HistogramView::Float(totals) => totals.up_to(self.bins - 1),
        }
    }

    /// Returns the sums of each bin alone.
    pub fn each_bin(&self) -> impl Iterator<Item = GradientSum> {
        (0..self.bins).map(|bin| match self.view() {
            HistogramView::Packed(totals) => totals.in_bin(bin),
            HistogramView::Float(totals) => totals.in_bin(bin),
        })
    }

    /// Performs histogram subtraction: turns a parent's totals of some columns into those of the sibling of `child`.
    /// If a parent's totals are packed, then so are its child's.
    pub fn subtract(parent: &mut [Self], child: &[Self]) {
        dispatch(
            #[inline(always)]
            |_| {
                for (parent, child) in parent.iter_mut().zip(child) {
                    let packed_pairs = parent.packed.iter_mut().zip(&child.packed);
                    packed_pairs.for_each(|(parent, child)| *parent = parent.wrapping_sub(*child));
                    if !parent.floats.is_empty() {
                        parent.floats.iter_mut().zip(&child.floats).for_each(|(parent, child)| *parent -= child);
                        add_packed(&mut parent.floats, -1.0, &child.packed);
                    }
                }
            },
        );
    }
}

/// The merged totals are always in the float form, because they may not fit in packed gradients.
impl Merge for CumulativeHistogram {
    fn merge(&mut self, other: Self) {
        self.floats.resize(3 * self.bins, 0.0);
        self.floats.iter_mut().zip(&other.floats).for_each(|(total, other)| *total += other);
        add_packed(&mut self.floats, 1.0, &std::mem::take(&mut self.packed));
        add_packed(&mut self.floats, 1.0, &other.packed);
    }
}

/// A histogram is serialised as the sums of each bin alone, which are smaller integers than the running totals.
impl Serialize for CumulativeHistogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_seq(self.each_bin().map(|sums| (sums.gradient as i64, sums.hessian as u64, sums.rows as u64)))
    }
}

impl<'de> Deserialize<'de> for CumulativeHistogram {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bins = Vec::<(i64, u64, u64)>::deserialize(deserializer)?;
        let mut totals = Self::new(bins.len());
        let sums = fields(totals.make_float());
        for (bin, (gradient, hessian, rows)) in bins.into_iter().enumerate() {
            (sums.gradient[bin], sums.hessian[bin], sums.rows[bin]) = (gradient as f64, hessian as f64, rows as f64);
        }
        prefix_sum_floats(&mut totals.floats);
        Ok(totals)
    }
}
