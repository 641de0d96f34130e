//! Links a sample of rows into clusters. Every row of the table then gets the cluster of the nearest sampled row.

use gbm_shard::Distance;
use gbm_shard::requests::neighbours::AssignGroups;

/// Rows are assigned to the nearest of a sample of rows. That takes a step for each row, column and sampled row.
const MAX_ASSIGNMENT_STEPS: usize = 8_000_000_000;
const SAMPLED_CENTRES: std::ops::RangeInclusive<usize> = 256..=2_048;
/// Sampled rows are linked if they are within this multiple of the usual distance to a near neighbour.
const LINK_FACTOR: f64 = 2.5;
/// A cluster has at most one part in this many of the sampled rows.
const MIN_PARTS_OF_TABLE: usize = 15;

/// Returns how many rows to sample from a table of `rows` rows.
pub(super) fn sample_size(rows: usize, distance: &Distance) -> usize {
    (MAX_ASSIGNMENT_STEPS / (rows * distance.terms.len())).clamp(*SAMPLED_CENTRES.start(), *SAMPLED_CENTRES.end())
}

/// Links the sampled `points`. `near_distance` is the usual distance between two rows of one entity.
pub(super) fn link(points: Vec<Vec<u8>>, distance: Distance, near_distance: f64) -> AssignGroups {
    let mut links = Vec::new();
    for (second, second_point) in points.iter().enumerate() {
        for (first, first_point) in points[..second].iter().enumerate() {
            let length = distance.between(first_point, second_point);
            if f64::from(length) <= LINK_FACTOR * near_distance {
                links.push((length, first, second));
            }
        }
    }
    links.sort_unstable();

    let groups = link_points(points.len(), &links, points.len() / MIN_PARTS_OF_TABLE);
    AssignGroups::ByNearestPoint { distance, points, groups }
}

/// Makes each of `links` in turn, unless it would give a cluster of more than `max_size` points.
/// Returns each point's cluster, which is numbered by one of its points.
fn link_points(n_points: usize, links: &[(u16, usize, usize)], max_size: usize) -> Vec<u32> {
    let (mut clusters, mut sizes): (Vec<u32>, _) = ((0..n_points as u32).collect(), vec![1; n_points]);
    for &(_, first, second) in links {
        let (kept, joined) = (clusters[first], clusters[second]);
        let size = sizes[kept as usize] + sizes[joined as usize];
        if kept != joined && size <= max_size {
            clusters.iter_mut().filter(|cluster| **cluster == joined).for_each(|cluster| *cluster = kept);
            sizes[kept as usize] = size;
        }
    }
    clusters
}
