//! Reads format version 1, whose body is one struct. The order of fields and variants is the format: never change it.

use serde::Deserialize;

use super::stored::{Calibration, Encoding, Feature, Summary, Tree, each};
use crate::Result;
use crate::model::{self, Parts};

#[derive(Deserialize)]
struct Body {
    features: Vec<Feature>,
    objective: Objective,
    labels: Vec<String>,
    needs_offset: bool,
    base: Vec<f64>,
    encodings: Vec<Encoding>,
    trees: Vec<Tree>,
    summary: Summary,
    calibration: Option<Calibration>,
}

#[derive(Deserialize)]
enum Objective {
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

pub(super) fn read(bytes: &[u8]) -> Result<Parts> {
    let body: Body = super::decode(bytes)?;
    let objective = match body.objective {
        Objective::SquaredError => model::Objective::SquaredError,
        Objective::AbsoluteError => model::Objective::AbsoluteError,
        Objective::Huber(delta) => model::Objective::Huber { delta },
        Objective::Quantile(levels) => model::Objective::Quantile { levels },
        Objective::Poisson => model::Objective::Poisson,
        Objective::Gamma => model::Objective::Gamma,
        Objective::Tweedie(power) => model::Objective::Tweedie { power },
        Objective::LogLoss => model::Objective::LogLoss,
        Objective::Hinge => model::Objective::Hinge,
        Objective::LambdaRank => model::Objective::LambdaRank,
        Objective::Custom(name) => model::Objective::Custom { name },
    };
    Ok(Parts {
        features: each(body.features),
        objective,
        labels: body.labels,
        needs_offset: body.needs_offset,
        base: body.base,
        encodings: each(body.encodings),
        trees: each(body.trees),
        forest: Default::default(),
        calibration: body.calibration.map(Into::into),
        record: body.summary.into(),
    })
}
