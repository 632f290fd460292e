//! A session while a worker holds its lease: its journal, what its person sees, and its runs.
//!
//! Nothing here calls a model or a tool.

mod commit;
mod draft;
mod open_journal;
mod presenter;
mod run_switching;

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{OptionFuture, maybe_done},
};
use teamhand_protocol::{Platform, Progress, markdown};
use tokio::{
    sync::watch,
    time::{sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

pub use self::{
    commit::{Committer, PendingWrites},
    draft::Draft,
    open_journal::Journal,
    presenter::Presenter,
    run_switching::{
        end_run, end_suspended_runs, ensure_run, enter_run, mark_if_predates_restore,
        suspend_run_unless,
    },
};
use crate::{
    domain::{Conversation, Limits, NextStep},
    engine::{hooks::Hooks, rooms::Platforms, tools::Gate},
    store::{Audience, InboxId},
};

/// A step that is under way when `seconds_per_run` is spent gets this much longer to end by itself.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// The signals that interrupt a worker's wait.
pub struct Signals {
    /// The newest input that interrupts the current step.
    pub stop: watch::Receiver<InboxId>,
    /// The process is shutting down.
    pub closing: CancellationToken,
    /// The shutdown cannot wait any longer.
    pub overdue: CancellationToken,
    /// The configuration has changed. It interrupts nothing, but the next step is another worker's.
    pub outdated: CancellationToken,
}

/// What becomes of awaited work when the process shuts down.
#[derive(Clone, Copy)]
pub enum OnShutdown {
    /// It is dropped, since the next worker can do it again.
    Drop,
    /// It may finish, since somebody would see the next worker begin it afresh.
    FinishInChat,
    /// It may finish, since cutting it off would leave its outcome unknown.
    Finish,
}

/// What all parts of a worker share.
pub struct ActiveSession<'a> {
    pub journal: Journal<'a>,
    pub presenter: Presenter<'a>,
    pub signals: Signals,
    pub hooks: &'a Hooks,
    /// The chat platforms, and who may use the bot on them.
    pub platforms: Platforms<'a>,
    /// The session's tools and their policy. The call runner replaces it before each step.
    pub gate: Arc<Gate>,
    /// The operator's limits, or a subagent's own.
    pub limits: Limits,
    /// Whether its model accepts pictures.
    pub sees_images: bool,
    /// Whose stored data, from which rooms, the session may read.
    pub audience: Audience,
}

impl Drop for ActiveSession<'_> {
    fn drop(&mut self) {
        let progress = if self.is_handing_over() { Progress::HandedOver } else { Progress::Idle };
        self.presenter.show(&self.journal, progress);
    }
}

impl ActiveSession<'_> {
    pub fn state(&self) -> &Conversation {
        self.journal.state()
    }

    /// Writes the journal, then waits, and meanwhile posts drafts and the status card. Returns
    /// None, having dropped the work, if it is interrupted, or if the run is out of time and the
    /// work is safe to cut off.
    pub async fn wait<T>(
        &mut self,
        work: impl Future<Output = T>,
        on_shutdown: OnShutdown,
    ) -> anyhow::Result<Option<T>> {
        self.journal.flush_if_changed().await?;
        let mut work = pin!(maybe_done(work));
        let shutdown = match on_shutdown {
            OnShutdown::Drop => self.signals.closing.clone(),
            OnShutdown::FinishInChat if self.is_in_terminal() => self.signals.closing.clone(),
            OnShutdown::FinishInChat | OnShutdown::Finish => self.signals.overdue.clone(),
        };
        let may_time_out = !matches!(on_shutdown, OnShutdown::Finish);
        let mut stop = self.signals.stop.clone();
        loop {
            // The signal can arrive after its input was taken, and must not stop what came next.
            let (taken, time_left) = (self.journal.last_taken, self.time_left());
            let Self { presenter, journal, gate, .. } = self;
            let status_due = OptionFuture::from(presenter.status_due().map(sleep_until));
            tokio::select! {
                biased;
                () = &mut work => return Ok(work.take_output()),
                true = async { stop.wait_for(|stop| *stop > taken).await.is_ok() } => return Ok(None),
                () = shutdown.cancelled() => return Ok(None),
                () = sleep(time_left), if may_time_out => return Ok(None),
                text = presenter.draft.clone().next_version(), if presenter.capabilities.drafts => {
                    let text = gate.unlink_made_up(markdown::trim_unfinished_link(&text), journal.state());
                    presenter.post_draft(journal, text.into_owned())
                }
                Some(()) = status_due => presenter.post_status(journal),
            }
            self.flush_during(work.as_mut()).await?;
        }
    }

    /// Like [`Self::wait`], but skips the journal write if the work is done at once.
    pub async fn wait_if_slow<T>(
        &mut self,
        work: impl Future<Output = T>,
        on_shutdown: OnShutdown,
    ) -> anyhow::Result<Option<T>> {
        let mut work = pin!(maybe_done(work));
        if work.as_mut().now_or_never().is_none() {
            self.flush_during(work.as_mut()).await?;
        }
        if let Some(output) = work.as_mut().take_output() {
            return Ok(Some(output));
        }
        Ok(self.wait(work.as_mut(), on_shutdown).await?.and_then(|()| work.take_output()))
    }

    /// Writes the journal while polling the work, which may hold the store's one connection.
    async fn flush_during(&mut self, work: impl Future<Output = ()>) -> anyhow::Result<()> {
        let mut flush = pin!(self.journal.flush_if_changed());
        tokio::select! {
            flushed = &mut flush => flushed,
            () = work => flush.await,
        }
    }

    /// How long the run may still wait for anything that is safe to cut off.
    pub fn time_left(&self) -> Duration {
        let limit = Duration::from_secs(self.limits.seconds_per_run.get().into());
        (limit + GRACE_PERIOD).saturating_sub(self.journal.working_time())
    }

    pub fn is_closing(&self) -> bool {
        self.signals.closing.is_cancelled()
    }

    /// Whether this worker is to take no further step.
    pub fn is_leaving(&self) -> bool {
        self.is_closing() || self.signals.outdated.is_cancelled()
    }

    /// Whether the session is in a terminal, whose person wants it back at once when they leave.
    pub fn is_in_terminal(&self) -> bool {
        self.journal.session().place.platform == Platform::Terminal
    }

    /// Whether another worker will go on with the run. What it shows in chat then stays as it is.
    pub fn is_handing_over(&self) -> bool {
        self.is_leaving() && !self.is_in_terminal() && self.state().next() != NextStep::Idle
    }

    pub fn discard_draft(&mut self) {
        self.presenter.discard_draft(&mut self.journal);
    }
}
