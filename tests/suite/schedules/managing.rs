//! Tests what a room's owners and the operator can do with other people's schedules and watches.

use serde_json::json;

use super::{ALLOW_ALL, await_runs_finished, ids, make_due, mei_sets, recurring};
use crate::{
    rig::{
        World, assert_has,
        chat::Chat,
        model::answers,
        platforms::{await_text, next_card, on_every_platform},
    },
    unasked::{mei_watches, on_alerts},
};

on_every_platform! {
    async fn a_rooms_owner_lists_pauses_and_takes_over_but_reaches_no_dm(world, chat) {
        world.configure(ALLOW_ALL);
        world.configure(&format!("rooms.default.owners = [{:?}]", chat.person("lena")));
        let _bot = world.serve().await;
        let mei = mei_sets(world, chat, None, recurring("Look for a new job")).await;
        mei_sets(world, chat, Some("ops"), recurring("Check the queue")).await;
        let [private, public] = &ids(world).await[..] else { panic!() };
        for (who, id) in [("omar", public), ("lena", private)] {
            await_text(chat, &chat.dm(who, &format!("!schedules cancel {id}")).await, "no such schedule").await;
        }

        chat.mention("lena", "ops", "!schedules").await;
        let list = next_card(chat, &chat.dm_of("lena")).await;
        assert_has!(list.text, "Check the queue", "#ops", "Mei");
        assert!(!list.text.contains("new job"));
        chat.click_in_row("lena", &list, 1, "Pause").await;
        await_text(chat, &mei, "paused your schedule").await;
        await_text(chat, &chat.dm("lena", &format!("!schedules take {public}")).await, "Check the queue").await;
        await_text(chat, &chat.dm("lena", &format!("!schedules resume {public}")).await, "is on").await;
        await_text(chat, &chat.dm("mei", &format!("!schedules cancel {private}")).await, "Cancelled").await;

        world.model.script([answers("The queue is empty.")]);
        make_due(world).await;
        await_runs_finished(world).await;
        assert!(world.model.last_request().contains(&format!("({})", chat.person("lena"))));
        assert_has!(world.run(&["audit"], "").await.stdout, "schedule_paused", "schedule_taken_over");
    }
}

#[tokio::test]
async fn the_operator_pauses_resumes_and_hands_over_a_watch() {
    let world = World::new().await;
    let (_bot, chat) = (world.serve().await, &world.slack);
    mei_watches(&world, chat, on_alerts()).await;
    let id = &ids(&world).await[0];
    for (command, listed) in [
        (json!(["pause", id]), "paused · when a bot posts a message · slack:C0OPS · slack:U0MEI"),
        (json!(["resume", id]), "watching"),
        (json!(["transfer", id, "slack:U0LENA"]), "slack:U0LENA"),
    ] {
        let words = command.as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        assert!(
            world.run(&Vec::from_iter(["schedules"].into_iter().chain(words)), "").await.succeeded
        );
        assert_has!(world.run(&["schedules", "list"], "").await.stdout, listed);
    }
    await_text(chat, &chat.dm_of("mei"), "The operator changed the owner of your watch").await;
    assert_has!(
        world.run(&["schedules", "transfer", id, "discord:1"], "").await.stderr,
        "on that channel's platform"
    );
}
