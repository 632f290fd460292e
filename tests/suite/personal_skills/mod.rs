//! Tests personal skills, which the agent saves for one person.

mod installing;
mod privacy;
mod promotion;
mod saving;
mod versions;

use serde_json::{Value, json};

use crate::rig::{
    World,
    chat::{Chat, Post, Spot},
    model::{Step, answers, calls},
    platforms::{await_text, next_where},
};

/// The model offers a skill. Its card has Approve.
pub fn saves(name: &str, description: &str, body: &str) -> Step {
    calls("save_skill", json!({"content": manifest(name, description, body)}))
}

fn manifest(name: &str, description: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\n{body}")
}

fn loads(name: &str) -> Step {
    calls("load_skill", json!({"name": name}))
}

/// A person in their DM, or in a room.
#[derive(Clone, Copy)]
struct Actor<'a> {
    world: &'a World,
    chat: &'a dyn Chat,
    who: &'a str,
    room: Option<&'a str>,
}

impl<'a> Actor<'a> {
    fn of(world: &'a World, chat: &'a dyn Chat, who: &'a str) -> Self {
        // Calling an on-demand tool offers it, and a promotion changes the system message.
        world.expect_epochs(6);
        Self { world, chat, who, room: None }
    }

    fn in_room(self, room: &'a str) -> Self {
        Self { room: Some(room), ..self }
    }

    async fn says(self, text: &str) -> Spot {
        match self.room {
            Some(room) => self.chat.mention(self.who, room, text).await,
            None => self.chat.dm(self.who, text).await,
        }
    }

    /// The model makes the step. Returns the next card with Approve.
    async fn is_offered(self, step: Step) -> (Spot, Post) {
        self.world.model.script([step, answers("That is settled.")]);
        let spot = self.says("keep that").await;
        let card = card_with(self.chat, &spot, "Approve").await;
        (spot, card)
    }

    async fn approves(self, step: Step) {
        let (spot, card) = self.is_offered(step).await;
        self.chat.click(self.who, &card, "Approve").await;
        await_text(self.chat, &spot, "That is settled.").await;
        crate::rig::assert_has!(self.world.model.last_request().last_text(), "Saved the skill");
    }

    /// What the model gets back for the step's last call.
    async fn result_of(self, step: Step) -> String {
        self.world.model.script([step, answers("I have looked.")]);
        await_text(self.chat, &self.says("have a look").await, "I have looked.").await;
        self.world.model.last_request().last_text().to_owned()
    }

    /// What `load_skill` gives in a new conversation.
    async fn reads(self, name: &str) -> String {
        if self.room.is_none() {
            self.types("!new", "new conversation").await;
        }
        self.result_of(loads(name)).await
    }

    /// In their DM.
    async fn types(self, command: &str, reply: &str) {
        await_text(self.chat, &self.chat.dm(self.who, command).await, reply).await;
    }

    async fn next_card_with(self, label: &str) -> Post {
        card_with(self.chat, &self.chat.dm_of(self.who), label).await
    }

    /// Presses a button in their DM, in the first row where the card is a list.
    async fn presses(self, card: &Post, label: &str, reply: &str) {
        let button = card.control(|button| button.label.starts_with(label));
        self.chat.press(self.who, card, button, &button.value).await;
        await_text(self.chat, &self.chat.dm_of(self.who), reply).await;
    }

    /// All that they can read in their DM.
    fn has_read(self) -> String {
        text_in(self.chat, &self.chat.dm_of(self.who))
    }
}

async fn card_with(chat: &dyn Chat, spot: &Spot, label: &str) -> Post {
    next_where(chat, spot, |post| post.buttons.iter().any(|it| it.starts_with(label))).await
}

fn text_in(chat: &dyn Chat, spot: &Spot) -> String {
    let whole = |post: Post| {
        let files = post.files.into_iter().map(|(_, bytes)| String::from_utf8(bytes).unwrap());
        [post.text].into_iter().chain(files).collect::<Vec<_>>()
    };
    chat.posts(spot).into_iter().flat_map(whole).collect::<Vec<_>>().join("\n")
}

async fn stored(world: &World) -> Vec<Value> {
    let packages = world.database.texts("SELECT package FROM skills ORDER BY id").await;
    packages.iter().map(|package| serde_json::from_str(package).unwrap()).collect()
}
