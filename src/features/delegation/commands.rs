//! View, Retry and Cancel for a subagent: posts its details privately, restarts it, or queues a
//! stop. An admin who acts on somebody else's subagent is recorded in the audit log.

use async_trait::async_trait;
use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Platform};

use crate::{
    domain::{CitationNumbering, FanOutId, Input, Subagent, random_code},
    engine::{
        commands::{Action, ActionResult, CommandContext},
        subagents::{self, SubagentAction},
    },
    store::{AuditAction, Outgoing, audit, inbox, outbox},
    text::{code_block, inline_code},
};

pub struct SubagentCommand {
    pub chosen: SubagentAction,
    pub fan_out: FanOutId,
    pub number: usize,
    /// The attempt that the button was drawn for. A typed command means the current one.
    pub round: Option<u32>,
}

#[async_trait]
impl Action for SubagentCommand {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, is_admin, .. } = context;
        let Some(subagent) = subagents::lock_subagent(tx, &self.fan_out, self.number).await? else {
            return Ok(ActionResult::Notice(t!("click.unknown").into()));
        };
        let session = &subagent.session;
        // An admin's rights do not reach into a room, or a DM, from outside it.
        if by.id != session.owner && !(is_admin && place.room() == session.place.room()) {
            return Ok(ActionResult::Notice(t!("click.not_your_subagent").into()));
        }
        let is_current = self.round.is_none_or(|round| round == subagent.report.round)
            && subagent.actions().contains(&self.chosen);
        let key = format!("{}/{}", <&str>::from(self.chosen), random_code(16));
        match self.chosen {
            SubagentAction::View => {
                let to = Destination::Ephemeral(place.clone(), by.id.clone());
                let details = Outgoing::new(to, Content::Notice(subagent.details(place.platform)));
                outbox::post(tx, &by.id, place, &details).await?;
            }
            _ if !is_current => return Ok(ActionResult::Notice(t!("click.moved_on").into())),
            SubagentAction::Retry => subagents::retry_subagent(tx, session, &key).await?,
            SubagentAction::Cancel => inbox::enqueue_once(tx, session, &key, &Input::Stop).await?,
        }
        if by.id != session.owner {
            let act = match self.chosen {
                SubagentAction::View => "subagent_viewed",
                SubagentAction::Retry => "subagent_retried",
                SubagentAction::Cancel => "subagent_cancelled",
            };
            let (by, whose) = (Some(&by.id), Some(&session.owner));
            let run = session.lineage.last().map(|link| &link.run);
            audit::audit_action(tx, AuditAction { act, by, on: "runs", whose, run }).await?;
        }
        Ok(ActionResult::None)
    }
}

impl Subagent {
    /// Renders the subagent's goal, usage figures and full result as Markdown.
    fn details(&self, platform: Platform) -> String {
        let effort = self.report.effort;
        let figures = t!(
            "subagents.figures",
            steps = effort.steps,
            calls = effort.calls,
            tokens = effort.tokens
        );
        let conclusion = self.report.conclusion.as_ref().filter(|_| self.state.has_ended());
        let result = conclusion.map_or(t!("subagents.no_result"), |it| {
            let mut numbering = CitationNumbering::new(&self.report.sources);
            (numbering.push(&it.text, true) + &numbering.list(platform)).into()
        });
        let (heading, goal) = (inline_code(&self.heading()), code_block(&self.goal));
        format!("{heading} · {figures}\n\n{goal}\n\n{result}")
    }
}
