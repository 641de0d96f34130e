//! Runs the traversal of one tree on one tile of rows, with one row in each vector lane.
//! The symbols `a(t)`, `u`, `reach` and `mean` are defined in the header of the parent module.

use super::traversal::{Edge, Point, Route, Step, Traversal, Visit};
use crate::model::Encoding;

pub(super) const LANES: usize = 16;

/// The bit that [`Route::Codes`] uses for missing values.
const MISSING_CODE: f64 = 255.0;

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

/// Which way each row goes at a split on the current path.
#[derive(Clone, Copy)]
struct Routing {
    u: Lanes,
    /// For each side, 1 if the row's value goes that way and follows every edge above on this feature, and otherwise 0.
    follows: [Lanes; 2],
}

#[derive(Default)]
pub(super) struct Stack {
    /// A value for each slot and quadrature point: the split's reach on the way down, and its mean on the way up.
    curves: Vec<Lanes>,
    routings: Vec<Routing>,
}

impl Stack {
    /// Makes room for a traversal, and sets the reach in slot 0 to 1.
    pub fn prepare(&mut self, traversal: &Traversal) {
        self.curves.resize(self.curves.len().max(traversal.n_slots * traversal.n_points), Lanes::ZERO);
        self.curves[..traversal.n_points].fill(Lanes::ONE);
        self.routings
            .resize(self.routings.len().max(traversal.n_slots), Routing { u: Lanes::ZERO, follows: [Lanes::ONE; 2] });
    }

    /// Adds one tree's contributions to `sums`, which has an entry for each feature. `values` has one for each input.
    #[inline(always)]
    pub fn run(&mut self, traversal: &Traversal, encodings: &[Encoding], values: &[Lanes], sums: &mut [Lanes]) {
        let n_points = traversal.n_points;
        let points = |edge: &Edge| &traversal.points[edge.first_point..][..n_points];
        for step in &traversal.steps {
            match step {
                Step::Enter(visit) => {
                    self.routings[visit.left.slot] = self.route(visit, &values[visit.input], encodings);
                    let (from, signed_u) = (&visit.from, self.signed_u(&visit.from));
                    let (above, curve) = self.curves.split_at_mut(visit.left.slot * n_points);
                    enter(from.cover_fraction, &signed_u, points(from), &above[from.slot * n_points..], curve);
                }
                Step::TwoLeaves { visit, mean, gap } => {
                    let u = self.route(visit, &values[visit.input], encodings).u;
                    let (from, signed_u) = (&visit.from, self.signed_u(&visit.from));
                    let (above, curve) = self.curves.split_at_mut(visit.left.slot * n_points);
                    let reach = integrate_reach(
                        from.cover_fraction,
                        &signed_u,
                        points(from),
                        points(&visit.left),
                        &above[from.slot * n_points..],
                    );
                    let (mean, shift) = (*mean, lanes!(|i| u.0[i] * gap));
                    add_product(&mut sums[visit.feature], &shift, &reach);
                    for (value, point) in curve.iter_mut().zip(points(&visit.left)) {
                        *value = lanes!(|i| shift.0[i].mul_add(point.presence, mean));
                    }
                }
                Step::Leave { edge, feature, leaf } => {
                    let signed_u = self.signed_u(edge);
                    let (curve, below) = self.curves[edge.slot * n_points..].split_at_mut(n_points);
                    let (first, second) = below.split_at(n_points);
                    let integral = match leaf {
                        Some(value) => leave(
                            edge.cover_fraction,
                            &signed_u,
                            points(edge),
                            curve,
                            first,
                            std::iter::repeat(Lanes([*value; LANES])),
                        ),
                        None => {
                            leave(edge.cover_fraction, &signed_u, points(edge), curve, first, second.iter().copied())
                        }
                    };
                    add_product(&mut sums[*feature], &signed_u, &integral);
                }
            }
        }
    }

    /// Returns `u` for a left edge, and `-u` for a right edge.
    #[inline(always)]
    fn signed_u(&self, edge: &Edge) -> Lanes {
        let u = &self.routings[edge.slot].u;
        lanes!(|i| u.0[i] * edge.sign)
    }

    /// Routes the tile's rows at a split.
    #[inline(always)]
    #[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negation is what sends NaN left")]
    fn route(&self, visit: &Visit, values: &Lanes, encodings: &[Encoding]) -> Routing {
        let (arrives, values) = (&self.routings[visit.guard.slot].follows[visit.guard.side].0, &values.0);
        // This is `if goes_left { arrives[lane] } else { 0.0 }`, without a branch.
        let arrives_if = |goes_left: bool, lane: usize| {
            f64::from_bits(arrives[lane].to_bits() & u64::from(goes_left).wrapping_neg())
        };
        let left = match &visit.route {
            Route::AtMost(threshold) => lanes!(|i| arrives_if(values[i] <= *threshold, i)),
            Route::NotAbove(threshold) => lanes!(|i| arrives_if(!(values[i] > *threshold), i)),
            Route::Codes(bits) => lanes!(|i| {
                let code = if values[i] < MISSING_CODE { values[i] } else { MISSING_CODE };
                let code = gbm_base::numeric::math::round_to_i64(code) as u8;
                arrives_if(bits[usize::from(code / 64)] >> (code % 64) & 1 == 1, i)
            }),
            Route::Other(split) => lanes!(|i| arrives_if(split.goes_left(values[i], encodings), i)),
        };
        Routing {
            u: lanes!(|i| arrives[i].mul_add(-visit.left.cover_fraction, left.0[i])),
            follows: [left, lanes!(|i| arrives[i] - left.0[i])],
        }
    }
}

/// Writes a child's reach at each point, which is its parent's reach times the probability of the edge between them.
#[inline(always)]
fn enter(cover_fraction: f64, signed_u: &Lanes, points: &[Point], parent: &[Lanes], child: &mut [Lanes]) {
    for ((point, parent), child) in points.iter().zip(parent).zip(child) {
        *child = lanes!(|i| parent.0[i] * signed_u.0[i].mul_add(point.presence, cover_fraction));
    }
}

/// Returns the integral of a child's reach times the child's `a'(t)`. `points` and `parent` belong to its parent.
#[inline(always)]
fn integrate_reach(
    cover_fraction: f64,
    signed_u: &Lanes,
    points: &[Point],
    child_points: &[Point],
    parent: &[Lanes],
) -> Lanes {
    let mut integral = Lanes::ZERO;
    for ((point, child_point), parent) in points.iter().zip(child_points).zip(parent) {
        let (presence, cover_fraction) = (point.presence * child_point.slope, cover_fraction * child_point.slope);
        integral = lanes!(|i| parent.0[i].mul_add(signed_u.0[i].mul_add(presence, cover_fraction), integral.0[i]));
    }
    integral
}

/// Replaces a split's reach in `curve` by its mean, given the means of its `first` and `second` child.
/// Returns the integral of `reach * (first - second) * a'(t)`.
#[inline(always)]
fn leave(
    cover_fraction: f64,
    signed_u: &Lanes,
    points: &[Point],
    curve: &mut [Lanes],
    first: &[Lanes],
    second: impl Iterator<Item = Lanes>,
) -> Lanes {
    let mut integral = Lanes::ZERO;
    for (((point, value), first), second) in points.iter().zip(curve).zip(first).zip(second) {
        let gap = lanes!(|i| first.0[i] - second.0[i]);
        integral = lanes!(|i| (value.0[i] * point.slope).mul_add(gap.0[i], integral.0[i]));
        *value = lanes!(|i| signed_u.0[i].mul_add(point.presence, cover_fraction).mul_add(gap.0[i], second.0[i]));
    }
    integral
}

#[inline(always)]
fn add_product(sum: &mut Lanes, factor: &Lanes, integral: &Lanes) {
    *sum = lanes!(|i| factor.0[i].mul_add(integral.0[i], sum.0[i]));
}
