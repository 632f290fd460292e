//! Loads a copy of a stored fixture into a test's world.
//!
//! The copy's time columns are moved forward by the fixture's age. The store then looks as if its
//! process had just been killed, so no request has expired and retention has nothing to delete.

use std::{
    io::{Read, Write},
    path::Path,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::Timestamp;
use serde_json::Value;
use sqlx::AssertSqlSafe;

use super::scene::{Platforms, Saved, set_up};
use crate::rig::{
    Engine, World,
    chat::{Chat, Spot},
    embedder::FakeEmbedder,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The database itself, as an upgrade in place finds it.
    Database,
    /// The backup of the SQLite store, through `teamhand import`.
    Backup,
}

/// A world whose store and platforms are as an earlier release left them.
pub struct Upgraded {
    pub world: World,
    pub platforms: Platforms,
    pub embedder: FakeEmbedder,
    pub saved: Saved,
    source: Source,
}

impl Upgraded {
    pub async fn load(format: &str, source: Source, engine: Engine) -> Self {
        let is_dump = (source, engine) == (Source::Database, Engine::Postgres);
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores").join(format);
        let folder = folder.join(if is_dump { "postgres" } else { "sqlite" });
        let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
        let saved: Saved = serde_json::from_slice(&read("outside.json")).unwrap();

        let world = World::on(engine).await;
        let (platforms, embedder) = set_up(&world).await;
        platforms.slack.restore(&saved.slack);
        platforms.discord.restore(&saved.discord);
        platforms.dingtalk.restore(&saved.dingtalk);
        let this = Self { world, platforms, embedder, saved, source };
        match (source, engine) {
            (Source::Backup, _) => this.import(&read("backup.gz")).await,
            (Source::Database, Engine::Sqlite) => {
                this.world.write("data/teamhand.db", unpacked(&read("teamhand.db.gz")));
                this.update_database(SQLITE_COLUMNS).await;
            }
            (Source::Database, Engine::Postgres) => {
                let dump = AssertSqlSafe(String::from_utf8(read("dump.sql")).unwrap());
                let mut link = this.world.database.postgres().await;
                // The release made this too. The dump leaves it out so that any user can load it.
                sqlx::raw_sql("CREATE EXTENSION vector").execute(&mut link).await.unwrap();
                sqlx::raw_sql(dump).execute(&mut link).await.unwrap();
                this.update_database(POSTGRES_COLUMNS).await;
            }
        }
        this
    }

    pub fn spot(&self, name: &str) -> Spot {
        let (channel, thread) = self.saved.spots[name].clone();
        Spot { channel, thread }
    }

    /// Does what a restore asks of the person before work from the backup may have a side effect.
    /// It is called after they have approved such a call.
    pub async fn confirms_restore(&self, chat: &dyn Chat, who: &str, spot: &Spot) {
        if let Source::Backup = self.source {
            chat.click(who, &crate::restore::restore_card(chat, spot).await, "Run again").await;
        }
    }

    fn age_ms(&self) -> i64 {
        Timestamp::now().as_millisecond() - self.saved.written_at
    }

    /// Moves the times, and points the stored Discord session at this test's own gateway.
    async fn update_database(&self, columns: &'static str) {
        let (database, age) = (&self.world.database, self.age_ms());
        let (old, new) = (&self.saved.discord_gateway, self.platforms.discord.gateway_url());
        let mut updates = vec![format!("UPDATE turns SET note = REPLACE(note, '{old}', '{new}')")];
        for column in database.texts(columns).await {
            if let Some((table, name)) = column.split_once(' ').filter(|(_, name)| is_time(name)) {
                updates
                    .push(format!("UPDATE {table} SET {name} = {name} + {age} WHERE {name} > 0"));
            }
        }
        for update in updates {
            database.texts(update.leak()).await;
        }
    }

    /// Makes the same changes to the backup's lines, and imports it.
    async fn import(&self, backup: &[u8]) {
        let text = String::from_utf8(unpacked(backup)).unwrap();
        let text = text.replace(&self.saved.discord_gateway, &self.platforms.discord.gateway_url());
        let (mut moved, mut columns, age) = (String::new(), Vec::<String>::new(), self.age_ms());
        for line in text.lines() {
            let mut line: Value = serde_json::from_str(line).unwrap();
            if let Some(table) = line.get("table") {
                columns = serde_json::from_value(table["columns"].clone()).unwrap();
            }
            let cells = line.get_mut("row").and_then(Value::as_array_mut).into_iter().flatten();
            for (cell, _) in cells.zip(&columns).filter(|(_, name)| is_time(name)) {
                if let Some(time @ 1..) = cell.as_i64() {
                    *cell = (time + age).into();
                }
            }
            moved += &format!("{line}\n");
        }
        self.world.write("backup.gz", packed(moved.as_bytes()));
        let imported = self.world.run(&["import", "backup.gz"], "").await;
        assert!(imported.succeeded, "{imported:#?}");
    }
}

const SQLITE_COLUMNS: &str = "SELECT t.name || ' ' || c.name
    FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table'";
const POSTGRES_COLUMNS: &str = "SELECT concat_ws(' ', table_name, column_name)
    FROM information_schema.columns WHERE table_schema = 'public'";

fn is_time(column: &str) -> bool {
    ["_at", "_until", "_after"].iter().any(|ending| column.ends_with(ending))
}

fn unpacked(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

pub fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut file = GzEncoder::new(Vec::new(), Compression::best());
    file.write_all(bytes).unwrap();
    file.finish().unwrap()
}
