//! The section on intervals that follow the row. The order of fields is the format: never change it.

use serde::{Deserialize, Serialize};

use super::stored::{Calibration, Feature, Tree, each};
use crate::model;
use crate::model::{IntervalShape, ModelData, ObjectiveKind};

#[derive(Serialize, Deserialize)]
pub(super) struct Intervals {
    calibration: Calibration,
    sides: [f64; 2],
    range: [f64; 2],
    power: f64,
    floor: f64,

    scale: Option<Scale>,
}

#[derive(Serialize, Deserialize)]
struct Scale {
    features: Vec<Feature>,
    base: f64,
    trees: Vec<Tree>,
}

impl Intervals {
    /// `None` for intervals of one width.
    pub fn of(calibration: &model::Calibration) -> Option<Self> {
        let IntervalShape { sides, range, power, floor } = calibration.shape?;
        let scale = calibration.scale.as_ref();
        let scale =
            scale.map(|own| Scale { features: each(&own.features), base: own.base[0], trees: each(&own.trees) });
        Some(Self { calibration: calibration.into(), sides, range, power, floor, scale })
    }
}

impl From<Intervals> for model::Calibration {
    fn from(Intervals { calibration, sides, range, power, floor, scale }: Intervals) -> Self {
        let scale = scale.map(|Scale { features, base, trees }| {
            let constant = ModelData::constant(ObjectiveKind::Gamma, base);
            Box::new(ModelData { features: each(features), trees: each(trees), ..constant })
        });
        Self { shape: Some(IntervalShape { sides, range, power, floor }), scale, ..calibration.into() }
    }
}
