//! Makes a store refuse writes as it does on a full disk, with no need for root.

use rlimit::{INFINITY, Resource, prlimit};
use sqlx::AssertSqlSafe;

use super::{bot::Bot, database::Database};

const REFUSE: &str =
    "RAISE 'could not extend file: No space left on device' USING ERRCODE = '53100';";

impl Database {
    /// Makes writes fail, while reads go on. On SQLite, these processes can write to no file. On
    /// Postgres, every statement that changes a row fails, whoever makes it, so `bots` may be
    /// empty.
    pub async fn fill_disk(&self, bots: &[&Bot]) {
        if let Self::Sqlite(_) = self {
            return limit_file_size(bots, 0);
        }
        self.on_each_write("").await;
        let untouched = "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = 'public' AND NOT EXISTS (
            SELECT 1 FROM pg_trigger WHERE tgname = 'disk' AND tgrelid = to_regclass(tablename))";
        let mut link = self.postgres().await;
        // One at a time, since holding several tables' locks could deadlock with the bot.
        for table in self.texts(untouched).await {
            let create = format!(
                "CREATE TRIGGER disk AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION disk()"
            );
            sqlx::raw_sql(AssertSqlSafe(create)).execute(&mut link).await.unwrap();
        }
        self.on_each_write(REFUSE).await;
    }

    pub async fn free_disk(&self, bots: &[&Bot]) {
        match self {
            Self::Sqlite(_) => limit_file_size(bots, INFINITY),
            Self::Postgres(_) => self.on_each_write("").await,
        }
    }

    /// Makes Postgres read-only and ends every connection, as a hosted one does when its disk is
    /// nearly full.
    pub async fn set_read_only(&self, is_read_only: bool) {
        let name = self.texts("SELECT CAST(current_database() AS TEXT)").await.remove(0);
        let statements = [
            "SET default_transaction_read_only = off".into(),
            format!("ALTER DATABASE {name} SET default_transaction_read_only = {is_read_only}"),
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                WHERE datname = current_database() AND pid <> pg_backend_pid()"
                .into(),
        ];
        let mut link = self.postgres().await;
        for statement in statements {
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut link).await.unwrap();
        }
    }

    async fn on_each_write(&self, statement: &str) {
        let define = format!(
            "CREATE OR REPLACE FUNCTION disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement} RETURN NULL; END $$"
        );
        sqlx::raw_sql(AssertSqlSafe(define)).execute(&mut self.postgres().await).await.unwrap();
    }
}

fn limit_file_size(bots: &[&Bot], bytes: u64) {
    for bot in bots {
        prlimit(bot.pid().cast_signed(), Resource::FSIZE, Some((bytes, INFINITY)), None).unwrap();
    }
}
