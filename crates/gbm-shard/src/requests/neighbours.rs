//! Requests that find rows that are nearly the same, and that make groups of the rows of each entity.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::simd::{dispatch, flags_to_mask};
use gbm_base::numeric::{Merge, tasks};
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::request::Request;
use crate::requests::residuals::{Residual, Residuals};
use crate::state::distance::{BLOCK_ROWS, Distance};
use crate::state::local_shard::LocalShard;
use crate::state::table::Table;

/// Asks for the `count` nearest rows to each of some points.
///
/// Rows at the same distance are ordered by their keys. So an empty point, which is at no distance from any row, finds
/// a random sample.
#[derive(Serialize, Deserialize)]
pub struct FindNeighbours<'a> {
    pub distance: Cow<'a, Distance>,
    pub points: Cow<'a, [Vec<u8>]>,
    pub count: usize,
    /// Of each batch of this many copies of a row, only the first can be found.
    pub copies_together: u32,
    /// Without these, each neighbour's residual is 0.
    pub residuals: Option<Residuals>,
}

/// The rows that are nearest to one point, with the nearest first.
#[derive(Serialize, Deserialize)]
pub struct Neighbours {
    count: usize,
    pub rows: Vec<Neighbour>,
}

#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour {
    pub distance: u16,
    pub key: u64,
    pub point: Vec<u8>,
    pub residual: Residual,
}

impl Merge for Neighbours {
    fn merge(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.rows.sort_unstable();
        self.rows.truncate(self.count);
    }
}

impl Request for FindNeighbours<'_> {
    type Answer = Vec<Neighbours>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        const POINTS_PER_TASK: usize = 16;
        let table = &*shard.table()?;
        let operations = table.metadata.len() * self.points.len();
        let search = |points| self.search(shard, table, points);
        let by_task = tasks::map(self.points.chunks(POINTS_PER_TASK), operations, search);
        let nearest = by_task.into_iter().collect::<Result<Vec<_>>>()?.concat();

        let describe = |residual_of: &dyn Fn(usize) -> Option<Residual>| {
            let to_neighbour = |candidate: &Candidate| {
                let (distance, row) = (candidate.distance(), candidate.row());
                let (point, residual) = (self.distance.point_of(table, row), residual_of(row).unwrap_or_default());
                Neighbour { distance, key: table.key(row), point, residual }
            };
            let to_neighbours =
                |rows: &Vec<Candidate>| Neighbours { count: self.count, rows: rows.iter().map(to_neighbour).collect() };
            nearest.iter().map(to_neighbours).collect()
        };
        match &self.residuals {
            None => Ok(describe(&|_| None)),
            Some(residuals) => {
                residuals.read(shard, |run, residual_of| describe(&|row| run.sets.train.index_of(row).map(residual_of)))
            }
        }
    }
}

/// A row's distance, its key and its position, from the top bit down. So candidates sort as one number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate(u128);

impl Candidate {
    #[inline(always)]
    fn new(distance: u16, key: u64, row: usize) -> Self {
        Self(u128::from(distance) << 96 | u128::from(key) << 32 | row as u128)
    }

    fn distance(self) -> u16 {
        (self.0 >> 96) as u16
    }

    fn row(self) -> usize {
        self.0 as u32 as usize
    }
}

impl FindNeighbours<'_> {
    /// Returns the nearest rows to each of `points`, in order.
    fn search(&self, shard: &LocalShard, table: &Table, points: &[Vec<u8>]) -> Result<Vec<Vec<Candidate>>> {
        let (mut nearest, mut distances) = (vec![Vec::new(); points.len()], Vec::new());
        // A row can be among the nearest to a point only if it is not above this.
        let mut limits = vec![Candidate(u128::MAX); points.len()];
        for rows in tasks::ranges(table.metadata.len(), BLOCK_ROWS) {
            shard.check_cancelled()?;
            let is_copy = |row: usize| table.follows_a_copy(row, self.copies_together);
            let copy_distances: Vec<u16> = rows.clone().map(|row| if is_copy(row) { u16::MAX } else { 0 }).collect();
            for ((point, candidates), limit) in points.iter().zip(&mut nearest).zip(&mut limits) {
                self.distance.measure(point, table, rows.clone(), &mut distances);
                dispatch(
                    #[inline(always)]
                    |_| {
                        distances.iter_mut().zip(&copy_distances).for_each(|(distance, copy)| *distance |= copy);
                        if rows.start == 0 {
                            *limit = Candidate::new(nth_smallest(&distances, self.count), u64::MAX, u32::MAX as usize);
                        }
                        for_each_within(&distances, limit.distance(), |index| {
                            let row = rows.start + index;
                            let candidate = Candidate::new(distances[index], table.key(row), row);
                            if candidate <= *limit && copy_distances[index] == 0 {
                                candidates.push(candidate);
                            }
                        });
                    },
                );
                if candidates.len() > self.count {
                    *limit = *candidates.select_nth_unstable(self.count - 1).1;
                    candidates.truncate(self.count);
                }
            }
        }
        nearest.iter_mut().for_each(|candidates| candidates.sort_unstable());
        Ok(nearest)
    }
}

/// Returns the least number that `count` of the distances are within, or `u16::MAX` if there are too few of them.
/// It finds one bit in each pass, and every pass is vectorised.
#[inline(always)]
fn nth_smallest(distances: &[u16], count: usize) -> u16 {
    let mut found = 0;
    for bit in (0..u16::BITS).rev() {
        let guess = found | 1 << bit;
        let below = distances.iter().fold(0_u16, |below, &distance| below.wrapping_add((distance < guess).into()));
        found = if usize::from(below) < count { guess } else { found };
    }
    found
}

/// Calls `visit` with the index of each distance that is at most `limit`. Few are, so 64 are compared at once.
#[inline(always)]
fn for_each_within(distances: &[u16], limit: u16, mut visit: impl FnMut(usize)) {
    for (first, run) in (0..).step_by(64).zip(distances.chunks(64)) {
        let mut is_within = [0_u8; 64];
        is_within.iter_mut().zip(run).for_each(|(is_within, &distance)| *is_within = (distance <= limit).into());
        let mut mask = flags_to_mask(&is_within);
        while mask != 0 {
            visit(first + mask.trailing_zeros() as usize);
            mask &= mask - 1;
        }
    }
}

/// Gives each row a group, in a table that has no option `group`. It can be sent only once.
#[derive(Serialize, Deserialize)]
pub enum AssignGroups {
    /// A row's group is its bin in a column.
    ByBin { column: usize },
    /// A row's group is its category in a target-encoded feature. The missing values are one more group.
    ByCategory { feature: usize, categories: usize },
    /// A row has the group of the nearest of some points.
    ByNearestPoint { distance: Distance, points: Vec<Vec<u8>>, groups: Vec<u32> },
}

impl Request for AssignGroups {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let table = &*shard.table()?;
        let n_rows = table.metadata.len();
        // The memory stays reserved for as long as the shard has the table.
        let reservation = Reservation::reserve(shard.monitor, n_rows * size_of::<u32>(), Purpose::Rows)?;
        let groups = match self {
            &Self::ByBin { column } => tasks::collect(n_rows, |row| table.columns[column].get(row) as u32),
            &Self::ByCategory { feature, categories } => {
                tasks::collect(n_rows, |row| table.category_codes[feature][row].min(categories as u32))
            }
            Self::ByNearestPoint { distance, points, groups } => {
                let assign_block = |rows: std::ops::Range<usize>| {
                    shard.check_cancelled()?;
                    // The high half of each number is the distance, and the low half is the index of the point.
                    let (mut nearest, mut distances) = (vec![u32::MAX; rows.len()], Vec::new());
                    for (point, index) in points.iter().zip(0..) {
                        distance.measure(point, table, rows.clone(), &mut distances);
                        for (nearest, &distance) in nearest.iter_mut().zip(&distances) {
                            *nearest = (*nearest).min(u32::from(distance) << 16 | index);
                        }
                    }
                    Ok(nearest.into_iter().map(|nearest| groups[nearest as u16 as usize]).collect::<Vec<_>>())
                };
                let blocks = tasks::map(tasks::ranges(n_rows, BLOCK_ROWS), n_rows * points.len(), assign_block);
                blocks.into_iter().collect::<Result<Vec<_>>>()?.concat()
            }
        };
        table.found_groups.set((groups, reservation)).map_err(|_| out_of_order())
    }
}
