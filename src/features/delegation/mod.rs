//! Registers the `delegate_task` tool, which starts subagents, and the View, Retry and Cancel
//! commands and buttons. They name a subagent by its fan-out (the group of one call) and number.

mod commands;
mod tool;

use self::commands::SubagentCommand;
use crate::{
    domain::{ButtonValue, FanOutId},
    engine::{
        commands::{Action, Command, Response},
        feature::Feature,
        subagents::{SubagentAction, SubagentDefinitions},
        tools::Tool,
    },
};

pub struct DelegationFeature(pub SubagentDefinitions);

impl Feature for DelegationFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tool::tool(&self.0)]
    }

    fn commands(&self) -> Vec<Command> {
        let command = |chosen: SubagentAction| {
            Command::new(chosen.into(), move |typed| {
                let (code, number) = typed.code();
                let Ok(number) = number.parse() else { return Response::Help };
                let fan_out = FanOutId::new(code);
                Response::act(SubagentCommand { chosen, fan_out, number, round: None })
            })
        };
        vec![
            command(SubagentAction::View).in_help(),
            command(SubagentAction::Retry),
            command(SubagentAction::Cancel),
        ]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let (ButtonValue::Subagent { verb, fan_out, number, round }, None) = (value, form) else {
            return None;
        };
        let chosen = verb.parse::<SubagentAction>().ok()?;
        let fan_out = fan_out.clone();
        Some(Box::new(SubagentCommand { chosen, fan_out, number: *number, round: Some(*round) }))
    }
}
