//! Answers **Details**: each call's tool, its code, and its exact arguments as JSON.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};
use rust_i18n::t;
use teamhand_protocol::{Destination, File};

use super::{Approval, Ballot, storage};
use crate::{
    domain::{ApprovalId, SHOWN_ARGUMENT},
    store::{Outgoing, Tx, outbox},
    text::{code_block, inline_code, pattern},
};

/// More goes as a file.
const MAX_NOTICE_CHARS: usize = 6_000;

/// The notice for somebody who can see the request's card.
pub async fn details(
    tx: &mut Tx<'_>,
    id: &ApprovalId,
    ballot: &Ballot<'_>,
) -> anyhow::Result<String> {
    let Ballot { by, place, memberships, .. } = ballot;
    let may_read = |it: &Approval| {
        it.is_visible_to(&by.id, place)
            || it.asker.requester.id == by.id
            || it.deciders.includes(&by.id, memberships)
            || it.deciders.recipients().contains(&by.id)
    };
    let found = storage::lock_request(tx, id).await?;
    let Some((session, request)) =
        found.filter(|(_, it)| it.first().call().is_some() && may_read(it.first()))
    else {
        return Ok(t!("click.unknown").into());
    };
    let text = request.approvals.iter().filter_map(exact_call).join("\n\n");
    if text.chars().count() <= MAX_NOTICE_CHARS {
        return Ok(text);
    }
    let file = File { name: "details.md".into(), bytes: text.into() };
    let file = Outgoing::document(Destination::private(&by.id, place), file);
    outbox::post(tx, &session.owner, &session.place, &file).await?;
    Ok(t!("approval.details_in_file").into())
}

/// Characters that are invisible or that reorder their neighbours are escaped, since they could make
/// a harmful value look harmless.
fn exact_call(approval: &Approval) -> Option<String> {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--\n]")
    });
    let call = approval.call()?;
    let mut arguments = call.parsed_arguments();
    if let (Some(arguments), Some(_)) = (arguments.as_object_mut(), &call.readable) {
        arguments.shift_remove(SHOWN_ARGUMENT);
    }
    let escape = |found: &Captures<'_>| -> String {
        found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    let json = code_block(&HIDDEN.replace_all(&format!("{arguments:#}"), escape));
    Some(format!(
        "{}\n\n{json}",
        t!("approval.details", tool = inline_code(&call.tool), id = approval.id)
    ))
}
