//! Files that the agent keeps. There is no read without an [`Audience`].

use super::{Store, Tx, sql::sql};
use crate::{gateway::Audience, session::Session, workspace::RESULTS};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub path: String,
    pub content: Vec<u8>,
}

pub struct Entry {
    pub path: String,
    pub size: u64,
    /// It is from the room that the run is in.
    pub is_here: bool,
}

impl Tx<'_> {
    pub(super) async fn save_file(&mut self, session: &Session, file: &File) -> anyhow::Result<()> {
        sql("INSERT INTO files (owner, room, path, size, content, changed_at) VALUES ($1, $2, $3, $4, $5, NOW_MS)
            ON CONFLICT (owner, path, room) DO UPDATE
            SET size = excluded.size, content = excluded.content, changed_at = excluded.changed_at")
        .text(&session.owner)
        .text(session.place.room())
        .text(&file.path)
        .int(i64::try_from(file.content.len())?)
        .bytes(file.content.clone())
        .run(self.on())
        .await?;
        Ok(())
    }

    /// Long tool results pile up without anybody asking for them, so only the newest are kept.
    pub(super) async fn trim_results(&mut self, session: &Session) -> anyhow::Result<()> {
        sql("DELETE FROM files WHERE owner = $1 AND room = $2 AND path IN (
            SELECT path FROM (
                SELECT path, SUM(size) OVER newest AS so_far, COUNT(*) OVER newest AS nth FROM files
                WHERE owner = $1 AND room = $2 AND path LIKE $3
                WINDOW newest AS (ORDER BY changed_at DESC, path)) AS results
            WHERE so_far > 100 * 1024 * 1024 OR nth > 500)")
        .text(&session.owner)
        .text(session.place.room())
        .text(format!("{RESULTS}/%"))
        .run(self.on())
        .await?;
        Ok(())
    }

    pub(super) async fn delete_file(
        &mut self,
        session: &Session,
        path: &str,
    ) -> anyhow::Result<()> {
        let delete = sql("DELETE FROM files WHERE owner = $1 AND room = $2 AND path = $3");
        delete.text(&session.owner).text(session.place.room()).text(path).run(self.on()).await?;
        Ok(())
    }
}

impl Store {
    /// A file outside the audience is not told apart from one that does not exist. Where a DM can
    /// see several of one name, its own wins, and then the newest.
    pub async fn read_file(
        &self,
        audience: &Audience,
        path: &str,
    ) -> anyhow::Result<Option<Vec<u8>>> {
        let select = sql("SELECT content FROM files WHERE IN_AUDIENCE AND path = $4
            ORDER BY room = $2 DESC, changed_at DESC LIMIT 1")
        .audience(audience)?
        .text(path);
        select.row(self.on()).await?.map(|row| row.bytes("content")).transpose()
    }

    /// This room's files first, and then the newest first.
    pub async fn list_files(&self, audience: &Audience) -> anyhow::Result<Vec<Entry>> {
        let select = sql("SELECT path, size, room FROM files WHERE IN_AUDIENCE
            ORDER BY room = $2 DESC, changed_at DESC LIMIT 10000")
        .audience(audience)?;
        let rows = select.rows(self.on()).await?;
        rows.iter()
            .map(|row| {
                let is_here = row.text("room")? == audience.room().as_str();
                Ok(Entry {
                    path: row.text("path")?.into(),
                    size: row.int("size")?.try_into()?,
                    is_here,
                })
            })
            .collect()
    }
}
