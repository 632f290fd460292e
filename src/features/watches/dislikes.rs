//! Counts thumbs down on a watch's answers, from anybody in its room, and pauses a watch that gets many.

use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::Reaction;

use crate::{
    features::schedules::{self, Schedule},
    store::{Sql, Store},
};

/// So many of its last ten runs pause it.
const MAX_DISLIKED: i64 = 3;

pub async fn count(store: &Store, schedule: &Schedule, reaction: &Reaction) -> anyhow::Result<()> {
    if reaction.emoji != "👎" || !reaction.may_be_on_own {
        return Ok(());
    }
    let (id, room, prefix) =
        (&schedule.id, schedule.place.room(), format!("schedule/{}/", schedule.id));
    let select = Sql::read("SELECT sessions.key FROM (SELECT run_id, posted FROM outbox WHERE owner = $1 AND run_id IS NOT NULL ORDER BY id DESC LIMIT 500) AS latest
        JOIN runs ON runs.id = latest.run_id JOIN sessions ON sessions.id = runs.session_id
        WHERE posted LIKE '%' || $2 || '%' AND sessions.key LIKE $3 || '%' LIMIT 1");
    let Some(run) =
        select.text(&schedule.owner).text(&reaction.message).text(&prefix).row(store.on()).await?
    else {
        return Ok(());
    };

    let mut tx = store.begin().await?;
    let since =
        schedules::storage::lock_schedule(&mut tx, id).await?.and_then(|it| it.watching_since);
    let update = Sql::write(
        "UPDATE watched_messages SET is_disliked = $4 WHERE room = $1 AND watch = $2 AND id = $3",
    );
    update
        .text(&room)
        .text(id)
        .text(run.text("key")?.trim_start_matches(&prefix))
        .flag(reaction.is_added)
        .run(tx.on())
        .await?;
    let select = Sql::read("SELECT COUNT(*) AS count FROM (SELECT is_disliked FROM watched_messages
        WHERE room = $1 AND watch = $2 AND started_at >= $3 ORDER BY started_at DESC LIMIT 10) AS latest WHERE is_disliked = 1");
    let disliked =
        select.text(&room).text(id).int(since.map(Timestamp::as_millisecond)).row(tx.on()).await?;
    if disliked.map_or(Ok(0), |row| row.int("count"))? >= MAX_DISLIKED {
        let notice = t!(
            "watches.disliked",
            what = schedule.trigger().title(&schedule.task),
            count = MAX_DISLIKED,
            id = id
        );
        schedules::pause_and_notify(&mut tx, schedule, notice.into()).await?;
    }
    tx.commit().await
}
