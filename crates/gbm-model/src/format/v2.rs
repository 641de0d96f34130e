//! Reads and writes format version 2, whose body is a list of tagged sections.
//!
//! The content of a tag never changes, so new content needs a new tag. Mark the new section as required if a release
//! that skipped it would give wrong results. To add a section, add its tag to `KNOWN_TAGS`, to `write` and to `read`.

use gbm_base::error::shorten;
use gbm_base::{Result, ensure, error};
use serde::{Deserialize, Serialize};

use super::codec::{decode, encode};
use super::compact_trees::CompactTrees;
use super::distributions::Distribution;
use super::hybrid::Hybrid;
use super::intervals::{Intervals, Regions};
use super::maps::Maps;
use super::stored::{Calibration, Encoding, Feature, Summary, Tree, convert_all};
use super::token_sets::TokenSets;
use crate::formula::{Formula, Link};
use crate::model::{BaselineHazard, Forest, LabelType, ModelData, ObjectiveKind};

const FEATURES: &str = "features";
const OUTPUTS: &str = "outputs";
/// This is read, but no longer written. `COMPACT_TREES` takes its place.
const TREES: &str = "trees";
const COMPACT_TREES: &str = "compact_trees";
const FOREST: &str = "forest";
const ALL_SEEN: &str = "all_seen";
const SUMMARY: &str = "summary";
const CALIBRATION: &str = "calibration";
const INTERVALS: &str = "intervals";
const TOKEN_SETS: &str = "bags";
const EXPOSURE: &str = "exposure";
const FORMULA: &str = "formula";
const BASELINE: &str = "baseline";
const DISTRIBUTIONS: &str = "distributions";
const TEXT_LABELS: &str = "text_labels";
const INFERRED_CLASSIFIER: &str = "inferred_classifier";
const REGIONS: &str = "regions";
const TARGET: &str = "target";
const HOLDOUT: &str = "holdout";
const HYBRID: &str = "hybrid";
const MAPS: &str = "maps";

const KNOWN_TAGS: &[&str] = &[
    FEATURES,
    OUTPUTS,
    TREES,
    COMPACT_TREES,
    FOREST,
    ALL_SEEN,
    SUMMARY,
    CALIBRATION,
    INTERVALS,
    TOKEN_SETS,
    EXPOSURE,
    FORMULA,
    BASELINE,
    DISTRIBUTIONS,
    TEXT_LABELS,
    INFERRED_CLASSIFIER,
    REGIONS,
    TARGET,
    HOLDOUT,
    HYBRID,
    MAPS,
];

const UPGRADE: &str = "Upgrade to the release that wrote it.";

#[derive(Serialize, Deserialize)]
struct Section<'a> {
    tag: &'a str,
    /// Whether a release that does not know the tag must refuse the model.
    required: bool,
    content: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct Outputs {
    objective: String,
    /// Whether `objective` is the name of a custom `Loss`, which may be any text.
    is_custom: bool,
    parameters: Vec<f64>,
    labels: Vec<String>,
    needs_offset: bool,
    base_scores: Vec<f64>,
}

pub(super) fn write(data: &ModelData) -> Vec<u8> {
    let outputs = Outputs {
        objective: data.objective.name().into(),
        is_custom: matches!(data.objective, ObjectiveKind::Custom { .. }),
        parameters: data.objective.parameters().into(),
        labels: data.labels.clone(),
        needs_offset: data.needs_offset,
        base_scores: data.base_scores.clone(),
    };
    let features: Vec<Feature> = convert_all(&data.features);
    let forest = (data.forest != Forest::default()).then_some((&data.forest.round_ends, data.forest.averaged_rounds));
    let all_seen: Vec<u32> =
        (0..).zip(&data.features).filter(|(_, feature)| feature.lists_all_seen).map(|(index, _)| index).collect();
    let intervals = data.calibration.as_ref().and_then(Intervals::from_calibration);
    // The section for intervals includes the calibration.
    let calibration = data.calibration.as_ref().filter(|_| intervals.is_none()).map(Calibration::from);
    let formula = data.objective.formula().map(|formula| (&formula.text, formula.link.name()));
    let distributions: Vec<Distribution> = convert_all(&data.summary.distributions);
    // Only text labels can have a type that differs from the one that they look like.
    let has_text_labels = data.label_type != LabelType::infer(&data.labels);

    // A section whose content is `None` is left out. A flag is an empty section that is present or absent.
    let required = |tag, content: Option<Vec<u8>>| (tag, true, content);
    let skippable = |tag, content: Option<Vec<u8>>| (tag, false, content);
    let flag = |is_set: bool| is_set.then(Vec::new);
    let contents = [
        required(FEATURES, Some(encode(&features))),
        required(OUTPUTS, Some(encode(&outputs))),
        required(COMPACT_TREES, Some(encode(&CompactTrees::from_model(data)))),
        required(FOREST, forest.as_ref().map(encode)),
        skippable(ALL_SEEN, (!all_seen.is_empty()).then(|| encode(&all_seen))),
        required(SUMMARY, Some(encode(&Summary::from(&data.summary)))),
        skippable(CALIBRATION, calibration.as_ref().map(encode)),
        skippable(INTERVALS, intervals.as_ref().map(encode)),
        required(TOKEN_SETS, TokenSets::from_model(data).as_ref().map(encode)),
        required(EXPOSURE, flag(data.needs_exposure)),
        required(FORMULA, formula.as_ref().map(encode)),
        required(BASELINE, data.baseline_hazard.as_ref().map(|hazard| encode(&hazard.steps))),
        skippable(DISTRIBUTIONS, (!distributions.is_empty()).then(|| encode(&distributions))),
        skippable(TEXT_LABELS, flag(has_text_labels)),
        skippable(INFERRED_CLASSIFIER, flag(data.is_inferred_classifier)),
        skippable(REGIONS, data.regions.as_ref().map(|regions| encode(&Regions::from(regions)))),
        skippable(TARGET, data.summary.target.as_ref().map(encode)),
        skippable(HOLDOUT, data.summary.holdout.as_ref().map(encode)),
        required(HYBRID, Hybrid::from_model(data).as_ref().map(encode)),
        required(MAPS, Maps::from_model(data).as_ref().map(encode)),
    ];
    let sections = contents
        .iter()
        .filter_map(|(tag, required, content)| Some(Section { tag, required: *required, content: content.as_ref()? }));
    encode(&sections.collect::<Vec<_>>())
}

pub(super) fn read(bytes: &[u8]) -> Result<ModelData> {
    let sections = Sections(decode(bytes)?);
    sections.check_required_are_known()?;

    let outputs: Outputs = sections.require(OUTPUTS)?;
    let objective = read_objective(&sections, &outputs)?;
    let (encodings, trees) = match sections.get::<(Vec<Encoding>, Vec<Tree>)>(TREES)? {
        Some((encodings, trees)) => (convert_all(encodings), convert_all(trees)),
        None => sections.require::<CompactTrees>(COMPACT_TREES)?.into_model()?,
    };
    let mut data = ModelData {
        features: convert_all(sections.require::<Vec<Feature>>(FEATURES)?),
        objective,
        label_type: if sections.flag(TEXT_LABELS)? { LabelType::Text } else { LabelType::infer(&outputs.labels) },
        is_inferred_classifier: sections.flag(INFERRED_CLASSIFIER)?,
        labels: outputs.labels,
        needs_offset: outputs.needs_offset,
        needs_exposure: sections.flag(EXPOSURE)?,
        base_scores: outputs.base_scores,
        encodings,
        trees,
        forest: match sections.get(FOREST)? {
            Some((round_ends, averaged_rounds)) => Forest { round_ends, averaged_rounds },
            None => Forest::default(),
        },
        blends: Vec::new(),
        calibration: {
            let with_shape = sections.get::<Intervals>(INTERVALS)?.map(Into::into);
            let without_shape = sections.get::<Calibration>(CALIBRATION)?.map(Into::into);
            with_shape.or(without_shape)
        },
        regions: sections.get::<Regions>(REGIONS)?.map(Into::into),
        baseline_hazard: sections.get(BASELINE)?.map(|steps| BaselineHazard { steps }),
        summary: sections.require::<Summary>(SUMMARY)?.into(),
    };
    (data.summary.target, data.summary.holdout) = (sections.get(TARGET)?, sections.get(HOLDOUT)?);
    data.summary.distributions = convert_all(sections.get::<Vec<Distribution>>(DISTRIBUTIONS)?.unwrap_or_default());
    for index in sections.get::<Vec<u32>>(ALL_SEEN)?.unwrap_or_default() {
        let feature = data.features.get_mut(index as usize);
        feature.ok_or_else(|| error!(Model, "the model is damaged: it has no feature {index}"))?.lists_all_seen = true;
    }
    if let Some(token_sets) = sections.get::<TokenSets>(TOKEN_SETS)? {
        token_sets.apply(&mut data)?;
    }
    if let Some(maps) = sections.get::<Maps>(MAPS)? {
        maps.apply(&mut data)?;
    }
    if let Some(hybrid) = sections.get::<Hybrid>(HYBRID)? {
        hybrid.apply(&mut data)?;
    }
    Ok(data)
}

fn read_objective(sections: &Sections, outputs: &Outputs) -> Result<ObjectiveKind> {
    if let Some((text, link)) = sections.get::<(&str, &str)>(FORMULA)? {
        let link = Link::from_name(link)
            .ok_or_else(|| error!(Model, "this release does not know the model's link. {UPGRADE}"))?;
        let unreadable = |cause| error!(Model, "this release cannot read the model's loss: {cause} {UPGRADE}");
        return Formula::compile(text, link).map(ObjectiveKind::Formula).map_err(unreadable);
    }
    if outputs.is_custom {
        return Ok(ObjectiveKind::Custom { name: outputs.objective.clone() });
    }
    ObjectiveKind::from_name(&outputs.objective, &outputs.parameters).ok_or_else(|| {
        let name = shorten(&outputs.objective);
        error!(Model, "this release does not know the model's objective, '{name}'. {UPGRADE}")
    })
}

/// The sections of a body, whose contents have not been decoded.
struct Sections<'a>(Vec<Section<'a>>);

impl<'a> Sections<'a> {
    fn check_required_are_known(&self) -> Result<()> {
        match self.0.iter().find(|section| section.required && !KNOWN_TAGS.contains(&section.tag)) {
            Some(unknown) => {
                let tag = shorten(unknown.tag);
                Err(error!(Model, "the model needs its section '{tag}', which this release does not know. {UPGRADE}"))
            }
            None => Ok(()),
        }
    }

    /// Decodes the section with this tag. Returns `None` if the model does not have it.
    fn get<T: Deserialize<'a>>(&self, tag: &str) -> Result<Option<T>> {
        let mut matching = self.0.iter().filter(|section| section.tag == tag);
        let section = matching.next();
        ensure!(matching.next().is_none(), Model, "the model is damaged: it has the section '{tag}' twice");
        section.map(|section| decode(section.content)).transpose()
    }

    /// Decodes a section that every model has.
    fn require<T: Deserialize<'a>>(&self, tag: &str) -> Result<T> {
        self.get(tag)?.ok_or_else(|| error!(Model, "the model is damaged: it lacks the section '{tag}'"))
    }

    /// Returns whether an empty section is present.
    fn flag(&self, tag: &str) -> Result<bool> {
        Ok(self.get::<()>(tag)?.is_some())
    }
}
