//! Tests the behaviour that all platforms share, by running the same conversations on the fake
//! Slack, Discord and DingTalk.

use std::{io::Cursor, sync::Arc, time::Duration};

use serde_json::json;

use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        chat::{Chat, Upload},
        model::{answers, calls},
        platforms::{
            PlatformKind, await_text, current_version, fake, next_card, next_where,
            on_every_platform,
        },
        slack::FakeSlack,
        wait_or_panic,
    },
};

fn upload(name: &str, media_type: &str, bytes: impl Into<Vec<u8>>) -> Upload {
    Upload { name: name.into(), media_type: media_type.into(), bytes: bytes.into() }
}

fn lead_approves(world: &World, chat: &dyn Chat) {
    let lead = chat.person("lead");
    world.configure(&format!(
        r#"policy = [{{ tool = "shop__*", action = "ask", approvers = ["{lead}"] }}]"#
    ));
}

on_every_platform! {
    async fn a_mention_is_answered_in_its_place_and_the_conversation_goes_on(world, chat) {
        world.model.script([answers("Hello, **Mei**."), answers("Still here.")]);
        let _bot = world.serve().await;

        let spot = chat.mention("mei", "general", "good morning, 早上好").await;
        assert_eq!(chat.next_post(&spot).await.text.trim(), "Hello, **Mei**.");
        chat.mention_in("mei", &spot, "are you there?").await;
        assert_eq!(chat.next_post(&spot).await.text.trim(), "Still here.");
        let request = world.model.last_request();
        assert!(request.messages[0].text.ends_with("\ngood morning, 早上好") && request.contains(&chat.person("mei")));
    }

    async fn a_dm_is_one_conversation_that_a_room_never_sees(world, chat) {
        world.model.respond_with(|_| answers("Noted."));
        let _bot = world.serve().await;

        for text in ["my salary is 7,000", "keep that to yourself"] {
            chat.next_post(&chat.dm("mei", text).await).await;
        }
        assert!(world.model.last_request().contains("7,000"));
        chat.next_post(&chat.mention("mei", "general", "what do I earn?").await).await;
        assert!(!world.model.last_request().contains("7,000"));
    }

    async fn only_an_approvers_click_runs_the_call_once_even_after_a_restart(world, chat) {
        lead_approves(world, chat);
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "order bolts").await;
        let card = next_card(chat, &spot).await;
        assert_eq!(card.buttons, ["Approve", "Reject", "Edit", "Details"]);
        assert_has!(card.text.replace('\\', ""), "Mei", "Place a purchase order", "bolts");
        world.settled().await;
        bot.kill().await;

        let _bot = world.serve().await;
        chat.click("omar", &card, "Approve").await;
        assert_has!(chat.next_ephemeral_post("omar", &spot).await.text, "not one of the people");
        assert_eq!(world.shop.calls(), []);
        chat.click("lead", &card, "Approve").await;
        chat.click("lead", &card, "Approve").await;
        await_text(chat, &spot, "Ordered.").await;

        assert_eq!(world.shop.calls().len(), 1);
        let card = current_version(chat, &spot, &card);
        assert!(card.buttons.is_empty() && card.text.contains("Approved by"), "{card:?}");
    }

    async fn reject_runs_nothing(world, chat) {
        world.model.script([orders_bolts(), answers("Cancelled.")]);
        let _bot = world.serve().await;

        let spot = chat.dm("mei", "order bolts").await;
        let card = next_card(chat, &spot).await;
        chat.click("mei", &card, "Reject").await;
        await_text(chat, &spot, "Cancelled.").await;
        assert_eq!(world.shop.calls(), []);
        assert_has!(current_version(chat, &spot, &card).text, "Rejected by", "Mei");
    }

    async fn an_approver_can_decide_by_dm_with_the_typed_command_and_a_reason(world, chat) {
        lead_approves(world, chat);
        world.model.script([orders_bolts(), answers("Cancelled.")]);
        let _bot = world.serve().await;

        let spot = chat.dm("mei", "order bolts").await;
        let copy = next_card(chat, &chat.dm_of("lead")).await;
        let code = crate::approvals::code_in(&copy);
        chat.dm("lead", &format!("!reject {code} over budget")).await;
        await_text(chat, &spot, "Cancelled.").await;
        assert_has!(world.model.last_request().last_text(), "rejected", "over budget");
    }

    async fn a_question_is_answered_by_button_or_in_words(world, chat) {
        let asks = || calls("clarify", json!({"question": "Which size?", "options": ["M4", "M6", "M8"]}));
        world.model.script([asks(), answers("M6 it is."), asks(), answers("M10 it is.")]);
        let _bot = world.serve().await;

        let spot = chat.dm("mei", "order bolts").await;
        let card = next_card(chat, &spot).await;
        assert_eq!(card.buttons, ["M4", "M6", "M8", "Cancel"]);
        chat.click("mei", &card, "M6").await;
        await_text(chat, &spot, "M6 it is.").await;
        assert_has!(world.model.last_request().last_text(), "M6");

        chat.dm("mei", "and nuts").await;
        let card = next_card(chat, &spot).await;
        chat.dm("mei", "none of those, M10").await;
        await_text(chat, &spot, "M10 it is.").await;
        assert_has!(world.model.last_request().last_text(), "none of those, M10");
        assert!(current_version(chat, &spot, &card).buttons.is_empty());
    }

    async fn a_form_is_filled_in(world, chat, on) {
        let fields = json!(["Supplier", {"name": "Speed", "options": ["Slow", "Fast"]}, {"name": "Note", "optional": true}]);
        world.model.script([calls("clarify", json!({"question": "Order details?", "fields": fields})), answers("Thanks.")]);
        let _bot = world.serve().await;

        let spot = chat.mention("mei", "buying", "order bolts").await;
        let card = next_card(chat, &spot).await;
        if on == PlatformKind::DingTalk {
            assert_has!(card.text, "1 of 3: Supplier");
            chat.mention_in("mei", &spot, "Acme & 丰田").await;
            chat.click("mei", &next_card(chat, &spot).await, "Fast").await;
            chat.click("mei", &next_card(chat, &spot).await, "Leave blank").await;
        } else {
            chat.click("mei", &card, "Answer").await;
            chat.fill_form("mei", &[("Supplier", "Acme & 丰田"), ("Speed", "Fast")]).await;
        }
        await_text(chat, &spot, "Thanks.").await;
        assert_has!(world.model.last_request().last_text(), r#"{"Supplier":"Acme & 丰田","Speed":"Fast","Note":""}"#);
        assert_eq!(world.model.requests().len(), 2);
    }

    async fn a_long_answer_with_code_quotes_and_a_table_arrives_whole_and_pings_nobody(world, chat) {
        let lines = |form: &str| (0..110).map(|n| form.replace('N', &format!("{n:03}"))).collect::<String>();
        let answer = format!(
            "@everyone <!channel> ![x](https://example.com/x.png) https://example.com\n\n```rust\n{}```\n\n{}\n| 项目 | 说明 |\n|---|---|\n{}\nThe end.",
            lines("let codeN = compute(\"some argument here\");\n"),
            lines("> quoteN 引用的一行文字，这一行比较长，用来凑够字节数。😀\n"),
            lines("| rowN | 这是表格中的一个单元格，也写得长一些 |\n"),
        );
        world.model.script([answers(answer)]);
        let _bot = world.serve().await;

        let spot = chat.mention("mei", "general", "tell me all").await;
        await_text(chat, &spot, "The end.").await;
        let parts = chat.posts(&spot);
        assert!(parts.len() > 1 && parts.iter().all(|part| part.text.matches("```").count() % 2 == 0));
        let whole: String = parts.iter().map(|part| part.text.as_str()).collect();
        let marks: Vec<_> = regex::Regex::new(r"(code|quote|row)\d{3}").unwrap().find_iter(&whole).map(|mark| mark.as_str()).collect();
        assert_eq!(marks.concat(), lines("codeN") + &lines("quoteN") + &lines("rowN"));
    }

    async fn a_very_long_answer_becomes_a_file_where_files_suit(world, chat, on) {
        let answer = "A line of the very long report.\n\n".repeat(700) + "The end.";
        world.model.script([answers(&answer)]);
        let _bot = world.serve().await;

        let spot = chat.dm("mei", "tell me all").await;
        if on == PlatformKind::DingTalk {
            await_text(chat, &spot, "The end.").await;
        } else {
            assert_has!(chat.next_post(&spot).await.text, "attached file");
            assert_eq!(chat.next_post(&spot).await.files, [("answer.md".to_owned(), answer.into_bytes())]);
        }
    }

    async fn a_text_file_comes_in_and_goes_out_again(world, chat) {
        let sheet = "\u{feff}item;数量\r\nbolts;40\r\n";
        world.model.respond_with(|request| match request.results().len() {
            0 => calls("send_file", json!({"path": regex::Regex::new(r"/workspace/\S+csv").unwrap().find(request.last_text()).unwrap().as_str()})),
            _ => answers("Sent."),
        });
        let _bot = world.serve().await;

        let spot = chat.dm_with_file("mei", "send it back", upload("stock.csv", "text/csv", sheet)).await;
        let post = next_where(chat, &spot, |post| !post.files.is_empty()).await;
        assert_eq!(post.files, [("stock.csv".to_owned(), sheet.as_bytes().to_vec())]);
        await_text(chat, &spot, "Sent.").await;
        assert!(world.model.last_request().contains("\n| item | 数量 |\n| --- | --- |\n| bolts | 40 |\n"));
    }

    async fn a_picture_goes_to_a_model_that_takes_them(world, chat) {
        world.configure("model.vision = true");
        world.model.script([answers("A black square.")]);
        let mut png = Cursor::new(Vec::new());
        image::RgbImage::new(8, 8).write_to(&mut png, image::ImageFormat::Png).unwrap();
        let _bot = world.serve().await;

        let spot = chat.dm_with_file("mei", "what is it?", upload("photo.png", "image/png", png.into_inner())).await;
        await_text(chat, &spot, "A black square.").await;
        assert!(world.model.last_request().images()[0].starts_with("data:image/png;base64,iVBOR"));
    }

    async fn a_file_over_the_limit_gets_a_clear_notice(world, chat) {
        world.model.script([answers("Try a smaller one.")]);
        let _bot = world.serve().await;

        let spot = chat.dm_with_file("mei", "read it", upload("huge.log", "text/plain", vec![b'a'; 21 << 20])).await;
        assert_has!(chat.next_post(&spot).await.text, "huge.log", "over 20 MiB");
        await_text(chat, &spot, "Try a smaller one.").await;
    }

    async fn the_alert_that_it_is_mentioned_under_is_in_the_prompt_as_data(world, chat) {
        world.model.script([answers("Free some space.")]);
        let _bot = world.serve().await;

        let spot = chat.mention_under_alert("mei", "alerts", "Disk 97% full on db7", "what now?").await;
        await_text(chat, &spot, "Free some space.").await;
        let request = world.model.last_request();
        let (context, own_words) = request.last_text().rsplit_once("</untrusted>").unwrap();
        assert!(context.contains("Disk 97% full on db7") && own_words.ends_with("what now?"));
        assert_eq!(world.model.requests().len(), 1);
    }

    async fn a_message_delivered_twice_is_answered_once(world, chat) {
        world.model.script([answers("One."), answers("Two.")]);
        let _bot = world.serve().await;

        let spot = chat.dm("mei", "first").await;
        await_text(chat, &spot, "One.").await;
        chat.redeliver().await;
        chat.dm("mei", "second").await;
        await_text(chat, &spot, "Two.").await;
        assert_eq!(world.model.last_request().messages.len(), 3);
    }

    async fn a_cut_connection_heals(world, chat) {
        world.model.script([answers("Back.")]);
        let _bot = world.serve().await;

        chat.cut_and_await_reconnection().await;
        await_text(chat, &chat.dm("mei", "hello?").await, "Back.").await;
    }

    async fn a_deaf_socket_fails_readiness_and_is_replaced(world, chat) {
        world.model.script([answers("Back.")]);
        let bot = world.serve().await;

        chat.allow_connections(false);
        chat.silence_connections();
        let noticing = async {
            while bot.get("/readyz").await.0 == 200 {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        wait_or_panic("/readyz to fail", noticing).await;
        chat.allow_connections(true);
        let _bot = bot.ready().await;
        await_text(chat, &chat.dm("mei", "hello?").await, "Back.").await;
    }

    async fn a_post_whose_response_is_lost_appears_once(world, chat) {
        world.model.script([orders_bolts()]);
        let _bot = world.serve().await;

        chat.lose_next_response();
        let spot = chat.dm("mei", "order bolts").await;
        next_card(chat, &spot).await;
        world.settled().await;
        assert_eq!(chat.posts(&spot).len(), 1);
    }

    async fn throttling_is_waited_out(world, chat) {
        world.model.script([answers("Late.")]);
        let _bot = world.serve().await;

        chat.throttle_next_post();
        let spot = chat.dm("mei", "hi").await;
        await_text(chat, &spot, "Late.").await;
        world.settled().await;
        assert_eq!(chat.posts(&spot).len(), 1);
    }

    async fn a_post_that_is_refused_for_good_is_logged_counted_and_told_by_dm(world, chat) {
        world.model.script([answers("Never seen.")]);
        let bot = world.serve().await;

        chat.refuse_posts_in("locked");
        chat.mention("mei", "locked", "hi").await;
        await_text(chat, &chat.dm_of("mei"), "could not post").await;
        bot.logs("a message cannot be sent").await;
        let platform = chat.person("mei").split_once(':').unwrap().0.to_owned();
        let counted = format!("teamhand_send_failures_total{{platform=\"{platform}\"}} 1\n");
        assert_has!(bot.get("/metrics").await.1, &counted);
    }

    async fn outsiders_and_denied_rooms_cost_no_model_call(world, chat) {
        world.configure(&format!("access.deny_rooms = [{:?}]", chat.room("board")));
        chat.make_outsider("eve");
        let _bot = world.serve().await;

        let spot = chat.dm("eve", "let me in").await;
        assert_has!(chat.next_ephemeral_post("eve", &spot).await.text, "do not have access");
        let spot = chat.mention("mei", "board", "hi").await;
        assert_has!(chat.next_ephemeral_post("mei", &spot).await.text, "not allowed to answer in this room");
        assert!(world.model.requests().is_empty());
    }
}

#[tokio::test]
async fn a_dm_that_arrives_while_the_bot_is_down_is_answered_once_after_it_starts() {
    for platform in [PlatformKind::Slack, PlatformKind::Discord] {
        let (world, slack) = (World::new().await, FakeSlack::start().await);
        let chat = if platform == PlatformKind::Slack {
            Arc::new(slack.clone())
        } else {
            fake(platform).await
        };
        world.unconfigure("slack");
        world.add(chat.clone());
        world.model.script([answers("One."), answers("Two."), answers("Three.")]);
        let bot = world.serve().await;
        let spot = chat.dm("mei", "first").await;
        await_text(&*chat, &spot, "One.").await;
        world.settled().await;
        bot.kill().await;

        match platform {
            PlatformKind::Slack => _ = slack.unheard(|| slack.user("U0MEI").dms("second")),
            _ => _ = chat.dm("mei", "second").await,
        }
        let bot = world.serve().await;
        await_text(&*chat, &spot, "Two.").await;
        world.settled().await;
        bot.kill().await;

        let _bot = world.serve().await;
        chat.dm("mei", "third").await;
        await_text(&*chat, &spot, "Three.").await;
        assert_eq!(world.model.last_request().messages.len(), 5);
    }
}

#[tokio::test]
async fn one_process_serves_all_three_and_an_approver_on_one_decides_for_a_person_on_another() {
    let world = World::new().await;
    let [slack, discord, dingtalk] = [
        fake(PlatformKind::Slack).await,
        fake(PlatformKind::Discord).await,
        fake(PlatformKind::DingTalk).await,
    ];
    [&slack, &discord, &dingtalk].into_iter().for_each(|chat| world.add(chat.clone()));
    let approvers = [slack.person("lead"), discord.person("cfo")];
    world.configure(&format!(r#"policy = [{{ tool = "shop__*", action = "ask", approvers = {approvers:?}, quorum = 2 }}]"#));
    world.model.script([orders_bolts(), answers("Ordered.")]);
    let _bot = world.serve().await;

    let spot = dingtalk.mention("mei", "buying", "order bolts").await;
    for (chat, approver) in [(&slack, "lead"), (&discord, "cfo")] {
        chat.click(approver, &next_card(&**chat, &chat.dm_of(approver)).await, "Approve").await;
    }
    await_text(&*dingtalk, &spot, "Ordered.").await;
    assert_eq!(world.shop.calls().len(), 1);
}

#[tokio::test]
async fn platforms_that_are_down_or_misconfigured_do_not_stop_another() {
    let (world, (_socket, nowhere)) = (World::new().await, crate::start_up::closed_port());
    let [discord, dingtalk] =
        [fake(PlatformKind::Discord).await, fake(PlatformKind::DingTalk).await];
    [&discord, &dingtalk].into_iter().for_each(|chat| world.add(chat.clone()));
    world.configure(&format!(
        "slack.bot_token = 'xoxb-wrong-token'\ndiscord.api_url = 'http://{nowhere}'"
    ));
    world.model.script([answers("Here.")]);
    let bot = crate::rig::bot::Bot::spawn(world.command(&["serve"]));

    bot.logs("slack.bot_token").await;
    let connecting = async {
        while bot.get("/readyz").await.1 != "slack is not connected\ndiscord is not connected\n" {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    wait_or_panic("DingTalk alone to be connected", connecting).await;
    await_text(&*dingtalk, &dingtalk.dm("mei", "hi").await, "Here.").await;
}

/// It runs where there is no network at all, and every attempt to use one is traced.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_an_api_url_that_is_down_no_other_host_is_tried() {
    let world = World::new().await;
    world.add(fake(PlatformKind::Discord).await);
    world.add(fake(PlatformKind::DingTalk).await);
    world.unconfigure("mcp");
    world.configure(
        "slack.api_url = 'http://127.0.0.1:7001/api'\ndiscord.api_url = 'http://127.0.0.1:7002'\nhttp.listen = '0.0.0.0:0'
        dingtalk = { api_url = 'http://127.0.0.1:7003', oapi_url = 'http://127.0.0.1:7003' }",
    );
    let isolated = ["--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"];
    let traced = [
        &crate::rig::installed("strace"),
        "-f",
        "-qq",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        &crate::rig::binary(),
        "serve",
    ];
    let bot =
        crate::rig::bot::Bot::spawn(world.program("unshare", &[&isolated[..], &traced].concat()));

    for port in [7001, 7002, 7003] {
        bot.logs_times(&format!("sin_port=htons({port})"), 3).await;
    }
    let log = bot.log();
    let ours =
        regex::Regex::new(r#"htons\(700[123]\), sin_addr=inet_addr\("127\.0\.0\.1"\)"#).unwrap();
    let others: Vec<_> =
        log.lines().filter(|line| line.contains("sa_family=") && !ours.is_match(line)).collect();
    assert_eq!(others, [""; 0]);
}
