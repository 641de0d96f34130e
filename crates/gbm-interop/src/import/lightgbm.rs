//! Reads LightGBM's text model. The file has a header, a block for each tree, the training parameters, and the lists
//! of pandas categories, in that order.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::str::{FromStr, Lines};

use gbm_base::{Result, ensure, error, limits};
use gbm_model::model::{Forest, Leaf, ObjectiveKind};

use super::errors::{damaged, unsupported};
use super::json;
use super::parsed::{ParsedDecision, ParsedFeature, ParsedModel, ParsedNode, ParsedSplit};
use crate::lightgbm_decision_type::{
    CATEGORICAL, MISSING_LEFT, MISSING_RULE_MASK, NAN_IS_MISSING, NOTHING_IS_MISSING, ZERO_IS_MISSING,
};

const LIBRARY: &str = "LightGBM";
/// LightGBM treats every number of at most this magnitude as zero.
const ZERO_THRESHOLD: f64 = 1e-35_f32 as f64;
/// LightGBM's defaults, for a file that does not list its parameters.
const DEFAULT_ALPHA: f64 = 0.9;
const DEFAULT_TWEEDIE_POWER: f64 = 1.5;
/// The maximum number of 32-bit words in a tree's category bit sets, so that every code fits in a `u32`.
const MAX_BITSET_WORDS: usize = 1 << 26;

/// The keys and values of the header, of one tree, or of the parameters.
#[derive(Default)]
struct Block<'a> {
    entries: HashMap<&'a str, &'a str>,
}

impl<'a> Block<'a> {
    fn get(&self, key: &str) -> Option<&'a str> {
        self.entries.get(key).copied()
    }

    /// Parses a value that must be a list of `length` items with spaces between them.
    fn parse_list<T: FromStr>(&self, key: &str, length: usize) -> Result<Vec<T>> {
        let words = self.get(key).unwrap_or("").split(' ').filter(|word| !word.is_empty());
        let values: Option<Vec<T>> = words.map(|word| word.parse().ok()).collect();
        let values = values.filter(|values| values.len() == length);
        values.ok_or_else(|| damaged(LIBRARY, format!("'{key}' is missing, or does not hold {length} valid values")))
    }

    fn parse<T: FromStr>(&self, key: &str) -> Result<T> {
        Ok(self.parse_list(key, 1)?.remove(0))
    }
}

/// Which values the numerical splits of one feature treat as missing.
#[derive(Clone, Copy, Default)]
struct MissingRules {
    zero: bool,
    nan: bool,
}

pub(super) fn read(file: &[u8]) -> Result<ParsedModel> {
    let text = str::from_utf8(file).map_err(|utf8_error| {
        error!(
            Model,
            "this is not a LightGBM text model: it is not UTF-8 from byte {} on. \
             Convert the file to UTF-8, or write it again with Booster.save_model.",
            utf8_error.valid_up_to()
        )
    })?;
    let mut lines = text.trim_start_matches('\u{feff}').lines();
    ensure!(
        lines.next() == Some("tree"),
        Model,
        "this is not a LightGBM text model, whose first line is 'tree'. Write one with Booster.save_model."
    );
    let (header, tree_blocks) = read_blocks(&mut lines)?;
    let parse_parameter = |line| str::strip_prefix(line, '[')?.strip_suffix(']')?.split_once(": ");
    let parameters = Block { entries: lines.clone().filter_map(parse_parameter).collect() };

    let outputs: usize = header.parse("num_tree_per_iteration").or_else(|_| header.parse("num_class"))?;
    if !(1..=limits::LABELS).contains(&outputs) || !tree_blocks.len().is_multiple_of(outputs) {
        return Err(damaged(LIBRARY, format!("{} trees do not make rounds of {outputs}", tree_blocks.len())));
    }
    let (objective, mut leaf_scale) = read_objective(&header, &parameters, outputs)?;
    let mut forest = Forest::default();
    if header.get("average_output").is_some() {
        forest.averaged_rounds = (tree_blocks.len() / outputs) as u32;
        leaf_scale /= f64::from(forest.averaged_rounds);
    }

    let feature_count = header.parse::<u32>("max_feature_idx")? as usize + 1;
    let names = header.parse_list("feature_names", feature_count)?;
    let mut features: Vec<_> = names.into_iter().map(ParsedFeature::new).collect();
    let mut missing_rules = vec![MissingRules::default(); feature_count];
    let trees: Vec<_> =
        tree_blocks.iter().map(|block| read_tree(block, leaf_scale, &mut missing_rules)).collect::<Result<_>>()?;
    read_feature_types(&header, &parameters, &missing_rules, &mut features)?;
    rule_out_codes(&trees, &mut features);

    let pandas_json = lines.find_map(|line| line.strip_prefix("pandas_categorical:")).unwrap_or("null");
    let pandas_lists =
        json::parse(pandas_json.as_bytes()).map_err(|e| damaged(LIBRARY, format!("pandas_categorical: {e}")))?;
    Ok(ParsedModel {
        library: LIBRARY,
        features,
        pandas_categories: pandas_lists.as_array().cloned().unwrap_or_default(),
        objective,
        // LightGBM adds its initial score to the leaves of the first trees.
        base_scores: vec![0.0; outputs],
        trees,
        forest,
        notes: vec![],
    })
}

/// Reads lines up to the end of the trees. Returns the header and the block of each tree.
fn read_blocks<'a>(lines: &mut Lines<'a>) -> Result<(Block<'a>, Vec<Block<'a>>)> {
    let (mut header, mut trees) = (Block::default(), Vec::new());
    for line in lines {
        match line.split_once('=').unwrap_or((line, "")) {
            // Before LightGBM 2.2, the feature importances directly follow the last tree.
            ("end of trees" | "feature importances:", _) => return Ok((header, trees)),
            ("Tree", _) => trees.push(Block::default()),
            (key, value) => _ = trees.last_mut().unwrap_or(&mut header).entries.insert(key, value),
        }
    }
    Err(damaged(LIBRARY, "it is cut short"))
}

/// Sets whether each feature is categorical, whether zero is missing, and how many codes training saw.
fn read_feature_types(
    header: &Block,
    parameters: &Block,
    missing_rules: &[MissingRules],
    features: &mut [ParsedFeature],
) -> Result<()> {
    let infos: Vec<String> = header.parse_list("feature_infos", features.len())?;
    for index in parameters.get("categorical_feature").unwrap_or("").split(',') {
        if let Some(feature) = index.parse().ok().and_then(|index: usize| features.get_mut(index)) {
            feature.is_categorical = true;
        }
    }
    for ((feature, info), rules) in features.iter_mut().zip(&infos).zip(missing_rules) {
        if rules.zero && rules.nan {
            return Err(unsupported(LIBRARY, format!("zero_as_missing on only some splits of '{}'", feature.name)));
        }
        feature.zero_is_missing = rules.zero;
        // For a feature whose entry is `none`, only the parameter `categorical_feature` gives the type.
        if info != "none" {
            feature.is_categorical = !info.starts_with('[');
        }
        feature.code_count = count_codes(info);
    }
    Ok(())
}

/// Returns one more than the largest code in a feature's entry of `feature_infos`, or `None` if the values cannot be
/// codes. The entry is `none`, a numeric range such as `[0:2]`, or a list of categories such as `-1:2:0`.
fn count_codes(info: &str) -> Option<usize> {
    let codes = info.trim_matches(['[', ']']).split(':').map(|item| item.parse::<u32>().ok());
    let could_be_codes = !info.starts_with('[') || codes.clone().all(|code| code.is_some());
    could_be_codes.then(|| codes.flatten().max().map_or(0, |max_code| max_code as usize + 1))
}

/// Clears the `code_count` of each feature whose thresholds show that its values were not all integers.
/// Between two integers, LightGBM always splits at a multiple of one half.
fn rule_out_codes(trees: &[Vec<ParsedNode>], features: &mut [ParsedFeature]) {
    const TOLERANCE: f64 = 1e-6;
    for node in trees.iter().flatten() {
        if let ParsedNode::Split(ParsedSplit { feature, decision: ParsedDecision::Numerical(threshold), .. }) = node
            && (TOLERANCE..1.0 - TOLERANCE).contains(&(2.0 * threshold).fract())
        {
            features[*feature].code_count = None;
        }
    }
}

/// Returns the objective and its `sigmoid` parameter. The leaves are multiplied by that parameter, because our logistic
/// link has no such factor.
fn read_objective(header: &Block, parameters: &Block, outputs: usize) -> Result<(ObjectiveKind, f64)> {
    let mut words = header.get("objective").unwrap_or("custom").split(' ');
    let name = words.next().unwrap_or_default();
    if words.clone().any(|word| word == "sqrt") {
        return Err(unsupported(LIBRARY, "reg_sqrt"));
    }
    let alpha = parameters.parse("alpha").unwrap_or(DEFAULT_ALPHA);
    let objective = match name {
        "multiclass" if outputs > 1 => ObjectiveKind::LogLoss,
        "custom" if outputs > 1 => return Err(unsupported(LIBRARY, "a custom objective of several outputs")),
        "regression" => ObjectiveKind::SquaredError,
        "regression_l1" => ObjectiveKind::AbsoluteError,
        "huber" => ObjectiveKind::Huber { delta: alpha },
        "quantile" => ObjectiveKind::Quantile { levels: vec![alpha] },
        "poisson" => ObjectiveKind::Poisson,
        "gamma" => ObjectiveKind::Gamma,
        "tweedie" => ObjectiveKind::Tweedie {
            power: parameters.parse("tweedie_variance_power").unwrap_or(DEFAULT_TWEEDIE_POWER),
        },
        "binary" | "cross_entropy" => ObjectiveKind::LogLoss,
        "lambdarank" | "rank_xendcg" => ObjectiveKind::LambdaRank,
        "fair" | "mape" | "custom" => ObjectiveKind::Custom { name: name.into() },
        _ => return Err(unsupported(LIBRARY, format!("the objective '{name}'"))),
    };
    let sigmoid = words.find_map(|word| word.strip_prefix("sigmoid:")).map_or(Ok(1.0), str::parse);
    Ok((objective, sigmoid.map_err(|_| damaged(LIBRARY, "its sigmoid is not a number"))?))
}

/// Returns a tree's splits followed by its leaves, and records the splits' rules in `missing_rules`.
fn read_tree(block: &Block, leaf_scale: f64, missing_rules: &mut [MissingRules]) -> Result<Vec<ParsedNode>> {
    if block.get("is_linear").is_some_and(|flag| flag != "0") {
        return Err(unsupported(LIBRARY, "linear trees"));
    }
    let leaf_count = block.parse::<NonZeroU32>("num_leaves")?.get() as usize;
    let values: Vec<f64> = block.parse_list("leaf_value", leaf_count)?;
    let covers: Vec<f64> = match leaf_count {
        1 => vec![block.parse("leaf_count").unwrap_or(0.0)],
        _ => block.parse_list("leaf_count", leaf_count)?,
    };
    let split_count = leaf_count - 1;
    let features: Vec<usize> = block.parse_list("split_feature", split_count)?;
    let decision_types: Vec<u8> = block.parse_list("decision_type", split_count)?;
    let left_children: Vec<i32> = block.parse_list("left_child", split_count)?;
    let right_children: Vec<i32> = block.parse_list("right_child", split_count)?;
    let thresholds: Vec<f64> = block.parse_list("threshold", split_count)?;
    let gains: Vec<f32> = block.parse_list("split_gain", split_count)?;
    let mut category_sets = read_category_sets(block)?;

    // The file numbers a leaf by the complement of its index. An invalid child gets an index that conversion rejects.
    let node_index = |child: i32| match usize::try_from(child) {
        Ok(split) if split < split_count => split,
        Ok(_) => usize::MAX,
        Err(_) => split_count + !child as usize,
    };
    let mut nodes = Vec::with_capacity(split_count + leaf_count);
    for index in 0..split_count {
        let (feature, decision_type, threshold) = (features[index], decision_types[index], thresholds[index]);
        let (decision, missing_left) = if decision_type & CATEGORICAL != 0 {
            // The threshold is the index of a category set. Each set may be used once, which bounds memory.
            let codes = category_sets.get_mut(threshold as usize).and_then(Option::take);
            let codes = codes.ok_or_else(|| damaged(LIBRARY, "a split has no categories of its own"))?;
            (ParsedDecision::Categorical(codes), false)
        } else {
            let rule = decision_type & MISSING_RULE_MASK;
            match (missing_rules.get_mut(feature), rule) {
                (Some(_), NOTHING_IS_MISSING) => {}
                (Some(rules), ZERO_IS_MISSING) => rules.zero = true,
                (Some(rules), NAN_IS_MISSING) => rules.nan = true,
                _ => return Err(damaged(LIBRARY, "a split has no feature, or no rule for missing values")),
            }
            // If a split treats nothing as missing, LightGBM reads NaN as zero.
            let missing_left =
                if rule == NOTHING_IS_MISSING { threshold >= 0.0 } else { decision_type & MISSING_LEFT != 0 };
            (ParsedDecision::Numerical(adjust_threshold_near_zero(threshold)), missing_left)
        };
        let (left, right) = (node_index(left_children[index]), node_index(right_children[index]));
        nodes.push(ParsedNode::Split(ParsedSplit { feature, decision, missing_left, left, right, gain: gains[index] }));
    }
    for (value, cover) in values.iter().zip(covers) {
        nodes.push(ParsedNode::Leaf(Leaf { value: value * leaf_scale, cover }));
    }
    Ok(nodes)
}

/// Moves a threshold that is near zero, so that every number that LightGBM treats as zero goes the same way as zero.
fn adjust_threshold_near_zero(threshold: f64) -> f64 {
    if threshold.abs() > ZERO_THRESHOLD || threshold.is_nan() {
        threshold
    } else if threshold >= 0.0 {
        ZERO_THRESHOLD
    } else {
        (-ZERO_THRESHOLD).next_down()
    }
}

/// Returns the codes in each of a tree's category bit sets. Each is an `Option` so that a split can take it.
fn read_category_sets(block: &Block) -> Result<Vec<Option<Vec<u32>>>> {
    let count = block.parse::<u32>("num_cat")? as usize;
    if count == 0 {
        return Ok(vec![]);
    }
    let boundaries: Vec<usize> = block.parse_list("cat_boundaries", count + 1)?;
    let words: Vec<u32> = block.parse_list("cat_threshold", boundaries[count])?;
    if !boundaries.is_sorted() || words.len() > MAX_BITSET_WORDS {
        return Err(damaged(LIBRARY, "'cat_boundaries' is out of order or out of range"));
    }
    let codes_in = |bitset: &[u32]| {
        (0..32 * bitset.len() as u32).filter(|code| bitset[*code as usize / 32] >> (code % 32) & 1 == 1).collect()
    };
    Ok(boundaries.array_windows().map(|&[start, end]| Some(codes_in(&words[start..end]))).collect())
}
