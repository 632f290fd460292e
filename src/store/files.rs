//! Files that the agent keeps. There is no read without an [`Audience`].

use super::{Store, Tx, sql::sql};
use crate::{gateway::Audience, session::Session};

pub struct File {
    pub path: String,
    pub content: Vec<u8>,
}

impl Tx<'_> {
    pub(super) async fn save_file(&mut self, session: &Session, file: &File) -> anyhow::Result<()> {
        sql("INSERT INTO files (owner, room, session_id, path, content, created_at)
            VALUES ($1, $2, $3, $4, $5, NOW_MS)")
        .text(&session.owner)
        .text(session.place.room())
        .int(session.id.0)
        .text(&file.path)
        .bytes(file.content.clone())
        .run(self.on())
        .await?;
        Ok(())
    }
}

impl Store {
    /// A file outside the audience is not told apart from one that does not exist.
    pub async fn read_file(
        &self,
        audience: &Audience,
        path: &str,
    ) -> anyhow::Result<Option<Vec<u8>>> {
        let select = sql("SELECT content FROM files
            WHERE owner = $1 AND path = $2 AND room = COALESCE($3, room)")
        .text(audience.person())
        .text(path)
        .maybe_text(audience.only_from());
        Ok(select.row(self.on()).await?.map(|row| row.bytes("content")).transpose()?)
    }
}
