//! Registers the tools that read, search, write, delete and send the model's stored files, and
//! the command and buttons with which a person restores or purges what runs have deleted.

mod commands;
mod edit;
mod news;
mod read;
mod send;

use async_trait::async_trait;
use serde_json::Value;

use self::{
    commands::FilesCommand,
    edit::{EditArguments, ListArguments, PathArguments, SearchArguments, WriteArguments},
};
use crate::{
    domain::{ButtonValue, fence},
    engine::{
        commands::{Action, Command, Invocation, Response},
        feature::{Feature, SessionState},
        session::ActiveSession,
        tools::{
            Agents, HandlerResult, InEvaluation, JsonObject, Offer, SideEffects, Tool, ToolContext,
            ToolHandler, ToolOutput, ToolProperties, typed,
        },
        workspace::{FileTree, Location},
    },
    features::skills::normalise_skill_path,
    text::{Secrets, tokens},
};

/// The file tools. Holds the secrets that are masked in a file before it is sent.
pub struct FilesFeature(pub Secrets);

#[async_trait]
impl Feature for FilesFeature {
    fn commands(&self) -> Vec<Command> {
        let interpret = |typed: &Invocation<'_>| {
            FilesCommand::typed(typed.arguments).map_or(Response::Help, Response::act)
        };
        vec![Command::new("files", interpret).in_help()]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let (ButtonValue::Files { verb, run }, None) = (value, form) else { return None };
        Some(Box::new(FilesCommand::for_run(verb, run.clone())?))
    }

    async fn session_state(
        &self,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        Ok((!session.journal.is_subagent()).then(|| Box::<news::RestoreNews>::default() as _))
    }

    fn tools(&self) -> Vec<Tool> {
        let writing = ToolProperties::internal(Offer::OnDemand, Agents::IfListed);
        let deleting = ToolProperties { in_evaluation: InEvaluation::ReadsStore, ..writing };
        let listing = ToolProperties { side_effects: SideEffects::ReadOnly, ..deleting };
        let reading = ToolProperties { offer: Offer::Always, agents: Agents::All, ..listing };
        let read = "Read a file under /workspace/, /skills/, /memories/ or /knowledge/. `offset` is the first line, from 1; `limit` is how many lines. Documents come as Markdown; `raw` gives CSV or HTML source.";
        let send = "Send a stored file to the person, as an attachment in this chat.";
        let list = "List the files under a folder, with their sizes. The default is /workspace.";
        let search = "Search the text files and documents under a folder for a regular expression, ignoring case. The default is /workspace.";
        let write = "Create or replace a text file under /workspace/.";
        let edit = "Change a text file under /workspace/: replace `old_text`, which must occur exactly once, with `new_text`.";
        let delete = "Delete a file under /workspace/.";
        let sender = Files::Send(self.0.clone());
        vec![
            Tool::built_in::<read::Arguments>(("read_file", read), reading, Files::Read),
            Tool::built_in::<PathArguments>(("send_file", send), writing, sender),
            Tool::built_in::<ListArguments>(("list_files", list), listing, Files::List),
            Tool::built_in::<SearchArguments>(("search_files", search), listing, Files::Search),
            Tool::built_in::<WriteArguments>(("write_file", write), writing, Files::Write),
            Tool::built_in::<EditArguments>(("edit_file", edit), writing, Files::Edit),
            Tool::built_in::<PathArguments>(("delete_file", delete), deleting, Files::Delete),
        ]
    }
}

enum Files {
    Read,
    Send(Secrets),
    List,
    Search,
    Write,
    Edit,
    Delete,
}

#[async_trait]
impl ToolHandler for Files {
    fn normalise(&self, arguments: &mut Value) {
        // The default is made explicit, so that policy rules on the path apply to it.
        if let (Self::List | Self::Search, Some(given)) = (self, arguments.as_object_mut()) {
            given.entry("path").or_insert("/workspace".into());
        }
        normalise_path(arguments);
    }

    /// Skills and /AGENTS.md read the same when a run is replayed for evaluation.
    fn is_reproducible(&self, arguments: &JsonObject) -> bool {
        let path = arguments.get("path").and_then(Value::as_str).unwrap_or_default();
        matches!(self, Self::Read) && (path.starts_with("/skills/") || path == "/AGENTS.md")
    }

    async fn replaced_text(
        &self,
        arguments: &JsonObject,
        tree: &FileTree<'_>,
    ) -> Option<(&'static str, String)> {
        let path = arguments.get("path").filter(|_| matches!(self, Self::Write))?.as_str()?;
        let (bytes, _memory) = tree.load(&FileTree::writable(path).ok()?).await.ok()?;
        Some(("content", String::from_utf8(bytes).ok()?))
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let tree = context.tree;
        let found = |source, lines: String| {
            ToolOutput::text(fence::data(source, &tokens::shorten(&lines, context.result_tokens)))
        };
        match self {
            Self::Read => read::read(typed(arguments)?, context).await,
            Self::Send(secrets) => {
                send::send(&typed::<PathArguments>(arguments)?.path, secrets, context).await
            }
            Self::List => {
                let ListArguments { path } = typed(arguments)?;
                Ok(found("list_files", edit::list(tree, &path).await?))
            }
            Self::Search => {
                let SearchArguments { pattern, path } = typed(arguments)?;
                Ok(found("search_files", edit::search(tree, &path, &pattern).await?))
            }
            Self::Write => {
                let WriteArguments { path, content } = typed(arguments)?;
                edit::write(tree, &path, content.into()).await
            }
            Self::Edit => {
                let EditArguments { path, old_text, new_text } = typed(arguments)?;
                edit::edit(tree, &path, &old_text, &new_text).await
            }
            Self::Delete => edit::delete(tree, &typed::<PathArguments>(arguments)?.path).await,
        }
    }
}

/// Normalises the `path` argument, so that another spelling cannot bypass a policy rule on it.
pub fn normalise_path(arguments: &mut Value) {
    let written = arguments["path"].as_str();
    let Some(mut location) = written.and_then(|path| Location::parse(path).ok()) else { return };
    normalise_skill_path(&mut location);
    arguments["path"] = location.path().into();
}
