//! Recognises a statement that changes the database, and finds the places that it changes.

use std::collections::BTreeMap;

use datafusion::common::{TableReference, not_impl_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, WriteOp};
use datafusion::sql::parser::{CreateExternalTable, Statement};
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{self, AlterTableOperation, ObjectName, ObjectType, RenameTableNameKind};
use gbm_database::{Key, RelationKind, StoredQuery};
use gbm_postgres_types::{SqlState, sql_error};
use gbm_sql::{ModelAction, ParsedStatement};

use crate::catalog::catalogs::Place;
use crate::catalog::open::Scope;
use crate::stores::is_store_option;

/// A change, apart from the plan that gives its rows.
pub enum Change {
    Create {
        place: Place,
        if_exists: IfExists,
        what: NewRelation,
    },
    /// `INSERT`, `UPDATE` or `DELETE`.
    Rows(Place, WriteOp),
    Truncate(Vec<Place>),
    Drop {
        places: Vec<Place>,
        are_views: bool,
        if_exists: bool,
    },
    Rename {
        from: Place,
        to: Place,
        if_exists: bool,
    },
    CreateSchema {
        name: String,
        if_not_exists: bool,
    },
    /// `tables` are those in the schema.
    DropSchema {
        name: String,
        tables: Vec<Place>,
        if_exists: bool,
    },
    Model(String, ModelAction),
}

#[derive(Clone, Copy, PartialEq)]
pub enum IfExists {
    Fail,
    Replace,
    Keep,
}

pub enum NewRelation {
    /// `has_query` is false if the statement only declares the columns.
    Table {
        defaults: BTreeMap<String, String>,
        has_query: bool,
    },
    View(StoredQuery),
    External {
        sql: String,
    },
}

impl Change {
    /// Returns the change of a statement that DataFusion has no need, or no way, to plan.
    pub fn from_syntax(statement: &ast::Statement, scope: &Scope) -> Result<Option<Self>> {
        let catalogs = &scope.catalogs;
        let normalizes = scope.state.config_options().sql_parser.enable_ident_normalization;
        let reference = |name: &ObjectName| object_name_to_table_reference(name.clone(), normalizes);
        let is_attached = |name: &ObjectName| reference(name).is_ok_and(|table| catalogs.attached_of(&table).is_some());
        let find = |name: &ObjectName| {
            let table = reference(name)?;
            match catalogs.find(&table) {
                Some(place) => Ok(place),
                None if is_attached(name) => {
                    not_impl_err!("that statement in an attached database. Use its own client")
                }
                None => Ok(Place::of_table(table.schema().unwrap_or_default(), table.table())),
            }
        };
        Ok(Some(match statement {
            ast::Statement::Drop { names, .. } if names.len() == 1 && is_attached(&names[0]) => return Ok(None),
            ast::Statement::Drop {
                object_type: kind @ (ObjectType::Table | ObjectType::View),
                names,
                if_exists,
                ..
            } => {
                let places = names.iter().map(find).collect::<Result<_>>()?;
                Self::Drop { places, are_views: *kind == ObjectType::View, if_exists: *if_exists }
            }
            ast::Statement::Truncate(ast::Truncate { table_names, partitions: None, .. }) => {
                Self::Truncate(table_names.iter().map(|table| find(&table.name)).collect::<Result<_>>()?)
            }
            ast::Statement::AlterTable(alter) => {
                let [AlterTableOperation::RenameTable { table_name }] = &alter.operations[..] else {
                    return not_impl_err!(
                        "ALTER TABLE, other than RENAME TO. To change columns, write \
                         CREATE OR REPLACE TABLE t AS SELECT ... FROM t"
                    );
                };
                let (RenameTableNameKind::As(new_name) | RenameTableNameKind::To(new_name)) = table_name;
                let (from, TableReference::Bare { table: name }) = (find(&alter.name)?, reference(new_name)?) else {
                    return plan_err!("a table stays in its schema, so write its new name without one");
                };
                let Key::Relation { schema, .. } = &from.key else { unreachable!("the place is a table's") };
                Self::Rename {
                    to: Place { key: Key::relation(schema, &name), ..from },
                    from,
                    if_exists: alter.if_exists,
                }
            }
            ast::Statement::CreateDatabase { .. } => {
                return not_impl_err!("CREATE DATABASE. Write CREATE SCHEMA, or open another folder with --database");
            }
            _ => return Ok(None),
        }))
    }

    /// Returns the change of a planned statement, or `None` if it changes nothing in the database.
    pub fn from_plan(plan: &LogicalPlan, statement: &ParsedStatement, scope: &Scope) -> Result<Option<Self>> {
        let catalogs = &scope.catalogs;
        let create = |name, or_replace, if_not_exists, what| {
            let if_exists = match (or_replace, if_not_exists) {
                (true, true) => return plan_err!("write OR REPLACE or IF NOT EXISTS, but not both"),
                (true, _) => IfExists::Replace,
                (_, true) => IfExists::Keep,
                _ => IfExists::Fail,
            };
            Ok(Some(Self::Create { place: catalogs.place_for_new(name)?, if_exists, what }))
        };
        if let Some(change) = &statement.model_change {
            return Ok(Some(Self::Model(change.name.clone(), change.action)));
        }
        match plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) if table.constraints.is_empty() => {
                create(&table.name, table.or_replace, table.if_not_exists, new_table(&statement.syntax))
            }
            LogicalPlan::Ddl(DdlStatement::CreateExternalTable(table)) if table.constraints.is_empty() => {
                let Statement::CreateExternalTable(syntax) = &statement.syntax else {
                    return not_impl_err!("a prepared external table");
                };
                let name = if table.temporary {
                    &TableReference::partial(gbm_sql::TEMPORARY_SCHEMA, table.name.table())
                } else {
                    &table.name
                };
                create(
                    name,
                    table.or_replace,
                    table.if_not_exists,
                    NewRelation::External { sql: external_table_sql(syntax) },
                )
            }
            // DataFusion never enforces these constraints, but it relies on them to skip `DISTINCT` and `GROUP BY`.
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_) | DdlStatement::CreateExternalTable(_)) => {
                not_impl_err!(
                    "PRIMARY KEY and UNIQUE, which would not be enforced. Leave them out. To find repeated keys: \
                 SELECT id FROM t GROUP BY id HAVING count(*) > 1"
                )
            }
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                let (database, default_schema) = (catalogs.name.clone(), catalogs.default_schema.clone());
                let query = StoredQuery { sql: statement.text.to_string(), database, default_schema };
                create(&view.name, view.or_replace, false, NewRelation::View(query))
            }
            LogicalPlan::Ddl(DdlStatement::CreateCatalogSchema(schema)) => {
                let name =
                    schema.schema_name.strip_prefix(&format!("{}.", catalogs.name)).unwrap_or(&schema.schema_name);
                if name.contains('.') || name.starts_with("pg_") || name == "information_schema" {
                    return plan_err!("a schema cannot be called {name}");
                }
                Ok(Some(Self::CreateSchema { name: name.into(), if_not_exists: schema.if_not_exists }))
            }
            LogicalPlan::Ddl(DdlStatement::DropCatalogSchema(schema)) => {
                let name = schema.name.schema_name();
                let tables =
                    Vec::from_iter(catalogs.lasting.relation_names(name).map(|table| Place::of_table(name, table)));
                if let Some(table) = tables.first().filter(|_| !schema.cascade) {
                    let message = format!(
                        "the schema {name} has the table {}. To drop its tables too, add CASCADE",
                        table.name()
                    );
                    return Err(sql_error(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message));
                }
                Ok(Some(Self::DropSchema { name: name.into(), tables, if_exists: schema.if_exists }))
            }
            LogicalPlan::Ddl(other) => not_impl_err!("the statement {}", other.name()),
            LogicalPlan::Dml(change) => {
                let place = catalogs.find(&change.table_name);
                match place.as_ref().and_then(|place| catalogs.relation(place)).map(|relation| &relation.kind) {
                    Some(RelationKind::Table { .. }) => Ok(place.map(|place| Self::Rows(place, change.op.clone()))),
                    Some(RelationKind::View(_)) => {
                        Err(wrong_kind(format!("{} is a view, which has no rows of its own", change.table_name)))
                    }
                    _ => Ok(None),
                }
            }
            _ => Ok(None),
        }
    }

    /// Returns the places that the change must lock, in the order in which every statement locks them.
    pub fn places(&self) -> Vec<Place> {
        let mut places = match self {
            Self::Create { place, .. } | Self::Rows(place, _) => vec![place.clone()],
            Self::Truncate(places) | Self::Drop { places, .. } => places.clone(),
            Self::Rename { from, to, .. } => vec![from.clone(), to.clone()],
            Self::CreateSchema { name, .. } => vec![Place::lasting(Key::Schema(name.clone()))],
            Self::DropSchema { name, tables, .. } => {
                [&[Place::lasting(Key::Schema(name.clone()))], &tables[..]].concat()
            }
            Self::Model(name, _) => vec![Place::lasting(Key::Model(name.clone()))],
        };
        places.sort();
        places
    }

    /// Returns Postgres' command tag for the statement, without the number of rows that ends it.
    pub fn tag(&self) -> &'static str {
        match self {
            Self::Create { what: NewRelation::View(_), .. } => "CREATE VIEW",
            Self::Create { .. } => "CREATE TABLE",
            Self::Rows(_, WriteOp::Update) => "UPDATE",
            Self::Rows(_, WriteOp::Delete) => "DELETE",
            Self::Rows(..) => "INSERT 0",
            Self::Truncate(_) => "TRUNCATE TABLE",
            Self::Drop { are_views: true, .. } => "DROP VIEW",
            Self::Drop { .. } => "DROP TABLE",
            Self::Rename { .. } => "ALTER TABLE",
            Self::CreateSchema { .. } => "CREATE SCHEMA",
            Self::DropSchema { .. } => "DROP SCHEMA",
            Self::Model(_, ModelAction::Create { .. }) => "CREATE MODEL",
            Self::Model(_, ModelAction::SetVersion) => "ALTER MODEL",
            Self::Model(_, ModelAction::Drop { .. }) => "DROP MODEL",
        }
    }
}

pub fn wrong_kind(message: String) -> DataFusionError {
    sql_error(SqlState::WRONG_OBJECT_TYPE, message)
}

fn new_table(statement: &Statement) -> NewRelation {
    let mut defaults = BTreeMap::new();
    let Statement::Statement(statement) = statement else { return NewRelation::Table { defaults, has_query: true } };
    let ast::Statement::CreateTable(create) = statement.as_ref() else {
        return NewRelation::Table { defaults, has_query: true };
    };
    for column in &create.columns {
        for option in &column.options {
            if let ast::ColumnOption::Default(value) = &option.option {
                defaults.insert(IdentNormalizer::new(true).normalize(column.name.clone()), value.to_string());
            }
        }
    }
    NewRelation::Table { defaults, has_query: create.query.is_some() }
}

/// Returns the statement that opens an external table again. It leaves out the options of the store, which may be
/// secret.
fn external_table_sql(table: &CreateExternalTable) -> String {
    let text = |text: &String| format!("'{}'", text.replace('\'', "''"));
    let option = |(name, value): &(String, ast::Value)| {
        format!("{} {}", text(name), text(&value.clone().into_string().unwrap_or(value.to_string())))
    };
    let clause = |words: &str, items: Vec<String>| {
        if items.is_empty() { String::new() } else { format!(" {words}({})", items.join(", ")) }
    };
    format!(
        "CREATE {}EXTERNAL TABLE {}{} STORED AS {}{}{}{}",
        if table.unbounded { "UNBOUNDED " } else { "" },
        table.name,
        clause("", table.columns.iter().map(ToString::to_string).collect()),
        table.file_type,
        clause(
            "PARTITIONED BY ",
            table.table_partition_cols.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect()
        ),
        clause("LOCATION ", table.locations.iter().map(text).collect()),
        clause("OPTIONS ", table.options.iter().filter(|(name, _)| !is_store_option(name)).map(option).collect()),
    )
}
