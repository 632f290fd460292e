//! The loop. It sees models, tools, a journal and hooks, and knows no platform.

mod calls;
mod cards;
mod compaction;
mod decisions;
mod delegation;
mod drafts;
mod ending;
mod equipment;
mod firing;
mod guards;
mod hearing;
pub mod hooks;
mod inputs;
mod journal;
mod knowing;
mod outage;
mod paying;
mod preparing;
mod prompt;
mod questions;
mod reflection;
mod remembering;
mod requests;
mod restore;
mod results;
mod revisions;
mod runs;
mod stream;
mod subagent;
mod surroundings;
mod thinking;
mod waiting;

use std::{collections::HashMap, sync::Arc, time::Duration};

use teamhand_protocol::{Abilities, Adapter, MessageId, Progress, Waiter};
use tracing::Instrument;

use self::{drafts::Draft, hooks::Hook, journal::Journal, prompt::SystemPrompt, waiting::Status};
pub use self::{prompt::Prompts, waiting::Signals};
use crate::{
    config::Limits,
    gateway::{Access, Audience},
    knowledge::{Knowledge, Readable},
    limits::Providers,
    memory::{Memory, MemoryConfig, Recollection},
    model::Roster,
    session::{Conversation, Halt, Next},
    skills::{Catalogue, Skills},
    store::{Afterwards, Lease, Store},
    subagents::Definitions,
    tools::{Gate, Toolbox, policy::Asker},
};

/// How many workers in a row may lose a run before it is taken to be what kills them.
const MOST_LOSSES: i64 = 3;

/// What all runs share.
pub struct Agent {
    pub models: Roster,
    /// By name, for the subagents that have a model of their own.
    pub own_models: HashMap<String, Roster>,
    pub providers: Providers,
    pub subagents: Definitions,
    /// All that this process has, for approvers on other platforms.
    pub adapters: Vec<Arc<dyn Adapter>>,
    pub toolbox: Arc<Toolbox>,
    pub skills: Skills,
    pub knowledge: Knowledge,
    pub hooks: Vec<Box<dyn Hook>>,
    pub prompts: Prompts,
    pub limits: Limits,
    pub memory: MemoryConfig,
    pub access: Access,
    pub store: Store,
}

/// One worker's time with one session.
struct Work<'a> {
    agent: &'a Agent,
    adapter: &'a dyn Adapter,
    /// These three differ for a subagent.
    abilities: Abilities,
    models: &'a Roster,
    limits: Limits,
    journal: Journal<'a>,
    audience: Audience,
    readable: Readable,
    memory: Arc<Memory>,
    recollection: Recollection,
    signals: Signals,
    status: Status,
    draft: Arc<Draft>,
    waiter: Waiter,
    gate: Arc<Gate>,
    /// These stay as they were when the worker started, so that no run has its prompt changed. Only
    /// the person's own skills, which the system message does not name, are read again.
    skills: Arc<Catalogue>,
    system: Arc<SystemPrompt>,
    /// No step was taken since the person's own skills were read.
    skills_are_fresh: bool,
    /// Set by a step that can go no further before this much time has passed.
    retry_in: Option<Duration>,
}

impl Agent {
    /// Works on a leased session until it has to wait for a person, and gives the lease back.
    pub async fn work(
        &self,
        lease: &Lease,
        adapter: &dyn Adapter,
        signals: Signals,
    ) -> anyhow::Result<()> {
        let mut work = Box::pin(self.take_up(lease, adapter, signals)).await?;
        work.show(Progress::Working);
        // A worker that died may have left half an answer in the chat.
        if lease.losses > 0 {
            work.discard_draft();
        }
        if lease.losses >= MOST_LOSSES {
            Box::pin(work.absorb_inputs()).await?;
            work.halt_if_busy(Halt::WorkersLost);
        }
        let afterwards = work.run().await?;
        if !work.is_handing_over() {
            work.take_status_down();
        }
        work.journal.finish(afterwards).await
    }

    async fn take_up<'a>(
        &'a self,
        lease: &'a Lease,
        adapter: &'a dyn Adapter,
        signals: Signals,
    ) -> anyhow::Result<Work<'a>> {
        let journal = Journal::open(&self.store, lease, adapter.abilities().status_card).await?;
        let message = journal
            .state()
            .last_heard
            .clone()
            .filter(|_| journal.state().run.is_some())
            .map(|mark| mark.message);
        let waiter = Waiter {
            place: lease.session.place.clone(),
            person: lease.session.owner.clone(),
            message,
            status: rust_i18n::t!("session.status").into(),
        };
        let (status, draft) =
            (Status::new(&self.limits), Arc::new(Draft::new(&self.limits, waiter.place.platform)));
        let mut asker = Asker::new(&lease.session, &self.subagents);
        let (mut abilities, mut models, mut limits) =
            (adapter.abilities(), &self.models, self.limits.clone());
        if let Some(role) = asker.lineage.last() {
            abilities = Abilities { status_card: false, drafts: false, ..abilities };
            models = self.own_models.get(&role.name).unwrap_or(models);
            limits = role.limits(&self.limits);
        }
        let audience =
            Audience::of(&self.store, &lease.session.owner, &lease.session.place).await?;
        let readable = self.readable(adapter, &audience, lease.session.place.kind).await;
        asker.has_knowledge = self.store.has_documents(&readable).await?;
        let (team_skills, skills) = self.skills.for_audience(&self.store, &audience).await?;
        let (gate, system) =
            (Arc::new(self.toolbox.bare_gate(asker)), self.prompts.system(&team_skills));
        Ok(Work {
            agent: self,
            adapter,
            abilities,
            models,
            limits,
            journal,
            audience,
            readable,
            memory: Arc::default(),
            recollection: Recollection::default(),
            signals,
            status,
            draft,
            waiter,
            gate,
            skills,
            system,
            skills_are_fresh: true,
            retry_in: None,
        })
    }
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        self.show(if self.is_handing_over() { Progress::HandedOver } else { Progress::Resting });
    }
}

impl Work<'_> {
    /// Each step is read off the journal, so a new worker goes on from wherever the last one ended.
    /// Its parts are boxed, or every run that waits for a model would hold room for the largest.
    async fn run(&mut self) -> anyhow::Result<Afterwards> {
        loop {
            Box::pin(self.absorb_inputs()).await?;
            let span = tracing::error_span!("run", id = self.journal.run_id().map(display));
            if let Some(afterwards) = self.step().instrument(span).await? {
                return Ok(afterwards);
            }
        }
    }

    /// Says what becomes of the lease, once there is no more to do.
    async fn step(&mut self) -> anyhow::Result<Option<Afterwards>> {
        let next = self.state().next();
        let equipped =
            next != Next::Rest && Box::pin(self.refresh_tools(Vec::new())).await?.is_some();
        match next {
            Next::Rest => return Ok(Some(Afterwards::Rest)),
            _ if self.signals.closing.is_cancelled() => return Ok(Some(Afterwards::HandOver)),
            _ if self.time_left().is_zero() => self.halt_if_busy(Halt::Time),
            _ if !equipped => {}
            Next::SettleCalls => Box::pin(self.settle_calls()).await?,
            Next::Compact => Box::pin(self.compact_on_request()).await?,
            Next::AskModel if self.is_cancelled() => self.stay_cancelled(),
            Next::AskModel => match self.check_guards() {
                Ok(()) => self.ask_model().await?,
                Err(halt) => self.halt(halt),
            },
        }
        Ok(self.retry_in.take().map(Afterwards::Wait))
    }

    fn state(&self) -> &Conversation {
        self.journal.state()
    }

    /// A subagent's progress shows on its card alone, and nobody waits for a firing's.
    fn show(&self, progress: Progress) {
        if self.role().is_none() && self.state().unattended.is_none() {
            self.adapter.show(&self.waiter, progress);
        }
    }

    /// Moves the sign that the bot is working to the person's newest message.
    fn attend_to(&mut self, message: Option<MessageId>) {
        if self.waiter.message != message {
            self.show(Progress::Resting);
            self.waiter.message = message;
            self.show(Progress::Working);
        }
    }
}
