//! Reads a `COPY` from or to the client: its direction, its format and its options.

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, CopyLegacyCsvOption, CopyLegacyOption, CopyOption, CopySource};
use gbm_session::SENT_ROWS;
use gbm_sql::{ParsedStatement, TEMPORARY_SCHEMA, parse_stored, query_statement};

/// The start of a stream in the binary format: a signature, 32 bits of flags, and the length of an empty extension.
pub const BINARY_HEADER: &[u8; 19] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

pub struct ClientCopy {
    pub format: CopyFormat,
    /// For `FROM STDIN`, the statement that inserts the rows from the table [`SENT_ROWS`].
    pub insert: Option<ParsedStatement>,
}

#[derive(Clone, Debug)]
pub struct CopyFormat {
    pub kind: FormatKind,
    pub delimiter: u8,
    /// The text that stands for NULL.
    pub null: Vec<u8>,
    pub has_header: bool,
    /// In CSV, the quote, and the character that makes a quote within quotes plain text.
    pub quote: u8,
    pub escape: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FormatKind {
    Text,
    Csv,
    Binary,
}

impl ClientCopy {
    /// If the statement is such a `COPY`, replaces it with a query that has the copied columns.
    pub fn take_from(statement: &mut ParsedStatement) -> Result<Option<Self>> {
        let Statement::Statement(syntax) = &statement.syntax else { return Ok(None) };
        let ast::Statement::Copy { source, to, options, legacy_options, .. } = syntax.as_ref() else { return Ok(None) };
        let legacy_options = legacy_options.iter().map(modern_options).collect::<Result<Vec<_>>>()?.concat();
        let format = CopyFormat::from_options(&[options.clone(), legacy_options].concat())?;
        let (query, insert) = match source {
            CopySource::Query(query) => (query_statement(query.clone()), None),
            CopySource::Table { table_name, columns } => {
                let names = Vec::from_iter(columns.iter().map(ToString::to_string)).join(", ");
                let (selected, listed) =
                    if columns.is_empty() { ("*", String::new()) } else { (&*names, format!("({names})")) };
                let insert = format!("INSERT INTO {table_name} {listed} SELECT * FROM {TEMPORARY_SCHEMA}.{SENT_ROWS}");
                let insert = ParsedStatement { syntax: parse_stored(&insert)?, ..statement.clone() };
                (parse_stored(&format!("SELECT {selected} FROM {table_name}"))?, (!to).then_some(insert))
            }
        };
        statement.syntax = query;
        Ok(Some(Self { format, insert }))
    }
}

impl CopyFormat {
    fn from_options(options: &[CopyOption]) -> Result<Self> {
        let name = options
            .iter()
            .find_map(|option| if let CopyOption::Format(name) = option { Some(&name.value) } else { None });
        let (kind, delimiter, null) = match name.map_or("text".into(), |name| name.to_lowercase()).as_str() {
            "text" => (FormatKind::Text, b'\t', r"\N"),
            "csv" => (FormatKind::Csv, b',', ""),
            "binary" => (FormatKind::Binary, 0, ""),
            other => return plan_err!("a client can copy as text, csv or binary, but not as {other}"),
        };
        let mut format = Self { kind, delimiter, null: null.into(), has_header: false, quote: b'"', escape: b'"' };
        let mut escape = None;
        for option in options {
            match option {
                CopyOption::Format(_) | CopyOption::Freeze(_) => {}
                &CopyOption::Delimiter(character) if character.is_ascii() => format.delimiter = character as u8,
                &CopyOption::Quote(character) if character.is_ascii() => format.quote = character as u8,
                &CopyOption::Escape(character) if character.is_ascii() => escape = Some(character as u8),
                CopyOption::Null(text) => format.null = text.clone().into(),
                &CopyOption::Header(has_header) => format.has_header = has_header && kind != FormatKind::Binary,
                CopyOption::Encoding(name) if name.replace('-', "").eq_ignore_ascii_case("utf8") => {}
                other => return not_impl_err!("the option {other} of COPY"),
            }
        }
        Ok(Self { escape: escape.unwrap_or(format.quote), ..format })
    }
}

/// Translates the options of the form `CSV HEADER`, which has no brackets.
fn modern_options(option: &CopyLegacyOption) -> Result<Vec<CopyOption>> {
    let csv_option = |option: &CopyLegacyCsvOption| match option {
        CopyLegacyCsvOption::Header => CopyOption::Header(true),
        &CopyLegacyCsvOption::Quote(quote) => CopyOption::Quote(quote),
        &CopyLegacyCsvOption::Escape(escape) => CopyOption::Escape(escape),
        CopyLegacyCsvOption::ForceQuote(columns) => CopyOption::ForceQuote(columns.clone()),
        CopyLegacyCsvOption::ForceNotNull(columns) => CopyOption::ForceNotNull(columns.clone()),
    };
    Ok(match option {
        CopyLegacyOption::Binary => vec![CopyOption::Format("binary".into())],
        CopyLegacyOption::Csv(options) => {
            options.iter().map(csv_option).chain([CopyOption::Format("csv".into())]).collect()
        }
        &CopyLegacyOption::Delimiter(delimiter) => vec![CopyOption::Delimiter(delimiter)],
        CopyLegacyOption::Null(text) => vec![CopyOption::Null(text.clone())],
        CopyLegacyOption::Header => vec![CopyOption::Header(true)],
        other => return not_impl_err!("the option {other} of COPY"),
    })
}
