//! The work that a thread's people share: tells each conversation of the thread's files and plan,
//! serves the files' versions under `/versions/`, and deletes both when they have to go.

mod history;
mod news;

use async_trait::async_trait;
use teamhand_protocol::{Adapter, PersonId, Revision, RoomChange};

use crate::{
    domain::ThreadKey,
    engine::{
        feature::{Feature, RoomEvent, SessionState},
        session::ActiveSession,
        thread_plan,
        workspace::{delete_thread_files, delete_uploads, upload_names},
    },
    store::{Cutoffs, Store, Tx, erasure, retention},
};

pub struct ThreadWorkFeature;

#[async_trait]
impl Feature for ThreadWorkFeature {
    async fn session_state(
        &self,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        let thread = ThreadKey::of(&session.journal.session().place);
        Ok(thread.map(|thread| Box::new(news::ThreadNews(thread)) as _))
    }

    async fn observe(
        &self,
        store: &Store,
        _: &dyn Adapter,
        event: RoomEvent<'_>,
    ) -> anyhow::Result<()> {
        match event {
            RoomEvent::Revised(Revision::Deleted { room, id }) => {
                delete_uploads(store, room, id, &[]).await
            }
            RoomEvent::Revised(Revision::Edited { message, .. }) => {
                let kept = upload_names(&message.files);
                delete_uploads(store, &message.place.room(), &message.id, &kept).await
            }
            RoomEvent::Changed(RoomChange::ThreadDeleted(room, thread)) => {
                let (thread, mut tx) =
                    (ThreadKey::in_channel(room, Some(thread)), store.begin().await?);
                delete_thread_files(&mut tx, &thread).await?;
                thread_plan::delete_plan(&mut tx, &thread).await?;
                tx.commit().await
            }
            RoomEvent::Posted(..) | RoomEvent::Reacted(_) | RoomEvent::Changed(_) => Ok(()),
        }
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        let statements = [
            "DELETE FROM kept_files WHERE version_key IN (SELECT key FROM thread_files WHERE owner = $1)",
            "DELETE FROM thread_files WHERE owner = $1",
            "DELETE FROM thread_plan_items WHERE owner = $1",
        ];
        erasure::delete_rows(tx, &statements, person).await
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        let old_versions = "DELETE FROM thread_files WHERE id IN (
            SELECT id FROM thread_files WHERE created_at < $1 ORDER BY created_at LIMIT 100)";
        retention::prune(store, &[old_versions], cutoffs.files).await?;
        let old_plans = "DELETE FROM thread_plan_items WHERE changed_at < $1";
        retention::prune(store, &[old_plans], cutoffs.history).await
    }
}
