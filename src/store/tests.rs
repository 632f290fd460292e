//! What a conversation cannot show of transactions, on both databases.
#![allow(clippy::unwrap_used)]

mod statements;

use futures::FutureExt;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

use super::*;

pub struct TestStore {
    pub name: &'static str,
    pub store: Store,
    folder: TempDir,
    /// The Postgres database, which only one of the two stores uses.
    url: url::Url,
}

pub async fn empty_stores() -> [TestStore; 2] {
    let server = std::env::var("TEAMHAND_TEST_POSTGRES").expect("run the tests with scripts/test");
    let name = format!("test_{:x}", rand::random::<u64>());
    let mut admin = PgConnection::connect(&server).await.unwrap();
    let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")));
    create.execute(&mut admin).await.unwrap();
    let url = url::Url::parse(&server).unwrap().join(&name).unwrap();
    let open = async |name, setting: &str| {
        let folder = TempDir::new().unwrap();
        let (config, data_dir) = (toml::from_str(setting).unwrap(), folder.path().join("data"));
        let store = Store::open(&config, &Limits::default(), &data_dir).await.unwrap();
        TestStore { name, store, folder, url: url.clone() }
    };
    [open("SQLite", "").await, open("Postgres", &format!("database_url = '{url}'")).await]
}

impl Tx<'_> {
    async fn add(&mut self, name: &str) -> anyhow::Result<u64> {
        Sql::write("INSERT INTO locks VALUES ($1)")
            .text(format!("test/{name}"))
            .run(self.on())
            .await
    }
}

impl Store {
    async fn add(&self, name: &str) {
        let mut tx = self.begin().await.unwrap();
        tx.add(name).await.unwrap();
        tx.commit().await.unwrap();
    }

    async fn added(&self) -> Vec<String> {
        let select = Sql::read(
            "SELECT substr(name, 6) AS name FROM locks WHERE name LIKE 'test/%' ORDER BY 1",
        );
        let rows = select.rows(self.on()).await.unwrap();
        rows.iter().map(|row| row.text("name").unwrap().into()).collect()
    }
}

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn a_transaction_that_is_dropped_in_any_state_leaves_no_row_lock_or_connection_behind() {
    for TestStore { name, store, folder: _folder, .. } in empty_stores().await {
        // More often than there are connections.
        for nth in 0..12 {
            let mut idle = store.begin().await.unwrap();
            idle.add("idle").await.unwrap();
            drop(idle);

            let mut failed = store.begin().await.unwrap();
            failed.add("failed").await.unwrap();
            failed.add("failed").await.unwrap_err();
            drop(failed);

            let mut cut_off = store.begin().await.unwrap();
            cut_off.add("cut off").now_or_never();
            drop(cut_off);

            store.begin().now_or_never();
            store.add(&format!("kept {nth:02}")).await;
        }
        let kept = Vec::from_iter((0..12).map(|nth| format!("kept {nth:02}")));
        assert_eq!(store.added().await, kept, "{name}");
    }
}

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn postgres_commits_no_transaction_of_which_a_statement_failed_or_was_given_up() {
    let [_, TestStore { store, .. }] = &empty_stores().await;
    let mut failed = store.begin().await.unwrap();
    failed.add("failed").await.unwrap();
    failed.add("failed").await.unwrap_err();
    failed.commit().await.unwrap_err();

    let mut cut_off = store.begin().await.unwrap();
    let slow = Sql::read("SELECT 1 FROM pg_sleep(1)").rows(cut_off.on());
    assert!(slow.now_or_never().is_none());
    cut_off.add("cut off").await.unwrap_err();
    cut_off.commit().await.unwrap_err();

    assert_eq!(store.added().await, [""; 0]);
}

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn sqlite_waits_for_another_process_to_let_go_and_is_read_meanwhile() {
    let [TestStore { store, folder, .. }, _] = &empty_stores().await;
    let other = rusqlite::Connection::open(folder.path().join("data/teamhand.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE; INSERT INTO locks VALUES ('test/theirs')").unwrap();

    let mut ours = Box::pin(store.add("ours"));
    assert!(ours.as_mut().now_or_never().is_none());
    assert_eq!(store.added().await, [""; 0]);
    other.execute_batch("COMMIT").unwrap();
    ours.await;

    assert_eq!(store.added().await, ["ours", "theirs"]);
}

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn a_statement_with_too_few_or_too_many_arguments_fails() {
    for test in empty_stores().await {
        let select = || Sql::read("SELECT $1 + $2 + TIMER_MS AS sum").int(1);
        assert!(select().int(2).row(test.store.on()).await.is_ok(), "{}", test.name);
        for (statement, given) in [(select(), 1), (select().int(2).int(3), 3)] {
            let error = statement.row(test.store.on()).await.err().unwrap().to_string();
            assert!(error.contains(&format!("takes 2 arguments, not {given}")), "{error}");
        }
    }
}
