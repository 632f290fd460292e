//! The `execute` and `run_skill_script` tools, which exist only if a sandbox is configured. They
//! run a command in it with the workspace and skill files, and save its changes to the workspace.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use teamhand_sandbox::{Job, JobError, JobOutput, Sandbox};

use crate::{
    engine::{
        feature::Feature,
        tools::{
            Agents, Effect, HandlerResult, JsonObject, Offer, SideEffects, Tool, ToolContext,
            ToolError, ToolHandler, ToolOutput, ToolProperties, typed,
        },
        workspace::{FileTree, Location, WorkspaceFile},
    },
    features::skills::{SessionSkills, interpreter, safe_name, split_skill_path},
    text::unquoted,
};

pub struct CodeFeature(pub Option<Arc<Sandbox>>);

impl Feature for CodeFeature {
    fn tools(&self) -> Vec<Tool> {
        self.0.iter().flat_map(tools).collect()
    }

    fn optional_tools(&self) -> &'static [&'static str] {
        &["execute", "run_skill_script"]
    }
}

const MAX_SKILL_BYTES: u64 = 50 << 20;
const MAX_FILES_NAMED: usize = 30;
const MAX_FILES_LEFT_OUT_NAMED: usize = 3;

fn tools(sandbox: &Arc<Sandbox>) -> [Tool; 2] {
    // Offline, a command is safe to retry: its changes are saved with its result, or not at all.
    let (side_effects, network_note) = match sandbox.has_network() {
        true => (SideEffects::NonIdempotent, "It can reach only listed hosts"),
        false => (SideEffects::Idempotent, "It has no network"),
    };
    let execute = format!(
        "Run a shell command in a Linux sandbox, to calculate, run Python or process files. It starts in /workspace, \
         and what it leaves there is saved. {network_note}, and nothing else lasts between commands."
    );
    let mut properties = ToolProperties::external(side_effects, Offer::OnDemand, Agents::IfListed);
    properties.asks = sandbox.has_network();
    properties.vouches_for_addresses = false;
    let script = "Run one of a skill's scripts in the sandbox, starting in /workspace. Files that it leaves there are saved.";
    let handler = || Execute(sandbox.clone());
    [
        Tool::built_in::<CommandArguments>(("execute", &execute), properties, handler()),
        Tool::built_in::<ScriptArguments>(("run_skill_script", script), properties, handler()),
    ]
}

/// The arguments of either tool. Neither accepts the other's, or a policy rule for one could be
/// bypassed through the other.
#[derive(Deserialize)]
#[serde(untagged)]
enum Arguments {
    Script(ScriptArguments),
    Command(CommandArguments),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CommandArguments {
    command: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ScriptArguments {
    skill: String,
    script: String,
    #[serde(default)]
    #[schemars(extend("items" = {"type": ["string", "number"]}))]
    args: Vec<Value>,
}

struct Execute(Arc<Sandbox>);

#[async_trait]
impl ToolHandler for Execute {
    fn normalise(&self, arguments: &mut Value) {
        let Some(skill) = arguments["skill"].as_str().map(safe_name) else { return };
        let Some(script) = arguments["script"].as_str() else { return };
        if let Some(script) = script_name(&skill, script) {
            arguments["script"] = script.into();
        }
        arguments["skill"] = skill.into();
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let mut left_out = Vec::new();
        let JobOutput { succeeded, output, mut notes, written, deleted } =
            self.0.run(job(context, typed(arguments)?, &mut left_out)).await?;
        if !left_out.is_empty() {
            let names = left_out.iter().take(MAX_FILES_LEFT_OUT_NAMED).join(", ");
            notes.push(format!(
                "Files that were not in the sandbox, being private until read_file opens one, or \
                 beyond its space: {}, such as {names}",
                left_out.len()
            ));
        }
        let names = written.iter().take(MAX_FILES_NAMED).map(|file| &file.path).join(", ");
        let admitted = context.tree.admit(written, deleted).await;
        match &admitted {
            Ok(_) if names.is_empty() => {}
            Ok(_) => notes.push(format!("Saved: {names}")),
            Err(why) => notes.push(format!("None of its changes to files was saved. {why}")),
        }
        notes.extend(admitted.iter().filter_map(|changes| context.tree.remarks(changes)));
        let text: String = notes.iter().map(|note| format!("[{note}]\n")).chain([output]).collect();
        let is_error = !succeeded || admitted.is_err();
        let output = ToolOutput::text(text).with(Effect::Change(admitted.unwrap_or_default()));
        Ok(ToolOutput { is_error, ..output })
    }
}

impl From<JobError> for ToolError {
    fn from(failure: JobError) -> Self {
        match failure {
            JobError::Refused(_) | JobError::NotStarted(_) => Self::ForModel(failure.to_string()),
            JobError::Lost(_) => Self::CutOff(failure.to_string()),
        }
    }
}

/// Builds the sandbox job: the command, the workspace, and the files of the skills it may use.
/// `left_out` gets the paths of this room's files that the job lacks.
async fn job(
    context: &ToolContext<'_>,
    arguments: Arguments,
    left_out: &mut Vec<String>,
) -> Result<Job, String> {
    let ToolContext { tree, conversation, .. } = context;
    let known = context.state::<SessionSkills>()?;
    let mut skills: BTreeSet<_> = conversation.skills.iter().map(|it| it.name.clone()).collect();
    let command = match arguments {
        Arguments::Command(CommandArguments { command }) => {
            let names = known.visible(conversation).into_iter().map(|skill| skill.name.clone());
            skills.extend(names.filter(|name| command.contains(&format!("/skills/{name}"))));
            vec!["bash".into(), "-c".into(), command]
        }
        Arguments::Script(ScriptArguments { skill, script, args }) => {
            let skill = known.find(&skill, conversation)?.name.clone();
            let mut command = script_command(tree, &skill, &script).await?;
            command.extend(args.iter().map(unquoted));
            skills.insert(skill);
            command
        }
    };
    let (mut files, mut size) = (Vec::new(), 0);
    for skill in skills {
        for (path, bytes) in tree.list(&format!("/skills/{skill}")).await.unwrap_or_default() {
            size += bytes;
            if size > MAX_SKILL_BYTES {
                let mib = MAX_SKILL_BYTES >> 20;
                return Err(format!(
                    "The skills' files are over {mib} MiB, too much for the sandbox."
                ));
            }
            files.extend(tree.read(&path).await.map(|content| WorkspaceFile { path, content }));
        }
    }
    let workspace;
    (workspace, *left_out) = tree.workspace().await?;
    Ok(Job { command, workspace, skills: files, is_offline: false })
}

/// The script's path in its skill, without `scripts/`. None if it does not lie in that skill.
fn script_name(skill: &str, script: &str) -> Option<String> {
    let folder = if script.starts_with('/') { String::new() } else { format!("/skills/{skill}/") };
    let location = Location::parse(&format!("{folder}{script}")).ok()?;
    let (name, inside) = split_skill_path(&location)?;
    let is_inside = safe_name(name).eq_ignore_ascii_case(skill);
    is_inside.then(|| inside.trim_start_matches("scripts/").to_owned())
}

/// Returns the interpreter and the script's path. Arguments are appended, and no shell reads them.
async fn script_command(
    tree: &FileTree<'_>,
    skill: &str,
    script: &str,
) -> Result<Vec<String>, String> {
    let folder = format!("/skills/{skill}");
    let files = tree.list(&folder).await?;
    let scripts = format!("{folder}/scripts/");
    let mut paths = [format!("{scripts}{script}"), format!("{folder}/{script}")].into_iter();
    let Some(path) = paths.find(|path| files.iter().any(|(file, _)| file == path)) else {
        let names = files.iter().filter_map(|(file, _)| file.strip_prefix(&scripts)).join(", ");
        return Err(format!("The skill has no script {script:?}. Its scripts are: {names}"));
    };
    Ok(interpreter(&path).map(Into::into).into_iter().chain([path]).collect())
}
