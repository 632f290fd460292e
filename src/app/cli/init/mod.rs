//! `teamhand init`: asks on standard input for a platform and a model, and writes a first
//! configuration file, with its secrets in a `.env` beside it.

mod dialogue;
mod draft;
mod model;
mod platform;

use std::path::Path;

use anyhow::{Context, bail};

use self::draft::Draft;
use crate::app::config::ServiceEntry;

/// Runs the set-up. Nothing is written until every question has its answer.
pub fn run(given: Option<&Path>, services: &[ServiceEntry]) -> anyhow::Result<()> {
    let file = std::path::absolute(given.unwrap_or(Path::new("teamhand.toml")))
        .context("cannot tell where the configuration goes. Give its path with --config")?;
    if file.symlink_metadata().is_ok() {
        bail!(
            "{} exists already, and init never overwrites it. Edit it and run `teamhand doctor`, \
             or name a new file with --config.",
            file.display()
        );
    }
    let mut draft = Draft::new(file)?;

    let platform = platform::ask(&mut draft, services)?;
    model::ask(&mut draft)?;
    dialogue::say(&draft.save()?)?;

    let option = given.map(|file| format!(" --config {}", shell_word(file))).unwrap_or_default();
    let start = match platform {
        Some(_) => format!("serve{option}"),
        None => format!("chat{option}` or `teamhand console --serve{option}"),
    };
    dialogue::say(&format!(
        "Next, check it with `teamhand doctor{option}`, then start it with \
         `teamhand {start}`."
    ))
}

fn shell_word(path: &Path) -> String {
    let word = path.display().to_string();
    if is_plain(&word) { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Whether the word needs no quotes, in a shell or in a `.env`.
fn is_plain(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:+=".contains(c))
}
