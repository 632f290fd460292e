//! Tests the Slack status line and reaction that show that the bot is working.

use teamhand_protocol::{Adapter, Progress, ProgressTarget, RoomKind};

use super::harness::{CHANNEL, detached, id, person, place};
use crate::rig::World;
use crate::rig::model::{Gate, answers};
use crate::rig::slack::{FakeSlack, Thread};

fn progress_target(thread: &Thread, kind: RoomKind, user: &str) -> ProgressTarget {
    ProgressTarget {
        place: place(thread, kind),
        person: person(user),
        message: Some(id(thread)),
        status: "is working…".into(),
    }
}

#[tokio::test]
async fn a_thread_shows_a_status_and_a_dm_a_reaction_while_the_model_works() {
    let (world, gate) = (World::new().await, Gate::new());
    world.model.script([answers("Done.").held(&gate), answers("Done.").held(&gate)]);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    let (thread, dm) = (mei.mentions(CHANNEL, "think").await, mei.dms("think").await);
    thread.shows_status(true).await;
    dm.shows_reaction(true).await;

    gate.release();
    thread.shows_status(false).await;
    dm.shows_reaction(false).await;
    assert_eq!(dm.next_message().await.text(), "Done.");
    let statuses = world.slack.calls_to("assistant.threads.setStatus");
    assert!(statuses.iter().all(|call| call.args["channel_id"] == CHANNEL));
}

#[tokio::test]
async fn a_reaction_that_a_crash_left_is_removed_however_soon_the_next_worker_is_done() {
    let (world, gate) = (World::new().await, Gate::new());
    world.model.script([answers("Never sent.").held(&gate), answers("Done.")]);
    let bot = world.serve().await;
    let dm = world.slack.user("U0MEI").dms("think").await;
    dm.shows_reaction(true).await;
    world.model.wait_for_requests(1).await;
    bot.kill().await;

    let _bot = world.serve().await;
    assert_eq!(dm.next_message().await.text(), "Done.");
    dm.shows_reaction(false).await;
}

#[tokio::test]
async fn instant_work_costs_no_call_and_a_reaction_follows_the_latest_message() {
    let slack = FakeSlack::start().await;
    let (adapter, mei) = (detached(&slack), slack.user("U0MEI"));
    let quick = progress_target(
        &mei.mentions(CHANNEL, "quick").without_waiting(),
        RoomKind::Group,
        "U0MEI",
    );
    adapter.show_progress(&quick, Progress::Working);
    adapter.show_progress(&quick, Progress::Idle);

    let [first, second] = ["one", "two"].map(|text| mei.dms(text).without_waiting());
    adapter.show_progress(&progress_target(&first, RoomKind::Direct, "U0MEI"), Progress::Working);
    first.shows_reaction(true).await;
    adapter.show_progress(&progress_target(&second, RoomKind::Direct, "U0MEI"), Progress::Working);
    second.shows_reaction(true).await;
    let methods: Vec<_> = slack.calls().into_iter().map(|call| call.method).collect();
    assert_eq!(methods, ["reactions.add", "reactions.remove", "reactions.add"]);
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_status_stays_until_everybody_in_the_thread_is_served() {
    let slack = FakeSlack::start().await;
    let (adapter, thread) =
        (detached(&slack), slack.user("U0MEI").says(CHANNEL, "hi").without_waiting());
    let [mei, omar] =
        ["U0MEI", "U0OMAR"].map(|user| progress_target(&thread, RoomKind::Group, user));
    adapter.show_progress(&mei, Progress::Working);
    thread.shows_status(true).await;
    adapter.show_progress(&omar, Progress::Working);
    adapter.show_progress(&mei, Progress::Idle);
    slack.called("assistant.threads.setStatus", 2).await;
    assert_ne!(slack.calls()[1].args["status"], "");

    adapter.show_progress(&omar, Progress::Idle);
    thread.shows_status(false).await;
    slack.assert_no_violations();
}
