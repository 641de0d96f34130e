//! Grows one tree on integer gradients, always splitting the leaf with the most to gain.
//!
//! Only the smaller child of a split is counted: the larger one's histogram is its parent's less that.

mod constraints;
mod counter;
mod divide;
mod histogram;
#[cfg(feature = "kernel-benchmarks")]
mod kernel_benchmarks;
mod leaves;
mod partition;
mod split;
mod sums;
mod tally;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;

pub(crate) use constraints::Constraints;
#[cfg(feature = "kernel-benchmarks")]
pub(crate) use kernel_benchmarks::time_kernels;
pub(crate) use leaves::Valuation;
pub(crate) use partition::{Cut, Partition};

use crate::bins::{Bins, Layout, Panel};
use crate::gradients::{Gradients, Sums, Word};
use crate::math::mix;
use crate::model::{Child, Split, Test};
use crate::monitor::proceed;
use crate::{Monitor, Result};
use constraints::{Attempt, Attempts};
use counter::Counter;
use histogram::{Histogram, Totals};
use split::{Bounds, Candidate, Rule, Rules, Search};
use tally::Supply;

/// Leaves keep their histograms until these take this many bytes. Past that, both children are counted.
const HISTOGRAM_BYTES: usize = 1 << 30;

/// With fewer bins than this, a search is over before another thread could join it.
const FEWEST_BINS_FOR_THREADS: usize = 2_500;

/// The options that shape a tree.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub max_leaves: usize,
    pub max_depth: Option<usize>,
    pub min_leaf_rows: usize,
    pub min_leaf_hessian: f64,
    pub min_gain: f64,
    pub l1: f64,
    pub l2: f64,
    pub feature_sample: f64,
    pub constraints: Constraints,
}

impl Shape {
    fn rules(&self, gradients: &Gradients) -> Rules {
        let (g, h) = (gradients.gradient_scale, gradients.hessian_scale);
        Rules {
            min_rows: self.min_leaf_rows as f64,
            min_hessian: (self.min_leaf_hessian * h).max(1.0),
            min_gain: self.min_gain * g / h * g,
            l1: self.l1 * g,
            guesses: false,
            l2: (self.l2 * h).min(1e100),
            category_luck: if self.l2 > 0.0 { gradients.dispersion } else { 0.0 },
        }
    }
}

/// A tree without its leaf values.
#[derive(Default)]
pub(crate) struct Grown {
    pub splits: Vec<Split>,
    /// The splits again, for routing binned rows.
    pub cuts: Vec<Cut>,
    /// For each leaf, the sums of its fitted rows.
    sums: Vec<Sums>,
}

/// A leaf of the growing tree.
struct Bud {
    leaf: usize,
    /// The split above it, and which side of that it is.
    parent: Option<(usize, usize)>,
    depth: usize,
    salt: u64,
    bounds: Bounds,
    /// The sets of interactions that are still open.
    sets: Vec<usize>,
    attempts: Attempts,
    histogram: Option<Histogram>,
    best: Option<Candidate>,
}

pub(crate) struct Grower<'a> {
    /// The rows that the next tree fits, all in leaf 0; afterwards, the rows of each of its leaves.
    pub partition: Partition,
    shape: &'a Shape,
    layouts: &'a [Layout],
    table: &'a [Bins],
    /// The features that have a column.
    usable: Vec<usize>,
    counter: Counter<'a>,
    /// Histograms that no leaf is using, and how many more may be made.
    spare: Vec<Histogram>,
    allowance: usize,
    /// A measure of the work in one search of every column.
    bins: usize,
}

impl<'a> Grower<'a> {
    pub fn new(shape: &'a Shape, layouts: &'a [Layout], table: &'a [Bins], panels: &'a [Panel], rows: usize) -> Self {
        let partition = Partition::new(rows);
        let counter = Counter::new(panels, layouts, rows, partition.shards());
        let mut usable: Vec<usize> = layouts.iter().map(|layout| layout.feature).collect();
        usable.dedup();
        let bins: usize = layouts.iter().map(|layout| layout.missing + 1).sum();
        let allowance = HISTOGRAM_BYTES / (size_of::<Sums>() + size_of::<Word>()) / bins.max(1);
        let bins = bins + counter.shared_codes();
        Self { partition, shape, layouts, table, usable, counter, spare: Vec::new(), allowance, bins }
    }

    /// With `guesses`, each number tries one random threshold. `salt` chooses those and the sampled features.
    pub fn grow(&mut self, gradients: &Gradients, salt: u64, guesses: bool, monitor: &dyn Monitor) -> Result<Grown> {
        let (rules, mut grown) = (Rules { guesses, ..self.shape.rules(gradients) }, Grown::default());
        let (mut buds, mut queue) = (Vec::new(), BinaryHeap::new());
        let mut fresh = vec![self.root(gradients, &rules, salt, &mut grown)];
        loop {
            for mut bud in fresh.drain(..) {
                queue.extend(bud.best.as_ref().map(|best| (best.merit.to_bits(), Reverse(buds.len()))));
                if bud.best.is_none() || (self.allowance == 0 && self.spare.len() < 2) {
                    self.spare.extend(bud.histogram.take());
                }
                buds.push(Some(bud));
            }
            let next = queue.pop().filter(|_| grown.sums.len() < self.shape.max_leaves);
            let Some(parent) = next.and_then(|(_, Reverse(index))| buds[index].take()) else { break };
            proceed(monitor)?;
            fresh.extend(self.split(parent, gradients, &rules, salt, &mut grown));
        }
        self.spare.extend(buds.into_iter().filter_map(|bud| bud?.histogram));
        Ok(grown)
    }

    fn root(&mut self, gradients: &Gradients, rules: &Rules, salt: u64, grown: &mut Grown) -> Bud {
        let constraints = &self.shape.constraints;
        let sets = constraints.all_sets();
        let attempts = constraints.attempts(&self.usable, &sets, self.shape.feature_sample, mix(salt));
        let mut root = Bud {
            leaf: 0,
            parent: None,
            depth: 0,
            salt: mix(salt),
            bounds: Bounds::NONE,
            sets,
            attempts,
            histogram: None,
            best: None,
        };
        self.examine(&mut root, None, gradients, rules);
        let first_column = root.histogram.as_ref().and_then(|histogram| histogram.first());
        grown.sums.push(first_column.map(Totals::all).unwrap_or_default());
        root
    }

    /// Makes a leaf's best split, and finds the best splits of its two children.
    fn split(
        &mut self,
        mut parent: Bud,
        gradients: &Gradients,
        rules: &Rules,
        salt: u64,
        grown: &mut Grown,
    ) -> [Bud; 2] {
        let best = parent.best.take().expect("only a leaf with a split is queued");
        let (shape, layout, sides) = (self.shape, &self.layouts[best.column], best.sides);
        let index = grown.record(&parent, best, layout, gradients);
        self.partition.cut(&grown.cuts[index..], self.table, (sides[0].rows + sides[1].rows) as usize);

        let steps = sides.map(|sums| parent.bounds.hold(rules.step(sums.gradient, sums.hessian)));
        let bounds = parent.bounds.divided(steps[0].midpoint(steps[1]), shape.constraints.directions[layout.feature]);
        let has_room =
            grown.sums.len() < shape.max_leaves && shape.max_depth.is_none_or(|most| parent.depth + 1 < most);
        let mut children = [0, 1].map(|side| {
            let sets = shape.constraints.narrowed(&parent.sets, layout.feature);
            let half = Sums { hessian: sides[side].hessian / 2.0, rows: sides[side].rows / 2.0, gradient: 0.0 };
            let salt = mix(salt.wrapping_add((2 * index + side + 1) as u64));
            let attempts = match has_room && rules.allows(half) {
                true => shape.constraints.attempts(&self.usable, &sets, shape.feature_sample, salt),
                false => Attempts::NONE,
            };
            let (leaf, depth) = ([parent.leaf, index + 1][side], parent.depth + 1);
            Bud {
                leaf,
                parent: Some((index, side)),
                depth,
                salt,
                bounds: bounds[side],
                sets,
                attempts,
                histogram: None,
                best: None,
            }
        });

        let [left, right] = &mut children;
        let (small, large) = if sides[0].rows <= sides[1].rows { (left, right) } else { (right, left) };
        large.histogram = parent.histogram;
        if large.histogram.is_some() && large.attempts != Attempts::NONE {
            self.examine(small, Some(large), gradients, rules);
        } else {
            for bud in [small, large].into_iter().filter(|bud| bud.attempts != Attempts::NONE) {
                self.examine(bud, None, gradients, rules);
            }
        }
        children
    }

    /// Counts a leaf and finds its best split. `sibling` holds their parent's histogram, and is searched too.
    fn examine(&mut self, bud: &mut Bud, mut sibling: Option<&mut Bud>, gradients: &Gradients, rules: &Rules) {
        let supply = Supply { table: self.table, words: &gradients.words, partition: &self.partition, leaf: bud.leaf };
        self.counter.count(supply, self.partition.count(bud.leaf));
        let mut own = self.spare.pop().unwrap_or_else(|| {
            self.allowance = self.allowance.saturating_sub(1);
            self.layouts.iter().map(Totals::new).collect()
        });
        let mut other = sibling.as_mut().and_then(|sibling| sibling.histogram.take());

        let mut others = other.iter_mut().flatten();
        let columns = own.iter_mut().map(|own| (own, others.next())).enumerate();
        let examine = |found: &mut [Option<Candidate>; 2],
                       (column, (own, other)): (usize, (&mut Totals, Option<&mut Totals>))| {
            self.counter.totals(column, own);
            self.search(bud, Attempt::First, column, own, rules, &mut found[0]);
            if let Some((sibling, totals)) = sibling.as_deref().zip(other) {
                totals.subtract(own);
                self.search(sibling, Attempt::First, column, totals, rules, &mut found[1]);
            }
        };
        let mut found = [None, None];
        if self.bins < if self.partition.shards() > 1 { FEWEST_BINS_FOR_THREADS } else { 8 * FEWEST_BINS_FOR_THREADS } {
            columns.for_each(|column| examine(&mut found, column));
        } else {
            let stretch = self.layouts.len().div_ceil(rayon::current_num_threads()).max(4);
            let stretches = columns.collect::<Vec<_>>().into_par_iter().chunks(stretch).map(|columns| {
                let mut found = [None, None];
                columns.into_iter().for_each(|column| examine(&mut found, column));
                found
            });
            found = stretches.reduce(|| [None, None], |[a, b], [c, d]| [better(a, c), better(b, d)]);
        }

        let [first, second] = found;
        for (bud, histogram, mut best) in [(Some(bud), Some(own), first), (sibling, other, second)] {
            let Some((bud, histogram)) = bud.zip(histogram) else { continue };
            if best.is_none() {
                let columns = histogram.iter().enumerate();
                columns
                    .for_each(|(column, totals)| self.search(bud, Attempt::Second, column, totals, rules, &mut best));
            }
            (bud.best, bud.histogram) = (best, Some(histogram));
        }
    }

    /// Replaces the `best` candidate of earlier columns if this column has a better one.
    #[inline(always)]
    fn search(
        &self,
        bud: &Bud,
        attempt: Attempt,
        column: usize,
        totals: &Totals,
        rules: &Rules,
        best: &mut Option<Candidate>,
    ) {
        let layout = &self.layouts[column];
        if bud.attempts.of(layout.feature) == attempt {
            let direction = self.shape.constraints.directions[layout.feature];
            let to_beat = best.as_ref().map_or(0.0, |best| best.bar_for(column));
            let salt = bud.salt ^ column as u64;
            let found = Search { rules, bounds: bud.bounds, column, layout, direction, to_beat, salt }.best(totals);
            if found.as_ref().is_some_and(|found| found.merit > to_beat) {
                *best = found;
            }
        }
    }
}

fn better(first: Option<Candidate>, second: Option<Candidate>) -> Option<Candidate> {
    match (&first, &second) {
        (Some(a), Some(b)) if b.merit > a.bar_for(b.column) => second,
        _ => first.or(second),
    }
}

impl Grown {
    /// Adds a split, and returns its index. Its left side keeps the leaf's number.
    fn record(&mut self, bud: &Bud, best: Candidate, layout: &Layout, gradients: &Gradients) -> usize {
        let (index, missing_left) = (self.splits.len(), best.missing_left);
        let mut left = vec![missing_left; (layout.missing + 1).max(256)];
        let mut parted = None;
        let test = match best.rule {
            Rule::UpTo(first, last) => {
                let edges = layout.edges.as_ref().expect("only a number has thresholds");
                let (at_most, bin) = edges.threshold(first, last);
                left[..=bin].fill(true);
                left[bin + 1..layout.missing].fill(false);
                if edges.edges.get(bin).is_some_and(|&edge| edge != at_most) {
                    parted = Some((edges.edges.partition_point(|&edge| edge < at_most), at_most));
                }
                layout.encoding.map_or(Test::AtMost(at_most), |at| Test::Encoded { encoding: at as u32, at_most })
            }
            Rule::Apart(mut bins) => {
                bins.sort_unstable();
                bins.iter().for_each(|&bin| left[bin as usize] = !missing_left);
                Test::Apart(bins.iter().map(|&bin| layout.codes[bin as usize]).collect())
            }
        };
        if let Some((above, side)) = bud.parent {
            let above = &mut self.splits[above];
            *[&mut above.left, &mut above.right][side] = Child::split(index);
        }
        let gain = best.gain / gradients.gradient_scale * gradients.hessian_scale / gradients.gradient_scale;
        self.splits.push(Split {
            feature: layout.feature as u32,
            test,
            missing_left,
            left: Child::leaf(bud.leaf),
            right: Child::leaf(index + 1),
            gain: (gain as f32).min(f32::MAX),
        });
        self.cuts.push(Cut { leaf: bud.leaf, column: best.column, left, parted });
        self.sums[bud.leaf] = best.sides[0];
        self.sums.push(best.sides[1]);
        index
    }
}
