//! Tests what the Slack adapter says of the bot's channels and their readers, and what that costs.

use teamhand_protocol::{Adapter, Place, RoomChange, RoomId, RoomKind, Rooms, UserId};

use super::harness::{Bot, detached, place};
use crate::rig::{assert_has, chat::Chat, rooms::RoomControls, slack::FakeSlack};

async fn readable(rooms: &dyn Rooms, user: &str) -> Vec<String> {
    let ids = rooms.readable_by(&UserId::new(user)).await.unwrap();
    let all = rooms.list().await.unwrap();
    all.iter().filter(|it| ids.contains(&it.place.room())).map(|it| it.name.clone()).collect()
}

fn top(slack: &FakeSlack, channel: &str) -> Place {
    place(&slack.channel(channel), RoomKind::Group)
}

#[tokio::test]
async fn rights_follow_every_change_at_once() {
    let (slack, bot) = Bot::connected().await;
    let rooms = bot.adapter.rooms().unwrap();
    let has_only_members = async |id: &str| rooms.has_only_members(&top(&slack, id)).await.unwrap();
    slack.top_level_of("ops");
    slack.add_shared_channel("C0PARTNERS");
    slack.make_private("board", &["mei"]).await;
    slack.dm("mei", "hello").await;
    slack.make_outsider("far");

    let listed = rooms.list().await.unwrap();
    let listed = listed.iter().map(|it| (&*it.name, it.is_public, it.place.kind));
    let (group, shared) = (RoomKind::Group, RoomKind::Shared);
    let expected = [("board", false, group), ("ops", true, group), ("partners", true, shared)];
    assert_eq!(Vec::from_iter(listed), expected);
    assert_eq!(rooms.list().await.unwrap()[0].owner, Some(UserId::new("U0MEI")));
    assert_eq!(readable(rooms, "U0MEI").await, ["board", "ops", "partners"]);
    assert_eq!(readable(rooms, "U0OMAR").await, ["ops", "partners"]);
    assert_eq!(readable(rooms, "U0FAR").await, ["partners"]);
    assert_eq!(readable(rooms, "W0NOBODY").await, [""; 0]);
    assert!(has_only_members("C0OPS").await && has_only_members("C0BOARD").await);
    assert!(has_only_members("D0MEI").await && !has_only_members("C0PARTNERS").await);

    slack.add_guest("gus", "board").await;
    assert_eq!(readable(rooms, "U0GUS").await, ["board"]);
    assert!(has_only_members("C0OPS").await && !has_only_members("C0BOARD").await);
    slack.join_room("omar", "board").await;
    slack.leave_room("gus", "board").await;
    assert_eq!(readable(rooms, "U0OMAR").await, ["board", "ops", "partners"]);
    assert!(has_only_members("C0BOARD").await);
    slack.make_private("ops", &["mei"]).await;
    assert_eq!(readable(rooms, "U0OMAR").await, ["board", "partners"]);
    slack.deactivate("U0OMAR");
    slack.announce_user("U0OMAR").await;
    assert_eq!(readable(rooms, "U0OMAR").await, [""; 0]);

    slack.remove_bot("board").await;
    assert_eq!(readable(rooms, "U0MEI").await, ["ops", "partners"]);
    let mut changes = bot.gateway.0.borrow().changes.clone();
    assert_eq!(changes.pop(), Some(RoomChange::BotLeft(RoomId::new("slack:C0BOARD"))));
    assert!(
        matches!(changes.pop(), Some(RoomChange::PersonLeft(it)) if it.user.as_str() == "U0OMAR")
    );
    assert_eq!(changes, vec![RoomChange::Rights; 8]);
    slack.assert_no_violations();
}

#[tokio::test]
async fn five_hundred_rooms_and_thousands_of_people_take_few_calls() {
    let slack = FakeSlack::start().await;
    let adapter = detached(&slack);
    let rooms = adapter.rooms().unwrap();
    let people = Vec::from_iter((0..2_500).map(|n| slack.user(&format!("U{n}")).id().to_owned()));
    (0..498).for_each(|number| slack.add_channel(&format!("C{number}")));
    let mut members = Vec::from_iter(people[..20].iter().map(String::as_str));
    slack.add_private_channel("C0STAFF", &members);
    slack.guest("U999");
    members.push("U999");
    slack.add_private_channel("C0MIXED", &members);

    for _ in 0..2 {
        assert_eq!(readable(rooms, "U1").await.len(), 500);
        assert!(rooms.has_only_members(&top(&slack, "C0STAFF")).await.unwrap());
        assert!(!rooms.has_only_members(&top(&slack, "C0MIXED")).await.unwrap());
        for number in 100..200 {
            let name = adapter.room_name(&top(&slack, &format!("C{number}"))).await;
            assert_eq!(name, Some(number.to_string()));
        }
    }
    let methods = ["users.conversations", "users.list", "users.info", "conversations.info"];
    assert_eq!(methods.map(|method| slack.calls_to(method).len()), [2, 3, 1, 0]);
    slack.assert_no_violations();
}

#[tokio::test]
async fn an_answer_from_before_a_change_is_not_kept_and_doubt_is_an_error() {
    let slack = FakeSlack::start().await;
    let adapter = detached(&slack);
    let rooms = adapter.rooms().unwrap();
    slack.add_private_channel("C0BOARD", &["U0MEI"]);
    let hold = slack.hold("users.conversations");
    let change = async {
        hold.reached().await;
        rooms.forget_rights();
        hold.release();
    };
    tokio::join!(rooms.list(), change).0.unwrap();
    slack.add_channel("C0OPS");
    assert_eq!(rooms.list().await.unwrap().len(), 2);

    slack.fail_next("users.info", 2, "internal_error");
    assert!(rooms.readable_by(&UserId::new("U0MEI")).await.is_err());
    assert!(rooms.has_only_members(&top(&slack, "C0BOARD")).await.is_err());
    // The fake gives three members to a page, so these are more pages than are read.
    let crowd = Vec::from_iter((0..60).map(|n| slack.user(&format!("U{n}")).id().to_owned()));
    slack.add_private_channel("C0CROWD", &Vec::from_iter(crowd.iter().map(String::as_str)));
    assert!(rooms.has_only_members(&top(&slack, "C0CROWD")).await.is_err());

    slack.revoke_scope("groups:read");
    rooms.forget_rights();
    assert_eq!(readable(rooms, "U0MEI").await, ["ops"]);
    slack.revoke_scope("channels:read");
    rooms.forget_rights();
    assert_has!(rooms.list().await.unwrap_err().to_string(), "channels:read", "reinstall");
}
