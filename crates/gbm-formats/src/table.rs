//! Joins the profiles of several files into one table: columns match by name, and each gets a type that fits all files.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, FieldRef, Schema};

use crate::Result;
use crate::cells::{Doubt, Evidence, choose_style};
use crate::error::{error, with_option};
use crate::json::Shape;
use crate::names::Names;
use crate::profile::{Column, Layout, Profile};
use crate::reader::{FileColumn, FileReader};

/// Some files as one table.
#[derive(Debug)]
pub struct Table {
    /// The columns, in the order in which they first appear, or in which they were declared.
    pub columns: Vec<TableColumn>,
    /// One for each file, in the order given.
    pub readers: Vec<FileReader>,
}

/// A column of a [`Table`].
#[derive(Clone, Debug)]
pub struct TableColumn {
    /// Its name, and the narrowest type that holds its values in all the files.
    pub field: Field,
    /// What to tell a user who reads the column with that type.
    pub warning: Option<String>,
    /// Why the column can be read only as text, if at all.
    pub ambiguity: Option<String>,
    /// Whether some file has rows, but not this column.
    pub is_lacking: bool,
}

/// For each column of one file, its position in the table. `None` if the table leaves it out.
type Positions = Vec<Option<usize>>;

impl Table {
    /// Joins `files`, each a name and a profile. The table has the names of `declared`, or else those of the files.
    pub fn join(files: &[(&str, &Profile)], declared: Option<&Schema>) -> Result<Self> {
        let mut names: Names = declared.iter().flat_map(|schema| schema.fields()).map(|field| field.name()).collect();
        let mut positions = Vec::new();
        for (file, profile) in files {
            let found = match declared {
                Some(_) => match_declared(profile, &names),
                None => join_names(profile, &mut names),
            };
            positions.push(found.map_err(|cause| error!("cannot read {file}: {cause}"))?);
        }
        let (names, evidence) = (names.as_slice(), gather_evidence(files, &positions));

        let mut contents: Vec<Content> = names.iter().map(|_| Content::default()).collect();
        let mut readers = Vec::new();
        for (&(file, profile), positions) in files.iter().zip(&positions) {
            let mut columns = vec![None; names.len()];
            for (column, position) in placed(profile, positions) {
                let (mut shape, mut style, content) =
                    (column.shape.clone(), Default::default(), &mut contents[position]);
                if let (Shape::Scalar(cells), Some(delimiter)) = (&mut shape, profile.layout.delimiter()) {
                    let evidence = [Some(position), None].map(|scope| evidence[&(delimiter, scope)]);
                    let doubt;
                    (style, doubt) = choose_style(cells, delimiter, profile.options.decimal_mark, evidence);
                    content.doubt = content.doubt.or(doubt.map(|doubt| (file, doubt)));
                }
                content.shape.merge(&shape);
                let has_floats = matches!(&shape, Shape::Scalar(cells) if cells.data_type() == DataType::Float64);
                columns[position] =
                    Some(FileColumn { name: column.name.clone(), position: column.position, style, has_floats });
            }
            for (content, _) in contents.iter_mut().zip(&columns).filter(|(_, column)| column.is_none()) {
                content.first_lacking = content.first_lacking.or((profile.n_rows > 0).then_some(file));
            }
            let (layout, options) = (profile.layout.clone(), profile.options.clone());
            readers.push(FileReader { layout, options, columns, n_rows: profile.n_rows });
        }
        Ok(Self {
            columns: names.iter().zip(contents).map(|(name, content)| content.into_column(name)).collect(),
            readers,
        })
    }

    /// Returns the table with the names of `schema`, which it had when its files were last joined.
    ///
    /// A column that no file has any longer cannot be read.
    pub fn select(mut self, schema: &Schema) -> Self {
        let names: Names = self.columns.iter().map(|column| column.field.name()).collect();
        let positions = names.positions_of(&schema.fields().iter().map(|field| field.name()).collect());
        for reader in &mut self.readers {
            reader.columns = positions.iter().map(|&position| reader.columns[position?].take()).collect();
        }
        let has_rows = self.readers.iter().any(|reader| reader.n_rows > 0);
        let column = |(field, position): (&FieldRef, &Option<usize>)| match *position {
            Some(position) => self.columns[position].clone(),
            None => {
                let gone =
                    format!("the files no longer have a column {}. Create the table or view again", field.name());
                let field = Field::new(field.name(), DataType::Null, true);
                TableColumn { field, warning: None, ambiguity: has_rows.then_some(gone), is_lacking: true }
            }
        };
        Self { columns: schema.fields().iter().zip(&positions).map(column).collect(), readers: self.readers }
    }
}

/// Returns the columns of a file that the table has, each with its position there.
fn placed<'a>(profile: &'a Profile, positions: &'a Positions) -> impl Iterator<Item = (&'a Column, usize)> {
    profile.columns.iter().zip(positions).filter_map(|(column, &position)| Some((column, position?)))
}

/// Returns what the files with each delimiter show of their style: for each column, and under `None` for all columns.
fn gather_evidence(files: &[(&str, &Profile)], positions: &[Positions]) -> HashMap<(u8, Option<usize>), Evidence> {
    let mut evidence = HashMap::<_, Evidence>::new();
    for ((_, profile), positions) in files.iter().zip(positions) {
        for (column, position) in placed(profile, positions) {
            if let (Shape::Scalar(cells), Some(delimiter)) = (&column.shape, profile.layout.delimiter()) {
                for scope in [Some(position), None] {
                    evidence.entry((delimiter, scope)).or_default().add(cells);
                }
            }
        }
    }
    evidence
}

fn names_of(profile: &Profile) -> Names {
    profile.columns.iter().map(|column| &column.name).collect()
}

/// Adds a file's names to the table's.
fn join_names(profile: &Profile, table: &mut Names) -> Result<Positions> {
    let names = names_of(profile);
    match names.repeated() {
        Some("") => {
            let remedy = with_option("skip_rows 1");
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
    let positions = table.join(&names);
    if n_known > 0 && !positions.is_empty() && positions.iter().all(|&position| position >= n_known) {
        let (first, known_first) = (&names.as_slice()[0], &table.as_slice()[0]);
        return Err(error!(
            "it has no column in common with the files before it: it begins with '{first}', and they with \
             '{known_first}'. Narrow the pattern or, if the files have no header, give the option has_header false"
        ));
    }
    Ok(positions.into_iter().map(Some).collect())
}

/// Matches a file's columns with declared ones: by name if it can, and otherwise in order.
fn match_declared(profile: &Profile, declared: &Names) -> Result<Positions> {
    let names = names_of(profile);
    let (by_name, n_declared) = (declared.positions_of(&names), declared.as_slice().len());
    let n_named = by_name.iter().flatten().count();
    if matches!(profile.layout, Layout::Json(_) | Layout::Empty)
        || (n_named == n_declared && names.repeated().is_none())
    {
        return Ok(by_name);
    }
    let is_in_place = |(position, found): (usize, &Option<usize>)| {
        found.is_none_or(|found| found == position || by_name.get(found) == Some(&Some(found)))
    };
    if by_name.len() == n_declared && by_name.iter().enumerate().all(is_in_place) {
        return Ok((0..n_declared).map(Some).collect());
    }
    // A file from before a column was added has only declared names.
    if n_named == by_name.len() && names.repeated().is_none() {
        return Ok(by_name);
    }
    Err(error!(
        "its columns ({}) match the declared ones ({}) neither by name nor in order. Declare them as the file names them",
        names.as_slice().join(", "),
        declared.as_slice().join(", ")
    ))
}

/// What all the files hold in one column.
#[derive(Default)]
struct Content<'a> {
    shape: Shape,
    /// The first file in which the column could be read in two ways.
    doubt: Option<(&'a str, Doubt)>,
    /// The first file that has rows, but not this column.
    first_lacking: Option<&'a str>,
}

impl Content<'_> {
    fn into_column(self, name: &str) -> TableColumn {
        let data_type = self.shape.data_type();
        let why_text = if let Shape::Scalar(cells) = &self.shape { cells.why_text() } else { None };
        let ambiguity = match (&data_type, self.doubt) {
            (None, _) => Some(format!(
                "the key {name} mixes objects, lists and plain values, or is nested too deeply. Select the others"
            )),
            (_, Some((file, doubt))) => Some(format!("the column {name} of {file} is ambiguous: {}", doubt.describe())),
            _ => None,
        };
        let warning = match (self.first_lacking, self.doubt) {
            (_, Some((file, doubt))) => {
                Some(format!("The column {name} of {file} is read as text: {}.", doubt.describe()))
            }
            (Some(file), _) => Some(format!("{file} has no column {name}, so its rows have NULL there.")),
            _ => why_text.map(|cause| format!("The column {name} is read as text: {cause}.")),
        };
        // No type holds an irregular key, and this one keeps it from being read as text.
        let field = Field::new(name, data_type.unwrap_or(DataType::Null), true);
        TableColumn { field, warning, ambiguity, is_lacking: self.first_lacking.is_some() }
    }
}
