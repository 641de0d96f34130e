//! Writes a model as an ONNX graph, with an input of one column for each feature.

mod builder;
mod proto;
mod trees;

use gbm_base::data::FeatureType;
use gbm_base::{Result, error};
use gbm_model::model::{ModelData, ObjectiveKind};
use prost::Message;

use self::builder::{GraphBuilder, ML_DOMAIN};
use self::proto::{Attribute, DataType, Graph, Model, OperatorSet, Property, Tensor};
use self::trees::TreeWriter;
use super::checks::check_plain_features;

const IR_VERSION: i64 = 10;
/// Version 5 of the second domain is the first whose trees compute in doubles.
const OPERATOR_SETS: [(&str, i64); 2] = [("", 21), (ML_DOMAIN, 5)];

/// Returns an ONNX file. Its outputs are the predictions, or each label's probability, and then the raw scores.
pub fn to_onnx(data: &ModelData) -> Result<Vec<u8>> {
    check_plain_features(data, "onnx")?;
    let mut builder = GraphBuilder::default();
    let scores = raw_scores(data, &mut builder)?;
    let predictions = inverse_link(data, &mut builder, &scores);
    let name = if data.labels.is_empty() { "prediction" } else { "probabilities" };
    builder.output(name, &predictions, data.predictions_per_row());
    builder.output("raw_score", &scores, data.n_outputs());

    let labels = Property { key: "labels".into(), value: serde_json::json!(data.labels).to_string() };
    let model = Model {
        ir_version: IR_VERSION,
        producer_name: "gbm".into(),
        graph: Graph { name: "gbm".into(), ..builder.graph },
        opset_import: OPERATOR_SETS.map(|(domain, version)| OperatorSet { domain: domain.into(), version }).into(),
        metadata_props: Vec::from_iter((!data.labels.is_empty()).then_some(labels)),
    };
    Ok(model.encode_to_vec())
}

/// Adds the inputs, and returns the sum of the base scores, the trees, the offset and the logarithm of the exposure.
fn raw_scores(data: &ModelData, builder: &mut GraphBuilder) -> Result<String> {
    let mut inputs = Vec::new();
    // No split reads tags or maps, or the model would have been refused.
    for feature in data.features.iter().filter(|feature| !feature.feature_type.is_collection()) {
        let data_type = if feature.feature_type == FeatureType::Text { DataType::String } else { DataType::Double };
        inputs.push(builder.input(&feature.name, data_type)?);
    }
    let offset = data.needs_offset.then(|| builder.input("offset", DataType::Double)).transpose()?;
    let exposure = data.needs_exposure.then(|| builder.input("exposure", DataType::Double)).transpose()?;
    let first_input =
        inputs.first().ok_or_else(|| error!(Model, "the format 'onnx' needs a feature of numbers, times or text."))?;

    // ONNX has no trees of one leaf.
    let mut constants = data.base_scores.clone();
    for (index, tree) in data.trees.iter().enumerate().filter(|(_, tree)| tree.splits.is_empty()) {
        constants[index % data.n_outputs()] += tree.leaves[0].value;
    }
    let (constants, shape) = (builder.constant(Tensor::doubles(constants)), builder.apply("Shape", &[first_input]));
    let mut sum = builder.apply("Expand", &[&constants, &shape]);
    let log_exposure = exposure.map(|exposure| builder.apply("Log", &[&exposure]));
    for term in TreeWriter::write(data, builder)?.into_iter().chain(offset).chain(log_exposure) {
        sum = builder.apply("Add", &[&sum, &term]);
    }
    Ok(sum)
}

fn inverse_link(data: &ModelData, builder: &mut GraphBuilder, scores: &String) -> String {
    let is_binary = data.predictions_per_row() > data.n_outputs();
    match &data.objective {
        ObjectiveKind::Hinge if is_binary => {
            let zero = builder.number(0.0);
            let [first, second] = ["LessOrEqual", "Greater"].map(|test| builder.apply(test, &[scores, &zero]));
            let flags = builder.concat(&[&first, &second]);
            builder.cast_to_double(&flags)
        }
        ObjectiveKind::LogLoss if is_binary => {
            let negated = builder.apply("Neg", &[scores]);
            let log_odds = builder.concat(&[&negated, scores]);
            builder.apply("Sigmoid", &[&log_odds])
        }
        ObjectiveKind::LogLoss | ObjectiveKind::Hinge => builder.apply("Softmax", &[scores]),
        objective if objective.has_logit_link() => builder.apply("Sigmoid", &[scores]),
        objective if objective.is_exponential() => builder.apply("Exp", &[scores]),
        // Sorting keeps quantiles from crossing.
        _ if data.n_outputs() > 1 => {
            let count = builder.constant(Tensor::ints([data.n_outputs() as i64]));
            builder.apply_with("TopK", &[scores, &count], vec![Attribute::int("largest", 0)])
        }
        _ => scores.clone(),
    }
}
