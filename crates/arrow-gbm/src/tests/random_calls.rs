//! Generates random training calls with awkward data, and presents the same call in other physical forms.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int32Array, ListArray, StringArray, UInt32Array};
use arrow_schema::{DataType, TimeUnit};
use fastrand::Rng;
use gbm_base::Column;
use gbm_model::Options;
use serde_json::{Value, json};

/// The columns and options of a training call.
pub(super) struct RandomCall {
    /// The target, then the features and the per-row options. The latter have the names in [`PER_ROW_OPTIONS`].
    columns: Vec<(&'static str, ArrayRef)>,
    /// The other options, as a JSON object.
    pub constants: Value,
}

/// What gives away the entities of a table in time, or that its weights are counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Structure {
    Ids,
    Attributes,
    Clusters,
    Counts,
}

const PER_ROW_OPTIONS: [&str; 8] = ["weight", "offset", "group", "validation", "fold", "exposure", "event", "time"];
/// Custom losses with their links: asymmetric, on a log scale, non-convex, and without a second derivative.
const FORMULAS: [[&str; 2]; 4] = [
    ["CASE WHEN prediction < target THEN 3 ELSE 1 END * power(prediction - target, 2)", "identity"],
    ["prediction - target * ln(prediction)", "log"],
    ["ln(1 + power(prediction - target, 2))", "identity"],
    ["abs(4 * prediction - target)", "logit"],
];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// Returns whether the target, which is the first column, is text.
fn is_multiclass(columns: &[(&str, ArrayRef)]) -> bool {
    let (_, target) = &columns[0];
    target.data_type() == &DataType::Utf8
}

impl RandomCall {
    pub fn generate(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let rows = pick(random, &[1, 2, 7, 60, 300, 300, 900, 5_000, 5_000, 40_000]);
        // The seeds `2n` and `2n + 1` give the same features, so that a model of one can score the rows of the other.
        let has_text = (seed / 2).is_multiple_of(4);
        let rows = if has_text { rows.min(5_000) } else { rows };
        let mut values = |null_fraction: f64, from_uniform: &dyn Fn(f64) -> f64| -> Vec<Option<f64>> {
            (0..rows).map(|_| (random.f64() >= null_fraction).then(|| from_uniform(random.f64()))).collect()
        };
        let extreme = |u: f64| {
            let special_values = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0];
            special_values.get((u * 50.0) as usize).map_or(1.0 / (u - 0.5), |&x| x)
        };
        let (smooth, wild, count) = (values(0.0, &|u| u), values(0.1, &extreme), values(0.05, &|u| (u * 9.0).floor()));
        let (few, many) = (values(0.1, &|u| (u * u * 12.0).floor()), values(0.02, &|u| (u * u * u * 700.0).floor()));
        let (noise, weight) = (values(0.03, &|u| u), values(0.02, &|u| (u * 4.0).floor() * 1.5));
        let signal = |row: usize| {
            Some(smooth[row]? + few[row].unwrap_or(1.0) % 2.0 + many[row].unwrap_or(0.0) % 2.0 + noise[row]?)
        };
        let floats = |values: &[Option<f64>]| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef;
        let integers = |values: &[Option<f64>]| {
            Arc::new(values.iter().map(|v| v.map(|v| v as i32)).collect::<Int32Array>()) as ArrayRef
        };
        let texts = |values: &[Option<f64>], prefix: &str| {
            Arc::new(values.iter().map(|v| v.map(|v| format!("{prefix}{v}"))).collect::<StringArray>()) as ArrayRef
        };

        let objectives = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"];
        let objective = pick(
            random,
            &[&objectives[..], &["log_loss", "multiclass", "hinge", "lambdarank", "cox", "formula"]].concat(),
        );
        let target: Vec<Option<f64>> = (0..rows).map(signal).collect();
        let levels: Vec<Option<f64>> = target.iter().map(|y| y.map(f64::floor)).collect();
        let target = match objective {
            "log_loss" | "hinge" => Arc::new(target.iter().map(|y| y.map(|y| y > 2.0)).collect::<BooleanArray>()),
            "multiclass" => texts(&levels, "class "),
            "lambdarank" => integers(&levels),
            _ => floats(&target),
        };
        let mut columns =
            vec![("y", target), ("smooth", floats(&smooth)), ("wild", floats(&wild)), ("count", integers(&count))];
        columns.extend([("few", texts(&few, "a rather long name ")), ("many", texts(&many, "é"))]);
        columns.push(("day", arrow_cast::cast(&integers(&many), &DataType::Date32).unwrap()));

        if has_text {
            // The text and tags are derived from other features, so rows that are equal without them are equal with
            // them.
            let code = |values: &[Option<f64>], row: usize| values[row].map_or(99, |value| value as usize);
            let few = &few;
            let words = |row: usize| {
                (1..2 + code(&count, row) % 9).map(move |nth: usize| (nth * 7 + code(few, row) * nth) % 41)
            };
            let review =
                |row: usize| few[row].map(|_| words(row).map(|word| format!("Wörd{word}, ")).collect::<String>());
            let tags = |row: usize| {
                count[row].map(|_| words(row).map(|word| (word > 0).then_some(word as i32 / 2)).collect::<Vec<_>>())
            };
            columns.push(("review", Arc::new((0..rows).map(review).collect::<StringArray>())));
            columns.push(("tags", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>((0..rows).map(tags)))));
        }

        let objective = objective.replace("multiclass", "log_loss");
        let mut constants = json!({"objective": objective, "n_trees": 4, "seed": seed});
        if objective == "formula" {
            let [loss, link] = pick(random, &FORMULAS);
            (constants["objective"], constants["loss"], constants["link"]) = (Value::Null, loss.into(), link.into());
        }
        if objective == "cox" {
            columns.push(("event", Arc::new(count.iter().map(|v| v.map(|v| v != 3.0)).collect::<BooleanArray>())));
        }
        if has_text {
            constants["text"] = json!(["review"]);
        }
        let is_multiclass = is_multiclass(&columns);
        let choices = [
            ("max_leaves", json!(pick(random, &[2, 5, 300]))),
            ("max_bins", json!(pick(random, &[2, 16, 1000]))),
            ("max_depth", json!(3)),
            ("min_leaf_rows", json!(1)),
            ("l1", json!(0.5)),
            ("l2", json!(0)),
            ("row_sample", json!(1)),
            ("feature_sample", json!(1)),
            ("early_stopping", json!(2)),
            ("categorical", json!(["count"])),
            ("interactions", json!([["smooth", "few"], ["few", "wild"]])),
            ("monotone", if is_multiclass { Value::Null } else { json!({"smooth": 1, "wild": -1}) }),
            ("quantile", if objective == "quantile" { json!([0.2, 0.9]) } else { Value::Null }),
        ];
        choices.into_iter().filter(|_| random.u8(..3) == 0).for_each(|(name, value)| constants[name] = value);
        let validation_mask = Arc::new(count.iter().map(|v| v.map(|v| v < 2.0)).collect::<BooleanArray>());
        for (name, column) in
            PER_ROW_OPTIONS.into_iter().zip([floats(&weight), floats(&noise), integers(&many), validation_mask])
        {
            let wanted = random.u8(..3) == 0 && !(name == "offset" && is_multiclass);
            if wanted || (name == "group" && objective == "lambdarank") {
                columns.push((name, column));
            }
        }
        if ["poisson", "gamma", "tweedie"].contains(&objective.as_str()) && random.u8(..3) == 0 {
            columns.push(("exposure", floats(&weight)));
        }
        Self { columns, constants }
    }

    /// Returns a call with few options, on a table whose structure training has to find.
    pub fn with_structure(structure: Structure) -> Self {
        const ENTITIES: usize = 150;
        const MONTHS: usize = 15;
        let random = &mut Rng::with_seed(structure as u64);
        let traits: Vec<[f64; 5]> = (0..ENTITIES).map(|_| std::array::from_fn(|_| random.f64())).collect();
        let mut column = |value: &dyn Fn(usize, usize, f64) -> f64| {
            let values = (0..ENTITIES * MONTHS).map(|row| value(row / MONTHS, row % MONTHS, random.f64()));
            Arc::new(Float64Array::from_iter_values(values)) as ArrayRef
        };
        if structure == Structure::Counts {
            // The first rows of each of these columns hold every combination of two features and a label once.
            let columns = [
                ("y", column(&|_, month, _| (month % 2) as f64)),
                ("plan", column(&|_, month, _| (month / 2) as f64)),
                ("region", column(&|entity, _, _| entity as f64)),
                (
                    "weight",
                    column(&|entity, month, noise| (1.0 + 90.0 * noise + (month % 2 * entity * 50) as f64).floor()),
                ),
            ];
            let columns = columns.map(|(name, values)| (name, values.slice(0, 6 * MONTHS))).into();
            return Self { columns, constants: json!({"effort": "fast"}) };
        }
        let mut columns = vec![
            (
                "y",
                column(&|entity, month, noise| {
                    4.0 * traits[entity][4] + traits[entity][0] + 0.3 * month as f64 + noise
                }),
            ),
            ("year", column(&|_, month, _| (2020 + month / 12) as f64)),
            ("month", column(&|_, month, _| (1 + month % 12) as f64)),
        ];
        for (index, name) in ["a", "b", "c", "d"].into_iter().enumerate() {
            let movement = if structure == Structure::Attributes { 0.0 } else { 0.02 };
            columns.push((name, column(&|entity, _, noise| traits[entity][index] + movement * noise)));
        }
        if structure == Structure::Ids {
            columns.push(("customer", column(&|entity, _, _| entity as f64)));
        }
        Self { columns, constants: json!({"effort": "fast"}) }
    }

    /// Adds some of the remaining options. It may also repeat rows, as a join does, or drop the high-cardinality
    /// features.
    pub fn with_more_options(mut self, random: &mut Rng) -> Self {
        let objective = self.constants["objective"].clone();
        let is_classifier = objective == "log_loss" || objective == "hinge";
        let is_multiclass = is_multiclass(&self.columns);
        let metrics: &[&str] = match objective.as_str() {
            Some("log_loss") => &["auc", "f1", "brier", "average_precision"],
            Some("hinge") => &["accuracy"],
            Some("lambdarank") => &["ndcg"],
            Some("cox") => &["concordance"],
            _ => &["mae", "r2", "ndcg"],
        };
        let (stops_early, rows) = (random.bool(), self.n_rows() as u32);
        // Each entry is an option, whether it applies to this call, and its value.
        let choices = [
            ("effort", rows <= 5_000, json!(pick(random, &["fast", "normal", "best"]))),
            ("learning_rate", true, json!(0.7)),
            ("min_gain", true, json!(0.01)),
            ("min_leaf_hessian", true, json!(2)),
            ("row_sample", true, json!(0.6)),
            ("feature_sample", true, json!(0.3)),
            ("threads", true, json!(1)),
            ("exclude", true, json!("day")),
            ("base_score", !is_multiclass, json!(0.25)),
            ("huber_delta", objective == "huber", json!(0.3)),
            ("tweedie_power", objective == "tweedie", json!(1.2)),
            ("class_weight", is_classifier, json!("balanced")),
            ("class_weight", is_classifier && !is_multiclass, json!({"true": 3})),
            ("labels", is_multiclass, (0..6).rev().map(|label| format!("class {label}")).collect()),
            ("validation_fraction", self.column("validation").is_none(), json!(0.3)),
            ("metric", stops_early, json!(pick(random, metrics))),
            ("refit", stops_early, json!(random.bool())),
        ];
        for (name, _, value) in choices.into_iter().filter(|&(_, applies, _)| applies && random.u8(..3) == 0) {
            self.constants[name] = value;
        }
        match random.u8(..8) {
            0 => self.constants["holdout"] = json!("random"),
            choice @ (1 | 2) => {
                self.columns.push(("time", self.column("day").unwrap().clone()));
                if choice == 2 && rows >= 300 && self.column("validation").is_none() {
                    self.constants["gap"] = json!("1w");
                }
            }
            _ => {}
        }
        if stops_early {
            self.constants["early_stopping"] = json!(2);
        }
        if rows <= 300 && random.bool() {
            self.constants["n_trees"] = Value::Null;
        }
        let is_constrained = ["monotone", "interactions"].iter().any(|&name| !self.constants[name].is_null());
        if rows <= 900
            && stops_early
            && !is_constrained
            && self.constants["seed"].as_u64().is_some_and(|seed| seed % 2 == 0)
        {
            self.constants["hybrid"] = json!(true);
        }
        match random.u8(..6) {
            0 => self.take((0..rows).map(|_| random.u32(..rows.div_ceil(4))).collect()),
            1 => self.without("smooth").without("wild").without("many").without("day").without_feature_options(),
            _ => self,
        }
    }

    /// Removes the options that name features.
    fn without_feature_options(mut self) -> Self {
        ["monotone", "interactions", "exclude"].into_iter().for_each(|name| self.constants[name] = Value::Null);
        self
    }

    /// Adds the option `fold`, which follows the group if there is one. It is NULL on a few rows.
    pub fn with_fold_column(mut self) -> Self {
        let values = self.column("group").or(self.column("count")).unwrap().as_primitive::<Int32Type>();
        self.columns.push(("fold", Arc::new(values.unary::<_, Int32Type>(|value| value % 3))));
        self
    }

    /// Divides the rows among shards at random. Rows of one group, or else rows with the same features, stay together.
    pub fn divide(&self, n_shards: usize, random: &mut Rng) -> Vec<Self> {
        let is_key = |name: &str| match self.column("group") {
            Some(_) => name == "group",
            None => !["y", "review", "tags"].contains(&name) && !PER_ROW_OPTIONS.contains(&name),
        };
        // Training reads NaN as NULL and -0 as 0, so the keys below do not tell those apart.
        let text = |(_, values): &(_, ArrayRef)| arrow_cast::cast(values, &DataType::Utf8).unwrap();
        let keys: Vec<ArrayRef> = self.columns.iter().filter(|(name, _)| is_key(name)).map(text).collect();
        let (mut shards, mut shard_by_key) = (vec![Vec::new(); n_shards], HashMap::new());
        for row in 0..self.n_rows() {
            let values = keys.iter().map(|key| key.is_valid(row).then(|| key.as_string::<i32>().value(row)));
            let key: Vec<_> =
                values.map(|value| value.filter(|&v| v != "NaN").map(|v| v.trim_start_matches('-'))).collect();
            // The first shards get most of the rows, and the last often gets none.
            let shard = *shard_by_key.entry(key).or_insert_with(|| (random.f64().powi(3) * n_shards as f64) as usize);
            shards[shard].push(row as u32);
        }
        shards.into_iter().map(|rows| self.take(rows)).collect()
    }

    /// Returns the same call on some of its rows.
    pub fn take(&self, rows: Vec<u32>) -> Self {
        let rows = UInt32Array::from(rows);
        let take = |(name, values): &(_, ArrayRef)| (*name, arrow_select::take::take(values, &rows, None).unwrap());
        Self { columns: self.columns.iter().map(take).collect(), constants: self.constants.clone() }
    }

    pub fn n_rows(&self) -> usize {
        let (_, target) = &self.columns[0];
        target.len()
    }

    pub fn column(&self, name: &str) -> Option<&ArrayRef> {
        self.columns.iter().find(|(other, _)| *other == name).map(|(_, values)| values)
    }

    pub fn without(mut self, name: &str) -> Self {
        self.columns.retain(|(other, _)| *other != name);
        self
    }

    /// Returns the target, the features and the options.
    pub fn arguments(&self) -> (Column, Vec<Column>, Options) {
        self.split_columns(self.columns.iter().map(|(name, values)| Column::new(*name, values.clone())).collect())
    }

    /// Returns the same [arguments](Self::arguments), with rows and columns shuffled, types changed, and columns cut
    /// into chunks.
    pub fn disguised_arguments(&self, random: &mut Rng) -> (Column, Vec<Column>, Options) {
        let mut order: Vec<u32> = (0..self.n_rows() as u32).collect();
        random.shuffle(&mut order);
        let order = UInt32Array::from(order);
        let dictionary = |values| DataType::Dictionary(DataType::UInt16.into(), Box::new(values));
        let mut disguise = |(name, values): &(&str, ArrayRef)| {
            let data_types = match values.data_type() {
                DataType::Utf8 => vec![DataType::LargeUtf8, DataType::Utf8View, dictionary(DataType::Utf8)],
                DataType::Int32 => {
                    vec![DataType::Int64, DataType::Float32, DataType::Decimal128(12, 2), dictionary(DataType::Int32)]
                }
                DataType::List(_) => {
                    [DataType::Int64, DataType::Utf8View].map(|item| DataType::new_large_list(item, true)).into()
                }
                DataType::Date32 => vec![DataType::Date64, DataType::Timestamp(TimeUnit::Nanosecond, None)],
                other => vec![other.clone()],
            };
            let values = arrow_select::take::take(values, &order, None).unwrap();
            let values = arrow_cast::cast(&values, &pick(random, &data_types)).unwrap();
            let mut ends: Vec<usize> = (0..4).map(|_| random.usize(..=values.len())).chain([0, values.len()]).collect();
            ends.sort_unstable();
            Column::chunked(*name, ends.windows(2).map(|ends| values.slice(ends[0], ends[1] - ends[0])).collect())
        };
        let mut columns: Vec<Column> = self.columns.iter().map(&mut disguise).collect();
        random.shuffle(&mut columns[1..]);
        self.split_columns(columns)
    }

    /// Sorts columns into the target, the features and the per-row options.
    fn split_columns(&self, mut columns: Vec<Column>) -> (Column, Vec<Column>, Options) {
        let target = columns.remove(0);
        let (per_row, features): (Vec<_>, Vec<_>) =
            columns.into_iter().partition(|c| PER_ROW_OPTIONS.contains(&c.name()));
        let add = |options: Options, column: Column| options.with_column(column.name().to_owned(), column);
        (target, features, per_row.into_iter().fold(super::tables::options(self.constants.clone()), add))
    }
}
