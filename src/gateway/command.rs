//! What a message asks for.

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
    Unknown(&'a str),
}

impl<'a> Command<'a> {
    pub fn parse(message: &'a str) -> Self {
        let message = message.trim();
        if message.is_empty() {
            return Self::Help;
        }
        // A Chinese keyboard types the full-width mark.
        let Some(command) = message.strip_prefix(['!', '！']) else { return Self::Say(message) };
        let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Self::Say(message);
        }
        match (name.to_ascii_lowercase().as_str(), rest.trim()) {
            ("help", _) | ("plan", "") => Self::Help,
            ("new", first) => Self::New(first),
            ("stop", _) => Self::Stop,
            ("plan", task) => Self::Plan(task),
            ("compact", focus) => Self::Compact(focus),
            _ => Self::Unknown(name),
        }
    }
}
