//! The types with which features define chat commands such as `!stop`, and the actions that
//! commands and buttons carry out at once.

use async_trait::async_trait;
use futures::future::{BoxFuture, ready};
use jiff::Timestamp;
use teamhand_protocol::{
    Addressing, Capabilities, Content, Destination, Form, Freshness, Incoming, MessageId, Person,
    Place, RoomKind,
};

use crate::{
    domain::{Input, RequestMode, UserMessage},
    engine::{directory::Directories, room_rules::RoomRules},
    store::{Store, Tx},
};

/// A command's response to a message, or None if the words are not for it.
type Interpretation<'i> = BoxFuture<'i, anyhow::Result<Option<Response>>>;
type Interpreter = dyn for<'i> Fn(&'i Invocation<'i>) -> Interpretation<'i> + Send + Sync;

/// One row of the table from which the parser, the slash commands and the help are made.
pub struct Command {
    /// What follows the `!`.
    pub name: &'static str,
    pub slash: Option<SlashArgument>,
    /// Whether `!help` lists it. The locale files have its line of `!help` under `help.NAME`.
    pub is_in_help: bool,
    pub interpret: Box<Interpreter>,
}

/// What a slash command takes after its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SlashArgument {
    None,
    Optional,
    Required,
}

impl Command {
    /// A command whose response follows from its words alone.
    pub fn new(
        name: &'static str,
        interpret: impl Fn(&Invocation<'_>) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::with_lookup(name, move |typed| Box::pin(ready(Ok(Some(interpret(typed))))))
    }

    /// A command that reads the store first, or returns None to leave the words to a later command
    /// of the same name.
    pub fn with_lookup(
        name: &'static str,
        interpret: impl for<'i> Fn(&'i Invocation<'i>) -> Interpretation<'i> + Send + Sync + 'static,
    ) -> Self {
        Self { name, slash: None, is_in_help: false, interpret: Box::new(interpret) }
    }

    pub fn in_help(self) -> Self {
        Self { is_in_help: true, ..self }
    }

    /// Also registers it as a slash command, which the locale files describe under `slash.NAME`.
    pub fn with_slash(self, argument: SlashArgument) -> Self {
        Self { slash: Some(argument), ..self }
    }
}

/// A message that is being interpreted.
pub struct Invocation<'i> {
    pub message: &'i Incoming,
    pub by: &'i Person,
    pub at: Timestamp,
    /// What follows the command's name, trimmed.
    pub arguments: &'i str,
    pub store: &'i Store,
}

impl Invocation<'_> {
    /// The first argument as a code that Teamhand gave out, and the rest.
    pub fn code(&self) -> (String, &str) {
        let (code, rest) = first_word(self.arguments);
        (code.trim_matches('`').to_ascii_lowercase(), rest)
    }

    /// None for a slash command, which is no message in the chat.
    pub fn message_id(&self) -> Option<MessageId> {
        (self.message.addressing != Addressing::SlashCommand).then(|| self.message.id.clone())
    }

    /// The input that hands these words to the agent, with the message's files and quote.
    pub fn request(&self, text: &str, mode: RequestMode) -> Input {
        let Incoming { in_thread, files, quote, .. } = self.message.clone();
        let (by, at, message) = (self.by.clone(), self.at, self.message_id());
        let text = text.to_owned();
        let sent = UserMessage { by, text, at, mode, message, in_thread, files, quote };
        Input::Message(sent.into())
    }

    /// Where a reply goes. Nobody else saw a slash command, so nobody else needs its reply.
    pub fn reply_to(&self) -> Destination {
        match self.message.addressing {
            Addressing::SlashCommand => {
                Destination::Ephemeral(notice_place(self.message), self.message.author.clone())
            }
            _ => Destination::Place(self.message.place.clone()),
        }
    }
}

/// What to do with a message once it is interpreted.
pub enum Response {
    /// These inputs are queued for its session.
    Queue(Vec<Input>),
    Reply(Content),
    /// The reply is the list of commands.
    Help,
    Act(Box<dyn Action>),
}

impl Response {
    pub fn act(action: impl Action + 'static) -> Self {
        Self::Act(Box::new(action))
    }

    pub fn is_stop(&self) -> bool {
        matches!(self, Self::Queue(inputs) if inputs[..] == [Input::Stop])
    }
}

/// Work that a command or a button does at once, in one transaction, without a run.
#[async_trait]
pub trait Action: Send + Sync {
    /// Asks the platform what it needs to know, since that must not happen in the transaction.
    async fn prepare(&mut self, _request: &ActionRequest<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult>;
}

/// Who asks for an action and where, before its transaction begins.
#[derive(Clone, Copy)]
pub struct ActionRequest<'r> {
    pub store: &'r Store,
    pub directories: Directories<'r>,
    pub rules: &'r RoomRules,
    pub by: &'r Person,
    pub place: &'r Place,
    pub is_admin: bool,
    /// How old a directory's answer may be. A page that only shows something takes a cached one.
    pub freshness: Freshness,
}

impl ActionRequest<'_> {
    /// Whether the person is an admin or an owner of that room.
    pub async fn is_owner_of(&self, place: &Place) -> anyhow::Result<bool> {
        Ok(self.is_admin && place.kind != RoomKind::Direct
            || self
                .rules
                .is_owner((self.store, self.directories), place, &self.by.id, self.freshness)
                .await?)
    }
}

/// Who asked for an action, where, and the transaction that it runs in.
pub struct CommandContext<'c, 's> {
    pub tx: &'c mut Tx<'s>,
    pub by: &'c Person,
    pub place: &'c Place,
    pub is_admin: bool,
    pub capabilities: Capabilities,
    /// It came from a button or a form. Only then can a form be opened.
    pub is_click: bool,
}

/// What the person who asked for an action gets back.
pub enum ActionResult {
    None,
    /// Markdown that only this person sees.
    Notice(String),
    Form(Form),
}

impl From<Option<String>> for ActionResult {
    fn from(notice: Option<String>) -> Self {
        notice.map_or(Self::None, Self::Notice)
    }
}

/// The first word of a text, and the rest, trimmed.
pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

/// Where the message itself is. The thread that an answer would open does not exist yet.
pub fn notice_place(message: &Incoming) -> Place {
    let thread = message.place.thread.clone().filter(|_| message.in_thread);
    Place { thread, ..message.place.clone() }
}
