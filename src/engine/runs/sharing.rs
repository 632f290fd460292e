//! Reads from the journal what sharing a run would disclose to the admins, and builds the card that
//! shows it to the run's owner.

use std::collections::BTreeMap;

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, PersonId, Row};
use teamhand_text::{clip, one_line};

use crate::{
    domain::{ButtonValue, Event, RunId},
    engine::approvals::title_from_name,
    store::{On, Sql},
};

const MAX_MESSAGES_SHOWN: usize = 8;

/// What sharing discloses of one request, over all of its runs.
#[derive(Default)]
pub struct Disclosure {
    /// What the person wrote, or a schedule's task.
    pub messages: Vec<String>,
    /// How often each tool was called, by the agent or its subagents.
    pub calls: BTreeMap<String, usize>,
}

impl Disclosure {
    /// The preview's card. Its button carries the number of messages, so that it shares none that
    /// came after it was shown.
    pub fn card(&self, run: &RunId, locale: &str) -> Card {
        let count = self.messages.len();
        let mut rows = vec![Row::text(t!("feedback.opens", locale = locale))];
        let shown = self.messages.iter().take(MAX_MESSAGES_SHOWN).map(|text| one_line(text, 300));
        rows.extend(shown.map(Row::Code).filter(|row| !row.plain().is_empty()));
        if count > MAX_MESSAGES_SHOWN {
            let more = count - MAX_MESSAGES_SHOWN;
            rows.push(Row::text(t!("feedback.more", locale = locale, count = more)));
        }
        if !self.calls.is_empty() {
            let calls = Vec::from_iter(
                self.calls.iter().map(|(tool, n)| format!("{} × {n}", title_from_name(tool))),
            );
            let calls = t!("feedback.calls", locale = locale, list = calls.join(", "));
            rows.push(Row::text(clip(&calls, Card::MAX_ROW_CHARS)));
        }
        rows.push(Row::text(t!("feedback.nothing_else", locale = locale)));
        let typed = format!("!share run {run} {count}");
        let value =
            ButtonValue::Run { verb: "share".into(), run: run.clone(), messages: Some(count) };
        let label = t!("button.share_run", locale = locale).into();
        let button = Button { label, value: value.to_string(), style: ButtonStyle::Primary, typed };
        let title = t!("feedback.share_title", locale = locale).into();
        Card { title, rows, buttons: vec![button] }
    }
}

/// What sharing the run would disclose. None unless it belongs to one of these accounts.
pub async fn disclosure(
    on: On<'_>,
    accounts: &[PersonId],
    run: &RunId,
) -> anyhow::Result<Option<Disclosure>> {
    let select = Sql::read("SELECT parent, kind, version, event FROM runs JOIN journal ON journal.session_id = runs.session_id
            AND seq >= first_seq AND seq <= COALESCE(last_seq, seq) AND run_id = id
        WHERE runs.owner IN (SELECT value FROM ID_LIST) AND origin = (SELECT origin FROM runs WHERE id = $2)
        AND kind IN ('run_started', 'said', 'fired', 'model_replied') ORDER BY started_at, seq");
    let rows = select.json(&accounts)?.text(run).lengthy().rows(on).await?;
    let mut disclosure = Disclosure::default();
    for row in &rows {
        match row.event()?.decode()? {
            Event::ModelReplied { message, .. } => message.calls.into_iter().for_each(|call| {
                *disclosure.calls.entry(call.name).or_default() += 1;
            }),
            // A subagent gets only copies of the person's messages.
            _ if row.maybe_text("parent")?.is_some() => {}
            event => {
                disclosure.messages.extend(event.request().map(|request| request.text.clone()))
            }
        }
    }
    Ok((!rows.is_empty()).then_some(disclosure))
}
