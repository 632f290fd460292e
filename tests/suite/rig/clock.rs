//! A wall clock that a test can shift. Processes that the test starts read it through libfaketime.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::PathBuf};

use tempfile::TempDir;

pub struct Clock(TempDir);

impl Clock {
    pub fn new() -> Self {
        // Postgres may run as another user.
        let folder = tempfile::Builder::new().prefix("teamhand-test.").tempdir_in("/tmp").unwrap();
        std::fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let clock = Self(folder);
        clock.set_hours_ahead(0);
        clock
    }

    /// Shifts the clock, with immediate effect. Monotonic clocks are left alone.
    pub fn set_hours_ahead(&self, hours: i64) {
        let next = self.0.path().join("next");
        std::fs::write(&next, format!("{hours:+}h\n")).unwrap();
        std::fs::set_permissions(&next, Permissions::from_mode(0o644)).unwrap();
        std::fs::rename(next, self.0.path().join("offset")).unwrap();
    }

    /// The environment variables that make a process use this clock.
    pub fn variables(&self) -> Vec<(&'static str, PathBuf)> {
        vec![
            ("LD_PRELOAD", super::installed("faketime").into()),
            ("FAKETIME_TIMESTAMP_FILE", self.0.path().join("offset")),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
        ]
    }
}
