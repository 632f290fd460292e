//! Parses the bot's posts in the fault test. A tag such as `m17` names the plan's message 17.

use std::sync::LazyLock;

use regex::Regex;

static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bm([0-9]+)\b").unwrap());
static REPLY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"Reply ([0-9]+) to([ m0-9]*), done with([ m0-9]*)").unwrap());

/// The numbers of the messages that a text names.
pub fn tags(text: &str) -> impl Iterator<Item = usize> {
    TAG.captures_iter(text).map(|tag| tag[1].parse().unwrap())
}

/// One answer of the model's.
pub struct Reply {
    /// A unique number, so two posts with the same one are copies.
    pub serial: u64,
    /// The messages that came since its last answer, in the order in which it read them.
    pub heard: Vec<usize>,
    /// The messages whose tool calls have ended since then, in whichever way.
    pub done: Vec<usize>,
}

impl Reply {
    pub fn read(text: &str) -> Option<Self> {
        let parts = REPLY.captures(text)?;
        let (heard, done) = (tags(&parts[2]).collect(), tags(&parts[3]).collect());
        Some(Self { serial: parts[1].parse().unwrap(), heard, done })
    }

    pub fn write(&self) -> String {
        let list = |tags: &[usize]| tags.iter().map(|tag| format!(" m{tag}")).collect::<String>();
        format!("Reply {} to{}, done with{}", self.serial, list(&self.heard), list(&self.done))
    }
}

/// The kind of one of the bot's posts, as parsed from its text.
pub enum PostKind {
    Reply(Reply),
    Request {
        message: usize,
        asks_outcome: bool,
    },
    Subagents {
        message: usize,
    },
    /// A harmless notice: of a second click, a schedule that is set or due, or an answer that comes
    /// by DM.
    Remark,
    /// Any other post.
    FailureNotice,
}

impl PostKind {
    pub fn of(text: &str) -> Self {
        let asks_outcome = text.contains("Outcome unknown");
        let item = tags(text).next().filter(|_| text.contains("Asked by"));
        let request = item.map(|message| Self::Request { message, asks_outcome });
        let subagents =
            || Some(Self::Subagents { message: tags(text.split_once("Subagents")?.1).next()? });
        let remarks = ["already closed", "Scheduled.", "Reminder", "so I sent it to you here"];
        let other = match remarks.iter().any(|remark| text.contains(remark)) {
            true => Self::Remark,
            false => Self::FailureNotice,
        };
        Reply::read(text).map(Self::Reply).or(request).or_else(subagents).unwrap_or(other)
    }
}
