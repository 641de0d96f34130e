//! The limits that monotone constraints put on a leaf's step.

/// The range of steps that a leaf may take. Each split on a monotone feature above the leaf narrows the range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StepBounds {
    low: f64,
    high: f64,
}

impl StepBounds {
    pub const UNBOUNDED: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    /// Returns the bounds of a split's left and right sides, which meet at `middle`. `direction` is the feature's
    /// monotone constraint: 1, -1, or 0 for none.
    pub fn split_at(self, middle: f64, direction: i8) -> [Self; 2] {
        let middle = self.clamp(middle);
        let (below, above) = (Self { high: middle, ..self }, Self { low: middle, ..self });
        match direction {
            0 => [self, self],
            1.. => [below, above],
            _ => [above, below],
        }
    }

    #[inline]
    pub fn clamp(self, step: f64) -> f64 {
        step.max(self.low).min(self.high)
    }
}
