//! Builds a sandbox job that checks a skill's scripts for syntax errors and missing imports or
//! interpreters, without running them. The job has no network and no workspace files.

use teamhand_sandbox::Job;

use super::package::SkillPackage;
use crate::engine::workspace::WorkspaceFile;

/// A shell script that checks each script. Its arguments are the Python checker's source, then
/// pairs of an interpreter and a script.
const TRY_EACH: &str = r#"check=$1 failed=0; shift
while (($#)); do
  if ! command -v -- "$1" >/dev/null; then echo "$2: the sandbox has no $1"; false
  else case ${1##*/} in
    python*) "$1" -I -c "$check" "$2" ;;
    bash | sh) "$1" -n "$2" ;;
    node) "$1" --check "$2" ;;
  esac; fi || failed=1
  shift 2
done
exit $failed"#;

/// The program that a script is given to. Any other script names its own in its first line.
pub fn interpreter(path: &str) -> Option<&'static str> {
    match path.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "py" => Some("python3"),
        "sh" | "bash" => Some("bash"),
        "js" | "mjs" | "cjs" => Some("node"),
        _ => None,
    }
}

fn named_in_first_line(text: &str) -> Option<&str> {
    let mut words = text.lines().next()?.strip_prefix("#!")?.split_whitespace();
    words.find(|word| !word.ends_with("/env") && !word.starts_with('-'))
}

impl SkillPackage {
    /// Builds the job that tries the scripts. None if the package has none.
    pub fn trial(&self, name: &str) -> Option<Job> {
        let placed = |path| format!("/skills/{name}/{path}");
        let scripts = self.texts().filter_map(|(path, text)| {
            let program = interpreter(path).or_else(|| named_in_first_line(text))?;
            Some([program.to_owned(), placed(path)])
        });
        let scripts: Vec<_> = scripts.flatten().collect();
        let start = ["bash", "-c", TRY_EACH, "trial", include_str!("try_script.py")];
        let file =
            |(path, text): (_, &str)| WorkspaceFile { path: placed(path), content: text.into() };
        (!scripts.is_empty()).then(|| Job {
            command: start.map(String::from).into_iter().chain(scripts).collect(),
            workspace: Vec::new(),
            skills: self.texts().map(file).collect(),
            is_offline: true,
        })
    }
}
