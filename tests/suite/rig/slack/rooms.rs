//! The fake Slack's implementation of `RoomControls`, and its events about channels and people.

use async_trait::async_trait;
use serde_json::json;

use super::{
    BOT_USER, FakeSlack, Message, OTHER_TEAM, SITE, TEAM, Thread,
    chat::{id, spot},
    directory::{ChannelKind, Role},
    state::State,
    user::Sent,
};
use crate::rig::{
    chat::{Chat, Post, Spot, Upload},
    rooms::{RoomControls, Said},
};

impl State {
    /// Adds a public channel that the bot joins, unless there is a channel with this id.
    pub fn ensure_channel(&mut self, id: &str) {
        if self.directory.channel(id).is_none() {
            self.set_channel(id, ChannelKind::Ordinary);
        }
    }

    /// Adds or changes a channel, with the events that Slack sends for that.
    pub fn set_channel(&mut self, id: &str, kind: ChannelKind) {
        let before = self.directory.channel(id).cloned();
        self.directory.add_channel(id, kind.clone());
        match (before, kind) {
            (None, _) => self.announce_member("member_joined_channel", id, BOT_USER),
            (Some(_), ChannelKind::Shared) => {
                let event = json!({"type": "channel_shared", "connected_team_id": OTHER_TEAM, "channel": id});
                self.announce_change(id, event);
            }
            (
                Some(ChannelKind::Private { members: old }),
                ChannelKind::Private { members: new },
            ) => {
                for user in old.iter().filter(|user| !new.contains(user)) {
                    self.announce_member("member_left_channel", id, user);
                }
                for user in new.iter().filter(|user| !old.contains(user)) {
                    self.announce_member("member_joined_channel", id, user);
                }
            }
            (Some(_), ChannelKind::Private { members }) => {
                let notice = json!({
                    "subtype": "channel_convert_to_private", "user": members.first(),
                    "text": "made this channel *private*.",
                });
                let notice = self.add(id, None, notice);
                if self.sockets.open() > 0 {
                    let deliveries = self.announce(&notice);
                    self.changes.extend(deliveries);
                }
            }
            _ => {}
        }
    }

    fn announce_member(&mut self, event: &str, channel: &str, user: &str) {
        self.note(format!("[{channel}] {event}: {user}"));
        if self.directory.is_in(channel, BOT_USER) {
            let channel_type = if self.directory.is_private(channel) { "G" } else { "C" };
            let event = json!({
                "type": event, "user": user, "channel": channel, "channel_type": channel_type,
                "team": TEAM,
            });
            self.announce_change(channel, event);
        }
    }
}

impl FakeSlack {
    /// Sends `user_change` with the person as they are now, and waits until it is acknowledged.
    pub async fn announce_user(&self, id: &str) {
        self.change(|state| {
            let user = state.directory.profile(id);
            state.announce_change("", json!({"type": "user_change", "user": user}));
        });
        self.changes_acknowledged().await;
    }

    /// Waits until the events about channels and people are acknowledged, or no socket takes them.
    pub(super) async fn changes_acknowledged(&self) {
        self.wait("a change to be acknowledged", |state| {
            let State { changes, sockets, .. } = state;
            changes.retain(|id| !sockets.is_acknowledged(*id));
            (changes.is_empty() || sockets.open() == 0).then_some(())
        })
        .await;
    }

    async fn change_room(&self, room: &str, change: impl FnOnce(&mut State, &str)) {
        let channel = self.top_level_of(room).channel;
        self.change(|state| change(state, &channel));
        self.changes_acknowledged().await;
    }

    fn as_said(&self, message: &Message) -> Said {
        let (channel, ts) = (message.channel(), message.ts());
        let thread = message.root().map(|root| format!("?thread_ts={root}&cid={channel}"));
        let digits = ts.replace('.', "");
        Said {
            id: ts.into(),
            thread: spot(&Thread::around(self.clone(), message.clone())),
            link: format!("{SITE}/archives/{channel}/p{digits}{}", thread.unwrap_or_default()),
        }
    }

    fn stored(&self, said: &Said) -> Message {
        let found = self.0.state.lock().find(&said.thread.channel, &said.id).cloned();
        found.unwrap_or_else(|| panic!("{said:?} is gone"))
    }
}

#[async_trait]
impl RoomControls for FakeSlack {
    async fn say(&self, who: &str, spot: &Spot, text: &str) -> Said {
        let text = self.typed(text);
        let thread = self.write_message(|| self.named(who).replies(&self.at(spot), &text)).await;
        self.as_said(thread.said())
    }

    async fn say_with_file(&self, who: &str, spot: &Spot, text: &str, file: Upload) -> Said {
        let (who, text) = (self.named(who), self.typed(text));
        self.as_said(self.write_message(|| who.uploads(&self.at(spot), &text, file)).await.said())
    }

    fn said_earlier(&self, who: &str, spot: &Spot, minutes_ago: u64, text: &str) -> Said {
        let (who, text) = (self.named(who), self.typed(text));
        let message = self.change(|state| {
            let now = state.next_ts();
            let (seconds, micros) = now.split_once('.').unwrap();
            let ts = format!("{}.{micros}", seconds.parse::<u64>().unwrap() - minutes_ago * 60);
            let raw = json!({"ts": ts, "user": who.id(), "team": TEAM, "text": text});
            state.add(&spot.channel, spot.thread.as_deref(), raw)
        });
        self.as_said(&message)
    }

    fn last_said(&self) -> Said {
        let is_written = |it: &&Message| {
            !it.is_from_bot() && matches!(it.raw()["subtype"].as_str(), None | Some("file_share"))
        };
        let last = self.0.state.lock().messages.iter().rfind(is_written).cloned();
        self.as_said(&last.expect("nobody has written yet"))
    }

    /// A message that began with a mention of the bot keeps it.
    async fn edit_said(&self, message: &Said, text: &str) {
        let (message, mention) = (self.stored(message), format!("<@{BOT_USER}> "));
        let start = if message.text().starts_with(&mention) { mention } else { String::new() };
        let text = format!("{start}{}", self.typed(text));
        self.write_message(|| self.user(message.author()).edits(&message, &text)).await;
    }

    /// A message that has replies leaves a tombstone.
    async fn delete_said(&self, message: &Said) {
        let message = self.stored(message);
        let delete = |state: &mut State| {
            if !state.messages.iter().any(|it| it.root() == Some(message.ts())) {
                return state.delete(&message);
            }
            let tombstone = json!({
                "type": "message", "subtype": "tombstone", "ts": message.ts(), "hidden": true,
                "user": "USLACKBOT", "text": "This message was deleted.",
            });
            state.alter(&message, tombstone).1
        };
        let channel = self.channel(message.channel());
        self.write_message(|| Sent::new(channel, vec![self.change(delete)])).await;
    }

    async fn react_to(&self, who: &str, message: &Said, emoji: &str) {
        let message = self.stored(message);
        self.write_message(|| self.named(who).reacts(&message, emoji, true)).await;
    }

    async fn dislike(&self, who: &str, spot: &Spot, post: &Post) {
        self.react_to(
            who,
            &Said { id: post.id.clone(), thread: spot.clone(), link: String::new() },
            "-1",
        )
        .await;
    }

    async fn alert(&self, room: &str, text: &str) -> Said {
        self.other_bot("U0PAGER");
        self.say("pager", &self.top_level_of(room), text).await
    }

    async fn make_private(&self, room: &str, members: &[&str]) {
        let members = Vec::from_iter(members.iter().map(|it| self.named(it).id().to_owned()));
        let channel = id("C0", room);
        self.change(|state| {
            if let Some(owner) = members.first() {
                state.directory.creators.insert(channel.clone(), owner.clone());
            }
            state.set_channel(&channel, ChannelKind::Private { members });
        });
        self.changes_acknowledged().await;
    }

    async fn join_room(&self, who: &str, room: &str) {
        let who = self.named(who);
        self.change_room(room, |state, channel| {
            state.directory.add_to(channel, who.id());
            state.announce_member("member_joined_channel", channel, who.id());
        })
        .await;
    }

    async fn leave_room(&self, who: &str, room: &str) {
        let who = self.named(who);
        self.change_room(room, |state, channel| {
            state.directory.remove_from(channel, who.id());
            state.announce_member("member_left_channel", channel, who.id());
        })
        .await;
    }

    async fn add_guest(&self, who: &str, room: &str) {
        let guest = self.named(who);
        self.change(|state| {
            let directory = &mut state.directory;
            let joined = Vec::from_iter(directory.channels_of(guest.id()).into_iter().cloned());
            joined.iter().for_each(|channel| directory.remove_from(channel, guest.id()));
            directory.set_role(guest.id(), Role::Guest);
            directory.guests_channels.insert(guest.id().into(), Default::default());
        });
        self.announce_user(guest.id()).await;
        self.join_room(who, room).await;
    }

    async fn restrict_posting(&self, room: &str) {
        let channel = self.top_level_of(room).channel;
        self.change(|state| state.directory.admins_post_in.insert(channel));
    }

    async fn remove_bot(&self, room: &str) {
        self.change_room(room, |state, channel| {
            let event =
                if state.directory.is_private(channel) { "group_left" } else { "channel_left" };
            state.directory.remove_from(channel, BOT_USER);
            state.note(format!("[{channel}] the bot is removed"));
            state.announce_change(channel, json!({"type": event, "channel": channel}));
        })
        .await;
    }
}
