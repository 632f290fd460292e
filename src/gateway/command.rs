//! What a message asks for.

use rust_i18n::t;
use teamhand_protocol::{Addressing, Incoming, RoomKind, SlashCommand};

use super::{feedback::Feedback, linking::Step, presses::Press, skills::SkillOrder};
use crate::{
    approvals::{ApprovalId, Choice, Edit, Vote},
    memory::Request,
    runs::Rating,
    schedules::ScheduleOrder,
    skills::Catalogue,
    subagents::{FanOutId, Move, Steering},
    text::{clip, one_line},
};

#[derive(Debug, PartialEq, Eq)]
pub enum Command<'a> {
    /// Not a command: words for the agent.
    Say(&'a str),
    Help,
    /// With the first message of the new conversation, if there is one.
    New(&'a str),
    Stop,
    Plan(&'a str),
    Compact(&'a str),
    Skills,
    Skill {
        name: &'a str,
        task: &'a str,
    },
    /// It is dealt with on the spot, as a button is.
    Press(Press),
    Unknown(&'a str),
}

impl<'a> Command<'a> {
    pub fn of(message: &'a Incoming) -> Self {
        let text = message.markdown.trim();
        let in_room_thread = message.in_thread && message.place.kind != RoomKind::Direct;
        // A bare mention under something means "look at this".
        let points_at_something =
            in_room_thread || message.quote.is_some() || !message.files.is_empty();
        match message.addressing {
            Addressing::Nobody | Addressing::Others => Self::Say(text),
            Addressing::Bot | Addressing::SlashCommand
                if text.is_empty() && !points_at_something =>
            {
                Self::Help
            }
            Addressing::Bot | Addressing::SlashCommand => Self::parse(text),
        }
    }

    fn parse(text: &'a str) -> Self {
        // A Chinese keyboard types the full-width mark.
        let Some(command) = text.strip_prefix(['!', '！']) else { return Self::Say(text) };
        let (name, rest) = first_word(command);
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Self::Say(text);
        }
        let (code, more) = first_word(rest);
        let (word, id) = (name.to_ascii_lowercase(), code.trim_matches('`').to_ascii_lowercase());
        if let Some(chosen) = Move::named(&word) {
            let steer =
                |number| Steering { chosen, fan_out: FanOutId::new(id), number, round: None };
            return more.parse().map(steer).map(Press::Steer).map_or(Self::Help, Self::Press);
        }
        if (word.as_str(), id.as_str()) == ("share", "run") {
            let (run, shown) = first_word(more);
            return Self::Press(Press::Feedback(Feedback::share(run, shown)));
        }
        if let Some(request) = Request::typed(&word, rest) {
            return Self::Press(Press::Memory(request));
        }
        let decide = |vote| Self::Press(Press::Decide(ApprovalId::new(id), vote));
        match (word.as_str(), rest) {
            ("help", _) | ("plan" | "choose", "") => Self::Help,
            ("pending", _) | ("approve" | "reject" | "edit" | "withdraw", "") => {
                Self::Press(Press::Pending)
            }
            ("usage", _) => Self::Press(Press::Usage),
            ("console", _) => Self::Press(Press::Console),
            ("good" | "bad", _) => {
                let rating = if word == "good" { Rating::Good } else { Rating::Bad };
                Self::Press(Press::Feedback(Feedback::OnLatest {
                    rating,
                    shares: rest.eq_ignore_ascii_case("share"),
                }))
            }
            ("link", _) => Self::Press(Press::Link(Step::of(code, more))),
            ("unlink", _) => Self::Press(Press::Link(Step::Unlink)),
            ("withdraw", _) => decide(Vote::Withdraw),
            ("edit", _) => {
                let (argument, value) = first_word(more);
                decide(Vote::Edit(Edit::of(argument, (!value.is_empty()).then(|| value.into()))))
            }
            ("new", first) => Self::New(first),
            ("schedules", _) => Self::Press(Press::Schedules(ScheduleOrder::of(code, more, None))),
            ("stop", _) => Self::Stop,
            ("plan", task) => Self::Plan(task),
            ("skills" | "skill", "") => Self::Skills,
            ("skills", words) => {
                SkillOrder::typed(words).map(Press::Skill).map_or(Self::Help, Self::Press)
            }
            ("skill", _) => Self::Skill { name: code, task: more },
            ("compact", focus) => Self::Compact(focus),
            ("approve", _) => decide(Vote::Button(Choice::Approve.name())),
            ("reject", _) => decide(Vote::Reject { reason: clip(more, 1_000).into() }),
            ("choose", _) => {
                more.parse().map_or(Self::Help, |number| decide(Vote::Numbered(number)))
            }
            _ => Self::Unknown(name),
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

pub fn slash_commands() -> Vec<SlashCommand> {
    let commands = [
        ("help", None),
        ("new", None),
        ("stop", None),
        ("plan", Some(true)),
        ("compact", Some(false)),
        ("skills", None),
        ("skill", Some(true)),
        ("schedules", Some(false)),
        ("memory", None),
        ("forget", Some(true)),
        ("link", Some(false)),
        ("usage", None),
        ("console", None),
        ("pending", None),
        ("approve", Some(true)),
        ("reject", Some(true)),
    ];
    let describe = |(name, required): (&'static str, Option<bool>)| SlashCommand {
        name,
        description: t!(format!("slash.{name}")).into(),
        argument: required.map(|required| (t!(format!("slash.{name}_argument")).into(), required)),
    };
    commands.map(describe).into()
}

/// The reply to `!skills`.
pub fn skill_list(skills: &Catalogue) -> String {
    const DESCRIBED: usize = 30;
    const NAMED: usize = 300;
    let mut lines = vec![t!("gateway.skills").into_owned(), String::new()];
    lines.extend(
        skills
            .all()
            .take(DESCRIBED)
            .map(|skill| format!("- `{}`: {}", skill.name, one_line(&skill.description, 140))),
    );
    let others: Vec<_> =
        skills.all().skip(DESCRIBED).take(NAMED).map(|skill| format!("`{}`", skill.name)).collect();
    lines.extend((!others.is_empty()).then(|| format!("\n{}", others.join(", "))));
    let unnamed = skills.all().skip(DESCRIBED + NAMED).count();
    lines
        .extend((unnamed > 0).then(|| format!("\n{}", t!("gateway.more_skills", count = unnamed))));
    lines.join("\n")
}
