//! Finds what `CREATE OR REPLACE TABLE` would do to a Postgres table.
//!
//! The new table is created as a draft under another name, compared with the old one in the catalog, and rolled back.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use gbm_postgres_types::{SqlState, sql_error};
use tokio_postgres::types::{Kind, Type};
use tokio_postgres::{Client, Column, Statement};
use uuid::Uuid;

use super::columns::{item_type, select_all};
use super::connection::postgres_error;
use super::numeric::declared_decimal;
use crate::database::change::Definition;
use crate::database::names::TableName;
use crate::database::replace::{Comparison, name_change, type_change};

/// Returns a phrase for each property of a table, other than its rows and its columns' names, types and `NOT NULL`.
const PROPERTIES: &str = "
    WITH t AS (SELECT c.oid AS id, c.* FROM pg_catalog.pg_class c WHERE c.oid = $1::text::regclass),
    columns AS (SELECT a.* FROM pg_catalog.pg_attribute a, t WHERE attrelid = id AND attnum > 0 AND NOT attisdropped),
    grants AS (
        SELECT (aclexplode(coalesce(relacl, acldefault('r', relowner)))).*, '' AS place FROM t
        UNION ALL SELECT (aclexplode(attacl)).*, format(' on %I', attname) FROM columns)
    SELECT 'the ' || regexp_replace(pg_describe_object(classid, objid, 0), '^rule _RETURN on ', '')
    FROM pg_catalog.pg_depend, t
    WHERE refclassid = 'pg_class'::regclass AND refobjid = id AND classid != 'pg_type'::regclass
      AND (classid, objid) NOT IN (('pg_class'::regclass, reltoastrelid), ('pg_class'::regclass, id))
      AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_constraint k
        WHERE classid = 'pg_constraint'::regclass AND k.oid = objid AND contype = 'n')
    UNION SELECT format('the grant of %s%s to %s', privilege_type, place,
                        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(grantee) END)
                 || CASE WHEN is_grantable THEN ' with grant option' ELSE '' END
          FROM grants, t WHERE grantee != relowner
    UNION SELECT 'its owner ' || pg_get_userbyid(relowner) FROM t
    UNION SELECT 'its comments' FROM pg_catalog.pg_description, t WHERE classoid = 'pg_class'::regclass AND objoid = id
    UNION SELECT 'its security labels' FROM pg_catalog.pg_seclabel, t
          WHERE classoid = 'pg_class'::regclass AND objoid = id
    UNION SELECT 'its row-level security' FROM t WHERE relrowsecurity OR relforcerowsecurity
    UNION SELECT 'its partitioning' FROM t WHERE relkind = 'p'
    UNION SELECT 'its place under ' || inhparent::regclass::text FROM pg_catalog.pg_inherits, t WHERE inhrelid = id
    UNION SELECT 'its storage settings' FROM t
          WHERE reloptions IS NOT NULL OR relpersistence != 'p' OR reltablespace != 0 OR relreplident != 'd'
    UNION SELECT format('the settings of the column %I', attname)
          FROM columns JOIN pg_catalog.pg_type y ON y.oid = atttypid
          WHERE attcollation != typcollation OR attstorage != typstorage OR attstattarget >= 0 OR attoptions IS NOT NULL
    UNION SELECT format('the domain %s of the column %I', atttypid::regtype, attname)
          FROM columns JOIN pg_catalog.pg_type y ON y.oid = atttypid WHERE typtype = 'd'";

/// Returns a phrase for each thing that makes a change of a table's rows affect other tables, or rows that the user
/// cannot see.
const SIDE_EFFECTS: &str = "
    WITH t AS (SELECT $1::text::regclass::oid AS id)
    SELECT format('the trigger %I', tgname) FROM pg_catalog.pg_trigger, t WHERE tgrelid = id AND NOT tgisinternal
    UNION SELECT format('the rule %I', rulename) FROM pg_catalog.pg_rewrite, t WHERE ev_class = id
    UNION SELECT 'a foreign key from the table ' || conrelid::regclass::text
          FROM pg_catalog.pg_constraint, t WHERE confrelid = id AND conrelid != id
    UNION SELECT 'the partition or child ' || inhrelid::regclass::text FROM pg_catalog.pg_inherits, t
          WHERE inhparent = id
    UNION SELECT 'row-level security that applies to you' FROM t WHERE row_security_active(id)
    ORDER BY 1";

const NOT_NULL_COLUMNS: &str = "
    SELECT attname::text FROM pg_catalog.pg_attribute
    WHERE attrelid = $1::text::regclass AND attnum > 0 AND attnotnull AND NOT attisdropped ORDER BY attnum";

const IS_TABLE: &str = "SELECT relkind IN ('r', 'p') FROM pg_catalog.pg_class WHERE oid = $1::text::regclass";

struct Description {
    select_all: Statement,
    not_null_columns: Vec<String>,
    properties: Vec<String>,
}

/// Locks a table, and compares it with the one that is to replace it. The caller must have begun a transaction.
pub async fn compare(client: &Client, table: &TableName, definition: &Definition) -> Result<Comparison> {
    if !client.query_one(IS_TABLE, &[&table.sql()]).await.map_err(postgres_error)?.get::<_, bool>(0) {
        return Err(sql_error(
            SqlState::WRONG_OBJECT_TYPE,
            format!("cannot replace {}: it is a view or a foreign table", table.table),
        ));
    }
    client.batch_execute(&format!("LOCK TABLE ONLY {}; SAVEPOINT draft", table.sql())).await.map_err(postgres_error)?;
    let draft = TableName { schema: table.schema.clone(), table: format!("gbm_{}", Uuid::new_v4().simple()) };
    client.execute(&definition.create_sql(&draft), &[]).await.map_err(postgres_error)?;
    let new = describe(client, &draft).await?;
    client.batch_execute("ROLLBACK TO draft; RELEASE draft").await.map_err(postgres_error)?;
    let old = describe(client, table).await?;

    let lost = old.properties.iter().filter(|property| !new.properties.contains(property)).cloned();
    // Default privileges could grant the new table to a role that had no access to the old one.
    let gained = new.properties.iter().filter(|property| !old.properties.contains(property));
    let revoked =
        gained.filter_map(|property| Some(format!("the lack of a grant {}", property.strip_prefix("the grant ")?)));
    Ok(Comparison {
        losses: lost.chain(revoked).collect(),
        side_effects: query_strings(client, SIDE_EFFECTS, table).await?,
        column_change: column_change(&old, &new, definition.is_declared),
        is_worth_keeping: !old.not_null_columns.is_empty(),
    })
}

fn column_change(old: &Description, new: &Description, is_declared: bool) -> Option<String> {
    let (old_columns, new_columns) = (old.select_all.columns(), new.select_all.columns());
    if !old_columns.iter().map(Column::name).eq(new_columns.iter().map(Column::name)) {
        return Some(name_change(old_columns.iter().map(Column::name)));
    }
    let fits = |(old, new): &(&Column, &Column)| is_same_type(old, new) || (!is_declared && can_store(old, new));
    if let Some((old, new)) = old_columns.iter().zip(new_columns).find(|pair| !fits(pair)) {
        return Some(type_change(old.name(), old.type_().name(), new.type_().name()));
    }
    (is_declared && old.not_null_columns != new.not_null_columns).then(|| "others would be NOT NULL".into())
}

async fn describe(client: &Client, table: &TableName) -> Result<Description> {
    Ok(Description {
        select_all: select_all(client, table).await?,
        not_null_columns: query_strings(client, NOT_NULL_COLUMNS, table).await?,
        properties: query_strings(client, PROPERTIES, table).await?,
    })
}

/// Runs a query about a table, and returns its first column.
async fn query_strings(client: &Client, sql: &str, table: &TableName) -> Result<Vec<String>> {
    Ok(client.query(sql, &[&table.sql()]).await.map_err(postgres_error)?.iter().map(|row| row.get(0)).collect())
}

fn is_same_type(old: &Column, new: &Column) -> bool {
    old.type_() == new.type_() && old.type_modifier() == new.type_modifier()
}

/// Returns whether the old column would never round a value of the new one: it stores the value unchanged or refuses
/// it.
fn can_store(old: &Column, new: &Column) -> bool {
    let is_array = |column: &Column| matches!(column.type_().kind(), Kind::Array(_));
    let scale = |column: &Column| match declared_decimal(column) {
        Some(DataType::Decimal128(_, scale)) => Some(scale),
        _ => None,
    };
    let (old_item, is_unlimited) = (item_type(old.type_()), old.type_modifier() < 0);
    let items_fit = match (old_item, item_type(new.type_())) {
        (&(Type::INT2 | Type::INT4 | Type::INT8), &(Type::INT2 | Type::INT4 | Type::INT8)) => true,
        (&(Type::INT2 | Type::INT4 | Type::INT8), &Type::NUMERIC) => scale(new) == Some(0),
        (&Type::NUMERIC, &(Type::INT2 | Type::INT4 | Type::INT8)) => is_unlimited || scale(old).is_some(),
        (&Type::NUMERIC, &Type::NUMERIC) => is_unlimited || (scale(new).is_some() && scale(old) >= scale(new)),
        (&Type::NUMERIC, &(Type::FLOAT4 | Type::FLOAT8)) => is_unlimited,
        (&(Type::VARCHAR | Type::BPCHAR | Type::UUID | Type::JSON | Type::JSONB | Type::INET), &Type::TEXT) => true,
        (&Type::JSONB, &Type::JSON) => true,
        (_, &Type::TEXT) if matches!(old_item.kind(), Kind::Enum(_)) => true,
        (_, new_item) => is_unlimited && old_item == new_item,
    };
    items_fit && is_array(old) == is_array(new)
}
