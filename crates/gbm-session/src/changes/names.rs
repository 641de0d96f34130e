//! Drops and renames tables and views, and creates and drops schemas.

use datafusion::common::plan_err;
use datafusion::error::Result;
use gbm_database::{DEFAULT_SCHEMA, Entry, Key, RelationKind};
use gbm_postgres_types::{SqlState, sql_error};

use super::change::wrong_kind;
use super::writer::{Writer, already_exists};
use crate::catalog::catalogs::Place;

impl Writer<'_> {
    pub(super) fn drop_relations(&mut self, places: &[Place], are_views: bool, if_exists: bool) -> Result<()> {
        let catalogs = &self.scope.catalogs;
        let places = Vec::from_iter(places.iter().filter(|place| !if_exists || catalogs.relation(place).is_some()));
        for place in &places {
            match (matches!(self.existing(place)?.kind, RelationKind::View(_)), are_views) {
                (true, false) => return Err(wrong_kind(format!("{} is a view. Write DROP VIEW", place.name()))),
                (false, true) => return Err(wrong_kind(format!("{} is a table. Write DROP TABLE", place.name()))),
                _ => {}
            }
        }
        places.into_iter().for_each(|place| self.transaction.set(place, None));
        Ok(())
    }

    pub(super) fn rename(&mut self, from: &Place, to: &Place, if_exists: bool) -> Result<()> {
        if if_exists && self.scope.catalogs.relation(from).is_none() {
            return Ok(());
        }
        let relation = self.existing(from)?.clone();
        if self.scope.catalogs.relation(to).is_some() {
            return Err(already_exists(to, ""));
        }
        self.transaction.set(from, None);
        self.set_relation(to, relation);
        Ok(())
    }

    pub(super) fn create_schema(&mut self, name: String, if_not_exists: bool) -> Result<()> {
        let catalogs = &self.scope.catalogs;
        if !catalogs.has_stored_schema(&name) && !catalogs.attached.contains_key(&name) {
            self.transaction.set(&Place::lasting(Key::Schema(name)), Some(Entry::Schema));
        } else if !if_not_exists && !self.is_setup {
            return Err(sql_error(SqlState::DUPLICATE_SCHEMA, format!("Schema '{name}' already exists")));
        }
        Ok(())
    }

    pub(super) fn drop_schema(&mut self, name: String, tables: &[Place], if_exists: bool) -> Result<()> {
        if name == DEFAULT_SCHEMA {
            return plan_err!("the schema {name} cannot be dropped");
        }
        let schema = Place::lasting(Key::Schema(name));
        if self.scope.catalogs.lasting.get(&schema.key).is_some() {
            tables.iter().chain([&schema]).for_each(|place| self.transaction.set(place, None));
        } else if !if_exists {
            return Err(sql_error(SqlState::INVALID_SCHEMA_NAME, format!("Schema '{}' doesn't exist.", schema.name())));
        }
        Ok(())
    }
}
