//! Patterns that span folders, such as `flights/*/*/*.parquet`. DataFusion matches only the names of files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::catalog::view::ViewTable;
use datafusion::common::{Column, exec_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::utils::conjunction;
use datafusion::prelude::{Expr, lit};
use percent_encoding::percent_decode_str;
use url::Url;

use super::Table;

/// The local files that a pattern matches.
pub struct Matches {
    /// The files; or, where folders are named as `month=1`, the folders above those, so that they become columns.
    pub paths: Vec<ListingTableUrl>,
    /// For each such column, the values that match.
    values: Vec<(String, BTreeSet<String>)>,
}

/// `None` if the text is no pattern, or matches no file.
pub fn expand(pattern: &str) -> Result<Option<Matches>> {
    let Some(found) = glob::glob(pattern).ok().filter(|_| pattern.contains(['*', '?', '['])) else { return Ok(None) };
    let name_pattern = Path::new(pattern).file_name().and_then(|name| name.to_str()).unwrap_or("*");
    // The folders before the first wildcard are the same for every file, and are no columns.
    let fixed = Path::new(pattern).iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '['])).count();
    let (mut roots, mut values) = (BTreeSet::new(), Vec::<(String, BTreeSet<String>)>::new());
    for file in found {
        let file = file.map_err(|error| exec_datafusion_err!("{error}"))?;
        let (Some(folder), true) = (file.parent(), file.is_file()) else { continue };
        let folders = folder.iter().enumerate().skip(fixed);
        let keys: Vec<_> = folders.filter_map(|(depth, name)| Some((depth, name.to_str()?.split_once('=')?))).collect();
        roots.insert(keys.first().map_or_else(|| file.clone(), |(depth, _)| file.iter().take(*depth).collect()));
        for (place, (_, (column, value))) in keys.into_iter().enumerate() {
            if values.len() == place {
                values.push((column.into(), BTreeSet::new()));
            }
            // `COPY` writes a value as in a URL, and DataFusion reads it so.
            values[place].1.extend([value.into(), percent_decode_str(value).decode_utf8_lossy().into()]);
        }
    }
    let url = |root: PathBuf| {
        let root = Path::new(".").join(root);
        let url = exactly(&root)?;
        if root.is_dir() { url.with_glob(name_pattern) } else { Ok(url) }
    };
    let paths: Vec<_> = roots.into_iter().map(url).collect::<Result<_>>()?;
    Ok((!paths.is_empty()).then_some(Matches { paths, values }))
}

/// A file or folder, even one with a bracket or a star in its name.
pub fn exactly(path: &Path) -> Result<ListingTableUrl> {
    let path = std::path::absolute(path)?;
    let url = if path.is_dir() { Url::from_directory_path(&path) } else { Url::from_file_path(&path) };
    ListingTableUrl::parse(url.map_err(|()| exec_datafusion_err!("cannot read {}", path.display()))?)
}

impl Matches {
    /// Leaves out the folders under [`Self::paths`] that the pattern does not match.
    pub fn narrow(self, table: Table) -> Result<Table> {
        let tests = self.values.into_iter().map(|(column, values)| {
            Expr::Column(Column::new_unqualified(column)).in_list(values.into_iter().map(lit).collect(), false)
        });
        let Some(test) = conjunction(tests) else { return Ok(table) };
        let plan = LogicalPlanBuilder::scan("files", provider_as_source(table), None)?.filter(test)?.build()?;
        Ok(Arc::new(ViewTable::new(plan, None)))
    }
}
