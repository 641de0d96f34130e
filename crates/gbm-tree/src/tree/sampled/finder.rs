//! Finds the splits of one tree on its sample.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::numeric::math::random_below;
use gbm_base::numeric::simd::dispatch;
use gbm_model::model::Decision;

use super::Thoroughness;
use super::columns::{SearchColumns, missing_byte};
use super::kernels::{ByteTest, LANES};
use super::node_rows::{NodeRows, RowStore};
use super::ranks::{CategoryRanks, category_decision};
use super::route::ByteSplit;
use super::search::{Candidates, NodeSearch, SearchedNode, best_lane, total};
use super::settle::ChosenSplit;
use crate::binning::FeatureBins;
use crate::loss::gradients::GradientSum;
use crate::tree::finder::SplitFinder;
use crate::tree::node::TreeNode;
use crate::tree::params::TreeParams;
use crate::tree::split::SplitParams;

/// If no sampled column gives a split, a node tries this many thresholds on every column.
const FALLBACK_THRESHOLDS: usize = 4;

#[derive(Default)]
pub(super) struct NodeSample {
    rows: NodeRows,
    sums: GradientSum,
    /// In depthwise growth, where the node's best split on each column is among the finder's candidates.
    candidates: Range<usize>,
}

type SampleNode = TreeNode<NodeSample>;

pub(super) struct SampleFinder<'a> {
    pub params: &'a TreeParams,
    pub column_bins: &'a [FeatureBins],
    pub ranks: &'a [Option<CategoryRanks>],
    pub thoroughness: Thoroughness,
    pub columns: &'a SearchColumns,
    pub candidates: &'a mut Vec<Candidates>,
    pub search: NodeSearch,
    pub store: RowStore<'a>,
    pub byte_splits: Vec<ByteSplit>,
    /// Working memory for each column's total gain over a level.
    pub level_gains: Vec<f64>,
}

/// Returns what the search needs to know about a node.
#[inline(always)]
fn searched_node<'a>(
    store: &'a RowStore,
    search: &NodeSearch,
    columns: &SearchColumns,
    node: &SampleNode,
) -> SearchedNode<'a> {
    SearchedNode {
        kernels: store.kernels,
        planes: store.planes(node.state.rows),
        sums: node.state.sums,
        bounds: node.bounds,
        leaf_score: search.split_params.leaf_score(node.state.sums, node.bounds),
        is_constrained: columns.has_monotone_columns,
    }
}

impl SampleFinder<'_> {
    /// Sets a node's best split.
    #[inline(always)]
    fn search_node(&mut self, node: &mut SampleNode) {
        let allowed_columns;
        let constraints = &self.params.constraints;
        let mut columns = self.columns;
        if !constraints.interactions.is_empty() {
            allowed_columns =
                columns.filter(|column| constraints.allows(&node.open_sets, self.column_bins[column].feature));
            columns = &allowed_columns;
        }
        let sampled = ((columns.count as f64 * self.params.feature_sample + 0.5) as usize).max(1).min(columns.count);
        let (searched, start) = (searched_node(&self.store, &self.search, columns, node), self.candidates.len());
        for (count, thresholds) in [(sampled, self.thoroughness.thresholds), (columns.count, FALLBACK_THRESHOLDS)] {
            let mut first = random_below(columns.count, node.seed);
            for done in (0..count).step_by(LANES) {
                let group = columns.group(first);
                self.candidates.push(self.search.try_random(&searched, &group, LANES.min(count - done), thresholds));
                first = if first + LANES < columns.count { first + LANES } else { first + LANES - columns.count };
            }
            let candidates = &self.candidates[start..];
            if let Some(index) = best_lane(candidates.iter().map(|group| &group.penalized_gains)) {
                node.best = Some(candidates[index / LANES].split(index % LANES, searched.sums));
                break;
            }
            self.candidates.truncate(start);
        }
        if !self.params.is_depthwise() {
            self.candidates.clear();
        }
        node.state.candidates = start..self.candidates.len();
    }

    fn search_nodes(&mut self, nodes: &mut [SampleNode]) {
        dispatch(
            #[inline(always)]
            |_| {
                for node in nodes.iter_mut().filter(|node| node.may_split) {
                    node.state.rows = self.store.pack_if_sparse(node.state.rows, node.state.sums.rows as usize);
                    self.search_node(node);
                }
            },
        );
    }
}

impl SplitFinder for SampleFinder<'_> {
    type NodeState = NodeSample;

    fn split_params(&self) -> &SplitParams {
        &self.search.split_params
    }

    fn search_root(&mut self, root: &mut SampleNode) -> Result<GradientSum> {
        let rows = self.store.root();
        let sums = if self.column_bins.is_empty() {
            GradientSum::default()
        } else {
            total(self.store.kernels, self.store.planes(rows))
        };
        root.state = NodeSample { rows, sums, candidates: 0..0 };
        root.may_split = sums.rows > 0.0;
        self.search_nodes(std::slice::from_mut(root));
        Ok(sums)
    }

    fn settle_split(&mut self, node: &mut SampleNode) -> Decision {
        let searched = searched_node(&self.store, &self.search, self.columns, node);
        let split = node.best.as_mut().expect("the node has a split");
        let (column, feature_bins) = (split.column, &self.column_bins[split.column]);
        let mut chosen = ChosenSplit {
            search: &self.search,
            node: searched,
            missing_byte: missing_byte(feature_bins),
            monotone_direction: self.params.constraints.monotone_directions[feature_bins.feature],
            split,
        };
        chosen.place_missing_values(feature_bins.has_missing);
        if self.thoroughness.refines {
            chosen.refine(self.thoroughness.thresholds);
        }
        let (decision, last_left_byte) = match feature_bins.edges {
            Some(_) => {
                let (first, last) = if self.thoroughness.refines {
                    chosen.gap()
                } else {
                    (chosen.last_left_byte(), chosen.last_left_byte())
                };
                let (decision, bin) = feature_bins.threshold_decision(first.into(), last.into());
                (decision, bin as u8)
            }
            None => {
                let (ranks, rank) = (self.ranks[column].as_ref(), chosen.last_left_byte());
                (category_decision(feature_bins, ranks, rank, chosen.split.missing_left), rank)
            }
        };
        let test = ByteTest::new(last_left_byte, chosen.split.missing_left, chosen.missing_byte);
        self.byte_splits.push(ByteSplit { leaf: node.partition_leaf as u8, column: column as u32, test });
        decision
    }

    fn divide_rows(&mut self, parent: &mut SampleNode, children: &mut [SampleNode]) {
        if children.iter().any(|child| child.may_split) {
            let ByteSplit { column, test, .. } = *self.byte_splits.last().expect("the split is settled");
            let sides = parent.best.as_ref().expect("the node has a split").sides;
            let rows = self.store.divide(parent.state.rows, column as usize, test);
            for ((child, rows), sums) in children.iter_mut().zip(rows).zip(sides) {
                (child.state.rows, child.state.sums) = (rows, sums);
            }
        }
    }

    fn search_children(&mut self, children: &mut [SampleNode]) -> Result<()> {
        self.search_nodes(children);
        Ok(())
    }

    /// Has the level's nodes split on the column with the highest total gain, so that noise in one small node seldom
    /// chooses it. Each node has its own threshold. A node that gains nothing on that column keeps its best split.
    fn share_column(&mut self, nodes: &mut [SampleNode], level: &[usize]) {
        if level.len() > 1 {
            self.level_gains.clear();
            self.level_gains.resize(self.column_bins.len().next_multiple_of(LANES), 0.0);
            for group in level.iter().flat_map(|&node| &self.candidates[nodes[node].state.candidates.clone()]) {
                for (&column, gain) in group.columns.iter().zip(group.penalized_gains) {
                    self.level_gains[column as usize] += gain;
                }
            }
            let shared_column = best_lane(self.level_gains.as_chunks().0.iter()).unwrap_or(0) as u32;
            for &node in level {
                let TreeNode { state, best, .. } = &mut nodes[node];
                let shared_split = |group: &Candidates| {
                    let lane = group.columns.iter().position(|&column| column == shared_column)?;
                    (group.penalized_gains[lane] > 0.0).then(|| group.split(lane, state.sums))
                };
                if let Some(split) = self.candidates[state.candidates.clone()].iter().find_map(shared_split) {
                    *best = Some(split);
                }
            }
        }
        self.candidates.clear();
    }
}
