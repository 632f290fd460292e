//! Where a path points in the model's file tree. Paths are only ever names: none reaches the disk
//! except inside a skill's own folder.

use crate::knowledge::DocumentId;

const LONGEST_PATH: usize = 400;
const LONGEST_NAME: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Root,
    Instructions,
    AllSkills,
    /// Only a search leads to one.
    Knowledge(DocumentId),
    /// Empty for the folder itself.
    Memories(String),
    /// `inside` is empty for the skill's own folder.
    Skill {
        name: String,
        inside: String,
    },
    /// Empty for the workspace itself.
    Workspace(String),
}

impl Location {
    /// A path that does not start with `/` starts in the workspace.
    pub fn parse(path: &str) -> Result<Self, String> {
        let path = path.trim();
        let mut names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if names.contains(&"..") {
            return Err(
                "A path cannot hold `..`. Write it from the top, as in /workspace/report.md."
                    .into(),
            );
        }
        let odd = path.chars().any(|c| c.is_control() || c == '\\');
        if odd || path.len() > LONGEST_PATH || names.iter().any(|name| name.len() > LONGEST_NAME) {
            return Err(format!(
                "A path is at most {LONGEST_PATH} bytes, with no backslash or control character."
            ));
        }
        if !path.starts_with('/') {
            names.insert(0, "workspace");
        }
        match &names[..] {
            [] => Ok(Self::Root),
            ["AGENTS.md"] => Ok(Self::Instructions),
            ["memories", inside @ ..] => Ok(Self::Memories(inside.join("/"))),
            ["knowledge", file] if let Some(Ok(id)) = file.strip_suffix(".md").map(str::parse) => {
                Ok(Self::Knowledge(DocumentId(id)))
            }
            ["knowledge", ..] => Err("knowledge_search gives the paths under /knowledge/.".into()),
            ["skills"] => Ok(Self::AllSkills),
            ["skills", name, inside @ ..] => {
                Ok(Self::Skill { name: (*name).into(), inside: inside.join("/") })
            }
            ["workspace", inside @ ..] => Ok(Self::Workspace(inside.join("/"))),
            _ => {
                Err("There is no such path. Files are under /workspace/, /skills/ and /memories/."
                    .into())
            }
        }
    }

    pub fn path(&self) -> String {
        let path = match self {
            Self::Root => return "/".into(),
            Self::Instructions => "/AGENTS.md".into(),
            Self::Knowledge(id) => format!("/knowledge/{}.md", id.0),
            Self::AllSkills => "/skills".into(),
            Self::Skill { name, inside } => format!("/skills/{name}/{inside}"),
            Self::Memories(inside) => format!("/memories/{inside}"),
            Self::Workspace(inside) => format!("/workspace/{inside}"),
        };
        path.trim_end_matches('/').to_owned()
    }
}

/// Whether a path is this file, or lies in this folder.
pub fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
