//! The Slack adapter on its own, between the fake Slack and a gateway that only takes notes.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use axum::{Json, Router, routing::any};
use futures::{SinkExt, future::join_all};
use serde_json::json;
use teamhand_protocol::{
    Adapter, Addressing, Bookmark, Button, ButtonStyle, Card, ChannelId, Click, Content, Delivery,
    Destination, Form, Gateway, Incoming, MessageId, Misconfigured, NotStored, Person, PersonId,
    Place, Platform, Posted, RoomKind, Route, Row, SendError, SlashCommand, Span, Standing,
    Submission, ThreadId, UserId, WorkspaceId,
};
use teamhand_slack::SlackAdapter;
use tokio::{net::TcpListener, sync::watch, task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::rig::{
    PATIENCE,
    slack::{APP_TOKEN, BOT_TOKEN, FakeSlack, TEAM, Thread},
};

const CHANNEL: &str = "C0GENERAL";

#[derive(Default)]
struct Notes {
    messages: Vec<Incoming>,
    clicks: Vec<Click>,
    /// How many of the next messages are not stored.
    refusals: usize,
    /// Storing a message with this text hangs for as long as it is set.
    stuck: Option<&'static str>,
}

#[derive(Default)]
struct Recorder(watch::Sender<Notes>);

impl Recorder {
    async fn until(&self, wanted: impl FnMut(&Notes) -> bool) {
        timeout(PATIENCE, self.0.subscribe().wait_for(wanted)).await.unwrap().unwrap();
    }

    fn messages(&self) -> Vec<Incoming> {
        self.0.borrow().messages.clone()
    }

    fn texts(&self) -> Vec<String> {
        self.messages().into_iter().map(|message| message.markdown).collect()
    }
}

#[async_trait]
impl Gateway for Recorder {
    async fn message(&self, message: Incoming) -> Result<(), NotStored> {
        let (text, mut refused) = (message.markdown.clone(), false);
        self.0.send_modify(|notes| {
            notes.messages.push(message);
            refused = notes.refusals > 0;
            notes.refusals -= usize::from(refused);
        });
        self.until(|notes| notes.stuck != Some(&text)).await;
        if refused { Err(NotStored("the disk is full".into())) } else { Ok(()) }
    }

    async fn click(&self, click: Click) -> Result<Option<Form>, NotStored> {
        self.0.send_modify(|notes| notes.clicks.push(click));
        Ok(None)
    }

    async fn submit(&self, _: Submission) -> Result<(), NotStored> {
        Ok(())
    }

    async fn bookmarks(&self) -> Result<Vec<Bookmark>, NotStored> {
        Ok(Vec::new())
    }

    fn slash_commands(&self) -> Vec<SlashCommand> {
        Vec::new()
    }

    async fn settled(&self, _: &Route) -> Result<(), NotStored> {
        Ok(())
    }
}

fn adapter(url: &str, bot_token: &str, app_token: &str) -> Result<SlackAdapter, Misconfigured> {
    let config = json!({"bot_token": bot_token, "app_token": app_token, "api_url": url});
    SlackAdapter::new(serde_json::from_value(config).unwrap())
}

/// The message with which the adapter gives up.
async fn failure(url: &str, bot_token: &str, app_token: &str) -> String {
    let listen = async {
        let gateway = Arc::new(Recorder::default());
        adapter(url, bot_token, app_token)?.listen(gateway, CancellationToken::new()).await
    };
    timeout(PATIENCE, listen).await.unwrap().unwrap_err().0
}

struct Bot {
    adapter: Arc<SlackAdapter>,
    gateway: Arc<Recorder>,
    stop: CancellationToken,
    listening: JoinHandle<Result<(), Misconfigured>>,
}

impl Bot {
    fn listen(url: &str) -> Self {
        let adapter = Arc::new(adapter(url, BOT_TOKEN, APP_TOKEN).unwrap());
        let (gateway, stop) = (Arc::new(Recorder::default()), CancellationToken::new());
        let listening = tokio::spawn({
            let (adapter, gateway, stop) = (adapter.clone(), gateway.clone(), stop.clone());
            async move { adapter.listen(gateway, stop).await }
        });
        Self { adapter, gateway, stop, listening }
    }

    async fn connected() -> (FakeSlack, Self) {
        let slack = FakeSlack::start().await;
        let bot = Self::listen(slack.api_url());
        bot.readiness(true).await;
        (slack, bot)
    }

    /// Readiness has no event to wait on.
    async fn readiness(&self, wanted: bool) {
        let poll = async {
            while self.adapter.is_ready() != wanted {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(PATIENCE, poll).await.unwrap();
    }

    async fn send(&self, delivery: &Delivery) -> Posted {
        self.adapter.send(delivery).await.unwrap()
    }
}

fn person(user: &str) -> PersonId {
    PersonId { platform: Platform::Slack, user: UserId::new(user) }
}

fn place(thread: &Thread, kind: RoomKind) -> Place {
    Place {
        platform: Platform::Slack,
        workspace: WorkspaceId::new(TEAM),
        channel: ChannelId::new(thread.channel()),
        thread: thread.root().map(ThreadId::new),
        kind,
    }
}

fn delivery(to: Destination, content: Content) -> Delivery {
    Delivery {
        key: "key1".into(),
        to,
        owner: person("U0MEI"),
        content,
        replaces: None,
        in_doubt: false,
    }
}

fn answer(thread: &Thread, text: &str) -> Delivery {
    delivery(Destination::Place(place(thread, RoomKind::Group)), Content::Answer(text.into()))
}

fn card(rows: Vec<Row>, buttons: &[&str]) -> Content {
    let button = |label: &&str| Button {
        label: (*label).into(),
        value: label.to_lowercase(),
        style: ButtonStyle::Primary,
        typed: format!("!{label}"),
    };
    let buttons = buttons.iter().map(button).collect();
    Content::Card(Card { title: "Run it?".into(), rows, buttons })
}

fn texts(thread: &Thread) -> Vec<String> {
    thread.messages().iter().map(|message| message.text()).collect()
}

/// Paragraphs of which each takes a message of its own.
fn long_paragraphs() -> [String; 3] {
    ["一", "二", "三"].map(|sign| sign.repeat(9_000))
}

#[tokio::test]
async fn the_twins_of_a_mention_are_identical() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").mentions(CHANNEL, "is 1 &lt; 2?").await;
    let expected = Incoming {
        id: MessageId::new(thread.said().ts()),
        place: place(&thread, RoomKind::Group),
        author: person("U0MEI"),
        markdown: "is 1 < 2?".into(),
        addressing: Addressing::Bot,
        in_thread: false,
        files: Vec::new(),
        quote: None,
    };
    assert_eq!(bot.gateway.messages(), [expected.clone(), expected]);
    slack.assert_no_violations();
}

#[tokio::test]
async fn dms_threads_and_shared_channels_are_told_apart() {
    let (slack, bot) = Bot::connected().await;
    slack.add_shared_channel("C0SHARED");
    let mei = slack.user("U0MEI");
    let dm = mei.dms("hello").await;
    let shared = mei.says("C0SHARED", "hello all").await;
    mei.replies(&shared, "<@U0OMAR> look").await;

    let seen = bot.gateway.messages().into_iter().map(|m| (m.place, m.addressing, m.in_thread));
    let expected = [
        (place(&dm, RoomKind::Direct), Addressing::Bot, false),
        (place(&shared, RoomKind::Shared), Addressing::Nobody, false),
        (place(&shared, RoomKind::Shared), Addressing::Others, true),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn edits_and_the_bots_own_posts_are_acknowledged_and_dropped() {
    let (slack, bot) = Bot::connected().await;
    let mei = slack.user("U0MEI");
    let thread = mei.says(CHANNEL, "first").await;
    mei.edits(thread.said(), "second").await;
    bot.send(&answer(&thread, "mine")).await;
    slack.settled().await;
    assert_eq!(bot.gateway.texts(), ["first"]);
}

#[tokio::test]
async fn an_event_that_was_not_stored_comes_again() {
    let (slack, bot) = Bot::connected().await;
    bot.gateway.0.send_modify(|notes| notes.refusals = 1);
    slack.user("U0MEI").dms("hello").await;
    assert_eq!(bot.gateway.texts(), ["hello", "hello"]);
}

#[tokio::test]
async fn a_stuck_message_holds_up_nobody_and_the_rest_keep_their_order() {
    let (slack, bot) = Bot::connected().await;
    bot.gateway.0.send_modify(|notes| notes.stuck = Some("stuck"));
    let mei = slack.user("U0MEI");
    let stuck = mei.says(CHANNEL, "stuck").without_waiting();
    let numbers: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    join_all(numbers.iter().map(|number| mei.says(CHANNEL, number).into_future())).await;

    assert_eq!(bot.gateway.texts()[1..=20], numbers);
    bot.gateway.0.send_modify(|notes| notes.stuck = None);
    stuck.acknowledged().await;
}

#[tokio::test]
async fn a_dropped_socket_is_replaced_and_readiness_follows() {
    let (slack, bot) = Bot::connected().await;
    let hold = slack.hold("apps.connections.open");
    slack.drop_sockets();
    hold.reached().await;
    bot.readiness(false).await;
    hold.release();
    slack.user("U0MEI").dms("back?").await;
    assert!(bot.adapter.is_ready());
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_socket_that_is_asked_to_leave_serves_until_the_next_is_open() {
    let (slack, bot) = Bot::connected().await;
    bot.gateway.0.send_modify(|notes| notes.stuck = Some("slow"));
    let slow = slack.user("U0MEI").dms("slow").without_waiting();
    bot.gateway.until(|notes| !notes.messages.is_empty()).await;
    let hold = slack.hold("apps.connections.open");
    slack.send_disconnect("refresh_requested");
    hold.reached().await;
    bot.gateway.0.send_modify(|notes| notes.stuck = None);
    slow.acknowledged().await;
    hold.release();
    slack.user("U0MEI").dms("next").await;
    assert_eq!(bot.gateway.texts(), ["slow", "next"]);
}

#[tokio::test]
async fn passing_faults_at_the_start_are_retried_and_a_stop_is_clean() {
    let slack = FakeSlack::start().await;
    slack.lose_next_response("auth.test");
    slack.fail_next("apps.connections.open", 1, "internal_error");
    let bot = Bot::listen(slack.api_url());
    bot.readiness(true).await;
    bot.stop.cancel();
    timeout(PATIENCE, bot.listening).await.unwrap().unwrap().unwrap();
    assert!(!bot.adapter.is_ready());
}

#[tokio::test]
async fn a_wrong_token_is_named_with_its_remedy_and_never_shown() {
    let slack = FakeSlack::start().await;
    for (bot_token, app_token, expected) in [
        ("xoxb-wrong", APP_TOKEN, ["slack.bot_token", "invalid_auth", "OAuth & Permissions"]),
        (BOT_TOKEN, "xapp-wrong", ["slack.app_token", "invalid_auth", "connections:write"]),
        (APP_TOKEN, BOT_TOKEN, ["slack.bot_token", "swapped", "OAuth & Permissions"]),
    ] {
        let message = failure(slack.api_url(), bot_token, app_token).await;
        assert!(expected.iter().all(|words| message.contains(words)), "{message}");
        assert!(!message.contains(bot_token) && !message.contains(app_token), "{message}");
    }
}

#[tokio::test]
async fn a_token_revoked_while_listening_ends_it() {
    let (slack, bot) = Bot::connected().await;
    slack.fail_next("users.info", 1, "token_revoked");
    bot.adapter.profile(&UserId::new("U0MEI")).await.unwrap_err();
    let ended = timeout(PATIENCE, bot.listening).await.unwrap().unwrap().unwrap_err();
    assert!(ended.0.contains("slack.bot_token (token_revoked)"), "{ended}");
}

#[tokio::test]
async fn a_socket_on_another_host_than_api_url_is_not_followed() {
    let slack = FakeSlack::start().await;
    let by_name = slack.api_url().replace("127.0.0.1", "localhost");
    let message = failure(&by_name, BOT_TOKEN, APP_TOKEN).await;
    assert!(message.contains("slack.api_url handed out a socket at ws://127.0.0.1"), "{message}");
}

/// A Web API that grants these scopes and hands out the address of the listener that it returns.
async fn bare_slack(scopes: &'static str) -> (String, TcpListener) {
    let web = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let sockets = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", web.local_addr().unwrap());
    let answer = Json(json!({
        "ok": true, "user_id": "U0BOT", "bot_id": "B0BOT", "team_id": TEAM,
        "url": format!("ws://{}", sockets.local_addr().unwrap()),
    }));
    let routes = Router::new().fallback(any(([("x-oauth-scopes", scopes)], answer)));
    tokio::spawn(axum::serve(web, routes).into_future());
    (url, sockets)
}

#[tokio::test]
async fn missing_scopes_are_named() {
    let (url, _sockets) = bare_slack("app_mentions:read,im:history,im:write").await;
    let message = failure(&url, BOT_TOKEN, APP_TOKEN).await;
    assert!(
        message.contains("slack.bot_token lacks the scope chat:write, users:read"),
        "{message}"
    );
}

#[tokio::test]
async fn a_silent_socket_is_given_up() {
    let (url, sockets) =
        bare_slack("app_mentions:read,chat:write,im:history,im:write,users:read").await;
    let bot = Bot::listen(&url);
    let (stream, _) = timeout(PATIENCE, sockets.accept()).await.unwrap().unwrap();
    let mut silent = tokio_tungstenite::accept_async(stream).await.unwrap();
    silent.send(r#"{"type": "hello"}"#.into()).await.unwrap();
    bot.readiness(true).await;

    let _successor = timeout(PATIENCE, sockets.accept()).await.unwrap().unwrap();
    bot.readiness(false).await;
}

#[tokio::test]
async fn the_directory_knows_everyones_standing() {
    let (slack, bot) = Bot::connected().await;
    slack.guest("U0GUEST");
    slack.outsider("U0FAR");
    slack.deactivate("U0LEFT");
    slack.other_bot("U0ALERT").says(CHANNEL, "disk full").await;
    let alerter = bot.gateway.messages()[0].author.user.to_string();
    for (user, standing) in [
        ("U0MEI", Standing::Member),
        ("U0GUEST", Standing::Guest),
        ("U0FAR", Standing::Outsider),
        ("U0LEFT", Standing::Gone),
        ("W0NOBODY", Standing::Gone),
        ("U0ALERT", Standing::Bot),
        (&alerter, Standing::Bot),
    ] {
        let profile = bot.adapter.profile(&UserId::new(user)).await.unwrap();
        assert_eq!(profile.standing, standing, "{user}");
    }
}

#[tokio::test]
async fn many_questions_about_one_person_cost_one_look_up_and_a_failure_is_not_kept() {
    let (slack, bot) = Bot::connected().await;
    let mei = UserId::new("U0MEI");
    slack.fail_next("users.info", 1, "internal_error");
    assert!(matches!(bot.adapter.profile(&mei).await, Err(SendError::Passing(_))));
    for profile in join_all((0..20).map(|_| bot.adapter.profile(&mei))).await {
        assert_eq!(profile.unwrap().person, Person { id: person("U0MEI"), name: "Mei".into() });
    }
    assert_eq!(slack.calls_to("users.info").len(), 2);
}

#[tokio::test]
async fn an_answer_neither_pings_nor_unfurls() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    bot.send(&answer(&thread, "**Hi** <!channel> `<@U0OMAR>` ![x](https://a.example/x)")).await;

    let shown = "**Hi** &lt;\u{200B}!channel&gt; `<\u{200B}@U0OMAR>` [x](https://a.example/x)";
    assert_eq!(texts(&thread), [shown]);
    let call = &slack.calls_to("chat.postMessage")[0].args;
    let fallback = "Hi &lt;\u{200B}!channel&gt; &lt;\u{200B}@U0OMAR&gt; x (https://a.example/x)";
    assert_eq!(call["text"], fallback);
    assert_eq!([&call["unfurl_links"], &call["unfurl_media"]], [false, false]);
    slack.assert_no_violations();
}

#[tokio::test]
async fn an_answer_whose_formatting_is_refused_still_arrives() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    slack.fail_next("chat.postMessage", 1, "invalid_blocks");
    bot.send(&answer(&thread, "# Totals")).await;
    assert_eq!(texts(&thread), ["# Totals"]);
}

#[tokio::test]
async fn a_delivery_in_doubt_sends_only_the_missing_parts() {
    let (slack, bot) = Bot::connected().await;
    let mei = slack.user("U0MEI");
    let busy = mei.says(CHANNEL, "hi").await;
    // More than one page of replies comes before the answer.
    join_all((0..210).map(|_| mei.replies(&busy, "chatter").into_future())).await;

    for thread in [busy, mei.dm()] {
        let first = answer(&thread, &long_paragraphs().join("\n\n"));
        slack.lose_next_response("chat.postMessage");
        assert!(matches!(bot.adapter.send(&first).await, Err(SendError::Passing(_))));
        assert_eq!(thread.messages().len(), 1);
        let again = Delivery { in_doubt: true, ..first };
        assert_eq!(bot.send(&again).await, bot.send(&again).await);
        assert_eq!(texts(&thread), long_paragraphs());
    }
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_delivery_in_doubt_is_repeated_only_if_it_can_never_be_read_back() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    let again = Delivery { in_doubt: true, ..answer(&thread, "Done") };
    bot.send(&again).await;
    slack.fail_next("conversations.replies", 1, "internal_error");
    assert!(matches!(bot.adapter.send(&again).await, Err(SendError::Passing(_))));
    assert_eq!(texts(&thread), ["Done"]);
    slack.fail_next("conversations.replies", 1, "missing_scope");
    bot.send(&again).await;
    assert_eq!(texts(&thread), ["Done", "Done"]);
}

#[tokio::test]
async fn a_short_throttle_is_waited_out_and_a_long_one_is_reported_and_remembered() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    slack.throttle_next("chat.postMessage", 1, 1);
    bot.send(&answer(&thread, "One")).await;
    slack.throttle_next("chat.postMessage", 1, 600);
    for _ in 0..2 {
        let outcome = bot.adapter.send(&answer(&thread, "Two")).await;
        assert!(matches!(outcome, Err(SendError::Throttled(wait)) if wait.as_secs() > 500));
    }
    assert_eq!(slack.calls_to("chat.postMessage").len(), 3);
    assert_eq!(texts(&thread), ["One"]);
}

#[tokio::test]
async fn a_burst_of_posts_stays_within_the_channels_budget() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    let post = answer(&thread, "Again");
    join_all((0..12).map(|_| bot.send(&post))).await;
    assert_eq!(thread.messages().len(), 12);
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_permanent_refusal_names_its_remedy() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    slack.fail_next("chat.postMessage", 1, "not_in_channel");
    let outcome = bot.adapter.send(&answer(&thread, "Done")).await;
    assert!(matches!(outcome, Err(SendError::Permanent(message)) if message.contains("/invite")));
}

#[tokio::test]
async fn a_card_is_literal_then_rewritten_then_removed() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    let to = Destination::Place(place(&thread, RoomKind::Group));
    let code = "```*a* &amp; <!here>\n  https://a.example";
    let mei = Span::Person(Person { id: person("U0MEI"), name: "Mei".into() });
    let rows = vec![Row::Code(code.into()), Row::Text(vec![Span::Text("For ".into()), mei])];

    let open = bot.send(&delivery(to.clone(), card(rows.clone(), &["Approve", "Reject"]))).await;
    let shown = thread.next_message().await;
    assert_eq!(shown.text(), format!("Run it?\n{code}\nFor <@U0MEI>"));
    assert_eq!(shown.buttons(), ["Approve", "Reject"]);
    let fallback = "Run it?\n```*a* &amp;amp; &lt;\u{200B}!here&gt;\n  https://a.example\nFor Mei";
    assert_eq!(shown.raw()["text"], fallback);

    let rewrite = Delivery { replaces: Some(open), ..delivery(to.clone(), card(rows, &[])) };
    let decided = bot.send(&rewrite).await;
    let edited = thread.edited(&shown, |card| card.buttons().is_empty()).await;
    assert_eq!(edited.text(), shown.text());
    assert!(!edited.raw()["text"].as_str().unwrap().contains("a.example"));

    let removal = Delivery { replaces: Some(decided), ..delivery(to, Content::Nothing) };
    bot.send(&removal).await;
    bot.send(&removal).await;
    assert_eq!(thread.messages(), []);
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_long_card_shows_every_row_above_its_buttons_and_can_shrink() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    let to = Destination::Place(place(&thread, RoomKind::Group));
    let rows = vec![Row::Code("<".repeat(Card::ROW_LIMIT)); 12];
    let posted = bot.send(&delivery(to.clone(), card(rows, &["Approve"]))).await;
    assert_eq!(texts(&thread).concat().matches('<').count(), 12 * Card::ROW_LIMIT);
    let buttons: Vec<_> = thread.messages().iter().map(|part| part.buttons().len()).collect();
    assert_eq!(buttons, [0, 1]);

    bot.send(&Delivery { replaces: Some(posted), ..delivery(to, card(Vec::new(), &[])) }).await;
    assert_eq!(texts(&thread), ["Run it?"]);
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_click_names_the_place_of_the_conversation() {
    let (slack, bot) = Bot::connected().await;
    slack.add_shared_channel("C0SHARED");
    let mei = slack.user("U0MEI");
    for said in [mei.says(CHANNEL, "a"), mei.says("C0SHARED", "b"), mei.dms("c")] {
        let thread = said.await;
        let id = MessageId::new(thread.said().ts());
        let asked = bot.gateway.messages().into_iter().find(|message| message.id == id).unwrap();
        let to = Destination::Place(asked.place.clone());
        bot.send(&delivery(to, card(Vec::new(), &["Approve"]))).await;
        mei.clicks(&thread.next_message().await, "Approve").await;
        let click = bot.gateway.0.borrow().clicks.last().cloned().unwrap();
        assert_eq!(
            (click.place, click.clicker, &*click.value),
            (asked.place, asked.author, "approve")
        );
    }
}

#[tokio::test]
async fn an_aside_is_ephemeral_where_it_can_be_and_a_dm_otherwise() {
    let (slack, bot) = Bot::connected().await;
    let mei = slack.user("U0MEI");
    let thread = mei.says(CHANNEL, "hi").await;
    let notice = |to, text: &str| delivery(to, Content::Notice(text.into()));
    let aside = |thread, kind| Destination::Aside(place(thread, kind), person("U0MEI"));

    bot.send(&notice(aside(&thread, RoomKind::Group), "Here")).await;
    assert_eq!(thread.next_ephemeral(&mei).await.text(), "Here");
    mei.leaves(CHANNEL);
    bot.send(&notice(aside(&thread, RoomKind::Group), "Left")).await;
    let dm = mei.dm();
    bot.send(&notice(aside(&dm, RoomKind::Direct), "In a DM")).await;
    bot.send(&notice(Destination::Person(person("U0MEI")), "To you")).await;
    assert_eq!(texts(&dm), ["Left", "In a DM", "To you"]);
    assert_eq!(thread.messages(), []);
    slack.assert_no_violations();
}
