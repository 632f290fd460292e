//! Parses a path into where it points in the model's file tree. Paths are only ever names: none
//! reaches the disk except inside a skill's own folder.

const MAX_PATH_BYTES: usize = 400;
const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// The top of the tree, `/`.
    Root,
    /// The operator's /AGENTS.md.
    Instructions,
    /// In a feature's folder, such as /skills/. `inside` is empty for the folder itself.
    Mounted { folder: String, inside: String },
    /// The path inside the workspace, which is empty for the workspace itself.
    Workspace(String),
}

impl Location {
    /// A path that does not start with `/` starts in the workspace.
    pub fn parse(path: &str) -> Result<Self, String> {
        let path = path.trim();
        let mut names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if names.contains(&"..") {
            let why = "A path cannot hold `..`. Write it from the top, as in /workspace/report.md.";
            return Err(why.into());
        }
        let has_illegal_char = path.chars().any(|c| c.is_control() || c == '\\');
        let has_long_name = names.iter().any(|name| name.len() > MAX_NAME_BYTES);
        if has_illegal_char || has_long_name || path.len() > MAX_PATH_BYTES {
            return Err(format!(
                "A path is at most {MAX_PATH_BYTES} bytes, with no backslash or control character."
            ));
        }
        if !path.starts_with('/') {
            names.insert(0, "workspace");
        }
        match &names[..] {
            [] => Ok(Self::Root),
            ["AGENTS.md"] => Ok(Self::Instructions),
            ["workspace", inside @ ..] => Ok(Self::Workspace(inside.join("/"))),
            [folder, inside @ ..] => {
                Ok(Self::Mounted { folder: (*folder).into(), inside: inside.join("/") })
            }
        }
    }

    pub fn path(&self) -> String {
        let path = match self {
            Self::Root => return "/".into(),
            Self::Instructions => "/AGENTS.md".into(),
            Self::Mounted { folder, inside } => format!("/{folder}/{inside}"),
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

/// Whether two files cannot both exist, since one's path is the other's or a folder of it.
pub fn paths_clash(one: &str, other: &str) -> bool {
    is_within(one, other) || is_within(other, one)
}
