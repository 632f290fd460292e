//! Encodes and parses the value that a button or a form sends back from the chat.
//!
//! Cards stay open across upgrades, so the text of a value never changes its meaning.

use std::fmt;

use teamhand_protocol::{Button, Card, Place, Platform, RoomId, Row};

use super::{ApprovalId, FanOutId, RunId, ScheduleId, SessionId, WaitId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ButtonValue {
    /// One of a question's choices, by its [name](super::Choice::name).
    Decide { approval: ApprovalId, choice: String },
    /// The form that answers a tool's question.
    Answer { approval: ApprovalId },
    /// Edits one argument of an approval request, by its number, or all of them in a form.
    Edit { approval: ApprovalId, argument: Option<usize> },
    /// Approves some calls of a batch. It opens a form, and stands for that.
    Choose { request: ApprovalId },
    /// Shows the tools and the exact arguments of a request's calls.
    Details { request: ApprovalId },
    /// Posts a request's card again, from a list of reminders.
    Show { request: ApprovalId },
    /// The Stop button of a run's status card.
    Stop { session: SessionId, run: RunId },
    /// Acts on subagent `number` of the group `fan_out`. `round` is the attempt it was shown for.
    Subagent { verb: String, fan_out: FanOutId, number: usize, round: u32 },
    /// Rates or shares a run. `messages` is how many the person was told that sharing reveals.
    Run { verb: String, run: RunId, messages: Option<usize> },
    /// Acts on an entry of memory or a setting.
    Memory { verb: String, code: String },
    /// Acts on the files that are kept from the request that began with this run.
    Files { verb: String, run: RunId },
    /// Acts on a personal skill.
    Skill { verb: String, id: String },
    /// Acts on a schedule. `list` names the card that the button is on.
    Schedule { verb: String, id: ScheduleId, list: String },
    /// Acts on a room's settings, as they were at this version.
    Room { verb: String, version: i64, room: RoomId },
    /// Answers a request to link two accounts.
    Link { code: String, agrees: bool },
    /// Posts a private answer in the room where it was asked for.
    ShareHere { id: String },
    /// Answers a colleague's question. Without a choice, it opens a form, and stands for that.
    Reply { question: WaitId, choice: Option<String> },
    /// Ends a question to colleagues early, with the answers so far.
    StopWaiting(WaitId),
    /// Says whom a held message is for: the asker of the question with this number, or at 0 the agent.
    Deliver { message: String, number: usize },
    /// Separates the person's linked accounts.
    Unlink,
}

/// Adds buttons that nobody has to press. A terminal gets their commands as text, since it would
/// wait for an answer to a button.
pub fn add_optional_buttons(card: &mut Card, buttons: Vec<Button>, place: &Place) {
    let as_text = |button: &Button| Row::text(format!("{}: {}", button.label, button.typed));
    match place.platform {
        Platform::Terminal => card.rows.extend(buttons.iter().map(as_text)),
        _ => card.buttons.extend(buttons),
    }
}

impl ButtonValue {
    /// Returns None for a malformed value. The text comes from the client, and may be anything.
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.split(':').collect::<Vec<_>>()[..] {
            [id] => Self::Answer { approval: ApprovalId::new(id) },
            ["decide", id, choice] => {
                Self::Decide { approval: ApprovalId::new(id), choice: choice.into() }
            }
            ["choose", id] => Self::Choose { request: ApprovalId::new(id) },
            ["details", id] => Self::Details { request: ApprovalId::new(id) },
            ["show", id] => Self::Show { request: ApprovalId::new(id) },
            ["edit", id] => Self::Edit { approval: ApprovalId::new(id), argument: None },
            ["edit", id, number] => {
                Self::Edit { approval: ApprovalId::new(id), argument: Some(number.parse().ok()?) }
            }
            ["stop", session, run] => {
                Self::Stop { session: SessionId(session.parse().ok()?), run: RunId::new(run) }
            }
            ["run", verb, run] => {
                Self::Run { verb: verb.into(), run: RunId::new(run), messages: None }
            }
            ["run", verb, run, count] => {
                Self::Run { verb: verb.into(), run: RunId::new(run), messages: count.parse().ok() }
            }
            ["memory", verb, code] => Self::Memory { verb: verb.into(), code: code.into() },
            ["files", verb, run] => Self::Files { verb: verb.into(), run: RunId::new(run) },
            ["skill", verb, id] => Self::Skill { verb: verb.into(), id: id.into() },
            ["schedules", verb, id, list] => {
                Self::Schedule { verb: verb.into(), id: ScheduleId::new(id), list: list.into() }
            }
            ["room", verb, version, platform, ref id @ ..] => Self::Room {
                verb: verb.into(),
                version: version.parse().ok()?,
                room: RoomId::new(format!("{platform}:{}", id.join(":"))),
            },
            ["post", id] => Self::ShareHere { id: id.into() },
            ["reply", id] => Self::Reply { question: WaitId::new(id), choice: None },
            ["reply", id, choice] => {
                Self::Reply { question: WaitId::new(id), choice: Some(choice.into()) }
            }
            ["collect", id] => Self::StopWaiting(WaitId::new(id)),
            ["deliver", id, number] => {
                Self::Deliver { message: id.into(), number: number.parse().ok()? }
            }
            ["link", "unlink"] => Self::Unlink,
            ["link", code, answer] => Self::Link { code: code.into(), agrees: answer == "yes" },
            [verb, fan_out, number, round] => Self::Subagent {
                verb: verb.into(),
                fan_out: FanOutId::new(fan_out),
                number: number.parse().ok()?,
                round: round.parse().ok()?,
            },
            _ => return None,
        })
    }
}

impl fmt::Display for ButtonValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answer { approval } => write!(f, "{approval}"),
            Self::Decide { approval, choice } => write!(f, "decide:{approval}:{choice}"),
            Self::Edit { approval, argument: None } => write!(f, "edit:{approval}"),
            Self::Edit { approval, argument: Some(number) } => {
                write!(f, "edit:{approval}:{number}")
            }
            Self::Choose { request } => write!(f, "choose:{request}"),
            Self::Details { request } => write!(f, "details:{request}"),
            Self::Show { request } => write!(f, "show:{request}"),
            Self::Stop { session, run } => write!(f, "stop:{}:{run}", session.0),
            Self::Run { verb, run, messages: None } => write!(f, "run:{verb}:{run}"),
            Self::Run { verb, run, messages: Some(count) } => write!(f, "run:{verb}:{run}:{count}"),
            Self::Memory { verb, code } => write!(f, "memory:{verb}:{code}"),
            Self::Files { verb, run } => write!(f, "files:{verb}:{run}"),
            Self::Skill { verb, id } => write!(f, "skill:{verb}:{id}"),
            Self::Schedule { verb, id, list } => write!(f, "schedules:{verb}:{id}:{list}"),
            Self::Room { verb, version, room } => write!(f, "room:{verb}:{version}:{room}"),
            Self::ShareHere { id } => write!(f, "post:{id}"),
            Self::Reply { question, choice: None } => write!(f, "reply:{question}"),
            Self::Reply { question, choice: Some(choice) } => {
                write!(f, "reply:{question}:{choice}")
            }
            Self::Deliver { message, number } => write!(f, "deliver:{message}:{number}"),
            Self::StopWaiting(question) => write!(f, "collect:{question}"),
            Self::Unlink => write!(f, "link:unlink"),
            Self::Link { code, agrees } => {
                write!(f, "link:{code}:{}", if *agrees { "yes" } else { "no" })
            }
            Self::Subagent { verb, fan_out, number, round } => {
                write!(f, "{verb}:{fan_out}:{number}:{round}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_values_of_released_cards_are_read_and_written_unchanged() {
        let released = [
            "a1",
            "decide:a1:pick2",
            "edit:a1",
            "edit:a1:3",
            "stop:7:r1",
            "run:good:r1",
            "run:share:r1:2",
            "memory:forget:m1",
            "skill:view:12",
            "schedules:cancel:s1:l1",
            "reply:w1",
            "reply:w1:2",
            "collect:w1",
            "deliver:h1:0",
            "post:p1",
            "link:unlink",
            "link:c1:yes",
            "link:c1:no",
            "retry:f1:2:0",
        ];
        for text in released {
            assert_eq!(ButtonValue::parse(text).map(|it| it.to_string()).as_deref(), Some(text));
        }
    }

    #[test]
    fn a_malformed_value_is_no_button() {
        for text in ["stop:x:r1", "edit:a1:x", "retry:f1:2", "retry:f1:two:0", "a:b:c:d:e", "x:y"] {
            assert_eq!(ButtonValue::parse(text), None, "{text}");
        }
    }
}
