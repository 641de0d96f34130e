//! Combines the profiles of several files into one table. Columns match by name, and each gets a type that holds its
//! values in every file.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, FieldRef, Schema};

use crate::Result;
use crate::cells::{Ambiguity, Evidence, Style, StyleEvidence, choose_style};
use crate::error::{error, example_statement};
use crate::json::Shape;
use crate::names::ColumnNames;
use crate::profile::{Column, Layout, Profile};
use crate::reader::{FileColumn, FileReader};

/// One or more files as a table.
#[derive(Debug)]
pub struct Table {
    /// The columns, in the order in which they first appear, or in which they were declared.
    pub columns: Vec<TableColumn>,
    /// A reader for each file, in the order of the files.
    pub readers: Vec<FileReader>,
}

/// A column of a [`Table`].
#[derive(Clone, Debug)]
pub struct TableColumn {
    /// The column's name, and the narrowest type that holds its values in all the files.
    pub field: Field,
    /// The warning for a user who reads the column with that type.
    pub warning: Option<String>,
    /// The error for a user who reads the column as anything but text. If the type is `Null`, it cannot be read at all.
    pub ambiguity: Option<String>,
    /// Whether some file has rows, but does not have this column.
    pub is_missing_in_some_file: bool,
}

/// For each column of one file, its position in the table, or `None` if the table leaves it out.
type Positions = Vec<Option<usize>>;

impl Table {
    /// Combines `files`, each of which is a name and a profile. The column names come from `declared`, or else from the
    /// files.
    pub fn join(files: &[(&str, &Profile)], declared: Option<&Schema>) -> Result<Self> {
        let mut names: ColumnNames =
            declared.iter().flat_map(|schema| schema.fields()).map(|field| field.name()).collect();
        let mut positions = Vec::new();
        for (file, profile) in files {
            let file_positions = match declared {
                Some(_) => match_declared(profile, &names),
                None => merge_names(profile, &mut names),
            };
            positions.push(file_positions.map_err(|cause| error!("cannot read {file}: {cause}"))?);
        }
        let (names, evidence) = (names.as_slice(), TableEvidence::gather(files, &positions));

        let mut summaries: Vec<ColumnSummary> = names.iter().map(|_| ColumnSummary::default()).collect();
        let mut readers = Vec::new();
        for (&(file, profile), positions) in files.iter().zip(&positions) {
            let mut columns = vec![None; names.len()];
            for (column, position) in columns_in_table(profile, positions) {
                let summary = &mut summaries[position];
                let (mut shape, mut style) = (column.shape.clone(), Style::default());
                if let (Shape::Scalar(cells), Some(delimiter)) = (&mut shape, profile.layout.delimiter()) {
                    let evidence = evidence.for_column(delimiter, position);
                    let ambiguity;
                    (style, ambiguity) = choose_style(cells, delimiter, profile.options.decimal_mark, evidence);
                    summary.ambiguity = summary.ambiguity.or(ambiguity.map(|ambiguity| (file, ambiguity)));
                }
                summary.shape.merge(&shape);
                let has_floats = matches!(&shape, Shape::Scalar(cells) if cells.data_type() == DataType::Float64);
                columns[position] =
                    Some(FileColumn { name: column.name.clone(), position: column.position, style, has_floats });
            }
            for (summary, _) in summaries.iter_mut().zip(&columns).filter(|(_, column)| column.is_none()) {
                summary.first_file_without = summary.first_file_without.or((profile.n_rows > 0).then_some(file));
            }
            let (layout, options) = (profile.layout.clone(), profile.options.clone());
            readers.push(FileReader { layout, options, columns, n_rows: profile.n_rows });
        }
        Ok(Self {
            columns: names.iter().zip(summaries).map(|(name, summary)| summary.into_column(name)).collect(),
            readers,
        })
    }

    /// Returns the table with only the columns of `schema`, which is the schema that was inferred from the files
    /// earlier.
    ///
    /// A column that has since disappeared from every file cannot be read.
    pub fn select(mut self, schema: &Schema) -> Self {
        let names: ColumnNames = self.columns.iter().map(|column| column.field.name()).collect();
        let positions = names.positions_of(&schema.fields().iter().map(|field| field.name()).collect());
        for reader in &mut self.readers {
            reader.columns = positions.iter().map(|&position| reader.columns[position?].take()).collect();
        }
        let has_rows = self.readers.iter().any(|reader| reader.n_rows > 0);
        let column = |(field, position): (&FieldRef, &Option<usize>)| match *position {
            Some(position) => self.columns[position].clone(),
            None => {
                let message =
                    format!("the files no longer have a column {}. Create the table or view again", field.name());
                let field = Field::new(field.name(), DataType::Null, true);
                TableColumn {
                    field,
                    warning: None,
                    ambiguity: has_rows.then_some(message),
                    is_missing_in_some_file: true,
                }
            }
        };
        Self { columns: schema.fields().iter().zip(&positions).map(column).collect(), readers: self.readers }
    }
}

/// Returns those columns of a file that the table has, each with its position in the table.
fn columns_in_table<'a>(profile: &'a Profile, positions: &'a Positions) -> impl Iterator<Item = (&'a Column, usize)> {
    profile.columns.iter().zip(positions).filter_map(|(column, &position)| Some((column, position?)))
}

/// The decimal marks and date orders that a table's files are known to use. Files with different delimiters are kept
/// apart.
#[derive(Default)]
struct TableEvidence {
    /// The evidence of one column, by delimiter and position in the table.
    by_column: HashMap<(u8, usize), Evidence>,
    /// The evidence of all columns together, by delimiter.
    by_delimiter: HashMap<u8, Evidence>,
}

impl TableEvidence {
    fn gather(files: &[(&str, &Profile)], positions: &[Positions]) -> Self {
        let mut evidence = Self::default();
        for ((_, profile), positions) in files.iter().zip(positions) {
            for (column, position) in columns_in_table(profile, positions) {
                if let (Shape::Scalar(cells), Some(delimiter)) = (&column.shape, profile.layout.delimiter()) {
                    evidence.by_column.entry((delimiter, position)).or_default().add(cells);
                    evidence.by_delimiter.entry(delimiter).or_default().add(cells);
                }
            }
        }
        evidence
    }

    fn for_column(&self, delimiter: u8, position: usize) -> StyleEvidence {
        StyleEvidence {
            same_column: self.by_column[&(delimiter, position)],
            all_columns: self.by_delimiter[&delimiter],
        }
    }
}

fn names_of(profile: &Profile) -> ColumnNames {
    profile.columns.iter().map(|column| &column.name).collect()
}

/// Adds a file's column names to the table's, and returns their positions there.
fn merge_names(profile: &Profile, table: &mut ColumnNames) -> Result<Positions> {
    let names = names_of(profile);
    match names.find_duplicate() {
        Some("") => {
            let remedy = example_statement("skip_rows 1");
            return Err(error!("several columns have no name. If a title stands above the header, skip it: {remedy}"));
        }
        Some(name) => {
            return Err(error!(
                "its header has the name {name} twice. Rename one, or name all the columns in order: \
                 CREATE EXTERNAL TABLE t (first TEXT, second TEXT, ...) STORED AS CSV LOCATION '...'"
            ));
        }
        None => {}
    }
    let n_known = table.as_slice().len();
    let positions = table.merge(&names);
    if n_known > 0 && !positions.is_empty() && positions.iter().all(|&position| position >= n_known) {
        let (first, known_first) = (&names.as_slice()[0], &table.as_slice()[0]);
        return Err(error!(
            "it has no column in common with the files before it: it begins with '{first}', and they with \
             '{known_first}'. Narrow the pattern or, if the files have no header, give the option has_header false"
        ));
    }
    Ok(positions.into_iter().map(Some).collect())
}

/// Matches a file's columns with the declared columns: by name if possible, and otherwise by position.
fn match_declared(profile: &Profile, declared: &ColumnNames) -> Result<Positions> {
    let names = names_of(profile);
    let (by_name, n_declared) = (declared.positions_of(&names), declared.as_slice().len());
    let n_matched = by_name.iter().flatten().count();
    if matches!(profile.layout, Layout::Json(_) | Layout::Empty)
        || (n_matched == n_declared && names.find_duplicate().is_none())
    {
        return Ok(by_name);
    }
    // Matching by position is refused if a name suggests that the file has its columns in a different order.
    let is_in_order = |(position, declared_at): (usize, &Option<usize>)| {
        declared_at.is_none_or(|other| other == position || by_name.get(other) == Some(&Some(other)))
    };
    if by_name.len() == n_declared && by_name.iter().enumerate().all(is_in_order) {
        return Ok((0..n_declared).map(Some).collect());
    }
    // A file that was written before a column was added lacks that column, but all of its names are declared.
    if n_matched == by_name.len() && names.find_duplicate().is_none() {
        return Ok(by_name);
    }
    Err(error!(
        "its columns ({}) match the declared ones ({}) neither by name nor in order. Declare them as the file names them",
        names.as_slice().join(", "),
        declared.as_slice().join(", ")
    ))
}

/// A summary of one column's values in all the files.
#[derive(Default)]
struct ColumnSummary<'a> {
    shape: Shape,
    /// The first file in which the column can be read in two ways, and the reason.
    ambiguity: Option<(&'a str, Ambiguity)>,
    /// The first file that has rows, but does not have this column.
    first_file_without: Option<&'a str>,
}

impl ColumnSummary<'_> {
    fn into_column(self, name: &str) -> TableColumn {
        let data_type = self.shape.data_type();
        let why_text = if let Shape::Scalar(cells) = &self.shape { cells.why_text() } else { None };
        let ambiguity = match (&data_type, self.ambiguity) {
            (None, _) => Some(format!(
                "the key {name} mixes objects, lists and plain values, or is nested too deeply. Select the others"
            )),
            (_, Some((file, ambiguity))) => {
                Some(format!("the column {name} of {file} is ambiguous: {}", ambiguity.describe()))
            }
            _ => None,
        };
        let warning = match (self.first_file_without, self.ambiguity) {
            (_, Some((file, ambiguity))) => {
                Some(format!("The column {name} of {file} is read as text: {}.", ambiguity.describe()))
            }
            (Some(file), _) => Some(format!("{file} has no column {name}, so its rows have NULL there.")),
            _ => why_text.map(|cause| format!("The column {name} is read as text: {cause}.")),
        };
        // No type holds an irregular JSON key. The type `Null` prevents even reading it as text.
        let field = Field::new(name, data_type.unwrap_or(DataType::Null), true);
        TableColumn { field, warning, ambiguity, is_missing_in_some_file: self.first_file_without.is_some() }
    }
}
