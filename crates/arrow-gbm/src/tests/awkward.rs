//! Random tables and options, and the same values in other physical forms.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int32Array, StringArray, UInt32Array};
use arrow_schema::{DataType, TimeUnit};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{Column, Options};

/// A training call. The first column is the target, and those named after options are per-row options.
pub(super) struct Call {
    columns: Vec<(&'static str, ArrayRef)>,
    pub constants: Value,
}

const PER_ROW: [&str; 4] = ["weight", "offset", "group", "validation"];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

impl Call {
    pub fn random(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let rows = pick(random, &[1, 2, 7, 60, 300, 300, 900, 5_000, 5_000, 40_000]);
        let mut values = |nulls: f64, make: &dyn Fn(f64) -> f64| -> Vec<Option<f64>> {
            (0..rows).map(|_| (random.f64() >= nulls).then(|| make(random.f64()))).collect()
        };
        let odd = |u: f64| {
            [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0].get((u * 50.0) as usize).map_or(1.0 / (u - 0.5), |&x| x)
        };
        let (smooth, wild, count) = (values(0.0, &|u| u), values(0.1, &odd), values(0.05, &|u| (u * 9.0).floor()));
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
        let objective = pick(random, &[&objectives[..], &["log_loss", "multiclass", "hinge", "lambdarank"]].concat());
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

        let objective = objective.replace("multiclass", "log_loss");
        let mut constants = json!({"objective": objective, "n_trees": 4, "seed": seed});
        let is_multiclass = columns[0].1.data_type() == &DataType::Utf8;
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
        let marks = Arc::new(count.iter().map(|v| v.map(|v| v < 2.0)).collect::<BooleanArray>());
        for (name, column) in PER_ROW.into_iter().zip([floats(&weight), floats(&noise), integers(&many), marks]) {
            let wanted = random.u8(..3) == 0 && !(name == "offset" && is_multiclass);
            if wanted || (name == "group" && objective == "lambdarank") {
                columns.push((name, column));
            }
        }
        Self { columns, constants }
    }

    pub fn without(mut self, name: &str) -> Self {
        self.columns.retain(|column| column.0 != name);
        self
    }

    /// The target, features and options.
    pub fn plain(&self) -> (Column, Vec<Column>, Options) {
        self.arguments(self.columns.iter().map(|(name, values)| Column::new(*name, values.clone())).collect())
    }

    /// The same, with rows and columns shuffled, types changed, and columns cut into slices.
    pub fn disguised(&self, random: &mut Rng) -> (Column, Vec<Column>, Options) {
        let mut order: Vec<u32> = (0..self.columns[0].1.len() as u32).collect();
        random.shuffle(&mut order);
        let order = UInt32Array::from(order);
        let dictionary = |values| DataType::Dictionary(DataType::UInt16.into(), Box::new(values));
        let mut disguise = |(name, values): &(&str, ArrayRef)| {
            let forms = match values.data_type() {
                DataType::Utf8 => vec![DataType::LargeUtf8, DataType::Utf8View, dictionary(DataType::Utf8)],
                DataType::Int32 => {
                    vec![DataType::Int64, DataType::Float32, DataType::Decimal128(12, 2), dictionary(DataType::Int32)]
                }
                DataType::Date32 => vec![DataType::Date64, DataType::Timestamp(TimeUnit::Nanosecond, None)],
                other => vec![other.clone()],
            };
            let values = arrow_select::take::take(values, &order, None).unwrap();
            let values = arrow_cast::cast(&values, &pick(random, &forms)).unwrap();
            let mut ends: Vec<usize> = (0..4).map(|_| random.usize(..=values.len())).chain([0, values.len()]).collect();
            ends.sort_unstable();
            Column::chunked(*name, ends.windows(2).map(|ends| values.slice(ends[0], ends[1] - ends[0])).collect())
        };
        let mut columns: Vec<Column> = self.columns.iter().map(&mut disguise).collect();
        random.shuffle(&mut columns[1..]);
        self.arguments(columns)
    }

    fn arguments(&self, mut columns: Vec<Column>) -> (Column, Vec<Column>, Options) {
        let target = columns.remove(0);
        let (per_row, features): (Vec<_>, Vec<_>) = columns.into_iter().partition(|c| PER_ROW.contains(&c.name()));
        let add = |options: Options, column: Column| options.with_column(column.name().to_owned(), column);
        (target, features, per_row.into_iter().fold(super::tables::options(self.constants.clone()), add))
    }
}
