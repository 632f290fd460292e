//! What comes of a message: inputs for its session, a reply on the spot, or a button's work.

use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{Addressing, Content, Destination, Incoming, Person};

use super::{
    Door,
    command::{Command, skill_list},
    messages::aside,
    presses::Press,
};
use crate::{
    session::{Heard, Input, Manner, Mark},
    skills::Catalogue,
    store::Outgoing,
    text::clip,
};

const LONGEST_MESSAGE: usize = 1024 * 1024;

pub(super) enum Response {
    Queue(Vec<Input>),
    Reply(Outgoing),
    Press(Press),
    /// The team's, in this reply. The person's own follow in private.
    Skills(Outgoing),
}

impl Door {
    pub(super) fn respond(
        &self,
        message: &Incoming,
        (by, at): (&Person, Timestamp),
        command: Command<'_>,
        skills: Option<&Catalogue>,
    ) -> Response {
        let is_slash = message.addressing == Addressing::SlashCommand;
        // Nobody else saw a slash command, so nobody else needs its reply.
        let outgoing = |content| match is_slash {
            true => aside(message, content),
            false => Outgoing::new(Destination::Place(message.place.clone()), content),
        };
        let reply = |content| Response::Reply(outgoing(content));
        if message.markdown.len() > LONGEST_MESSAGE {
            return reply(Content::Failure(t!("gateway.too_long").into()));
        }
        let id = (!is_slash).then(|| message.id.clone());
        let heard = |text: &str, manner| {
            let Incoming { in_thread, files, quote, .. } = message.clone();
            Input::Heard(Box::new(Heard {
                by: by.clone(),
                text: text.into(),
                at,
                manner,
                message: id.clone(),
                in_thread,
                files,
                quote,
            }))
        };
        match command {
            Command::Say(text) => Response::Queue(vec![heard(text, Manner::Plain)]),
            Command::Plan(task) => Response::Queue(vec![heard(task, Manner::PlanFirst)]),
            Command::New(first) => {
                let new = Input::New {
                    by: by.clone(),
                    since: id.clone().map(|message| Mark { message, at }),
                };
                Response::Queue(
                    [new]
                        .into_iter()
                        .chain((!first.is_empty()).then(|| heard(first, Manner::Plain)))
                        .collect(),
                )
            }
            Command::Skills => Response::Skills(outgoing(Content::Notice(
                skills.map(skill_list).unwrap_or_default(),
            ))),
            Command::Skill { name, task } => match skills
                .and_then(|skills| skills.get(&name.to_lowercase()))
            {
                Some(skill) => {
                    Response::Queue(vec![heard(task, Manner::WithSkill(skill.name.clone()))])
                }
                None => reply(Content::Failure(
                    t!("gateway.unknown_skill", name = crate::workspace::file_name(name)).into(),
                )),
            },
            Command::Stop => Response::Queue(vec![Input::Stop]),
            Command::Compact(focus) => {
                Response::Queue(vec![Input::Compact { focus: clip(focus, 500).into() }])
            }
            Command::Press(press) => Response::Press(press),
            Command::Help => reply(Content::Notice(t!("gateway.help").into())),
            Command::Unknown(name) => {
                reply(Content::Failure(t!("gateway.unknown_command", name = clip(name, 30)).into()))
            }
        }
    }
}
