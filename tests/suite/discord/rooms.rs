//! Tests what the Discord adapter says of the bot's channels and their readers, and what that costs.

use teamhand_protocol::{Adapter, Membership, Place, RoomChange, RoomId, RoomKind};

use super::{Harness, place};
use crate::rig::{
    chat::Chat,
    discord::{
        BOT, BOT_ROLE, GUILD, VOICE,
        permissions::{CONNECT, Overwrite, READ_MESSAGE_HISTORY, VIEW_CHANNEL},
    },
    rooms::RoomControls,
};

impl Harness {
    async fn readable(&self, who: &str) -> Vec<String> {
        let rooms = self.adapter.rooms().unwrap();
        let ids = rooms.readable_by(&self.user(who)).await.unwrap();
        let all = rooms.list().await.unwrap();
        all.iter().filter(|it| ids.contains(&it.place.room())).map(|it| it.name.clone()).collect()
    }

    async fn public(&self) -> Vec<String> {
        let all = self.adapter.rooms().unwrap().list().await.unwrap();
        all.iter().filter(|it| it.is_public).map(|it| it.name.clone()).collect()
    }

    async fn has_only_members(&self, room: &str) -> bool {
        let place = place(&self.discord.channel(room));
        self.adapter.rooms().unwrap().has_only_members(&place).await.unwrap()
    }

    /// The rooms that the core was told the bot has left, since the last call.
    fn left(&self) -> Vec<String> {
        let left = self.changes().into_iter().filter_map(|change| match change {
            RoomChange::BotLeft(room) => Some(room.to_string()),
            _ => None,
        });
        left.collect()
    }
}

#[tokio::test]
async fn a_channel_is_public_only_if_nothing_keeps_anybody_from_its_history() {
    let harness = Harness::new().await;
    let discord = &harness.discord;
    let (staff, interns) = (discord.role("staff"), discord.role("interns"));
    let omar = harness.user("omar").as_str().parse().unwrap();
    discord.channel("ops");
    discord.channel_of_kind("call", VOICE);
    discord.channel_of_kind("lounge", VOICE);
    for (room, target, overwrite) in [
        ("call", GUILD, Overwrite::deny(CONNECT)),
        ("call", BOT_ROLE, Overwrite::allow(CONNECT)),
        ("staff", GUILD, Overwrite::deny(VIEW_CHANNEL)),
        ("staff", staff, Overwrite::allow(VIEW_CHANNEL)),
        ("staff", BOT_ROLE, Overwrite::allow(VIEW_CHANNEL)),
        ("no-interns", interns, Overwrite::deny(VIEW_CHANNEL)),
        ("no-past", omar, Overwrite::deny(READ_MESSAGE_HISTORY)),
        ("no-bot", BOT, Overwrite::deny(READ_MESSAGE_HISTORY)),
    ] {
        discord.overwrite(room, target, overwrite).await;
    }
    discord.restrict_by_age("adult").await;
    discord.private_thread("ops", "mei");
    discord.channel_in_unlisted_server();
    discord.set_roles("mei", &["staff"]).await;
    discord.set_roles("li", &["interns"]).await;
    discord.make_server_owner("boss").await;
    discord.make_outsider("eve");

    assert_eq!(harness.public().await, ["ops", "lounge"]);
    for (who, expected) in [
        ("boss", &["ops", "call", "lounge", "staff", "no-interns", "no-past"][..]),
        ("mei", &["ops", "lounge", "staff", "no-interns", "no-past"]),
        ("omar", &["ops", "lounge", "no-interns"]),
        ("li", &["ops", "lounge", "no-past"]),
        ("eve", &[]),
    ] {
        assert_eq!(harness.readable(who).await, expected, "{who}");
    }
    let listed = harness.adapter.rooms().unwrap().list().await.unwrap();
    assert_eq!((listed.len(), &listed[0].owner), (7, &Some(harness.user("boss"))));
    for (room, expected) in [("ops", true), ("staff", true), ("lounge", false), ("no-bot", false)] {
        assert_eq!(harness.has_only_members(room).await, expected, "{room}");
    }
}

#[tokio::test]
async fn rights_follow_every_change_to_a_channel_at_once() {
    let harness = Harness::listening().await;
    let discord = &harness.discord;
    discord.channel("ops");
    discord.make_private("board", &["mei"]).await;
    assert_eq!(harness.readable("mei").await, ["ops", "board"]);
    assert_eq!(harness.readable("omar").await, ["ops"]);

    discord.add_guest("gus", "board").await;
    assert_eq!(harness.readable("gus").await, ["board"]);
    assert!(harness.has_only_members("ops").await && !harness.has_only_members("board").await);
    discord.join_room("omar", "board").await;
    discord.leave_room("gus", "board").await;
    assert_eq!(harness.readable("omar").await, ["ops", "board"]);
    assert!(harness.has_only_members("board").await);

    assert!(harness.changes().iter().all(|change| *change == RoomChange::Rights));
    discord.make_private("ops", &["mei"]).await;
    assert_eq!(harness.changes(), [RoomChange::Rights]);
    assert_eq!(harness.readable("omar").await, ["board"]);
    assert_eq!(harness.public().await, [""; 0]);
}

#[tokio::test]
async fn the_core_is_told_of_each_way_to_lose_a_room() {
    let harness = Harness::listening().await;
    let discord = &harness.discord;
    let names = ["hidden", "no-past", "by-role", "deleted", "last"];
    let [hidden, no_past, by_role, deleted, last] = names.map(|name| [discord.room(name)]);
    let thread = discord.private_thread("last", "mei");
    discord.overwrite("by-role", GUILD, Overwrite::deny(VIEW_CHANNEL)).await;
    discord.overwrite("by-role", BOT_ROLE, Overwrite::allow(VIEW_CHANNEL)).await;
    assert_eq!(harness.left(), by_role);

    discord.remove_bot("hidden").await;
    assert_eq!(harness.left(), hidden);
    discord.overwrite("no-past", BOT, Overwrite::deny(READ_MESSAGE_HISTORY)).await;
    assert_eq!(harness.left(), no_past);
    discord.set_roles("teamhand", &[]).await;
    assert_eq!(harness.left(), by_role);
    discord.delete_channel(&discord.channel("deleted")).await;
    assert_eq!(harness.left(), deleted);
    discord.delete_channel(&thread).await;
    let thread = Place { kind: RoomKind::PrivateThread, ..place(&thread) };
    assert_eq!(harness.changes(), [RoomChange::BotLeft(thread.room())]);

    assert_eq!(harness.readable("mei").await, ["last"]);
    discord.kick("teamhand").await;
    assert_eq!(harness.changes(), [RoomChange::Rights, RoomChange::BotLeft(RoomId::new(&last[0]))]);
    assert_eq!(harness.readable("mei").await, [""; 0]);
}

#[tokio::test]
async fn members_are_followed_while_the_optional_intent_is_on_and_it_works_on_without() {
    let harness = Harness::new().await;
    let (discord, adapter) = (&harness.discord, &harness.adapter);
    discord.switch_members_intent(true);
    harness.listen();
    discord.connected().await;
    discord.make_private("staff", &[]).await;
    discord.overwrite("staff", discord.role("staff"), Overwrite::allow(VIEW_CHANNEL)).await;
    let omar = discord.person("omar").parse().unwrap();
    assert_eq!(harness.readable("omar").await, [""; 0]);

    harness.changes();
    discord.set_roles("omar", &["staff"]).await;
    assert_eq!(harness.readable("omar").await, ["staff"]);
    assert_eq!(adapter.profile(&omar).await.unwrap().membership, Membership::Member);
    discord.kick("omar").await;
    assert_eq!(harness.readable("omar").await, [""; 0]);
    assert_eq!(adapter.profile(&omar).await.unwrap().membership, Membership::Outsider);
    assert_eq!(harness.changes(), [RoomChange::Rights, RoomChange::PersonLeft(omar.clone())]);

    discord.switch_members_intent(false);
    discord.wait("a new session", |state| (state.gateway.established == 2).then_some(())).await;
    discord.dm("mei", "still there?").await;
    assert_eq!(harness.hears().await.markdown, "still there?");
}

#[tokio::test]
async fn five_hundred_rooms_take_few_calls_and_doubt_is_an_error() {
    let harness = Harness::new().await;
    let (discord, rooms) = (&harness.discord, harness.adapter.rooms().unwrap());
    discord.grow_server(2_500, 500);
    for _ in 0..2 {
        assert_eq!(harness.readable("member7").await.len(), 500);
        for name in (100..200).map(|number| format!("room{number}")) {
            assert!(harness.has_only_members(&name).await);
            let place = place(&discord.channel(&name));
            assert_eq!(harness.adapter.room_name(&place).await, Some(name));
        }
    }
    // The bot's id, the server, its channels and two members.
    assert_eq!(discord.requests(""), 5);

    discord.garble_lookups(true);
    assert!(rooms.readable_by(&harness.user("member8")).await.is_err());
    rooms.forget_rights();
    assert!(rooms.list().await.is_err());
    assert!(rooms.has_only_members(&place(&discord.channel("room1"))).await.is_err());
}
