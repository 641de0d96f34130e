//! Replays a tour for one tile of rows, with a row in each vector lane.

use super::tour::{Edge, Point, Route, Step, Tour, Visit};
use crate::model::Encoding;

pub(super) const LANES: usize = 16;

/// One number for each row of a tile.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lanes(pub [f64; LANES]);

/// Builds [`Lanes`] from an expression of the lane's index, in a loop that vectorises.
macro_rules! lanes {
    (|$lane:ident| $value:expr) => {{
        let mut lanes = Lanes::ZERO;
        for $lane in 0..LANES {
            lanes.0[$lane] = $value;
        }
        lanes
    }};
}

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);
    const ONE: Self = Self([1.0; LANES]);
}

/// How the rows pass a split on the current path.
#[derive(Clone, Copy)]
struct Passage {
    u: Lanes,
    /// For each side, 1 where the row takes it and every edge above on this feature, and 0 elsewhere.
    follows: [Lanes; 2],
}

#[derive(Default)]
pub(super) struct Stack {
    /// For each slot and point, a split's reach until it is left, and its mean afterwards.
    curves: Vec<Lanes>,
    passages: Vec<Passage>,
}

impl Stack {
    pub fn prepare(&mut self, tour: &Tour) {
        self.curves.resize(self.curves.len().max(tour.slots * tour.order), Lanes::ZERO);
        self.curves[..tour.order].fill(Lanes::ONE);
        self.passages.resize(self.passages.len().max(tour.slots), Passage { u: Lanes::ZERO, follows: [Lanes::ONE; 2] });
    }

    /// Adds one tree's contributions to `sums`. It has an entry for each feature, and `values` one for each input.
    #[inline(always)]
    pub fn run(&mut self, tour: &Tour, encodings: &[Encoding], values: &[Lanes], sums: &mut [Lanes]) {
        let order = tour.order;
        let points = |edge: &Edge| &tour.points[edge.points..][..order];
        for step in &tour.steps {
            match step {
                Step::Enter(visit) => {
                    self.passages[visit.left.slot] = self.pass(visit, &values[visit.input], encodings);
                    let (from, pull) = (&visit.from, self.pull(&visit.from));
                    let (above, own) = self.curves.split_at_mut(visit.left.slot * order);
                    enter(from.share, &pull, points(from), &above[from.slot * order..], own);
                }
                Step::Twig { visit, mean, gap } => {
                    let u = self.pass(visit, &values[visit.input], encodings).u;
                    let (from, pull) = (&visit.from, self.pull(&visit.from));
                    let (above, own) = self.curves.split_at_mut(visit.left.slot * order);
                    let reach =
                        mean_reach(from.share, &pull, points(from), points(&visit.left), &above[from.slot * order..]);
                    let (mean, shift) = (*mean, lanes!(|i| u.0[i] * gap));
                    credit(&mut sums[visit.feature], &shift, &reach);
                    for (own, point) in own.iter_mut().zip(points(&visit.left)) {
                        *own = lanes!(|i| shift.0[i].mul_add(point.known, mean));
                    }
                }
                Step::Leave { edge, feature, leaf } => {
                    let pull = self.pull(edge);
                    let (own, below) = self.curves[edge.slot * order..].split_at_mut(order);
                    let (first, second) = below.split_at(order);
                    let integral = match leaf {
                        Some(value) => leave(
                            edge.share,
                            &pull,
                            points(edge),
                            own,
                            first,
                            std::iter::repeat(Lanes([*value; LANES])),
                        ),
                        None => leave(edge.share, &pull, points(edge), own, first, second.iter().copied()),
                    };
                    credit(&mut sums[*feature], &pull, &integral);
                }
            }
        }
    }

    /// `u` as one side of a split sees it.
    #[inline(always)]
    fn pull(&self, edge: &Edge) -> Lanes {
        let u = &self.passages[edge.slot].u;
        lanes!(|i| u.0[i] * edge.sign)
    }

    #[inline(always)]
    #[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negation is what sends NaN left")]
    fn pass(&self, visit: &Visit, values: &Lanes, encodings: &[Encoding]) -> Passage {
        let (arrives, values) = (&self.passages[visit.guard.0].follows[visit.guard.1].0, &values.0);
        let only = |goes_left: bool, lane: usize| {
            f64::from_bits(arrives[lane].to_bits() & u64::from(goes_left).wrapping_neg())
        };
        let left = match &visit.route {
            Route::AtMost(at_most) => lanes!(|i| only(values[i] <= *at_most, i)),
            Route::NotAbove(at_most) => lanes!(|i| only(!(values[i] > *at_most), i)),
            Route::Codes(bits) => lanes!(|i| {
                let code = gbm_base::numeric::math::round(if values[i] < 255.0 { values[i] } else { 255.0 }) as u8;
                only(bits[usize::from(code / 64)] >> (code % 64) & 1 == 1, i)
            }),
            Route::Other(split) => lanes!(|i| only(split.goes_left(values[i], encodings), i)),
        };
        Passage {
            u: lanes!(|i| arrives[i].mul_add(-visit.left.share, left.0[i])),
            follows: [left, lanes!(|i| arrives[i] - left.0[i])],
        }
    }
}

/// Writes a child's reach: its parent's, times the probability of the edge.
#[inline(always)]
fn enter(share: f64, pull: &Lanes, points: &[Point], parent: &[Lanes], own: &mut [Lanes]) {
    for ((point, parent), own) in points.iter().zip(parent).zip(own) {
        *own = lanes!(|i| parent.0[i] * pull.0[i].mul_add(point.known, share));
    }
}

/// The integral of a child's reach times its own `a'(t)`.
#[inline(always)]
fn mean_reach(share: f64, pull: &Lanes, points: &[Point], own_points: &[Point], parent: &[Lanes]) -> Lanes {
    let mut integral = Lanes::ZERO;
    for ((point, own), parent) in points.iter().zip(own_points).zip(parent) {
        let (known, share) = (point.known * own.slope, share * own.slope);
        integral = lanes!(|i| parent.0[i].mul_add(pull.0[i].mul_add(known, share), integral.0[i]));
    }
    integral
}

/// Replaces a split's reach by its mean, given its children's, and returns the split's integral.
#[inline(always)]
fn leave(
    share: f64,
    pull: &Lanes,
    points: &[Point],
    own: &mut [Lanes],
    first: &[Lanes],
    second: impl Iterator<Item = Lanes>,
) -> Lanes {
    let mut integral = Lanes::ZERO;
    for (((point, own), first), second) in points.iter().zip(own).zip(first).zip(second) {
        let gap = lanes!(|i| first.0[i] - second.0[i]);
        integral = lanes!(|i| (own.0[i] * point.slope).mul_add(gap.0[i], integral.0[i]));
        *own = lanes!(|i| pull.0[i].mul_add(point.known, share).mul_add(gap.0[i], second.0[i]));
    }
    integral
}

#[inline(always)]
fn credit(sum: &mut Lanes, factor: &Lanes, integral: &Lanes) {
    *sum = lanes!(|i| factor.0[i].mul_add(integral.0[i], sum.0[i]));
}
