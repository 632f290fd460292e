//! Writes the reply to `!pending`, which lists a person's open requests.

use rust_i18n::t;
use teamhand_protocol::PersonId;
use teamhand_text::one_line;

use super::{Question, Request, card::title_and_question, layout::CallLayout, storage};
use crate::{
    store::Tx,
    text::{code_block, inline_code},
};

const MAX_LISTED: usize = 15;
const MAX_VALUE_CHARS: usize = 1_000;

/// The open requests that the person made or may decide, oldest first, as Markdown.
pub async fn pending(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<String> {
    let open = storage::requests_of_participant(tx, person, None, MAX_LISTED + 1).await?;
    let mut parts: Vec<_> = open.iter().take(MAX_LISTED).map(|it| entry(it, person)).collect();
    parts.extend(open.is_empty().then(|| t!("pending.none").into()));
    parts.extend((open.len() > MAX_LISTED).then(|| t!("pending.more").into()));
    Ok(parts.join("\n\n"))
}

fn entry(request: &Request, reader: &PersonId) -> String {
    let first = request.first();
    let next = match &first.question {
        Question::Outcome { .. } | Question::Restored { .. } => "pending.outcome",
        _ if request.awaits(reader) && request.is_batch() => "pending.decide_batch",
        _ if request.awaits(reader) => "pending.decide",
        _ if request.approvals.iter().any(|it| it.has_vote_of(reader)) => "pending.voted",
        _ => "pending.withdraw",
    };
    // Values are shown whole or not at all, since a part could mislead.
    let values = match CallLayout::of(request).text() {
        none if none.is_empty() => none,
        whole if whole.chars().count() <= MAX_VALUE_CHARS => code_block(&whole) + "\n\n",
        _ => format!("{}\n\n", t!("pending.long")),
    };
    let (title, who) = (
        inline_code(&title_and_question(request).0),
        inline_code(&one_line(&first.asker.requester.name, 80)),
    );
    let (asked_by, next, expiry) =
        (t!("approval.asked_by"), t!(next, id = request.id), first.expires_in());
    format!("**{title}** · {asked_by}{who}\n\n{values}{next} {expiry}")
}
