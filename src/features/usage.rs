//! `!usage`: reads how much of their budget a person has used, and replies with a report.

use std::sync::Arc;

use async_trait::async_trait;

use crate::engine::{
    budgets::{self, Budgets},
    commands::{Action, ActionResult, Command, CommandContext, Response, SlashArgument},
    feature::Feature,
};

#[derive(Clone)]
pub struct UsageFeature(pub Arc<Budgets>);

impl Feature for UsageFeature {
    fn commands(&self) -> Vec<Command> {
        let this = self.clone();
        let usage = Command::new("usage", move |_| Response::act(this.clone()));
        vec![usage.in_help().with_slash(SlashArgument::None)]
    }
}

#[async_trait]
impl Action for UsageFeature {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let report =
            budgets::usage_report_for(context.tx, &self.0, &context.by.id, context.is_admin)
                .await?;
        Ok(ActionResult::Notice(report))
    }
}
