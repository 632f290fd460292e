//! Tests that each adapter can send to rooms and people that the bot has never heard from, and
//! private notices to one reader.

use teamhand_protocol::{
    Bookmark, Card, Click, Content, Destination, File, MessageId, Place, RoomId, RoomKind,
    SendError, WorkspaceId,
};

use super::{Harness, request};
use crate::rig::{
    chat::{Chat, Spot},
    dingtalk::{CORP, FakeDingTalk},
    discord::FakeDiscord,
    slack::FakeSlack,
};

/// A file, a card, the lead's click on it, and its edit.
async fn ask_lead(harness: &Harness, spot: &Spot, to: &Destination) -> Click {
    let (chat, file) = (&harness.chat, File { name: "arguments.json".into(), bytes: "{}".into() });
    harness.send(to, Content::File(file.clone())).await;
    let posted = harness.send(to, Content::Card(request())).await;
    assert_eq!(chat.next_post(spot).await.files, [(file.name, file.bytes.into())]);
    let card = chat.next_post(spot).await;
    chat.click("lead", &card, "Go").await;
    let click = harness.next_click().await;
    harness.edit(to, posted, Card { title: "Done".into(), ..Card::default() }).await;
    chat.await_post(spot, &card.id, &|it| it.buttons.is_empty() && it.text.contains("Done")).await;
    click
}

async fn ask_in_approvals(harness: &Harness) -> Click {
    ask_lead(harness, &harness.chat.top_level_of("approvals"), &harness.top_level_of("approvals"))
        .await
}

#[test]
fn only_a_room_of_a_chat_platform_has_a_top() {
    crate::rig::platforms::register_chat_services();
    let top =
        |room: &str| Place::top_level_of(&RoomId::new(room)).map(|place| place.room().to_string());
    assert_eq!(top("dingtalk:cid+a:b==").as_deref(), Some("dingtalk:cid+a:b=="));
    assert_eq!(
        ["C0A", "slack:", "slack: C0A", "irc:a", "terminal:me"].map(top),
        [const { None }; 5]
    );
}

#[tokio::test]
async fn a_room_that_is_only_named_takes_files_and_cards_and_its_clicks_have_their_true_place() {
    for harness in Harness::all().await {
        harness.chat.dm("mei", "order bolts").await;
        harness.next_message().await;

        let click = ask_in_approvals(&harness).await;

        harness.chat.mention("mei", "approvals", "hi").await;
        let room = Place { thread: None, ..harness.next_message().await.place };
        assert_eq!((click.place, click.clicker), (room, harness.person("lead")));
    }
}

#[tokio::test]
async fn a_click_in_a_named_slack_channel_says_that_it_is_shared() {
    let slack = FakeSlack::start().await;
    slack.add_shared_channel("C0APPROVALS");
    let click = ask_in_approvals(&Harness::on(&slack, "").await).await;
    assert_eq!(click.place.kind, RoomKind::Shared);
}

#[tokio::test]
async fn a_named_discord_channel_must_be_in_a_listed_server() {
    let discord = FakeDiscord::start().await;
    let (harness, spot) = (Harness::on(&discord, "").await, discord.channel_in_unlisted_server());
    let place = Place::top_level_of(&RoomId::new(format!("discord:{}", spot.channel))).unwrap();

    let sent = harness.try_send(&Destination::Place(place), Content::Card(request()), None).await;

    assert!(
        matches!(sent, Err(SendError::Permanent(why)) if why.to_string().contains("discord.guilds"))
    );
    assert_eq!(discord.posts(&spot), []);
}

#[tokio::test]
async fn in_a_named_dingtalk_group_a_click_is_staffs_only_if_the_organisation_is_known_to_be_ours()
{
    let configured = format!("corp_id = {CORP:?}");
    for (settings, was_heard, is_foreign, clicker) in [
        (configured.as_str(), false, false, "staff-lead"),
        ("", true, false, "staff-lead"),
        ("", true, true, "outsider:staff-lead"),
        ("", false, false, "outsider:staff-lead"),
    ] {
        let ding = FakeDingTalk::start().await;
        let harness = Harness::on(&ding, settings).await;
        if was_heard {
            let elsewhere = Place::top_level_of(&RoomId::new(ding.room("general"))).unwrap();
            let place = Place { workspace: WorkspaceId::new(CORP), ..elsewhere };
            let bookmark = Bookmark { place, last: MessageId::new("msg") };
            harness.core.0.send_modify(|notes| notes.bookmarks.push(bookmark));
        }
        if is_foreign {
            ding.make_outsider("lead");
        }
        assert_eq!(ask_in_approvals(&harness).await.clicker.user.as_str(), clicker);
    }
}

#[tokio::test]
async fn a_person_who_never_wrote_gets_a_file_and_a_card() {
    for harness in Harness::all().await {
        let (dm, lead) = (harness.chat.dm_of("lead"), harness.person("lead"));
        let click = ask_lead(&harness, &dm, &Destination::Person(lead.clone())).await;
        assert_eq!((click.place.kind, click.clicker), (RoomKind::Direct, lead));
    }
}

#[tokio::test]
async fn a_long_aside_after_a_click_arrives_whole_and_once() {
    let lines: Vec<_> =
        (0..1_000).map(|number| format!("line{number:04} 一行结果 words")).collect();
    for harness in Harness::all().await {
        let (chat, spot) = (&harness.chat, harness.chat.mention("mei", "general", "go").await);
        let place = harness.next_message().await.place;
        harness.send(&Destination::Place(place), Content::Card(request())).await;
        chat.click("mei", &chat.next_post(&spot).await, "Go").await;
        let click = harness.next_click().await;

        let to = Destination::Ephemeral(click.place, click.clicker);
        harness.send(&to, Content::Notice(lines.join("\n\n"))).await;

        let mut read = Vec::new();
        while read.len() < lines.len() {
            let part = chat.next_ephemeral_post("mei", &spot).await.text;
            read.extend(part.lines().filter(|it| !it.is_empty()).map(|it| it.trim().to_owned()));
        }
        assert_eq!(read, lines);
        assert_eq!(chat.posts(&spot).len(), 1);
    }
}
