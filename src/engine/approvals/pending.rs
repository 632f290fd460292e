//! Writes the reply to `!pending`, which lists a person's open approval requests.

use rust_i18n::t;
use teamhand_protocol::PersonId;
use teamhand_text::one_line;

use super::{Approval, Question, card::shown, storage};
use crate::{
    store::Tx,
    text::{code_block, inline_code},
};

const MAX_LISTED: usize = 15;
const MAX_ARGUMENT_CHARS: usize = 1_000;

/// The open requests that the person made or may decide, oldest first, as Markdown.
pub async fn pending(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<String> {
    let open = storage::approvals_for_participant(tx, person, None, MAX_LISTED + 1).await?;
    let mut parts: Vec<_> =
        open.iter().take(MAX_LISTED).filter_map(|it| it.entry(person)).collect();
    parts.extend(open.is_empty().then(|| t!("pending.none").into()));
    parts.extend((open.len() > MAX_LISTED).then(|| t!("pending.more").into()));
    Ok(parts.join("\n\n"))
}

impl Approval {
    fn entry(&self, reader: &PersonId) -> Option<String> {
        let (call, id) = (self.call()?, &self.id);
        let (title, next) = match &self.question {
            Question::Outcome { .. } => ("outcome.title", "pending.outcome"),
            _ if self.has_vote_of(reader) => ("approval.title", "pending.voted"),
            _ if self.deciders.recipients().any(|it| it == reader) => {
                ("approval.title", "pending.decide")
            }
            _ => ("approval.title", "pending.withdraw"),
        };
        let (title, next) = (t!(title, id = id), t!(next, id = id));
        // Arguments are shown whole or not at all, since a part could mislead.
        let arguments = match shown(call) {
            whole if whole.chars().count() <= MAX_ARGUMENT_CHARS => code_block(&whole),
            _ => t!("pending.long").into(),
        };
        let (who, tool) =
            (inline_code(&one_line(&self.asker.requester.name, 80)), inline_code(&call.tool));
        let (asks, expiry) = (t!("approval.asks"), self.expires_in());
        Some(format!("**{title}**: {who}{asks}{tool}\n\n{arguments}\n\n{next} {expiry}"))
    }
}
