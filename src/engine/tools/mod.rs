//! The tool interface, and [`Gate`], the authorisation check that every tool call goes through.

mod addresses;
mod approved_ahead;
mod built_in;
mod call_rates;
mod describing;
mod gate;
mod judging;
mod mcp;
mod ordering;
mod policy;
mod properties;
mod recording;
mod registry;
mod repair;
#[cfg(test)]
mod tests;
mod toolbox;

use std::{
    any::Any,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use jsonschema::Validator;
use serde_json::{Map, Value};
use teamhand_llm::{Image, ToolSpec};
use teamhand_protocol::{Capabilities, File, Freshness, PersonId};
use teamhand_text::digest;
use wildmatch::WildMatch;

pub use self::{
    addresses::{ListedAddresses, texts_in},
    built_in::{bounded_list, drop_empty, typed},
    call_rates::{count_call, exhausted_rate, prune_rated_calls},
    gate::{CallPermit, Gate},
    judging::{CallVerdict, Explanation, RatedRule, WAIT_FOR_GO},
    mcp::{McpConfig, McpSettings, ServerName, Servers},
    policy::{Caller, Policy, Rule, RuleAction, RuleOutcome, RuleSummary},
    properties::{Agents, InEvaluation, Offer, Purpose, ResultSource, SideEffects, ToolProperties},
    recording::{Json, RecordedResult, RecordedTool, Recording},
    registry::ToolSet,
    toolbox::Toolbox,
};
use crate::{
    domain::{Conversation, Event, Inquiry, Plan, Session, SubagentTask, WaitId},
    engine::{
        approvals::Deciders,
        rooms::Platforms,
        workspace::{FileChanges, FileTree, MemoryPermit, store_failed},
    },
    store::{Outgoing, Tx},
    text::tokens,
};

/// The arguments of a call, before a handler has parsed them.
pub type JsonObject = Map<String, Value>;
pub type HandlerResult = Result<ToolOutput, ToolError>;

pub struct Tool {
    pub spec: Arc<ToolSpec>,
    pub properties: ToolProperties,
    /// It acts with the credentials of the person who asks.
    pub personal: bool,
    /// The identity of its MCP server (see `server_identity`), if it has one.
    server: Option<String>,
    /// The name for people that its MCP server gives it.
    title: Option<String>,
    /// Its name before that was made legal for providers. Policy matches either.
    given_name: String,
    /// Changes whenever what the model is shown changes.
    digest: String,
    tokens: u64,
    /// Compiled at the first call: most tools never get one.
    validator: OnceLock<Option<Validator>>,
    handler: Box<dyn ToolHandler>,
}

/// What a tool does with a call.
#[async_trait]
pub trait ToolHandler: Send + Sync {
    /// Rewrites the arguments as they will be used, so that policy rules and the approval request
    /// see what would run.
    fn normalise(&self, _arguments: &mut Value) {}

    /// Whether this call needs no approval, despite its tool's [default](ToolProperties::asks).
    fn is_harmless(&self, _arguments: &JsonObject, _conversation: &Conversation) -> bool {
        false
    }

    /// Whether a call searches all MCP servers' tools, and so waits for those that are starting.
    fn searches_servers(&self) -> bool {
        false
    }

    /// Whether this call can run in an evaluation, even if other calls of its tool cannot.
    fn is_reproducible(&self, _arguments: &JsonObject) -> bool {
        false
    }

    /// What a real call would have recorded beside this result, for an evaluation that replays it.
    fn replayed_event(&self, _result: &str) -> Option<Event> {
        None
    }

    /// Whether the call decides what runs later. A run that no person started needs approval for
    /// that under any rule, so that it cannot keep itself going.
    fn outlasts_run(&self, _arguments: &JsonObject) -> bool {
        false
    }

    /// Describes the call's effect for the approval request, where the arguments do not show it.
    fn preview_effect(&self, _arguments: &JsonObject, _: &Conversation) -> Option<String> {
        None
    }

    /// The arguments that [`Self::preview_effect`] puts in words, which need no row of their own.
    fn previewed_arguments(&self) -> &'static [&'static str] {
        &[]
    }

    /// The argument that would replace a text, with that text, for a diff on the approval request.
    async fn replaced_text(
        &self,
        _arguments: &JsonObject,
        _tree: &FileTree<'_>,
    ) -> Option<(&'static str, String)> {
        None
    }

    /// The reason that this call is forbidden whatever the policy or an approver says, if it is.
    fn forbidden_reason(&self, _arguments: &JsonObject) -> Option<String> {
        None
    }

    /// Whether its calls go through [`Self::prepare`]. No approval then covers more than one.
    fn prepares(&self) -> bool {
        false
    }

    /// Whether the call needs the requester's own click on exactly its arguments, whatever the
    /// policy says. It goes through [`Self::prepare`], which has to put the text for its approval
    /// request under [`SHOWN_ARGUMENT`](crate::domain::SHOWN_ARGUMENT).
    fn needs_own_click(&self, _arguments: &JsonObject) -> bool {
        false
    }

    /// Who has to give that click in the requester's place, if the prepared arguments name anybody.
    fn other_deciders(&self, _arguments: &JsonObject) -> Option<Deciders> {
        None
    }

    /// Returns the arguments that are checked against the policy, shown and run, or else the
    /// errors. It runs before any approval, so it must have no side effects. After an edit,
    /// `earlier` is its previous result.
    async fn prepare(
        &self,
        arguments: JsonObject,
        _earlier: Option<JsonObject>,
        _context: &ToolContext<'_>,
    ) -> Result<Value, String> {
        Ok(arguments.into())
    }

    /// All of the prepared arguments as text, which the approval request shows in place of JSON.
    /// Nothing in it may be invisible.
    fn readable(&self, _arguments: &Value) -> Option<String> {
        None
    }

    /// What to store when a [deferred](ToolError::Defers) call is stopped before it has a result.
    fn withdrawal(&self, _wait: &WaitId) -> Option<Box<dyn FeatureWrite>> {
        None
    }

    /// Runs the call. Dropping the future cancels the call.
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult;
}

/// What a tool may know of the run that called it.
#[derive(Clone, Copy)]
pub struct ToolContext<'a> {
    pub session: &'a Session,
    pub conversation: &'a Conversation,
    pub tree: &'a FileTree<'a>,
    pub gate: &'a Gate,
    pub platforms: Platforms<'a>,
    /// The most tokens that one result should put into the prompt.
    pub result_tokens: u64,
    pub capabilities: Capabilities,
    /// What the person has answered to this call's questions so far.
    pub answers: &'a [(Inquiry, Vec<String>)],
    /// Who has approved this call.
    pub granted_by: &'a [PersonId],
    /// The features' states for this session.
    pub states: &'a [&'a (dyn Any + Send + Sync)],
}

impl<'a> ToolContext<'a> {
    pub fn new(
        tree: &'a FileTree<'a>,
        gate: &'a Gate,
        states: &'a [&'a (dyn Any + Send + Sync)],
        result_tokens: u64,
        (capabilities, platforms): (Capabilities, Platforms<'a>),
    ) -> Self {
        let (session, conversation) = (tree.session, &*tree.conversation);
        let (answers, granted_by) = (&[], &[]);
        Self {
            session,
            conversation,
            tree,
            gate,
            platforms,
            result_tokens,
            capabilities,
            answers,
            granted_by,
            states,
        }
    }

    /// Whether the person who asks is an admin or an owner of the room. The error is for the model.
    pub async fn is_by_room_owner(&self) -> Result<bool, String> {
        self.is_room_owner(&self.session.owner).await
    }

    pub async fn is_room_owner(&self, person: &PersonId) -> Result<bool, String> {
        let sources = (self.tree.store, self.platforms.directories());
        self.platforms
            .rules
            .is_owner(sources, &self.session.place, person, Freshness::Now)
            .await
            .map_err(store_failed)
    }

    /// A feature's state for this session, by its type. The error is for the model.
    pub fn state<T: Any>(&self) -> Result<&'a T, String> {
        let found = self.states.iter().find_map(|state| state.downcast_ref());
        found.ok_or_else(|| "The tool is not available now.".into())
    }
}

/// A change to a feature's own tables, which is stored in one transaction with a call's result.
#[async_trait]
pub trait FeatureWrite: std::fmt::Debug + Send + Sync {
    /// Stores the change. It is called again if the transaction has to be retried.
    async fn store(&self, tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<()>;
}

#[derive(Debug, Default)]
pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Image>,
    /// The tool ran, and reports that it failed.
    pub is_error: bool,
    pub effects: Vec<Effect>,
    /// The memory permit for a file among the effects. It is held until they are stored.
    pub memory: Option<MemoryPermit>,
}

/// Something that is stored in one transaction with the result.
#[derive(Debug)]
pub enum Effect {
    Record(Box<Event>),
    Plan(Plan),
    /// Audits that the model wanted a tool, which the rule of that name denies.
    Denied {
        tool: String,
        rule: String,
    },
    Change(FileChanges),
    Write(Box<dyn FeatureWrite>),
    Send(File),
    /// A notice for the person.
    Tell(String),
    Post(Box<Outgoing>),
    /// Ends the run with no answer.
    EndSilently,
}

impl ToolOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn with_events(mut self, events: impl IntoIterator<Item = Event>) -> Self {
        self.effects.extend(events.into_iter().map(|event| Effect::Record(event.into())));
        self
    }

    pub fn with(mut self, effect: Effect) -> Self {
        self.effects.push(effect);
        self
    }
}

#[derive(Debug)]
pub enum ToolError {
    /// Nothing was done. The model reads why, and can try another way.
    ForModel(String),
    /// The call may or may not have taken effect.
    CutOff(String),
    /// Nothing was done yet. The call is made again once the person has answered.
    Asks(Box<Inquiry>),
    /// Nothing was done yet. The call is made again once the person has followed the link.
    NeedsSignIn { server: String, link: String },
    /// Subagents of these names are to do it. The call ends with their reports.
    Delegates(Vec<(String, SubagentTask)>),
    /// `start` begins the work, and the feature later gives the result with
    /// [`waits::end`](crate::engine::waits::end). Only for tools of the main agent.
    Defers { wait: WaitId, start: Box<dyn FeatureWrite> },
}

impl From<String> for ToolError {
    fn from(why: String) -> Self {
        Self::ForModel(why)
    }
}

impl From<&str> for ToolError {
    fn from(why: &str) -> Self {
        Self::ForModel(why.into())
    }
}

impl Tool {
    fn new(
        spec: ToolSpec,
        properties: ToolProperties,
        handler: impl ToolHandler + 'static,
    ) -> Self {
        Self {
            digest: digest([&spec.name, &spec.description, &spec.parameters.to_string()]),
            tokens: tokens::in_tool(&spec),
            personal: false,
            server: None,
            title: None,
            given_name: spec.name.clone(),
            spec: Arc::new(spec),
            properties,
            validator: OnceLock::new(),
            handler: Box::new(handler),
        }
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    fn matches(&self, pattern: &WildMatch) -> bool {
        pattern.matches(self.name()) || pattern.matches(&self.given_name)
    }

    fn has_outside_effects(&self) -> bool {
        self.properties.source == ResultSource::Outside
            && self.properties.side_effects != SideEffects::ReadOnly
    }

    /// Whether this call has to be prepared before it is approved or run.
    fn prepares(&self, arguments: &JsonObject) -> bool {
        self.handler.prepares() || self.handler.needs_own_click(arguments)
    }

    pub fn withdrawal(&self, wait: &WaitId) -> Option<Box<dyn FeatureWrite>> {
        self.handler.withdrawal(wait)
    }

    pub fn is_repeatable(&self) -> bool {
        self.properties.side_effects != SideEffects::NonIdempotent
    }

    /// The arguments' validator. None if the schema does not compile, so the tool must check them.
    fn validator(&self) -> Option<&Validator> {
        let compile = || {
            jsonschema::validator_for(&self.spec.parameters)
                .inspect_err(|error| tracing::warn!(tool = self.name(), %error, "unusable schema"))
                .ok()
        };
        self.validator.get_or_init(compile).as_ref()
    }
}
