//! One expression in standard SQL that gives what `predict` does, over columns named as the features.
//!
//! Engines limit how deep an expression may nest, so its depth grows only with the logarithms of the
//! numbers of trees and leaves.

use gbm_base::data::{Categories, FeatureType};
use gbm_base::{Result, ensure, error};
use gbm_model::model::describe::{codes_apart, time_text};
use gbm_model::model::{Child, Decision, Feature, ModelData, Node, ObjectiveKind, Split, Tree};

use super::check_length;

/// The expression for the prediction at `place` among a row's, or for its score if `raw`.
pub fn sql(data: &ModelData, place: usize, raw: bool) -> Result<String> {
    for (is_needed, option) in [(data.needs_offset, "offset"), (data.needs_exposure, "exposure")] {
        ensure!(
            !is_needed || data.features.iter().all(|feature| !feature.name.eq_ignore_ascii_case(option)),
            Model,
            "the format 'sql' reads the model's {option} from a column named '{option}', but a feature has that name."
        );
    }
    let is_binary = data.width() > data.outputs();
    let own = score(data, if is_binary { 0 } else { place })?;
    let for_place = |own| if is_binary && place == 0 { format!("(0e0 - {own})") } else { own };
    let text = match &data.objective {
        _ if raw && data.needs_exposure => format!("({own} + LN(\"exposure\"))"),
        _ if raw => for_place(own),
        _ if data.needs_exposure => format!("(\"exposure\" * EXP({own}))"),
        ObjectiveKind::Hinge if is_binary => format!("CASE WHEN {own} > 0 THEN {place}e0 ELSE {}e0 END", 1 - place),
        ObjectiveKind::LogLoss if is_binary => format!("(1e0 / (1e0 + EXP(0e0 - {})))", for_place(own)),
        ObjectiveKind::LogLoss | ObjectiveKind::Hinge => {
            let (mut terms, mut bytes) = (Vec::new(), own.len());
            for output in 0..data.outputs() {
                terms.push(format!("EXP({})", score(data, output)?));
                bytes += terms[output].len();
                check_length(bytes)?;
            }
            format!("(EXP({own}) / {})", sum(&terms))
        }
        objective if objective.has_logit_link() => format!("(1e0 / (1e0 + EXP(0e0 - {own})))"),
        objective if objective.is_exponential() => format!("EXP({own})"),
        _ => own,
    };
    ensure!(!text.contains('\0'), Model, "the format 'sql' cannot express a name or category with a NUL character.");
    Ok(text)
}

fn score(data: &ModelData, output: usize) -> Result<String> {
    let (mut terms, mut bytes) = (vec![number(data.base[output])], 0);
    terms.extend(data.needs_offset.then(|| "\"offset\"".into()));
    let like_booleans = &like_booleans(data);
    for tree in data.trees.iter().skip(output).step_by(data.outputs()) {
        let leaves = leaves_below(tree);
        let mut writer = Writer { data, like_booleans, tree, leaves, text: String::new(), before: bytes };
        writer.node(tree.root())?;
        bytes += writer.text.len();
        terms.push(writer.text);
    }
    Ok(sum(&terms))
}

fn sum(terms: &[String]) -> String {
    joined(terms, "\n + ")
}

/// The terms with an operator between them, in brackets of at most eight.
fn joined(terms: &[String], operator: &str) -> String {
    let data = match terms.len() {
        ..=8 => terms.join(operator),
        count => terms.chunks(count.div_ceil(8)).map(|part| joined(part, operator)).collect::<Vec<_>>().join(operator),
    };
    format!("({data})")
}

/// For each feature, whether its splits are those that a boolean would have. A model does not know, since booleans
/// and the numbers 0 and 1 train alike.
fn like_booleans(data: &ModelData) -> Vec<bool> {
    let may_be = |feature: &Feature| match &feature.categories {
        Some(Categories::Numbers(values)) => values.iter().all(|value| [0.0, 1.0].contains(value)),
        _ => true,
    };
    let mut like: Vec<bool> = data.features.iter().map(may_be).collect();
    for split in data.trees.iter().flat_map(|tree| &tree.splits) {
        // Training parts 0 from 1 at a half, LightGBM just above 0 and XGBoost just below 1. A split of missing
        // values from all others lies beyond both, which for XGBoost means near -0.00001 or 2.00001.
        if let Decision::Numerical(at_most) = split.test {
            let is_near = |mark: f64| (at_most - mark).abs() < 2e-5;
            like[split.feature as usize] &= at_most.abs() >= 1e300 || [0.0, 0.5, 1.0, 2.0].into_iter().any(is_near);
        }
    }
    like
}

/// With an exponent, so that no engine reads it as a decimal or an integer.
fn number(value: f64) -> String {
    format!("{:e}", value + 0.0)
}

fn quoted(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}

fn literal(feature: &Feature, value: f64) -> Result<String> {
    let text = match feature.feature_type {
        FeatureType::Number => value.is_finite().then(|| number(value)),
        // Without a zone, an engine would read the literal in the session's.
        FeatureType::Timestamp => time_text(FeatureType::Timestamp, value).map(|time| format!("'{time}+00:00'")),
        feature_type => time_text(feature_type, value).map(|time| quoted(&time, "'")),
    };
    text.ok_or_else(|| {
        let (name, feature_type) = (&feature.name, feature.feature_type.plural());
        error!(
            Model,
            "the format 'sql' cannot express {value} among the {feature_type} of '{name}'. Train on a finite number."
        )
    })
}

/// The number of leaves below each split.
fn leaves_below(tree: &Tree) -> Vec<usize> {
    let mut leaves = vec![0; tree.splits.len()];
    for (index, split) in tree.splits.iter().enumerate().rev() {
        leaves[index] = leaves_at(split.left, &leaves) + leaves_at(split.right, &leaves);
    }
    leaves
}

fn leaves_at(child: Child, leaves_below: &[usize]) -> usize {
    if let Node::Split(index) = child.node() { leaves_below[index] } else { 1 }
}

struct Writer<'a> {
    data: &'a ModelData,
    like_booleans: &'a [bool],
    tree: &'a Tree,
    leaves: Vec<usize>,
    text: String,
    /// The bytes written for earlier trees.
    before: usize,
}

impl Writer<'_> {
    /// Nests each split's smaller side, and goes on down the larger in the same CASE.
    fn node(&mut self, mut child: Child) -> Result<()> {
        let is_case = matches!(child.node(), Node::Split(_));
        self.text += if is_case { "CASE" } else { "" };
        loop {
            let split = match child.node() {
                Node::Split(index) => &self.tree.splits[index],
                Node::Leaf(index) => {
                    let value = number(self.tree.leaves[index].value);
                    self.text += &if is_case { format!(" ELSE {value} END") } else { value };
                    return Ok(());
                }
            };
            let (missing, apart) =
                if split.missing_left { (split.left, split.right) } else { (split.right, split.left) };
            let test = self.goes_apart(split)?;
            let (test, smaller, larger) = match leaves_at(apart, &self.leaves) <= leaves_at(missing, &self.leaves) {
                true => (test, apart, missing),
                false => (format!("NOT COALESCE({test}, FALSE)"), missing, apart),
            };
            self.text += &format!(" WHEN {test} THEN ");
            check_length(self.before + self.text.len())?;
            self.node(smaller)?;
            child = larger;
        }
    }

    /// A condition that is true where a row goes the way that missing values do not, and else false or NULL.
    fn goes_apart(&self, split: &Split) -> Result<String> {
        let feature = &self.data.features[split.feature as usize];
        let column = quoted(&feature.name, "\"");
        let as_number = match self.like_booleans[split.feature as usize] {
            // Postgres casts booleans and numbers alike only to text. SQLite would read its own infinity back as 0.
            true => format!(
                "CASE CAST({column} AS CHAR(50)) WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 WHEN 'Inf' THEN 1e308 \
                 WHEN '-Inf' THEN -1e308 ELSE CAST(CAST({column} AS CHAR(50)) AS DOUBLE PRECISION) END"
            ),
            false => format!("CAST({column} AS DOUBLE PRECISION)"),
        };
        let value = match feature.feature_type {
            FeatureType::Number if feature.zero_is_missing => format!("NULLIF({as_number}, 0)"),
            FeatureType::Number => as_number,
            FeatureType::Duration => {
                let name = &feature.name;
                return Err(error!(
                    Model,
                    "the format 'sql' cannot express the durations in '{name}'. Train on a number."
                ));
            }
            _ => column,
        };
        let Decision::Numerical(at_most) = split.test else {
            let codes = codes_apart(split, self.data).unwrap_or_default();
            let items: Vec<_> = match &feature.categories {
                _ if codes.is_empty() => return Ok("1 = 0".into()),
                Some(Categories::Text(all)) => codes.iter().map(|&code| quoted(&all[code as usize], "'")).collect(),
                // SQLite compares text, which would never equal a literal with a zone.
                Some(Categories::Numbers(all)) if feature.feature_type == FeatureType::Timestamp => {
                    let is_at = |&code: &u32| {
                        let [before, time] = [all[code as usize].next_down(), all[code as usize]];
                        Ok(format!(
                            "{value} > {} AND {value} <= {}",
                            literal(feature, before)?,
                            literal(feature, time)?
                        ))
                    };
                    return Ok(joined(&codes.iter().map(is_at).collect::<Result<Vec<_>>>()?, " OR "));
                }
                Some(Categories::Numbers(all)) => {
                    codes.iter().map(|&code| literal(feature, all[code as usize])).collect::<Result<_>>()?
                }
                None => vec![],
            };
            return Ok(format!("{value} IN ({})", items.join(", ")));
        };
        let is_number = feature.feature_type == FeatureType::Number;
        Ok(match (split.missing_left, at_most) {
            (true, f64::INFINITY) => "1 = 0".into(),
            // Most engines put NaN above every number, so it would pass a test with `>`. Negated, it is still NaN.
            (false, f64::INFINITY) if is_number => format!("({value} <= 0 OR 0 - {value} < 0)"),
            (false, f64::INFINITY) => format!("{value} IS NOT NULL"),
            (true, f64::NEG_INFINITY) if is_number => format!("0 - {value} <= {}", number(f64::MAX)),
            (false, f64::NEG_INFINITY) if is_number => format!("{value} < {}", number(f64::MIN)),
            (true, _) if is_number => format!("0 - {value} < {}", number(-at_most)),
            (true, _) => format!("{value} > {}", literal(feature, at_most)?),
            (false, _) => format!("{value} <= {}", literal(feature, at_most)?),
        })
    }
}
