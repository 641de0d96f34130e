//! The session's `gbm.` settings. A shell without a cluster accepts them too, so the same script runs with or without.

use std::any::Any;

use datafusion::common::{config_datafusion_err, config_err};
use datafusion::config::{ConfigEntry, ConfigExtension, ExtensionOptions};
use datafusion::error::Result;

const MIN_ROWS: &str = "min_rows_to_distribute";

/// The settings that `SET gbm.NAME = ...` changes.
#[derive(Clone, Debug)]
pub struct Settings {
    /// A model with at least this many rows is trained on all the executors of a cluster.
    pub min_rows: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { min_rows: 10_000_000 }
    }
}

impl ConfigExtension for Settings {
    const PREFIX: &'static str = "gbm";
}

impl ExtensionOptions for Settings {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        if key != MIN_ROWS {
            return config_err!("there is no setting gbm.{key}. There is gbm.{MIN_ROWS}");
        }
        let rows =
            value.parse::<u64>().map_err(|_| config_datafusion_err!("gbm.{key} takes a number of rows, not {value}"));
        self.min_rows = rows?.min(i64::MAX as u64) as usize;
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let description = "An ungrouped gbm_train over at least this many rows trains on all the executors";
        vec![ConfigEntry { key: format!("gbm.{MIN_ROWS}"), value: Some(self.min_rows.to_string()), description }]
    }
}

/// Returns whether a session belongs to a Ballista cluster, whose plans are sent from one process to another.
pub fn is_on_cluster(config: &datafusion::config::ConfigOptions) -> bool {
    config.extensions.iter().any(|(prefix, _)| prefix == "ballista")
}
