//! The conversations of a person's chat, in the `web_conversations` table. Each is a thread of their
//! DM in the console, and so has a session of its own. The main one is the top of that DM.

use std::fmt;

use teamhand_protocol::{ChannelId, PersonId, Place, Platform, RoomKind, ThreadId, WorkspaceId};
use teamhand_text::one_line;

use super::address::Address;
use crate::{
    domain::random_code,
    store::{Sql, Store, Tx},
};

const MAIN: &str = "main";
const ID_CHARS: usize = 12;
const MAX_TITLE_CHARS: usize = 80;
const MAX_LISTED: i64 = 200;

/// Names a conversation among those of one person.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConversationId(Option<ThreadId>);

impl ConversationId {
    /// The id of a new conversation, which is stored with its first post.
    pub fn random() -> Self {
        Self(Some(ThreadId::new(random_code(ID_CHARS))))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let is_code = text.len() == ID_CHARS && text.bytes().all(|it| it.is_ascii_alphanumeric());
        (is_code || text == MAIN).then(|| Self(is_code.then(|| ThreadId::new(text))))
    }

    pub fn of_place(place: &Place) -> Self {
        Self(place.thread.clone())
    }

    /// The conversation that a page shows, or else the main one.
    pub fn of_page(page: &Address) -> Self {
        page.get("c").and_then(Self::parse).unwrap_or_default()
    }

    pub fn is_main(&self) -> bool {
        self.0.is_none()
    }

    pub fn address(&self) -> Address {
        Address::parse("chat").with("c", self)
    }

    pub fn place(&self, owner: &PersonId) -> Place {
        Place {
            platform: Platform::Web,
            workspace: WorkspaceId::new("console"),
            channel: ChannelId::new(owner.to_string()),
            thread: self.0.clone(),
            kind: RoomKind::Direct,
        }
    }
}

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_ref().map_or(MAIN, ThreadId::as_str))
    }
}

pub struct Conversation {
    pub id: ConversationId,
    /// Empty until its owner writes in it.
    pub title: String,
}

/// Notes that a conversation has a new post. The owner's first `words` become its title.
pub async fn touch(
    tx: &mut Tx<'_>,
    owner: &PersonId,
    id: &ConversationId,
    words: &str,
) -> anyhow::Result<()> {
    let upsert = Sql::write(
        "INSERT INTO web_conversations AS old (owner, id, room, title, titled_at, active_at) VALUES ($1, $2, $3, $4, NOW_MS, NOW_MS)
        ON CONFLICT (owner, id) DO UPDATE SET active_at = excluded.active_at,
            title = CASE WHEN old.title = '' THEN excluded.title ELSE old.title END,
            titled_at = CASE WHEN old.title = '' THEN excluded.titled_at ELSE old.titled_at END",
    );
    let upsert = upsert.text(owner).text(id).text(id.place(owner).room());
    upsert.text(one_line(words, MAX_TITLE_CHARS)).run(tx.on()).await.map(drop)
}

/// The person's conversations, the one with the latest post first.
pub async fn latest(store: &Store, owner: &PersonId) -> anyhow::Result<Vec<Conversation>> {
    let select = Sql::read(
        "SELECT id, title FROM web_conversations WHERE owner = $1 ORDER BY active_at DESC, id LIMIT $2",
    );
    let rows = select.text(owner).int(MAX_LISTED).rows(store.on()).await?;
    let read = rows.iter().map(|row| {
        let id = ConversationId::parse(row.text("id")?).unwrap_or_default();
        Ok(Conversation { id, title: row.text("title")?.into() })
    });
    read.collect()
}
