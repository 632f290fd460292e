//! `Chat`: the interface of all three fake platforms, so that one test can run on each.
//!
//! People and rooms have lower-case names such as `mei` and `buying`, and exist once they are
//! named. Text is given as a person would type it. A person's action returns once the bot has
//! acknowledged it, or, where the platform has no acknowledgements, once it was sent. Every wait is
//! on an event, and panics with a transcript after `WAIT_TIMEOUT`.

use async_trait::async_trait;

/// In a person's text, it stands for half of a surrogate pair, which no Rust string can hold.
pub const LONE_SURROGATE: &str = "\u{f8ff}";

/// Serialises an event as a platform sends it, with each `LONE_SURROGATE` as a real one.
pub fn on_the_wire(event: &serde_json::Value) -> String {
    event.to_string().replace(LONE_SURROGATE, r"\ud83d")
}

/// Where the bot's side of one conversation appears: a thread, a DM or a DingTalk group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spot {
    pub channel: String,
    pub thread: Option<String>,
}

/// One of the bot's messages at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Post {
    pub id: String,
    /// What a reader sees, with Markdown as it was sent and people by name, as in `Mei`.
    pub text: String,
    /// Their labels as shown, in reading order.
    pub buttons: Vec<String>,
    pub controls: Vec<Control>,
    /// Names and contents. A file that had to be zipped is given unpacked.
    pub files: Vec<(String, Vec<u8>)>,
}

/// A button that calls back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Control {
    pub label: String,
    pub value: String,
    /// Which of the post's rows of buttons it is in, from 1.
    pub row: usize,
}

impl Post {
    pub fn control(&self, is_it: impl Fn(&Control) -> bool) -> &Control {
        let found = self.controls.iter().find(|control| is_it(control));
        found.unwrap_or_else(|| panic!("there is no such button on {self:#?}"))
    }
}

#[derive(Clone, Debug)]
pub struct Upload {
    pub name: String,
    pub media_type: String,
    pub bytes: Vec<u8>,
}

/// The posts that a room refuses for good. DingTalk has one form of post, and refuses it for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    All,
    /// Its threads are locked.
    InThreads,
    /// It takes only replies in threads.
    AtTheTop,
}

/// What a live mention of a person came in. Only a new message notifies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MentionedIn {
    NewMessage,
    EditOrStream,
}

impl MentionedIn {
    /// The line that a fake adds to its transcript for such a mention.
    pub fn line(self, who: &str) -> String {
        format!("-- {self:?} mentions {}", who.to_lowercase())
    }
}

/// A fake chat platform, on which a test acts as people and reads the bot's posts.
#[async_trait]
pub trait Chat: Send + Sync {
    /// Its section of the configuration, as TOML, with `api_url` (and the like) at this fake.
    fn settings(&self) -> String;

    /// A person's id as the configuration writes it, such as `slack:U0MEI`.
    fn person(&self, name: &str) -> String;
    fn room(&self, name: &str) -> String;

    /// A room outside its threads. The bot is in it, and need never have heard a message there.
    fn top_level_of(&self, room: &str) -> Spot;

    /// Makes somebody a person from outside the organisation, who can still write to the bot directly.
    fn make_outsider(&self, name: &str);

    /// Makes these people the members of a user group, a role or a department, and gives its id as
    /// the configuration writes it. No event tells the bot, as when one is lost.
    fn set_group(&self, name: &str, members: &[&str]) -> String;

    /// Closes somebody's account, with the event that the platform has for that, if any.
    async fn close_account(&self, name: &str);

    /// Mentions the bot in a room, outside any thread.
    async fn mention(&self, who: &str, room: &str, text: &str) -> Spot;

    async fn mention_in(&self, who: &str, spot: &Spot, text: &str);

    async fn dm(&self, who: &str, text: &str) -> Spot;

    /// The person's DM, without writing in it.
    fn dm_of(&self, who: &str) -> Spot;

    /// A DM with a file. It may come without the text where the platform cannot join the two.
    async fn dm_with_file(&self, who: &str, text: &str, file: Upload) -> Spot;

    /// Another bot, named `pager`, posts an alert in the platform's rich form, and the person
    /// mentions our bot under it or in reply to it.
    async fn mention_under_alert(&self, who: &str, room: &str, alert: &str, text: &str) -> Spot;

    /// Waits for the bot's first post there that no earlier call returned. Private notices to one
    /// person in a room are not posts.
    async fn next_post(&self, spot: &Spot) -> Post;

    /// The bot's posts there as they stand now, oldest first.
    fn posts(&self, spot: &Spot) -> Vec<Post>;

    /// Waits until this post, as it stands after edits, is as wanted.
    async fn await_post(
        &self,
        spot: &Spot,
        id: &str,
        wanted: &(dyn for<'p> Fn(&'p Post) -> bool + Sync),
    ) -> Post;

    /// Waits for the next notice that only this person sees, there or by DM.
    async fn next_ephemeral_post(&self, who: &str, spot: &Spot) -> Post;

    /// Presses one of this copy's buttons from a client that sends `value` for it.
    async fn press(&self, who: &str, post: &Post, button: &Control, value: &str);

    /// Presses a button as it was on this copy of the post, even if that has changed since.
    async fn click(&self, who: &str, post: &Post, label: &str) {
        let button = post.control(|button| button.label == label);
        self.press(who, post, button, &button.value).await;
    }

    /// The same for the buttons of one row in a list. Rows count from 1, and each must have some.
    async fn click_in_row(&self, who: &str, post: &Post, row: usize, label: &str) {
        let button = post.control(|button| button.row == row && button.label == label);
        self.press(who, post, button, &button.value).await;
    }

    /// Presses the first button, with another value in it.
    async fn click_value(&self, who: &str, post: &Post, value: &str) {
        self.press(who, post, post.control(|_| true), value).await;
    }

    fn values(&self, post: &Post) -> Vec<String> {
        post.controls.iter().map(|button| button.value.clone()).collect()
    }

    /// Waits for the form that the person's click opened, and gives its labels and presets. It
    /// stays open. Not for DingTalk, which has no forms.
    async fn open_form(&self, who: &str) -> Vec<(String, String)>;

    /// Waits for that form, and submits these values by label. Other fields keep their presets.
    /// Several options of one field go one on each line.
    async fn fill_form(&self, who: &str, values: &[(&str, &str)]);

    /// Delivers the latest message of a person once more, as the platform would.
    async fn redeliver(&self);

    /// Cuts every connection without a closing frame, and waits until the bot has made a new one.
    async fn cut_and_await_reconnection(&self);

    /// The open connections stay open, but nothing more comes down them, not even a pong.
    fn silence_connections(&self);

    /// While a new connection is not allowed, attempts to make one hang.
    fn allow_connections(&self, allowed: bool);

    /// The next post is stored, and then its connection breaks. On DingTalk, the next card.
    fn lose_next_response(&self);

    /// The next post gets the platform's throttling reply, for a second.
    fn throttle_next_post(&self);

    /// Every post to this room is refused for good, by whichever route.
    fn refuse_posts_in(&self, room: &str) {
        self.set_refused_posts(room, Some(Refused::All));
    }

    /// With None, the room takes every post again.
    fn set_refused_posts(&self, room: &str, refused: Option<Refused>);

    /// While this is on, every call that would change or remove a message gets a server error.
    fn set_edits_failing(&self, failing: bool);

    /// The bot's breaches of the platform's documented rules, and of its specification if
    /// `TEAMHAND_OUTSIDE_DATA` is set. Anything that would ping a group, unfurl a link or load a
    /// remote image counts too.
    fn violations(&self) -> Vec<String>;

    fn transcript(&self) -> String;

    /// Whom the bot has notified by a mention so far, in any room, once for each message, in order.
    fn pinged(&self) -> Vec<String> {
        self.mentioned_in(MentionedIn::NewMessage)
    }

    fn mentioned_in(&self, kind: MentionedIn) -> Vec<String> {
        let (transcript, start) = (self.transcript(), kind.line(""));
        transcript.lines().filter_map(|line| Some(line.strip_prefix(&start)?.to_owned())).collect()
    }
}
