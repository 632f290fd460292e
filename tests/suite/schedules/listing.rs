//! Tests who can list and cancel a schedule.

use serde_json::{Value, json};

use super::{ids, mei_sets, reminder};
use crate::rig::{
    World, assert_has,
    chat::{Chat, Spot},
    model::{answers, calls},
    on_both_stores,
    platforms::{await_text, next_card, on_every_platform},
};

on_every_platform! {
    async fn the_list_goes_to_its_owner_alone_and_its_buttons_cancel(world, chat) {
        let _bot = world.serve().await;
        let dm = mei_sets(world, chat, None, reminder("See the doctor")).await;
        mei_sets(world, chat, Some("ops"), reminder("Check the deploy")).await;
        let [doctor, deploy] = <[String; 2]>::try_from(ids(world).await).unwrap();

        let for_codes = chat.mention("mei", "ops", "!schedules codes").await;
        assert_has!(chat.next_ephemeral_post("mei", &for_codes).await.text, &doctor, &deploy, "See the doctor");
        let asked = chat.mention("mei", "general", "!schedules").await;
        let list = next_card(chat, &dm).await;
        assert_has!(list.text, "See the doctor", "Check the deploy");
        world.settled().await;
        assert_eq!([chat.posts(&asked), chat.posts(&chat.top_level_of("general"))], [[], []]);

        let his = chat.dm("omar", &format!("!schedules cancel {doctor}")).await;
        await_text(chat, &his, "no such schedule").await;
        chat.click_in_row("mei", &list, 2, "Cancel").await;
        let list = chat.await_post(&dm, &list.id, &|post| !post.text.contains("Check the deploy")).await;
        assert_has!(list.text, "See the doctor");
        assert_eq!(ids(world).await, [doctor.as_str()]);

        chat.dm("mei", &format!("!schedules cancel {doctor}")).await;
        chat.dm("mei", "!schedules").await;
        await_text(chat, &dm, "no schedules").await;
    }
}

/// What the tool returns for a call that the model makes in answer to the message.
async fn result(world: &World, arguments: Value, message: impl Future<Output = Spot>) -> String {
    world.model.script([calls("schedule", arguments), answers("There.")]);
    await_text(&world.slack, &message.await, "There.").await;
    world.model.last_request().last_text().to_owned()
}

on_both_stores! {
    async fn the_tool_reaches_only_what_the_audience_may_see(world) {
        let (_bot, chat) = (world.serve().await, &world.slack);
        mei_sets(world, chat, None, reminder("See the doctor")).await;
        mei_sets(world, chat, Some("ops"), reminder("Check the deploy")).await;
        let list = || json!({"action": "list"});
        let shows = |list: String| ["doctor", "deploy"].map(|task| list.contains(task));

        assert_eq!(shows(result(world, list(), chat.dm("mei", "?")).await), [true, true]);
        assert_eq!(shows(result(world, list(), chat.mention("mei", "ops", "?")).await), [false, true]);
        assert_eq!(shows(result(world, list(), chat.mention("mei", "general", "?")).await), [false, false]);
        assert_eq!(shows(result(world, list(), chat.mention("omar", "ops", "?")).await), [false, false]);

        let before = ids(world).await;
        let cancel = || json!({"action": "cancel", "id": before[0]});
        assert_has!(result(world, cancel(), chat.dm("omar", "?")).await, "No schedule here");
        assert_has!(result(world, cancel(), chat.mention("mei", "ops", "?")).await, "No schedule here");
        assert_has!(result(world, cancel(), chat.dm("mei", "?")).await, "Cancelled");
        assert_eq!(ids(world).await, before[1..]);
    }
}

#[tokio::test]
async fn the_slash_command_lists_many_on_several_cards() {
    let world = &World::new().await;
    let (_bot, chat) = (world.serve().await, &world.slack);
    let nine = (1..9).fold(calls("schedule", reminder("task 0")), |step, number| {
        step.and_calls("schedule", reminder(&format!("task {number}")))
    });
    world.model.script([nine, answers("All set.")]);
    let dm = chat.dm("mei", "nine things").await;
    await_text(chat, &dm, "All set.").await;

    chat.user("U0MEI").commands("C0GENERAL", "schedules").await;
    let cards = [next_card(chat, &dm).await, next_card(chat, &dm).await];
    assert_eq!(cards.map(|card| card.buttons.len()), [8, 1]);
}
