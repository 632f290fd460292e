//! Parses one skill's SKILL.md, and reads its files from disk, the binary or a stored package.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{
    fields::Fields,
    folder::{self, FolderError},
    front_matter::{FrontMatter, TOP},
    problem::Problems,
};
use crate::domain::SkillServer;

pub const MANIFEST: &str = "SKILL.md";
/// Limits a SKILL.md, since every skill's instructions stay in memory.
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
pub struct Skill {
    /// Safe as one segment of a path.
    pub name: String,
    pub description: String,
    pub body: String,
    pub tools: Vec<String>,
    pub allowed_tools: Vec<String>,
    pub mcp_servers: Vec<SkillServer>,
    pub max_rounds: Option<u32>,
    pub model_may_invoke: bool,
    /// One person saved it, and no operator or admin has vouched for it.
    pub is_personal: bool,
    stored_in: SkillFiles,
}

#[derive(Debug, PartialEq)]
pub(super) enum SkillFiles {
    Disk(PathBuf),
    /// Texts by path, from the binary or the database.
    Memory(BTreeMap<String, Cow<'static, str>>),
}

impl Skill {
    /// Loads a skill's folder, with blocking I/O. There is no skill if any problem is an error.
    pub(super) fn load(path: &Path) -> (Option<Self>, Problems) {
        let mut problems = Problems::default();
        // A path such as `.` does not show the folder's name.
        let real = path.file_name().is_none().then(|| path.canonicalize().ok()).flatten();
        let name =
            real.as_deref().unwrap_or(path).file_name().unwrap_or_default().to_string_lossy();
        match folder::read(path, MANIFEST, MAX_MANIFEST_BYTES).map(String::from_utf8) {
            Ok(Ok(text)) => {
                let skill = Self::parse(&text, &name, SkillFiles::Disk(path.into()), &mut problems);
                return (skill, problems);
            }
            Ok(Err(_)) => problems.error(TOP, "it is not UTF-8 text. Save it again as UTF-8."),
            Err(why) => problems.error(TOP, format!("it {why}. {}", why.remedy())),
        }
        (None, problems)
    }

    pub(super) fn parse(
        text: &str,
        folder: &str,
        stored_in: SkillFiles,
        problems: &mut Problems,
    ) -> Option<Self> {
        if text.starts_with('\u{feff}') {
            problems.warn(TOP, "it starts with a byte order mark. Save it as UTF-8 without one.");
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let matter = FrontMatter::parse(&text, problems)?;
        let mut fields = Fields { matter: &matter, problems };
        let skill = Self {
            name: fields.name(folder),
            description: fields.description(),
            body: fields.body(),
            tools: fields.tools("tools"),
            allowed_tools: fields.allowed_tools(),
            mcp_servers: fields.mcp_servers(),
            max_rounds: fields.max_rounds(),
            model_may_invoke: fields.model_may_invoke(),
            is_personal: false,
            stored_in,
        };
        fields.others();
        problems.first_error().is_none().then_some(skill)
    }

    /// Relative paths and sizes, in order, SKILL.md among them.
    pub async fn files(&self) -> Vec<(String, u64)> {
        match &self.stored_in {
            SkillFiles::Memory(texts) => {
                texts.iter().map(|(path, text)| (path.clone(), text.len() as u64)).collect()
            }
            SkillFiles::Disk(folder) => {
                let folder = folder.clone();
                let listing = tokio::task::spawn_blocking(move || folder::list(&folder).files);
                listing.await.unwrap_or_default()
            }
        }
    }

    /// Reads one of the skill's files. The error is for the model, and names no path of the host.
    pub async fn read(&self, inside: &str) -> Result<Vec<u8>, String> {
        let content = match &self.stored_in {
            SkillFiles::Memory(texts) => {
                texts.get(inside).map(|text| text.as_bytes().into()).ok_or(FolderError::Missing)
            }
            SkillFiles::Disk(folder) => {
                let (folder, inside) = (folder.clone(), inside.to_owned());
                let reading = move || folder::read(&folder, &inside, folder::MAX_SKILL_FILE_BYTES);
                let read = tokio::task::spawn_blocking(reading).await;
                read.unwrap_or(Err(FolderError::Failed(std::io::ErrorKind::Interrupted)))
            }
        };
        content.map_err(|why| format!("/skills/{}/{inside} {why}.", self.name))
    }
}
