//! The boundary between the core and a platform: the core calls an [`Adapter`], and an adapter
//! calls the [`Gateway`].

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::{
    Attachment, Bookmark, Cause, Click, Delivery, DirectoryGroup, Failure, Form, Freshness, Gap,
    GapChannel, History, HistoryRange, Incoming, MessageHandle, NextGap, PersonId, Place, Profile,
    Progress, ProgressTarget, Reaction, Revision, RoomChange, RoomKind, Rooms, Route, Submission,
    UserId, markdown::Layout,
};

pub type SendResult<T> = Result<T, SendError>;
/// How listening ended: it was stopped, or the operator has to fix something.
pub type ListenResult = Result<(), Misconfigured>;
/// A file's content, or why it was not fetched.
pub type DownloadResult = Result<Vec<u8>, DownloadError>;

/// A platform, as the core sees it. Its `route` is the name under which the core queues its work.
#[async_trait]
pub trait Adapter: Send + Sync + 'static {
    fn route(&self) -> Route;

    fn capabilities(&self) -> Capabilities;

    /// Connects, and passes events to the gateway until `stop` is cancelled. Transient errors are
    /// retried inside. It fails only when the operator has to fix something.
    async fn listen(&self, gateway: Arc<dyn Gateway>, stop: CancellationToken) -> ListenResult;

    /// Whether it is able to send, and either connected or standing by for another process that is.
    fn is_ready(&self) -> bool;

    /// Looks a person up, from a cache where it can. Only the web console's adapter is asked about
    /// people of other platforms.
    async fn profile(&self, person: &PersonId) -> SendResult<Profile>;

    /// Looks a person up for work that nobody waits for. It leaves part of the rate limit to
    /// people, and returns `Throttled` instead of waiting.
    async fn profile_in_background(&self, person: &PersonId) -> SendResult<Profile> {
        self.profile(person).await
    }

    /// Sends a stored message, in as many parts as it takes, at the pace the platform allows.
    /// It may be called before `listen` has connected. After an error, the next attempt goes on
    /// from the delivery's checkpoint.
    async fn send(&self, delivery: &Delivery) -> SendResult<MessageHandle>;

    /// Whether sending this properly needs a credential that only another replica received. The
    /// others then get a few seconds to claim the delivery.
    fn needs_other_replica(&self, _delivery: &Delivery) -> bool {
        false
    }

    /// Shows progress if the platform has a free way to. It must return at once.
    fn show_progress(&self, _target: &ProgressTarget, _progress: Progress) {}

    /// Fetches earlier messages of a channel or a thread.
    async fn history(&self, _range: HistoryRange<'_>) -> SendResult<History> {
        Ok(History::default())
    }

    /// None where the platform does not let a bot read its rooms.
    fn rooms(&self) -> Option<&dyn Rooms> {
        None
    }

    /// The name of the place's room, without a `#`. None for a DM, or if it is not known.
    async fn room_name(&self, _place: &Place) -> Option<String> {
        None
    }

    /// Whether the text has the form of the platform's ids for people and rooms, and of little else.
    fn looks_like_id(&self, _text: &str) -> bool {
        false
    }

    /// The name of one of the platform's [groups](crate::Mentioned::Group), if it is known.
    async fn group_name(&self, _id: &str) -> Option<String> {
        None
    }

    /// The directory's groups that the user is in. If it cannot be told, that is an error.
    async fn groups_of(&self, _user: &UserId, _: Freshness) -> SendResult<Vec<DirectoryGroup>> {
        Ok(Vec::new())
    }

    /// A group's members, for notifying them. It is empty if the bot may not list them.
    async fn group_members(&self, _id: &str) -> SendResult<Vec<UserId>> {
        Ok(Vec::new())
    }

    /// Whether the directory says outright that the account is closed, or has left the organisation.
    async fn has_left(&self, _user: &UserId) -> SendResult<bool> {
        Ok(false)
    }

    /// A few people whose names have these words, best match first. None where the platform's
    /// directory cannot be searched.
    async fn find_people(&self, _name: &str) -> SendResult<Option<Vec<Profile>>> {
        Ok(None)
    }

    /// The place that the user's own DMs with the bot arrive in. None if it cannot be told.
    async fn direct_place(&self, _user: &UserId) -> SendResult<Option<Place>> {
        Ok(None)
    }

    /// Whether the user can read the place, or false if unknown. They then get cards in private.
    async fn can_read(&self, _user: &UserId, _place: &Place) -> bool {
        false
    }

    /// The place's current kind, or None if the user cannot read it. It is for background work,
    /// such as schedules. The result may be a minute old, and is rate limited like
    /// [`Adapter::profile_in_background`].
    async fn room_access(&self, _user: &UserId, place: &Place) -> SendResult<Option<RoomKind>> {
        Ok(Some(place.kind))
    }

    /// Downloads an attachment, and stops reading once it is over `max_bytes`.
    async fn download(&self, _file: &Attachment, _max_bytes: usize) -> DownloadResult {
        Err(Failure::new(Cause::Other, "this platform has no files").into())
    }

    /// The platform's quotas, as this process last found them.
    fn quotas(&self) -> Vec<Quota> {
        Vec::new()
    }

    /// Tries the credentials and settings for `teamhand doctor`. It posts nothing, and takes no
    /// event away from a running process.
    async fn check(&self) -> Vec<Check> {
        Vec::new()
    }
}

/// What a platform can do, where the core has to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// A long run posts a card that says what it is doing, with a Stop button, and removes it.
    pub status_card: bool,
    /// It takes [`Content::Draft`](crate::Content::Draft).
    pub drafts: bool,
    /// It can open a [`Form`]. Otherwise the core asks one question after another.
    pub forms: bool,
    /// It shows the rows of a card with [`Row::Buttons`](crate::Row::Buttons) to their ends.
    pub shows_full_lists: bool,
    /// A very long answer is better sent as a file than in parts.
    pub long_answers_as_files: bool,
    /// The largest file that can be sent, in bytes.
    pub max_file_bytes: usize,
    /// How text is split into messages. None if one message holds any text.
    pub layout: Option<Layout>,
    /// It listens during shutdown, until other processes have taken over the agent's work. This is
    /// for a platform on which an event that finds no socket open is lost.
    pub listens_during_shutdown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// A label for metrics, such as `api_calls`.
    pub name: &'static str,
    pub is_spent: bool,
}

/// One finding of `teamhand doctor`: what was found, or the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub subject: String,
    pub outcome: Result<String, String>,
}

impl Check {
    pub fn new(subject: &str, outcome: Result<impl ToString, impl ToString>) -> Self {
        let outcome = outcome.map(|found| found.to_string()).map_err(|cause| cause.to_string());
        Self { subject: subject.into(), outcome }
    }
}

/// A command to register with a platform that has native ones, in the configured language.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlashCommand {
    /// As typed after `!`.
    pub name: &'static str,
    /// At most 100 characters, like the argument's.
    pub description: String,
    /// What its one text argument is, and whether that is required.
    pub argument: Option<(String, bool)>,
}

/// The core, as an adapter sees it. Acknowledge an event to the platform only after `Ok`.
#[async_trait]
pub trait Gateway: Send + Sync + 'static {
    async fn message(&self, message: Incoming) -> Result<(), NotStored>;

    /// Tells the author, at most once a day, that the platform withheld their message's content.
    async fn withheld(&self, message: Incoming, why: Failure) -> Result<(), NotStored>;

    /// Stores a message of which only the author and the place could be read. Its author is told.
    async fn unreadable(&self, _message: Incoming) -> Result<(), NotStored> {
        Ok(())
    }

    /// Stores a message from the platform's history, which may be a duplicate. `written_at` is in
    /// milliseconds since 1970.
    async fn missed(&self, message: Incoming, _written_at: i64) -> Result<(), NotStored> {
        self.message(message).await
    }

    /// Like [`Self::missed`], for a message in a room that does not address the bot.
    async fn missed_in_room(&self, _message: Incoming, _written_at: i64) -> Result<(), NotStored> {
        Ok(())
    }

    /// Stores an edit or deletion. Another replica or a catch-up may bring its message later.
    async fn revised(&self, _revision: Revision) -> Result<(), NotStored> {
        Ok(())
    }

    /// Stores that the bot's rooms or their readers have changed.
    async fn room_changed(&self, _change: RoomChange) -> Result<(), NotStored> {
        Ok(())
    }

    /// Stores a click. Returns the form to open, if that is what the button does.
    async fn click(&self, click: Click) -> Result<Option<Form>, NotStored>;

    async fn submit(&self, submission: Submission) -> Result<(), NotStored>;

    async fn reacted(&self, _reaction: Reaction) -> Result<(), NotStored> {
        Ok(())
    }

    /// The places with the latest activity, newest first, and at least one in every room.
    async fn bookmarks(&self) -> Result<Vec<Bookmark>, NotStored>;

    /// Records that events have been received up to now. After a break it first opens a [`Gap`], a
    /// period in which messages may have been missed. Returns the start of the earliest open gap,
    /// in milliseconds since 1970. The defaults are those of a core that keeps no gaps.
    async fn record_listening(&self, _after_break: bool) -> Result<Option<i64>, NotStored> {
        Ok(None)
    }

    /// Claims the next gap to read. It is due again after a while, unless it is closed.
    async fn claim_gap(&self) -> Result<NextGap, NotStored> {
        Ok(NextGap::AllRead)
    }

    /// Opens a gap for each channel, to be claimed in order. An open one keeps its earlier start.
    async fn open_gaps(&self, _channels: &[GapChannel], _since: i64) -> Result<(), NotStored> {
        Ok(())
    }

    async fn close_gap(&self, _gap: &Gap) -> Result<(), NotStored> {
        Ok(())
    }

    /// Returns a function that masks secrets, for a person's words that the adapter shows again.
    fn secret_masker(&self) -> Arc<dyn Fn(&str) -> String + Send + Sync> {
        Arc::new(str::to_owned)
    }

    fn slash_commands(&self) -> Vec<SlashCommand>;

    /// Waits until the route has no work and nothing to send, as a terminal does between lines.
    async fn wait_until_idle(&self, route: &Route) -> Result<(), NotStored>;

    /// Takes the lease on a socket that only one replica may hold. None while another has it. The
    /// defaults from here on are those of a core that has no replicas.
    async fn acquire_socket_lease(&self) -> Result<Option<SocketLease>, NotStored> {
        Ok(Some(SocketLease { duration: Duration::from_secs(3_600), state: String::new() }))
    }

    /// Renews the lease, and stores state for its next holder. False if another replica has it.
    async fn renew_socket_lease(&self, _note: &str) -> Result<bool, NotStored> {
        Ok(true)
    }

    /// Releases the lease, if it is ours, so that another replica can take it at once.
    async fn release_socket_lease(&self, _note: Option<&str>) -> Result<(), NotStored> {
        Ok(())
    }

    /// Takes a token from a bucket that all replicas share. It holds `per_minute`, and refills at
    /// that rate.
    async fn take_rate_token(&self, _of: &str, _per_minute: u32) -> Result<bool, NotStored> {
        Ok(true)
    }
}

/// The lease on a platform's socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SocketLease {
    /// How long it lasts from when it was last requested.
    pub duration: Duration,
    /// The state that the last holder left, or nothing. It is stored, so it holds no secret.
    pub state: String,
}

/// Why an event was not stored.
#[derive(Debug, thiserror::Error)]
pub enum NotStored {
    /// The store or the platform's directory is down. The adapter keeps the event and retries.
    #[error("{0}")]
    Outage(String),
    /// The event itself is at fault, so a retry would not help.
    #[error("{0}")]
    Rejected(String),
}

/// For a call to the platform that an event needs before it can be stored.
impl From<SendError> for NotStored {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Permanent(_) => Self::Rejected(error.to_string()),
            _ => Self::Outage(error.to_string()),
        }
    }
}

/// An error that the operator has to fix. Its message names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misconfigured(pub String);

/// Why a call to the platform failed. The text holds no message content and no secret.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("the platform asked to wait {} s", .0.as_secs())]
    Throttled(Duration),
    /// The call is worth a retry. It may have taken effect all the same.
    #[error("{0}")]
    Transient(String),
    /// A retry would not help.
    #[error("{0}")]
    Permanent(Failure),
}

/// For a call that is not tried again.
impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Permanent(failure) => failure,
            _ => Self::new(Cause::Unreachable, error),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("the file is too large")]
    TooLarge,
    #[error(transparent)]
    Failed(#[from] Failure),
}
