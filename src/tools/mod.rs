//! What the agent can do. Tools do the work; the gate decides who may ask for it.

mod builtin;
mod gate;
mod judging;
mod mcp;
pub mod policy;
mod recording;
mod registry;
mod repair;
mod toolbox;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde_json::{Map, Value};
use teamhand_protocol::{Abilities, File};
use wildmatch::WildMatch;

pub use self::{
    builtin::{load_skill, plan_text},
    gate::{Cleared, Gate},
    judging::{RatedRule, Verdict, is_among},
    mcp::Servers,
    recording::{Json, RecordedResult, RecordedTool, Recording},
    registry::{Registry, ToolSet},
    toolbox::Toolbox,
};
use crate::{
    approvals::Inquiry,
    config::Offer,
    memory,
    model::{Image, ToolSpec},
    schedules::ScheduleEdit,
    session::{Conversation, Event, Plan, Session},
    store::NewSkill,
    subagents::Task,
    text::{digest, tokens},
    workspace::{Changes, Tree, memory::MemoryPermit},
};

pub struct Tool {
    pub spec: Arc<ToolSpec>,
    pub nature: Nature,
    pub source: Source,
    offer: Offer,
    /// It acts with the credentials of the person who asks.
    personal: bool,
    /// The [identity](crate::config::server_identity) of its MCP server, if it has one.
    server: Option<String>,
    /// Its name before that was made legal for providers. Policy matches either.
    given_name: String,
    /// Changes whenever what the model is shown changes.
    digest: String,
    tokens: u64,
    /// Compiled at the first call: most tools never get one.
    validator: OnceLock<Option<jsonschema::Validator>>,
    runner: Box<dyn Runner>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    ReadOnly,
    /// Running it twice is the same as running it once.
    Idempotent,
    SideEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Touches only the run's own plan, context and files.
    BuiltIn,
    /// What it returns comes from elsewhere, so it is fenced as data.
    Outside,
}

#[async_trait]
trait Runner: Send + Sync {
    /// Spells the arguments as they will be used, so that a rule and a card see what would run.
    fn normalise(&self, _arguments: &mut Value) {}

    /// Whether the call needs the requester's click when no rule says otherwise.
    fn asks_by_default(
        &self,
        _arguments: &Map<String, Value>,
        _conversation: &Conversation,
    ) -> bool {
        true
    }

    /// Whether the call decides what runs later. A run that no person started needs a click for
    /// that under any rule, so that it cannot keep itself going.
    fn outlasts_run(&self, _arguments: &Map<String, Value>) -> bool {
        false
    }

    /// What would come of the call, for its card, where the arguments do not make that plain.
    fn foresee(&self, _arguments: &Map<String, Value>, _: &Conversation) -> Option<String> {
        None
    }

    /// Why no rule and no click can let this call run, if that is so.
    fn never(&self, _arguments: &Map<String, Value>) -> Option<String> {
        None
    }

    /// Whether its calls go through [`Self::prepare`]. Each then takes a click of its own, if any.
    fn prepares(&self) -> bool {
        false
    }

    /// Gives the arguments that are judged, shown and run, or else the faults. It comes before any
    /// click, so it must change nothing. After an edit, `earlier` is what it gave the last time.
    async fn prepare(
        &self,
        arguments: Map<String, Value>,
        _earlier: Option<Map<String, Value>>,
        _context: &Context<'_>,
    ) -> Result<Value, String> {
        Ok(arguments.into())
    }

    /// All of the prepared arguments, for a card to show in place of JSON. Nothing in it may be invisible.
    fn readable(&self, _arguments: &Value) -> Option<String> {
        None
    }

    /// Dropping the future cancels the call.
    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError>;
}

/// What a tool may know of the run that called it.
pub struct Context<'a> {
    pub session: &'a Session,
    pub conversation: &'a Conversation,
    pub tree: &'a Tree<'a>,
    pub gate: &'a Gate,
    /// The most that one result should put into the prompt.
    pub result_tokens: u64,
    pub abilities: Abilities,
    /// What the person has answered to this call's questions so far.
    pub answers: &'a [(Inquiry, Vec<String>)],
}

#[derive(Debug, Default)]
pub struct Output {
    pub text: String,
    pub images: Vec<Image>,
    /// The tool ran, and reports that it failed.
    pub is_error: bool,
    pub effects: Vec<Effect>,
    /// For a file among the effects. It is held until they are stored.
    pub memory: Option<MemoryPermit>,
}

/// Something that is stored in one transaction with the result.
#[derive(Debug)]
pub enum Effect {
    Record(Box<Event>),
    Plan(Plan),
    Change(Changes),
    Remember(memory::Change),
    SaveSkill(Box<NewSkill>),
    Schedule(ScheduleEdit),
    Send(File),
    /// A notice for the person.
    Tell(String),
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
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
    Delegates(Vec<(String, Task)>),
}

impl Tool {
    fn new(
        spec: ToolSpec,
        nature: Nature,
        source: Source,
        offer: Offer,
        runner: impl Runner + 'static,
    ) -> Self {
        Self {
            digest: digest([&spec.name, &spec.description, &spec.parameters.to_string()]),
            tokens: tokens::in_tool(&spec),
            personal: false,
            server: None,
            given_name: spec.name.clone(),
            spec: Arc::new(spec),
            nature,
            source,
            offer,
            validator: OnceLock::new(),
            runner: Box::new(runner),
        }
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    fn matches(&self, pattern: &WildMatch) -> bool {
        pattern.matches(self.name()) || pattern.matches(&self.given_name)
    }

    fn is_of_server(&self, server: &str) -> bool {
        self.name().split_once("__").is_some_and(|(of, _)| of.eq_ignore_ascii_case(server))
    }

    fn changes_things(&self) -> bool {
        self.source == Source::Outside && self.nature != Nature::ReadOnly
    }

    pub fn is_repeatable(&self) -> bool {
        self.nature != Nature::SideEffect
    }

    /// None for a schema that does not compile, which leaves the checking to the tool.
    fn validator(&self) -> Option<&jsonschema::Validator> {
        let compile = || {
            let compiled = jsonschema::validator_for(&self.spec.parameters);
            compiled
                .inspect_err(|error| tracing::warn!(tool = self.name(), %error, "unusable schema"))
                .ok()
        };
        self.validator.get_or_init(compile).as_ref()
    }
}
