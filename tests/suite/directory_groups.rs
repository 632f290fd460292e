//! Tests the platforms' own groups as approvers, askers, readers, owners and admins, and what
//! somebody loses who leaves the organisation.

use serde_json::json;

use crate::{
    approvals::orders_bolts,
    console::Tab,
    rig::{
        World, assert_has,
        chat::{Chat, Spot},
        model::{answers, calls},
        office::{Browser, Office, ProtocolVersion, link_in},
        platforms::{await_text, next_card, next_where, on_every_platform},
    },
    schedules::{ALLOW_ALL, ids, mei_sets, recurring},
};

on_every_platform! {
    async fn a_groups_members_of_the_moment_approve_but_not_their_own_request(world, chat) {
        let finance = chat.set_group("finance", &["ana", "lena", "mei"]);
        world.configure(&format!("groups.finance = [{finance:?}]
            policy = [{{ tool = 'shop__order_create', action = 'ask', approvers = 'group:finance' }}]"));
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "order bolts").await;
        let card = next_card(chat, &spot).await;
        assert_has!(card.text, "finance");

        chat.set_group("finance", &["ravi", "mei"]);
        for who in ["mei", "ana", "omar"] {
            chat.click(who, &card, "Approve").await;
            chat.next_ephemeral_post(who, &spot).await;
        }
        assert_eq!(world.shop.call_count(), 0);
        chat.click("ravi", &card, "Approve").await;
        await_text(chat, &spot, "Ordered.").await;
        assert_eq!(world.shop.call_count(), 1);
    }

    async fn a_group_decides_who_may_call_read_own_and_administer(world, chat) {
        let leads = chat.set_group("leads", &["lena"]);
        world.write("docs/a.md", "The mascot is a walrus.");
        world.configure(&format!("admins = [{leads:?}]
            knowledge.plans = {{ folders = ['docs'], people = [{leads:?}] }}
            policy = [{{ tool = 'shop__order_get', person = {leads:?}, action = 'allow' }}, {{ tool = 'shop__order_get', action = 'deny' }}]"));
        assert!(world.run(&["knowledge", "sync"], "").await.succeeded);
        let bot = world.serve().await;
        for (who, is_lead) in [("omar", false), ("lena", true)] {
            world.model.script([calls("shop__order_get", json!({"id": 1})).and_calls("knowledge_search", json!({"query": "mascot"})), answers("Done.")]);
            await_text(chat, &chat.dm(who, "go").await, "Done.").await;
            assert_eq!((world.shop.call_count() == 1, world.model.last_request().contains("walrus")), (is_lead, is_lead));
            let explained = world.run(&["policy", "explain", "shop__order_get", "--person", &chat.person(who)], "").await;
            assert_eq!(explained.stdout.contains("Allowed."), is_lead, "{explained:?}");
        }
        let undo = async || {
            let spot = chat.mention("lena", "ops", "!room undo").await;
            chat.next_ephemeral_post("lena", &Spot { thread: None, ..spot }).await.text
        };
        let tab = Tab::of(world, &bot, &chat.person("lena")).await;
        assert_has!(undo().await, "no such version");
        assert_eq!(tab.get("overview").await.status, 200);

        chat.set_group("leads", &[]);
        assert_has!(undo().await, "Only the room's owners");
        assert_eq!(tab.get("overview").await.status, 403);
    }

    async fn somebody_who_leaves_loses_their_console_sign_ins_and_schedules(world, chat, platform) {
        let office = Office::with_sign_in(ProtocolVersion::Modern).await;
        world.configure(&office.settings());
        world.configure(ALLOW_ALL);
        world.expect_epochs(usize::MAX);
        let bot = world.serve().await;
        world.model.script([calls("office__whoami", json!({})), answers("Signed in.")]);
        let dm = chat.dm("mei", "who am I?").await;
        Browser::signs_in(&link_in(&next_where(chat, &dm, |it| it.text.contains("/mcp/sign-in/")).await.text), "mei").await;
        await_text(chat, &dm, "Signed in.").await;
        mei_sets(world, chat, None, recurring("My own digest")).await;
        mei_sets(world, chat, Some("ops"), recurring("The team's digest")).await;
        Tab::of(world, &bot, &chat.person("mei")).await;

        chat.close_account("mei").await;
        // Only Slack always has an event for it. Elsewhere the check that follows a start finds it.
        let _bot = if platform != PlatformKind::Slack { bot.kill().await; world.serve().await } else { bot };
        await_text(chat, &chat.top_level_of("ops"), "its owner has left").await;
        let left = "SELECT owner FROM console_sessions UNION ALL SELECT owner FROM mcp_accounts UNION ALL SELECT owner FROM schedules WHERE due_at IS NOT NULL";
        assert_eq!((world.database.texts(left).await, ids(world).await.len()), (vec![], 1));
        assert_has!(world.run(&["audit"], "").await.stdout, "person_deactivated");
    }
}

#[tokio::test]
async fn a_request_from_a_dm_reaches_the_groups_members_and_fails_closed_without_the_directory() {
    let world = World::new().await;
    let chat = &world.slack;
    let (finance, interns) = (chat.set_group("finance", &["ana"]), chat.set_group("interns", &[]));
    world.expect_epochs(usize::MAX);
    world.configure(&format!(
        "policy = [{{ tool = 'shop__order_create', action = 'ask', approvers = {finance:?} }},
        {{ tool = 'shop__order_get', person = {interns:?}, action = 'deny' }}]"
    ));
    world.model.script([orders_bolts()]);
    let _bot = world.serve().await;
    Chat::dm(chat, "mei", "order bolts").await;
    let card = next_card(chat, &chat.dm_of("ana")).await;

    chat.revoke_scope("usergroups:read");
    chat.click("ana", &card, "Approve").await;
    await_text(chat, &chat.dm_of("ana"), "cannot check your groups").await;
    world.model.script([calls("shop__order_get", json!({"id": 1})), answers("Refused.")]);
    await_text(chat, &Chat::dm(chat, "omar", "look it up").await, "Refused.").await;
    assert_eq!(world.shop.call_count(), 0);
}
