//! The sections for prediction intervals that have a shape, and perhaps a scale model and regions.
//!
//! The order of fields is the format: never change it.

use serde::{Deserialize, Serialize};

use super::stored::{Calibration, Feature, Tree, convert_all};
use crate::model;
use crate::model::{IntervalShape, ModelData, ObjectiveKind};

#[derive(Serialize, Deserialize)]
pub(super) struct Intervals {
    calibration: Calibration,
    side_factors: [f64; 2],
    range: [f64; 2],
    power: f64,
    floor: f64,
    scale_model: Option<ScaleModel>,
}

/// A scale model always has the gamma objective and one output, so only these parts are stored.
#[derive(Serialize, Deserialize)]
struct ScaleModel {
    features: Vec<Feature>,
    base_score: f64,
    trees: Vec<Tree>,
}

impl Intervals {
    /// Returns the section, or `None` if all intervals have the same width.
    pub fn from_calibration(calibration: &model::Calibration) -> Option<Self> {
        let IntervalShape { side_factors, range, power, floor } = calibration.shape?;
        let scale_model = calibration.scale_model.as_ref().map(|data| ScaleModel {
            features: convert_all(&data.features),
            base_score: data.base_scores[0],
            trees: convert_all(&data.trees),
        });
        Some(Self { calibration: calibration.into(), side_factors, range, power, floor, scale_model })
    }
}

impl From<Intervals> for model::Calibration {
    fn from(Intervals { calibration, side_factors, range, power, floor, scale_model }: Intervals) -> Self {
        let scale_model = scale_model.map(|ScaleModel { features, base_score, trees }| {
            let constant = ModelData::constant(ObjectiveKind::Gamma, base_score);
            Box::new(ModelData { features: convert_all(features), trees: convert_all(trees), ..constant })
        });
        let shape = IntervalShape { side_factors, range, power, floor };
        Self { shape: Some(shape), scale_model, ..calibration.into() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Regions {
    tree: Tree,
    intervals: Vec<Intervals>,
}

impl From<&model::Regions> for Regions {
    fn from(model::Regions { tree, calibrations }: &model::Regions) -> Self {
        Self { tree: tree.into(), intervals: calibrations.iter().filter_map(Intervals::from_calibration).collect() }
    }
}

impl From<Regions> for model::Regions {
    fn from(Regions { tree, intervals }: Regions) -> Self {
        Self { tree: tree.into(), calibrations: convert_all(intervals) }
    }
}
