//! `execute` and `run_skill_script`. They exist only where there is a sandbox.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{outside, typed};
use crate::{
    sandbox::{Failure, Job, Ran, Sandbox},
    session::Conversation,
    skills::{interpreter, safe_name},
    store::File,
    text::unquoted,
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
    workspace::{Location, Tree},
};

const MOST_SKILL_BYTES: u64 = 50 << 20;
const MOST_FILES_NAMED: usize = 30;

pub fn tools(sandbox: &Arc<Sandbox>) -> [Tool; 2] {
    // Without a network, all that a command can change is saved with its result, or not at all.
    let nature = if sandbox.has_network() { Nature::SideEffect } else { Nature::Idempotent };
    let reach =
        if sandbox.has_network() { "It can reach only listed hosts" } else { "It has no network" };
    let execute = format!(
        "Run a shell command in a Linux sandbox, to calculate, run Python or process files. It starts in /workspace, \
         and what it leaves there is saved. {reach}, and nothing else lasts between commands."
    );
    let text = json!({"type": "string"});
    // Neither takes the other's arguments, or a policy for one could be passed through the other.
    let command = json!({
        "type": "object",
        "properties": {"command": text},
        "required": ["command"],
        "additionalProperties": false,
    });
    let script = json!({
        "type": "object",
        "properties": {"skill": text, "script": text, "args": {"type": "array", "items": {"type": ["string", "number"]}}},
        "required": ["skill", "script"],
        "additionalProperties": false,
    });
    let about_script = "Run one of a skill's scripts in the sandbox, starting in /workspace. Files that it leaves there are saved.";
    [
        outside(("execute", &execute), command, nature, Execute(sandbox.clone())),
        outside(("run_skill_script", about_script), script, nature, Execute(sandbox.clone())),
    ]
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Wanted {
    Script {
        skill: String,
        script: String,
        #[serde(default)]
        args: Vec<Value>,
    },
    Command {
        command: String,
    },
}

struct Execute(Arc<Sandbox>);

#[async_trait]
impl Runner for Execute {
    fn normalise(&self, arguments: &mut Value) {
        let (Some(skill), Some(script)) =
            (arguments["skill"].as_str(), arguments["script"].as_str())
        else {
            return;
        };
        let skill = safe_name(skill);
        if let Some(script) = script_name(&skill, script) {
            arguments["script"] = script.into();
        }
        arguments["skill"] = skill.into();
    }

    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        self.0.has_network()
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let tree = context.tree;
        let Ran { succeeded, output, mut notes, written, deleted } =
            self.0.run(job(tree, typed(arguments)?)).await?;
        let names: Vec<_> =
            written.iter().take(MOST_FILES_NAMED).map(|file| file.path.clone()).collect();
        let admitted = tree.admit(written, deleted).await;
        match &admitted {
            Ok(_) if names.is_empty() => {}
            Ok(_) => notes.push(format!("Saved: {}", names.join(", "))),
            Err(why) => notes.push(format!("None of its changes to files was saved. {why}")),
        }
        let text =
            notes.iter().map(|note| format!("[{note}]\n")).chain([output]).collect::<String>();
        let output = Output { is_error: !succeeded || admitted.is_err(), ..Output::text(text) };
        Ok(output.with(Effect::Change(admitted.unwrap_or_default())))
    }
}

impl From<Failure> for ToolError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(_) | Failure::Before(_) => Self::ForModel(failure.to_string()),
            Failure::After(_) => Self::CutOff(failure.to_string()),
        }
    }
}

async fn job(tree: &Tree<'_>, wanted: Wanted) -> Result<Job, String> {
    let mut skills: BTreeSet<_> = tree.loaded.iter().cloned().collect();
    let command = match wanted {
        Wanted::Command { command } => {
            let named = tree
                .visible_skills()
                .filter(|skill| command.contains(&format!("/skills/{}", skill.name)));
            skills.extend(named.map(|skill| skill.name.clone()));
            vec!["bash".into(), "-c".into(), command]
        }
        Wanted::Script { skill, script, args } => {
            let mut command = script_command(tree, &skill, &script).await?;
            command.extend(args.iter().map(unquoted));
            skills.insert(tree.skill(&skill)?.name.clone());
            command
        }
    };
    let (mut files, mut size) = (Vec::new(), 0);
    for skill in skills {
        for (path, bytes) in tree.list(&format!("/skills/{skill}")).await.unwrap_or_default() {
            size += bytes;
            if size > MOST_SKILL_BYTES {
                return Err(format!(
                    "The skills' files are over {} MiB, too much for the sandbox.",
                    MOST_SKILL_BYTES >> 20
                ));
            }
            files.extend(tree.read(&path).await.map(|content| File { path, content }));
        }
    }
    Ok(Job { command, workspace: tree.workspace().await?, skills: files, is_offline: false })
}

/// The script's path in its skill, without `scripts/`. None if it does not lie in that skill.
fn script_name(skill: &str, script: &str) -> Option<String> {
    let folder = if script.starts_with('/') { String::new() } else { format!("/skills/{skill}/") };
    match Location::parse(&format!("{folder}{script}")).ok()? {
        Location::Skill { name, inside } if safe_name(&name).eq_ignore_ascii_case(skill) => {
            Some(inside.trim_start_matches("scripts/").to_owned())
        }
        _ => None,
    }
}

/// The interpreter and the script. Its arguments follow as words, which no shell reads.
async fn script_command(tree: &Tree<'_>, skill: &str, script: &str) -> Result<Vec<String>, String> {
    let folder = format!("/skills/{}", tree.skill(skill)?.name);
    let files = tree.list(&folder).await?;
    let mut paths =
        [format!("{folder}/scripts/{script}"), format!("{folder}/{script}")].into_iter();
    let Some(path) = paths.find(|path| files.iter().any(|(file, _)| file == path)) else {
        let scripts: Vec<_> = files
            .iter()
            .filter_map(|(file, _)| file.strip_prefix(&folder)?.strip_prefix("/scripts/"))
            .collect();
        return Err(format!(
            "The skill has no script {script:?}. Its scripts are: {}",
            scripts.join(", ")
        ));
    };
    Ok(interpreter(&path).map(Into::into).into_iter().chain([path]).collect())
}
