//! The population stability index: the sum over buckets of `(new - old) * ln(new / old)`, on shares of the rows.

use std::cmp::Reverse;

use gbm_base::merge_fields;
use serde::{Deserialize, Serialize};

use crate::model::{Buckets, Distribution};

/// Chance alone gives an index of about `(buckets - 1) * (1 / old rows + 1 / new rows)`. With few rows, buckets are
/// joined until that is below this.
const MAX_NOISE: f64 = 0.025;

/// New rows of one feature, in the buckets of its [`Distribution`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observed {
    pub missing: usize,
    /// Those with a number outside the range of training, or an unseen category. They are in no bucket.
    pub novel: usize,
    pub counts: Vec<usize>,
}

merge_fields!(Observed { missing, novel, counts });

/// A bucket's share of the old rows, and of the new.
type Shares = [f64; 2];

impl Observed {
    pub fn stability_index(&self, rows: usize, trained: &Distribution) -> f64 {
        let sizes = [trained.rows as f64, rows as f64];
        let (missing, novel) = ([trained.missing as f64 / sizes[0], self.missing as f64 / sizes[1]], self.novel as f64);
        let old = spread(trained.counts.iter().map(|&count| count as f64), 1.0 - missing[0]);
        let new =
            spread(self.counts.iter().map(|&count| count as f64), (rows - self.missing - self.novel) as f64 / sizes[1]);
        let mut shares: Vec<Shares> = old.zip(new).map(Into::into).collect();
        let most = ((MAX_NOISE / (1.0 / sizes[0] + 1.0 / sizes[1])) as usize).max(2);

        // Rows like the old ones are novel as often as one old row is among the others. Up to that share, it is no drift.
        let mut usual = 0.0;
        let shares = match &trained.buckets {
            Buckets::Numbers { .. } => {
                usual = (2.0 / sizes[0]).min(novel / sizes[1]).min(1.0 - missing[0]);
                shares.iter_mut().filter(|own| own[0] > 0.0).for_each(|own| own[0] *= 1.0 - usual / (1.0 - missing[0]));
                joined(&shares, most)
            }
            Buckets::Categories { commonest, singletons } => {
                let rest = &mut shares[commonest.len()][0];
                usual = (*singletons as f64 / sizes[0]).min(novel / sizes[1]).min(*rest);
                *rest -= usual;
                pooled(shares, &trained.counts[..commonest.len()], most)
            }
            Buckets::Terms { commonest } => pooled(shares, &trained.counts[..commonest.len()], most),
        };
        // Words and tags are more numerous than their rows.
        let units = [trained.counts.iter().map(|&count| count as f64).sum(), self.counts.iter().sum::<usize>() as f64];
        let units = [0, 1].map(|side| sizes[side].max(units[side]));
        let others = term(missing, sizes) + term([usual, novel / sizes[1]], sizes);
        others + shares.into_iter().map(|own| term(own, units)).sum::<f64>()
    }
}

/// Divides a share in proportion to some counts.
fn spread(counts: impl Iterator<Item = f64> + Clone, share: f64) -> impl Iterator<Item = f64> {
    let total = counts.clone().sum::<f64>().max(1.0);
    counts.map(move |count| share * count / total)
}

/// A bucket counts as having at least half a row, unless the other side's share is smaller still.
fn term([old, new]: Shares, sizes: [f64; 2]) -> f64 {
    let (old, new) = (old.max((0.5 / sizes[0]).min(new)), new.max((0.5 / sizes[1]).min(old)));
    if old == new { 0.0 } else { (new - old) * libm::log(new / old) }
}

fn sum(a: Shares, b: Shares) -> Shares {
    [a[0] + b[0], a[1] + b[1]]
}

/// Joins the two neighbours with the fewest old rows, until there are few enough.
fn joined(shares: &[Shares], most: usize) -> Vec<Shares> {
    let mut shares = shares.to_vec();
    while shares.len() > most {
        let size = |&at: &usize| shares[at - 1][0] + shares[at][0];
        let at = (1..shares.len()).min_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(1);
        shares[at - 1] = sum(shares[at - 1], shares.remove(at));
    }
    shares
}

/// Moves the rarer of the `listed` values to the bucket after them.
fn pooled(mut shares: Vec<Shares>, listed: &[u64], most: usize) -> Vec<Shares> {
    let mut order: Vec<usize> = (0..listed.len()).collect();
    order.sort_by_key(|&at| Reverse(listed[at]));
    for &at in order.iter().skip(most - 1) {
        shares[listed.len()] = sum(shares[listed.len()], std::mem::take(&mut shares[at]));
    }
    shares
}
