//! Tests the one card that the calls of a step share.

use std::ops::RangeInclusive;

use serde_json::json;

use super::{code_in, orders_bolts};
use crate::{
    console::Tab,
    rig::{
        World, assert_has,
        chat::{Chat, Post, Spot},
        model::{Step, answers, calls, empty},
        on_both_stores,
        platforms::{await_text, next_card, on_every_platform},
    },
};

pub fn deletes_orders(ids: RangeInclusive<u64>) -> Step {
    ids.fold(empty(), |step, id| step.and_calls("shop__order_delete", json!({"id": id})))
}

pub fn deleted(world: &World) -> Vec<u64> {
    let calls = world.shop.calls().into_iter().filter(|(tool, _)| tool == "order_delete");
    calls.map(|(_, arguments)| arguments["id"].as_u64().unwrap()).collect()
}

fn rule(chat: &dyn Chat, approvers: &[&str], more: &str) -> String {
    let approvers = Vec::from_iter(approvers.iter().map(|name| chat.person(name)));
    format!(
        r#"policy = [{{ tool = "shop__order_delete", action = "ask", approvers = {approvers:?}, {more} }}]"#
    )
}

async fn closed(chat: &dyn Chat, spot: &Spot, card: &Post) -> Post {
    chat.await_post(spot, &card.id, &|post| post.buttons.is_empty()).await
}

on_every_platform! {
    async fn twenty_calls_take_one_click_and_one_further_model_call(world, chat) {
        world.model.script([deletes_orders(101..=120), answers("All gone.")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "delete the stale orders").await;
        let card = next_card(chat, &spot).await;
        assert_eq!(card.buttons, ["Approve all", "Reject all", "Choose", "Details"]);
        assert_has!(card.text, "Delete an order (20 times)", "101", "120");

        chat.click("mei", &card, "Approve all").await;
        await_text(chat, &spot, "All gone.").await;
        assert_eq!(deleted(world), Vec::from_iter(101..=120));
        assert_eq!((world.model.requests().len(), world.model.last_request().results().len()), (2, 20));
        assert_has!(closed(chat, &spot, &card).await.text, "Approved by");
        assert_eq!(chat.posts(&spot).len(), 2);
        let audited = world.database.texts("SELECT DISTINCT approval FROM audit WHERE act = 'approve'").await;
        assert_eq!(audited.len(), 20);
    }

    async fn a_quorum_takes_one_click_from_each_approver(world, chat) {
        world.configure(&rule(chat, &["lead", "cfo"], "quorum = 2"));
        world.model.script([deletes_orders(1..=20), answers("All gone.")]);
        let _bot = world.serve().await;
        let dm = chat.dm("mei", "delete the stale orders").await;
        let (own, lead_copy) = (next_card(chat, &dm).await, next_card(chat, &chat.dm_of("lead")).await);

        // Choosing some must not let the asker withdraw the others.
        chat.click("mei", &own, "Choose").await;
        await_text(chat, &dm, "your own request").await;
        chat.click("lead", &lead_copy, "Approve all").await;
        chat.click("lead", &lead_copy, "Approve all").await;
        await_text(chat, &chat.dm_of("lead"), "already counted").await;
        world.settled().await;
        assert_eq!(world.shop.calls(), []);

        chat.click("cfo", &next_card(chat, &chat.dm_of("cfo")).await, "Approve all").await;
        await_text(chat, &dm, "All gone.").await;
        assert_eq!(deleted(world), Vec::from_iter(1..=20));
        assert_eq!(world.model.requests().len(), 2);
    }

    async fn choose_approves_some_and_rejects_the_rest(world, chat, platform) {
        world.model.script([deletes_orders(101..=105), answers("Three gone.")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "delete the stale orders").await;
        let card = next_card(chat, &spot).await;
        chat.click("mei", &card, "Choose").await;
        if platform == PlatformKind::DingTalk {
            await_text(chat, &spot, "numbers to approve").await;
            chat.mention_in("mei", &spot, "1-2，5").await;
        } else {
            let chosen = "1. ID: 101\n2. ID: 102\n5. ID: 105";
            chat.fill_form("mei", &[("Approve these, and reject the rest", chosen)]).await;
        }
        await_text(chat, &spot, "Three gone.").await;
        assert_eq!(deleted(world), [101, 102, 105]);
        let request = world.model.last_request();
        let rejected = Vec::from_iter(request.results().iter().map(|it| it.contains("rejected")));
        assert_eq!(rejected, [false, false, true, true, false]);
        assert_has!(closed(chat, &spot, &card).await.text, "1, 2, 5 · Approved by", "3, 4 · Rejected by");
    }

    async fn the_largest_batch_with_long_values_has_all_of_them_in_its_file(world, chat) {
        let order = |step: Step, number| step.and_calls("shop__order_create", json!({"item": format!("{} end {number}", "螺栓".repeat(100))}));
        world.model.script([(1..=64).fold(empty(), order), answers("None ordered.")]);
        let _bot = world.serve().await;
        let dm = chat.dm("mei", "order them").await;
        let card = next_card(chat, &dm).await;
        // On DingTalk the file comes as messages.
        let text_of = |post: Post| post.files.first().map_or(post.text, |(_, bytes)| String::from_utf8_lossy(bytes).into());
        let shown = String::from_iter(chat.posts(&dm).into_iter().map(text_of));
        assert!((1..=64).all(|number| shown.contains(&format!("{} end {number}", "螺栓".repeat(100)))), "{shown}");
        chat.click("mei", &card, "Reject all").await;
        await_text(chat, &dm, "None ordered.").await;
        assert!(chat.posts(&dm).iter().any(|post| post.text.contains("Not everything fits")));
        assert_eq!(world.shop.calls(), []);
    }
}

on_both_stores! {
    async fn the_console_decides_a_batch_in_one_click_for_each_approver(world) {
        world.configure(&rule(&world.slack, &["lead", "mei"], "quorum = 2, self_approval = true"));
        world.model.script([deletes_orders(1..=20), answers("All gone.")]);
        let bot = world.serve().await;
        let (mei, lead) = (Tab::of(world, &bot, "slack:U0MEI").await, Tab::of(world, &bot, "slack:U0LEAD").await);
        mei.say(world, "delete the stale orders").await;
        mei.press(&mei.get("chat").await.button("Approve all")).await;
        let page = lead.get("approvals").await;
        assert_eq!(page.all("(>Approve all<)").len(), 1);
        lead.press(&page.button("Approve all")).await;
        world.settled().await;
        assert_has!(mei.get("chat").await.body, "All gone.");
        assert_eq!((deleted(world), world.model.requests().len()), (Vec::from_iter(1..=20), 2));
    }

    async fn calls_with_other_approvers_get_another_card_and_a_repeated_call_runs_once(world) {
        let chat = &world.slack;
        world.configure(&rule(chat, &["lead"], "quorum = 1"));
        let step = deletes_orders(1..=2).and_calls("shop__order_delete", json!({"id": 1}));
        world.model.script([step.and_calls("shop__order_create", json!({"item": "bolts"})), answers("Done.")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "tidy up").await;
        let (batch, single) = (next_card(chat, &spot).await, next_card(chat, &spot).await);
        assert_has!(batch.text, "(2 times)", "Lead");
        assert_has!(single.text, "bolts", "only after an earlier request");
        assert_eq!(single.buttons, ["Approve", "Reject", "Edit", "Details"]);

        chat.click("mei", &single, "Approve").await;
        world.settled().await;
        assert_eq!(world.shop.calls(), []);
        chat.click("lead", &batch, "Approve all").await;
        await_text(chat, &spot, "Done.").await;
        assert_eq!(world.shop.tools_called(), ["order_delete", "order_delete", "order_create"]);
    }

    async fn rows_that_are_decided_one_by_one_after_another_message_resume_the_model_once(world) {
        let chat = &world.slack;
        world.model.script([deletes_orders(1..=3), answers("Sunny."), answers("Two gone.")]);
        let _bot = world.serve().await;
        let dm = chat.dm("mei", "delete the stale orders").await;
        let code = code_in(&next_card(chat, &dm).await);
        chat.dm("mei", "how is the weather?").await;
        await_text(chat, &dm, "Sunny.").await;

        for (command, refusal) in [("all but 2", "only the numbers"), ("2-4", "from 1 to 3")] {
            chat.dm("mei", &format!("!approve {code} {command}")).await;
            await_text(chat, &dm, refusal).await;
        }
        for command in [format!("!approve {code}-1"), format!("!reject {code} 2"), format!("!edit {code}-3 id 33")] {
            chat.dm("mei", &command).await;
            world.settled().await;
        }
        assert_eq!((deleted(world), world.model.requests().len()), (vec![1], 2));
        chat.click("mei", &next_card(chat, &dm).await, "Approve").await;
        await_text(chat, &dm, "Two gone.").await;
        assert_eq!((deleted(world), world.model.requests().len()), (vec![1, 33], 3));
    }

    async fn allow_for_this_conversation_settles_the_open_requests_that_it_covers(world) {
        let chat = &world.slack;
        world.configure(&rule(chat, &["lead"], "allow_for_conversation = true"));
        world.model.respond_with(|request| match request.last_text().lines().last().unwrap() {
            "first" => deletes_orders(1..=2),
            "second" => orders_bolts(),
            "third" => calls("shop__order_delete", json!({"id": 3})),
            _ => answers("Done."),
        });
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "first").await;
        let batch = next_card(chat, &spot).await;
        chat.mention_in("mei", &spot, "second").await;
        let other_tool = next_card(chat, &spot).await;
        chat.mention_in("mei", &spot, "third").await;

        chat.click("lead", &next_card(chat, &spot).await, "Allow for this conversation").await;
        assert_has!(closed(chat, &spot, &batch).await.text, "Approved by Lead");
        world.settled().await;
        assert_eq!(deleted(world), [3, 1, 2]);
        assert_eq!(world.shop.call_count(), 3);
        assert!(chat.posts(&spot).contains(&other_tool));
    }

    async fn stop_withdraws_a_whole_batch_and_a_later_click_runs_nothing(world) {
        let chat = &world.slack;
        world.model.script([deletes_orders(1..=20)]);
        let _bot = world.serve().await;
        let dm = chat.dm("mei", "delete the stale orders").await;
        let card = next_card(chat, &dm).await;
        chat.dm("mei", "!stop").await;
        assert_has!(closed(chat, &dm, &card).await.text, "Withdrawn.");
        chat.click("mei", &card, "Approve all").await;
        await_text(chat, &dm, "already closed").await;
        assert_eq!(world.shop.calls(), []);
    }
}
