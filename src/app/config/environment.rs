//! Reads variables from the process's environment, and else from a `.env` file.

use std::{collections::HashMap, path::Path};

use anyhow::anyhow;

use crate::text::read_text;

pub struct Environment {
    from_file: HashMap<String, String>,
}

impl Environment {
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let file = folder.join(".env");
        let text = if file.is_file() { read_text(&file)? } else { String::new() };
        let from_file = dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>();
        let from_file = from_file.map_err(|error| {
            // Reports only the line's number: the error quotes the line, which may hold a secret.
            let at = match &error {
                dotenvy::Error::LineParse(line, _) => text.find(line.trim_end()),
                _ => None,
            };
            let line = at.map(|at| format!(", line {}", line_at(&text, at))).unwrap_or_default();
            anyhow!(
                "{}{line}: write NAME=value, with single quotes around a value that has spaces \
                 or special characters",
                file.display()
            )
        })?;
        Ok(Self { from_file })
    }

    pub fn var(&self, name: &str) -> Option<String> {
        let set = |value: &String| !value.is_empty();
        let exported = std::env::var(name).ok().filter(set);
        exported.or_else(|| self.from_file.get(name).cloned().filter(set))
    }
}

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
