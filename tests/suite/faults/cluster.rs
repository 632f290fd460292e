//! Starts the fault test's three replicas, and injects the planned faults. It signals the replicas,
//! and stops, restarts and writes to the test's own Postgres and Redis.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::time::{sleep, timeout};

use super::{
    assistant::Assistant,
    plan::{Plan, Round},
    users::UserGroup,
};
use crate::rig::{
    World,
    bot::{Bot, finish},
    postgres::Postgres,
    redis::Redis,
};

pub const LEASE: Duration = Duration::from_secs(3);
/// The time within which other replicas take over a frozen one's runs.
const TAKEOVER_TIME: Duration = LEASE.saturating_add(Duration::from_secs(2));
const OUTAGE: Duration = Duration::from_millis(1_500);
/// How long a platform fails one kind of call.
const PLATFORM_FAULT_TIME: Duration = Duration::from_secs(4);
const RUNS_TO_STALL: usize = 40;

/// A fault of a replica, Postgres or the model. Each round has exactly one.
#[derive(Clone, Copy, Debug)]
pub enum MajorFault {
    Kill,
    Sigterm,
    /// Freezes a replica at any moment, be it in a transaction or a send.
    Pause,
    /// Freezes a replica during a lease renewal, which is the worst moment for its runs.
    PauseAfterRenewal,
    PostgresRestart,
    PostgresCrash,
    DiskFull,
    ModelAway,
}

impl MajorFault {
    /// The faults of one cycle of rounds, which the plan shuffles.
    pub const CYCLE: [Self; 9] = [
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

/// A fault of a platform or Redis. One runs alongside each major fault.
#[derive(Clone, Copy, Debug)]
pub enum MinorFault {
    SocketDrop,
    RedisFlush,
    RedisStop,
    EditsFail,
    /// Fails history reads, and drops a socket so that there is history to read.
    HistoryFails,
}

impl MinorFault {
    pub const ALL: [Self; 5] =
        [Self::SocketDrop, Self::RedisFlush, Self::RedisStop, Self::EditsFail, Self::HistoryFails];
}

/// Three replicas with their Postgres and Redis.
pub struct Cluster<'a> {
    pub fault_counts: BTreeMap<String, usize>,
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
    /// Starts all three replicas at once, on an empty database.
    pub async fn start(
        world: &'a World,
        binary: &'a str,
        postgres: Postgres,
        redis: Redis,
    ) -> Self {
        let mut replicas = Replicas { world, binary, bots: Vec::new(), postgres };
        replicas.bots = join_all([0, 1, 2].map(|replica| replicas.serve(replica))).await;
        Self { fault_counts: BTreeMap::new(), erased: Vec::new(), replicas, redis }
    }

    /// Runs the plan's rounds. Each lets the users write more messages, and injects its two faults.
    pub async fn inject_faults(
        &mut self,
        plan: &Plan,
        user_groups: &[UserGroup<'_>],
        assistant: &Assistant,
    ) {
        for (nth, round) in plan.rounds.iter().enumerate() {
            until(|| user_groups.iter().all(UserGroup::has_finished_round)).await;
            if nth == plan.rounds.len() / 2 {
                let count = make_schedules_due(self.replicas.world).await;
                self.fault_counts.insert("SchedulesAtOnce".into(), count);
            }
            if nth == plan.rounds.len() * 2 / 3 {
                self.erase_leavers(user_groups).await;
            }
            user_groups.iter().for_each(UserGroup::begin_round);
            eprintln!(
                "{} {:?} for replica {}",
                jiff::Timestamp::now(),
                round.major_fault,
                round.target_replica
            );
            let minor_fault = async {
                sleep(round.delay / 2).await;
                match round.minor_fault {
                    MinorFault::SocketDrop => {
                        user_groups.iter().for_each(|it| it.chat.drop_a_socket())
                    }
                    MinorFault::EditsFail => {
                        user_groups.iter().for_each(|it| it.chat.set_edits_failing(true));
                        sleep(PLATFORM_FAULT_TIME).await;
                        user_groups.iter().for_each(|it| it.chat.set_edits_failing(false));
                    }
                    MinorFault::HistoryFails => {
                        user_groups.iter().for_each(|it| it.chat.fail_history_reads(true));
                        user_groups.iter().for_each(|it| it.chat.drop_a_socket());
                        sleep(PLATFORM_FAULT_TIME).await;
                        user_groups.iter().for_each(|it| it.chat.fail_history_reads(false));
                    }
                    MinorFault::RedisFlush => self.redis.command(&["FLUSHALL"]).await,
                    MinorFault::RedisStop => {
                        self.redis.stop().await;
                        sleep(OUTAGE).await;
                        self.redis.start_again().await;
                    }
                }
            };
            tokio::join!(
                self.replicas.inject_major_fault(round, assistant, plan.model_outage),
                minor_fault
            );
            assert!(!self.replicas.bots.iter_mut().any(Bot::has_exited), "a replica ended unasked");
            for kind in [format!("{:?}", round.major_fault), format!("{:?}", round.minor_fault)] {
                *self.fault_counts.entry(kind).or_default() += 1;
            }
        }
    }

    /// Runs `teamhand forget` on the leavers. It then drops the sockets, since catching up must not
    /// bring the erased messages back.
    async fn erase_leavers(&mut self, user_groups: &[UserGroup<'_>]) {
        let Replicas { world, binary, .. } = self.replicas;
        self.erased = user_groups.iter().flat_map(UserGroup::leavers_who_are_done).collect();
        for person in &self.erased {
            let erased = finish(world.program(binary, &["forget", person, "--yes"]), "").await;
            assert!(erased.succeeded, "{erased:#?}");
        }
        self.fault_counts.insert("Erasure".into(), self.erased.len());
        user_groups.iter().for_each(|it| it.chat.drop_a_socket());
    }
}

/// Makes every schedule due now, and returns how many there were.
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

    async fn inject_major_fault(
        &mut self,
        &Round { delay, major_fault, target_replica, .. }: &Round,
        assistant: &Assistant,
        model_outage: Duration,
    ) {
        if !matches!(major_fault, MajorFault::PauseAfterRenewal) {
            sleep(delay).await;
        }
        match major_fault {
            MajorFault::Kill => self.bots.remove(target_replica).kill().await,
            MajorFault::Sigterm => {
                let bot = self.bots.remove(target_replica);
                bot.signal(Signal::SIGTERM);
                assert!(bot.exits().await, "a replica that was asked to stop ended with an error");
            }
            MajorFault::Pause => {
                self.bots[target_replica].signal(Signal::SIGSTOP);
                // One that is paused in a transaction keeps its rows until Postgres ends that.
                sleep(TAKEOVER_TIME + delay).await;
                self.bots[target_replica].signal(Signal::SIGCONT);
            }
            MajorFault::PauseAfterRenewal => {
                self.pause_after_renewal(target_replica, assistant).await
            }
            MajorFault::PostgresRestart => self.postgres.stop().await,
            MajorFault::PostgresCrash => self.postgres.crash().await,
            MajorFault::DiskFull => {
                self.world.database.fill_disk(&[]).await;
                sleep(TAKEOVER_TIME + delay).await;
                self.world.database.free_disk(&[]).await;
            }
            MajorFault::ModelAway => {
                assistant.start_outage(model_outage);
                sleep(model_outage).await;
            }
        }
        if matches!(major_fault, MajorFault::PostgresRestart | MajorFault::PostgresCrash) {
            sleep(OUTAGE + delay * 3).await;
            self.postgres.start_again().await;
        }
        if self.bots.len() < 3 {
            self.bots.insert(target_replica, self.serve(target_replica).await);
        }
    }

    /// Freezes a replica so that it wakes without knowing that it has lost its leases.
    ///
    /// A replica that wakes soon learns from its next renewal that it has lost its runs, and that
    /// would hide a broken fence. So its runs are made to wait for the model, and it is paused
    /// while a renewal is on its way. That renewal stays stuck until it has woken and had the
    /// model's answers, which come at the moment at which the workers that took over get theirs.
    async fn pause_after_renewal(&self, target_replica: usize, assistant: &Assistant) {
        let model = assistant.stall();
        timeout(LEASE, until(|| assistant.stalled() >= RUNS_TO_STALL)).await.ok();
        assistant.stall_no_others();

        let mut slow_database = self.world.database.postgres().await;
        let lock = "BEGIN; LOCK TABLE sessions IN EXCLUSIVE MODE";
        sqlx::raw_sql(lock).execute(&mut slow_database).await.unwrap();
        sleep(LEASE / 2).await;
        self.bots[target_replica].signal(Signal::SIGSTOP);
        let renewing = "SELECT pid FROM pg_stat_activity WHERE application_name = $1
            AND wait_event_type = 'Lock' AND query LIKE 'UPDATE sessions SET due_at%SKIP LOCKED)'";
        let renewing = sqlx::query_scalar(renewing).bind(name(target_replica));
        let backends: Vec<i32> = renewing.fetch_all(&mut slow_database).await.unwrap();
        let signal = |signal| backends.iter().for_each(|it| _ = kill(Pid::from_raw(*it), signal));
        signal(Signal::SIGSTOP);
        sqlx::raw_sql("ROLLBACK").execute(&mut slow_database).await.unwrap();
        sleep(TAKEOVER_TIME).await;
        self.bots[target_replica].signal(Signal::SIGCONT);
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
