//! Tests that cards say in words what will happen. With `TEAMHAND_CARDS` set to a folder, the first
//! test also writes there what each platform was sent, in both languages.

use serde_json::{Value, json};

use super::{code_in, orders_bolts, waiting::days_pass};
use crate::rig::{
    World, assert_has,
    chat::{Chat, Post, Spot},
    model::{Step, answers, calls, empty},
    platforms::{await_text, next_card, next_where, on_every_platform, on_slack_and_discord},
};

fn tools() -> Vec<Value> {
    let text = |title: &str| json!({"type": "string", "title": title, "minLength": 1});
    let close = json!({"type": "object", "required": ["ticket_id", "reason"], "properties": {
        "ticket_id": {"type": "integer", "title": "Ticket", "minimum": 1},
        "reason": text("Why"),
        "assignee": text("Hand over to"),
        "state": {"oneOf": [{"const": "wont_fix", "title": "Will not be fixed"}]},
        "notifyCustomer": {"type": "boolean"},
    }});
    vec![
        json!({"name": "ticket_close", "title": "Close a ticket", "description": "Closes it. Use it sparingly.", "inputSchema": close, "annotations": {"destructiveHint": true}}),
        json!({"name": "order_create", "description": "Place a purchase order", "inputSchema": {"type": "object"}}),
    ]
}

/// One step for each kind of card, and what its card has to say in any language.
fn steps(chat: &dyn Chat) -> Vec<(Step, Vec<&'static str>)> {
    let close = json!({"ticket_id": 17, "reason": "It is a duplicate.", "assignee": chat.person("omar"), "state": "wont_fix", "notifyCustomer": true});
    let lines =
        json!([{"part": "M8 bolt", "unit_price": 0.4}, {"part": "washer", "unit_price": 0.05}]);
    let stale = |step: Step, id| {
        step.and_calls(
            "shop__ticket_close",
            json!({"ticket_id": id, "reason": "No reply for a year"}),
        )
    };
    let edit =
        json!({"path": "notes/plan.md", "old_text": "Ship in May", "new_text": "Ship in June"});
    let weekly =
        json!({"task": "Sum up the week", "cron": "0 9 * * 1", "time_zone": "Europe/Berlin"});
    vec![
        (
            calls("shop__ticket_close", close),
            vec![
                "Close a ticket",
                "Ticket",
                "17",
                "@Omar",
                "Will not be fixed",
                "Notify customer",
                "⚠",
            ],
        ),
        (
            calls("shop__order_create", json!({"item": "bolts", "quantity": 5, "lines": lines})),
            vec!["Order 5 × bolts", "Unit price", "0.05"],
        ),
        ((1..=3).fold(empty(), stale), vec!["Close a ticket", "No reply for a year"]),
        (calls("shop__ticket_close", json!({})), vec!["Close a ticket", "Ticket", "Why"]),
        (calls("edit_file", edit), vec!["plan.md", "Ship in May", "Ship in June"]),
        (
            calls("web_fetch", json!({"url": "https://news.example/today"})),
            vec!["https://news.example/today"],
        ),
        (calls("schedule", weekly), vec!["Sum up the week", "09:00"]),
        (
            calls("tell", json!({"to": [chat.person("omar")], "text": "The order is in."})),
            vec!["Omar", "The order is in."],
        ),
        (
            calls("clarify", json!({"question": "Which size?", "options": ["M8", "M10"]})),
            vec!["Which size?"],
        ),
    ]
}

/// What a reader sees, without the typed commands that DingTalk's cards list for their buttons.
fn words_of(post: &Post) -> String {
    Vec::from_iter(post.text.lines().filter(|line| !line.contains("`!")))
        .join("\n")
        .replace('\\', "")
}

async fn settled_posts(world: &World, chat: &dyn Chat, spot: &Spot) -> Vec<Post> {
    world.settled().await;
    chat.posts(spot)
}

on_every_platform! {
    async fn no_card_shows_json_a_path_or_an_id_before_details(world, chat, platform) {
        world.shop.lists(tools());
        world.expect_epochs(20);
        world.configure(r#"policy = [
            { tool = "shop__order_create", action = "ask", summary = "Order {quantity} × {item}" },
            { tool = "edit_file", action = "ask" },
        ]"#);
        let mut seen = String::new();
        for (locale, who) in [("en", "mei"), ("zh-CN", "lin")] {
            world.configure(&format!("locale = {locale:?}\nlimits.messages_per_minute = 100"));
            let bot = world.serve().await;
            for (step, wanted) in steps(chat) {
                world.model.script([step, answers("Fine.")]);
                let dm = chat.dm(who, "please tidy up").await;
                let card = next_card(chat, &dm).await;
                let (words, code) = (words_of(&card), code_in(&card));
                wanted.iter().for_each(|it| assert_has!(words, it));
                let raw = ["{", "\":", "__", "_id", "/workspace", "* * 1", "1 characters", &code, &chat.person("omar")];
                assert!(!raw.iter().any(|it| words.contains(it)), "{words}");
                seen += &format!("{}\n[{}]\n\n----\n", card.text, card.buttons.join("] ["));
                let no = card.control(|it| it.value.ends_with(":reject") || it.value.ends_with(":cancel"));
                chat.press(who, &card, no, &no.value).await;
                await_text(chat, &dm, "Fine.").await;
            }
            world.settled().await;
            bot.kill().await;
        }
        if let Ok(folder) = std::env::var("TEAMHAND_CARDS") {
            std::fs::write(format!("{folder}/{platform:?}.txt"), seen).unwrap();
        }
    }

    async fn details_are_for_those_who_see_the_card(world, chat) {
        world.model.script([calls("shop__order_create", json!({"item": "bo\u{200b}lts"}))]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "order bolts").await;
        let card = next_card(chat, &spot).await;
        chat.click("omar", &card, "Details").await;
        let details = chat.next_ephemeral_post("omar", &spot).await.text;
        assert_has!(details, "shop__order_create", r#""item": "bo\u200blts""#, &code_in(&card));

        let elsewhere = chat.mention("omar", "general", &format!("!details {}", code_in(&card))).await;
        assert_has!(chat.next_ephemeral_post("omar", &elsewhere).await.text, "no longer valid");
        assert_eq!(settled_posts(world, chat, &spot).await, [card]);
    }

    async fn one_reminder_lists_all_that_waits_and_shows_a_card_again(world, chat, platform) {
        let lead = chat.person("lead");
        world.configure(&format!(r#"policy = [{{ tool = "shop__*", action = "ask", approvers = ["{lead}"], summary = "Order {{item}}" }}]"#));
        world.model.respond_with(|request| match request.results().len() {
            0 => calls("shop__order_create", json!({"item": request.last_text().rsplit(' ').next()})),
            _ => answers("Ordered."),
        });
        let _bot = world.serve().await;
        let inbox = chat.dm_of("lead");
        let mut asked = Vec::new();
        for (who, item) in [("mei", "bolts"), ("omar", "nuts"), ("lin", "nails")] {
            asked.push(chat.dm(who, &format!("order {item}")).await);
            next_card(chat, &inbox).await;
        }
        days_pass(world, 1).await;

        let list = chat.next_post(&inbox).await;
        assert_has!(list.text, "Still waiting", "Order bolts", "Order nuts", "Order nails", "Omar", "6 days");
        world.until_none("SELECT id FROM approvals WHERE due_at < expires_at").await;
        assert_eq!(settled_posts(world, chat, &inbox).await.len(), 4);
        match platform {
            PlatformKind::DingTalk => chat.click("lead", &list, "Show 2").await,
            _ => chat.click_in_row("lead", &list, 2, "Show").await,
        }
        chat.click("lead", &next_card(chat, &inbox).await, "Approve").await;
        await_text(chat, &asked[1], "Ordered.").await;
        assert_eq!(world.shop.calls(), [("order_create".into(), json!({"item": "nuts"}))]);
    }
}

on_slack_and_discord! {
    async fn the_persons_own_words_are_shown_only_to_those_who_may_read_them(world, chat) {
        let (lead, room) = (chat.person("lead"), chat.room("approvals"));
        world.configure(&format!(r#"policy = [{{ tool = "shop__*", action = "ask", approvers = ["{lead}"], approvals_room = "{room}" }}]"#));
        world.model.script([orders_bolts(), orders_bolts(), orders_bolts()]);
        let (approvals, _) = (chat.top_level_of("approvals"), chat.top_level_of("buying"));
        chat.make_private("secret", &["mei"]).await;
        let _bot = world.serve().await;
        for (room, is_shown) in [(Some("buying"), true), (Some("secret"), false), (None, false)] {
            let spot = match room {
                Some(room) => chat.mention("mei", room, "order bolts for the party").await,
                None => chat.dm("mei", "order bolts for the party").await,
            };
            assert_has!(next_card(chat, &spot).await.text, "for the party");
            assert_eq!(next_card(chat, &approvals).await.text.contains("party"), is_shown, "{room:?}");
        }
    }
}

#[tokio::test]
async fn an_approver_who_cannot_read_the_dm_is_not_shown_what_a_file_there_held() {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "write_file", arguments.content = "*new*", action = "ask", approvers = ["slack:U0LEAD"] }]"#);
    world.expect_epochs(2);
    let write =
        |content: &str| calls("write_file", json!({"path": "notes.md", "content": content}));
    world.model.script([write("my salary"), write("something new")]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    chat.dm("mei", "replace it").await;
    let copy = next_card(chat, &chat.dm_of("lead")).await.text;
    assert!(copy.contains("something new") && !copy.contains("salary"), "{copy}");
}

#[tokio::test]
async fn overwriting_a_long_file_shows_the_difference_and_attaches_all_of_it() {
    let world = World::new().await;
    world.configure(
        r#"policy = [{ tool = "write_file", arguments.content = "*June*", action = "ask" }]"#,
    );
    world.expect_epochs(2);
    let old = String::from_iter((1..=40).map(|number| format!("Line {number} is due in May\n")));
    let new = old.replace("20 is due in May", "20 is due in June");
    let write = |content: &str| calls("write_file", json!({"path": "plan.md", "content": content}));
    world.model.script([write(&old), write(&new)]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = chat.dm("mei", "move it").await;
    let file = next_where(chat, &dm, |post| !post.files.is_empty()).await.files.remove(0).1;
    assert_has!(String::from_utf8(file).unwrap(), &new);
    let card = next_card(chat, &dm).await.text;
    assert_has!(
        card,
        "Write a file",
        "- Line 20 is due in May\n+ Line 20 is due in June",
        "request.txt"
    );
    assert!(!card.contains("Line 30"), "{card}");
}
