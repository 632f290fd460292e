//! The fake DingTalk's implementation of `Chat`.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use serde_json::json;

use super::{
    CLIENT_ID, CLIENT_SECRET, FakeDingTalk, now,
    people::{dm, opaque_id, staff_id},
    state::Message,
    stream::MESSAGES,
};
use crate::rig::chat::{Chat, Control, Post, Refused, Spot, Upload};

impl FakeDingTalk {
    async fn next(&self, what: &str, is_it: impl Fn(&Message) -> bool) -> Post {
        self.wait(what, |state| {
            let message =
                state.messages.iter_mut().find(|message| !message.is_read && is_it(message))?;
            message.is_read = true;
            Some(message.post.clone())
        })
        .await
    }
}

fn is_post_in(message: &Message, spot: &Spot) -> bool {
    message.conversation == spot.channel && message.only_for.is_empty()
}

#[async_trait]
impl Chat for FakeDingTalk {
    fn settings(&self) -> String {
        let url = self.url();
        format!(
            "[dingtalk]\nclient_id = {CLIENT_ID:?}\nclient_secret = {CLIENT_SECRET:?}\n\
             api_url = {url:?}\noapi_url = {url:?}\n"
        )
    }

    fn person(&self, name: &str) -> String {
        self.change(|state| {
            state.people.insert(name.into());
            match state.outsiders.contains(name) {
                true => format!("dingtalk:outsider:{}", opaque_id(name)),
                false => format!("dingtalk:{}", staff_id(name)),
            }
        })
    }

    fn room(&self, name: &str) -> String {
        format!("dingtalk:{}", self.group(name).channel)
    }

    fn top_level_of(&self, room: &str) -> Spot {
        self.group(room)
    }

    fn set_group(&self, name: &str, members: &[&str]) -> String {
        self.change(|state| {
            let members = Vec::from_iter(members.iter().map(|it| it.to_string()));
            state.people.extend(members.clone());
            let at = state
                .departments
                .iter()
                .position(|(it, _)| it == name)
                .unwrap_or(state.departments.len());
            state
                .departments
                .splice(at..state.departments.len().min(at + 1), [(name.into(), members)]);
            format!("dingtalk:department/{}", at + 2)
        })
    }

    async fn close_account(&self, name: &str) {
        self.change(|state| state.former_staff.insert(name.into()));
    }

    fn make_outsider(&self, name: &str) {
        self.change(|state| state.outsiders.insert(name.into()));
    }

    async fn mention(&self, who: &str, room: &str, text: &str) -> Spot {
        let spot = self.group(room);
        self.mention_in(who, &spot, text).await;
        spot
    }

    /// DingTalk takes the robot's name out, and leaves the space behind it.
    async fn mention_in(&self, who: &str, spot: &Spot, text: &str) {
        self.says(who, spot, json!({"msgtype": "text", "text": {"content": format!(" {text}")}}))
            .await;
    }

    async fn dm(&self, who: &str, text: &str) -> Spot {
        let spot = self.dm_of(who);
        self.says(who, &spot, json!({"msgtype": "text", "text": {"content": text}})).await;
        spot
    }

    fn dm_of(&self, who: &str) -> Spot {
        self.change(|state| state.people.insert(who.into()));
        Spot { channel: dm(who), thread: None }
    }

    async fn dm_with_file(&self, who: &str, text: &str, file: Upload) -> Spot {
        let (spot, code) = (self.dm_of(who), self.stores(file.bytes));
        let fields = if file.media_type.starts_with("image/") {
            let items = json!([{"text": text}, {"type": "picture", "downloadCode": code}]);
            json!({"msgtype": "richText", "content": {"richText": items}})
        } else {
            json!({"msgtype": "file", "content": {"downloadCode": code, "fileName": file.name}})
        };
        self.says(who, &spot, fields).await;
        spot
    }

    async fn mention_under_alert(&self, who: &str, room: &str, alert: &str, text: &str) -> Spot {
        let quoted = json!({
            "msgType": "markdown", "msgId": "msg-alert", "senderId": opaque_id("pager"),
            "senderNick": "pager", "createdAt": now(), "content": {"title": "Alert", "text": alert},
        });
        let text = json!({"content": format!(" {text}"), "isReplyMsg": true, "repliedMsg": quoted});
        let spot = self.group(room);
        self.says(
            who,
            &spot,
            json!({"msgtype": "text", "text": text, "originalMsgId": "msg-alert"}),
        )
        .await;
        spot
    }

    async fn next_post(&self, spot: &Spot) -> Post {
        self.next(&format!("a post in {}", spot.channel), |message| is_post_in(message, spot)).await
    }

    fn posts(&self, spot: &Spot) -> Vec<Post> {
        let state = self.0.state.lock();
        let there = state.messages.iter().filter(|message| is_post_in(message, spot));
        there.map(|message| message.post.clone()).collect()
    }

    async fn await_post(
        &self,
        spot: &Spot,
        id: &str,
        wanted: &(dyn for<'p> Fn(&'p Post) -> bool + Sync),
    ) -> Post {
        self.shows(spot, |post| post.id == id && wanted(post)).await
    }

    async fn next_ephemeral_post(&self, who: &str, spot: &Spot) -> Post {
        self.next(&format!("a notice for {who} alone"), |message| {
            message.conversation == dm(who)
                || (message.conversation == spot.channel && message.only_for == [staff_id(who)])
        })
        .await
    }

    async fn press(&self, who: &str, post: &Post, _button: &Control, value: &str) {
        self.presses(who, post, value).await;
    }

    /// Where the button did not fit on the card, the person types the command that stands for it.
    async fn click_in_row(&self, who: &str, post: &Post, row: usize, label: &str) {
        let label = format!("{label} {row}");
        let listed = post.text.split_once(&format!("{label}: `"));
        let command = listed.and_then(|(_, rest)| rest.split_once('`'));
        let Some((command, _)) = command.filter(|_| !post.buttons.contains(&label)) else {
            return self.click(who, post, &label).await;
        };
        let channel = self.change(|state| {
            let card = state.cards.values().find(|card| card.carrier == post.id);
            card.unwrap().conversation.clone()
        });
        self.mention_in(who, &Spot { channel, thread: None }, command).await;
    }

    async fn open_form(&self, _who: &str) -> Vec<(String, String)> {
        panic!("DingTalk has no forms");
    }

    async fn fill_form(&self, _who: &str, _values: &[(&str, &str)]) {
        panic!("DingTalk has no forms");
    }

    /// The same `msgId`, in a frame with a new `messageId`.
    async fn redeliver(&self) {
        let data = self.0.state.lock().latest_message.clone();
        self.push(MESSAGES, &data).await;
    }

    async fn cut_and_await_reconnection(&self) {
        let so_far = self.change(|state| {
            state.streams.sockets.clear();
            state.streams.ever_opened
        });
        self.await_sockets_opened(so_far + 1).await;
    }

    fn silence_connections(&self) {
        let state = self.0.state.lock();
        state
            .streams
            .sockets
            .iter()
            .for_each(|socket| socket.is_silent.store(true, Ordering::SeqCst));
    }

    fn allow_connections(&self, allowed: bool) {
        self.change(|state| state.streams.holds_connections = !allowed);
    }

    fn lose_next_response(&self) {
        self.change(|state| state.faults.lose_next_card = true);
    }

    fn throttle_next_post(&self) {
        self.throttle_after(0);
    }

    fn set_refused_posts(&self, room: &str, refused: Option<Refused>) {
        let conversation = self.group(room).channel;
        self.change(|state| match refused {
            Some(_) => state.faults.refused_rooms.insert(conversation),
            None => state.faults.refused_rooms.remove(&conversation),
        });
    }

    fn set_edits_failing(&self, failing: bool) {
        self.change(|state| state.faults.edits_fail = failing);
    }

    fn violations(&self) -> Vec<String> {
        self.0.state.lock().violations.clone()
    }

    fn transcript(&self) -> String {
        self.0.state.lock().transcript.join("\n")
    }
}
