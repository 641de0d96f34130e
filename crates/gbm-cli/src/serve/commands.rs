//! The statements about a connection, which never reach the engine.

use datafusion::sql::parser::{ResetStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, Set};

#[derive(Clone)]
pub enum Command {
    Begin,
    Commit,
    Rollback {
        to_savepoint: bool,
    },
    /// One of Postgres' settings, with `None` for its first value.
    Set(String, Option<String>),
    Show(String),
    Deallocate(String),
    Discard,
    Attach,
    /// It has nothing to do here but give this tag.
    Ignored(&'static str),
}

impl Command {
    pub fn of(statement: &Statement) -> Option<Self> {
        use ast::Statement::*;
        // DataFusion's settings have dots in their names.
        let plain =
            |name: &ast::ObjectName| Some(name.0.first().filter(|_| name.0.len() == 1)?.as_ident()?.value.clone());
        let statement = match statement {
            self::Statement::Statement(statement) => statement.as_ref(),
            self::Statement::Reset(ResetStatement::Variable(name)) => return Some(Self::Set(plain(name)?, None)),
            _ => return None,
        };
        Some(match statement {
            StartTransaction { .. } => Self::Begin,
            Commit { .. } => Self::Commit,
            Rollback { savepoint, .. } => Self::Rollback { to_savepoint: savepoint.is_some() },
            Savepoint { .. } => Self::Ignored("SAVEPOINT"),
            ReleaseSavepoint { .. } => Self::Ignored("RELEASE"),
            Set(self::Set::SetTransaction { .. }) => Self::Ignored("SET"),
            Set(self::Set::SetTimeZone { value, .. }) => {
                Self::Set("timezone".into(), text(std::slice::from_ref(value)))
            }
            Set(self::Set::SetNames { charset_name, .. }) => {
                Self::Set("client_encoding".into(), Some(charset_name.value.clone()))
            }
            Set(self::Set::SingleAssignment { variable, values, .. }) => Self::Set(plain(variable)?, text(values)),
            ShowVariable { variable } => {
                match Vec::from_iter(variable.iter().map(|word| word.value.to_lowercase())).join(" ").as_str() {
                    "time zone" => Self::Show("timezone".into()),
                    "transaction isolation level" => Self::Show("transaction_isolation".into()),
                    name if variable.len() == 1 && name != "all" => Self::Show(name.into()),
                    _ => return None,
                }
            }
            Deallocate { name, .. } => Self::Deallocate(name.value.clone()),
            Discard { .. } => Self::Discard,
            AttachDatabase { .. } | AttachDuckDBDatabase { .. } | DetachDuckDBDatabase { .. } => Self::Attach,
            _ => return None,
        })
    }
}

fn text(values: &[Expr]) -> Option<String> {
    let text = |value: &Expr| match value {
        Expr::Value(own) => own.clone().into_string().unwrap_or(own.to_string()),
        other => other.to_string(),
    };
    Some(Vec::from_iter(values.iter().map(text)).join(", ")).filter(|own| !own.eq_ignore_ascii_case("default"))
}
