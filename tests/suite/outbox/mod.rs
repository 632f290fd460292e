//! Tests the outbox: sending when a platform refuses, fails, throttles or is slow.

mod doubt;
mod edits;
mod load;
mod refusals;
pub mod size;

use serde_json::json;
use teamhand_protocol::{Destination, Place, RoomId};

use crate::rig::{
    World,
    chat::Chat,
    model::{Step, answers, calls},
};

/// How the messages of a backlog are spread.
#[derive(Clone, Copy)]
pub enum Spread {
    OneOrderingKey,
    ManyOrderingKeys,
}

/// Stores this many of Mei's answers for the top of a room, an hour old and due. It names only the
/// columns of release 0.1.0, as a replica of that does.
pub async fn backlog(world: &World, chat: &dyn Chat, room: &str, count: usize, spread: Spread) {
    chat.top_level_of(room);
    let (owner, room) = (chat.person("mei"), chat.room(room));
    let place = Place::top_level_of(&RoomId::new(&room)).unwrap();
    let (route, to) = (place.route(), json!(Destination::Place(place)));
    let lane = match spread {
        Spread::OneOrderingKey => format!("'{room}'"),
        Spread::ManyOrderingKeys => format!("'{room}/' || i"),
    };
    let insert = format!(
        r#"WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < {count})
        INSERT INTO outbox (key, owner, room, route, lane, destination, kind, content, due_at, created_at)
        SELECT 'old' || i, '{owner}', '{room}', '{route}', {lane}, '{to}', 'answer',
            '{{"answer":"Report ' || i || '."}}', {0}, {0} FROM numbers ORDER BY i RETURNING key"#,
        jiff::Timestamp::now().as_millisecond() - 3_600_000,
    );
    world.database.texts(insert.leak()).await;
}

fn sends_minutes() -> [Step; 3] {
    [
        calls("write_file", json!({"path": "minutes.txt", "content": "All agreed."})),
        calls("send_file", json!({"path": "minutes.txt"})),
        answers("Attached."),
    ]
}

fn needs_approval_of(world: &World, chat: &dyn Chat, approvers: &[&str]) {
    let people: Vec<_> = approvers.iter().map(|name| chat.person(name)).collect();
    world.configure(&format!(
        r#"policy = [{{ tool = "shop__*", action = "ask", approvers = {people:?}, quorum = {} }}]"#,
        people.len()
    ));
}
