//! The gate, through which every tool call passes. This part chooses the tools that the model is
//! offered, repairs its calls, and runs a permitted call with a timeout.

mod advice;

use std::{iter::repeat, sync::Arc, time::Duration};

use backon::Retryable;
use serde_json::Value;
use teamhand_llm::{ToolCall, ToolSpec};
use teamhand_text::{clip, digest};
use tokio::time::timeout;
use wildmatch::WildMatch;

use super::{
    Caller, HandlerResult, JsonObject, ListedAddresses, Offer, Policy, Purpose, Recording,
    ResultSource, Servers, Tool, ToolContext, ToolError,
    policy::Rule,
    registry::{ToolRegistry, ToolSet},
    repair::{self, legal_name},
};
use crate::{
    domain::{Conversation, OpenCall},
    engine::workspace::STORE_OUTAGE,
};

/// OpenAI takes no more in one request.
const MAX_OFFERED_TOOLS: usize = 128;
const OUTAGE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The tools of one step, for one person in one place.
#[derive(Clone)]
pub struct Gate {
    pub registry: ToolRegistry,
    pub(super) built_in: ToolSet,
    /// The built-in tools that not every machine has.
    pub(super) optional: Arc<[&'static str]>,
    pub servers: Arc<Servers>,
    pub(super) policy: Arc<Policy>,
    pub(super) listed: Arc<ListedAddresses>,
    pub caller: Caller,
    pub(super) time_limit: Duration,
    /// In an evaluation, the results that take the place of real ones.
    pub(super) recording: Option<Arc<Recording>>,
}

/// A permit to make one call. Only [`Gate::judge`] issues it.
pub struct CallPermit {
    pub tool: Arc<Tool>,
    pub(super) arguments: JsonObject,
}

/// The tools that one request shows the model.
pub struct Offered {
    pub specs: Vec<Arc<ToolSpec>>,
    pub digest: String,
    pub tokens: u64,
}

impl Gate {
    /// A tool that this person could never call here is not offered.
    pub fn is_hidden(&self, tool: &Tool) -> bool {
        let is_useless = self.caller.hidden_tools.contains(&tool.name());
        is_useless || !self.caller.may_use(tool) || self.policy.denial(tool, &self.caller).is_some()
    }

    /// The rule that is all that keeps the tool from this run, with its number.
    pub fn forbidding_rule(&self, tool: &Tool) -> Option<(usize, &Rule)> {
        let is_useful =
            self.caller.may_use(tool) && !self.caller.hidden_tools.contains(&tool.name());
        self.policy.denial(tool, &self.caller).filter(|_| is_useful)
    }

    /// The tools that only the operator's policy keeps from this run, without those of servers
    /// whose tools the model has to look for anyway.
    pub fn forbidden_tools(&self) -> Vec<String> {
        let listed = self.servers.shared_tools();
        let of_servers = listed
            .iter()
            .flat_map(ToolSet::tools)
            .filter(|it| it.properties.offer == Offer::Always);
        let forbidden =
            self.built_in.tools().chain(of_servers).filter(|it| self.forbidding_rule(it).is_some());
        forbidden.map(|tool| tool.name().into()).collect()
    }

    /// Whether tools give recorded results, as in an evaluation.
    pub fn is_recorded(&self) -> bool {
        self.recording.is_some()
    }

    pub fn offered(&self, conversation: &Conversation) -> Offered {
        let entries = conversation.skills.iter().flat_map(|skill| &skill.tools);
        let of_skills: Vec<_> =
            entries.filter_map(|it| self.registry.tools_named_by(it).ok()).flatten().collect();
        let is_wanted = |tool: &Arc<Tool>| {
            conversation.offered.contains(&tool.spec.name)
                || self.caller.own_tools().iter().any(|pattern| tool.matches(pattern))
                || of_skills.iter().any(|wanted| Arc::ptr_eq(wanted, tool))
        };
        let shown = |tool: &&Arc<Tool>| {
            (tool.properties.offer == Offer::Always || is_wanted(tool)) && !self.is_hidden(tool)
        };
        let mut tools: Vec<_> = self.registry.all().filter(shown).collect();
        if tools.len() > MAX_OFFERED_TOOLS {
            // Those that are left out can still be found, and then come first.
            tools.sort_by_cached_key(|tool| {
                tool.properties.source == ResultSource::Outside && !is_wanted(tool)
            });
            tools.truncate(MAX_OFFERED_TOOLS);
        }
        Offered {
            specs: tools.iter().map(|tool| tool.spec.clone()).collect(),
            digest: digest(tools.iter().map(|tool| &tool.digest)),
            tokens: tools.iter().map(|tool| tool.tokens).sum(),
        }
    }

    /// Repairs a model's call in place, into one that every provider accepts in a later request.
    /// Fails, with a message for the model, if it still must not run.
    pub fn repair(&self, call: &mut ToolCall) -> Result<(), String> {
        let written = std::mem::replace(&mut call.arguments, "{}".to_owned());
        let tool = repair::name(&self.registry, &call.name, |tool| !self.is_hidden(tool));
        call.name = tool.as_ref().map_or_else(|_| legal_name(&call.name), |it| it.name().into());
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
            tool.handler.normalise(&mut arguments);
        }
        call.arguments = arguments.to_string();
        tool.map(drop).map_err(|why| self.usable_advice(&why))
    }

    /// Fails, with a message for the model, on an entry of a list of tools that can match none.
    pub fn check_tool_patterns<'p>(
        &self,
        patterns: impl IntoIterator<Item = &'p String>,
    ) -> Result<(), String> {
        let may_match = |text: &&String| {
            let pattern = WildMatch::new_case_insensitive(text);
            *text == "none"
                || self.registry.all().any(|tool| tool.matches(&pattern))
                || self.optional.contains(&text.as_str())
                || self.servers.may_have_more(text, false)
        };
        let unknown = patterns.into_iter().find(|text| !may_match(text));
        unknown.map_or(Ok(()), |text| Err(format!("No tool matches {text:?}. An MCP tool is named <server>__<tool>, and find_tools gives the names.")))
    }

    pub fn keeps_plan(&self, tool: &str) -> bool {
        self.built_in.get(tool).is_some_and(|tool| tool.properties.purpose == Purpose::Plan)
    }

    /// The identity of the MCP server that the call would go to now.
    pub fn server_of(&self, call: &ToolCall) -> Option<&str> {
        self.registry.get(&call.name)?.server.as_deref()
    }

    /// Whether the call could change something beyond the run's own plan and files.
    pub fn reaches_outside(&self, call: &ToolCall) -> bool {
        self.registry.get(&call.name).is_some_and(|tool| tool.has_outside_effects())
    }

    /// Prepares a call that [needs it](Self::needs_preparation), and returns its new arguments.
    /// The error lists what is wrong with them.
    pub async fn prepare(
        &self,
        open: &OpenCall,
        context: &ToolContext<'_>,
    ) -> Result<String, String> {
        let tool = self.registry.get(&open.call.name).ok_or("The tool is not available now.")?;
        let read = |arguments: &String| serde_json::from_str(arguments).unwrap_or_default();
        let arguments = read(&open.call.arguments);
        // A call goes unchecked if checking it would take something that an evaluation lacks.
        if self.recording.is_some() && !tool.handler.is_reproducible(&arguments) {
            return Ok(Value::Object(arguments).to_string());
        }
        let preparing = tool.handler.prepare(arguments, open.prepared.as_ref().map(read), context);
        let prepared = timeout(self.time_limit, preparing).await;
        let prepared = prepared.map_err(|_| "Checking it took too long.")?;
        Ok(prepared.map_err(|why| self.usable_error(&why))?.to_string())
    }

    pub async fn run(&self, call: &CallPermit, context: &ToolContext<'_>) -> HandlerResult {
        let attempt = || match &self.recording {
            None => call.tool.handler.run(call.arguments.clone(), context),
            Some(recording) => Box::pin(recording.replay(call, context)),
        };
        let should_retry = |error: &ToolError| {
            call.tool.is_repeatable()
                && matches!(error, ToolError::ForModel(why) if why == STORE_OUTAGE)
        };
        let running = attempt.retry(repeat(OUTAGE_RETRY_INTERVAL)).when(should_retry);
        let mut outcome = timeout(self.time_limit, running).await.unwrap_or_else(|_| {
            let seconds = self.time_limit.as_secs();
            Err(ToolError::CutOff(format!("It did not finish within {seconds} s.")))
        });
        match &mut outcome {
            Ok(output) if call.tool.properties.source == ResultSource::BuiltIn => {
                self.trim_notes(&mut output.text)
            }
            Err(ToolError::ForModel(why)) => *why = self.usable_error(why),
            _ => {}
        }
        outcome
    }

    fn usable_error(&self, why: &str) -> String {
        let left = self.usable_advice(why);
        if left.is_empty() { "That cannot be done here.".into() } else { left }
    }
}
