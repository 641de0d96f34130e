//! The arguments of the kernels.

use serde::{Deserialize, Serialize};

use crate::tree::sampled::sample::{Chunk, FIRST_COLUMN_PLANE, GRADIENT_PLANE, HESSIAN_PLANE};

/// A kernel works on up to this many columns in one call.
pub(crate) const LANES: usize = 8;

/// A value for each column of a call.
pub(crate) type Lanes<T> = [T; LANES];

/// A test that sends a byte right if it exceeds `limit` once `shift` has been added, with wrapping.
///
/// Missing values have a column's highest byte. With no shift they go right, and a shift that wraps them to 0 sends
/// them left.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ByteTest {
    pub(super) shift: u8,
    pub(super) limit: u8,
}

impl ByteTest {
    #[inline(always)]
    pub fn new(last_left_byte: u8, missing_left: bool, missing_byte: u8) -> Self {
        let shift = if missing_left { missing_byte.wrapping_neg() } else { 0 };
        Self { shift, limit: last_left_byte.wrapping_add(shift) }
    }

    pub fn above(limit: u8) -> Self {
        Self { shift: 0, limit }
    }

    #[inline(always)]
    pub fn goes_right(self, byte: u8) -> bool {
        byte.wrapping_add(self.shift) > self.limit
    }

    #[inline(always)]
    pub fn last_left_byte(self) -> u8 {
        self.limit.wrapping_sub(self.shift)
    }

    #[inline(always)]
    pub fn sends_missing_left(self) -> bool {
        self.shift != 0
    }
}

/// A [`ByteTest`] for each lane.
#[derive(Clone, Copy, Default)]
pub(crate) struct ByteTests {
    pub shifts: Lanes<u8>,
    pub limits: Lanes<u8>,
}

impl ByteTests {
    #[inline(always)]
    pub fn from_fn(test: impl Fn(usize) -> ByteTest) -> Self {
        let mut tests = Self::default();
        for lane in 0..LANES {
            tests.set(lane, test(lane));
        }
        tests
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, test: ByteTest) {
        (self.shifts[lane], self.limits[lane]) = (test.shift, test.limit);
    }

    #[inline(always)]
    pub fn get(&self, lane: usize) -> ByteTest {
        ByteTest { shift: self.shifts[lane], limit: self.limits[lane] }
    }
}

/// The rows of a node. Each plane has as many chunks as there are masks.
#[derive(Clone, Copy)]
pub(in crate::tree::sampled) struct Planes<'a> {
    pub chunks: &'a [Chunk],
    pub masks: &'a [u64],
}

impl<'a> Planes<'a> {
    #[inline(always)]
    fn plane(self, plane: usize) -> &'a [Chunk] {
        &self.chunks[plane * self.masks.len()..][..self.masks.len()]
    }

    #[inline(always)]
    pub fn gradients(self) -> &'a [Chunk] {
        self.plane(GRADIENT_PLANE)
    }

    #[inline(always)]
    pub fn hessians(self) -> &'a [Chunk] {
        self.plane(HESSIAN_PLANE)
    }

    #[inline(always)]
    pub fn column(self, column: u32) -> &'a [Chunk] {
        self.plane(FIRST_COLUMN_PLANE + column as usize)
    }

    /// Returns the planes of the first `N` of some columns.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn columns<const N: usize>(self, columns: &[u32]) -> [&'a [Chunk]; N] {
        let mut planes = [self.gradients(); N];
        for lane in 0..N {
            planes[lane] = self.column(columns[lane]);
        }
        planes
    }
}

/// Calls a function whose constant parameter is the number of `columns`, so that its loop over them is unrolled.
#[cfg(target_arch = "x86_64")]
macro_rules! with_lane_count {
    ($columns:expr, $function:ident $arguments:tt) => {
        match $columns.len() {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            3 => $function::<3> $arguments,
            4 => $function::<4> $arguments,
            5 => $function::<5> $arguments,
            6 => $function::<6> $arguments,
            7 => $function::<7> $arguments,
            _ => $function::<8> $arguments,
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use with_lane_count;
