//! Maps numbers to bins, given the ascending edges between the bins. Training and prediction both use it.
//!
//! Bin `i` holds the numbers `x` with `edges[i - 1] < x <= edges[i]`. NaN has the extra bin `edges.len() + 1`.

mod lookup_table;
#[cfg(target_arch = "x86_64")]
mod search_tree;

use std::sync::OnceLock;

use lookup_table::LookupTable;

/// Bins the values of one feature with the fastest method that the machine supports.
#[derive(Debug)]
pub struct Binner {
    edges: Vec<f64>,
    /// The AVX-512 method, if the edges fit in registers.
    #[cfg(target_arch = "x86_64")]
    tree: Option<search_tree::SearchTree>,
    /// The portable method. It is built on first use, because the search tree often makes it unnecessary.
    table: OnceLock<LookupTable>,
}

impl Binner {
    pub fn new(edges: Vec<f64>) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            tree: search_tree::SearchTree::build(&edges),
            table: OnceLock::new(),
            edges,
        }
    }

    #[inline]
    pub fn edges(&self) -> &[f64] {
        &self.edges
    }

    /// Writes the bin of each value to `bins`.
    pub fn fill(&self, values: &[f64], bins: &mut [u32]) {
        let table = || self.table.get_or_init(|| LookupTable::build(&self.edges));
        #[cfg(target_arch = "x86_64")]
        if let Some(tree) = &self.tree
            && crate::numeric::simd::level() == crate::numeric::simd::Level::Avx512
        {
            // SAFETY: the level is `Avx512` only if the machine has the features that `fill` enables.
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
            let expected_bin =
                |x: &f64| if x.is_nan() { edges.len() + 1 } else { edges.partition_point(|edge| edge < x) };
            let expected: Vec<u32> = values.iter().map(|x| expected_bin(x) as u32).collect();
            forced::on_each_level(|| {
                let mut bins = vec![0; values.len()];
                Binner::new(edges.clone()).fill(&values, &mut bins);
                assert_eq!(bins, expected, "{edges:?}");
            });
        }
    }
}
