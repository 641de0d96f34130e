//! Makes `COPY` to a local file all or nothing. When a query fails, DataFusion still finishes the file, and so
//! replaces yesterday's model with an empty table.

use std::path::{Path, PathBuf};

use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use tempfile::TempPath;

/// A file beside the destination, which is deleted unless it is published.
pub struct Draft {
    file: TempPath,
    destination: PathBuf,
}

impl Draft {
    /// Points a plan that writes one local file at a draft of that file.
    pub fn redirect(plan: &mut LogicalPlan) -> Result<Option<Self>> {
        let LogicalPlan::Copy(copy) = plan else { return Ok(None) };
        let (text, path) = (&copy.output_url, Path::new(&copy.output_url));
        let is_file = path.extension().is_some() && !text.ends_with('/') && !path.is_dir();
        // The option decides between a file and a folder, whatever the name looks like.
        let is_plain = copy.partition_by.is_empty() && !copy.options.contains_key("single_file_output");
        if !is_file || !is_plain || text.contains("://") {
            return Ok(None);
        }
        let destination = std::path::absolute(path)?;
        let name = destination.file_name().unwrap_or_default().display();
        let file = destination.with_file_name(format!(".draft-{}-{name}", std::process::id()));
        // As a URL, so that a bracket or a star in the name of a folder is not read as a pattern.
        let Ok(url) = url::Url::from_file_path(&file) else { return Ok(None) };
        copy.output_url = url.into();
        Ok(Some(Self { file: TempPath::try_from_path(file)?, destination }))
    }

    pub fn publish(self) -> Result<()> {
        Ok(self.file.persist(self.destination).map_err(|failed| failed.error)?)
    }
}
