//! Re-exports the sandbox, and gives it its part of the settings.

use std::time::Duration;

pub use teamhand_sandbox::{JobError as Failure, JobOutput as Ran, *};

use crate::{
    config::Settings,
    workspace::{LARGEST_FILE, Tree},
};

impl<'a> From<&'a Settings> for Setup<'a> {
    fn from(settings: &'a Settings) -> Self {
        let seconds = settings.config.limits.seconds_per_tool_call.get();
        Self {
            config: &settings.config.sandbox,
            base_dir: settings.folder(),
            config_file: settings.document.file(),
            data_dir: settings.data_dir(),
            call_timeout: Duration::from_secs(seconds.into()),
            save_rules: SaveRules {
                max_file_bytes: LARGEST_FILE as u64,
                is_valid_path: |path| Tree::writable(path).is_ok_and(|normal| normal == path),
            },
        }
    }
}
