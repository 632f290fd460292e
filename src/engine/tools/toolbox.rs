//! Holds the built-in tools, the MCP servers and the policy, and builds each step's [`Gate`], which
//! authorises and runs tool calls. That may connect to MCP servers and wait for their tools. It
//! also finds policy rules that match no tool. A restriction is an `ask` or `deny` rule.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use wildmatch::WildMatch;

use super::{
    Caller, Gate, ListedAddresses, Offer, Policy, Recording, Servers, Tool, ToolSet,
    policy::{Fallback, ToolPattern},
    registry::{ToolRegistry, is_of_server},
};
use crate::domain::{Conversation, Limits};

/// How long after the start a request waits for servers that are still starting. One that goes on
/// without a server's tools may get a wrong answer, and loses its prompt cache when they appear.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Toolbox {
    pub servers: Arc<Servers>,
    built_in: ToolSet,
    /// The built-in tools that not every machine can offer. Naming one is no mistake.
    optional: Arc<[&'static str]>,
    pub policy: Arc<Policy>,
    listed: Arc<ListedAddresses>,
    time_limit: Duration,
    started_at: Instant,
    /// The restrictions that were logged as matching no tool.
    reported: Mutex<BTreeSet<String>>,
    /// In an evaluation, the servers' recorded tools, and the recording.
    recorded: Option<(ToolSet, Arc<Recording>)>,
}

impl Toolbox {
    pub fn new(
        (built_in, optional): (Vec<Tool>, Vec<&'static str>),
        servers: Arc<Servers>,
        policy: Policy,
        limits: &Limits,
        recording: Option<&Arc<Recording>>,
    ) -> Self {
        let offer = |tool: &str| servers.offer_of(tool.split("__").next().unwrap_or(tool));
        Self {
            built_in: built_in.into_iter().collect(),
            recorded: recording.map(|it| (it.server_tools(offer), it.clone())),
            optional: optional.into(),
            servers,
            policy: Arc::new(policy),
            listed: Arc::default(),
            time_limit: Duration::from_secs(limits.seconds_per_tool_call.get().into()),
            started_at: Instant::now(),
            reported: Mutex::default(),
        }
    }

    pub fn with_addresses(self, listed: ListedAddresses) -> Self {
        Self { listed: listed.into(), ..self }
    }

    /// Whether the tools replay a recording, in which case no server may be started.
    pub fn is_recorded(&self) -> bool {
        self.recorded.is_some()
    }

    /// The built-in tools that the model has to look for.
    pub fn on_demand(&self) -> Vec<&str> {
        let hidden = self.built_in.tools().filter(|tool| {
            tool.properties.offer == Offer::OnDemand && !self.policy.denies_everyone(tool)
        });
        hidden.map(|tool| tool.name()).collect()
    }

    /// The rules that match no tool, built in or `listed`, and so are likely to be misspelled.
    pub fn unmatched_rules(&self, listed: &[ToolSet]) -> Vec<String> {
        // A restriction also covers a tool by its bare name, or may once all tools are known.
        let may_restrict = |pattern: &ToolPattern| {
            self.matches_any(pattern, listed)
                || (!pattern.has_server_part() && self.servers.may_have_more("*", true))
        };
        let unmatched = self.policy.patterns().filter(|(pattern, is_restriction)| {
            let may_match = self.may_match(&pattern.glob, Some(listed));
            !(may_match || *is_restriction && may_restrict(pattern))
        });
        unmatched.map(|(pattern, _)| pattern.glob.to_string()).collect()
    }

    fn matches_any(&self, pattern: &ToolPattern, listed: &[ToolSet]) -> bool {
        let tools = [&self.built_in].into_iter().chain(listed).flat_map(ToolSet::tools);
        self.optional.iter().any(|name| pattern.glob.matches(name))
            || pattern.matches_any(tools.map(Arc::as_ref))
    }

    /// Fails if an `ask` or `deny` rule is known by now to match no tool.
    pub fn check_restrictions(&self) -> anyhow::Result<()> {
        let listed = self.servers.shared_tools();
        let is_wrong = |(pattern, is_restriction): &(&ToolPattern, bool)| {
            // Without any server, a rule for one has nothing to guard.
            let is_harmless = pattern.has_server_part() && self.servers.is_empty();
            *is_restriction
                && !is_harmless
                && !self.matches_any(pattern, &listed)
                && self.servers.have_listed_all(pattern.server())
        };
        match self.policy.patterns().find(is_wrong).filter(|_| !self.is_recorded()) {
            Some((pattern, _)) => anyhow::bail!(
                "the [[policy]] rule for `{}` matches no tool, so it would guard nothing. Correct or \
                 remove it; an MCP tool is named <server>__<tool>.",
                pattern.glob
            ),
            None => Ok(()),
        }
    }

    /// What a restriction covers in a step that has the servers' `listed` tools, if it matches
    /// none. A server that was down at the start, or whose tools have changed, can cause that.
    fn fallback(&self, pattern: &ToolPattern, listed: &[ToolSet]) -> Option<Fallback> {
        if self.matches_any(pattern, listed) {
            return None;
        }
        if !self.servers.have_listed_all(pattern.server()) {
            // If it names a server that is down, the other servers' tools are not what it means.
            let is_down = pattern.server().is_some_and(|name| {
                let mut tools = listed.iter().flat_map(ToolSet::tools);
                self.servers.is_configured(name)
                    && !tools.any(|tool| is_of_server(tool.name(), name))
            });
            return (!is_down).then_some(Fallback::SimilarNames);
        }
        let written = pattern.glob.to_string();
        if !self.servers.is_empty() && self.reported.lock().insert(written.clone()) {
            tracing::error!(
                "the [[policy]] rule for `{written}` matches no tool, so it applies to every tool of \
                 the servers that it may refer to. Correct or remove it."
            );
        }
        Some(Fallback::WholeServers)
    }

    /// Whether the pattern may match a tool. Without the servers' `listed` tools, any name with a
    /// server's prefix may.
    pub fn may_match(&self, pattern: &WildMatch, listed: Option<&[ToolSet]>) -> bool {
        let mut tools =
            listed.into_iter().flatten().chain([&self.built_in]).flat_map(ToolSet::tools);
        let written = pattern.to_string();
        self.optional.contains(&written.as_str())
            || tools.any(|tool| tool.matches(pattern))
            || self.servers.may_have_more(&written, listed.is_some())
    }

    /// A gate with the built-in tools alone, until [`Self::gate`] is asked.
    pub fn bare_gate(&self, caller: Caller) -> Gate {
        Gate {
            registry: ToolRegistry(vec![self.built_in.clone()]),
            built_in: self.built_in.clone(),
            optional: self.optional.clone(),
            servers: self.servers.clone(),
            policy: self.policy.clone(),
            listed: self.listed.clone(),
            caller,
            time_limit: self.time_limit,
            recording: self.recorded.as_ref().map(|(_, recording)| recording.clone()),
        }
    }

    /// Builds a step's gate. `wanted` are the tools about to be called. A slow server holds up only
    /// the runs that need it.
    pub async fn gate(
        &self,
        mut caller: Caller,
        conversation: &Conversation,
        wanted: &[String],
        needs_all: bool,
    ) -> Gate {
        if let Some((tools, recording)) = &self.recorded {
            caller.hidden_tools.retain(|tool| !recording.has(tool));
            let mut gate = self.bare_gate(caller);
            gate.registry.0.push(tools.clone());
            return gate;
        }
        let servers = &self.servers;
        let deadline = self.started_at + STARTUP_TIMEOUT;
        let _ = timeout_at(deadline, servers.started(&|_, offer| offer == Offer::Always)).await;
        let needed: Vec<_> = conversation.offered.iter().chain(wanted).cloned().collect();
        let own: Vec<_> = caller.own_tools().iter().map(ToString::to_string).collect();
        let is_named =
            |server: &str, _| needed.iter().chain(&own).any(|tool| is_of_server(tool, server));
        servers.started(&is_named).await;
        // A loaded skill or a subagent's list may name any server's tools, so all are awaited.
        let names_tools = !conversation.skills.is_empty() || !caller.own_tools().is_empty();
        let searches =
            |name: &String| self.built_in.get(name).is_some_and(|it| it.handler.searches_servers());
        let needs_all = needs_all || names_tools || wanted.iter().any(searches);
        if needs_all {
            let _ = timeout_at(deadline, servers.started(&|_, _| true)).await;
        }
        let sets = servers.tools_for(&caller.person, conversation, &needed, needs_all).await;
        self.gate_with(caller, sets)
    }

    /// A gate with these tools of the servers.
    pub fn gate_with(&self, caller: Caller, sets: Vec<ToolSet>) -> Gate {
        let mut gate = self.bare_gate(caller);
        if let Some(policy) = self.policy.with_fallbacks(|pattern| self.fallback(pattern, &sets)) {
            gate.policy = policy.into();
        }
        gate.registry.0.extend(sets);
        gate
    }
}
