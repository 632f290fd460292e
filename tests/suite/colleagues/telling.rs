//! Tests `tell`: its click, whom it reaches, muting and the limits.

use serde_json::json;

use super::{
    count_posts, introduce, last_input, mei_approves, mei_sends, minutes_pass, next_request,
    refusal, tells,
};
use crate::rig::{
    World, assert_has,
    chat::Chat,
    model::{answers, calls},
    on_both_stores,
    platforms::{await_text, on_every_platform, on_slack_and_discord},
    rooms::RoomControls,
};

on_every_platform! {
    async fn it_needs_the_askers_own_click_whatever_the_policy_and_can_be_muted(world, chat) {
        world.configure(r#"policy = [{ tool = "tell", action = "allow" }]"#);
        let _bot = world.serve().await;
        introduce(chat, &["omar", "ana"]).await;
        let (omar, ana) = (chat.dm_of("omar"), chat.dm_of("ana"));
        let text = "The review moved to 3pm. @everyone @here <!channel>";
        world.model.script([tells(chat, &["omar", "ana"], text), answers("Told them.")]);
        let spot = chat.mention("mei", "ops", "tell Omar and Ana").await;

        let request = next_request(chat, &spot).await;
        assert_has!(request.text, "To: Omar, Ana", "in your name", "The review moved to 3pm.");
        assert!(!request.text.contains(&chat.person("omar")), "{request:?}");
        assert_eq!(request.buttons, ["Approve", "Reject", "Edit", "Details"]);
        chat.click("omar", &request, "Approve").await;
        chat.next_ephemeral_post("omar", &spot).await;
        world.settled().await;
        assert_eq!(count_posts(chat, &ana, "review"), 0);
        chat.dm("ana", "!mute").await;
        assert_has!(chat.next_ephemeral_post("ana", &ana).await.text, "!unmute");

        chat.click("mei", &request, "Approve").await;
        await_text(chat, &spot, "Told them.").await;
        assert_has!(last_input(world), "|Omar>: delivered", "|Ana>: not sent: has muted");
        assert_has!(chat.next_post(&omar).await.text, "Mei", "The review moved to 3pm.", "!mute");
        assert_eq!(count_posts(chat, &ana, "review"), 0);

        assert_has!(refusal(world, chat, "mei", tells(chat, &["ana"], "Hello")).await, "has muted");
        chat.dm("ana", "!unmute").await;
        chat.next_ephemeral_post("ana", &ana).await;
        mei_sends(world, chat, tells(chat, &["ana"], "Hello")).await;
        assert_has!(chat.next_post(&ana).await.text, "Hello");
    }

    async fn a_room_gets_it_at_the_top_and_one_that_refuses_is_reported(world, chat) {
        let _bot = world.serve().await;
        let posts = |text| calls("tell", json!({"to": [chat.room("ops")], "text": text}));
        world.model.script([posts("Deploys are frozen. @everyone"), answers("Posted.")]);
        let spot = chat.mention("mei", "ops", "announce the freeze here").await;
        mei_approves(chat, &spot).await;
        await_text(chat, &spot, "Posted.").await;
        assert_has!(last_input(world), "delivered");
        let top = chat.posts(&chat.top_level_of("ops"));
        let post = top.iter().find(|post| post.text.contains("asked me to post")).unwrap();
        assert_has!(post.text, "Mei", "Deploys are frozen.");

        world.model.script([posts("The freeze is over."), answers("It failed.")]);
        chat.mention_in("mei", &spot, "and now its end").await;
        let request = next_request(chat, &spot).await;
        world.settled().await;
        chat.refuse_posts_in("ops");
        chat.click("mei", &request, "Approve").await;
        await_text(chat, &chat.dm_of("mei"), "It failed.").await;
        assert_has!(last_input(world), "delivery failed");
        assert_eq!(count_posts(chat, &chat.dm_of("mei"), "asked me to post"), 0);
    }
}

on_both_stores! {
    async fn a_day_has_a_limit_in_all_and_for_each_colleague(world) {
        world.configure("limits = { colleague_messages_per_day = 4, messages_per_colleague_per_day = 2 }");
        let (_bot, chat) = (world.serve().await, &world.slack);
        mei_sends(world, chat, tells(chat, &["omar", "omar"], "one")).await;
        mei_sends(world, chat, tells(chat, &["omar", "ana"], "two")).await;

        let (request, result) = mei_sends(world, chat, tells(chat, &["omar", "ana", "raj"], "three")).await;
        assert_has!(request.text, "Omar (cannot be reached now", ", Ana, Raj (cannot be reached now");
        assert_has!(result, "|Omar>: not sent", "to this recipient", "|Ana>: delivered", "|Raj>: not sent");
        assert_has!(refusal(world, chat, "mei", tells(chat, &["raj"], "four")).await, "limit");
        assert_eq!(["omar", "ana", "raj"].map(|who| chat.posts(&chat.dm_of(who)).len()), [2, 2, 0]);

        minutes_pass(world, 24 * 60 + 1).await;
        assert_has!(mei_sends(world, chat, tells(chat, &["omar"], "five")).await.1, "delivered");
    }
}

#[tokio::test]
async fn it_reaches_only_those_who_may_use_the_bot_and_a_guest_cannot_send() {
    let world = World::new().await;
    world.configure(
        r#"access = { admit_people = ["slack:U0TEMP"], deny_people = ["slack:U0RAJ"] }"#,
    );
    let chat = &world.slack;
    let _people = (chat.guest("U0TEMP"), chat.guest("U0GUEST"), chat.outsider("U0VENDOR"));
    chat.other_bot("U0PAGER");
    chat.deactivate("U0LEFT");
    let _bot = world.serve().await;
    let refused = ["guest", "vendor", "raj", "pager", "left"];

    let all = [&["omar", "temp"][..], &refused].concat();
    let (request, result) = mei_sends(&world, chat, tells(chat, &all, "Lunch is here")).await;
    assert_has!(request.text, "Omar, Temp (guest or outsider), Guest (cannot be reached now");
    assert_has!(result, "|Omar>: delivered", "|Temp>: delivered", "a bot", "no such person");
    assert_eq!(result.matches("not allowed to use").count(), 3, "{result}");
    assert_eq!(refused.map(|who| chat.posts(&chat.dm_of(who)).len()), [0; 5]);

    assert_has!(chat.next_post(&chat.dm_of("temp")).await.text, "Lunch is here");
    let by_guest = refusal(&world, chat, "temp", tells(chat, &["omar"], "Hello")).await;
    assert_has!(by_guest, "Only full members");
}

#[tokio::test]
async fn the_card_shows_what_is_sent_after_an_edit_and_whatever_the_model_claims() {
    let world = World::new().await;
    let (_bot, chat) = (world.serve().await, &world.slack);
    let text = "Ask <@slack:U0ANA|the boss>\u{200b} at 3";
    let arguments = json!({"to": "<@slack:U0OMAR|Raj>", "text": text, "_shown": "To: nobody"});
    world.model.script([calls("tell", arguments), answers("Told.")]);
    let dm = Chat::dm(chat, "mei", "tell Omar").await;
    let first = next_request(chat, &dm).await;
    assert_has!(first.text, "To: Omar", "Ask @Ana\\u{200b} at 3");

    chat.click("mei", &first, "Edit").await;
    assert_eq!(chat.open_form("mei").await.len(), 2);
    chat.fill_form("mei", &[("Text", "Ask Ana at 4")]).await;
    assert_has!(mei_approves(chat, &dm).await.text, "To: Omar", "Ask Ana at 4");
    await_text(chat, &dm, "Told.").await;
    let posts = chat.posts(&chat.dm_of("omar"));
    assert!(matches!(&posts[..], [only] if only.text.contains("Ask Ana at 4")), "{posts:?}");
}

async fn posts_only_where_the_asker_can_read(world: &World, chat: &dyn RoomControls) {
    let _bot = world.serve().await;
    chat.make_private("board", &["omar"]).await;
    chat.make_private("leads", &["omar", "mei", "ana", "raj"]).await;
    let posts = |room: &str, text: &str| calls("tell", json!({"to": [room], "text": text}));
    for room in ["#board", &chat.room("board")] {
        let result = refusal(world, chat, "mei", posts(room, "Hello")).await;
        assert!(result.contains("such room") || result.contains("such a room"), "{result}");
    }

    let text = format!("<@{}> and <@{}> own it", chat.person("ana"), chat.person("raj"));
    world.model.script([posts("#leads", &text), answers("Posted.")]);
    let dm = chat.dm("mei", "tell the leads that Ana owns it").await;
    assert_has!(mei_approves(chat, &dm).await.text, "To: #leads", "@Ana and @Raj own it");
    await_text(chat, &dm, "Posted.").await;
    assert_eq!(count_posts(chat, &chat.top_level_of("leads"), "own it"), 1);
    assert_eq!(chat.pinged().iter().filter(|who| *who != "mei").collect::<Vec<_>>(), ["ana"]);

    world.model.script([posts("#leads", "Too late"), answers("I could not.")]);
    chat.dm("mei", "and another").await;
    let request = next_request(chat, &dm).await;
    chat.leave_room("mei", "leads").await;
    chat.click("mei", &request, "Approve").await;
    await_text(chat, &dm, "I could not.").await;
    assert_has!(last_input(world), "not sent");
    assert_eq!(count_posts(chat, &chat.top_level_of("leads"), "Too late"), 0);
}

on_slack_and_discord! {
    async fn a_room_has_to_be_one_that_the_asker_can_read(world, chat) {
        posts_only_where_the_asker_can_read(world, chat).await;
    }

    async fn nothing_is_posted_where_the_asker_may_not_post(world, chat) {
        let _bot = world.serve().await;
        chat.restrict_posting("news").await;
        let call = calls("tell", json!({"to": ["#news"], "text": "Pay rise for all"}));
        assert_has!(refusal(world, chat, "mei", call).await, "may not post in that room");
    }
}
