//! Waits for a model or a tool, while listening for a stop and keeping the person informed.

use std::{pin::pin, time::Duration};

use futures::{FutureExt, future::maybe_done};
use rust_i18n::t;
use teamhand_protocol::{Card, Content, Platform, Row};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::Work;
use crate::{
    config::Limits,
    gateway::stop_button,
    session::{Event, Next, random_code},
    store::InboxId,
};

/// Platforms allow few edits, and answers need the budget more.
const BETWEEN_STATUS_EDITS: Duration = Duration::from_secs(15);

/// A step that is under way when `seconds_per_run` is spent gets this much longer to end by itself.
const OVERTIME: Duration = Duration::from_secs(5);

pub struct Signals {
    /// The newest input that wants the current step cut short.
    pub stop: watch::Receiver<InboxId>,
    /// The process is shutting down.
    pub closing: CancellationToken,
    /// It cannot wait any longer.
    pub overdue: CancellationToken,
}

#[derive(Clone, Copy)]
pub(super) enum OnShutdown {
    /// The next worker can do it again.
    Drop,
    /// The next worker could do it again, but somebody would see that it had begun afresh.
    FinishInChat,
    /// Cutting it off would leave its outcome unknown.
    Finish,
}

/// The card that a long run posts, with its latest tool call and a Stop button.
pub(super) struct Status {
    due: Instant,
    doing: Option<String>,
    shown: bool,
}

impl Status {
    pub fn new(limits: &Limits) -> Self {
        let due = Instant::now() + Duration::from_secs(limits.seconds_before_status.into());
        Self { due, doing: None, shown: false }
    }

    pub fn now_doing(&mut self, preview: &str) {
        self.shown &= self.doing.as_deref() == Some(preview);
        self.doing = Some(preview.to_owned());
    }
}

impl Work<'_> {
    /// Writes the journal, then waits. Returns None, having dropped the work, if it is interrupted,
    /// or if the run is out of time and the work is safe to cut off.
    pub(super) async fn wait<T>(
        &mut self,
        work: impl Future<Output = T>,
        on_shutdown: OnShutdown,
    ) -> anyhow::Result<Option<T>> {
        self.journal.flush_news().await?;
        let mut work = pin!(maybe_done(work));
        let shutdown = match on_shutdown {
            OnShutdown::Drop => self.signals.closing.clone(),
            OnShutdown::FinishInChat if self.is_in_terminal() => self.signals.closing.clone(),
            OnShutdown::FinishInChat | OnShutdown::Finish => self.signals.overdue.clone(),
        };
        let may_be_cut = !matches!(on_shutdown, OnShutdown::Finish);
        let mut stop = self.signals.stop.clone();
        loop {
            // The signal can arrive after its input was taken, and must not stop what came next.
            let taken = self.journal.last_taken();
            let (abilities, time_left) = (self.abilities, self.time_left());
            let status_wanted = abilities.status_card && !self.status.shown;
            tokio::select! {
                biased;
                () = &mut work => return Ok(work.take_output()),
                true = async { stop.wait_for(|stop| *stop > taken).await.is_ok() } => return Ok(None),
                () = shutdown.cancelled() => return Ok(None),
                () = sleep(time_left), if may_be_cut => return Ok(None),
                text = self.draft.clone().next_version(), if abilities.drafts => self.post_draft(text),
                () = sleep_until(self.status.due), if status_wanted => self.put_status_up(),
            }
            self.flush_beside(work.as_mut()).await?;
        }
    }

    /// How long the run may still wait for anything that is safe to cut off.
    pub(super) fn time_left(&self) -> Duration {
        let limit = Duration::from_secs(self.limits.seconds_per_run.get().into());
        (limit + OVERTIME).saturating_sub(self.journal.working_time())
    }

    /// The same as `wait`, for work that is nearly always done at once, and then costs no write.
    pub(super) async fn wait_if_slow<T>(
        &mut self,
        work: impl Future<Output = T>,
        on_shutdown: OnShutdown,
    ) -> anyhow::Result<Option<T>> {
        let mut work = pin!(maybe_done(work));
        if work.as_mut().now_or_never().is_none() {
            self.flush_beside(work.as_mut()).await?;
        }
        match work.as_mut().take_output() {
            None => {
                Ok(self.wait(work.as_mut(), on_shutdown).await?.and_then(|()| work.take_output()))
            }
            done => Ok(done),
        }
    }

    /// The work may hold the store's one connection, so it has to go on during the write.
    async fn flush_beside(&mut self, work: impl Future<Output = ()>) -> anyhow::Result<()> {
        let mut flush = pin!(self.journal.flush_news());
        tokio::select! {
            flushed = &mut flush => flushed,
            () = work => flush.await,
        }
    }

    /// Whoever leaves a terminal wants it back at once, and no other process goes on there.
    pub(super) fn is_in_terminal(&self) -> bool {
        self.journal.session().place.platform == Platform::Terminal
    }

    /// What the run shows in chat then stays as it is, for the next worker to go on with.
    pub(super) fn is_handing_over(&self) -> bool {
        self.signals.closing.is_cancelled()
            && !self.is_in_terminal()
            && self.state().next() != Next::Rest
    }

    fn put_status_up(&mut self) {
        (self.status.shown, self.status.due) = (true, Instant::now() + BETWEEN_STATUS_EDITS);
        let Some(run) = self.journal.run_id() else { return };
        let slot = self.state().status_slot.clone().unwrap_or_else(|| {
            let slot = format!("status/{}", random_code(10));
            self.journal.record(Event::Status { slot: Some(slot.clone()) });
            slot
        });
        let rows = self.status.doing.iter().map(Row::text).collect();
        let buttons = vec![stop_button(self.journal.session().id, &run)];
        self.journal.say_in_slot(
            slot,
            Content::Card(Card { title: t!("session.working").into(), rows, buttons }),
        );
    }

    pub(super) fn take_status_down(&mut self) {
        self.status = Status::new(&self.limits);
        if let Some(slot) = self.state().status_slot.clone() {
            self.journal.say_in_slot(slot, Content::Nothing);
            self.journal.record(Event::Status { slot: None });
        }
    }
}
