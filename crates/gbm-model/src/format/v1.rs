//! Reads format version 1, whose body is one struct. The order of fields and variants is the format: never change it.

use gbm_base::Result;
use serde::Deserialize;

use super::stored::{Calibration, Encoding, Feature, Summary, Tree, each};
use crate::model;
use crate::model::ModelData;

#[derive(Deserialize)]
struct Body {
    features: Vec<Feature>,
    objective: ObjectiveKind,
    labels: Vec<String>,
    needs_offset: bool,
    base: Vec<f64>,
    encodings: Vec<Encoding>,
    trees: Vec<Tree>,
    summary: Summary,
    calibration: Option<Calibration>,
}

#[derive(Deserialize)]
enum ObjectiveKind {
    SquaredError,
    AbsoluteError,
    Huber(f64),
    Quantile(Vec<f64>),
    Poisson,
    Gamma,
    Tweedie(f64),
    LogLoss,
    Hinge,
    LambdaRank,
    Custom(String),
}

pub(super) fn read(bytes: &[u8]) -> Result<ModelData> {
    let body: Body = super::decode(bytes)?;
    let objective = match body.objective {
        ObjectiveKind::SquaredError => model::ObjectiveKind::SquaredError,
        ObjectiveKind::AbsoluteError => model::ObjectiveKind::AbsoluteError,
        ObjectiveKind::Huber(delta) => model::ObjectiveKind::Huber { delta },
        ObjectiveKind::Quantile(levels) => model::ObjectiveKind::Quantile { levels },
        ObjectiveKind::Poisson => model::ObjectiveKind::Poisson,
        ObjectiveKind::Gamma => model::ObjectiveKind::Gamma,
        ObjectiveKind::Tweedie(power) => model::ObjectiveKind::Tweedie { power },
        ObjectiveKind::LogLoss => model::ObjectiveKind::LogLoss,
        ObjectiveKind::Hinge => model::ObjectiveKind::Hinge,
        ObjectiveKind::LambdaRank => model::ObjectiveKind::LambdaRank,
        ObjectiveKind::Custom(name) => model::ObjectiveKind::Custom { name },
    };
    Ok(ModelData {
        baseline: None,
        features: each(body.features),
        objective,
        label_type: model::LabelType::spelled_by(&body.labels),
        is_inferred_classifier: false,
        labels: body.labels,
        needs_offset: body.needs_offset,
        needs_exposure: false,
        base: body.base,
        encodings: each(body.encodings),
        trees: each(body.trees),
        forest: Default::default(),
        calibration: body.calibration.map(Into::into),
        summary: body.summary.into(),
    })
}
