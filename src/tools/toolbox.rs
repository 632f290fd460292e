//! Everything that tools need, from which each step gets a gate of its own.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    Gate, Registry, Servers, ToolSet, builtin,
    policy::{Asker, Policy},
};
use crate::{
    config::{Config, Offer},
    sandbox::Sandbox,
    session::Conversation,
};

/// How long after the start a request waits for the tools that it should always have.
const GRACE_AT_START: Duration = Duration::from_secs(5);
/// How long a search waits for servers that are still starting.
const GRACE_FOR_A_SEARCH: Duration = Duration::from_secs(15);

pub struct Toolbox {
    pub servers: Arc<Servers>,
    built_in: ToolSet,
    pub policy: Arc<Policy>,
    time_limit: Duration,
    opened: Instant,
}

impl Toolbox {
    pub fn new(
        config: &Config,
        servers: Arc<Servers>,
        sandbox: Option<Sandbox>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            servers,
            built_in: builtin::all(config, sandbox.map(Arc::new)).into_iter().collect(),
            policy: Arc::new(Policy::new(config)?),
            time_limit: Duration::from_secs(config.limits.seconds_per_tool_call.get().into()),
            opened: Instant::now(),
        })
    }

    /// The built-in tools that the model has to look for.
    pub fn on_demand(&self) -> Vec<&str> {
        let hidden = self
            .built_in
            .tools()
            .filter(|tool| tool.offer == Offer::OnDemand && !self.policy.denies_everyone(tool));
        hidden.map(|tool| tool.name()).collect()
    }

    /// The rules that match no tool, built in or `listed`.
    pub fn idle_rules(&self, mut listed: Vec<ToolSet>) -> Vec<String> {
        listed.push(self.built_in.clone());
        let registry = Registry(listed);
        let idle = self.policy.idle_rules(&registry);
        // A rule for a tool that this machine cannot offer is no mistake.
        let may_be_absent =
            |pattern: &str| ["execute", "run_skill_script", "web_search"].contains(&pattern);
        idle.into_iter()
            .filter(|pattern| !may_be_absent(pattern) && !self.servers.may_have_more(pattern))
            .collect()
    }

    /// A gate with the built-in tools alone, until [`Self::gate`] is asked.
    pub fn bare_gate(&self, asker: Asker) -> Gate {
        let (servers, policy) = (self.servers.clone(), self.policy.clone());
        Gate {
            registry: Registry(vec![self.built_in.clone()]),
            servers,
            policy,
            asker,
            time_limit: self.time_limit,
        }
    }

    /// `wanted` are the tools about to be called. A slow server holds up only the runs that need it.
    pub async fn gate(&self, asker: Asker, conversation: &Conversation, wanted: &[String]) -> Gate {
        let servers = &self.servers;
        let _ = timeout_at(
            self.opened + GRACE_AT_START,
            servers.started(&|_, offer| offer == Offer::Always),
        )
        .await;
        let offered = conversation.offered.iter().chain(wanted);
        let is_named = |server: &str, _| {
            offered.clone().any(|tool| {
                tool.split_once("__").is_some_and(|(of, _)| of.eq_ignore_ascii_case(server))
            })
        };
        servers.started(&is_named).await;
        if !conversation.skills.is_empty()
            || wanted.iter().any(|tool| tool == "find_tools" || tool == "load_skill")
        {
            let _ =
                timeout_at(self.opened + GRACE_FOR_A_SEARCH, servers.started(&|_, _| true)).await;
        }
        let of_skills: Vec<_> =
            conversation.skills.iter().flat_map(|skill| &skill.servers).cloned().collect();
        // A loaded skill may name any server's tools, so it needs what a search needs.
        let for_skills = (!conversation.skills.is_empty()).then(|| "load_skill".to_owned());
        let needed: Vec<_> = offered.cloned().chain(for_skills).collect();
        let sets = servers.tools_for(&asker.person, &of_skills, &needed).await;
        let mut gate = self.bare_gate(asker);
        gate.registry.0.extend(sets);
        gate
    }
}
