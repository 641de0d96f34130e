//! Finds the bin of a number among ascending edges, for training and prediction alike.
//!
//! Bin `i` holds the numbers above edge `i - 1` and at most edge `i`. NaN has the bin after the last.

mod cells;
#[cfg(target_arch = "x86_64")]
mod registers;

use std::sync::OnceLock;

use cells::Table;

#[derive(Debug)]
pub struct Binner {
    edges: Vec<f64>,
    #[cfg(target_arch = "x86_64")]
    tree: Option<registers::Tree>,
    table: OnceLock<Table>,
}

impl Binner {
    pub fn new(edges: Vec<f64>) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            tree: registers::Tree::new(&edges),
            table: OnceLock::new(),
            edges,
        }
    }

    pub fn edges(&self) -> &[f64] {
        &self.edges
    }

    /// Writes the bin of each value.
    pub fn fill(&self, values: &[f64], bins: &mut [u32]) {
        let table = || self.table.get_or_init(|| Table::new(&self.edges));
        #[cfg(target_arch = "x86_64")]
        if let Some(tree) =
            self.tree.as_ref().filter(|_| crate::numeric::simd::level() == crate::numeric::simd::Level::Avx512)
        {
            // SAFETY: the machine has the level's features.
            return unsafe { tree.fill(values, bins, &|value| table().bin(value)) };
        }
        table().fill(values, bins);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::simd::forced;

    #[test]
    fn bins_match_a_binary_search() {
        let mut random = fastrand::Rng::with_seed(2);
        let extremes = [f64::NEG_INFINITY, f64::MIN, -1e40, -1e-320, 0.0, 1e-320, 1e40, f64::MAX, f64::INFINITY];
        for case in 0..300 {
            let mut draw = || match case % 7 {
                0 => random.f64(),
                3 => random.f32().into(),
                4 => 1.7e9 + f64::from(random.u32(..100_000)),
                5 => (random.f64() - 0.5) * 10f64.powi(random.i32(-50..50)),
                1 => (random.f64() * 30.0).exp(),
                2 => (random.f64() * 3.1).tan(),
                _ => extremes[random.usize(..extremes.len())],
            };
            let mut edges: Vec<f64> = (0..case).map(|_| draw()).collect();
            edges.sort_by(f64::total_cmp);
            edges.dedup();
            let mut values: Vec<f64> = (0..200).map(|_| draw()).chain(extremes).chain([f64::NAN]).collect();
            values.extend(edges.iter().flat_map(|&edge| [edge, edge.next_up(), edge.next_down()]));
            let plain = |x: &f64| if x.is_nan() { edges.len() + 1 } else { edges.partition_point(|edge| edge < x) };
            let expected: Vec<u32> = values.iter().map(|x| plain(x) as u32).collect();
            forced::on_each(|| {
                let mut bins = vec![0; values.len()];
                Binner::new(edges.clone()).fill(&values, &mut bins);
                assert_eq!(bins, expected, "{edges:?}");
            });
        }
    }
}
