//! Writes a model as one expression in standard SQL. The expression gives the same result as `predict`, and reads each
//! feature from the column of the same name.
//!
//! Engines limit how deeply an expression may nest. The depth of this one grows only with the logarithm of the number
//! of trees and of leaves.

use gbm_base::data::{Categories, FeatureType};
use gbm_base::{Result, ensure, error};
use gbm_model::model::describe::{listed_codes, time_text};
use gbm_model::model::{Child, Decision, Feature, ModelData, Node, ObjectiveKind, Split, Tree};

use super::checks::check_length;

/// The maximum number of terms that one pair of parentheses joins.
const MAX_TERMS_PER_GROUP: usize = 8;

/// Returns the SQL expression for one of a row's predictions, or for its raw score if `raw` is true.
/// `index` selects the prediction. For a classifier, it is the index of a label.
pub fn to_sql(data: &ModelData, index: usize, raw: bool) -> Result<String> {
    for (is_needed, option) in [(data.needs_offset, "offset"), (data.needs_exposure, "exposure")] {
        ensure!(
            !is_needed || data.features.iter().all(|feature| !feature.name.eq_ignore_ascii_case(option)),
            Model,
            "the format 'sql' reads the model's {option} from a column named '{option}', but a feature has that name."
        );
    }
    // A binary classifier has one raw score, for its second label. The first label's score is the negation.
    let is_binary = data.predictions_per_row() > data.n_outputs();
    let score = raw_score_sql(data, if is_binary { 0 } else { index })?;
    let for_label = |score| if is_binary && index == 0 { format!("(0e0 - {score})") } else { score };
    let text = match &data.objective {
        _ if raw && data.needs_exposure => format!("({score} + LN(\"exposure\"))"),
        _ if raw => for_label(score),
        _ if data.needs_exposure => format!("(\"exposure\" * EXP({score}))"),
        ObjectiveKind::Hinge if is_binary => format!("CASE WHEN {score} > 0 THEN {index}e0 ELSE {}e0 END", 1 - index),
        ObjectiveKind::LogLoss if is_binary => format!("(1e0 / (1e0 + EXP(0e0 - {})))", for_label(score)),
        ObjectiveKind::LogLoss | ObjectiveKind::Hinge => {
            let (mut softmax_terms, mut bytes) = (Vec::new(), score.len());
            for output in 0..data.n_outputs() {
                softmax_terms.push(format!("EXP({})", raw_score_sql(data, output)?));
                bytes += softmax_terms[output].len();
                check_length(bytes)?;
            }
            format!("(EXP({score}) / {})", sum_sql(&softmax_terms))
        }
        objective if objective.has_logit_link() => format!("(1e0 / (1e0 + EXP(0e0 - {score})))"),
        objective if objective.is_exponential() => format!("EXP({score})"),
        _ => score,
    };
    ensure!(!text.contains('\0'), Model, "the format 'sql' cannot express a name or category with a NUL character.");
    Ok(text)
}

/// Returns the expression for the raw score of one output: the sum of its initial score, the offset and its trees.
fn raw_score_sql(data: &ModelData, output: usize) -> Result<String> {
    let (mut terms, mut earlier_bytes) = (vec![float_literal(data.base_scores[output])], 0);
    terms.extend(data.needs_offset.then(|| "\"offset\"".into()));
    let may_be_boolean = &find_possible_booleans(data);
    for tree in data.trees.iter().skip(output).step_by(data.n_outputs()) {
        let leaf_counts = count_leaves_below_splits(tree);
        let mut writer = TreeWriter { data, may_be_boolean, tree, leaf_counts, text: String::new(), earlier_bytes };
        writer.write_subtree(tree.root())?;
        earlier_bytes += writer.text.len();
        terms.push(writer.text);
    }
    Ok(sum_sql(&terms))
}

fn sum_sql(terms: &[String]) -> String {
    join_balanced(terms, "\n + ")
}

/// Joins terms with an operator, in nested parentheses that each hold at most `MAX_TERMS_PER_GROUP` terms.
fn join_balanced(terms: &[String], operator: &str) -> String {
    if terms.len() <= MAX_TERMS_PER_GROUP {
        return format!("({})", terms.join(operator));
    }
    let group_size = terms.len().div_ceil(MAX_TERMS_PER_GROUP);
    let groups: Vec<_> = terms.chunks(group_size).map(|group| join_balanced(group, operator)).collect();
    format!("({})", groups.join(operator))
}

/// Returns whether each feature's column may be a boolean, judging by its categories and thresholds.
/// The model does not record this, because booleans train exactly like the numbers 0 and 1.
fn find_possible_booleans(data: &ModelData) -> Vec<bool> {
    // We split 0 from 1 at 0.5, LightGBM just above 0, and XGBoost just below 1. A split of the missing values from all
    // others has a threshold outside that range: a huge one, or for XGBoost one near -0.00001 or 2.00001.
    const BOOLEAN_THRESHOLDS: [f64; 4] = [0.0, 0.5, 1.0, 2.0];
    const TOLERANCE: f64 = 2e-5;
    const HUGE_THRESHOLD: f64 = 1e300;
    let has_no_other_categories = |feature: &Feature| match &feature.categories {
        Some(Categories::Numbers(values)) => values.iter().all(|value| [0.0, 1.0].contains(value)),
        _ => true,
    };
    let mut may_be_boolean: Vec<bool> = data.features.iter().map(has_no_other_categories).collect();
    for split in data.trees.iter().flat_map(|tree| &tree.splits) {
        if let Decision::Numerical(threshold) = split.decision {
            let is_typical = BOOLEAN_THRESHOLDS.iter().any(|typical| (threshold - typical).abs() < TOLERANCE);
            may_be_boolean[split.feature as usize] &= threshold.abs() >= HUGE_THRESHOLD || is_typical;
        }
    }
    may_be_boolean
}

/// Formats a number with an exponent, so that no engine reads it as a decimal or an integer.
fn float_literal(value: f64) -> String {
    format!("{:e}", value + 0.0)
}

/// Encloses text in `mark`, and doubles each `mark` inside it.
fn quote(text: &str, mark: &str) -> String {
    format!("{mark}{}{mark}", text.replace(mark, &mark.repeat(2)))
}

/// Formats a number, a timestamp or a time as a literal that can be compared with the feature's column.
fn feature_literal(feature: &Feature, value: f64) -> Result<String> {
    let text = match feature.feature_type {
        FeatureType::Number => value.is_finite().then(|| float_literal(value)),
        // An engine would read a literal without a time zone in the session's time zone.
        FeatureType::Timestamp => time_text(FeatureType::Timestamp, value).map(|time| format!("'{time}+00:00'")),
        feature_type => time_text(feature_type, value).map(|time| quote(&time, "'")),
    };
    text.ok_or_else(|| {
        let (name, feature_type) = (&feature.name, feature.feature_type.plural());
        error!(
            Model,
            "the format 'sql' cannot express {value} among the {feature_type} of '{name}'. Train on a finite number."
        )
    })
}

/// Returns the number of leaves below each split.
fn count_leaves_below_splits(tree: &Tree) -> Vec<usize> {
    let mut leaf_counts = vec![0; tree.splits.len()];
    for (index, split) in tree.splits.iter().enumerate().rev() {
        leaf_counts[index] = count_leaves(split.left, &leaf_counts) + count_leaves(split.right, &leaf_counts);
    }
    leaf_counts
}

fn count_leaves(child: Child, leaf_counts: &[usize]) -> usize {
    if let Node::Split(index) = child.node() { leaf_counts[index] } else { 1 }
}

/// Writes one tree as nested CASE expressions.
struct TreeWriter<'a> {
    data: &'a ModelData,
    /// Whether each feature's column may be a boolean.
    may_be_boolean: &'a [bool],
    tree: &'a Tree,
    /// The number of leaves below each split.
    leaf_counts: Vec<usize>,
    text: String,
    /// The length of the text of the earlier trees, which counts towards the length limit.
    earlier_bytes: usize,
}

impl TreeWriter<'_> {
    /// Appends the expression for a subtree. To limit nesting, only the smaller side of each split gets a nested CASE.
    /// The larger side continues with the next WHEN of the same CASE.
    fn write_subtree(&mut self, mut child: Child) -> Result<()> {
        let is_case = matches!(child.node(), Node::Split(_));
        self.text += if is_case { "CASE" } else { "" };
        loop {
            let split = match child.node() {
                Node::Split(index) => &self.tree.splits[index],
                Node::Leaf(index) => {
                    let value = float_literal(self.tree.leaves[index].value);
                    self.text += &if is_case { format!(" ELSE {value} END") } else { value };
                    return Ok(());
                }
            };
            let (missing_side, other_side) =
                if split.missing_left { (split.left, split.right) } else { (split.right, split.left) };
            let condition = self.split_condition(split)?;
            let (condition, smaller, larger) =
                if count_leaves(other_side, &self.leaf_counts) <= count_leaves(missing_side, &self.leaf_counts) {
                    (condition, other_side, missing_side)
                } else {
                    (format!("NOT COALESCE({condition}, FALSE)"), missing_side, other_side)
                };
            self.text += &format!(" WHEN {condition} THEN ");
            check_length(self.earlier_bytes + self.text.len())?;
            self.write_subtree(smaller)?;
            child = larger;
        }
    }

    /// Returns a condition that is true for the rows that go the opposite way to missing values.
    /// For all other rows it is false or NULL.
    fn split_condition(&self, split: &Split) -> Result<String> {
        let feature = &self.data.features[split.feature as usize];
        let value = feature_value_sql(feature, self.may_be_boolean[split.feature as usize])?;
        match split.decision {
            Decision::Numerical(threshold) => numerical_condition(feature, &value, threshold, split.missing_left),
            _ => categorical_condition(feature, &value, &listed_codes(split, self.data).unwrap_or_default()),
        }
    }
}

/// Returns the expression that reads a feature from its column.
fn feature_value_sql(feature: &Feature, may_be_boolean: bool) -> Result<String> {
    let column = quote(&feature.name, "\"");
    let as_number = if may_be_boolean {
        // In Postgres, text is the only type that both booleans and numbers can be cast to. Infinity needs its own
        // cases, because SQLite would cast its text back to 0.
        format!(
            "CASE CAST({column} AS CHAR(50)) WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 WHEN 'Inf' THEN 1e308 \
             WHEN '-Inf' THEN -1e308 ELSE CAST(CAST({column} AS CHAR(50)) AS DOUBLE PRECISION) END"
        )
    } else {
        format!("CAST({column} AS DOUBLE PRECISION)")
    };
    match feature.feature_type {
        FeatureType::Number if feature.zero_is_missing => Ok(format!("NULLIF({as_number}, 0)")),
        FeatureType::Number => Ok(as_number),
        FeatureType::Duration => {
            let name = &feature.name;
            Err(error!(Model, "the format 'sql' cannot express the durations in '{name}'. Train on a number."))
        }
        _ => Ok(column),
    }
}

/// Returns a condition that is true if the expression `value` is one of the categories with the given codes.
fn categorical_condition(feature: &Feature, value: &str, codes: &[u32]) -> Result<String> {
    let literals: Vec<_> = match &feature.categories {
        _ if codes.is_empty() => return Ok("1 = 0".into()),
        Some(Categories::Text(texts)) => codes.iter().map(|&code| quote(&texts[code as usize], "'")).collect(),
        // SQLite compares timestamps as text, so its values never equal a literal with a time zone. Each timestamp is
        // therefore tested with a narrow range.
        Some(Categories::Numbers(times)) if feature.feature_type == FeatureType::Timestamp => {
            let range_condition = |&code: &u32| {
                let time = times[code as usize];
                let (start, end) = (feature_literal(feature, time.next_down())?, feature_literal(feature, time)?);
                Ok(format!("{value} > {start} AND {value} <= {end}"))
            };
            return Ok(join_balanced(&codes.iter().map(range_condition).collect::<Result<Vec<_>>>()?, " OR "));
        }
        Some(Categories::Numbers(numbers)) => {
            codes.iter().map(|&code| feature_literal(feature, numbers[code as usize])).collect::<Result<_>>()?
        }
        None => vec![],
    };
    Ok(format!("{value} IN ({})", literals.join(", ")))
}

/// Returns a condition that is true if the expression `value` is above the threshold and missing values go left, or is
/// at most the threshold and missing values go right.
///
/// NaN is missing, so it must never satisfy the condition. Most engines order NaN above every number, so `x > t` is
/// written as `0 - x < -t`, which is false for NaN.
fn numerical_condition(feature: &Feature, value: &str, threshold: f64, missing_left: bool) -> Result<String> {
    let is_number = feature.feature_type == FeatureType::Number;
    Ok(match (missing_left, threshold) {
        (true, f64::INFINITY) => "1 = 0".into(),
        (false, f64::INFINITY) if is_number => format!("({value} <= 0 OR 0 - {value} < 0)"),
        (false, f64::INFINITY) => format!("{value} IS NOT NULL"),
        (true, f64::NEG_INFINITY) if is_number => format!("0 - {value} <= {}", float_literal(f64::MAX)),
        (false, f64::NEG_INFINITY) if is_number => format!("{value} < {}", float_literal(f64::MIN)),
        (true, _) if is_number => format!("0 - {value} < {}", float_literal(-threshold)),
        (true, _) => format!("{value} > {}", feature_literal(feature, threshold)?),
        (false, _) => format!("{value} <= {}", feature_literal(feature, threshold)?),
    })
}
