//! Tests MCP elicitation: a server's question becomes a form in chat.

use serde_json::json;

use super::{in_both_eras, world_with};
use crate::rig::{
    assert_has,
    office::{CallFault, Office, ProtocolVersion},
};

in_both_eras! {
    async fn a_long_form_is_asked_in_parts_and_a_misfit_again(version) {
        let office = Office::open(version).await;
        let world = world_with(&office.settings()).await;
        let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));

        let dm = mei.dms("call office__book").await;
        let card = dm.next_message().await;
        assert_has!(card.text(), "office", "Which room?", "Guests: a whole number; at least 1");
        mei.clicks(&card, &card.buttons()[0]).await;
        mei.fills_modal(&[("Guests", "a few"), ("Day", "2027-01-04"), ("Lunch", "Yes"), ("Room", "Cellar")]).await;

        let card = dm.next_message().await;
        assert_has!(card.text(), "Guests: that did not fit", "screen, pens");
        mei.clicks(&card, &card.buttons()[0]).await;
        mei.fills_modal(&[("Guests", "4"), ("Kit", "Pens, screen")]).await;

        assert_has!(dm.next_message().await.text(), "heard \"accept\"");
        let content = json!({"guests": 4, "day": "2027-01-04", "lunch": true, "room": "r2", "hours": 1.5, "kit": ["pens", "screen"]});
        assert_eq!(office.state().answers, [json!({"action": "accept", "content": content})]);
        assert_eq!(office.calls(), ["book"]);
    }

    async fn cancel_a_typed_reply_and_stop_each_reach_the_server(version) {
        let office = Office::open(version).await;
        let world = world_with(&office.settings()).await;
        let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));

        for (way, before) in ["Cancel", "never mind", "!stop"].into_iter().zip(0..) {
            let dm = mei.dms("call office__book").await;
            let card = dm.next_message_where(|message| !message.buttons().is_empty()).await;
            if way == "Cancel" { mei.clicks(&card, way) } else { mei.dms(way) }.await;
            office.until(way, |state| state.answers.len() > before).await;
            world.settled().await;
        }
        assert_eq!(office.state().answers, vec![json!({"action": "cancel"}); 3]);
        assert_eq!(office.calls(), ["book"; 3]);
    }

    async fn a_link_to_open_goes_by_dm_and_nowhere_else(version) {
        let office = Office::open(version).await;
        let world = world_with(&office.settings()).await;
        let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));

        let thread = mei.mentions("C0GENERAL", "call office__pay").await;
        let card = thread.next_message().await;
        assert_has!(mei.dm().next_message().await.text(), "office", "https://pay.example/k3y");
        mei.clicks(&card, "Done").await;
        assert_has!(thread.next_message().await.text(), "heard \"accept\"");

        let mut seen = world.database.texts("SELECT event FROM journal UNION ALL SELECT approval FROM approvals").await;
        seen.extend(thread.messages().iter().map(|message| message.raw().to_string()));
        assert!(!seen.concat().contains("k3y"));
    }
}

#[tokio::test]
async fn after_a_restart_a_modern_call_goes_on_and_a_legacy_one_has_an_unknown_outcome() {
    for version in [ProtocolVersion::Modern, ProtocolVersion::Legacy] {
        let office = Office::open(version).await;
        let world = world_with(&office.settings()).await;
        let (bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
        let thread = mei.mentions("C0GENERAL", "call office__pay").await;
        let card = thread.next_message().await;
        world.settled().await;
        bot.kill().await;

        let _bot = world.serve().await;
        mei.clicks(&card, "Done").await;
        let next = thread.next_message().await;
        assert_eq!(office.calls(), ["pay"]);
        if version == ProtocolVersion::Modern {
            assert_has!(next.text(), "heard \"accept\"");
        } else {
            mei.clicks(&next, "Run again").await;
            assert_eq!(thread.next_message().await.buttons(), ["Done", "Cancel"]);
            assert_eq!(office.calls(), ["pay", "pay"]);
        }
    }
}

#[tokio::test]
async fn over_http_two_people_each_get_their_own_question() {
    let office = Office::open(ProtocolVersion::Legacy).await;
    let world = world_with(&office.settings()).await;
    let _bot = world.serve().await;

    let booking = world.slack.user("U0MEI").mentions("C0GENERAL", "call office__book").await;
    assert_has!(booking.next_message().await.text(), "Which room?");
    let paying = world.slack.user("U0OMAR").mentions("C0GENERAL", "call office__pay").await;
    assert_eq!(paying.next_message().await.buttons(), ["Done", "Cancel"]);
}

#[tokio::test]
async fn a_call_that_is_refused_until_a_link_is_opened_is_sent_again_only_after_done() {
    let office = Office::open(ProtocolVersion::Legacy).await;
    let world = world_with(&office.settings()).await;
    let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));

    for (button, outcome, sent) in [("Cancel", "did not open", 1), ("Done", "note_write for", 2)] {
        office.change(|state| {
            (state.next_fault, state.calls) = (Some(CallFault::WantsVisit), Vec::new())
        });
        let thread = mei.mentions("C0GENERAL", "call office__note_write").await;
        let card = thread.next_message().await;
        assert_has!(mei.dm().next_message().await.text(), "office", "https://pay.example/k3y");
        assert_eq!(office.calls(), ["note_write"]);

        mei.clicks(&card, button).await;
        assert_has!(thread.next_message().await.text(), outcome);
        assert_eq!(office.calls(), vec!["note_write"; sent]);
    }
    let seen = world
        .database
        .texts("SELECT event FROM journal UNION ALL SELECT approval FROM approvals")
        .await;
    assert!(!seen.concat().contains("k3y"));
}
