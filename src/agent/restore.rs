//! After a backup is restored, the store no longer knows what was done since it was made. A request
//! that is older than the restore therefore changes nothing outside until a person has been told.

use jiff::Timestamp;

use super::Work;
use crate::{
    approvals::Question,
    session::{Event, OpenCall},
};

impl Work<'_> {
    /// Marks the active run if what started it was sent or fell due before the restore.
    pub(super) fn note_age_of_request(&mut self, at: Timestamp) {
        if self.agent.store.restored_at().is_some_and(|restored| at < restored) {
            self.journal.record(Event::PredatesRestore);
        }
    }

    /// Puts a call that may run to a person first, if it may have been made before the restore.
    pub(super) async fn asks_after_restore(&mut self, open: &OpenCall) -> anyhow::Result<bool> {
        let store = &self.agent.store;
        let is_at_risk = !open.restore_confirmed && self.gate.reaches_outside(&open.call);
        let (true, Some(at), Some(run)) = (is_at_risk, store.restored_at(), self.journal.run_id())
        else {
            return Ok(false);
        };
        self.journal.flush_news().await?;
        if !store.predates_restore(&run).await? {
            return Ok(false);
        }
        let question = Question::Restored { call: self.gate.shown(&open.call), at };
        let approval = self.journal.ask(question, self.witnesses(&open.call));
        self.journal.record(Event::AskedAfterRestore { call: open.call.id.clone(), approval });
        Ok(true)
    }
}
