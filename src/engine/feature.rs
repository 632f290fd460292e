//! The traits through which a feature plugs into the engine. Every method is optional.

use std::{any::Any, borrow::Cow, sync::Arc};

use async_trait::async_trait;
use axum::Router;
use futures::future::LocalBoxFuture;
use jiff::Timestamp;
use teamhand_llm::Message;
use teamhand_protocol::{
    Adapter, Incoming, PersonId, Reaction, Revision, RoomChange, RoomKind, Route,
};

use crate::{
    domain::{ButtonValue, Conversation, InheritedContext, Input, RequestMode},
    engine::{
        commands::{Action, Command, Invocation, Response},
        jobs::JobContext,
        session::ActiveSession,
        subagents::SubagentDefinition,
        tools::{Gate, Tool},
        workspace::Mount,
    },
    store::{Cutoffs, Store, Tx},
};

#[async_trait]
pub trait Feature: Send + Sync {
    fn tools(&self) -> Vec<Tool> {
        Vec::new()
    }

    /// The tools that it has only on some machines. A policy rule may name one that is missing.
    fn optional_tools(&self) -> &'static [&'static str] {
        &[]
    }

    fn commands(&self) -> Vec<Command> {
        Vec::new()
    }

    /// What a button or a submitted `form` asks for, if it is one of this feature's.
    fn button(&self, _value: &ButtonValue, _form: Option<&[String]>) -> Option<Box<dyn Action>> {
        None
    }

    /// Its response to plain words, if they are for it and not for the agent.
    async fn intercept(&self, _typed: &Invocation<'_>) -> anyhow::Result<Option<Response>> {
        Ok(None)
    }

    /// Its state for a session that a worker has just taken up.
    async fn session_state(
        &self,
        _session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        Ok(None)
    }

    /// Is told what happens in the bot's rooms and DMs, whether or not it is for the bot. The
    /// platform waits for this, may deliver an event twice, and does so again after an outage.
    async fn observe(
        &self,
        _store: &Store,
        _adapter: &dyn Adapter,
        _event: RoomEvent<'_>,
    ) -> anyhow::Result<()> {
        Ok(())
    }

    /// Its routes on the HTTP server.
    fn routes(&self, _store: &Store) -> Router {
        Router::new()
    }

    /// Does what is overdue on this process's routes, before anybody is listened to.
    async fn start(&self, _store: &Store, _routes: &[Route]) -> anyhow::Result<()> {
        Ok(())
    }

    /// Its background jobs, which never end. Any replica may run each.
    fn jobs<'a>(&'a self, _context: &'a JobContext<'a>) -> Vec<LocalBoxFuture<'a, ()>> {
        Vec::new()
    }

    /// The people for whom it keeps something that [`Self::revoke`] would take away.
    async fn holders(&self, _store: &Store) -> anyhow::Result<Vec<PersonId>> {
        Ok(Vec::new())
    }

    /// Ends what acts for somebody who has left the organisation, and says how many rows changed.
    async fn revoke(&self, _tx: &mut Tx<'_>, _person: &PersonId) -> anyhow::Result<u64> {
        Ok(0)
    }

    /// Deletes a person's rows from its tables, and says how many there were.
    async fn erase(&self, _tx: &mut Tx<'_>, _person: &PersonId) -> anyhow::Result<u64> {
        Ok(0)
    }

    /// Cleans up what cannot be part of the erasure's transaction.
    async fn after_erasure(&self, _store: &Store, _accounts: &[PersonId]) -> anyhow::Result<()> {
        Ok(())
    }

    /// Deletes what is older than the operator wants to keep.
    async fn apply_retention(&self, _store: &Store, _cutoffs: &Cutoffs) -> anyhow::Result<()> {
        Ok(())
    }
}

pub type Features = Arc<[Box<dyn Feature>]>;

/// Something that happened in a room. Secrets in its text are masked.
#[derive(Clone, Copy)]
pub enum RoomEvent<'e> {
    /// A new message, with the time at which it was written.
    Posted(&'e Incoming, Timestamp),
    Revised(&'e Revision),
    Changed(&'e RoomChange),
    Reacted(&'e Reaction),
}

/// What a feature adds to one session's prompt, files and answers, for as long as a worker holds
/// it. Its tools find it with [`ToolContext::state`](crate::engine::tools::ToolContext::state).
#[async_trait]
pub trait SessionState: Any + Send + Sync {
    /// Its part of the system message, which must be the same for everyone.
    fn system_text(&self) -> Option<Arc<str>> {
        None
    }

    /// Its tools that are of no use in this session, and so are neither offered nor found.
    fn hidden_tools(&self) -> &'static [&'static str] {
        &[]
    }

    /// Its folder in the model's file tree.
    fn mount(&self) -> Option<&dyn Mount> {
        None
    }

    /// Whether the MCP servers have to be up before [`Self::add_context`] is called for this task.
    fn needs_tools_for(&self, _origin: TaskOrigin<'_>) -> bool {
        false
    }

    /// Adds what the model should read with a new task. It may record events, but must not flush
    /// the journal, since an input and what comes of it are stored together.
    async fn add_context(
        &mut self,
        _session: &mut ActiveSession<'_>,
        _task: &NewTask<'_>,
        _context: &mut TaskContext,
    ) -> anyhow::Result<()> {
        Ok(())
    }

    /// Handles an input that the feature itself has queued.
    fn take_input(&mut self, _session: &mut ActiveSession<'_>, _input: &Input) {}

    /// Is told that the worker begins a step, which may take long.
    fn before_step(&mut self) {}

    /// Prepares for a model request. If the returned value changes, so does the prompt cache key.
    async fn before_request(
        &mut self,
        _session: &mut ActiveSession<'_>,
    ) -> anyhow::Result<Option<String>> {
        Ok(None)
    }

    /// Brings the prompt up to date, before a summary is made of it.
    async fn before_compaction(&self, _session: &mut ActiveSession<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    /// Inserts into the messages the text that the journal holds only by reference, or takes out
    /// what this request must not have.
    fn fill_in(&self, _conversation: &Conversation, _messages: &mut Cow<'_, [Message]>) {}

    /// How many tokens [`Self::fill_in`] adds, at least.
    fn filled_in_tokens(&self) -> u64 {
        0
    }

    /// Whether the model's answer must not be posted. The run then ends in silence.
    async fn withholds_answer(&self, _session: &ActiveSession<'_>, _answer: &str) -> bool {
        false
    }

    /// Gives the answer its final form.
    fn finish_answer(&self, _session: &ActiveSession<'_>, _answer: &mut String) {}

    /// Is told of the answer that has just been queued for the chat, before its run ends.
    fn after_answer(&self, _session: &mut ActiveSession<'_>, _answer: &str) {}
}

/// A request that is about to enter the conversation.
pub struct NewTask<'t> {
    pub text: &'t str,
    pub origin: TaskOrigin<'t>,
    pub gate: &'t Gate,
    /// The most tokens that one feature should add to the prompt.
    pub max_tokens: u64,
}

#[derive(Clone, Copy)]
pub enum TaskOrigin<'t> {
    Person(&'t RequestMode),
    /// A [trigger](crate::domain::Trigger), with the kind that its room has now.
    ScheduledRun(RoomKind),
    /// A subagent's parent.
    Parent(&'t SubagentDefinition, &'t InheritedContext),
}

/// Text that goes before a task in the prompt, already wrapped in tags that mark its source.
#[derive(Default)]
pub struct TaskContext {
    /// It goes ahead of the thread and the files that came with the task.
    pub background: Vec<String>,
    /// It goes after those, just before the task.
    pub instructions: Vec<String>,
}
