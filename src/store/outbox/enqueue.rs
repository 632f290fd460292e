//! Queues messages for a platform, in the same transaction as the change that caused them. A *slot*
//! names the versions of one message, and a new version deletes or overwrites stale unsent ones.
//! One owner's messages with the same *ordering key* (the column `lane`) are sent in order.

use std::time::Duration;

use itertools::Itertools;
use teamhand_protocol::{Content, Destination, File, PersonId, Place, RoomId, RoomKind};

use super::{
    files::{self, MAX_INLINE_BYTES},
    outcomes,
};
use crate::{
    domain::{RunId, random_code},
    store::{Sql, Tx, Wakeup, millis},
};

#[derive(Clone, Debug)]
pub struct Outgoing {
    to: Destination,
    content: Content,
    /// The column `kind`: `answer`, `draft`, `file`, `document`, `secret`, `tracked` or `other`.
    kind: &'static str,
    /// Its ordering key, if not its destination's.
    ordering_key: Option<String>,
    slot: Option<String>,
    /// A name by which duplicates are dropped.
    once: Option<String>,
    /// How long until the name in `once` is free again.
    again_after: Option<Duration>,
    run: Option<RunId>,
    /// It overwrites a version in its slot that is still waiting to be sent.
    is_live: bool,
    live_mentions: Vec<PersonId>,
}

impl Outgoing {
    /// The most people that one message notifies.
    pub const MAX_LIVE_MENTIONS: usize = 10;

    pub fn new(to: Destination, content: Content) -> Self {
        let kind = match content {
            Content::Answer(_) => "answer",
            Content::Draft(_) => "draft",
            Content::File(_) => "file",
            Content::Notice(_) | Content::Failure(_) | Content::Card(_) | Content::Nothing => {
                "other"
            }
        };
        let (ordering_key, slot, once, again_after, run, is_live, live_mentions) =
            Default::default();
        Self {
            to,
            content,
            kind,
            ordering_key,
            slot,
            once,
            again_after,
            run,
            is_live,
            live_mentions,
        }
    }

    /// A text to send as a file, or as messages if that fails. Later messages always wait for it.
    pub fn document(to: Destination, file: File) -> Self {
        Self { kind: "document", ..Self::new(to, Content::File(file)) }
    }

    /// A notice with a sign-in link. Its text is deleted once it is sent.
    pub fn secret(to: Destination, markdown: String) -> Self {
        Self::new(to, Content::Notice(markdown)).cleared_once_sent()
    }

    pub fn cleared_once_sent(self) -> Self {
        Self { kind: "secret", ..self }
    }

    /// Makes it go to its destination or nowhere. Its sender reads the outcome, so a failure gets
    /// no notice.
    pub fn tracked(self) -> Self {
        Self { kind: "tracked", ..self }
    }

    /// Makes it replace the last message that went to the same destination under this name.
    pub fn in_slot(self, slot: String) -> Self {
        Self { slot: Some(slot), ..self }
    }

    /// Like [`Self::in_slot`], and also overwrites a version that is still waiting to be sent.
    pub fn in_live_slot(self, slot: String) -> Self {
        Self { is_live: true, ..self.in_slot(slot) }
    }

    /// Links it to a run, so that a thumbs reaction on it rates that run.
    pub fn of_run(self, run: Option<RunId>) -> Self {
        Self { run, ..self }
    }

    /// Lets its [mentions](teamhand_protocol::Mention) of these people notify them, or the first
    /// ten. The caller answers for their being allowed. Others are only named.
    pub fn mentioning(self, people: Vec<PersonId>) -> Self {
        let people = people.into_iter().unique().take(Self::MAX_LIVE_MENTIONS);
        Self { live_mentions: people.collect(), ..self }
    }

    fn stored_mentions(&self) -> serde_json::Result<Option<String>> {
        let people = Some(&self.live_mentions).filter(|people| !people.is_empty());
        people.map(serde_json::to_string).transpose()
    }

    /// Drops it if a message was ever queued under this name.
    pub fn once(self, name: String) -> Self {
        Self { once: Some(name), ..self }
    }

    /// Drops it if one was queued under this name within the period.
    pub fn once_in(self, period: Duration, name: String) -> Self {
        Self { again_after: Some(period), ..self.once(name) }
    }

    pub fn with_ordering_key(self, ordering_key: String) -> Self {
        Self { ordering_key: Some(ordering_key), ..self }
    }

    /// The recipient part of its queue's name: a room, or one person.
    fn recipient(&self) -> String {
        match &self.to {
            Destination::Place(place) => place.room().to_string(),
            Destination::Ephemeral(place, person) => format!("{}/{person}", place.room()),
            Destination::Person(person) => person.to_string(),
        }
    }

    pub fn content(&self) -> &Content {
        &self.content
    }
}

/// Queues a message that results from what `owner` did in `origin`. In a shared room, a new message
/// also lets anybody in the thread answer without a mention.
pub async fn post(
    tx: &mut Tx<'_>,
    owner: &PersonId,
    origin: &Place,
    outgoing: &Outgoing,
) -> anyhow::Result<()> {
    if outgoing.is_live && rewrite_unsent(tx, outgoing).await? {
        return Ok(());
    }
    queue(tx, owner, &origin.room(), outgoing).await?;
    if let (Destination::Place(place), false) = (&outgoing.to, origin.kind == RoomKind::Direct)
        && (outgoing.slot.is_none() || is_first_version(tx, outgoing).await?)
    {
        let upsert = Sql::write(
            "INSERT INTO floors (lane, owner, room, posted_at) VALUES ($1, $2, $3, NOW_MS)
            ON CONFLICT (lane) DO UPDATE
            SET owner = excluded.owner, is_taken = 0, posted_at = excluded.posted_at",
        );
        upsert.text(place.key()).text(owner).text(place.room()).run(tx.on()).await?;
    }
    Ok(())
}

async fn rewrite_unsent(tx: &mut Tx<'_>, outgoing: &Outgoing) -> anyhow::Result<bool> {
    let update = Sql::write(
        "UPDATE outbox SET content = $1, live_mentions = $3
        WHERE slot = $2 AND attempts = 0 AND checkpoint IS NULL",
    );
    let update = update.json(&outgoing.content)?.maybe_text(outgoing.slot.as_ref());
    Ok(update.maybe_text(outgoing.stored_mentions()?.as_ref()).run(tx.on()).await? > 0)
}

async fn is_first_version(tx: &mut Tx<'_>, outgoing: &Outgoing) -> anyhow::Result<bool> {
    let versions = Sql::read("SELECT 1 FROM outbox WHERE slot = $1 AND lane = $2 LIMIT 2")
        .maybe_text(outgoing.slot.as_ref())
        .text(outgoing.to.ordering_key());
    Ok(versions.rows(tx.on()).await?.len() == 1)
}

pub async fn queue(
    tx: &mut Tx<'_>,
    owner: &PersonId,
    room: &RoomId,
    outgoing: &Outgoing,
) -> anyhow::Result<()> {
    let Outgoing { to, content, kind, slot, once, run, .. } = outgoing;
    let file = if let Content::File(file) = content { Some(&file.bytes[..]) } else { None };
    let large_file = file.filter(|file| file.len() > MAX_INLINE_BYTES);
    // Each type has its own queue in a room, since platforms limit and fail them separately.
    let queue_type = match (file, large_file) {
        (_, Some(_)) => "large-file",
        (Some(_), None) => "file",
        (None, None) => "post",
    };
    let ordering_key = outgoing.ordering_key.clone().unwrap_or_else(|| to.ordering_key());
    if let Some(slot) = slot {
        delete_superseded(tx, owner, slot, &ordering_key).await?;
    }
    if let Some(period) = outgoing.again_after {
        let free = Sql::write(
            "UPDATE outbox SET once = NULL WHERE once = $1 AND created_at < NOW_MS - $2",
        );
        free.maybe_text(once.as_ref()).int(millis(period)).run(tx.on()).await?;
    }
    let insert = Sql::write("INSERT INTO outbox (key, once, owner, room, route, lane, slot, destination,
            content, kind, attachment, left_to, run_id, is_large, queue, live_mentions, due_at, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,
            CASE WHEN $10 <> 'answer' AND EXISTS (SELECT 1 FROM outbox WHERE slot = $7 AND lane = $6)
                THEN 'edit' ELSE $15 END || ' ' || $16,
            $17, TIMER_MS, NOW_MS)
        ON CONFLICT (once) DO NOTHING RETURNING id");
    let small_file = file.filter(|_| large_file.is_none()).map(<[u8]>::to_vec);
    let left_to = tx.is_for_this_process.then_some(&tx.store.process.id);
    let insert = insert.text(random_code(20)).maybe_text(once.as_ref()).text(owner).text(room);
    let insert = insert.text(to.route()).text(ordering_key).maybe_text(slot.as_ref()).json(to)?;
    let insert = insert.json(content)?.text(kind).bytes(small_file).maybe_text(left_to);
    let insert = insert.maybe_text(run.as_ref()).flag(large_file.is_some());
    let insert = insert.text(queue_type).text(outgoing.recipient());
    let insert = insert.maybe_text(outgoing.stored_mentions()?.as_ref());
    if let (Some(row), Some(file)) = (insert.row(tx.on()).await?, large_file) {
        files::insert_chunks(tx, row.int("id")?, (owner, room), file).await?;
    }
    tx.wakeups.push(Wakeup::Outbox(to.route()));
    Ok(())
}

/// Deletes the slot's unsent drafts, and its stuck edits that later messages may pass (overtaken).
async fn delete_superseded(
    tx: &mut Tx<'_>,
    owner: &PersonId,
    slot: &str,
    ordering_key: &str,
) -> anyhow::Result<()> {
    let delete = Sql::write(
        "DELETE FROM outbox WHERE slot = $1 AND lane = $2
        AND (kind = 'draft' AND attempts = 0
            OR is_overtaken = 1 AND state NOT IN ('sending', 'done'))",
    );
    if delete.text(slot).text(ordering_key).run(tx.on()).await? > 0 {
        outcomes::wake_first(tx, ordering_key, owner).await?;
    }
    Ok(())
}

/// Where the person's message in this slot was sent.
pub async fn destination_of(
    tx: &mut Tx<'_>,
    owner: &PersonId,
    slot: &str,
) -> anyhow::Result<Option<Destination>> {
    let select = Sql::read("SELECT destination FROM outbox WHERE slot = $1 AND owner = $2 LIMIT 1");
    let row = select.text(slot).text(owner).row(tx.on()).await?;
    row.map(|row| row.json("destination")).transpose()
}
