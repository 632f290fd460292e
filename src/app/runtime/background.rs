//! Runs the periodic jobs: approval reminders and expiry, notices of refused messages, deletion of
//! old data, the check of who has left, export of traces, and every feature's own jobs. Any replica may run each.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use teamhand_protocol::Route;
use tokio::time::sleep;

use super::{generation::Generation, reload::Current};
use crate::{
    app::{gateway::report_refusals, telemetry::Tracer},
    engine::{
        agent::Agent,
        approvals,
        deactivation::Deactivation,
        jobs::{JobContext, POLL_INTERVAL, every},
        retention::apply_retention,
    },
    store::shared_rates,
};

const PRUNE_INTERVAL: Duration = Duration::from_secs(3_600);
const DIRECTORY_INTERVAL: Duration = Duration::from_secs(3_600);

/// Runs the jobs forever. A reload starts them afresh, which is as safe for each as a crash is.
pub async fn run_jobs(current: &Current, routes: &[Route], tracer: Option<&Tracer>) {
    // Waits first, so that the turn that the process was started for is not held up.
    sleep(POLL_INTERVAL).await;
    let mut generations = current.generation.subscribe();
    loop {
        let generation = generations.borrow_and_update().clone();
        tokio::select! {
            () = run_jobs_of(&generation, routes, tracer) => {}
            _ = generations.changed() => {}
        }
    }
}

async fn run_jobs_of(
    Generation { agent, configured, .. }: &Generation,
    routes: &[Route],
    tracer: Option<&Tracer>,
) {
    // This store has the longer timeout that large deletions need.
    let (slow_store, retention) = (&configured.store, &configured.settings.config.retention);
    let Agent { models, providers, hooks, features, committer, .. } = agent;
    let (store, budgets) = (agent.store(), &*committer.budgets);
    let context = JobContext {
        store,
        routes,
        platforms: agent.platforms(),
        models,
        providers,
        budgets,
        hooks,
    };
    let once = |done: anyhow::Result<()>| done.map(|()| false);
    let (directories, admins) = (agent.platforms().directories(), &agent.room_rules.admins);
    let deactivation = Deactivation { store, features, access: &agent.access, directories };
    let mut jobs = vec![
        every(DIRECTORY_INTERVAL, "check who has left", async || {
            once(deactivation.check_everybody().await)
        }),
        every(DIRECTORY_INTERVAL, "list the admins", async || {
            budgets.warn(directories.to_notify(admins).await);
            Ok(false)
        }),
        every(POLL_INTERVAL, "remind people of requests", async || {
            once(approvals::remind_and_expire(store).await)
        }),
        every(POLL_INTERVAL, "report refused messages", async || {
            once(report_refusals(store).await)
        }),
        every(PRUNE_INTERVAL, "prune rate limits", async || {
            once(shared_rates::prune_buckets(store).await)
        }),
        every(PRUNE_INTERVAL, "apply [retention]", async || {
            once(apply_retention(slow_store, features, budgets, retention).await)
        }),
    ];
    jobs.extend(features.iter().flat_map(|feature| feature.jobs(&context)));
    jobs.extend(
        tracer.map(|it| every(POLL_INTERVAL, "send traces", async || it.send_batch(store).await)),
    );
    // Unlike a join, this polls only the job that is due.
    FuturesUnordered::from_iter(jobs).count().await;
}
