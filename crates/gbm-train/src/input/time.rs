//! Finds what puts the rows in order of time: the option `time`, a feature that is a date, or the parts of a date.

use std::borrow::Cow;

use gbm_base::data::{FeatureType, trim_and_lowercase};
use gbm_base::error::quote_list;
use gbm_base::numeric::{Merge, MinMax};
use gbm_base::{Result, ensure};
use gbm_model::model::{Buckets, Distribution};
use gbm_shard::requests::bin::TimePart;
use gbm_shard::requests::counts::SketchTimes;
use gbm_shard::{Selection, Shard};
use gbm_tree::binning::FeatureProfile;

use super::bins::ChosenBins;
use super::gap::{DAY_SECONDS, Gap, TimeScale};
use super::ids::split_words;
use crate::config::TrainConfig;

/// A feature of whole numbers such as 202401 is a date if its name has one of these words.
const DATE_WORDS: [&str; 7] = ["date", "day", "month", "period", "snapshot", "yyyymm", "yyyymmdd"];
/// A date whose name has a word that begins with one of these is seldom the time of its row.
const OTHER_EVENTS: [&str; 14] = [
    "due", "end", "etl", "expir", "export", "first", "ingest", "join", "last", "load", "modif", "renew", "sign",
    "updat",
];
/// Nor is one that covers less time than this. It is more likely to say when the table was loaded.
const MIN_USUAL_SPREAD: f64 = 14.0 * DAY_SECONDS;
const MIN_CODED_PART: f64 = 19_000.0;
/// A sum of parts must stay below this, to be exact.
const MAX_COMBINED_TIME: f64 = 1e15;

/// What the times of the rows mean. The shard holds the times themselves.
pub(crate) struct TimeAxis {
    /// The quoted names of the features that give the time, or else of the option.
    pub name: String,
    /// Whether the option `time` gives the times.
    pub is_given: bool,
    /// The features that add up to a row's time, with the longest unit first. With the option `time`, this has the
    /// feature that is the same column, if there is one.
    pub features: Vec<TimeFeature>,
    /// The features that say when a row was, and whose effects may therefore not last.
    pub dating_features: Vec<usize>,
    pub gap: Option<Gap>,
}

#[derive(Clone, Copy)]
pub(crate) struct TimeFeature {
    pub feature: usize,
    pub unit: TimeUnit,
    pub scale: TimeScale,
    /// The time that passes when the feature rises by 1.
    pub length: f64,
    pub range: MinMax,
    pub has_missing: bool,
    /// The seconds between its first and its last decile.
    spread: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TimeUnit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    /// The feature is the whole time: a date, a timestamp, a number such as 202401, or the column in the option `time`.
    Whole,
}

impl TimeUnit {
    fn from_name(name: &str) -> Option<Self> {
        // A field of a struct is named by the part after the last dot.
        Some(match trim_and_lowercase(name).rsplit('.').next()? {
            "year" => Self::Year,
            "quarter" => Self::Quarter,
            "month" => Self::Month,
            "week" => Self::Week,
            "day" => Self::Day,
            _ => return None,
        })
    }

    fn seconds(self) -> f64 {
        match self {
            Self::Year => 365.25 * DAY_SECONDS,
            Self::Quarter => Self::Year.seconds() / 4.0,
            Self::Month => Self::Year.seconds() / 12.0,
            Self::Week => 7.0 * DAY_SECONDS,
            Self::Day => DAY_SECONDS,
            Self::Whole => 1.0,
        }
    }
}

impl TimeAxis {
    /// Returns the table's time, if the option `time` gives one or if training may look for one and finds it.
    pub(super) fn find(config: &TrainConfig, bins: &ChosenBins, may_search: bool) -> Result<Option<Self>> {
        let found = find_time_features(bins);
        let dating_features = dating_features(&found);
        if let Some((name, time_type)) = &config.columns.time {
            ensure!(
                matches!(time_type, FeatureType::Number | FeatureType::Timestamp),
                Data,
                "time '{name}' must hold dates, timestamps or numbers, but it holds {}. Cast it to a date. \
                 In SQL, write the column's name without quotes.",
                time_type.plural()
            );
            return Ok(Some(Self {
                // SQL does not give the column's name, and every engine must write the same model.
                name: "the option 'time'".into(),
                is_given: true,
                features: Vec::new(),
                dating_features,
                gap: None,
            }));
        }

        let features = if may_search { found } else { Vec::new() };
        ensure!(
            config.gap.is_none() || features.len() == 1,
            Option,
            "option 'gap' needs the time of each row. Give a column of dates or numbers as the option 'time'. \
             Training finds one itself only without 'group', 'n_trees' and 'holdout'."
        );
        let Some(first) = features.first() else { return Ok(None) };
        let gap = config.gap.as_deref().map(|gap| Gap::parse(gap, first.scale, first.range)).transpose()?;
        let name = quote_list(features.iter().map(|part| &bins.mapper.features[part.feature].name));
        Ok(Some(Self { name, is_given: false, features, dating_features, gap }))
    }

    /// Completes an axis that the option `time` gives, once the shard has binned its rows.
    ///
    /// It parses the gap, and finds any feature that is the same column. That feature is recognised by having the same
    /// distribution, since SQL does not give the column's name.
    pub(super) fn complete(
        &mut self,
        config: &TrainConfig,
        bins: &ChosenBins,
        shard: &dyn Shard,
        max_bins: usize,
    ) -> Result<()> {
        let sketch = shard.ask(&SketchTimes { selection: Cow::Owned(Selection::default()), max_bins })?;
        let range = MinMax::merge_all(sketch.runs().iter().map(|run| run.values)).unwrap_or_default();
        let has_dates = matches!(config.columns.time, Some((_, FeatureType::Timestamp)));
        let scale = if has_dates { TimeScale::Seconds } else { TimeScale::of_numbers(range) };
        self.gap = config.gap.as_deref().map(|gap| Gap::parse(gap, scale, range)).transpose()?;

        let times = FeatureProfile::Numbers(sketch).distribution(bins.distributions[0].rows as usize);
        let position = bins.distributions.iter().position(|distribution| *distribution == times);
        if let Some(time) = position.and_then(|feature| describe(bins, feature, TimeUnit::Whole)) {
            self.name = quote_list([&bins.mapper.features[time.feature].name]);
            self.features.push(time);
            self.dating_features.push(time.feature);
        }
        Ok(())
    }

    /// Returns what a shard needs to compute the times from the features.
    pub(super) fn parts(&self) -> Vec<TimePart> {
        let features = self.features.iter().filter(|_| !self.is_given);
        features.map(|&TimeFeature { feature, length, .. }| TimePart { feature, length }).collect()
    }

    /// Returns the index in `features` of the longest part that varies, if its differences are lengths of time.
    pub fn leading_part(&self) -> Option<usize> {
        let index = self.features.iter().position(|part| part.range.min < part.range.max)?;
        let TimeFeature { unit, scale, range, .. } = self.features[index];
        // A week such as 202453, or a quarter such as 20244, is coded too.
        let is_coded = scale.is_coded() || (unit != TimeUnit::Whole && range.min >= MIN_CODED_PART);
        (!is_coded).then_some(index)
    }

    /// Returns the time at which every feature has its lowest value.
    pub fn origin(&self) -> f64 {
        self.features.iter().map(|part| part.range.min * part.length).sum()
    }

    /// Returns the value of each of the features at a time.
    pub fn feature_values(&self, time: f64) -> Vec<f64> {
        if self.features.len() == 1 {
            return vec![time];
        }
        let mut remainder = time - self.origin();
        let value_of = |part: &TimeFeature| {
            let steps = (remainder / part.length).floor();
            remainder -= steps * part.length;
            part.range.min + steps
        };
        self.features.iter().map(value_of).collect()
    }
}

/// Returns the one date, or the parts of a date, that is most likely to say when each row was.
///
/// Other dates, such as that of a birth or of the end of a contract, lie at varying distances from that time. So they
/// are spread more widely than it is.
fn find_time_features(bins: &ChosenBins) -> Vec<TimeFeature> {
    let has_word = |feature: usize, test: &dyn Fn(&str) -> bool| {
        split_words(&bins.mapper.features[feature].name).iter().any(|word| test(word))
    };
    let is_date = |date: &TimeFeature| {
        let is_coded_date = date.scale.is_coded() && has_word(date.feature, &|word| DATE_WORDS.contains(&word));
        let is_birth = has_word(date.feature, &|word| word.contains("birth") || ["dob", "born"].contains(&word));
        (date.scale == TimeScale::Seconds || is_coded_date) && !is_birth && date.range.min < date.range.max
    };
    let dates =
        (0..bins.mapper.features.len()).filter_map(|index| describe(bins, index, TimeUnit::Whole)).filter(is_date);
    let is_unlikely = |date: &TimeFeature| {
        let is_other_event = has_word(date.feature, &|word| OTHER_EVENTS.iter().any(|event| word.starts_with(event)));
        is_other_event || date.spread < MIN_USUAL_SPREAD
    };
    let date = dates.min_by(|a, b| is_unlikely(a).cmp(&is_unlikely(b)).then(a.spread.total_cmp(&b.spread)));

    let parts = find_parts(bins);
    let Some(date) = date else { return parts };
    // Without a year, parts within their usual ranges may repeat in each year of the date.
    let prefers_parts = parts.first().is_some_and(|first| {
        let is_whole_time = first.unit == TimeUnit::Year || first.range.max > last_in_a_year(first.unit);
        let is_narrower = 2.0 * (first.spread + first.unit.seconds()) < date.spread;
        date.spread < DAY_SECONDS || (is_whole_time && (is_narrower || is_unlikely(&date)))
    });
    if prefers_parts { parts } else { vec![date] }
}

fn last_in_a_year(unit: TimeUnit) -> f64 {
    (TimeUnit::Year.seconds() / unit.seconds()).ceil()
}

/// Returns the features that are whole numbers and are named as the parts of a date, with the longest unit first.
/// Returns none if they never vary.
fn find_parts(bins: &ChosenBins) -> Vec<TimeFeature> {
    use TimeUnit::*;
    let find = |unit: TimeUnit| {
        let is_part = |&index: &usize| {
            let feature = &bins.mapper.features[index];
            let is_whole_number = feature.feature_type == FeatureType::Number && bins.has_whole_numbers[index];
            is_whole_number && TimeUnit::from_name(&feature.name) == Some(unit)
        };
        describe(bins, (0..bins.mapper.features.len()).find(is_part)?, unit).filter(|part| !part.scale.is_coded())
    };
    let (month_or_week, day) = (find(Month).or_else(|| find(Week)), find(Day));
    let within_year = month_or_week.or_else(|| find(Quarter).filter(|_| day.is_none()));
    let mut parts: Vec<TimeFeature> = [find(Year), within_year, day].into_iter().flatten().collect();
    let mut length = 1.0;
    for part in parts.iter_mut().rev() {
        part.length = length;
        length *= part.range.max - part.range.min + 1.0;
    }
    let largest_time: f64 = parts.iter().map(|part| part.length * part.range.max.abs().max(-part.range.min)).sum();
    if length > 1.0 && largest_time < MAX_COMBINED_TIME { parts } else { Vec::new() }
}

/// Returns `None` unless the feature is numeric, and has a value in most rows.
fn describe(bins: &ChosenBins, feature: usize, unit: TimeUnit) -> Option<TimeFeature> {
    let Distribution { rows, missing, buckets, .. } = &bins.distributions[feature];
    let &Buckets::Numbers { range: [min, max], ref edges } = buckets else { return None };
    let range = MinMax { min, max };
    let scale = match bins.mapper.features[feature].feature_type {
        FeatureType::Timestamp => TimeScale::Seconds,
        _ if bins.has_whole_numbers[feature] => TimeScale::of_numbers(range),
        _ => TimeScale::Numbers,
    };
    let spread = match (scale.decode(min).zip(scale.decode(max)), &edges[..]) {
        (Some((first, last)), _) if scale.is_coded() => last - first,
        (_, [first, .., last]) => (last - first) * unit.seconds(),
        _ => (max - min) * unit.seconds(),
    };
    let is_usable = 2 * missing < *rows && (max - min).is_finite();
    is_usable.then_some(TimeFeature { feature, unit, scale, length: 1.0, range, has_missing: *missing > 0, spread })
}

/// Returns the time features, except for a season that training sees in several years.
fn dating_features(features: &[TimeFeature]) -> Vec<usize> {
    let has_several_years =
        features.first().is_some_and(|first| first.unit == TimeUnit::Year && first.range.min < first.range.max);
    let is_season = |part: &TimeFeature| {
        has_several_years && matches!(part.unit, TimeUnit::Quarter | TimeUnit::Month | TimeUnit::Week)
    };
    features.iter().filter(|part| !is_season(part)).map(|part| part.feature).collect()
}
