//! Recognises the statements that the connection answers itself, without DataFusion.

use datafusion::error::Result;
use datafusion::sql::parser::{ResetStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, Set};
use gbm_session::{Modes, TransactionCommand};

#[derive(Clone)]
pub enum Command {
    Transaction(TransactionCommand),
    /// `SET SESSION CHARACTERISTICS`.
    SetDefaultModes(Modes),
    /// Sets one of Postgres' settings to a value, or with `None` to its default.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    Reset(String),
    ResetAll,
    Show(String),
    Deallocate(String),
    Discard,
    /// `CLOSE ALL`, which closes every portal.
    CloseAll,
    /// A statement that has no effect here. It holds the command tag to reply with.
    Ignored(&'static str),
}

impl Command {
    /// Returns `None` for a statement that the session must plan.
    pub fn from_statement(statement: &Statement) -> Result<Option<Self>> {
        Ok(match statement {
            Statement::Statement(statement) => TransactionCommand::from_syntax(statement)?
                .map(Self::Transaction)
                .or_else(|| Self::from_syntax(statement)),
            Statement::Reset(ResetStatement::Variable(name)) => {
                setting_name(name).map(|name| match name.eq_ignore_ascii_case("all") {
                    true => Self::ResetAll,
                    false => Self::Reset(name),
                })
            }
            _ => None,
        })
    }

    fn from_syntax(statement: &ast::Statement) -> Option<Self> {
        use ast::Statement::*;
        Some(match statement {
            Set(self::Set::SetTransaction { modes, session: true, .. }) => {
                Self::SetDefaultModes(Modes::from_syntax(modes))
            }
            Set(self::Set::SetTimeZone { value, local }) => Self::Set {
                name: "timezone".into(),
                value: setting_value(std::slice::from_ref(value)),
                is_local: *local,
            },
            Set(self::Set::SetNames { charset_name, .. }) => {
                Self::Set { name: "client_encoding".into(), value: Some(charset_name.value.clone()), is_local: false }
            }
            Set(self::Set::SingleAssignment { scope, variable, values, .. }) => {
                let is_local = *scope == Some(ast::ContextModifier::Local);
                Self::Set { name: setting_name(variable)?, value: setting_value(values), is_local }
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
            Close { cursor: ast::CloseCursor::All } => Self::CloseAll,
            // pandas creates one for every table that it writes. No result depends on an index that is not unique.
            CreateIndex(index) if !index.unique => Self::Ignored("CREATE INDEX"),
            UNLISTEN { .. } => Self::Ignored("UNLISTEN"),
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
