//! Random numbers that depend only on a seed.

use gbm_base::numeric::math::{mix, random_below};

pub(crate) struct Random(u64);

impl Random {
    /// Each `stream` gives different numbers from the same seed.
    pub fn new(seed: u64, stream: usize) -> Self {
        Self(mix(mix(seed) ^ stream as u64))
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(1);
        mix(self.0)
    }

    /// `count` must be below 2^32.
    pub fn below(&mut self, count: usize) -> usize {
        random_below(count, self.bits())
    }

    /// Returns a uniform number with a mean of 0 and a variance of 1.
    pub fn centred(&mut self) -> f32 {
        ((self.bits() >> 40) as f32 / (1 << 24) as f32 - 0.5) * 12_f32.sqrt()
    }

    /// Returns `count` of the numbers below `total`, or all of them, in a random order.
    pub fn choose(&mut self, count: usize, total: usize) -> Vec<u32> {
        let mut numbers: Vec<u32> = (0..total as u32).collect();
        for index in 0..count.min(total) {
            numbers.swap(index, index + self.below(total - index));
        }
        numbers.truncate(count);
        numbers
    }
}
