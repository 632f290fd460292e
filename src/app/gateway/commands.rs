//! The table of all features' commands. The parser, the slash commands and the help come from it.

use rust_i18n::t;
use teamhand_protocol::{Content, Incoming, RoomKind, SlashCommand};
use teamhand_text::clip;

use super::messages::is_addressed;
use crate::{
    domain::RequestMode,
    engine::{
        commands::{Command, Invocation, Response, SlashArgument, first_word},
        feature::Features,
    },
};

const MAX_MESSAGE_BYTES: usize = 1024 * 1024;

pub fn is_too_long(message: &Incoming) -> bool {
    message.markdown.len() > MAX_MESSAGE_BYTES
}

/// A message's text, parsed as a command or as plain text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsed<'m> {
    /// Plain text for the agent.
    Words(&'m str),
    Command {
        name: &'m str,
        arguments: &'m str,
    },
}

impl<'m> Parsed<'m> {
    pub fn of(message: &'m Incoming) -> Self {
        let text = message.markdown.trim();
        let in_room_thread = message.in_thread && message.place.kind != RoomKind::Direct;
        // A bare mention under something means "look at this".
        let points_at_something =
            in_room_thread || message.quote.is_some() || !message.files.is_empty();
        match is_addressed(message) {
            false => Self::Words(text),
            true if text.is_empty() && !points_at_something => {
                Self::Command { name: "help", arguments: "" }
            }
            true => Self::of_text(text),
        }
    }

    fn of_text(text: &'m str) -> Self {
        // A Chinese keyboard types the full-width exclamation mark.
        let (name, arguments) = text.strip_prefix(['!', '！']).map(first_word).unwrap_or_default();
        match !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            true => Self::Command { name, arguments },
            false => Self::Words(text),
        }
    }
}

pub struct CommandTable(Vec<Command>);

impl CommandTable {
    pub fn new(features: &Features) -> Self {
        let help =
            Command::new("help", |_| Response::Help).in_help().with_slash(SlashArgument::None);
        Self(features.iter().flat_map(|feature| feature.commands()).chain([help]).collect())
    }

    /// Decides the response to a message: plain text is queued, and a command goes to its feature.
    pub async fn interpret(
        &self,
        parsed: Parsed<'_>,
        invocation: &Invocation<'_>,
    ) -> anyhow::Result<Response> {
        let refuse =
            |why: std::borrow::Cow<'_, str>| Ok(Response::Reply(Content::Failure(why.into())));
        if is_too_long(invocation.message) {
            return refuse(t!("gateway.too_long"));
        }
        let (name, arguments) = match parsed {
            Parsed::Words(text) => {
                return Ok(Response::Queue(vec![invocation.request(text, RequestMode::Plain)]));
            }
            Parsed::Command { name, arguments } => (name, arguments),
        };
        let invocation = Invocation { arguments, ..*invocation };
        for command in self.0.iter().filter(|command| command.name.eq_ignore_ascii_case(name)) {
            if let Some(response) = (command.interpret)(&invocation).await? {
                return Ok(response);
            }
        }
        refuse(t!("gateway.unknown_command", name = clip(name, 30)))
    }

    pub fn help(&self) -> String {
        let listed = self.0.iter().filter(|command| command.is_in_help);
        let lines = listed.map(|command| format!("\n- {}", t!(format!("help.{}", command.name))));
        format!("{}\n{}", t!("gateway.help"), String::from_iter(lines))
    }

    pub fn slash_commands(&self) -> Vec<SlashCommand> {
        let describe = |&Command { name, slash, .. }: &Command| {
            let argument = Some(slash?).filter(|argument| *argument != SlashArgument::None);
            let argument = argument.map(|it| {
                (t!(format!("slash.{name}_argument")).into(), it == SlashArgument::Required)
            });
            Some(SlashCommand { name, description: t!(format!("slash.{name}")).into(), argument })
        };
        self.0.iter().filter_map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mark_and_a_word_of_letters_make_a_command() {
        let command = |name, arguments| Parsed::Command { name, arguments };
        let cases = [
            ("!stop", command("stop", "")),
            ("！Plan  a trip\nto Oslo", command("Plan", "a trip\nto Oslo")),
            ("!reject\u{3000}a1 too dear", command("reject", "a1 too dear")),
            ("stop", Parsed::Words("stop")),
            ("!", Parsed::Words("!")),
            ("! stop", Parsed::Words("! stop")),
            ("!!stop", Parsed::Words("!!stop")),
            ("!= is unequal", Parsed::Words("!= is unequal")),
            ("!重要", Parsed::Words("!重要")),
        ];
        for (text, parsed) in cases {
            assert_eq!(Parsed::of_text(text), parsed, "{text}");
        }
    }
}
