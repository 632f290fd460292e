//! Reading the chat's rooms: `read_room`, answering in private what a room may not see, and keeping
//! what a conversation has read in step with edits, deletions and changes of rights.

mod arguments;
mod attachments;
mod private_answer;
mod read_tool;
mod reading;
mod revised;
mod session;
pub mod sources;

use std::time::Duration;

use async_trait::async_trait;
use teamhand_protocol::{Adapter, PersonId, Revision, RoomChange};

use self::private_answer::ShareHere;
pub use self::{
    arguments::{find_room, parse_time, readable_rooms, scope_note},
    private_answer::report_undelivered,
};
use crate::{
    domain::ButtonValue,
    engine::{
        commands::{Action, Command, Response},
        feature::{Feature, RoomEvent, SessionState},
        rooms::{record_rights_change, revisions},
        session::ActiveSession,
        tools::Tool,
    },
    store::{Cutoffs, Store, Tx, erasure, retention},
};

/// How long a model request waits for a platform to say what has changed.
const PLATFORM_TIMEOUT: Duration = Duration::from_secs(20);

pub struct RoomsFeature;

#[async_trait]
impl Feature for RoomsFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![read_tool::tool(), private_answer::tool()]
    }

    fn commands(&self) -> Vec<Command> {
        vec![Command::new("post", |typed| Response::act(ShareHere::new(typed.code().0)))]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let (ButtonValue::ShareHere { id }, None) = (value, form) else { return None };
        Some(Box::new(ShareHere::new(id.clone())))
    }

    async fn session_state(
        &self,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        Ok(Some(Box::new(session::RoomsRead::new(session))))
    }

    async fn observe(
        &self,
        store: &Store,
        _: &dyn Adapter,
        event: RoomEvent<'_>,
    ) -> anyhow::Result<()> {
        let (key, is_deletion) = match event {
            RoomEvent::Posted(..) | RoomEvent::Reacted(_) => return Ok(()),
            RoomEvent::Changed(RoomChange::ThreadDeleted(room, thread)) => {
                (revisions::thread_key(room, thread), true)
            }
            RoomEvent::Changed(_) => return record_rights_change(store).await,
            RoomEvent::Revised(Revision::Deleted { room, id }) => (revisions::key(room, id), true),
            RoomEvent::Revised(Revision::Edited { message, .. }) => {
                (revisions::key(&message.place.room(), &message.id), false)
            }
        };
        revisions::record(store, &key, is_deletion).await
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        let statements = [
            "DELETE FROM answer_sources WHERE owner = $1",
            "DELETE FROM private_answers WHERE owner = $1",
        ];
        erasure::delete_rows(tx, &statements, person).await
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        let unshared = "DELETE FROM private_answers WHERE created_at < $1";
        retention::prune(store, &[unshared], cutoffs.leftovers.max(cutoffs.history.unwrap_or(0)))
            .await?;
        // A row has to outlast every answer and every idle conversation that it applies to.
        let statements = [
            "DELETE FROM message_revisions WHERE revised_at < $1",
            "DELETE FROM answer_sources WHERE created_at < $1
                AND NOT EXISTS (SELECT 1 FROM history WHERE history.run_id = answer_sources.run_id)",
        ];
        retention::prune(store, &statements, cutoffs.history).await
    }
}
