//! `RoomControls`: what a test can do in a fake platform's rooms besides talking to the bot.
//!
//! Names are as in [`Chat`]. A room is public, with the bot in it, until a test says otherwise. In a
//! text, `@omar` mentions that person and `#ops` that room. Each change raises the events that the
//! platform documents for it, and returns once the bot has stored them.

use std::sync::LazyLock;

use async_trait::async_trait;
use regex::Regex;

use super::chat::{Chat, Spot, Upload};
use crate::rig::chat::Post;

/// `@omar` or `#ops` in a text, after the character before it.
pub static TYPED_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|[^A-Za-z0-9_/@#;<.=-])([@#])([a-z][a-z0-9]*(?:-[a-z0-9]+)*)").unwrap()
});

/// A message that somebody wrote.
#[derive(Clone, Debug)]
pub struct Said {
    pub id: String,
    /// The thread that it is in, or that a reply to it opens.
    pub thread: Spot,
    /// As the platform's "Copy link" gives it.
    pub link: String,
}

/// For Slack and Discord, whose bots can read rooms.
#[async_trait]
pub trait RoomControls: Chat {
    /// Writes at the top of a room or in a thread, without mentioning the bot.
    async fn say(&self, who: &str, spot: &Spot, text: &str) -> Said;

    async fn say_with_file(&self, who: &str, spot: &Spot, text: &str, file: Upload) -> Said;

    /// Adds a message to the history with no event, as if written so many minutes ago. Add the
    /// oldest first, and a thread's root before its replies.
    fn said_earlier(&self, who: &str, spot: &Spot, minutes_ago: u64, text: &str) -> Said;

    /// The newest message that somebody other than the bot wrote, in any room or DM.
    fn last_said(&self) -> Said;

    async fn edit_said(&self, message: &Said, text: &str);

    async fn delete_said(&self, message: &Said);

    /// `emoji` is `eyes`, `tada` or `ticket`.
    async fn react_to(&self, who: &str, message: &Said, emoji: &str);

    /// Gives one of the bot's posts a thumbs down.
    async fn dislike(&self, who: &str, spot: &Spot, post: &Post);

    /// Another bot, named `pager`, writes at the top of a room.
    async fn alert(&self, room: &str, text: &str) -> Said;

    /// Makes the room private, with these members. The first is its owner, where rooms have one.
    async fn make_private(&self, room: &str, members: &[&str]);

    async fn join_room(&self, who: &str, room: &str);

    async fn leave_room(&self, who: &str, room: &str);

    /// Makes somebody a guest who can read only this room.
    async fn add_guest(&self, who: &str, room: &str);

    /// Lets only admins and the bot post at the top of the room.
    async fn restrict_posting(&self, room: &str);

    async fn remove_bot(&self, room: &str);
}
