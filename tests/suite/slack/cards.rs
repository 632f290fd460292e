//! Tests the Slack adapter's cards, clicks and private notices.

use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Delivery, Destination, MessageId, Person, RoomKind, Row,
    Span,
};

use super::harness::{Bot, CHANNEL, delivery, person, place, texts};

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
    let rows = vec![Row::Code("<".repeat(Card::MAX_ROW_CHARS)); 12];
    let posted = bot.send(&delivery(to.clone(), card(rows, &["Approve"]))).await;
    assert_eq!(texts(&thread).concat().matches('<').count(), 12 * Card::MAX_ROW_CHARS);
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
    // Slack shows an ephemeral message only in a thread that has begun.
    mei.replies(&thread, "anyone?").await;
    let notice = |to, text: &str| delivery(to, Content::Notice(text.into()));
    let aside = |thread, kind| Destination::Ephemeral(place(thread, kind), person("U0MEI"));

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
