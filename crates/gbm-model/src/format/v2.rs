//! Format version 2, whose body is a list of tagged sections.
//!
//! What a tag holds never changes. New content takes a new tag, and is marked as required if a release that skipped
//! it would give wrong results.

use gbm_base::error::shortened;
use gbm_base::{Result, ensure, error};
use serde::{Deserialize, Serialize};

use super::bags::TokenSets;
use super::decode;
use super::distributions::Distribution;
use super::intervals::Intervals;
use super::stored::{Calibration, Encoding, Feature, Summary, Tree, each};
use crate::formula::{Formula, Link};
use crate::model::{Baseline, Forest, LabelType, ModelData, ObjectiveKind};

const FEATURES: &str = "features";
const OUTPUTS: &str = "outputs";
const TREES: &str = "trees";
const FOREST: &str = "forest";
const ALL_SEEN: &str = "all_seen";
const SUMMARY: &str = "summary";
const CALIBRATION: &str = "calibration";
const INTERVALS: &str = "intervals";
const BAGS: &str = "bags";
const EXPOSURE: &str = "exposure";
const FORMULA: &str = "formula";
const BASELINE: &str = "baseline";
const DISTRIBUTIONS: &str = "distributions";
const TEXT_LABELS: &str = "text_labels";
const INFERRED_CLASSIFIER: &str = "inferred_classifier";

#[derive(Serialize, Deserialize)]
struct Section<'a> {
    tag: &'a str,
    required: bool,
    content: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct Outputs {
    objective: String,
    /// Whether the name is that of a loss of the user's own, which may be any text.
    is_custom: bool,
    parameters: Vec<f64>,
    labels: Vec<String>,
    needs_offset: bool,
    base: Vec<f64>,
}

pub(super) fn write(data: &ModelData) -> Vec<u8> {
    let outputs = Outputs {
        objective: data.objective.name().into(),
        is_custom: matches!(data.objective, ObjectiveKind::Custom { .. }),
        parameters: data.objective.parameters().into(),
        labels: data.labels.clone(),
        needs_offset: data.needs_offset,
        base: data.base.clone(),
    };
    let trees: (Vec<Encoding>, Vec<Tree>) = (each(&data.encodings), each(&data.trees));
    let all_seen: Vec<u32> = (0..).zip(&data.features).filter(|(_, f)| f.lists_all_seen).map(|(at, _)| at).collect();
    let Forest { ends, averaged } = &data.forest;
    let intervals = data.calibration.as_ref().and_then(Intervals::of);
    let calibration = data.calibration.as_ref().filter(|_| intervals.is_none());
    let distributions: Vec<Distribution> = each(&data.summary.distributions);
    let contents = [
        (FEATURES, true, Some(encode(&each::<_, Feature>(&data.features)))),
        (OUTPUTS, true, Some(encode(&outputs))),
        (TREES, true, Some(encode(&trees))),
        (FOREST, true, (data.forest != Forest::default()).then(|| encode(&(ends, averaged)))),
        (ALL_SEEN, false, (!all_seen.is_empty()).then(|| encode(&all_seen))),
        (SUMMARY, true, Some(encode(&Summary::from(&data.summary)))),
        (CALIBRATION, false, calibration.map(|calibration| encode(&Calibration::from(calibration)))),
        (INTERVALS, false, intervals.as_ref().map(encode)),
        (BAGS, true, TokenSets::of(data).as_ref().map(encode)),
        (EXPOSURE, true, data.needs_exposure.then(Vec::new)),
        (FORMULA, true, data.objective.formula().map(|formula| encode(&(&formula.text, formula.link.name())))),
        (BASELINE, true, data.baseline.as_ref().map(|baseline| encode(&baseline.steps))),
        (DISTRIBUTIONS, false, (!distributions.is_empty()).then(|| encode(&distributions))),
        (TEXT_LABELS, false, (data.label_type != LabelType::spelled_by(&data.labels)).then(Vec::new)),
        (INFERRED_CLASSIFIER, false, data.is_inferred_classifier.then(Vec::new)),
    ];
    let sections = contents
        .iter()
        .filter_map(|(tag, required, content)| Some(Section { tag, required: *required, content: content.as_ref()? }));
    encode(&sections.collect::<Vec<_>>())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("lists of known length always encode")
}

pub(super) fn read(bytes: &[u8]) -> Result<ModelData> {
    let mut sections = Sections(decode(bytes)?);
    let [features, outputs, trees, forest, all_seen, summary, calibration, intervals, bags, exposure, distributions] =
        [FEATURES, OUTPUTS, TREES, FOREST, ALL_SEEN, SUMMARY, CALIBRATION, INTERVALS, BAGS, EXPOSURE, DISTRIBUTIONS]
            .map(|tag| (tag, sections.take(tag)));
    let [formula, baseline, text_labels, inferred_classifier] =
        [FORMULA, BASELINE, TEXT_LABELS, INFERRED_CLASSIFIER].map(|tag| (tag, sections.take(tag)));
    sections.refuse_unknown()?;

    let outputs: Outputs = needed(outputs)?;
    let objective = match optional::<(&str, &str)>(formula)? {
        Some((text, link)) => {
            let link = Link::named(link)
                .ok_or_else(|| error!(Model, "this release does not know the model's link. {UPGRADE}"))?;
            let unreadable = |fault| error!(Model, "this release cannot read the model's loss: {fault} {UPGRADE}");
            ObjectiveKind::Formula(Formula::new(text, link).map_err(unreadable)?)
        }
        None if outputs.is_custom => ObjectiveKind::Custom { name: outputs.objective },
        None => ObjectiveKind::named(&outputs.objective, &outputs.parameters).ok_or_else(|| {
            let name = shortened(&outputs.objective);
            error!(Model, "this release does not know the model's objective, '{name}'. {UPGRADE}")
        })?,
    };
    let (encodings, trees): (Vec<Encoding>, Vec<Tree>) = needed(trees)?;
    let mut data = ModelData {
        features: each(needed::<Vec<Feature>>(features)?),
        objective,
        label_type: optional::<()>(text_labels)?.map_or(LabelType::spelled_by(&outputs.labels), |()| LabelType::Text),
        is_inferred_classifier: optional::<()>(inferred_classifier)?.is_some(),
        labels: outputs.labels,
        needs_offset: outputs.needs_offset,
        needs_exposure: optional::<()>(exposure)?.is_some(),
        base: outputs.base,
        encodings: each(encodings),
        trees: each(trees),
        forest: optional(forest)?.map(|(ends, averaged)| Forest { ends, averaged }).unwrap_or_default(),
        calibration: optional::<Intervals>(intervals)?
            .map(Into::into)
            .or(optional::<Calibration>(calibration)?.map(Into::into)),
        baseline: optional(baseline)?.map(|steps| Baseline { steps }),
        summary: needed::<Summary>(summary)?.into(),
    };
    data.summary.distributions = each(optional::<Vec<Distribution>>(distributions)?.unwrap_or_default());
    for index in optional::<Vec<u32>>(all_seen)?.unwrap_or_default() {
        let feature = data.features.get_mut(index as usize);
        feature.ok_or_else(|| error!(Model, "the model is damaged: it has no feature {index}"))?.lists_all_seen = true;
    }
    optional::<TokenSets>(bags)?.map_or(Ok(()), |bags| bags.apply(&mut data))?;
    Ok(data)
}

const UPGRADE: &str = "Upgrade to the release that wrote it.";

/// The sections that have not been read yet.
struct Sections<'a>(Vec<Section<'a>>);

/// A tag, and its content or why there is none to be had.
type Found<'a> = (&'static str, Result<Option<&'a [u8]>>);

impl<'a> Sections<'a> {
    fn take(&mut self, tag: &str) -> Result<Option<&'a [u8]>> {
        let found: Vec<_> = self.0.extract_if(.., |section| section.tag == tag).collect();
        ensure!(found.len() <= 1, Model, "the model is damaged: it has the section '{tag}' twice");
        Ok(found.first().map(|section| section.content))
    }

    fn refuse_unknown(&self) -> Result<()> {
        self.0.iter().find(|section| section.required).map_or(Ok(()), |section| {
            let tag = shortened(section.tag);
            Err(error!(Model, "the model needs its section '{tag}', which this release does not know. {UPGRADE}"))
        })
    }
}

fn optional<'a, T: Deserialize<'a>>((_, content): Found<'a>) -> Result<Option<T>> {
    content?.map(decode).transpose()
}

fn needed<'a, T: Deserialize<'a>>(found: Found<'a>) -> Result<T> {
    let tag = found.0;
    optional(found)?.ok_or_else(|| error!(Model, "the model is damaged: it lacks the section '{tag}'"))
}
