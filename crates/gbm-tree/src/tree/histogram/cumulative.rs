//! A leaf's sums in each bin of each column, as running totals.
//!
//! A leaf whose sums fit in a word keeps them packed. A larger one keeps integers in floats, so both are exact.

use gbm_base::numeric::Merge;
use gbm_base::numeric::simd::dispatch;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::sums::{add_words, fields, run_wide};
use crate::loss::gradients::{GradientSum, PackedGradient, unpack};

/// One [`CumulativeHistogram`] for each column.
pub type Histogram = Vec<CumulativeHistogram>;

/// For each bin of a column, the sums of it and all before it. One of the two forms is in use, and the other empty.
pub struct CumulativeHistogram {
    bins: usize,
    packed: Vec<PackedGradient>,
    /// First the gradients, then the hessians, then the rows.
    wide: Vec<f64>,
}

/// Running totals in either form.
pub(crate) trait Cumulative: Copy {
    fn at(self, bin: usize) -> GradientSum;

    /// The gradients and hessians of `N` bins from `first` on.
    fn lanes<const N: usize>(self, first: usize) -> [[f64; N]; 2];

    /// The number of bins whose totals have fewer rows than this.
    fn count_below(self, rows: f64) -> usize;

    /// The totals, if they are packed.
    #[cfg(target_arch = "x86_64")]
    fn words(&self) -> Option<&[PackedGradient]> {
        None
    }

    #[inline(always)]
    fn bin(self, bin: usize) -> GradientSum {
        if bin == 0 { self.at(0) } else { self.at(bin) - self.at(bin - 1) }
    }
}

impl Cumulative for &[PackedGradient] {
    #[inline(always)]
    fn at(self, bin: usize) -> GradientSum {
        let GradientSum { gradient, hessian, rows } = GradientSum::of(self[bin]);
        GradientSum { gradient: gradient as f64, hessian: hessian as f64, rows: rows as f64 }
    }

    #[inline(always)]
    fn lanes<const N: usize>(self, first: usize) -> [[f64; N]; 2] {
        let (words, mut lanes) = (&self[first..first + N], [[0.0; N]; 2]);
        for (lane, &word) in words.iter().enumerate() {
            (lanes[0][lane], lanes[1][lane]) = unpack(word);
        }
        lanes
    }

    #[inline(always)]
    fn count_below(self, rows: f64) -> usize {
        let rows = rows as i64;
        self.partition_point(|&word| GradientSum::of(word).rows < rows)
    }

    #[cfg(target_arch = "x86_64")]
    fn words(&self) -> Option<&[PackedGradient]> {
        Some(self)
    }
}

impl Cumulative for GradientSum<&[f64]> {
    #[inline(always)]
    fn at(self, bin: usize) -> GradientSum {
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
    fn count_below(self, rows: f64) -> usize {
        self.rows.partition_point(|&own| own < rows)
    }
}

pub enum Form<'a> {
    Packed(&'a [PackedGradient]),
    Wide(GradientSum<&'a [f64]>),
}

impl CumulativeHistogram {
    pub fn new(bins: usize) -> Self {
        Self { bins, packed: Vec::new(), wide: Vec::new() }
    }

    /// Takes the packed form, with any contents.
    pub fn make_packed(&mut self) -> &mut [PackedGradient] {
        self.wide.clear();
        self.packed.resize(self.bins, 0);
        &mut self.packed
    }

    /// Takes the wide form, with zeros.
    pub fn make_wide(&mut self) -> &mut [f64] {
        self.packed.clear();
        self.wide.clear();
        self.wide.resize(3 * self.bins, 0.0);
        &mut self.wide
    }

    #[inline(always)]
    pub fn form(&self) -> Form<'_> {
        if self.wide.is_empty() {
            return Form::Packed(&self.packed);
        }
        let (gradient, rest) = self.wide.split_at(self.bins);
        let (hessian, rows) = rest.split_at(self.bins);
        Form::Wide(GradientSum { gradient, hessian, rows })
    }

    pub fn all(&self) -> GradientSum {
        match self.form() {
            Form::Packed(totals) => totals.at(self.bins - 1),
            Form::Wide(totals) => totals.at(self.bins - 1),
        }
    }

    /// The sums of each bin alone.
    pub fn each_bin(&self) -> impl Iterator<Item = GradientSum> {
        (0..self.bins).map(|bin| match self.form() {
            Form::Packed(totals) => totals.bin(bin),
            Form::Wide(totals) => totals.bin(bin),
        })
    }

    /// Turns a parent's totals of some columns into those of the sibling of `child`, which is packed if its parent is.
    pub fn subtract(parent: &mut [Self], child: &[Self]) {
        dispatch(
            #[inline(always)]
            |_| {
                for (own, child) in parent.iter_mut().zip(child) {
                    own.packed.iter_mut().zip(&child.packed).for_each(|(own, child)| *own = own.wrapping_sub(*child));
                    if !own.wide.is_empty() {
                        own.wide.iter_mut().zip(&child.wide).for_each(|(own, child)| *own -= child);
                        add_words(&mut own.wide, -1.0, &child.packed);
                    }
                }
            },
        );
    }
}

/// The sum is always wide, since it may not fit in a word.
impl Merge for CumulativeHistogram {
    fn merge(&mut self, other: Self) {
        self.wide.resize(3 * self.bins, 0.0);
        self.wide.iter_mut().zip(&other.wide).for_each(|(own, other)| *own += other);
        add_words(&mut self.wide, 1.0, &std::mem::take(&mut self.packed));
        add_words(&mut self.wide, 1.0, &other.packed);
    }
}

/// It travels as the sums of each bin alone, which are small integers.
impl Serialize for CumulativeHistogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.each_bin().map(|own| (own.gradient as i64, own.hessian as u64, own.rows as u64)))
    }
}

impl<'de> Deserialize<'de> for CumulativeHistogram {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bins = Vec::<(i64, u64, u64)>::deserialize(deserializer)?;
        let mut totals = Self::new(bins.len());
        let sums = fields(totals.make_wide());
        for (bin, (gradient, hessian, rows)) in bins.into_iter().enumerate() {
            (sums.gradient[bin], sums.hessian[bin], sums.rows[bin]) = (gradient as f64, hessian as f64, rows as f64);
        }
        run_wide(&mut totals.wide);
        Ok(totals)
    }
}
