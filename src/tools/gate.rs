//! The one way to a tool: repair, validate, judge, run within a time limit.

use std::{sync::Arc, time::Duration};

use serde_json::{Map, Value};

use super::{
    Context, Output, Registry, Servers, Source, Tool, ToolError,
    policy::{Asker, Policy},
    repair,
};
use crate::{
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

/// Leave to make one call. Only [`Gate::judge`] gives it.
pub struct Cleared {
    pub tool: Arc<Tool>,
    pub(super) arguments: Map<String, Value>,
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
        let is_useless = tool.name() == "knowledge_search" && !self.asker.has_knowledge;
        is_useless || !self.asker.may_use(tool) || self.policy.denies(tool, &self.asker)
    }

    pub fn offered(&self, conversation: &Conversation) -> Offered {
        let of_skills = conversation.skills.iter().flat_map(|skill| &skill.tools);
        let of_skills: Vec<_> =
            of_skills.filter_map(|entry| self.registry.meant_by(entry).ok()).flatten().collect();
        let is_wanted = |tool: &Arc<Tool>| {
            conversation.offered.contains(&tool.spec.name)
                || self.asker.own_tools().iter().any(|pattern| tool.matches(pattern))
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

    /// The identity of the MCP server that the call would go to now.
    pub fn server_of(&self, call: &ToolCall) -> Option<&str> {
        self.registry.get(&call.name)?.server.as_deref()
    }

    /// Whether the call could change something beyond the run's own plan and files.
    pub fn reaches_outside(&self, call: &ToolCall) -> bool {
        self.registry.get(&call.name).is_some_and(|tool| tool.changes_things())
    }

    /// For a call that [awaits it](Self::awaits_preparing). Gives its new arguments, or its faults.
    pub async fn prepare(&self, open: &OpenCall, context: &Context<'_>) -> Result<String, String> {
        let tool = self.registry.get(&open.call.name).ok_or("The tool is not available now.")?;
        let read = |arguments: &String| serde_json::from_str(arguments).unwrap_or_default();
        let earlier = open.prepared.as_ref().map(read);
        let preparing = tool.runner.prepare(read(&open.call.arguments), earlier, context);
        let prepared = tokio::time::timeout(self.time_limit, preparing).await;
        Ok(prepared.map_err(|_| "Checking it took too long.")??.to_string())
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
