//! Reads LightGBM's text model: a header, a block for each tree, the parameters and the pandas categories.

use std::collections::HashMap;
use std::ops::RangeTo;
use std::str::FromStr;

use gbm_base::{Result, ensure, error, limits};
use gbm_model::model::{Forest, Leaf, ObjectiveKind};

use super::{Foreign, ForeignDecision, ForeignFeature, ForeignNode, damaged, json, refused};

const LIBRARY: &str = "LightGBM";
/// LightGBM reads any number this close to zero as zero.
const ZERO: f64 = 1e-35_f32 as f64;

/// The `key=value` lines of the header or of one tree, or the parameters.
#[derive(Default)]
struct Block<'a>(HashMap<&'a str, &'a str>);

impl Block<'_> {
    fn list<T: FromStr>(&self, key: &str, length: usize) -> Result<Vec<T>> {
        let words = self.0.get(key).unwrap_or(&"").split(' ').filter(|word| !word.is_empty());
        let values: Option<Vec<T>> = words.map(|word| word.parse().ok()).collect();
        let values = values.filter(|values| values.len() == length);
        values.ok_or_else(|| damaged(LIBRARY, format!("'{key}' is missing, or does not hold {length} valid values")))
    }

    fn one<T: FromStr>(&self, key: &str) -> Result<T> {
        Ok(self.list(key, 1)?.remove(0))
    }
}

pub(super) fn read(file: &[u8]) -> Result<Foreign> {
    let text = str::from_utf8(file).map_err(|fault| {
        error!(
            Model,
            "this is not a LightGBM text model: it is not UTF-8 from byte {} on. \
             Convert the file to UTF-8, or write it again with Booster.save_model.",
            fault.valid_up_to()
        )
    })?;
    let mut lines = text.trim_start_matches('\u{feff}').lines();
    ensure!(
        lines.next() == Some("tree"),
        Model,
        "this is not a LightGBM text model, whose first line is 'tree'. Write one with Booster.save_model."
    );
    let (mut header, mut blocks, mut is_whole) = (Block::default(), Vec::new(), false);
    for line in lines.by_ref() {
        match line.split_once('=').unwrap_or((line, "")) {
            // Before version 2.2, the importances follow the trees at once.
            ("end of trees" | "feature importances:", _) => {
                is_whole = true;
                break;
            }
            ("Tree", _) => blocks.push(Block::default()),
            (key, value) => _ = blocks.last_mut().unwrap_or(&mut header).0.insert(key, value),
        }
    }
    if !is_whole {
        return Err(damaged(LIBRARY, "it is cut short"));
    }
    let parameter = |line| str::strip_prefix(line, '[')?.strip_suffix(']')?.split_once(": ");
    let parameters = Block(lines.clone().filter_map(parameter).collect());

    let outputs: usize = header.one("num_tree_per_iteration").or_else(|_| header.one("num_class"))?;
    if !(1..=limits::LABELS).contains(&outputs) || !blocks.len().is_multiple_of(outputs) {
        return Err(damaged(LIBRARY, format!("{} trees do not make rounds of {outputs}", blocks.len())));
    }
    let (objective, mut scale) = objective(&header, &parameters, outputs)?;
    let mut forest = Forest::default();
    if header.0.contains_key("average_output") {
        forest.averaged = (blocks.len() / outputs) as u32;
        scale /= f64::from(forest.averaged);
    }
    let count = header.one::<u32>("max_feature_idx")? as usize + 1;
    let mut features: Vec<_> = header.list("feature_names", count)?.into_iter().map(ForeignFeature::named).collect();
    let mut missing = vec![[false; 3]; count];
    let trees: Vec<_> = blocks.iter().map(|block| tree(block, scale, &mut missing)).collect::<Result<_>>()?;
    let ranges: Vec<String> = header.list("feature_infos", count)?;
    let declared = parameters.0.get("categorical_feature").unwrap_or(&"").split(',').filter_map(|at| at.parse().ok());
    declared.filter(|&at: &usize| at < count).for_each(|at| features[at].is_categorical = true);
    for ((feature, range), [_, zero, nan]) in features.iter_mut().zip(&ranges).zip(missing) {
        if zero && nan {
            return Err(refused(LIBRARY, format!("zero_as_missing on only some splits of '{}'", feature.name)));
        }
        feature.zero_is_missing = zero;
        feature.is_categorical = !range.starts_with('[') && (range != "none" || feature.is_categorical);
        feature.codes = codes_in(range);
    }
    for node in trees.iter().flatten() {
        // Between whole numbers, LightGBM splits at a whole number or a half.
        if let ForeignNode::Split { feature, test: ForeignDecision::Numerical(at_most), .. } = node
            && (1e-6..1.0 - 1e-6).contains(&(2.0 * at_most).fract())
        {
            features[*feature].codes = None;
        }
    }
    let pandas = lines.find_map(|line| line.strip_prefix("pandas_categorical:"));
    let lists = json::parse(pandas.unwrap_or("null").as_bytes());
    let lists = lists.map_err(|e| damaged(LIBRARY, format!("pandas_categorical: {e}")))?;
    let (unplaced, base) = (lists.as_array().cloned().unwrap_or_default(), vec![0.0; outputs]);
    Ok(Foreign { library: LIBRARY, features, unplaced, objective, base, trees, forest, notes: vec![] })
}

/// The codes behind a feature's entry in `feature_infos`: `none`, a range such as `[0:2]`, or a list such as `-1:2:0`.
fn codes_in(info: &str) -> Option<RangeTo<usize>> {
    let items = info.trim_matches(['[', ']']).split(':').map(|item| item.parse::<u32>().ok());
    let is_whole = !info.starts_with('[') || items.clone().all(|item| item.is_some());
    is_whole.then(|| ..items.flatten().max().map_or(0, |last| last as usize + 1))
}

/// The objective, and the factor that makes its scores ours.
fn objective(header: &Block, parameters: &Block, outputs: usize) -> Result<(ObjectiveKind, f64)> {
    let mut words = header.0.get("objective").unwrap_or(&"custom").split(' ');
    let name = words.next().unwrap_or_default();
    if words.clone().any(|word| word == "sqrt") {
        return Err(refused(LIBRARY, "reg_sqrt"));
    }
    let alpha = parameters.one("alpha").unwrap_or(0.9);
    let objective = match name {
        "multiclass" if outputs > 1 => ObjectiveKind::LogLoss,
        "custom" if outputs > 1 => return Err(refused(LIBRARY, "a custom objective of several outputs")),
        "regression" => ObjectiveKind::SquaredError,
        "regression_l1" => ObjectiveKind::AbsoluteError,
        "huber" => ObjectiveKind::Huber { delta: alpha },
        "quantile" => ObjectiveKind::Quantile { levels: vec![alpha] },
        "poisson" => ObjectiveKind::Poisson,
        "gamma" => ObjectiveKind::Gamma,
        "tweedie" => ObjectiveKind::Tweedie { power: parameters.one("tweedie_variance_power").unwrap_or(1.5) },
        "binary" | "cross_entropy" => ObjectiveKind::LogLoss,
        "lambdarank" | "rank_xendcg" => ObjectiveKind::LambdaRank,
        "fair" | "mape" | "custom" => ObjectiveKind::Custom { name: name.into() },
        _ => return Err(refused(LIBRARY, format!("the objective '{name}'"))),
    };
    let sigmoid = words.find_map(|word| word.strip_prefix("sigmoid:")).map_or(Ok(1.0), str::parse);
    Ok((objective, sigmoid.map_err(|_| damaged(LIBRARY, "its sigmoid is not a number"))?))
}

/// The splits and then the leaves. `missing` records each feature's rules: none, zero and NaN.
fn tree(block: &Block, scale: f64, missing: &mut [[bool; 3]]) -> Result<Vec<ForeignNode>> {
    if block.0.get("is_linear").is_some_and(|flag| *flag != "0") {
        return Err(refused(LIBRARY, "linear trees"));
    }
    let leaves = block.one::<std::num::NonZeroU32>("num_leaves")?.get() as usize;
    let values: Vec<f64> = block.list("leaf_value", leaves)?;
    let covers: Vec<f64> =
        if leaves == 1 { vec![block.one("leaf_count").unwrap_or(0.0)] } else { block.list("leaf_count", leaves)? };
    let splits = leaves - 1;
    let (features, kinds): (Vec<usize>, Vec<u8>) =
        (block.list("split_feature", splits)?, block.list("decision_type", splits)?);
    let (lefts, rights): (Vec<i32>, Vec<i32>) = (block.list("left_child", splits)?, block.list("right_child", splits)?);
    let (thresholds, gains): (Vec<f64>, Vec<f32>) =
        (block.list("threshold", splits)?, block.list("split_gain", splits)?);
    let mut sets = code_sets(block)?;

    let mut nodes = Vec::with_capacity(splits + leaves);
    for index in 0..splits {
        let (feature, kind, threshold) = (features[index], kinds[index], thresholds[index]);
        let (test, missing_left) = if kind & 1 == 1 {
            let set = sets.get_mut(threshold as usize).and_then(Option::take);
            (ForeignDecision::Left(set.ok_or_else(|| damaged(LIBRARY, "a split has no categories of its own"))?), false)
        } else {
            let rule = usize::from(kind >> 2 & 3);
            let used = missing.get_mut(feature).and_then(|rules| rules.get_mut(rule));
            *used.ok_or_else(|| damaged(LIBRARY, "a split has no feature, or no rule for missing values"))? = true;
            // With no rule, a missing value is read as zero.
            (
                ForeignDecision::Numerical(around_zero(threshold)),
                if rule == 0 { threshold >= 0.0 } else { kind & 2 == 2 },
            )
        };
        let place = |child: i32| match usize::try_from(child) {
            Ok(split) => {
                if split < splits {
                    split
                } else {
                    usize::MAX
                }
            }
            Err(_) => splits + !child as usize,
        };
        let children = [lefts[index], rights[index]].map(place);
        nodes.push(ForeignNode::Split { feature, test, missing_left, children, gain: gains[index] });
    }
    nodes.extend(
        values.iter().zip(covers).map(|(value, cover)| ForeignNode::Leaf(Leaf { value: value * scale, cover })),
    );
    Ok(nodes)
}

/// Moves a threshold so that all the numbers that LightGBM reads as zero go the way that zero does.
fn around_zero(threshold: f64) -> f64 {
    match threshold {
        _ if threshold.abs() > ZERO || threshold.is_nan() => threshold,
        0.0.. => ZERO,
        _ => (-ZERO).next_down(),
    }
}

/// The codes in each of a tree's bit sets.
fn code_sets(block: &Block) -> Result<Vec<Option<Vec<u32>>>> {
    let count = block.one::<u32>("num_cat")? as usize;
    if count == 0 {
        return Ok(vec![]);
    }
    let boundaries: Vec<usize> = block.list("cat_boundaries", count + 1)?;
    let words: Vec<u32> = block.list("cat_threshold", boundaries[count])?;
    if !boundaries.is_sorted() || words.len() > 1 << 26 {
        return Err(damaged(LIBRARY, "'cat_boundaries' is out of order or out of range"));
    }
    let codes = |words: &[u32]| {
        (0..32 * words.len() as u32).filter(|code| words[*code as usize / 32] >> (code % 32) & 1 == 1).collect()
    };
    Ok(boundaries.windows(2).map(|ends| Some(codes(&words[ends[0]..ends[1]]))).collect())
}
