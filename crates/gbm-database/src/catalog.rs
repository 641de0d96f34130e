//! What each name in a database stands for at one moment.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::models::NamedModel;
use crate::rows::segment::Segment;

/// The schema that every database has. It has no entry.
pub const DEFAULT_SCHEMA: &str = "public";

/// The name of an entry.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Schema(String),
    /// A table or a view.
    Relation {
        schema: String,
        name: String,
    },
    Model(String),
}

impl Key {
    pub fn relation(schema: &str, name: &str) -> Self {
        Self::Relation { schema: schema.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Schema(name) => write!(f, "the schema {name}"),
            Self::Relation { name, .. } => write!(f, "the table {name}"),
            Self::Model(name) => write!(f, "the model {name}"),
        }
    }
}

pub enum Entry {
    Schema,
    Relation(Relation),
    Model(NamedModel),
}

/// A table or a view.
#[derive(Clone)]
pub struct Relation {
    /// For a view or an external table, these are the columns that it had when it was created.
    pub columns: SchemaRef,
    pub kind: RelationKind,
    /// Whether a server's set-up file made it, and nothing else has changed it since.
    pub is_from_setup: bool,
}

#[derive(Clone)]
pub enum RelationKind {
    /// `defaults` has the SQL of each column's default, by the column's name.
    Table {
        segments: Vec<Arc<Segment>>,
        defaults: BTreeMap<String, String>,
    },
    View(StoredQuery),
    /// A table of files outside the database. It is opened from its `CREATE EXTERNAL TABLE` when it is first used.
    External {
        sql: String,
        opened: Arc<OnceCell<Arc<dyn TableProvider>>>,
    },
}

/// A `CREATE VIEW` statement, with what its names meant in the session that ran it.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredQuery {
    pub sql: String,
    /// The name by which that session called the database.
    pub database: String,
    /// The schema of the tables that the statement names without one.
    pub default_schema: String,
}

/// New entries by their keys. `None` removes an entry.
pub(crate) type Changes = BTreeMap<Key, Option<Arc<Entry>>>;

/// All the entries of a database.
#[derive(Clone, Default)]
pub struct Catalog(pub(crate) BTreeMap<Key, Arc<Entry>>);

impl Catalog {
    pub fn get(&self, key: &Key) -> Option<&Entry> {
        self.0.get(key).map(Arc::as_ref)
    }

    pub fn relation(&self, key: &Key) -> Option<&Relation> {
        if let Entry::Relation(relation) = self.get(key)? { Some(relation) } else { None }
    }

    pub fn model(&self, name: &str) -> Option<&NamedModel> {
        if let Entry::Model(model) = self.get(&Key::Model(name.into()))? { Some(model) } else { None }
    }

    pub fn schema_names(&self) -> impl Iterator<Item = &str> {
        let created =
            self.0.keys().map_while(|key| if let Key::Schema(name) = key { Some(name.as_str()) } else { None });
        [DEFAULT_SCHEMA].into_iter().chain(created)
    }

    pub fn relation_names<'a>(&'a self, in_schema: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.range(Key::relation(in_schema, "")..).map_while(move |(key, _)| match key {
            Key::Relation { schema, name } if schema == in_schema => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn models(&self) -> impl Iterator<Item = (&str, &NamedModel)> {
        self.0.range(Key::Model(String::new())..).filter_map(|(key, entry)| match (key, entry.as_ref()) {
            (Key::Model(name), Entry::Model(model)) => Some((name.as_str(), model)),
            _ => None,
        })
    }

    /// Returns whether two catalogs have the very same entry for a key, or both have none.
    pub fn agrees_with(&self, other: &Self, key: &Key) -> bool {
        self.0.get(key).map(Arc::as_ptr) == other.0.get(key).map(Arc::as_ptr)
    }

    pub(crate) fn with_changes(&self, changes: &Changes) -> Self {
        let mut entries = self.0.clone();
        for (key, entry) in changes {
            match entry {
                Some(entry) => entries.insert(key.clone(), entry.clone()),
                None => entries.remove(key),
            };
        }
        Self(entries)
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
