//! The preview that a person sees of what sharing a run would disclose to the admins.

use std::collections::BTreeMap;

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, Row};
use teamhand_text::{clip, one_line};

use crate::domain::{ButtonValue, RunId};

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
        let shown = self.messages.iter().take(MAX_MESSAGES_SHOWN);
        rows.extend(
            shown.map(|text| Row::Code(one_line(text, 300))).filter(|it| !it.plain().is_empty()),
        );
        let more = count.saturating_sub(MAX_MESSAGES_SHOWN);
        rows.extend(
            (more > 0).then(|| Row::text(t!("feedback.more", locale = locale, count = more))),
        );
        if !self.calls.is_empty() {
            let calls = Vec::from_iter(self.calls.iter().map(|(tool, n)| format!("{tool} × {n}")));
            let calls = t!("feedback.calls", locale = locale, list = calls.join(", "));
            rows.push(Row::text(clip(&calls, Card::MAX_ROW_CHARS)));
        }
        rows.push(Row::text(t!("feedback.nothing_else", locale = locale)));
        let button = Button {
            label: t!("button.share_run", locale = locale).into(),
            value: ButtonValue::Run {
                verb: "share".into(),
                run: run.clone(),
                messages: Some(count),
            }
            .to_string(),
            style: ButtonStyle::Primary,
            typed: format!("!share run {run} {count}"),
        };
        let title = t!("feedback.share_title", locale = locale).into();
        Card { title, rows, buttons: vec![button] }
    }
}
