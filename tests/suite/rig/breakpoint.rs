//! `Breakpoint`: blocks the bot, from inside Postgres, in the commit of one chosen journal event. A
//! test can then kill it at exactly that point, without any hook in the binary.

use std::time::Duration;

use sqlx::{AssertSqlSafe, PgConnection};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::rig::{World, bot::Bot, wait_or_panic};

const POLL: Duration = Duration::from_millis(40);
/// A journal row's session, counted in the order in which they began. Ids can have gaps.
const SESSION: &str = "(SELECT COUNT(*) FROM sessions WHERE id <= session_id)";

/// An event's place in its own session, which does not depend on how subagents interleave.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    session: i64,
    seq: i64,
}

/// What becomes of the commit in which the bot is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// It is stored, and the session has done nothing since.
    Stored,
    /// It is lost, though what it would have recorded has been done.
    Lost,
}

pub struct Breakpoint {
    event: Event,
    commit: Commit,
    /// Ends once the bot is held, with the connection that holds it.
    watch: AbortOnDropHandle<PgConnection>,
}

/// The last event of each commit so far. A kill cannot fall between two events of one commit.
pub async fn commits(world: &World) -> Vec<Event> {
    let select = format!(
        "SELECT {SESSION} AS session, MAX(seq) AS seq FROM journal
        GROUP BY session_id, xmin::text ORDER BY session, seq"
    );
    let mut link = world.database.postgres().await;
    let rows = sqlx::query_as(AssertSqlSafe(select)).fetch_all(&mut link).await.unwrap();
    rows.into_iter().map(|(session, seq)| Event { session, seq }).collect()
}

impl Event {
    fn condition(self) -> String {
        format!("seq = {} AND {SESSION} = {}", self.seq, self.session)
    }
}

impl Breakpoint {
    /// The bot must have made its tables.
    pub async fn set(world: &World, event: Event, commit: Commit) -> Self {
        // A deferred trigger runs inside COMMIT, which goes through even if the client has died.
        let timing = if commit == Commit::Stored { "DEFERRED" } else { "IMMEDIATE" };
        let setup = format!(
            "SELECT pg_advisory_lock(6);
            CREATE FUNCTION trip() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                PERFORM pg_advisory_xact_lock_shared(6)
                FROM (SELECT NEW.session_id, NEW.seq) AS added WHERE {};
                RETURN NULL;
            END $$;
            CREATE CONSTRAINT TRIGGER trip AFTER INSERT ON journal
                DEFERRABLE INITIALLY {timing} FOR EACH ROW EXECUTE FUNCTION trip()",
            event.condition()
        );
        let mut link = world.database.postgres().await;
        sqlx::raw_sql(AssertSqlSafe(setup)).execute(&mut link).await.unwrap();
        let watch = tokio::spawn(async move {
            let held = "pg_stat_activity WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))";
            while !exists(&mut link, held).await {
                sleep(POLL).await;
            }
            link
        });
        Self { event, commit, watch: AbortOnDropHandle::new(watch) }
    }

    pub async fn hit(&mut self) -> PgConnection {
        (&mut self.watch).await.unwrap()
    }

    /// Kills the bot where it is held, and ends its leases so that the next need not wait for them.
    pub async fn kill(self, bot: Bot, mut link: PgConnection) {
        bot.kill().await;
        sqlx::raw_sql("SELECT pg_advisory_unlock(6)").execute(&mut link).await.unwrap();
        let others = "pg_stat_activity WHERE datname = current_database()
            AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
        let closing = async {
            while exists(&mut link, others).await {
                sleep(POLL).await;
            }
        };
        wait_or_panic("the dead bot's connections to close", closing).await;

        let stored = exists(&mut link, &format!("journal WHERE {}", self.event.condition())).await;
        assert_eq!(stored, self.commit == Commit::Stored, "{:?}", self.event);
        let expire = "UPDATE sessions SET due_at = 0 WHERE worker IS NOT NULL;
            UPDATE outbox SET due_at = 0 WHERE due_at IS NOT NULL AND attempts > 0";
        sqlx::raw_sql(expire).execute(&mut link).await.unwrap();
    }
}

async fn exists(link: &mut PgConnection, rows: &str) -> bool {
    let select = format!("SELECT EXISTS (SELECT 1 FROM {rows})");
    sqlx::query_scalar(AssertSqlSafe(select)).fetch_one(link).await.unwrap()
}

/// A bot that is killed and started again if it reaches its breakpoint.
pub struct KilledOnce {
    bot: Option<Bot>,
    pub breakpoint: Option<Breakpoint>,
}

impl KilledOnce {
    pub async fn serve(world: &World) -> Self {
        Self { bot: Some(world.serve().await), breakpoint: None }
    }

    /// Waits for something, through a kill and a restart if the breakpoint is hit first.
    pub async fn wait<T>(&mut self, world: &World, wait: impl Future<Output = T>) -> T {
        let mut wait = std::pin::pin!(wait);
        if let Some(breakpoint) = &mut self.breakpoint {
            let link = tokio::select! {
                done = &mut wait => return done,
                link = breakpoint.hit() => link,
            };
            self.breakpoint.take().unwrap().kill(self.bot.take().unwrap(), link).await;
            self.bot = Some(world.serve().await);
        }
        wait.await
    }
}
