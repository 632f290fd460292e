//! The agent loop. A worker leases a session, replays its journal (the stored event log), and takes
//! the next step: it calls a model, runs tools or posts to the chat, and stores what happened.
//!
//! It reaches platforms and features only through their traits.

mod calls;
mod compaction;
mod delegation;
mod ending;
mod feature_states;
mod guards;
mod inputs;
mod long_text;
mod message_context;
mod model_step;
mod models;
mod outage;
mod plan_card;
mod prompt;
mod reminder;
mod reply;
mod revisions;
mod scheduled_run;
mod stream;
mod subagent;
mod user_message;

use std::{collections::HashMap, sync::Arc};

use teamhand_llm::ModelSet;
use teamhand_protocol::{Adapter, Progress, RoomKind};
use tracing::Instrument;

use self::{
    calls::{Approvers, CallRunner, WantedTools},
    feature_states::FeatureStates,
    model_step::ModelStep,
    prompt::SystemPrompt,
};
pub use self::{
    prompt::{Prompts, SITUATION, last_situation},
    scheduled_run::postpone_scheduled_run,
};
use crate::{
    domain::{Halt, Limits, NextStep, Session, Unattended},
    engine::{
        access::AccessConfig,
        budgets::DailyCap,
        feature::{Features, NewTask, TaskContext, TaskOrigin},
        hooks::Hooks,
        providers::Providers,
        room_rules::{self, RoomRules},
        rooms::{Platforms, RightsVersion},
        session::{ActiveSession, Committer, Journal, Presenter, Signals},
        subagents::SubagentDefinitions,
        tools::{Caller, Toolbox},
    },
    store::{Audience, Lease, LeaseAction, Store, retry_outages},
};

/// How many workers in a row may lose a run before the run is assumed to be crashing them.
const MAX_WORKERS_LOST: i64 = 3;

/// What all runs share.
pub struct Agent {
    pub models: Arc<ModelSet>,
    /// By name, for the subagents that have a model of their own.
    pub own_models: Arc<HashMap<String, ModelSet>>,
    /// By name, for the rooms that use another model than the main one.
    pub room_models: Arc<HashMap<String, ModelSet>>,
    pub providers: Arc<Providers>,
    pub subagents: SubagentDefinitions,
    /// Every adapter of this process, for approvers on other platforms.
    pub adapters: Vec<Arc<dyn Adapter>>,
    pub toolbox: Arc<Toolbox>,
    pub features: Features,
    pub hooks: Hooks,
    pub prompts: Prompts,
    pub access: AccessConfig,
    pub room_rules: Arc<RoomRules>,
    pub rights_version: RightsVersion,
    pub committer: Committer,
}

/// The parts that work on one leased session.
struct Worker<'a> {
    agent: &'a Agent,
    session: ActiveSession<'a>,
    models: &'a ModelSet,
    /// The system message, fixed when the worker starts so that no run has its prompt changed.
    system: Arc<SystemPrompt>,
    approvers: Approvers,
    features: FeatureStates,
    /// It has taken a step since it read the room's settings.
    has_stepped: bool,
}

impl Agent {
    pub fn store(&self) -> &Store {
        &self.committer.store
    }

    pub fn platforms(&self) -> Platforms<'_> {
        let Self { adapters, access, hooks, rights_version, room_rules: rules, .. } = self;
        Platforms { adapters, access, hooks, rights_version, rules }
    }

    /// Works on a leased session until it has to wait for a person, and releases the lease.
    pub async fn work(
        &self,
        lease: &Lease,
        adapter: &dyn Adapter,
        signals: Signals,
    ) -> anyhow::Result<()> {
        let mut worker = Box::pin(Worker::new(self, lease, adapter, signals)).await?;
        worker.session.presenter.show(&worker.session.journal, Progress::Working);
        // A worker that died may have left half an answer in the chat.
        if lease.losses > 0 {
            worker.session.discard_draft();
        }
        if lease.losses >= MAX_WORKERS_LOST {
            Box::pin(inputs::take_all(&mut worker)).await?;
            worker.halt_if_busy(Halt::WorkersLost);
        }
        let lease_action = worker.run().await?;
        let session = &mut worker.session;
        if !session.is_handing_over() {
            session.presenter.remove_status(&mut session.journal);
        }
        session.journal.commit(lease_action).await.map(drop)
    }
}

impl<'a> Worker<'a> {
    async fn new(
        agent: &'a Agent,
        lease: &'a Lease,
        adapter: &'a dyn Adapter,
        mut signals: Signals,
    ) -> anyhow::Result<Self> {
        let (store, Session { owner, place, .. }) = (agent.store(), &lease.session);
        let journal =
            Journal::open(&agent.committer, lease, adapter.capabilities().status_card).await?;
        let mut caller = Caller::new(&lease.session, &agent.subagents);
        caller.room = agent.room_rules.setup(store, place).await?.into();
        calls::look_up_requester(agent, &mut caller).await;
        // A change to the room's settings ends this worker alone.
        signals.outdated = signals.outdated.child_token();
        let role = caller.lineage.last();
        let of_room = caller.room.model.as_ref().and_then(|name| agent.room_models.get(name));
        let models =
            role.and_then(|it| agent.own_models.get(&it.name)).or(of_room).unwrap_or(&agent.models);
        let limits =
            role.map_or_else(|| Limits::clone(&store.limits), |it| it.limits(&store.limits));
        let mut session = ActiveSession {
            audience: Audience::of(store, owner, place).await?,
            presenter: Presenter::new(adapter, &journal, &store.limits),
            hooks: &agent.hooks,
            platforms: agent.platforms(),
            gate: agent.toolbox.bare_gate(caller).into(),
            limits,
            sees_images: models.first().endpoint.vision,
            journal,
            signals,
        };
        let unattended = session.state().unattended.clone();
        let features = set_up(agent, &mut session, unattended).await?;
        let system = agent
            .prompts
            .system(features.system_texts())
            .for_room(&session.gate.caller.room.instructions);
        Ok(Self {
            agent,
            session,
            models,
            system,
            approvers: Approvers::default(),
            features,
            has_stepped: false,
        })
    }

    /// Applies the limits of what started the work, which a new session learns from its first input.
    async fn started_by(&mut self, unattended: Option<Unattended>) -> anyhow::Result<()> {
        if unattended.is_some() {
            self.features = Box::pin(set_up(self.agent, &mut self.session, unattended)).await?;
        }
        Ok(())
    }

    /// Leaves the next step to a new worker if the room's settings have changed, since the prompt,
    /// the model and the features' states were made from them.
    async fn check_room_settings(&mut self) -> anyhow::Result<()> {
        let session = &mut self.session;
        let place = &session.journal.session().place;
        if place.kind != RoomKind::Direct
            && session.state().next() != NextStep::Idle
            && std::mem::replace(&mut self.has_stepped, true)
        {
            session.journal.flush_feature_writes().await?;
            let (store, room) = (self.agent.store(), place.channel_room());
            if retry_outages(|| room_rules::storage::latest(store.on(), &room)).await?.number
                != session.gate.caller.room.version
            {
                session.signals.outdated.cancel();
            }
        }
        Ok(())
    }

    /// Takes steps until none is left. Each follows from the journal, so a new worker resumes where
    /// the last one ended. The futures are boxed, or every run that waits for a model would hold
    /// memory for the largest.
    async fn run(&mut self) -> anyhow::Result<LeaseAction> {
        loop {
            Box::pin(inputs::take_all(self)).await?;
            let span = tracing::error_span!("run", id = self.session.journal.run_id().map(display));
            if let Some(lease_action) = self.step().instrument(span).await? {
                return Ok(lease_action);
            }
        }
    }

    /// Takes one step. Says what becomes of the lease, once there is no more to do.
    async fn step(&mut self) -> anyhow::Result<Option<LeaseAction>> {
        Box::pin(self.check_room_settings()).await?;
        let Self { agent, session, models, system, approvers, features, .. } = self;
        features.before_step();
        let mut model = ModelStep { agent, models, system, features };
        let next = session.state().next();
        let has_tools = next != NextStep::Idle
            && Box::pin(calls::refresh_tools(session, agent, WantedTools::OpenCalls))
                .await?
                .is_some();
        match next {
            NextStep::Idle => return Ok(Some(LeaseAction::Idle)),
            _ if session.is_leaving() => return Ok(Some(LeaseAction::HandOver)),
            _ if session.time_left().is_zero() => self.halt_if_busy(Halt::Time),
            _ if !has_tools => {}
            NextStep::SettleCalls => {
                let max_tokens = model.max_tokens_per_call(session);
                let mut runner = CallRunner { agent, approvers, features, max_tokens };
                Box::pin(runner.run_next_batch(session)).await?
            }
            NextStep::Compact => Box::pin(model.compact_on_request(session)).await?,
            NextStep::AskModel if subagent::is_cancelled(session.state()) => {
                subagent::stay_cancelled(session)
            }
            NextStep::AskModel => match guards::check(session) {
                Ok(()) => return Ok(model.ask(session).await?.map(LeaseAction::Wait)),
                Err(halt) => ending::halt(session, features, halt),
            },
        }
        Ok(None)
    }

    fn halt_if_busy(&mut self, halt: Halt) {
        if self.session.state().next() != NextStep::Idle {
            calls::abandon(&mut self.session, &self.approvers);
            ending::halt(&mut self.session, &self.features, halt);
        }
    }

    /// Asks the features what the model should read with a new task.
    async fn context_for(
        &mut self,
        text: &str,
        origin: TaskOrigin<'_>,
    ) -> anyhow::Result<TaskContext> {
        let max_tokens = models::max_result_tokens(self.models);
        let task = NewTask { text, origin, gate: &self.session.gate.clone(), max_tokens };
        self.features.context_for(&mut self.session, &task).await
    }
}

/// Gives a session the tools, the budgets and the features' states that follow from its room and
/// from what started it.
async fn set_up(
    agent: &Agent,
    session: &mut ActiveSession<'_>,
    unattended: Option<Unattended>,
) -> anyhow::Result<FeatureStates> {
    let Caller { place, room, .. } = &session.gate.caller;
    session.journal.caps = DailyCap::all(place, room.tokens_per_day, unattended.as_ref());
    Arc::make_mut(&mut session.gate).caller.unattended = unattended;
    let features = FeatureStates::new(&agent.features, session).await?;
    Arc::make_mut(&mut session.gate).caller.hidden_tools = features.hidden_tools();
    Ok(features)
}
