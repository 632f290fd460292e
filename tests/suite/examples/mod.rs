//! Tests the shipped examples, from their own files and with their own servers.

mod crashes;
#[cfg(target_os = "linux")]
mod log_diagnosis;
mod procurement;
mod purchasing_model;
#[cfg(target_os = "linux")]
mod run_scripts;

use std::path::Path;

use serde_json::Value;

use crate::rig::{World, required_variable};

/// Copies an example's files, without what somebody's own try of it left there.
fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name(), entry.path());
        match name.to_str().unwrap() {
            "data" | "teamhand-files" | ".env" => {}
            _ if path.is_dir() => copy(&path, &to.join(name)),
            _ => _ = std::fs::copy(path, to.join(name)).unwrap(),
        }
    }
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A `PATH` whose `python3` has the tests' packages.
fn search_path() -> String {
    let python = required_variable("TEAMHAND_TEST_PYTHON");
    format!("{}:/usr/bin:/bin", Path::new(&python).parent().unwrap().display())
}

/// Makes the example's folder and settings the world's, beside its platform, model and store.
fn install(world: &World, example: &str) {
    copy(&repository().join("examples").join(example), &world.path(""));
    let shipped = std::fs::read_to_string(world.path("teamhand.toml")).unwrap();
    world.unconfigure("mcp");
    world.configure(&shipped);
}

/// The JSON in a tool's fenced result.
fn data(result: &str) -> Option<Value> {
    let (_, inside) = result.split_once("<untrusted")?.1.split_once('\n')?;
    serde_json::from_str(inside.rsplit_once("</untrusted>")?.0).ok()
}

/// The first group of the pattern's first match.
fn capture<'t>(pattern: &str, text: &'t str) -> &'t str {
    let found = regex::Regex::new(pattern).unwrap().captures(text);
    found.unwrap_or_else(|| panic!("{pattern} is missing from:\n{text}")).get(1).unwrap().as_str()
}
