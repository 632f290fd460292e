//! The loop. It sees models, tools, a journal and hooks, and knows no platform.

mod calls;
mod cards;
mod compaction;
mod ending;
mod guards;
pub mod hooks;
mod inputs;
mod journal;
mod prompt;
mod results;
mod thinking;
mod waiting;

use teamhand_protocol::{Adapter, Progress};

use self::{hooks::Hook, journal::Journal, waiting::Status};
pub use self::{prompt::SystemPrompt, waiting::Signals};
use crate::{
    config::Limits,
    gateway::Access,
    model::Roster,
    session::{Conversation, Halt, Next},
    store::{Afterwards, Lease, Store},
    tools::Gate,
};

/// How many workers in a row may lose a run before it is taken to be what kills them.
const MOST_LOSSES: i64 = 3;

/// What all runs share.
pub struct Agent {
    pub models: Roster,
    pub gate: Gate,
    pub hooks: Vec<Box<dyn Hook>>,
    pub system: SystemPrompt,
    pub limits: Limits,
    pub access: Access,
    pub store: Store,
}

/// One worker's time with one session.
struct Work<'a> {
    agent: &'a Agent,
    adapter: &'a dyn Adapter,
    journal: Journal<'a>,
    signals: Signals,
    status: Status,
}

impl Agent {
    /// Works on a leased session until it has to wait for a person, and gives the lease back.
    pub async fn work(
        &self,
        lease: &Lease,
        adapter: &dyn Adapter,
        signals: Signals,
    ) -> anyhow::Result<()> {
        let journal = Journal::open(&self.store, lease).await?;
        let mut work =
            Work { agent: self, adapter, journal, signals, status: Status::new(&self.limits) };
        work.show(Progress::Working);
        if lease.losses >= MOST_LOSSES {
            work.absorb_inputs().await?;
            work.halt_if_busy(Halt::WorkersLost);
        }
        let afterwards = work.run().await?;
        work.take_status_down();
        work.show(Progress::Resting);
        work.journal.finish(afterwards).await
    }
}

impl Work<'_> {
    /// Each step is read off the journal, so a new worker goes on from wherever the last one ended.
    async fn run(&mut self) -> anyhow::Result<Afterwards> {
        loop {
            self.absorb_inputs().await?;
            match self.state().next() {
                Next::Rest => return Ok(Afterwards::Rest),
                _ if self.signals.closing.is_cancelled() => return Ok(Afterwards::HandOver),
                Next::SettleCalls => self.settle_calls().await?,
                Next::Compact => self.compact_on_request().await?,
                Next::AskModel => match self.check_guards() {
                    Ok(()) => self.ask_model().await?,
                    Err(halt) => self.halt(halt),
                },
            }
        }
    }

    fn state(&self) -> &Conversation {
        self.journal.state()
    }

    fn show(&self, progress: Progress) {
        self.adapter.show(&self.journal.session().place, progress);
    }
}
