//! Tests approval requests that stay open: listing, withdrawal, late clicks, reminders and expiry.

use super::{LEAD_APPROVES, code_in, orders_bolts};
use crate::rig::{
    World, assert_has,
    model::answers,
    on_both_stores,
    platforms::{await_text, next_card, on_every_platform},
};

pub async fn days_pass(world: &World, days: u32) {
    let day = "UPDATE approvals SET created_at = created_at - 86400000, due_at = due_at - 86400000,
        expires_at = expires_at - 86400000 RETURNING id";
    for _ in 0..days {
        world.database.texts(day).await;
    }
}

on_every_platform! {
    async fn a_click_a_day_and_a_restart_later_lets_the_run_go_on(world, chat) {
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "order bolts").await;
        let card = next_card(chat, &spot).await;
        world.settled().await;
        bot.kill().await;

        days_pass(world, 1).await;
        let _bot = world.serve().await;
        assert_has!(chat.next_post(&chat.dm_of("mei")).await.text, "Still waiting", "Mei", "6 days");
        chat.click("mei", &card, "Approve").await;
        await_text(chat, &spot, "Ordered.").await;
        assert_eq!(world.shop.tools_called(), ["order_create"]);
    }

    async fn pending_lists_privately_what_each_person_has_to_do_with(world, chat) {
        let lead = chat.person("lead");
        world.configure(&format!(r#"policy = [{{ tool = "shop__*", action = "ask", approvers = ["{lead}"] }}]"#));
        world.model.script([orders_bolts(), answers("Taken back.")]);
        let _bot = world.serve().await;
        let dm = chat.dm("mei", "order bolts").await;
        let card = next_card(chat, &dm).await;
        let code = code_in(&card);
        next_card(chat, &chat.dm_of("lead")).await;
        let lists = async |who| chat.next_ephemeral_post(who, &chat.mention(who, "general", "!pending").await).await.text;

        assert_has!(lists("lead").await, "Mei", "bolts", &format!("!approve {code}"), "7 days");
        assert_has!(lists("mei").await, &format!("!withdraw {code}"));
        assert_has!(lists("omar").await, "No request");
        chat.dm("mei", &format!("!withdraw {code}")).await;
        await_text(chat, &dm, "Taken back.").await;
        chat.await_post(&dm, &card.id, &|post| post.buttons.is_empty() && post.text.contains("Withdrawn by")).await;
        assert_has!(lists("lead").await, "No request");
        assert_eq!(world.shop.calls(), []);
    }
}

on_both_stores! {
    async fn one_reminder_goes_to_those_who_have_not_voted_and_expiry_counts_as_a_no(world) {
        world.configure(r#"policy = [{ tool = "shop__*", action = "ask", approvers = ["slack:U0LEAD", "slack:U0CFO"], quorum = 2 }]"#);
        world.model.script([orders_bolts(), answers("It expired.")]);
        let _bots = (world.serve().await, world.serve().await);
        let [mei, lead, cfo] = ["U0MEI", "U0LEAD", "U0CFO"].map(|id| world.slack.user(id));
        mei.dms("order bolts").await.next_message().await;
        lead.clicks(&lead.dm().next_message().await, "Approve").await;
        let copy = cfo.dm().next_message().await;

        days_pass(world, 1).await;
        assert_has!(cfo.dm().next_message().await.text(), "Still waiting", "Place a purchase order");
        days_pass(world, 6).await;
        mei.dm().next_message_where(|message| message.text() == "It expired.").await;
        assert_has!(world.model.last_request().last_text(), "expired", "did not run");
        assert_has!(cfo.dm().edited(&copy, |card| card.buttons().is_empty()).await.text(), "Expired");
        world.settled().await;
        assert_eq!([lead.dm().messages().len(), cfo.dm().messages().len()], [1, 2]);
        cfo.clicks(&copy, "Approve").await;
        assert_has!(cfo.dm().next_message().await.text(), "has expired");
        assert_eq!(world.shop.calls(), []);
    }

    async fn a_click_that_beats_the_timer_is_still_too_late(world) {
        world.configure(LEAD_APPROVES);
        world.model.script([orders_bolts(), answers("It expired.")]);
        let _bot = world.serve().await;
        let thread = world.slack.user("U0MEI").mentions("C0BUYING", "order bolts").await;
        let card = thread.next_message().await;

        world.database.texts("UPDATE approvals SET expires_at = 1 RETURNING id").await;
        world.slack.user("U0LEAD").clicks(&card, "Approve").await;
        assert_eq!(thread.next_message().await.text(), "It expired.");
        assert_eq!(world.shop.calls(), []);
    }
}
