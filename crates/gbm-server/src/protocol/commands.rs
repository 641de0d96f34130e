//! Recognises the statements that the connection answers itself, without DataFusion.

use datafusion::sql::parser::{ResetStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, Set};

#[derive(Clone)]
pub enum Command {
    Begin,
    Commit,
    Rollback {
        to_savepoint: bool,
    },
    /// Sets one of Postgres' settings to a value, or with `None` to its default.
    Set(String, Option<String>),
    Show(String),
    Deallocate(String),
    Discard,
    /// `ATTACH` or `DETACH`, which clients may not run.
    Attach,
    /// A statement that has no effect here. It holds the command tag to reply with.
    Ignored(&'static str),
}

impl Command {
    /// Returns `None` for a statement that DataFusion must run.
    pub fn from_statement(statement: &Statement) -> Option<Self> {
        use ast::Statement::*;
        let statement = match statement {
            self::Statement::Statement(statement) => statement.as_ref(),
            self::Statement::Reset(ResetStatement::Variable(name)) => {
                return Some(Self::Set(setting_name(name)?, None));
            }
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
                Self::Set("timezone".into(), setting_value(std::slice::from_ref(value)))
            }
            Set(self::Set::SetNames { charset_name, .. }) => {
                Self::Set("client_encoding".into(), Some(charset_name.value.clone()))
            }
            Set(self::Set::SingleAssignment { variable, values, .. }) => {
                Self::Set(setting_name(variable)?, setting_value(values))
            }
            ShowVariable { variable } => {
                let words: Vec<String> = variable.iter().map(|word| word.value.to_lowercase()).collect();
                match words.join(" ").as_str() {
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

/// Returns the name of a Postgres setting. A name with dots is one of DataFusion's settings, and gives `None`.
fn setting_name(name: &ast::ObjectName) -> Option<String> {
    let [part] = &name.0[..] else { return None };
    Some(part.as_ident()?.value.clone())
}

/// Returns the value that a `SET` assigns, or `None` for `DEFAULT`.
fn setting_value(values: &[Expr]) -> Option<String> {
    let to_text = |value: &Expr| match value {
        Expr::Value(literal) => literal.clone().into_string().unwrap_or(literal.to_string()),
        other => other.to_string(),
    };
    let text = Vec::from_iter(values.iter().map(to_text)).join(", ");
    (!text.eq_ignore_ascii_case("default")).then_some(text)
}
