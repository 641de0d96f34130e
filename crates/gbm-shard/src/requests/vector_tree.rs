//! The requests for a tree with vector leaves, in the order in which they are sent. Between the first two, the tree is
//! grown as any sampled tree is, on the [`PROJECTION`](crate::PROJECTION).

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::memory::Purpose;
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_tree::loss::Projection;
use gbm_tree::loss::gradients::{GradientStats, GradientSum, PackedGradient};
use gbm_tree::tree::sampled::{ByteSplit, add_leaf_values, sum_by_leaf};
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::requests::sampled_tree::{RouteRows, route_other_sets};
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::{RunId, TreeId};

/// Projects the training rows' gradients, and asks for the statistics of the projected gradients and hessians.
#[derive(Serialize, Deserialize)]
pub struct ProjectGradients<'a> {
    pub run: RunId,
    pub projection: Cow<'a, Projection>,
}

impl Request for ProjectGradients<'_> {
    type Answer = Vec<GradientStats>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let run = shard.run(self.run)?;
        let projected = &mut lock(&run.projection).gradients;
        if projected.packed.is_empty() {
            lock(&run.reservation).grow(run.sets.train.n_rows * size_of::<PackedGradient>(), Purpose::Rows)?;
        }
        let outputs: Vec<_> = run.outputs.iter().map(lock).collect();
        let gradients: Vec<_> = outputs.iter().map(|output| &output.gradients.packed[..]).collect();
        Ok(self.projection.apply(&gradients, projected))
    }
}

/// Sends all the training rows down a tree's splits, and asks for each output's sums in each leaf.
#[derive(Serialize, Deserialize)]
pub struct SumEachOutput<'a>(pub RouteRows<'a>);

impl Request for SumEachOutput<'_> {
    type Answer = Vec<Vec<GradientSum<i64>>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.with_tree(self.0.tree, |run, slot, projection| {
            let leaf_count = self.0.route(run, slot, projection)?;
            let leaves = &slot.row_leaves.train;
            Ok(tasks::map(&run.outputs, leaves.len() * run.outputs.len(), |output| {
                sum_by_leaf(leaves, leaf_count, &lock(output).gradients.packed)
            }))
        })
    }
}

/// Adds the leaf values of the tree that [`SumEachOutput`] had to the raw scores of every set.
#[derive(Serialize, Deserialize)]
pub struct AddVectorTree<'a> {
    pub tree: TreeId,
    pub splits: Cow<'a, [ByteSplit]>,
    /// For each output, the value of each leaf.
    pub values: Vec<Vec<f64>>,
}

impl Request for AddVectorTree<'_> {
    type Answer = ();
    const CAN_BE_DEFERRED: bool = true;

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        shard.with_tree(self.tree, |run, slot, projection| {
            route_other_sets(run, slot, projection, &self.splits)?;
            for role in Role::ALL {
                let leaves = &slot.row_leaves[role];
                let work = run.outputs.iter().zip(&self.values);
                tasks::for_each(work, leaves.len() * run.outputs.len(), |(output, values)| {
                    add_leaf_values(leaves, values, &mut lock(output).scores[role]);
                });
            }
            Ok(())
        })
    }
}
