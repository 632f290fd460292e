//! Tests where an approval card goes, what it shows, and who may decide it.

use serde_json::json;

use super::{LEAD_APPROVES, code_in_message, orders_bolts};
use crate::rig::{
    World, assert_has,
    chat::Chat,
    model::{answers, calls},
    platforms::{PlatformKind, await_text, fake, next_card, on_every_platform},
};

on_every_platform! {
    async fn a_rule_sends_its_cards_to_the_approvals_room_and_every_copy_shows_the_outcome(world, chat) {
        let (lead, room) = (chat.person("lead"), chat.room("approvals"));
        world.configure(&format!(r#"policy = [{{ tool = "shop__*", action = "ask", approvers = ["{lead}"], approvals_room = "{room}" }}]"#));
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let approvals = chat.top_level_of("approvals");
        let _bot = world.serve().await;

        let dm = chat.dm("mei", "order bolts for the surprise party").await;
        let (own, copy) = (next_card(chat, &dm).await, next_card(chat, &approvals).await);
        assert_has!(own.text, "approvals room");
        chat.click("lead", &copy, "Approve").await;
        await_text(chat, &dm, "Ordered.").await;
        for (spot, card) in [(&dm, &own), (&approvals, &copy)] {
            chat.await_post(spot, &card.id, &|post| post.buttons.is_empty() && post.text.contains("Approved by")).await;
        }
        assert!(chat.posts(&approvals).iter().all(|post| !post.text.contains("party") && !post.text.contains("Ordered")));
    }

    async fn long_and_disguised_arguments_come_whole_before_the_card(world, chat, on) {
        let item = format!("{} ``` \u{202e}stlob END", "¤".repeat(18_000));
        world.model.script([calls("shop__order_create", json!({"item": item}))]);
        let _bot = world.serve().await;

        let dm = chat.dm("mei", "order").await;
        assert_has!(next_card(chat, &dm).await.text, "request.txt");
        let posts = chat.posts(&dm);
        let files = posts.iter().flat_map(|post| &post.files).map(|(_, bytes)| String::from_utf8(bytes.clone()).unwrap());
        let shown: String = if on == PlatformKind::DingTalk { posts.iter().map(|post| post.text.clone()).collect() } else { files.collect() };
        assert_eq!(shown.matches('¤').count(), 18_000);
        assert_has!(shown, "{202e}stlob END");
    }
}

#[tokio::test]
async fn long_arguments_that_cannot_go_as_a_file_still_come_before_the_card() {
    let world = World::new().await;
    world.model.script([calls("shop__order_create", json!({"item": "¤".repeat(5_000)}))]);
    let _bot = world.serve().await;

    world.slack.fail_next("files.getUploadURLExternal", 1, "file_uploads_disabled");
    let dm = world.slack.user("U0MEI").dms("order").await;
    assert_eq!(dm.next_message().await.text().matches('¤').count(), 5_000);
    assert_has!(dm.next_message().await.text(), "Asked by");
}

#[tokio::test]
async fn a_group_decides_across_three_platforms() {
    let world = World::new().await;
    let (discord, dingtalk) =
        (fake(PlatformKind::Discord).await, fake(PlatformKind::DingTalk).await);
    let (lead, cfo) = (discord.person("lead"), dingtalk.person("cfo"));
    world.add(discord.clone());
    world.add(dingtalk.clone());
    world.configure(&format!(
        r#"groups.finance = ["{lead}", "{cfo}"]
        policy = [{{ tool = "shop__*", action = "ask", approvers = ["group:finance"], quorum = 2 }}]"#
    ));
    world.model.script([orders_bolts(), answers("Ordered.")]);
    let _bot = world.serve().await;

    let thread = world.slack.user("U0MEI").mentions("C0BUYING", "order bolts").await;
    assert_has!(thread.next_message().await.text(), "Needs 2 approvals from: Lead");
    let mut copies = Vec::new();
    for (chat, who) in [(&*discord, "lead"), (&*dingtalk, "cfo")] {
        assert_eq!(world.shop.calls(), []);
        let card = next_card(chat, &chat.dm_of(who)).await;
        chat.click(who, &card, "Approve").await;
        copies.push((chat, chat.dm_of(who), card));
    }
    assert_eq!(thread.next_message().await.text(), "Ordered.");
    for (chat, dm, card) in copies {
        chat.await_post(&dm, &card.id, &|post| {
            post.buttons.is_empty() && post.text.contains("Approved by")
        })
        .await;
    }
}

#[tokio::test]
async fn a_rule_that_can_never_be_met_is_an_error_at_the_start() {
    let rules = [
        (r#"approvers = ["slack:U0LEAD", "discord:1"], quorum = 2"#, "no [discord] section"),
        (r#"approvers = ["slack:U0BARRED"]"#, "[access] shuts slack:U0BARRED out"),
        (
            r#"approvers = ["slack:U0LEAD"], person = "slack:U0LEAD""#,
            "their own click does not count",
        ),
        (r#"approvers = ["slack:U0LEAD"], approvals_room = "dingtalk:cid1""#, "not configured"),
        (
            r#"approvers = ["slack:U0LEAD"], approvals_room = "slack:C0SHUT""#,
            "would refuse every click",
        ),
        (r#"approvals_room = "slack:C0APPROVALS""#, "Name approvers"),
    ];
    let world = World::new().await;
    world.configure(
        r#"access = { deny_people = ["slack:U0BARRED"], deny_rooms = ["slack:C0SHUT"] }"#,
    );
    for (rule, cause) in rules {
        world.configure(&format!(r#"policy = [{{ tool = "shop__*", action = "ask", {rule} }}]"#));
        let started = world.run(&["serve"], "").await;
        assert!(!started.succeeded);
        assert_has!(started.stderr, "shop__*", cause);
    }
}

#[tokio::test]
async fn the_requester_is_told_when_the_only_approver_has_lost_access() {
    let world = World::new().await;
    world.configure(LEAD_APPROVES);
    world.slack.make_outsider("lead");
    world.model.script([orders_bolts(), answers("I cannot.")]);
    let _bot = world.serve().await;

    assert_has!(
        world.slack.user("U0MEI").dms("order bolts").await.next_message().await.text(),
        "cannot be approved"
    );
}

#[tokio::test]
async fn allowing_for_the_conversation_exists_only_where_a_rule_permits_and_ends_with_it() {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "shop__order_*", arguments.quantity.over = 100, action = "ask" },
        { tool = "shop__order_*", action = "ask", approvers = ["slack:U0LEAD"], allow_for_conversation = true }]"#);
    world.model.respond_with(|request| match request.last_text().rsplit_once("order ") {
        Some((_, count)) if count.parse::<u32>().is_ok() => {
            calls("shop__order_create", json!({"item": "bolts", "quantity": count}))
        }
        _ if request.last_text().ends_with("delete") => {
            calls("shop__order_delete", json!({"id": 1}))
        }
        _ => answers("Done."),
    });
    let _bot = world.serve().await;
    let (mei, lead) = (world.slack.user("U0MEI"), world.slack.user("U0LEAD"));
    let asks = async |text: &str| mei.dms(text).await.next_message().await;

    let card = asks("order 1").await;
    mei.clicks(&card, "Allow for this conversation").await;
    assert_has!(mei.dm().next_message().await.text(), "your own request");
    lead.clicks(&lead.dm().next_message().await, "Allow for this conversation").await;
    assert_eq!(mei.dm().next_message().await.text(), "Done.");
    assert_eq!(asks("order 2").await.text(), "Done.");

    assert_eq!(asks("order 200").await.buttons(), ["Approve", "Reject", "Edit", "Details"]);
    assert_has!(asks("delete").await.text(), "Asked by");
    assert_has!(mei.mentions("C0BUYING", "order 3").await.next_message().await.text(), "Asked by");
    asks("!new").await;
    assert_has!(asks("order 4").await.text(), "Asked by");
    assert_eq!(world.shop.calls().len(), 2);
}

#[tokio::test]
async fn a_rejection_typed_elsewhere_carries_its_reason_and_gets_a_receipt() {
    let world = World::new().await;
    world.configure(LEAD_APPROVES);
    world.model.script([orders_bolts(), answers("Rejected.")]);
    let _bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions("C0BUYING", "order bolts").await;
    let code = code_in_message(&thread.next_message().await);

    let spot =
        world.slack.mention("lead", "general", &format!("!reject {code} we have plenty")).await;
    assert_has!(world.slack.next_ephemeral_post("lead", &spot).await.text, "is recorded");
    thread.next_message().await;
    assert_has!(world.model.last_request().last_text(), "rejected", "we have plenty");
}

#[tokio::test]
async fn a_click_that_is_replayed_to_the_next_process_gets_no_refusal_there() {
    let (world, chat) = (World::new().await, fake(PlatformKind::Discord).await);
    world.unconfigure("slack");
    world.add(chat.clone());
    world.model.script([orders_bolts(), answers("Ordered."), answers("Welcome.")]);
    let bot = world.serve().await;

    let dm = chat.dm("mei", "order bolts").await;
    chat.click("mei", &next_card(&*chat, &dm).await, "Approve").await;
    await_text(&*chat, &dm, "Ordered.").await;
    world.settled().await;
    bot.kill().await;
    let rewind =
        "UPDATE socket_leases SET note = json_set(note, '$.session.sequence', 1) RETURNING note";
    assert_has!(world.database.texts(rewind).await[0], "resume_url");

    let _bot = world.serve().await;
    await_text(&*chat, &chat.dm("mei", "thanks").await, "Welcome.").await;
    world.settled().await;
    assert_eq!(
        world.database.texts("SELECT content FROM outbox WHERE content LIKE '%already%'").await,
        [""; 0]
    );
}
