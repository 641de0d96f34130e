//! The paths, the format and the options of a table's files.

use std::collections::HashMap;

use datafusion::catalog::Session;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use gbm_formats::ReadOptions;

use crate::format::Format;
use crate::listing::{self, ListedFile, PathKind, WILDCARDS, url_of};
use crate::table_formats;

/// The options that DataFusion accepts, and that the readers of `gbm-formats` ignore.
const IGNORED_OPTIONS: [&str; 9] = [
    "compression",
    "compression_level",
    "double_quote",
    "ignore_leading_whitespace",
    "ignore_trailing_whitespace",
    "newline_delimited",
    "quote_style",
    "schema_infer_max_rec",
    "time_format",
];

/// Where a table's files are, and how to read them.
#[derive(Debug)]
pub(super) struct FileSet {
    /// The files, folders or patterns. All of them are in the same object store.
    pub paths: Vec<String>,
    pub format: Format,
    /// Whether `STORED AS` gave the format. Otherwise it was inferred from the files' extensions.
    pub is_format_given: bool,
    pub options: HashMap<String, String>,
}

impl FileSet {
    pub fn store_url(&self) -> Result<ObjectStoreUrl> {
        Ok(url_of(&self.paths[0])?.object_store())
    }

    /// Returns the data files that exist now, sorted by location and without duplicates.
    pub async fn list(&self, session: &dyn Session) -> Result<Vec<ListedFile>> {
        let stored_as = self.is_format_given.then_some(self.format);
        // A file with no bytes is a valid CSV or JSON file, but not a valid Parquet, Arrow or Avro file.
        let allows_empty_files = self.format.as_text().is_some();
        let mut all_files = Vec::new();
        for path in &self.paths {
            let (path_kind, mut files) = listing::list(path, session).await?;
            let format = listing::keep_data_files(path, path_kind, &mut files, stored_as)?;
            if format.is_some_and(|format| !format.is_compatible_with(self.format)) {
                return plan_err!("the files at '{path}' have changed their format. Create the view again");
            }
            if self.format == Format::Parquet && path_kind != PathKind::File {
                table_formats::check(session.runtime_env().object_store(url_of(path)?)?.as_ref(), &files).await?;
            }
            if let ([file], PathKind::File) = (&files[..], path_kind)
                && file.meta.size == 0
                && !allows_empty_files
            {
                return plan_err!("{} is empty", file.display_path);
            }
            all_files.extend(files.into_iter().filter(|file| file.meta.size > 0 || allows_empty_files));
        }
        all_files.sort_by(|a, b| a.meta.location.cmp(&b.meta.location));
        all_files.dedup_by(|a, b| a.meta.location == b.meta.location);
        Ok(all_files)
    }

    /// Returns the error for paths at which there are no data files.
    pub fn no_files_error<T>(&self) -> Result<T> {
        let path = self.paths.join("', '");
        if path.contains(WILDCARDS) {
            plan_err!("no file matches '{path}'")
        } else if path.ends_with('/') || std::path::Path::new(&path).is_dir() {
            plan_err!(
                "there are no data files in '{path}'. To read its subfolders, use a pattern such as '{}/**/*.parquet'",
                path.trim_end_matches('/')
            )
        } else {
            plan_err!("there is no file '{path}'")
        }
    }

    /// Parses the options for `gbm-formats`. Fails on an option that no reader or writer knows.
    pub fn read_options(&self, session: &dyn Session) -> Result<ReadOptions> {
        let mut options = ReadOptions::default();
        let default_header = ("has_header".to_owned(), session.config_options().catalog.has_header.to_string());
        let mut user_options =
            Vec::from_iter(self.options.iter().map(|(name, value)| (name.replacen("format.", "", 1), value.clone())));
        user_options.sort();
        for (name, value) in [default_header].iter().chain(&user_options) {
            let is_known = options.set(name, value).map_err(|cause| plan_datafusion_err!("{cause}"))?;
            if !is_known && !IGNORED_OPTIONS.contains(&name.as_str()) {
                return plan_err!(
                    "there is no option {name}. Some are: delimiter, has_header, skip_rows, skip_footer, encoding, \
                     date_format, decimal_mark, null_values and sheet"
                );
            }
        }
        Ok(options)
    }

    /// Returns the options with which `INSERT` must write, so that the table can read the new files.
    pub fn write_options(&self) -> Result<HashMap<String, String>> {
        const READ_ONLY_OPTIONS: [&str; 5] = ["skip_rows", "skip_footer", "encoding", "decimal_mark", "sheet"];
        let mut options = self.options.clone();
        if let Some(name) = READ_ONLY_OPTIONS.into_iter().find(|name| options.contains_key(&format!("format.{name}"))) {
            return plan_err!("INSERT cannot write the files of a table that has the option {name}. Use COPY");
        }
        options.remove("format.null_values");
        Ok(options)
    }
}
