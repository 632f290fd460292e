//! The two sides of the boundary between the core and a platform.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::{
    Attachment, Bookmark, Cause, Click, Delivery, Failure, Form, Gap, GapChannel, History,
    Incoming, MessageId, NextGap, PersonId, Place, Posted, Profile, Progress, Revision, RoomKind,
    Route, Submission, Thumb, UserId, Waiter, markdown::Layout,
};

/// A platform, as the core sees it.
#[async_trait]
pub trait Adapter: Send + Sync + 'static {
    fn route(&self) -> Route;

    fn abilities(&self) -> Abilities;

    /// How text is split into messages. None if one message holds any text.
    fn layout(&self) -> Option<Layout> {
        None
    }

    /// Connects and passes what people do to the gateway until `stop` is cancelled. Faults that
    /// may pass are retried inside; it fails only when the operator has to mend something.
    async fn listen(
        &self,
        gateway: Arc<dyn Gateway>,
        stop: CancellationToken,
    ) -> Result<(), Misconfigured>;

    /// Whether `stop` should wait until the process has handed its runs over. It should where an
    /// event that finds no socket open is lost.
    fn listens_to_the_end(&self) -> bool {
        false
    }

    /// Whether it is able to send, and either connected or standing by for another process that is.
    fn is_ready(&self) -> bool;

    /// Looks somebody up, from a cache where it can. Only the console's people are of other platforms.
    async fn profile(&self, person: &PersonId) -> Result<Profile, SendError>;

    /// The same for work that nobody waits for. It leaves part of the platform's rate limit to
    /// people, and returns `Throttled` instead of waiting.
    async fn profile_in_background(&self, person: &PersonId) -> Result<Profile, SendError> {
        self.profile(person).await
    }

    /// Sends a stored message, in as many parts as it takes, at the pace the platform allows.
    /// It may be called before `listen` has connected. After an error, the next attempt goes on
    /// from the delivery's checkpoint.
    async fn send(&self, delivery: &Delivery) -> Result<Posted, SendError>;

    /// Whether the proper way to send this is known only to the process that heard some event, and
    /// this is not that one. The others then get a few seconds to claim it.
    fn lacks_means(&self, _delivery: &Delivery) -> bool {
        false
    }

    /// Shows progress if the platform has a free way to. It must return at once.
    fn show(&self, _waiter: &Waiter, _progress: Progress) {}

    /// The messages of the place's thread between `after` and `before`, neither included. The root
    /// is wanted only when there is no `after`.
    async fn history(
        &self,
        _place: &Place,
        _after: Option<&MessageId>,
        _before: &MessageId,
    ) -> Result<History, SendError> {
        Ok(History::default())
    }

    /// Whether somebody can read the place. When in doubt, no: they then get their own copy of a card.
    async fn can_read(&self, _user: &UserId, _place: &Place) -> bool {
        false
    }

    /// What kind of room the place is now, for work that no message of the user's has just started
    /// there. None if the platform says that they cannot read it. The answer may be a minute old, and
    /// it is paced like [`Adapter::profile_in_background`].
    async fn survey(&self, _user: &UserId, place: &Place) -> Result<Option<RoomKind>, SendError> {
        Ok(Some(place.kind))
    }

    /// Fetches a file that came in, and stops reading once it is over `most_bytes`.
    async fn download(
        &self,
        _file: &Attachment,
        _most_bytes: usize,
    ) -> Result<Vec<u8>, DownloadError> {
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

/// What the core has to do differently for a platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// A long run posts a card that says what it is doing, with a Stop button, and removes it.
    pub status_card: bool,
    /// It takes [`Content::Draft`](crate::Content::Draft).
    pub drafts: bool,
    /// It can open a [`Form`]. Otherwise the core asks one question after another.
    pub forms: bool,
    /// It shows the rows of a card with [`Row::Buttons`](crate::Row::Buttons) to their ends.
    pub whole_lists: bool,
    /// A very long answer is better sent as a file than in parts.
    pub long_answers_as_files: bool,
    /// The largest file that can be sent, in bytes.
    pub largest_file: usize,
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

    /// A message that the platform delivered without what it said.
    async fn withheld(&self, message: Incoming, why: Failure) -> Result<(), NotStored>;

    /// A message of which only the author and the place could be read. Its author is told.
    async fn unreadable(&self, _message: Incoming) -> Result<(), NotStored> {
        Ok(())
    }

    /// A message that was found in the platform's history, and may have been heard before.
    /// `written_at` is in milliseconds since 1970.
    async fn missed(&self, message: Incoming, _written_at: i64) -> Result<(), NotStored> {
        self.message(message).await
    }

    /// It may overtake the message that it changes, through another replica or during a catch-up.
    async fn revised(&self, _revision: Revision) -> Result<(), NotStored> {
        Ok(())
    }

    /// Returns the form to open, if that is what the button does.
    async fn click(&self, click: Click) -> Result<Option<Form>, NotStored>;

    async fn submit(&self, submission: Submission) -> Result<(), NotStored>;

    async fn thumb(&self, thumb: Thumb) -> Result<(), NotStored>;

    /// The places with the latest activity, newest first, and at least one in every room.
    async fn bookmarks(&self) -> Result<Vec<Bookmark>, NotStored>;

    /// Records that the platform is heard up to now, after opening a gap if there was a break. Gives
    /// the start of the earliest open gap. The defaults are those of a core that keeps no gaps.
    async fn record_listening(&self, _after_break: bool) -> Result<Option<i64>, NotStored> {
        Ok(None)
    }

    /// A claimed gap falls due again after a while, unless it is closed.
    async fn claim_gap(&self) -> Result<NextGap, NotStored> {
        Ok(NextGap::AllRead)
    }

    /// They are claimed in this order. A gap that is open already keeps its earlier start.
    async fn open_gaps(&self, _channels: &[GapChannel], _since: i64) -> Result<(), NotStored> {
        Ok(())
    }

    async fn close_gap(&self, _gap: &Gap) -> Result<(), NotStored> {
        Ok(())
    }

    /// Masks secrets, for a person's words that the adapter itself shows again.
    fn scrubber(&self) -> Arc<dyn Fn(&str) -> String + Send + Sync> {
        Arc::new(str::to_owned)
    }

    fn slash_commands(&self) -> Vec<SlashCommand>;

    /// Waits until the route has no work left to do and nothing left to send. It is for adapters
    /// that take turns, as a terminal does.
    async fn settled(&self, route: &Route) -> Result<(), NotStored>;

    /// For a platform that one process at a time should listen to. None while another has the
    /// turn. The defaults from here on are those of a core that has no replicas.
    async fn take_turn(&self) -> Result<Option<Turn>, NotStored> {
        Ok(Some(Turn { length: Duration::from_secs(3_600), note: String::new() }))
    }

    /// Starts the turn's time afresh, and leaves a note for the next holder. False if there is one already.
    async fn keep_turn(&self, _note: &str) -> Result<bool, NotStored> {
        Ok(true)
    }

    /// Lets another process take the turn at once, if it is ours.
    async fn end_turn(&self, _note: Option<&str>) -> Result<(), NotStored> {
        Ok(())
    }

    /// Takes one from a stock that all replicas share. It holds `per_minute`, and is refilled at that rate.
    async fn ration(&self, _of: &str, _per_minute: u32) -> Result<bool, NotStored> {
        Ok(true)
    }
}

/// The right to listen to a platform.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    /// It lasts this long from when it was last asked for.
    pub length: Duration,
    /// What the last holder left, or nothing. It is stored, so it holds no secret.
    pub note: String,
}

/// Why an event was not stored.
#[derive(Debug, thiserror::Error)]
pub enum NotStored {
    /// The store or the platform's directory is away. The event is to be [held](crate::Retrier).
    #[error("{0}")]
    Outage(String),
    /// The fault is this event's own, so trying again would not help.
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

/// One message for the operator that names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misconfigured(pub String);

/// Why a call to the platform failed. The text holds no message content and no secret.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("the platform asked to wait {} s", .0.as_secs())]
    Throttled(Duration),
    /// Worth another try. The call may have taken effect all the same.
    #[error("{0}")]
    Passing(String),
    /// Trying again would not help.
    #[error("{0}")]
    Permanent(Failure),
}

/// For a call that is not tried again.
impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Permanent(failure) => failure,
            SendError::Throttled(_) | SendError::Passing(_) => Self::new(Cause::Unreachable, error),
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
