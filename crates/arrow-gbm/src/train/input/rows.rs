//! Reads the target and the per-row options, and finds the rows that can be used.

use rayon::prelude::*;

use super::job::Job;
use crate::data::Dataset;
use crate::data::{Categories, Family, MISSING, Source, factorize};
use crate::data::{Rows, row_count};
use crate::error::{ensure, error};
use crate::numeric::TASK_ROWS;
use crate::options::declared::{GROUP, INIT_MODEL, OFFSET, VALIDATION, WEIGHT};
use crate::{Column, Result};

pub(super) struct Usable {
    /// A text target is given as codes among `texts`.
    pub dataset: Dataset,
    pub texts: Option<Categories>,
    /// The rows with a NULL or NaN target, weight or offset.
    pub skipped: usize,
}

pub(super) fn read(job: &Job) -> Result<Usable> {
    let settings = job.settings;
    let columns = job.features.iter().chain(settings.columns()).chain([job.target]);
    let is_model = |column: &&Column| settings.column(INIT_MODEL).is_some_and(|model| std::ptr::eq(*column, model));
    let all = Rows::Range(0..row_count(columns.filter(|column| !is_model(column)))?);

    let source = Source::new(job.target, "target")?;
    let (texts, target) = match source.family {
        Family::Text => {
            let (texts, codes) = factorize(&source, &all);
            (Some(texts), codes.into_iter().map(|code| if code == MISSING { f64::NAN } else { code.into() }).collect())
        }
        _ => (None, Source::numeric(job.target, "target")?.numbers(&all)),
    };
    let numbers =
        |column: Option<&Column>, role| column.map(|c| Ok(Source::numeric(c, role)?.numbers(&all))).transpose();
    let (weight, offset) = (numbers(settings.column(WEIGHT), "weight")?, numbers(settings.column(OFFSET), "offset")?);
    let mut dataset = Dataset { target, weight, offset, ..Dataset::default() };

    let is_null =
        |row: usize| dataset.target[row].is_nan() | dataset.weight_of(row).is_nan() | dataset.offset_of(row).is_nan();
    let is_absent = |row: usize| dataset.weight_of(row) == 0.0;
    let count = |test: &(dyn Fn(usize) -> bool + Sync)| {
        (0..all.len()).into_par_iter().with_min_len(TASK_ROWS).filter(|&row| test(row)).count()
    };
    let mut skipped = 0;
    if count(&|row| is_null(row) | is_absent(row)) > 0 {
        skipped = count(&|row| is_null(row) & !is_absent(row));
        dataset = dataset.subset(|row| !(is_null(row) | is_absent(row)));
    }

    require(job.target, "target", &dataset.target, "finite", f64::is_finite)?;
    if let Some((column, weight)) = settings.column(WEIGHT).zip(dataset.weight.as_ref()) {
        require(column, "weight", weight, "finite and 0 or more", |weight| (0.0..f64::INFINITY).contains(&weight))?;
    }
    if let Some((column, offset)) = settings.column(OFFSET).zip(dataset.offset.as_ref()) {
        require(column, "offset", offset, "finite", f64::is_finite)?;
    }
    dataset.weight.take_if(|weight| weight.iter().all(|&weight| weight == 1.0));
    if let Some(column) = settings.column(GROUP) {
        // As in GROUP BY, the NULLs form one group.
        let (groups, codes) = factorize(&Source::new(column, "group")?, &dataset.rows());
        dataset.group = Some(codes.into_iter().map(|code| code.min(groups.len() as u32)).collect());
    }
    Ok(Usable { dataset, texts, skipped })
}

/// Refuses values that fail a test. It shows the least, so that row order does not change the message.
pub(super) fn require(
    column: &Column,
    role: &str,
    values: &[f64],
    needs: &str,
    test: impl Fn(f64) -> bool + Sync,
) -> Result<()> {
    match values.par_iter().with_min_len(TASK_ROWS).filter(|&&value| !test(value)).min_by(|a, b| a.total_cmp(b)) {
        Some(value) => Err(error!(
            Data,
            "{role} '{}' must be {needs}, but it holds {value}. Filter such rows out, or set them to NULL.",
            column.name()
        )),
        None => Ok(()),
    }
}

/// For each row, whether the option `validation` marks it. Empty without that option.
pub(crate) fn marks(job: &Job, dataset: &Dataset) -> Result<Vec<bool>> {
    let Some(column) = job.settings.column(VALIDATION) else { return Ok(Vec::new()) };
    let source = Source::new(column, "validation")?;
    ensure!(
        source.is_boolean() || column.is_all_null(),
        Data,
        "validation '{}' must hold booleans, but its type is {}. Compare it with something, as in x > 0. \
         To hold out a share of the rows, use 'validation_fraction'.",
        column.name(),
        column.value_type()
    );
    Ok(source.numbers(&dataset.rows()).into_iter().map(|mark| mark == 1.0).collect())
}
