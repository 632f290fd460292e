//! The one way to a tool: repair, validate, judge, run within a time limit.

use std::time::Duration;

use serde_json::{Map, Value};
use teamhand_protocol::PersonId;

use super::{
    Context, Nature, Output, Registry, Source, Tool, ToolError,
    policy::{Judgement, Policy},
    registry::Offered,
    repair,
};
use crate::{
    approvals::Deciders,
    model::ToolCall,
    session::{Conversation, OpenCall},
    text::clip,
};

pub struct Gate {
    pub(super) registry: Registry,
    pub(super) policy: Policy,
    time_limit: Duration,
}

pub enum Verdict<'g> {
    Run(Cleared<'g>),
    Ask(Deciders),
    /// The call cannot be made. The model reads why.
    Invalid(String),
    Deny(String),
    /// The rule wants more approvers than there are besides the person who asks.
    Unapprovable,
}

/// Leave to make one call. Only [`Gate::judge`] gives it.
pub struct Cleared<'g> {
    pub tool: &'g Tool,
    arguments: Map<String, Value>,
}

impl Gate {
    pub fn new(registry: Registry, policy: Policy, time_limit: Duration) -> Self {
        for pattern in policy.idle_rules(&registry.all().collect::<Vec<_>>()) {
            tracing::error!(
                "the [[policy]] rule for `{pattern}` matches no tool. An MCP tool is named \
                 <server>__<tool>."
            );
        }
        Self { registry, policy, time_limit }
    }

    pub fn offered(&self, conversation: &Conversation) -> Offered {
        self.registry.offered(&self.policy, &conversation.offered)
    }

    /// Mends a call as the model wrote it, in place, into one that every provider takes back in a
    /// request. Fails, with words for the model, if it must not run all the same.
    pub fn repair(&self, call: &mut ToolCall) -> Result<(), String> {
        let written = std::mem::replace(&mut call.arguments, "{}".to_owned());
        let tool = repair::name(&self.registry, &call.name);
        call.name = tool
            .as_ref()
            .map_or_else(|_| repair::legal_name(&call.name), |tool| tool.name().into());
        if call.cut_off {
            return Err("This call was cut off before its arguments were complete, so it did not \
                run. Send it again whole, with shorter arguments if they were long."
                .to_owned());
        }
        let mut arguments = repair::object(&written).map_err(|cause| {
            format!("The arguments are not one JSON object ({cause}): {}", clip(&written, 200))
        })?;
        if let Ok(tool) = tool {
            repair::fit_schema(tool, &mut arguments);
        }
        call.arguments = arguments.to_string();
        tool.map(drop)
    }

    /// Judges a repaired call. It is judged again every time that it comes up, so an approval is
    /// only as good as the policy of the moment when the call runs.
    pub fn judge(
        &self,
        open: &OpenCall,
        requester: &PersonId,
        conversation: &Conversation,
    ) -> Verdict<'_> {
        let Some(tool) = self.registry.get(&open.call.name) else {
            return Verdict::Invalid(format!(
                "{} is not available now. It did not run.",
                open.call.name
            ));
        };
        let deciders = match self.policy.judge(tool, requester) {
            Judgement::Deny => {
                return Verdict::Deny(format!("The operator's policy forbids {}.", tool.name()));
            }
            Judgement::Ask(deciders) => Some(deciders),
            Judgement::Allow => None,
        };
        let arguments = match validate(tool, &open.call.arguments) {
            Ok(arguments) => arguments,
            Err(faults) => return Verdict::Invalid(faults),
        };
        let ungranted = open.granted_by.is_empty();
        if conversation.planning
            && ungranted
            && tool.source == Source::Mcp
            && tool.nature != Nature::ReadOnly
        {
            return Verdict::Deny(
                "Not yet: put this in the plan, and wait for the person's Go.".into(),
            );
        }
        match deciders {
            Some(deciders) if deciders.people.len() < deciders.quorum => Verdict::Unapprovable,
            Some(deciders) if !deciders.are_satisfied_by(&open.granted_by) => {
                Verdict::Ask(deciders)
            }
            None if ungranted && conversation.doubts(&open.call) => {
                Verdict::Ask(Deciders::only(requester))
            }
            Some(_) | None => Verdict::Run(Cleared { tool, arguments }),
        }
    }

    /// Who may say what became of a call that was cut off.
    pub fn witnesses(&self, tool: &str, requester: &PersonId) -> Deciders {
        let mut witnesses = Deciders::only(requester);
        if let Some(Judgement::Ask(deciders)) =
            self.registry.get(tool).map(|tool| self.policy.judge(tool, requester))
        {
            witnesses
                .people
                .extend(deciders.people.into_iter().filter(|person| person != requester));
        }
        witnesses
    }

    pub fn rule_name(&self, tool: &str) -> String {
        self.registry
            .get(tool)
            .map_or_else(|| "default".to_owned(), |tool| self.policy.rule_name(tool))
    }

    pub async fn run(
        &self,
        call: &Cleared<'_>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let running = call.tool.runner.run(call.arguments.clone(), context);
        tokio::time::timeout(self.time_limit, running).await.unwrap_or_else(|_| {
            Err(ToolError::CutOff(format!(
                "It did not finish within {} s.",
                self.time_limit.as_secs()
            )))
        })
    }
}

fn validate(tool: &Tool, arguments: &str) -> Result<Map<String, Value>, String> {
    let arguments: Value = serde_json::from_str(arguments).map_err(|error| error.to_string())?;
    let faults =
        tool.validator().into_iter().flat_map(|validator| validator.iter_errors(&arguments));
    let faults: Vec<_> = faults
        .take(8)
        .map(|fault| {
            let at = fault.instance_path().as_str();
            format!(
                "- {}: {}",
                if at.is_empty() { "arguments" } else { at },
                clip(&fault.to_string(), 300)
            )
        })
        .collect();
    match arguments {
        Value::Object(arguments) if faults.is_empty() => Ok(arguments),
        _ => Err(format!(
            "The call did not run, because its arguments do not fit the schema:\n{}\nThe schema is {}",
            faults.join("\n"),
            clip(&tool.spec.parameters.to_string(), 1500)
        )),
    }
}
