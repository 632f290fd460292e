//! Three replicas serve a crowd on all three platforms while everything around them fails. The seed
//! fixes what is written and which faults come in which order, but not how they interleave.

mod assistant;
mod checker;
mod crowd;
mod havoc;
mod plan;
mod posts;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use self::{
    assistant::Assistant,
    checker::Verdict,
    crowd::Crowd,
    havoc::{Cluster, LEASE, make_schedules_due},
    plan::{Plan, REFUSING_ROOMS},
};
use crate::rig::{
    PATIENCE, World, busy::Busy, dingtalk::FakeDingTalk, discord::FakeDiscord, platforms::On,
    postgres::Postgres, redis::Redis, required_variable,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn whatever_fails_each_accepted_message_is_answered_once_and_nothing_is_done_twice() {
    withstands(Plan::new(0, 400, 1, Duration::from_secs(3)), &crate::rig::binary()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "run by scripts/check-faults"]
async fn long_form() {
    let number = |name| required_variable(name).parse::<usize>().unwrap();
    let (seed, messages) = (number("TEAMHAND_FAULT_SEED"), number("TEAMHAND_FAULT_MESSAGES"));
    let plan = Plan::new(seed as u64, messages, messages.div_ceil(2_500), Duration::from_secs(60));
    withstands(plan, &required_variable("TEAMHAND_BIN")).await;
}

async fn withstands(plan: Plan, binary: &str) {
    let started = Instant::now();
    let (postgres, redis) = (Postgres::start().await, Redis::start().await);
    let world = &World::on_own(&postgres).await;
    world.configure(&redis.setting());
    world.configure(&format!(
        r#"
        store.lease_seconds = {}
        limits.messages_per_minute = 100000
        memory.extract = false
        policy = [{{ tool = "shop__parcel_send", action = "allow" }}]
        "#,
        LEASE.as_secs()
    ));
    let chats: [(On, Arc<dyn Busy>); 3] = [
        (On::Slack, Arc::new(world.slack.clone())),
        (On::Discord, Arc::new(FakeDiscord::start().await)),
        (On::DingTalk, Arc::new(FakeDingTalk::start().await)),
    ];
    for (on, chat) in &chats {
        if *on != On::Slack {
            world.add(chat.clone());
        }
        chat.become_unreliable(plan.seed * 4 + *on as u64);
        for (room, refused) in REFUSING_ROOMS {
            chat.set_refused_posts(room, Some(refused));
        }
    }
    let assistant = Assistant::install(world, plan.seed * 4 + 3);
    let crowds = chats.map(|(on, chat)| Crowd::new(on, chat, &plan, (&world.shop, &assistant)));
    let mut cluster = Cluster::start(world, binary, postgres, redis).await;

    let playing = async {
        let talking = join_all(crowds.iter().map(Crowd::talk));
        tokio::join!(talking, cluster.suffer(&plan, &crowds, &assistant));
        until_answered(world, &crowds).await;
        // This only says when to look. A copy that was still on its way would be missed otherwise.
        timeout(PATIENCE - Duration::from_secs(1), world.settled()).await.is_ok()
    };
    let came_to_rest = tokio::select! {
        came_to_rest = playing => came_to_rest,
        _ = join_all(crowds.iter().map(Crowd::read_and_click)) => unreachable!(),
    };

    let mut verdict = checker::check(&plan, &crowds, &world.model, &world.shop);
    if !came_to_rest {
        verdict.find("never at rest", "work or mail was still due at the end".into());
    }
    if cluster.erased.is_empty() {
        verdict.find("nobody was erased", "no leaver had all their answers".into());
    }
    for person in &cluster.erased {
        for table in world.database.tables_holding(person).await {
            verdict.find("erased, and stored again", format!("{person} in {table}"));
        }
    }
    let mut faults = cluster.suffered.clone();
    let mishaps = crowds.iter().map(|crowd| ("Platform", crowd.chat.mishaps()));
    for (whose, mishaps) in mishaps.chain([("Model", assistant.mishaps())]) {
        for (mishap, count) in mishaps {
            *faults.entry(format!("{whose}{mishap:?}")).or_default() += count;
        }
    }
    faults.insert("Redelivery".into(), plan.messages.iter().filter(|it| it.comes_twice).count());
    report(&plan, started.elapsed(), &faults, &verdict);
    assert!(verdict.findings.is_empty(), "the checker's findings are in the output");
}

/// Waits for as long as answers keep coming.
async fn until_answered(world: &World, crowds: &[Crowd<'_>]) {
    let (mut fewest, mut since) = (usize::MAX, Instant::now());
    while fewest > 0 && since.elapsed() < PATIENCE {
        // Some may have been made after the burst.
        make_schedules_due(world).await;
        let owed = crowds.iter().map(Crowd::owed).sum();
        if owed < fewest {
            (fewest, since) = (owed, Instant::now());
        }
        sleep(Duration::from_millis(200)).await;
    }
}

fn report(plan: &Plan, took: Duration, faults: &BTreeMap<String, usize>, verdict: &Verdict) {
    let faults: Vec<_> = faults.iter().map(|(kind, count)| format!("{kind} {count}")).collect();
    let findings: usize = verdict.findings.values().map(Vec::len).sum();
    let (seed, seconds, faults) = (plan.seed, took.as_secs(), faults.join(", "));
    println!(
        "seed {seed}: {findings} findings in {seconds} s; {}; faults: {faults}",
        verdict.tally
    );
    for (kind, cases) in &verdict.findings {
        let first = cases[..cases.len().min(4)].join(" | ").replace('\n', " ");
        println!("seed {seed}: FOUND {kind} ({}): {first}", cases.len());
    }
}
