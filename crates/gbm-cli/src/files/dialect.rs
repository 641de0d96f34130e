//! The ways in which a CSV file may differ from what DataFusion's reader takes.

use std::collections::HashMap;

use csv_nose::Sniffer;
use datafusion::catalog::TableProvider;
use datafusion::common::plan_datafusion_err;
use datafusion::datasource::listing::ListingTable;
use datafusion::error::Result;
use encoding_rs::Encoding;

/// The separators of tables. The sniffer also offers spaces and slashes, which a single column of text is full of.
const DELIMITERS: &[u8] = b",;\t|";

/// The default is a file that DataFusion reads as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dialect {
    pub encoding: Option<&'static Encoding>,
    /// The lines to pass over.
    pub skip_rows: usize,
    /// The header's fields, if there are rows above them.
    pub header: Option<Vec<String>>,
    /// Whether a space follows each separator.
    pub is_padded: bool,
}

impl Dialect {
    /// Takes the options that are the shell's own out of a table's.
    pub fn take_options(options: &mut HashMap<String, String>) -> Result<Self> {
        let mut dialect = Self::default();
        if let Some(text) = options.remove("format.skip_rows") {
            dialect.skip_rows =
                text.parse().map_err(|_| plan_datafusion_err!("skip_rows must be a number of lines, not '{text}'"))?;
        }
        if let Some(name) = options.remove("format.encoding") {
            let unknown = || plan_datafusion_err!("there is no encoding '{name}'. Try 'windows-1252' or 'utf-16'");
            dialect.encoding = Some(Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(unknown)?);
        }
        Ok(dialect)
    }

    /// Adds what the sniffer finds in the start of a file, and gives the separator if it finds a table.
    pub fn sniff(&mut self, sample: &[u8]) -> Option<u8> {
        let found = Sniffer::new().sniff_bytes(sample).ok()?;
        if !found.encoding.is_utf8 {
            self.encoding = self.encoding.or(Encoding::for_label(found.encoding.name.as_bytes()));
        }
        let csv_nose::Dialect { delimiter, header, .. } = found.dialect;
        let has_title = header.num_preamble_rows > 0;
        // Names above numbers are a header. Short of that, the "title" may be the header of one column of lists.
        let has_header = header.has_header_row && found.types.iter().any(|kind| kind.is_numeric());
        if found.num_fields < 2 || !DELIMITERS.contains(&delimiter) || (has_title && !has_header) {
            return None;
        }
        self.header = has_title.then_some(found.fields);
        Some(delimiter)
    }
}

/// Whether a space comes before each name but the first.
pub fn is_padded<'a>(names: impl ExactSizeIterator<Item = &'a [u8]>) -> bool {
    names.len() > 1 && names.skip(1).all(|name| name.starts_with(b" "))
}

/// Whether DataFusion has found a file's columns. Such a file is never read in another way.
pub fn reads_well(table: &dyn TableProvider) -> bool {
    let from_folders =
        table.downcast_ref::<ListingTable>().map_or(0, |files| files.options().table_partition_cols.len());
    let schema = table.schema();
    let names = schema.fields()[..schema.fields().len() - from_folders].iter().map(|field| field.name().as_bytes());
    // Trimming a padded file would lose the columns of its folders.
    names.len() > 1 && (from_folders > 0 || !is_padded(names))
}
