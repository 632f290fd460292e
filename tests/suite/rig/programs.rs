//! Finds the external programs that only some tests use, and installs each on first use.

use std::{
    collections::BTreeMap,
    process::{Command, Stdio},
};

use parking_lot::Mutex;

static PATHS: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());

/// The path of a program that `scripts/test-program` knows by this name.
pub fn installed(name: &'static str) -> String {
    let install = || {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/test-program"));
        let output = script.arg(name).stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "{name} could not be installed");
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    };
    PATHS.lock().entry(name).or_insert_with(install).clone()
}
