//! Tests the web console's chat and pages over plain HTTP, without JavaScript.

use reqwest::multipart::{Form, Part};
use serde_json::json;

use super::{Tab, with_file};
use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        chat::Chat,
        model::{answers, calls, fails},
        on_both_stores,
        platforms::{await_text, next_card},
    },
};

on_both_stores! {
    async fn files_go_in_and_come_out(world) {
        world.model.script([
            calls("write_file", json!({"path": "报告.html", "content": "<b>done</b>"})),
            calls("send_file", json!({"path": "报告.html"})),
            answers("There."),
        ]);
        let bot = world.serve().await;
        let mei = Tab::of(world, &bot, "slack:U0MEI").await;
        mei.send(with_file("read this", "notes.txt", "Bolts cost 4 cents.")).await;
        world.settled().await;

        assert!(world.model.requests()[0].contains("Bolts cost 4 cents."));
        let keys = mei.get("chat").await.all(r#"href="file\?key=([^"]+)""#);
        let file = mei.get(&format!("file?key={}", keys[1])).await;
        assert_eq!(file.body, "<b>done</b>");
        assert_eq!(file.headers["content-type"], "application/octet-stream");
        assert_eq!(file.headers["content-disposition"], "attachment; filename*=UTF-8''%E6%8A%A5%E5%91%8A.html");
    }

    async fn a_request_from_slack_is_edited_and_approved_in_the_console(world) {
        world.configure(r#"policy = [{ tool = "shop__*", action = "ask", approvers = ["slack:U0LEAD"] }]"#);
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let bot = world.serve().await;
        let spot = world.slack.mention("mei", "buying", "order bolts").await;
        let card = next_card(&world.slack, &spot).await;

        let lead = Tab::of(world, &bot, "slack:U0LEAD").await;
        let approve = lead.get("approvals").await.button("Approve");
        let mei = Tab::of(world, &bot, "slack:U0MEI").await;
        mei.press(&approve).await;
        let form = mei.open_form(&mei.get("approvals").await.button("Edit")).await;
        let id = &form.all(r#"name="form" value="([^"]+)""#)[0];
        mei.post("press", &[("back", "approvals"), ("form", id), ("field", "nuts"), ("field", "3")]).await;
        world.settled().await;
        assert_eq!(world.shop.call_count(), 0);
        lead.press(&lead.get("approvals").await.button("Approve")).await;

        await_text(&world.slack, &spot, "Ordered.").await;
        assert_eq!(world.shop.calls(), [("order_create".into(), json!({"item": "nuts", "quantity": 3}))]);
        world.slack.await_post(&spot, &card.id, &|post| post.buttons.is_empty()).await;
        assert_has!(lead.get("approvals").await.body, "Nothing waits for you");
    }

    async fn a_search_ignores_case_in_any_script_and_takes_signs_as_they_are(world) {
        world.configure(r#"admins = ["slack:U0MEI"]"#);
        world.model.respond_with(|_| answers("Done."));
        let bot = world.serve().await;
        let mei = Tab::of(world, &bot, "slack:U0MEI").await;
        for text in ["Über ПРИВЕТ 报价", r"50% [a-z]* (x)? \d ^_$"] {
            mei.say(world, text).await;
        }

        let runs = mei.runs().await;
        for (words, found) in [("über привет 报", &runs[1..]), (r"% [A-Z]* (x)? \d ^_$", &runs[..1]), ("b*r", &[]), ("b.r", &[]), ("[", &runs[..1])] {
            let query = String::from_iter(url::form_urlencoded::byte_serialize(words.as_bytes()));
            assert_eq!(mei.get(&format!("runs?q={query}")).await.all(r#"run\?id=(\w+)"#), found, "{words}");
        }
        assert_has!(mei.get("audit?person=MEI").await.body, "Signed in");
    }

    async fn a_source_shows_the_present_text_of_a_changed_document_and_nothing_of_a_closed_one(world) {
        let add = async |text| {
            world.write("leave.md", text);
            assert!(world.run(&["knowledge", "add", "leave.md"], "").await.succeeded);
        };
        add("You get 25 days of vacation.").await;
        world.configure("access.guests = true");
        world.slack.guest("U0GUEST");
        world.model.script([calls("knowledge_search", json!({"query": "vacation"})), answers("25 [kb:1].")]);
        let bot = world.serve().await;
        let (mei, guest) = (Tab::of(world, &bot, "slack:U0MEI").await, Tab::of(world, &bot, "slack:U0GUEST").await);
        mei.say(world, "how much leave?").await;
        let source = mei.get("chat").await.all(r##"href="(source[^#"]+)"##)[0].replace("&amp;", "&");

        assert_has!(mei.get(&source).await.body, "25 days", "is marked");
        assert_eq!(guest.get(&source).await.status, 404);
        add("You get 30 days of vacation.").await;
        assert_has!(mei.get(&source).await.body, "30 days", "has changed since");
        assert_eq!(guest.get(&source).await.status, 404);
    }

    async fn a_button_whose_result_is_a_card_leads_to_the_chat(world) {
        world.model.script([calls("shop__order_create", json!({"item": "long ".repeat(700), "quantity": 5}))]);
        let bot = world.serve().await;
        next_card(&world.slack, &world.slack.mention("mei", "buying", "order").await).await;
        let mei = Tab::of(world, &bot, "slack:U0MEI").await;

        let pressed = mei.press(&mei.get("approvals").await.button("Edit")).await;
        assert_eq!(pressed.headers["location"], "chat?c=main");
        world.settled().await;
        let form = mei.open_form(&mei.get("chat").await.button("Quantity")).await;
        assert_has!(form.body, "long long", r#"name="field""#);
    }

    async fn conversations_are_restored_from_a_backup_and_go_with_the_history(world) {
        world.model.respond_with(|_| answers("Done."));
        let bot = world.serve().await;
        let mei = Tab::of(world, &bot, "slack:U0MEI").await;
        for (conversation, text) in [("aaaaaaaaaaaa", "idle"), ("bbbbbbbbbbbb", "long"), ("cccccccccccc", "new")] {
            mei.send(Form::new().text("c", conversation).text("text", text)).await;
            world.settled().await;
        }
        bot.kill().await;
        assert!(world.run(&["export", "backup.gz"], "").await.succeeded);
        world.database.empty(&world.path("data")).await;
        assert!(world.run(&["import", "backup.gz"], "").await.succeeded);

        world.database.texts("UPDATE web_conversations SET titled_at = 1 WHERE title <> 'new' RETURNING id").await;
        world.database.texts("UPDATE web_conversations SET active_at = 1 WHERE title = 'idle' RETURNING id").await;
        world.configure("retention.history_days = 30");
        let _bot = world.serve().await;
        world.until_none("SELECT id FROM web_conversations WHERE title IN ('idle', 'long')").await;
        assert_eq!(world.database.texts("SELECT title FROM web_conversations ORDER BY id").await, ["", "new"]);
    }

    async fn admins_see_use_causes_and_health(world) {
        world.configure(r#"
            admins = ["slack:U0ADMIN"]
            model.price = { input = 1000.0, output = 1000.0 }
        "#);
        let refusal = json!({"error": {"message": "Incorrect API key provided"}});
        world.model.script([fails(503, "busy"), answers("One."), answers("Two."), answers("Three."), fails(401, refusal)]);
        let bot = world.serve().await;
        let admin = Tab::of(world, &bot, "slack:U0ADMIN").await;
        for text in ["first", "second", "third", "fourth"] {
            admin.say(world, text).await;
        }

        let overview = admin.get("overview").await;
        let headlines = overview.all("<figcaption>[^<]+<b>([^<]+)");
        assert_eq!(headlines[..3], ["4", "75%", "1"]);
        let tokens: f64 = headlines[3].replace(',', "").parse().unwrap();
        assert_eq!(headlines[4], format!("${:.2}", tokens / 1e3));
        assert_eq!(overview.all(r#"runs\?cause=(\w+)"#), ["auth"]);
        assert_eq!(overview.all(r#"class="badge \w+">([^<]+)"#), ["Working", "auth", "Working"]);

        let runs = admin.runs().await;
        assert_eq!(admin.get("runs?q=auth").await.all(r#"run\?id=(\w+)"#), runs[..1]);
        assert_eq!(admin.get("runs?q=THIRD").await.all(r#"run\?id=(\w+)"#), runs[1..2]);
        let steps = admin.get(&format!("run?id={}", runs[3])).await.all(r#"<li class="([^"]+)"#);
        assert_eq!(steps, ["message", "model error", "retry", "model"]);
    }
}

#[tokio::test]
async fn a_message_that_is_sent_again_is_answered_once_and_one_that_is_too_large_is_refused() {
    let world = World::new().await;
    world.model.script([answers("Once.")]);
    let bot = world.serve().await;
    let mei = Tab::of(&world, &bot, "slack:U0MEI").await;
    for _ in 0..2 {
        mei.send(Form::new().text("nonce", "the same").text("text", "hello")).await;
        world.settled().await;
    }
    let refused = mei.send(with_file("and this", "big.txt", vec![b'a'; (20 << 20) + 1])).await;

    assert_has!(refused.body, "Nothing was sent", "20 MiB");
    assert_has!(
        mei.send(with_file("and this", "blank.txt", "")).await.body,
        "Nothing was sent",
        "is empty"
    );
    assert_eq!(mei.get("chat").await.all(r#"class="post (\w+)"#), ["own", "answer"]);
}

fn files_of(sizes: &[usize]) -> Form {
    sizes.iter().enumerate().fold(Form::new(), |form, (nth, size)| {
        form.part("file", Part::bytes(vec![b'a'; *size]).file_name(format!("{nth}.txt")))
    })
}

#[tokio::test]
async fn an_upload_is_bounded_in_its_text_its_number_of_files_and_its_whole_size() {
    let world = World::new().await;
    world.model.script([answers("All ten came.")]);
    let bot = world.serve().await;
    let mei = Tab::of(&world, &bot, "slack:U0MEI").await;
    let long_text = Form::new().text("text", "a".repeat((1 << 20) + 1));
    // Each of the three fits. With the form around them they are just over 50 MiB.
    for form in [long_text, files_of(&[1; 11]), files_of(&[20 << 20, 20 << 20, 10 << 20])] {
        let refused = mei.send(form).await;
        assert_eq!(refused.status, 413);
        assert_has!(refused.body, "Nothing was sent");
    }
    assert_eq!(mei.get("chat").await.all(r#"class="post (\w+)"#), [""; 0]);

    assert_eq!(mei.send(files_of(&[1; 10]).text("text", "read these")).await.status, 303);
    world.settled().await;
    assert_has!(mei.get("chat").await.body, "All ten came.");
}
