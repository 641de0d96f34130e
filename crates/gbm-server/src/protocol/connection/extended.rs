//! The requests of the extended protocol, which prepare a statement, give it values, describe it and run it.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use gbm_postgres_types::{SqlState, sql_error};
use pgwire::api::Type;
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete, TARGET_TYPE_BYTE_PORTAL,
};

use super::{Connection, Prepared, parse_sql};
use crate::client::session::ClientSession;
use crate::parameters;
use crate::protocol::commands::Command;
use crate::protocol::portal::{Portal, Stage, is_binary};
use crate::protocol::task::Task;

impl Connection {
    /// Handles `Parse`, which makes a prepared statement.
    pub(super) async fn parse(&mut self, request: Parse) -> Result<()> {
        let mut statements = parse_sql(&self.session, request.query).await?;
        if statements.len() > 1 {
            return Err(sql_error(SqlState::SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement"));
        }
        let known_type = |&oid| Type::from_oid(oid).filter(|pg_type| pg_type != &Type::UNKNOWN);
        let mut declared_types: Vec<_> = request.type_oids.iter().map(known_type).collect();
        let prepare = async move |session: Arc<ClientSession>| {
            let Some(mut parsed) = statements.pop() else {
                return Ok(Prepared::default());
            };
            parameters::add_undeclared(&mut parsed.statement.syntax, &mut declared_types);
            let parameter_types = session.parameter_types(&parsed, &declared_types).await;
            Ok(Prepared { parsed: Some(Arc::new(parsed)), parameter_types, ..Prepared::default() })
        };
        let prepared = Task::spawn(&self.session, prepare).join().await?;
        self.statements.insert(request.name.unwrap_or_default(), prepared);
        self.reply(Reply::ParseComplete(ParseComplete::new())).await
    }

    /// Handles `Bind`, which makes a portal from a prepared statement and the values of its parameters.
    pub(super) async fn bind(&mut self, request: Bind) -> Result<()> {
        let prepared = self.find_statement(request.statement_name)?;
        let (n_values, n_parameters) = (request.parameters.len(), prepared.parameter_types.len());
        if n_values != n_parameters {
            return Err(sql_error(
                SqlState::PROTOCOL_VIOLATION,
                format!("the statement takes {n_parameters} parameters, but it got {n_values}"),
            ));
        }
        let values =
            prepared.parameter_types.iter().zip(&request.parameters).enumerate().map(|(index, (pg_type, raw))| {
                parameters::decode(pg_type, raw.as_deref(), is_binary(&request.parameter_format_codes, index))
            });
        let values = values.collect::<Result<_>>()?;
        let portal = self.make_portal(&prepared, values, &request.result_column_format_codes).await?;
        self.portals.insert(request.portal_name.unwrap_or_default(), portal);
        self.reply(Reply::BindComplete(BindComplete::new())).await
    }

    /// Handles `Describe`, which asks for the columns of a portal, or for the parameters and columns of a statement.
    pub(super) async fn describe(&mut self, request: Describe) -> Result<()> {
        if request.target_type == TARGET_TYPE_BYTE_PORTAL {
            let name = request.name.unwrap_or_default();
            let description = self.portals.get_mut(&name).ok_or_else(|| no_portal(&name))?.describe();
            return self.reply(description).await;
        }
        let prepared = self.find_statement(request.name)?;
        let description = self.make_portal(&prepared, Vec::new(), &[]).await?.describe();
        let oids = prepared.parameter_types.iter().map(Type::oid).collect();
        self.reply(Reply::ParameterDescription(ParameterDescription::new(oids))).await?;
        self.reply(description).await
    }

    /// Handles `Execute`, which runs a portal to its end or for a number of rows.
    pub(super) async fn execute(&mut self, request: Execute) -> Result<()> {
        // The portal is out of the map while it runs, so an error or a cancel request drops it and stops its work.
        let name = request.name.unwrap_or_default();
        let mut portal = self.portals.remove(&name).ok_or_else(|| no_portal(&name))?;
        portal.check_types()?;
        let max_rows = u64::try_from(request.max_rows).ok().filter(|&rows| rows > 0);
        let ending = self.run_portal(&mut portal, max_rows).await?;
        self.portals.insert(name, portal);
        self.reply(ending).await
    }

    /// Handles `Close`, which removes a portal or a prepared statement.
    pub(super) async fn close(&mut self, request: Close) -> Result<()> {
        let name = request.name.unwrap_or_default();
        if request.target_type == TARGET_TYPE_BYTE_PORTAL {
            self.portals.remove(&name);
        } else {
            self.statements.remove(&name);
        }
        self.reply(Reply::CloseComplete(CloseComplete::new())).await
    }

    fn find_statement(&self, name: Option<String>) -> Result<Prepared> {
        let name = name.unwrap_or_default();
        let prepared = self.statements.get(&name).cloned();
        prepared.ok_or_else(|| {
            sql_error(SqlState::INVALID_SQL_STATEMENT_NAME, format!("there is no prepared statement '{name}'"))
        })
    }

    pub(super) async fn make_portal(
        &self,
        prepared: &Prepared,
        values: Vec<ScalarValue>,
        formats: &[i16],
    ) -> Result<Portal> {
        let copy = prepared.parsed.as_ref().and_then(|parsed| parsed.copy.clone());
        let portal = |stage| Portal::new(stage, formats, copy, prepared.told_types.clone());
        let Some(parsed) = prepared.parsed.clone() else { return portal(Stage::Empty) };
        match Command::from_statement(&parsed.statement.syntax)? {
            // The session keeps the statements that SQL's `PREPARE` makes, so it must deallocate them.
            Some(Command::Deallocate(name))
                if !self.statements.contains_key(&name) && !name.eq_ignore_ascii_case("all") => {}
            Some(command) => return portal(Stage::Command(command)),
            None => {}
        }
        let types: Vec<_> = prepared.parameter_types.iter().cloned().map(Some).collect();
        let planned =
            Task::spawn(&self.session, async move |session| session.plan(&parsed, &types, values).await).join().await?;
        portal(Stage::Planned(Box::new(planned)))
    }
}

fn no_portal(name: &str) -> DataFusionError {
    sql_error(SqlState::INVALID_CURSOR_NAME, format!("there is no portal '{name}'"))
}
