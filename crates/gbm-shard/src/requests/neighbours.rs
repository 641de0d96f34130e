//! Requests that find rows that are nearly the same, and that make groups of the rows of each entity.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::memory::{Purpose, Reservation};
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
            let to_neighbour = |&Candidate { distance, key, row }: &Candidate| {
                let (point, residual) = (self.distance.point_of(table, row), residual_of(row).unwrap_or_default());
                Neighbour { distance, key, point, residual }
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    distance: u16,
    key: u64,
    row: usize,
}

impl FindNeighbours<'_> {
    /// Returns the nearest rows to each of `points`, in order.
    fn search(&self, shard: &LocalShard, table: &Table, points: &[Vec<u8>]) -> Result<Vec<Vec<Candidate>>> {
        /// Few rows are near a point, so they are looked for in runs of this many, which compare as one vector.
        const RUN_ROWS: usize = 32;
        let (mut nearest, mut distances) = (vec![Vec::new(); points.len()], Vec::new());
        // A row can be among the nearest to a point only if its distance and key are not above these.
        let mut limits = vec![(u16::MAX, u64::MAX); points.len()];
        for rows in tasks::ranges(table.metadata.len(), BLOCK_ROWS) {
            shard.check_cancelled()?;
            for ((point, candidates), limit) in points.iter().zip(&mut nearest).zip(&mut limits) {
                self.distance.measure(point, table, rows.clone(), &mut distances);
                for (first_row, run) in rows.clone().step_by(RUN_ROWS).zip(distances.chunks(RUN_ROWS)) {
                    if run.iter().fold(u16::MAX, |min, &distance| min.min(distance)) > limit.0 {
                        continue;
                    }
                    for (row, &distance) in (first_row..).zip(run) {
                        if distance <= limit.0
                            && (distance, table.key(row)) <= *limit
                            && !table.follows_a_copy(row, self.copies_together)
                        {
                            candidates.push(Candidate { distance, key: table.key(row), row });
                        }
                    }
                    if candidates.len() >= 3 * self.count {
                        let (_, last, _) = candidates.select_nth_unstable(self.count - 1);
                        *limit = (last.distance, last.key);
                        candidates.truncate(self.count);
                    }
                }
            }
        }
        for candidates in &mut nearest {
            candidates.sort_unstable();
            candidates.truncate(self.count);
        }
        Ok(nearest)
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
