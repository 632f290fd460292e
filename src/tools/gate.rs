//! The one way to a tool: repair, validate, judge, run within a time limit.

use std::{sync::Arc, time::Duration};

use serde_json::{Map, Value};
use teamhand_protocol::RoomKind;

use super::{
    Context, Nature, Output, Registry, Servers, Source, Tool, ToolError,
    policy::{Asker, Judgement, Policy, Rate, Rule},
    repair,
};
use crate::{
    approvals::Deciders,
    config::Offer,
    model::{ToolCall, ToolSpec},
    session::{Conversation, OpenCall},
    text::{clip, digest},
};

/// OpenAI takes no more in one request.
const MOST_OFFERED: usize = 128;

/// The tools of one step, for one person in one place.
pub struct Gate {
    pub(super) registry: Registry,
    pub(super) servers: Arc<Servers>,
    pub(super) policy: Arc<Policy>,
    pub asker: Asker,
    pub(super) time_limit: Duration,
}

pub enum Verdict {
    Run(Cleared),
    Ask(Deciders),
    /// It would use the person's own account where others see the result.
    AskConsent,
    /// The call cannot be made. The model reads why.
    Invalid(String),
    Deny(String),
    /// The rule wants more approvers than there are besides the person who asks.
    Unapprovable,
}

/// Leave to make one call. Only [`Gate::judge`] gives it.
pub struct Cleared {
    pub tool: Arc<Tool>,
    arguments: Map<String, Value>,
}

/// The tools that one request shows the model.
pub struct Offered {
    pub specs: Vec<Arc<ToolSpec>>,
    pub digest: String,
    pub tokens: u64,
}

impl Gate {
    /// A tool that this person could never call here is neither offered nor found.
    pub(super) fn is_hidden(&self, tool: &Tool) -> bool {
        self.policy.denies(tool, &self.asker)
    }

    pub fn offered(&self, conversation: &Conversation) -> Offered {
        let of_skills = conversation.skills.iter().flat_map(|skill| &skill.tools);
        let of_skills: Vec<_> =
            of_skills.filter_map(|entry| self.registry.meant_by(entry).ok()).flatten().collect();
        let is_wanted = |tool: &Arc<Tool>| {
            conversation.offered.contains(&tool.spec.name)
                || of_skills.iter().any(|wanted| Arc::ptr_eq(wanted, tool))
        };
        let shown = |tool: &&Arc<Tool>| {
            (tool.offer == Offer::Always || is_wanted(tool)) && !self.is_hidden(tool)
        };
        let mut tools: Vec<_> = self.registry.all().filter(shown).collect();
        if tools.len() > MOST_OFFERED {
            // Those that are left out can still be found, and then come first.
            tools.sort_by_cached_key(|tool| tool.source == Source::Outside && !is_wanted(tool));
            tools.truncate(MOST_OFFERED);
        }
        Offered {
            specs: tools.iter().map(|tool| tool.spec.clone()).collect(),
            digest: digest(tools.iter().map(|tool| &tool.digest)),
            tokens: tools.iter().map(|tool| tool.tokens).sum(),
        }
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
            tool.runner.normalise(&mut arguments);
        }
        call.arguments = arguments.to_string();
        tool.map(drop)
    }

    /// Judges a repaired call. It is judged again every time that it comes up, so an approval is
    /// only as good as the policy of the moment when the call runs.
    pub fn judge(&self, open: &OpenCall, conversation: &Conversation) -> Verdict {
        let (call, requester) = (&open.call, &self.asker.person);
        let Some(tool) = self.registry.get(&call.name) else {
            return Verdict::Invalid(format!(
                "{} is not available now. It did not run.",
                call.name
            ));
        };
        let arguments = validate(tool, &call.arguments);
        let by_rule = self.rule_for(call).map(|(_, rule)| self.policy.judge(rule, requester));
        let (deciders, arguments) = match (by_rule, arguments) {
            (Some(Judgement::Deny { reason }), _) => {
                let reason =
                    reason.map(|reason| format!(" Its reason: {reason}")).unwrap_or_default();
                return Verdict::Deny(format!(
                    "The operator's policy forbids {}.{reason}",
                    tool.name()
                ));
            }
            (_, Err(faults)) => return Verdict::Invalid(faults),
            (Some(Judgement::Ask(deciders)), Ok(arguments)) => (Some(deciders), arguments),
            (Some(Judgement::Allow), Ok(arguments)) => (None, arguments),
            (None, Ok(arguments)) => (
                tool.runner
                    .asks_by_default(&arguments, conversation)
                    .then(|| Deciders::only(requester)),
                arguments,
            ),
        };
        if let Some(why) = tool.runner.never(&arguments) {
            return Verdict::Deny(why);
        }
        let ungranted = open.granted_by.is_empty();
        if conversation.planning
            && ungranted
            && tool.source == Source::Outside
            && tool.nature != Nature::ReadOnly
        {
            return Verdict::Deny(
                "Not yet: put this in the plan, and wait for the person's Go.".into(),
            );
        }
        let needs_consent = tool.personal && self.asker.place.kind != RoomKind::Direct;
        match deciders {
            Some(deciders) if deciders.people.len() < deciders.quorum => Verdict::Unapprovable,
            _ if needs_consent && !open.granted_by.contains(requester) => Verdict::AskConsent,
            Some(deciders) if !deciders.are_satisfied_by(&open.granted_by) => {
                Verdict::Ask(deciders)
            }
            None if ungranted && conversation.doubts(call) => {
                Verdict::Ask(Deciders::only(requester))
            }
            Some(_) | None => Verdict::Run(Cleared { tool: tool.clone(), arguments }),
        }
    }

    fn rule_for(&self, call: &ToolCall) -> Option<(usize, &Rule)> {
        let tool = self.registry.get(&call.name).filter(|_| !self.policy.is_empty())?;
        self.policy.rule_for(
            tool,
            &self.asker,
            &serde_json::from_str(&call.arguments).unwrap_or_default(),
        )
    }

    /// Whether the policy would judge the tool's call by the same rule with other arguments.
    pub(super) fn has_same_rule(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
        others: &Value,
    ) -> bool {
        let rule = |arguments| {
            Some(self.policy.rule_for(self.registry.get(tool)?, &self.asker, arguments)?.0)
        };
        others.as_object().is_some_and(|others| rule(arguments) == rule(others))
    }

    /// Who may say what became of a call that was cut off.
    pub fn witnesses(&self, call: &ToolCall) -> Deciders {
        let requester = &self.asker.person;
        let mut witnesses = Deciders::only(requester);
        if let Some(Judgement::Ask(deciders)) =
            self.rule_for(call).map(|(_, rule)| self.policy.judge(rule, requester))
        {
            witnesses
                .people
                .extend(deciders.people.into_iter().filter(|person| person != requester));
        }
        witnesses
    }

    pub fn rule_name(&self, call: &ToolCall) -> String {
        self.rule_for(call).map_or_else(|| "default".to_owned(), |(number, rule)| rule.name(number))
    }

    pub fn rate(&self, call: &ToolCall) -> Option<Rate> {
        self.rule_for(call)?.1.rate
    }

    pub async fn run(&self, call: &Cleared, context: &Context<'_>) -> Result<Output, ToolError> {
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
