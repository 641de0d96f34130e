//! The form in which the catalog's SQLite table holds an entry. docs/internals/database-format.md specifies it.
//!
//! The names of the fields here are the format: never change them.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};

use super::data_file::{DataFile, DataFolder};
use crate::catalog::{Entry, Key, Relation, RelationKind, StoredQuery};
use crate::models::{ModelContents, ModelFacts, ModelVersion, NamedModel};
use crate::rows::segment::Segment;

pub type FormatResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Definition {
    Schema,
    Table { segments: Vec<StoredSegment>, defaults: BTreeMap<String, String> },
    View(StoredQuery),
    ExternalTable { sql: String },
    Model { current: usize, versions: Vec<StoredVersion> },
}

#[derive(Serialize, Deserialize)]
struct StoredSegment {
    file: String,
    bytes: u64,
    rows: usize,
}

#[derive(Serialize, Deserialize)]
struct StoredVersion {
    file: String,
    bytes: u64,
    #[serde(flatten)]
    facts: ModelFacts,
}

/// The values of a row of the catalog's table, apart from its key.
pub struct StoredEntry {
    /// A [`Definition`] as JSON.
    pub definition: String,
    /// For a table or a view, an Arrow stream with its columns and no rows.
    pub columns: Option<Vec<u8>>,
    pub is_from_setup: bool,
}

/// Returns the kind, the schema and the name under which an entry is stored.
pub fn key_columns(key: &Key) -> [&str; 3] {
    match key {
        Key::Schema(name) => ["schema", "", name],
        Key::Relation { schema, name } => ["relation", schema, name],
        Key::Model(name) => ["model", "", name],
    }
}

/// Returns the files that an entry refers to.
pub fn files_of(entry: &Entry) -> Vec<&DataFile> {
    match entry {
        Entry::Relation(Relation { kind: RelationKind::Table { segments, .. }, .. }) => {
            segments.iter().filter_map(|segment| segment.file()).collect()
        }
        Entry::Model(model) => model.versions.iter().filter_map(|version| version.file()).collect(),
        _ => Vec::new(),
    }
}

impl StoredEntry {
    pub fn from_entry(entry: &Entry) -> FormatResult<Self> {
        let files = files_of(entry).into_iter().map(|file| (file.name().to_owned(), file.bytes));
        let definition = match entry {
            Entry::Schema => Definition::Schema,
            Entry::Relation(relation) => match &relation.kind {
                RelationKind::Table { segments, defaults } => {
                    let stored = files.zip(segments).map(|((file, bytes), segment)| StoredSegment {
                        file,
                        bytes,
                        rows: segment.rows,
                    });
                    Definition::Table { segments: stored.collect(), defaults: defaults.clone() }
                }
                RelationKind::View(query) => Definition::View(query.clone()),
                RelationKind::External { sql, .. } => Definition::ExternalTable { sql: sql.clone() },
            },
            Entry::Model(model) => {
                let facts = model.versions.iter().map(|version| version.facts.clone());
                let versions = files.zip(facts).map(|((file, bytes), facts)| StoredVersion { file, bytes, facts });
                Definition::Model { current: model.current, versions: versions.collect() }
            }
        };
        let relation = if let Entry::Relation(relation) = entry { Some(relation) } else { None };
        let to_stream = |relation: &Relation| StreamWriter::try_new(Vec::new(), &relation.columns)?.into_inner();
        Ok(Self {
            definition: serde_json::to_string(&definition)?,
            columns: relation.map(to_stream).transpose()?,
            is_from_setup: relation.is_some_and(|relation| relation.is_from_setup),
        })
    }

    pub fn into_entry(self, schema: String, name: String, folder: &DataFolder) -> FormatResult<(Key, Entry)> {
        let listed = |file: &str, bytes| folder.listed(file, bytes).ok_or("a file has an invalid name");
        let kind = match serde_json::from_str(&self.definition)? {
            Definition::Schema => return Ok((Key::Schema(name), Entry::Schema)),
            Definition::Model { current, versions } => {
                let to_version = |StoredVersion { file, bytes, facts }| {
                    Ok(Arc::new(ModelVersion { facts, contents: ModelContents::File(listed(&file, bytes)?) }))
                };
                let versions = versions.into_iter().map(to_version).collect::<FormatResult<_>>()?;
                return Ok((Key::Model(name), Entry::Model(NamedModel { versions, current })));
            }
            Definition::Table { segments, defaults } => {
                let to_segment =
                    |StoredSegment { file, bytes, rows }| Ok(Arc::new(Segment::in_file(listed(&file, bytes)?, rows)));
                let segments = segments.into_iter().map(to_segment).collect::<FormatResult<_>>()?;
                RelationKind::Table { segments, defaults }
            }
            Definition::View(query) => RelationKind::View(query),
            Definition::ExternalTable { sql } => RelationKind::External { sql, opened: Arc::default() },
        };
        let columns = StreamReader::try_new(self.columns.as_deref().unwrap_or_default(), None)?.schema();
        let relation = Relation { columns, kind, is_from_setup: self.is_from_setup };
        Ok((Key::Relation { schema, name }, Entry::Relation(relation)))
    }
}
