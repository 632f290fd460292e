//! The fake Discord's implementation of `Chat`.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    BOT, FakeDiscord, GUILD, TOKEN,
    interactions::{COMPONENT, Interaction, SUBMISSION},
    rest::WINDOW,
    rules::{items, text},
    state::{State, channel_of, id_in},
};
use crate::rig::chat::{Chat, Control, Post, Refused, Spot, Upload};

pub(super) fn mentioning(text: &str) -> String {
    format!("<@{BOT}> {text}")
}

#[async_trait]
impl Chat for FakeDiscord {
    fn settings(&self) -> String {
        let api_url = self.api_url();
        format!("[discord]\ntoken = \"{TOKEN}\"\nguilds = [\"{GUILD}\"]\napi_url = \"{api_url}\"\n")
    }

    fn person(&self, name: &str) -> String {
        format!("discord:{}", self.change(|state| state.user(name)))
    }

    fn room(&self, name: &str) -> String {
        format!("discord:{}", self.channel(name).channel)
    }

    fn top_level_of(&self, room: &str) -> Spot {
        self.channel(room)
    }

    fn set_group(&self, name: &str, members: &[&str]) -> String {
        let role = self.role(name);
        self.change(|state| {
            let members = Vec::from_iter(members.iter().map(|who| state.user(who)));
            for (id, user) in &mut state.users {
                user.roles.retain(|it| *it != role);
                user.roles.extend(members.contains(id).then_some(role));
            }
        });
        format!("discord:role/{role}")
    }

    async fn close_account(&self, name: &str) {
        self.kick(name).await;
    }

    fn make_outsider(&self, name: &str) {
        self.change(|state| {
            let user = state.user(name);
            state.users.get_mut(&user).unwrap().is_outsider = true;
        });
    }

    async fn mention(&self, who: &str, room: &str, text: &str) -> Spot {
        self.write_top_level(who, room, json!({"content": mentioning(&self.typed(text))}))
    }

    async fn mention_in(&self, who: &str, spot: &Spot, text: &str) {
        let thread = channel_of(spot);
        // The bot opens the thread on a message that mentions it, and people open any other.
        self.change(|state| {
            let content = state.messages.get(&thread).and_then(|root| root["content"].as_str());
            if content.is_some_and(|it| !it.contains(&format!("<@{BOT}>"))) {
                let author = state.user(who);
                state.ensure_thread(spot, author);
            }
        });
        self.wait("the thread", |state| state.channels.contains_key(&thread).then_some(())).await;
        self.write_text(who, spot, &mentioning(&self.typed(text)));
    }

    async fn dm(&self, who: &str, text: &str) -> Spot {
        let spot = self.dm_of(who);
        self.write_text(who, &spot, &self.typed(text));
        spot
    }

    fn dm_of(&self, who: &str) -> Spot {
        let channel = self.change(|state| {
            let user = state.user(who);
            state.dm(user)
        });
        Spot { channel: channel.to_string(), thread: None }
    }

    async fn dm_with_file(&self, who: &str, text: &str, file: Upload) -> Spot {
        let spot = self.dm_of(who);
        let attachment = self.change(|state| state.upload(file));
        self.write(who, &spot, json!({"content": self.typed(text), "attachments": [attachment]}));
        spot
    }

    async fn mention_under_alert(&self, who: &str, room: &str, alert: &str, text: &str) -> Spot {
        let embed = json!({"type": "rich", "title": "Alert", "description": alert});
        let alert = self.write("pager", &self.channel(room), json!({"embeds": [embed]}));
        let reply =
            json!({"content": mentioning(text), "message_reference": {"message_id": alert}});
        self.write_top_level(who, room, reply)
    }

    async fn next_post(&self, spot: &Spot) -> Post {
        let channel = channel_of(spot);
        let what = format!("a post in {channel}");
        self.wait(&what, |state| state.channels.get_mut(&channel)?.unread.pop_front()).await
    }

    fn posts(&self, spot: &Spot) -> Vec<Post> {
        self.0.state.lock().posts(channel_of(spot))
    }

    async fn await_post(
        &self,
        spot: &Spot,
        id: &str,
        wanted: &(dyn for<'p> Fn(&'p Post) -> bool + Sync),
    ) -> Post {
        let is_it = |post: &Post| post.id == id && wanted(post);
        let look = |state: &mut State| state.posts(channel_of(spot)).into_iter().find(is_it);
        self.wait(&format!("the post {id} to be as wanted"), look).await
    }

    async fn next_ephemeral_post(&self, who: &str, _spot: &Spot) -> Post {
        self.wait(&format!("a notice to {who}"), |state| {
            let user = state.user(who);
            let dm = state.dm(user);
            let ephemeral = state.users.get_mut(&user)?.ephemerals.pop_front();
            ephemeral.or_else(|| state.channels.get_mut(&dm)?.unread.pop_front())
        })
        .await
    }

    async fn press(&self, who: &str, post: &Post, _button: &Control, value: &str) {
        let message: u64 = post.id.parse().unwrap();
        let channel = self.change(|state| id_in(&state.messages[&message]["channel_id"]).unwrap());
        let data = json!({"component_type": 2, "custom_id": value});
        self.interact(COMPONENT, who, (channel, Some(message)), data).await;
    }

    async fn open_form(&self, who: &str) -> Vec<(String, String)> {
        let answer =
            self.wait("a form to open", |state| state.open_form(who)?.answer.clone()).await;
        let field = |it: &Value| (text(&it["label"]).into(), preset(&it["component"]).into());
        items(&answer["data"]["components"]).iter().map(field).collect()
    }

    async fn fill_form(&self, who: &str, values: &[(&str, &str)]) {
        let opened = self.wait("a form to open", |state| {
            let open = state.open_form(who)?;
            open.is_submitted = true;
            Some(((open.channel, open.message), open.answer.as_ref()?["data"].clone()))
        });
        let (origin, modal) = opened.await;
        let labels = items(&modal["components"]);
        for (label, _) in values {
            assert!(labels.iter().any(|it| it["label"] == *label), "no {label:?} in {modal}");
        }
        let components: Value = labels.iter().map(|label| filled(label, values)).collect();
        let data = json!({"custom_id": modal["custom_id"], "components": components});
        self.interact(SUBMISSION, who, origin, data).await;
    }

    async fn redeliver(&self) {
        self.change(|state| state.gateway.dispatch("MESSAGE_CREATE", &state.latest_message));
    }

    async fn cut_and_await_reconnection(&self) {
        let before = self.change(|state| {
            state.gateway.sockets.iter_mut().for_each(|socket| socket.sender = None);
            state.gateway.established
        });
        self.wait("a new connection", |state| (state.gateway.established > before).then_some(()))
            .await;
    }

    fn silence_connections(&self) {
        self.change(|state| state.gateway.sockets.iter_mut().for_each(|it| it.is_silent = true));
    }

    fn allow_connections(&self, allowed: bool) {
        self.change(|state| state.gateway.holds_connections = !allowed);
    }

    fn lose_next_response(&self) {
        self.change(|state| state.lose_next_response = true);
    }

    fn throttle_next_post(&self) {
        self.throttle_next_post_for(WINDOW);
    }

    fn set_refused_posts(&self, room: &str, refused: Option<Refused>) {
        self.alter(&self.channel(room), |channel| channel.refused_posts = refused);
    }

    fn set_edits_failing(&self, failing: bool) {
        self.change(|state| state.edits_fail = failing);
    }

    fn violations(&self) -> Vec<String> {
        self.0.state.lock().violations.clone()
    }

    fn transcript(&self) -> String {
        self.0.state.lock().transcript.join("\n")
    }
}

impl State {
    fn open_form(&mut self, who: &str) -> Option<&mut Interaction> {
        let user = self.user(who);
        self.interactions.iter_mut().rfind(|it| {
            let is_form = it.answer.as_ref().is_some_and(|answer| answer["type"] == 9);
            is_form && it.user == user && !it.is_submitted
        })
    }
}

/// What an input shows when its form opens.
fn preset(input: &Value) -> &str {
    let chosen = items(&input["options"]).iter().find(|option| option["default"] == true);
    text(chosen.map_or(&input["value"], |option| &option["label"]))
}

/// One labelled input of a form, as it is submitted.
fn filled(label: &Value, values: &[(&str, &str)]) -> Value {
    let input = &label["component"];
    let value = values.iter().find(|(name, _)| label["label"] == *name).map(|(_, value)| *value);
    let value = value.or(Some(preset(input))).filter(|value| !value.is_empty());
    assert!(value.is_some() || input["required"] == false, "{label} must be filled in");
    let mut submitted = json!({"type": input["type"], "custom_id": input["custom_id"]});
    if input["type"] == 3 {
        let option = |chosen| items(&input["options"]).iter().find(|it| it["label"] == chosen);
        let chosen = value.into_iter().flat_map(str::lines);
        let chosen = Vec::from_iter(
            chosen.map(|value| text(&option(value).expect("no such option")["value"])),
        );
        assert!(
            chosen.len() as u64 <= input["max_values"].as_u64().unwrap_or(1),
            "{label} takes fewer"
        );
        submitted["values"] = chosen.into();
    } else {
        let typed = value.unwrap_or_default();
        assert!(typed.chars().count() <= 4_000, "{label} takes 4,000 characters");
        assert!(input["style"] == 2 || !typed.contains('\n'), "{label} is one line");
        submitted["value"] = typed.into();
    }
    json!({"type": 18, "component": submitted})
}
