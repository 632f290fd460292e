//! Stores and reads the posts of the console's chat, in the `web_posts` table.

use teamhand_protocol::{Content, File, PersonId};

use super::conversations::{self, ConversationId};
use crate::{
    domain::{Rating, RunId, SessionId},
    engine::runs::rating,
    store::{Sql, Store, inbox::session_key},
};

const MAX_POSTS_SHOWN: i64 = 200;
/// How many of a person's own posts, and how much of their text, all conversations keep together.
const MAX_OWN_POSTS: i64 = 20_000;
const MAX_OWN_TEXT_BYTES: i64 = 200 << 20;
const MAX_UPLOAD_BYTES: i64 = 200 << 20;

pub struct Post {
    pub key: String,
    /// The person wrote or uploaded it, and not the bot.
    pub is_own: bool,
    pub content: Content,
    pub run: Option<RunId>,
    pub rating: Option<Rating>,
}

/// Adds a post, or rewrites the one that has this key. `delivery` is the key of the message in
/// the outbox that it shows, and None for one that the owner wrote.
pub async fn put(
    store: &Store,
    (owner, conversation): (&PersonId, &ConversationId),
    key: &str,
    content: &Content,
    delivery: Option<&str>,
) -> anyhow::Result<()> {
    let attachment =
        if let Content::File(file) = content { Some(file.bytes.to_vec()) } else { None };
    let upsert = Sql::write("INSERT INTO web_posts (key, owner, is_own, content, attachment, run_id, conversation, created_at)
         VALUES ($1, $2, $3, $4, $5, (SELECT run_id FROM outbox WHERE route = 'web' AND due_at IS NOT NULL AND key = $6), $7, NOW_MS)
         ON CONFLICT (key) DO UPDATE SET content = excluded.content, run_id = excluded.run_id, version = web_posts.version + 1");
    let upsert = upsert.text(key).text(owner).flag(delivery.is_none()).json(content)?;
    let mut tx = store.begin().await?;
    upsert.bytes(attachment).maybe_text(delivery).text(conversation).run(tx.on()).await?;
    let words = match content {
        Content::Draft(_) | Content::Nothing => None,
        Content::Notice(text) if delivery.is_none() => Some(text.as_str()),
        _ => Some(""),
    };
    if let Some(words) = words {
        conversations::touch(&mut tx, owner, conversation, words).await?;
    }
    tx.commit().await
}

/// Drops the person's oldest posts and uploads. These are stored before any rate limit applies, so
/// they need a limit of their own.
pub async fn trim_own(
    store: &Store,
    owner: &PersonId,
    conversation: &ConversationId,
) -> anyhow::Result<()> {
    let unshown = Sql::write(
        "DELETE FROM web_posts WHERE owner = $1 AND conversation = $3 AND is_own = 1 AND id <
        (SELECT id FROM web_posts WHERE owner = $1 AND conversation = $3 ORDER BY id DESC LIMIT 1 OFFSET $2)",
    );
    unshown.text(owner).int(MAX_POSTS_SHOWN - 1).text(conversation).run(store.on()).await?;
    let oldest = Sql::write(
        "DELETE FROM web_posts WHERE id IN (SELECT id FROM
        (SELECT id, COUNT(*) OVER newer AS posts, SUM(octet_length(content)) OVER newer AS bytes FROM web_posts
          WHERE owner = $1 AND is_own = 1 WINDOW newer AS (ORDER BY id DESC)) AS own WHERE posts > $2 OR bytes > $3)",
    );
    oldest.text(owner).int(MAX_OWN_POSTS).int(MAX_OWN_TEXT_BYTES).lengthy().run(store.on()).await?;
    let excess = Sql::write(
        "UPDATE web_posts SET attachment = NULL WHERE id IN (SELECT id FROM
        (SELECT id, SUM(length(attachment)) OVER (ORDER BY id DESC) AS bytes FROM web_posts
          WHERE owner = $1 AND is_own = 1 AND attachment IS NOT NULL) AS uploads WHERE bytes > $2)",
    );
    excess.text(owner).int(MAX_UPLOAD_BYTES).lengthy().run(store.on()).await?;
    Ok(())
}

/// The keys of the latest posts, oldest first, each with a number that changes when it does.
pub async fn versions(
    store: &Store,
    owner: &PersonId,
    conversation: &ConversationId,
) -> anyhow::Result<Vec<(String, i64)>> {
    let select = Sql::read(
        "SELECT key, version * 3 + COALESCE(rating, 0) AS version FROM web_posts AS p
        LEFT JOIN runs ON runs.id = p.run_id WHERE p.owner = $1 AND conversation = $3 ORDER BY p.id DESC LIMIT $2",
    );
    let rows = select.text(owner).int(MAX_POSTS_SHOWN).text(conversation).rows(store.on()).await?;
    rows.iter().rev().map(|row| Ok((row.text("key")?.into(), row.int("version")?))).collect()
}

/// Reads the owner's posts with these keys, oldest first.
pub async fn read(store: &Store, owner: &PersonId, keys: &[&String]) -> anyhow::Result<Vec<Post>> {
    let select = Sql::read(
        "SELECT key, is_own, content, run_id, COALESCE(rating, 0) AS rating FROM web_posts AS p
        LEFT JOIN runs ON runs.id = p.run_id WHERE key AMONG_IDS AND p.owner = $2 ORDER BY p.id",
    );
    let rows = select.json(&keys)?.text(owner).rows(store.on()).await?;
    let posts = rows.iter().map(|row| {
        Ok(Post {
            key: row.text("key")?.into(),
            is_own: row.int("is_own")? == 1,
            content: row.json("content")?,
            run: row.maybe_text("run_id")?.map(RunId::new),
            rating: rating(row.int("rating")?),
        })
    });
    posts.collect()
}

/// Reads the file of one of the owner's posts, if it is still kept.
pub async fn file(store: &Store, owner: &PersonId, key: &str) -> anyhow::Result<Option<File>> {
    let select = Sql::read(
        "SELECT content, attachment FROM web_posts WHERE key = $1 AND owner = $2 AND attachment IS NOT NULL",
    );
    let Some(row) = select.text(key).text(owner).row(store.on()).await? else { return Ok(None) };
    let Content::File(file) = row.json("content")? else { return Ok(None) };
    Ok(Some(File { bytes: row.bytes("attachment")?.into(), ..file }))
}

/// The session of a conversation with its run, if the agent or one of its subagents is at work.
pub async fn work_in(
    store: &Store,
    owner: &PersonId,
    conversation: &ConversationId,
) -> anyhow::Result<Option<(SessionId, Option<RunId>)>> {
    let select = Sql::read(
        "SELECT id, run_id FROM sessions WHERE key = $1 AND (due_at IS NOT NULL
        OR EXISTS (SELECT 1 FROM subagents WHERE root_id = sessions.id AND state IN ('queued', 'running')))",
    );
    let row = select.text(session_key(owner, &conversation.place(owner))).row(store.on()).await?;
    row.map(|row| Ok((SessionId(row.int("id")?), row.maybe_text("run_id")?.map(RunId::new))))
        .transpose()
}

/// The number of the last new card that was queued for the person's chat, or 0.
pub async fn last_queued_card(store: &Store, owner: &PersonId) -> anyhow::Result<i64> {
    let select = Sql::read(
        r#"SELECT id FROM outbox WHERE id > (SELECT MAX(id) - 1000 FROM outbox) AND owner = $1 AND route = 'web'
        AND queue LIKE 'post %' AND content LIKE '{"card":%' ORDER BY id DESC LIMIT 1"#,
    );
    select.text(owner).row(store.on()).await?.map_or(Ok(0), |row| row.int("id"))
}
