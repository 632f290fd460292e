//! Builds the new configuration and its `.env` in memory, and then writes them.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::PathBuf,
};

use anyhow::anyhow;

use super::{
    dialogue::{self, Echo},
    is_plain,
};
use crate::app::config::Environment;

const PREAMBLE: &str = r#"# docs/configuration.md explains every key. ${NAME} reads the environment, or .env beside this file.

# locale = "zh-CN"
# admins = ["slack:U0ADMIN"]
"#;

pub struct Draft {
    file: PathBuf,
    dotenv: PathBuf,
    environment: Environment,
    settings: String,
    variables: String,
    /// Lines for the final report.
    pub notes: Vec<String>,
}

impl Draft {
    pub fn new(file: PathBuf) -> anyhow::Result<Self> {
        Ok(Self {
            dotenv: file.with_file_name(".env"),
            environment: Environment::load(file.parent().unwrap_or(&file))?,
            file,
            settings: PREAMBLE.to_owned(),
            variables: String::new(),
            notes: Vec::new(),
        })
    }

    pub fn section(&mut self, name: &str) {
        self.settings += &format!("\n[{name}]\n");
    }

    pub fn set(&mut self, key: &str, value: impl Into<toml::Value>) {
        self.settings += &format!("{key} = {}\n", value.into());
    }

    /// Sets a key to typed text. The file cannot escape `${`, so such text goes through `variable`.
    pub fn set_typed(&mut self, key: &str, variable: &str, text: &str) {
        if text.contains("${") { self.set_secret(key, variable, text) } else { self.set(key, text) }
    }

    /// Makes the key read `variable`, and adds the value to `.env`. A blank value leaves the
    /// variable as it is, or to be filled in.
    pub fn set_secret(&mut self, key: &str, variable: &str, value: &str) {
        self.set(key, format!("${{{variable}}}"));
        let dotenv = self.dotenv.display();
        let is_exported = std::env::var_os(variable).is_some_and(|value| !value.is_empty());
        let note = match self.environment.var(variable) {
            Some(known) if value.is_empty() || known == value && !is_exported => return,
            Some(known) if known == value => None,
            Some(_) if is_exported => Some(format!(
                "{variable} is exported in this shell with another value, which wins. Unset it."
            )),
            Some(_) => Some(format!("{variable} now has two lines in {dotenv}; the last counts.")),
            None => value.is_empty().then(|| format!("Fill in {variable} in {dotenv}.")),
        };
        self.notes.extend(note);
        self.variables += &format!("{variable}={}\n", quoted(value));
    }

    /// Asks for a secret, and returns what was typed, or else what the variable holds already.
    pub fn ask_secret(
        &mut self,
        label: &str,
        (key, variable): (&str, &str),
        read: impl Fn(&str) -> Result<String, String>,
    ) -> anyhow::Result<Option<String>> {
        let known = self.environment.var(variable);
        let blank = match known {
            Some(_) => format!("blank keeps {variable}"),
            None => "blank to fill in later".to_owned(),
        };
        let typed = dialogue::ask(&format!("{label} (hidden; {blank})"), Echo::Hidden, read)?;
        self.set_secret(key, variable, &typed);
        Ok(Some(typed).filter(|typed| !typed.is_empty()).or(known))
    }

    /// Writes both files, and returns a report of what was done and what is left to do.
    pub fn save(self) -> anyhow::Result<String> {
        let failure = |file: &PathBuf, error: io::Error| {
            anyhow!("cannot write {}: {error}. Name another place with --config.", file.display())
        };
        let folder = self.file.parent().unwrap_or(&self.file);
        fs::create_dir_all(folder).map_err(|error| failure(&self.file, error))?;
        let mut report = vec![format!("Wrote {}.", self.file.display())];
        if !self.variables.is_empty() {
            self.append_variables().map_err(|error| failure(&self.dotenv, error))?;
            let dotenv = self.dotenv.display();
            report.push(format!(
                "Secrets go in {dotenv}, which only you can read. Do not commit it."
            ));
        }
        File::create_new(&self.file)
            .and_then(|mut file| file.write_all(self.settings.as_bytes()))
            .map_err(|error| failure(&self.file, error))?;
        report.extend(self.notes);
        Ok(report.join("\n"))
    }

    fn append_variables(&self) -> io::Result<()> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).append(true).create(true).open(&self.dotenv)?;
        // The mode above counts only for a new file.
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        let mut before = String::new();
        file.read_to_string(&mut before)?;
        let gap = if before.is_empty() || before.ends_with('\n') { "" } else { "\n" };
        write!(file, "{gap}{}", self.variables)
    }
}

fn quoted(value: &str) -> String {
    if is_plain(value) {
        return value.to_owned();
    }
    // Single quotes would not do: the `.env` parser takes `\'` at their end for an escape.
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$"))
}
