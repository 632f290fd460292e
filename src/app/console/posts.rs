//! Stores and reads the posts of the console's chat, in the `web_posts` table.

use teamhand_protocol::{Content, File, PersonId};

use crate::{
    domain::{Rating, RunId},
    engine::runs::rating,
    store::{Sql, Store, Wakeup},
};

const MAX_POSTS_SHOWN: i64 = 200;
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
    owner: &PersonId,
    key: &str,
    content: &Content,
    delivery: Option<&str>,
) -> anyhow::Result<()> {
    let attachment =
        if let Content::File(file) = content { Some(file.bytes.to_vec()) } else { None };
    let upsert = Sql::write("INSERT INTO web_posts (key, owner, is_own, content, attachment, run_id, created_at)
         VALUES ($1, $2, $3, $4, $5, (SELECT run_id FROM outbox WHERE route = 'web' AND due_at IS NOT NULL AND key = $6), NOW_MS)
         ON CONFLICT (key) DO UPDATE SET content = excluded.content, run_id = excluded.run_id, version = web_posts.version + 1");
    let upsert = upsert.text(key).text(owner).flag(delivery.is_none()).json(content)?;
    upsert.bytes(attachment).maybe_text(delivery).run(store.on()).await?;
    store.wakeups.notify(&Wakeup::Done);
    Ok(())
}

/// Drops the person's oldest posts and uploads. These are stored before any rate limit applies, so
/// they need a limit of their own.
pub async fn trim_own(store: &Store, owner: &PersonId) -> anyhow::Result<()> {
    let unshown = Sql::write(
        "DELETE FROM web_posts WHERE owner = $1 AND is_own = 1 AND id <
        (SELECT id FROM web_posts WHERE owner = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)",
    );
    unshown.text(owner).int(MAX_POSTS_SHOWN - 1).run(store.on()).await?;
    let excess = Sql::write(
        "UPDATE web_posts SET attachment = NULL WHERE id IN (SELECT id FROM
        (SELECT id, SUM(length(attachment)) OVER (ORDER BY id DESC) AS bytes FROM web_posts
          WHERE owner = $1 AND is_own = 1 AND attachment IS NOT NULL) AS uploads WHERE bytes > $2)",
    );
    excess.text(owner).int(MAX_UPLOAD_BYTES).lengthy().run(store.on()).await?;
    Ok(())
}

/// The keys of the latest posts, oldest first, each with a number that changes when it does.
pub async fn versions(store: &Store, owner: &PersonId) -> anyhow::Result<Vec<(String, i64)>> {
    let select = Sql::read(
        "SELECT key, version * 3 + COALESCE(rating, 0) AS version FROM web_posts AS p
        LEFT JOIN runs ON runs.id = p.run_id WHERE p.owner = $1 ORDER BY p.id DESC LIMIT $2",
    );
    let rows = select.text(owner).int(MAX_POSTS_SHOWN).rows(store.on()).await?;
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

/// Whether the agent is at work in the person's chat.
pub async fn is_busy(store: &Store, owner: &PersonId) -> anyhow::Result<bool> {
    let select = Sql::read(
        "SELECT 1 FROM sessions WHERE owner = $1 AND route = 'web' AND due_at IS NOT NULL LIMIT 1",
    );
    Ok(select.text(owner).row(store.on()).await?.is_some())
}
