//! The declaration of an option, and the values that it accepts. A JSON value is either normalised or refused.

use std::collections::BTreeSet;

use gbm_base::data::format_number;
use gbm_base::error::{quote_list, suggest_name};
use gbm_base::{Result, ensure, error, limits};
use serde_json::{Map, Value};

use super::other_libraries;
use crate::formula::{Formula, Link};
use crate::model::ObjectiveKind;

const MAX_SEASONS: usize = 4;

/// The options of one function, in groups that functions share.
pub type Specs = &'static [&'static [&'static OptionSpec]];

/// Returns the declaration of an option. For an unknown name, the error suggests the right one.
pub fn find_spec(specs: Specs, name: &str) -> Result<&'static OptionSpec> {
    let all = || specs.iter().flat_map(|group| group.iter().copied());
    if let Some(spec) = all().find(|spec| spec.name == name) {
        return Ok(spec);
    }
    let our_name = other_libraries::our_option_name(name).filter(|ours| all().any(|spec| spec.name == *ours));
    let advice = match our_name {
        Some(ours) => format!("Here it is called '{ours}'."),
        None => suggest_name(name, all().map(|spec| spec.name)),
    };
    Err(error!(Option, "unknown option '{name}'. {advice}"))
}

/// Returns whether a name is that of an option, another library's name for one, or one of those with a typing error.
pub fn resembles_option(specs: Specs, name: &str) -> bool {
    let name = name.to_lowercase();
    let our_name = other_libraries::our_option_name(&name).unwrap_or(&name);
    // A first letter is seldom mistyped, and `height` is no mistake for `weight`.
    let is_alike = |option: &str| option.get(..1) == our_name.get(..1) && strsim::osa_distance(option, our_name) <= 1;
    specs.iter().flat_map(|group| group.iter()).any(|spec| is_alike(spec.name))
}

/// The declaration of one option.
#[derive(Debug)]
pub struct OptionSpec {
    pub name: &'static str,
    pub group: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub description: &'static str,
}

/// The values that an option accepts. Where a value has several spellings, its comment names the normal form.
#[derive(Debug)]
pub enum Kind {
    /// An integer between a minimum and a maximum, both included.
    Integer(u64, u64),
    /// A finite number that satisfies a predicate. The text describes the predicate to users.
    Number(&'static str, fn(f64) -> bool),
    Flag,
    Text,
    /// A loss, written as a formula.
    Formula,
    Choice(&'static [&'static str]),
    /// Text, a number or a boolean. Normalised to text.
    Label,
    /// A list of distinct labels.
    Labels,
    /// One name or a list of them. Normalised to a list.
    Names,
    /// A list of lists of names.
    NameLists,
    /// One quantile level between 0 and 1, or a list of them. Normalised to an ascending list.
    Levels,
    /// A duration or a count of units. Normalised to text.
    Step,
    /// One number of steps or a list of them. Normalised to an ascending list.
    Seasons,
    /// A date, a timestamp or an integer. Normalised to text, which the reader of the option parses.
    Time,
    /// A country's code, or a list of dates as text.
    Holidays,
    /// `balanced`, or a map from label to weight.
    ClassWeights,
    /// A map from name to 1, -1 or 0.
    Directions,
    /// A map from name to a list of distinct labels, which keep their types.
    LabelLists,
    /// A binary column.
    Model,
    /// A column with a value on each row.
    PerRow(RowValues),
}

/// What the column of a per-row option holds.
#[derive(Debug)]
pub enum RowValues {
    Numbers,
    NonNegativeNumbers,
    Integers,
    Booleans,
    /// Dates, timestamps or numbers.
    Times,
    Structs,
    AnyValues,
}

impl OptionSpec {
    /// Returns the option's name, which is the same in every engine.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Returns the heading under which the manual lists the option.
    pub fn group(&self) -> &'static str {
        self.group
    }

    /// Describes the option's type and range in words, for the manual and for errors.
    pub fn kind(&self) -> String {
        match &self.kind {
            Kind::Integer(min, max) => format!("an integer from {min} to {max}"),
            Kind::Choice(choices) => format!("one of {}", quote_list(*choices)),
            Kind::Number(text, _) => (*text).into(),
            Kind::Flag => "true or false".into(),
            Kind::Text => "text".into(),
            Kind::Formula => "text: a SQL expression of target and prediction".into(),
            Kind::Label => "a label".into(),
            Kind::Labels => "a list of distinct labels".into(),
            Kind::Names => "a list of feature names".into(),
            Kind::NameLists => "a list of lists of feature names".into(),
            Kind::Levels => "a number between 0 and 1, or a list of distinct ones".into(),
            Kind::Step => "a duration as text, or a number for times that are numbers".into(),
            Kind::Seasons => {
                format!("an integer from 1 to {}, or a list of up to {MAX_SEASONS}", limits::FORECAST_STEPS)
            }
            Kind::Time => "a date, a timestamp or an integer, like the times".into(),
            Kind::Holidays => "a country's code, such as 'US', or a list of dates".into(),
            Kind::ClassWeights => "'balanced', or a map from label to a positive number".into(),
            Kind::Directions => "a map from feature name to 1 or -1".into(),
            Kind::LabelLists => "a map from feature name to a list of distinct values".into(),
            Kind::Model => "a model".into(),
            Kind::PerRow(RowValues::Numbers) => "a column of numbers".into(),
            Kind::PerRow(RowValues::NonNegativeNumbers) => "a column of numbers of 0 or more".into(),
            Kind::PerRow(RowValues::Integers) => "a column of integers".into(),
            Kind::PerRow(RowValues::Booleans) => "a column of booleans".into(),
            Kind::PerRow(RowValues::Times) => "a column of dates, timestamps or numbers".into(),
            Kind::PerRow(RowValues::Structs) => "a column of structs".into(),
            Kind::PerRow(RowValues::AnyValues) => "a column of any values".into(),
        }
    }

    /// Returns the type of the option's value as an identifier, for programs that generate bindings.
    /// For a per-row option, this is the type of one row's value.
    pub fn value_type(&self) -> &'static str {
        match &self.kind {
            Kind::Integer(..) | Kind::PerRow(RowValues::Integers) => "integer",
            Kind::Number(..) | Kind::PerRow(RowValues::Numbers | RowValues::NonNegativeNumbers) => "number",
            Kind::Flag | Kind::PerRow(RowValues::Booleans) => "boolean",
            Kind::Text | Kind::Formula => "text",
            Kind::Choice(_) => "choice",
            Kind::Label => "label",
            Kind::Labels => "labels",
            Kind::Names => "names",
            Kind::NameLists => "name_lists",
            Kind::Levels => "levels",
            Kind::Step => "step",
            Kind::Seasons => "seasons",
            Kind::Time => "time",
            Kind::Holidays => "holidays",
            Kind::ClassWeights => "class_weights",
            Kind::Directions => "directions",
            Kind::LabelLists => "label_lists",
            Kind::Model => "model",
            Kind::PerRow(RowValues::Structs) => "struct",
            Kind::PerRow(RowValues::Times | RowValues::AnyValues) => "any",
        }
    }

    /// Returns the values that an option of type `choice` accepts. The list is empty for every other type.
    pub fn choices(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Choice(choices) => choices,
            _ => &[],
        }
    }

    /// Describes in words what applies when the option is left out or NULL.
    pub fn default(&self) -> &'static str {
        self.default
    }

    /// Describes what the option does.
    pub fn description(&self) -> &'static str {
        self.description
    }

    /// Returns whether the option has a value for each row, as `weight` does.
    pub fn is_per_row(&self) -> bool {
        matches!(self.kind, Kind::PerRow(_))
    }

    pub fn takes_list(&self) -> bool {
        use Kind::{Holidays, Labels, Levels, NameLists, Names, Seasons};
        matches!(self.kind, Labels | Names | NameLists | Levels | Seasons | Holidays)
    }

    pub(crate) fn takes_column(&self) -> bool {
        matches!(self.kind, Kind::PerRow(_) | Kind::Model)
    }

    /// Returns the value in its normal form, or an error that says what the option takes.
    pub(super) fn normalise(&self, value: &Value) -> Result<Value> {
        const MAX_CHARS_SHOWN: usize = 200;
        if let (Kind::Formula, Some(text)) = (&self.kind, value.as_str()) {
            check_formula(text)?;
        }
        self.kind.normalise(value).ok_or_else(|| {
            let shown: String = value.to_string().chars().take(MAX_CHARS_SHOWN).collect();
            let advice = self.suggest_choice(value).map_or(String::new(), |advice| format!(" {advice}"));
            error!(Option, "option '{}' must be {}, but it is {shown}.{advice}", self.name, self.kind())
        })
    }

    /// Returns "Did you mean ...?" if a wrong value is close to one of the option's choices.
    fn suggest_choice(&self, value: &Value) -> Option<String> {
        let (Kind::Choice(choices), Value::String(wrong)) = (&self.kind, value) else { return None };
        let our_name = other_libraries::our_objective_name(wrong).filter(|ours| choices.contains(ours));
        let advice = suggest_name(our_name.unwrap_or(wrong), choices.iter().copied());
        advice.ends_with('?').then_some(advice)
    }
}

impl Kind {
    /// Returns the value in its normal form, or `None` if it is not of this kind.
    fn normalise(&self, value: &Value) -> Option<Value> {
        // Adding 0.0 turns -0.0 into 0.0.
        let number =
            |value: &Value, is_valid: fn(f64) -> bool| value.as_f64().filter(|&x| is_valid(x)).map(|x| x + 0.0);
        match self {
            &Self::Integer(min, max) => {
                let whole = number(value, |x| x.fract() == 0.0)?;
                (min as f64..=max as f64).contains(&whole).then(|| (whole as u64).into())
            }
            Self::Number(_, is_valid) => number(value, *is_valid).map(Value::from),
            Self::Flag => value.as_bool().map(Value::from),
            Self::Text | Self::Formula => value.as_str().map(Value::from),
            Self::Choice(choices) => value.as_str().filter(|text| choices.contains(text)).map(Value::from),
            Self::Label | Self::Step => label_text(value).map(Value::from),
            Self::Time => value.as_i64().map(|time| time.to_string().into()).or_else(|| Self::Text.normalise(value)),
            Self::Holidays if value.is_array() => Self::Names.normalise(value),
            Self::Holidays => Self::Text.normalise(value),
            Self::Labels => {
                let labels: Vec<String> = value.as_array()?.iter().map(label_text).collect::<Option<_>>()?;
                let n_distinct = labels.iter().collect::<BTreeSet<_>>().len();
                (n_distinct == labels.len() && n_distinct > 0).then(|| labels.into())
            }
            Self::Names => one_or_list(value).iter().map(|name| Self::Text.normalise(name)).collect(),
            Self::NameLists => {
                let names = |names: &Value| if names.is_array() { Self::Names.normalise(names) } else { None };
                value.as_array()?.iter().map(names).collect()
            }
            Self::Levels => {
                let levels = one_or_list(value).iter().map(|level| number(level, |q| q > 0.0 && q < 1.0));
                let mut levels: Vec<f64> = levels.collect::<Option<_>>()?;
                levels.sort_by(f64::total_cmp);
                (!levels.is_empty() && levels.is_sorted_by(|a, b| a < b)).then(|| levels.into())
            }
            Self::Seasons => {
                let season = |steps| Self::Integer(1, limits::FORECAST_STEPS as u64).normalise(steps)?.as_u64();
                let seasons: BTreeSet<u64> = one_or_list(value).iter().map(season).collect::<Option<_>>()?;
                (seasons.len() <= MAX_SEASONS).then(|| Value::from_iter(seasons))
            }
            Self::ClassWeights if value == "balanced" => Some(value.clone()),
            Self::ClassWeights => normalise_map(value, |weight| number(weight, |x| x > 0.0).map(Value::from)),
            Self::Directions => {
                normalise_map(value, |sign| number(sign, |x| [-1.0, 0.0, 1.0].contains(&x)).map(|x| (x as i64).into()))
            }
            Self::LabelLists => normalise_map(value, |labels| Self::Labels.normalise(labels).map(|_| labels.clone())),
            Self::Model | Self::PerRow(_) => None,
        }
    }
}

/// Checks that `text` parses as a loss. Other libraries take an objective's name in `loss`, so a name gets its own
/// error.
fn check_formula(text: &str) -> Result<()> {
    let objective = other_libraries::our_objective_name(text).unwrap_or(text);
    ensure!(
        !ObjectiveKind::NAMES.contains(&objective),
        Option,
        "option 'loss' takes a formula, and '{text}' is a name. Give the option 'objective' as '{objective}'."
    );
    Formula::compile(text, Link::Identity).map(drop)
}

fn one_or_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Normalises each value of a map, sorts the keys, and leaves out NULL entries.
fn normalise_map(value: &Value, normalise: impl Fn(&Value) -> Option<Value>) -> Option<Value> {
    let entries = value.as_object()?.iter().filter(|(_, value)| !value.is_null());
    let mut map: Map<_, _> =
        entries.map(|(key, value)| Some((key.clone(), normalise(value)?))).collect::<Option<_>>()?;
    map.sort_keys();
    Some(map.into())
}

/// Returns a label as text: `true`, `false`, and `1` rather than `1.0`.
pub(super) fn label_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => value.as_f64().map(format_number),
    }
}
