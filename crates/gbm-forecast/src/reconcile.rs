//! Makes the forecasts of series and of their subtotals add up.
//!
//! At each time, the forecasts form a tree. On the way up, a subtotal's own forecast is averaged with the sum of its
//! parts. On the way down, the parts share the difference, each in proportion to the variance of its error.

use std::collections::BTreeMap;

use crate::context::Context;
use crate::forecast::Prediction;
use crate::series::history::History;

/// The weight of a subtotal's own forecast, against the sum of its parts.
const OWN_WEIGHT: f64 = 0.5;

/// The forecast of one series at one time.
struct Node<'a> {
    id: u32,
    prediction: &'a mut Prediction,
    /// The lowest that the forecast may be.
    floor: f64,
    /// The forecast, as reconciled so far.
    value: f64,
    /// The indices of the nodes that this one adds up.
    parts: Vec<usize>,
}

/// Adjusts `predictions`, which has an entry for each step of each history. The histories are in order of their ids.
pub(crate) fn reconcile(context: &Context, histories: &[History], predictions: &mut [Vec<Prediction>]) {
    let mut nodes_by_step: BTreeMap<Option<i64>, Vec<Node>> = BTreeMap::new();
    for (history, predictions) in histories.iter().zip(predictions) {
        let (id, floor) = (history.series.id, history.floor());
        for (index, prediction) in history.future().zip(predictions) {
            let node = Node { id, floor, value: prediction.forecast, prediction, parts: Vec::new() };
            nodes_by_step.entry(context.panel.calendar.step(history.time(index))).or_default().push(node);
        }
    }
    nodes_by_step.into_values().for_each(|nodes| reconcile_tree(nodes, &context.request.parents));
}

/// Reconciles the forecasts of one time. A subtotal has a higher id than its parts, and so comes after them.
fn reconcile_tree(mut nodes: Vec<Node>, parents: &[Option<u32>]) {
    for index in 0..nodes.len() {
        let parent = parents[nodes[index].id as usize];
        if let Some(parent) = parent.and_then(|parent| nodes.binary_search_by_key(&parent, |node| node.id).ok()) {
            nodes[parent].parts.push(index);
        }
    }
    let subtotals: Vec<usize> = (0..nodes.len()).filter(|&index| !nodes[index].parts.is_empty()).collect();
    for &subtotal in &subtotals {
        nodes[subtotal].value =
            OWN_WEIGHT * nodes[subtotal].value + (1.0 - OWN_WEIGHT) * sum_of_parts(&nodes, subtotal);
    }
    subtotals.iter().rev().for_each(|&subtotal| share_difference(&mut nodes, subtotal));

    // Multiples of one power of two add up without rounding, in any order.
    let magnitude: f64 = nodes.iter().map(|node| node.value.abs()).sum();
    let quantum = libm::ldexp(1.0, libm::frexp(magnitude).1 - 52).max(f64::MIN_POSITIVE);
    nodes.iter_mut().for_each(|node| node.value = (node.value / quantum).round() * quantum);
    subtotals.iter().for_each(|&subtotal| nodes[subtotal].value = sum_of_parts(&nodes, subtotal));

    for Node { prediction, floor, value, .. } in nodes {
        let shift = value - prediction.forecast;
        // An interval that starts at the floor does so because values are often there.
        let lower = if prediction.lower == floor { floor } else { (prediction.lower + shift).max(floor) };
        *prediction =
            Prediction { forecast: value, lower: lower.min(value), upper: (prediction.upper + shift).max(value) };
    }
}

fn sum_of_parts(nodes: &[Node], subtotal: usize) -> f64 {
    nodes[subtotal].parts.iter().map(|&part| nodes[part].value).sum()
}

/// Moves the parts of a subtotal so that they add up to it. What a part cannot take without passing its floor goes to
/// the others.
fn share_difference(nodes: &mut [Node], subtotal: usize) {
    const MAX_ROUNDS: usize = 4;
    let variance = |node: &Node| (node.prediction.upper - node.prediction.lower).powi(2);
    let mut movable = nodes[subtotal].parts.clone();
    for _ in 0..MAX_ROUNDS {
        let difference = nodes[subtotal].value - sum_of_parts(nodes, subtotal);
        movable.retain(|&part| variance(&nodes[part]) > 0.0 && nodes[part].value > nodes[part].floor);
        let total_variance: f64 = movable.iter().map(|&part| variance(&nodes[part])).sum();
        for &part in &movable {
            let node = &mut nodes[part];
            node.value = (node.value + difference * (variance(node) / total_variance)).max(node.floor);
        }
    }
}
