//! Reads format version 1, whose body is one struct. The order of fields and variants is the format: never change it.

use gbm_base::Result;
use serde::Deserialize;

use super::codec::decode;
use super::stored::{Calibration, Encoding, Feature, Summary, Tree, convert_all};
use crate::model;
use crate::model::ModelData;

#[derive(Deserialize)]
struct Body {
    features: Vec<Feature>,
    objective: ObjectiveKind,
    labels: Vec<String>,
    needs_offset: bool,
    base_scores: Vec<f64>,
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
    let body: Body = decode(bytes)?;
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
        baseline_hazard: None,
        features: convert_all(body.features),
        objective,
        label_type: model::LabelType::infer(&body.labels),
        is_inferred_classifier: false,
        labels: body.labels,
        needs_offset: body.needs_offset,
        needs_exposure: false,
        base_scores: body.base_scores,
        encodings: convert_all(body.encodings),
        trees: convert_all(body.trees),
        forest: Default::default(),
        calibration: body.calibration.map(Into::into),
        blends: Vec::new(),
        regions: None,
        summary: body.summary.into(),
    })
}
