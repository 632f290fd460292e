//! The fake Slack's implementation of `Chat`.

use std::sync::LazyLock;

use async_trait::async_trait;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::{
    APP_TOKEN, BOT_TOKEN, FakeSlack, Message, Thread, User,
    message::{list, string},
    methods::preset,
    state::State,
    user::Sent,
};
use crate::rig::{
    chat::{Chat, Control, Post, Refused, Spot, Upload},
    rooms::TYPED_NAME,
};

static MENTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<@(\w+)>").unwrap());

pub(super) fn id(prefix: &str, name: &str) -> String {
    format!("{prefix}{}", name.to_uppercase())
}

fn escaped(typed: &str) -> String {
    typed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) fn spot(thread: &Thread) -> Spot {
    Spot { channel: thread.channel().into(), thread: thread.root().map(String::from) }
}

impl FakeSlack {
    pub(super) fn named(&self, name: &str) -> User {
        self.user(&id("U0", name))
    }

    pub(super) fn at(&self, spot: &Spot) -> Thread {
        Thread::new(self.clone(), &spot.channel, spot.thread.as_deref())
    }

    pub(super) fn copy_of(&self, post: &Post) -> Message {
        let copy = self.0.state.lock().copies.iter().find(|(known, _)| known == post).cloned();
        copy.unwrap_or_else(|| panic!("There are no buttons on {post:?}")).1
    }

    /// What a person types, as Slack's client sends it.
    pub(super) fn typed(&self, text: &str) -> String {
        let markup = |found: &Captures| {
            let (before, name) = (&found[1], &found[3]);
            match &found[2] {
                "#" => {
                    let channel = self.top_level_of(name).channel;
                    let is_private = self.0.state.lock().directory.is_private(&channel);
                    format!("{before}<#{channel}|{}>", if is_private { "" } else { name })
                }
                _ if matches!(name, "channel" | "everyone" | "here") => {
                    format!("{before}<!{name}>")
                }
                _ => format!("{before}<@{}>", self.named(name).id()),
            }
        };
        TYPED_NAME.replace_all(&escaped(text), markup).into_owned()
    }

    /// What is written while no socket is open raises no event, so only history has it.
    pub(super) async fn write_message(&self, write: impl FnOnce() -> Sent) -> Thread {
        self.changes_acknowledged().await;
        let thread = if self.0.state.lock().sockets.is_empty() {
            self.unheard(write)
        } else {
            write().without_waiting()
        };
        self.wait("an acknowledgement", |state| {
            let sockets = &state.sockets;
            let is_done = thread.deliveries.iter().all(|&id| sockets.is_acknowledged(id));
            (is_done || sockets.is_empty()).then_some(())
        })
        .await;
        self.change(|state| state.latest = thread.deliveries.clone());
        thread
    }

    async fn write(&self, write: impl FnOnce() -> Sent) -> Spot {
        spot(&self.write_message(write).await)
    }
}

impl State {
    /// Remembers the copy, so that its buttons can be clicked later.
    pub(super) fn as_post(&mut self, message: Message) -> Post {
        let name = |mention: &Captures| match self.directory.profile(&mention[1]) {
            Some(profile) => string(&profile["real_name"]).to_owned(),
            None => mention[0].to_owned(),
        };
        let text = MENTION.replace_all(&message.text(), name).into_owned();
        let files = list(&message.raw()["files"]).iter().map(|file| {
            let upload = &self.files[string(&file["id"])].upload;
            (upload.name.clone(), upload.bytes.clone())
        });
        let (id, buttons) = (message.ts().into(), message.buttons());
        let post = Post { id, text, buttons, controls: message.controls(), files: files.collect() };
        if !post.buttons.is_empty() && self.copies.iter().all(|(known, _)| *known != post) {
            self.copies.push((post.clone(), message));
        }
        post
    }
}

#[async_trait]
impl Chat for FakeSlack {
    fn settings(&self) -> String {
        let url = self.api_url();
        format!(
            "[slack]\nbot_token = {BOT_TOKEN:?}\napp_token = {APP_TOKEN:?}\napi_url = {url:?}\n"
        )
    }

    fn person(&self, name: &str) -> String {
        format!("slack:{}", self.named(name).id())
    }

    fn room(&self, name: &str) -> String {
        id("slack:C0", name)
    }

    fn top_level_of(&self, room: &str) -> Spot {
        let channel = id("C0", room);
        self.change(|state| state.ensure_channel(&channel));
        Spot { channel, thread: None }
    }

    fn set_group(&self, name: &str, members: &[&str]) -> String {
        let (group, members) =
            (id("S0", name), members.iter().map(|it| self.named(it).id().to_owned()).collect());
        self.add_user_group(&group, name);
        self.change(|state| state.directory.group_members.insert(group.clone(), members));
        format!("slack:group/{group}")
    }

    async fn close_account(&self, name: &str) {
        self.deactivate(&id("U0", name));
        self.announce_user(&id("U0", name)).await;
    }

    fn make_outsider(&self, name: &str) {
        self.outsider(&id("U0", name));
    }

    async fn mention(&self, who: &str, room: &str, text: &str) -> Spot {
        let (room, text) = (self.top_level_of(room), self.typed(text));
        self.write(|| self.named(who).mentions(&room.channel, &text)).await
    }

    async fn mention_in(&self, who: &str, spot: &Spot, text: &str) {
        let text = self.typed(text);
        self.write(|| self.named(who).mentions_in(&self.at(spot), &text)).await;
    }

    async fn dm(&self, who: &str, text: &str) -> Spot {
        let text = self.typed(text);
        self.write(|| self.named(who).dms(&text)).await
    }

    fn dm_of(&self, who: &str) -> Spot {
        spot(&self.named(who).dm())
    }

    async fn dm_with_file(&self, who: &str, text: &str, file: Upload) -> Spot {
        let (who, text) = (self.named(who), self.typed(text));
        self.write(|| who.uploads(&who.dm(), &text, file)).await
    }

    async fn mention_under_alert(&self, who: &str, room: &str, alert: &str, text: &str) -> Spot {
        let section =
            json!({"type": "section", "text": {"type": "mrkdwn", "text": escaped(alert)}});
        let rich = json!({
            "bot_profile": {"name": "pager"},
            "attachments": [{"color": "#ff0000", "blocks": [section]}],
        });
        let (pager, room) = (self.other_bot("U0PAGER"), self.at(&self.top_level_of(room)));
        let spot = self.write(|| pager.writes(&room, "", rich)).await;
        self.mention_in(who, &spot, text).await;
        spot
    }

    async fn next_post(&self, spot: &Spot) -> Post {
        let thread = self.at(spot);
        let next =
            thread.wait("the bot's next post", |state| thread.take(state, |_, _| true)).await;
        self.0.state.lock().as_post(next)
    }

    fn posts(&self, spot: &Spot) -> Vec<Post> {
        let messages = self.at(spot).messages();
        messages.into_iter().map(|message| self.0.state.lock().as_post(message)).collect()
    }

    async fn await_post(
        &self,
        spot: &Spot,
        id: &str,
        wanted: &(dyn for<'p> Fn(&'p Post) -> bool + Sync),
    ) -> Post {
        self.wait(&format!("the post {id} to be as wanted"), |state| {
            let message = state.find(&spot.channel, id)?.clone();
            Some(state.as_post(message)).filter(|post| wanted(post))
        })
        .await
    }

    async fn next_ephemeral_post(&self, who: &str, spot: &Spot) -> Post {
        let (who, thread) = (self.named(who), self.at(spot));
        let dm = who.dm();
        let look = |state: &mut State| {
            thread.take_ephemeral(state, &who).or_else(|| dm.take(state, |_, _| true))
        };
        let next = thread.wait(&format!("a notice to {}", who.id()), look).await;
        self.0.state.lock().as_post(next)
    }

    async fn press(&self, who: &str, post: &Post, button: &Control, value: &str) {
        self.named(who).presses(&self.copy_of(post), &button.value, value).await;
    }

    async fn open_form(&self, who: &str) -> Vec<(String, String)> {
        let who = self.named(who);
        let view = self.wait("a modal", |state| state.modals.get(who.id()).cloned()).await;
        let field = |block: &Value| {
            (string(&block["label"]["text"]).into(), preset(&block["element"]).into())
        };
        list(&view["blocks"]).iter().map(field).collect()
    }

    async fn fill_form(&self, who: &str, values: &[(&str, &str)]) {
        self.named(who).fills_modal(values).await;
    }

    async fn redeliver(&self) {
        let again: Vec<_> =
            self.change(|state| state.latest.iter().map(|&id| state.sockets.repeat(id)).collect());
        assert!(!again.is_empty(), "no message was delivered yet");
        Sent::new(self.channel(""), again).await;
    }

    async fn cut_and_await_reconnection(&self) {
        self.drop_sockets();
        self.connected(1).await;
    }

    fn silence_connections(&self) {
        self.change(|state| state.sockets.silence_all());
    }

    fn allow_connections(&self, allowed: bool) {
        self.change(|state| state.faults.set_held("apps.connections.open", !allowed));
    }

    fn lose_next_response(&self) {
        FakeSlack::lose_next_response(self, "chat.postMessage");
    }

    fn throttle_next_post(&self) {
        self.throttle_next("chat.postMessage", 1, 1);
    }

    fn set_refused_posts(&self, room: &str, refused: Option<Refused>) {
        self.change(|state| match refused {
            Some(refused) => state.faults.refused.insert(id("C0", room), refused),
            None => state.faults.refused.remove(&id("C0", room)),
        });
    }

    fn set_edits_failing(&self, failing: bool) {
        self.change(|state| state.faults.edits_fail = failing);
    }

    fn violations(&self) -> Vec<String> {
        FakeSlack::violations(self)
    }

    fn transcript(&self) -> String {
        FakeSlack::transcript(self)
    }
}
