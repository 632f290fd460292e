//! The replicas and their servers, and what is done to them.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::time::{sleep, timeout};

use super::{
    assistant::Assistant,
    crowd::Crowd,
    plan::{Plan, Round},
};
use crate::rig::{
    World,
    bot::{Bot, finish},
    postgres::Postgres,
    redis::Redis,
};

pub const LEASE: Duration = Duration::from_secs(3);
/// By then the other replicas have taken over.
const PAST_THE_LEASE: Duration = LEASE.saturating_add(Duration::from_secs(2));
const OUTAGE: Duration = Duration::from_millis(1_500);
/// How long a platform fails one kind of call.
const PLATFORM_FAULT: Duration = Duration::from_secs(4);
const RUNS_TO_STRAND: usize = 40;

/// One at a time.
#[derive(Clone, Copy, Debug)]
pub enum Blow {
    Kill,
    Sigterm,
    /// At any moment, be it in a transaction or a send.
    Pause,
    /// At the worst moment for its runs.
    PauseAfterRenewal,
    PostgresRestart,
    PostgresCrash,
    DiskFull,
    ModelAway,
}

impl Blow {
    pub const DECK: [Self; 9] = [
        Self::Kill,
        Self::Kill,
        Self::Sigterm,
        Self::Pause,
        Self::PauseAfterRenewal,
        Self::PostgresRestart,
        Self::PostgresCrash,
        Self::DiskFull,
        Self::ModelAway,
    ];
}

/// One comes along with each blow.
#[derive(Clone, Copy, Debug)]
pub enum Nuisance {
    SocketDrop,
    RedisFlush,
    RedisStop,
    EditsFail,
    /// With a dropped socket, so that there is history to read.
    HistoryFails,
}

impl Nuisance {
    pub const ALL: [Self; 5] =
        [Self::SocketDrop, Self::RedisFlush, Self::RedisStop, Self::EditsFail, Self::HistoryFails];
}

pub struct Cluster<'a> {
    pub suffered: BTreeMap<String, usize>,
    pub erased: Vec<String>,
    replicas: Replicas<'a>,
    redis: Redis,
}

struct Replicas<'a> {
    world: &'a World,
    binary: &'a str,
    bots: Vec<Bot>,
    postgres: Postgres,
}

impl<'a> Cluster<'a> {
    /// All three start at once, on an empty database.
    pub async fn start(
        world: &'a World,
        binary: &'a str,
        postgres: Postgres,
        redis: Redis,
    ) -> Self {
        let mut replicas = Replicas { world, binary, bots: Vec::new(), postgres };
        replicas.bots = join_all([0, 1, 2].map(|replica| replicas.serve(replica))).await;
        Self { suffered: BTreeMap::new(), erased: Vec::new(), replicas, redis }
    }

    pub async fn suffer(&mut self, plan: &Plan, crowds: &[Crowd<'_>], assistant: &Assistant) {
        for (nth, round) in plan.rounds.iter().enumerate() {
            until(|| crowds.iter().all(Crowd::has_finished_round)).await;
            if nth == plan.rounds.len() / 2 {
                let count = make_schedules_due(self.replicas.world).await;
                self.suffered.insert("SchedulesAtOnce".into(), count);
            }
            if nth == plan.rounds.len() * 2 / 3 {
                self.erase_leavers(crowds).await;
            }
            crowds.iter().for_each(Crowd::begin_round);
            eprintln!("{} {:?} for replica {}", jiff::Timestamp::now(), round.blow, round.victim);
            let nuisance = async {
                sleep(round.lull / 2).await;
                match round.nuisance {
                    Nuisance::SocketDrop => crowds.iter().for_each(|it| it.chat.drop_a_socket()),
                    Nuisance::EditsFail => {
                        crowds.iter().for_each(|it| it.chat.set_edits_failing(true));
                        sleep(PLATFORM_FAULT).await;
                        crowds.iter().for_each(|it| it.chat.set_edits_failing(false));
                    }
                    Nuisance::HistoryFails => {
                        crowds.iter().for_each(|it| it.chat.fail_history_reads(true));
                        crowds.iter().for_each(|it| it.chat.drop_a_socket());
                        sleep(PLATFORM_FAULT).await;
                        crowds.iter().for_each(|it| it.chat.fail_history_reads(false));
                    }
                    Nuisance::RedisFlush => self.redis.command(&["FLUSHALL"]).await,
                    Nuisance::RedisStop => {
                        self.redis.stop().await;
                        sleep(OUTAGE).await;
                        self.redis.start_again().await;
                    }
                }
            };
            tokio::join!(self.replicas.strike(round, assistant, plan.model_outage), nuisance);
            assert!(!self.replicas.bots.iter_mut().any(Bot::has_exited), "a replica ended unasked");
            for kind in [format!("{:?}", round.blow), format!("{:?}", round.nuisance)] {
                *self.suffered.entry(kind).or_default() += 1;
            }
        }
    }

    /// The sockets are then dropped, since catching up must not bring the erased messages back.
    async fn erase_leavers(&mut self, crowds: &[Crowd<'_>]) {
        let Replicas { world, binary, .. } = self.replicas;
        self.erased = crowds.iter().flat_map(Crowd::leavers_who_are_done).collect();
        for person in &self.erased {
            let erased = finish(world.program(binary, &["forget", person, "--yes"]), "").await;
            assert!(erased.succeeded, "{erased:#?}");
        }
        self.suffered.insert("Erasure".into(), self.erased.len());
        crowds.iter().for_each(|it| it.chat.drop_a_socket());
    }
}

/// Returns how many there were.
pub async fn make_schedules_due(world: &World) -> usize {
    let update = "UPDATE schedules SET due_at = created_at WHERE due_at > created_at RETURNING id";
    world.database.texts(update).await.len()
}

impl Replicas<'_> {
    async fn serve(&self, replica: usize) -> Bot {
        let mut command = self.world.program(self.binary, &["serve"]);
        command.env("PGAPPNAME", name(replica));
        Bot::spawn(command).ready().await
    }

    async fn strike(
        &mut self,
        &Round { lull, blow, victim, .. }: &Round,
        assistant: &Assistant,
        model_outage: Duration,
    ) {
        if !matches!(blow, Blow::PauseAfterRenewal) {
            sleep(lull).await;
        }
        match blow {
            Blow::Kill => self.bots.remove(victim).kill().await,
            Blow::Sigterm => {
                let bot = self.bots.remove(victim);
                bot.signal(Signal::SIGTERM);
                assert!(bot.exits().await, "a replica that was asked to stop ended with an error");
            }
            Blow::Pause => {
                self.bots[victim].signal(Signal::SIGSTOP);
                // One that is paused in a transaction keeps its rows until Postgres ends that.
                sleep(PAST_THE_LEASE + lull).await;
                self.bots[victim].signal(Signal::SIGCONT);
            }
            Blow::PauseAfterRenewal => self.pause_after_renewal(victim, assistant).await,
            Blow::PostgresRestart => self.postgres.stop().await,
            Blow::PostgresCrash => self.postgres.crash().await,
            Blow::DiskFull => {
                self.world.database.fill_disk(&[]).await;
                sleep(PAST_THE_LEASE + lull).await;
                self.world.database.free_disk(&[]).await;
            }
            Blow::ModelAway => {
                assistant.go_away(model_outage);
                sleep(model_outage).await;
            }
        }
        if matches!(blow, Blow::PostgresRestart | Blow::PostgresCrash) {
            sleep(OUTAGE + lull * 3).await;
            self.postgres.start_again().await;
        }
        if self.bots.len() < 3 {
            self.bots.insert(victim, self.serve(victim).await);
        }
    }

    /// A replica that wakes soon learns from its next renewal that it has lost its runs, and that
    /// would hide a broken fence. So its runs are made to wait for the model, and it is paused while
    /// a renewal is on its way. That renewal stays stuck until it has woken and had the model's
    /// answers, which come at the moment at which the workers that took over get theirs.
    async fn pause_after_renewal(&self, victim: usize, assistant: &Assistant) {
        let model = assistant.stall();
        timeout(LEASE, until(|| assistant.stalled() >= RUNS_TO_STRAND)).await.ok();
        assistant.stall_no_others();

        let mut slow_database = self.world.database.postgres().await;
        let lock = "BEGIN; LOCK TABLE sessions IN EXCLUSIVE MODE";
        sqlx::raw_sql(lock).execute(&mut slow_database).await.unwrap();
        sleep(LEASE / 2).await;
        self.bots[victim].signal(Signal::SIGSTOP);
        let renewing = "SELECT pid FROM pg_stat_activity WHERE application_name = $1
            AND wait_event_type = 'Lock' AND query LIKE 'UPDATE sessions SET due_at%SKIP LOCKED)'";
        let renewing = sqlx::query_scalar(renewing).bind(name(victim));
        let backends: Vec<i32> = renewing.fetch_all(&mut slow_database).await.unwrap();
        let signal = |signal| backends.iter().for_each(|it| _ = kill(Pid::from_raw(*it), signal));
        signal(Signal::SIGSTOP);
        sqlx::raw_sql("ROLLBACK").execute(&mut slow_database).await.unwrap();
        sleep(PAST_THE_LEASE).await;
        self.bots[victim].signal(Signal::SIGCONT);
        model.release();
        sleep(LEASE / 2).await;
        signal(Signal::SIGCONT);
    }
}

fn name(replica: usize) -> String {
    format!("replica-{replica}")
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(Duration::from_millis(20)).await;
    }
}
