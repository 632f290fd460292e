//! Starts and stops each MCP server, checks the policy and the subagents against the available
//! tools, and validates the webhooks' settings.

use std::sync::Arc;

use futures::future::join_all;
use teamhand_protocol::{PersonId, Platform};
use teamhand_sandbox::Sandbox;

use super::{Installation, finding::Finding};
use crate::{
    app::{
        feature_list::{FeatureParts, all_features, built_in_tools},
        runtime::check_subagents,
    },
    engine::{
        subagents::SubagentDefinitions,
        tools::{Servers, ToolSet, Toolbox},
    },
    text::counted,
};

pub async fn check(installation: &Installation) -> Vec<Finding> {
    let servers = Arc::new(Servers::new(&installation.settings.mcp(), &installation.secrets, None));
    let remedy = "Try its `command` or `url` by hand to see what it waits for";
    let tries = servers.probes().map(async |(name, probe)| {
        (name, installation.with_timeout(remedy, probe).await.flatten())
    });
    let started = join_all(tries).await;
    servers.stop().await;

    let mut findings = Vec::from_iter(installation.skip_warning("mcp", &["mcp"]));
    let all_tools_listed = findings.is_empty() && started.iter().all(|(_, tools)| tools.is_ok());
    let mut all = Vec::new();
    for (name, tools) in started {
        let outcome = tools.map(|tools| {
            let Some(tools) = tools else { return "answers, and each person signs in".to_owned() };
            let count = counted(tools.len(), "tool");
            all.extend(tools);
            format!("starts, with {count}")
        });
        let subject = format!("mcp.{name}");
        let outcome = outcome.map_err(|cause| cause.replacen(&format!("[{subject}]: "), "", 1));
        findings.push(Finding::of(&subject, outcome));
    }
    let listed = all.into_iter().collect();
    findings.extend(policy(installation, servers.clone(), listed, all_tools_listed).await);
    let invalid = installation.settings.webhooks().err();
    findings.extend(invalid.map(|cause| Finding::failed("webhooks", cause.to_string())));
    findings
}

async fn policy(
    installation: &Installation,
    servers: Arc<Servers>,
    listed: ToolSet,
    all_tools_listed: bool,
) -> Vec<Finding> {
    let sandbox = Sandbox::detect(installation.settings.sandbox_setup()).await.ok().flatten();
    let (settings, listed) = (&installation.settings, [listed]);
    let (subagents, unreadable) = match SubagentDefinitions::load(&settings.agent_dirs()) {
        Ok(subagents) => (subagents, None),
        Err(cause) => (SubagentDefinitions::default(), Some(cause)),
    };
    let (policy, parts) = match (settings.policy(), FeatureParts::offline(settings)) {
        (Ok(policy), Ok(parts)) => {
            (policy, FeatureParts { subagents, sandbox: sandbox.map(Arc::new), ..parts })
        }
        (Err(cause), _) | (_, Err(cause)) => {
            return vec![Finding::failed("policy", cause.to_string())];
        }
    };
    let tools = built_in_tools(&all_features(&settings.config, &parts));
    let toolbox = Toolbox::new(tools, servers, policy, &settings.config.limits, None);
    let (policy, unmatched) = (&toolbox.policy, toolbox.unmatched_rules(&listed));
    let mut findings =
        Vec::from_iter(unmatched.iter().map(|it| unmatched_rule(it, all_tools_listed)));
    for (rule, approver) in policy.approvers() {
        findings.extend(unreachable_approver(installation, &rule, &approver));
    }
    if findings.is_empty() && !policy.is_empty() {
        findings.push(Finding::ok("policy", "every rule matches a tool"));
    }
    let checked = check_subagents(&parts, &toolbox, all_tools_listed.then_some(&listed)).await;
    findings.extend(match (unreadable.or(checked.err()), parts.subagents.all().count()) {
        (Some(cause), _) => Some(Finding::failed("subagents", cause)),
        (None, 0) => None,
        (None, count) => Some(Finding::ok("subagents", format!("{count} defined"))),
    });
    findings
}

fn unmatched_rule(pattern: &str, all_tools_listed: bool) -> Finding {
    let cause = format!("the rule for `{pattern}` matches no tool");
    if all_tools_listed {
        let remedy = "Correct or remove it; an MCP tool is named <server>__<tool>";
        Finding::failed("policy", format!("{cause}. {remedy}."))
    } else {
        Finding::warning("policy", format!("{cause} so far. Check again once every server starts."))
    }
}

/// Fails an approver whose platform is not configured, since no request could reach them.
fn unreachable_approver(
    installation: &Installation,
    pattern: &str,
    approver: &PersonId,
) -> Option<Finding> {
    let platform = approver.platform;
    let is_configured = platform == Platform::Terminal
        || installation.settings.document.has_section(platform.as_str())
        || installation.faults.iter().any(|fault| fault.section == platform.as_str());
    let detail = format!(
        "the rule for `{pattern}` names the approver {approver}, but there is no [{platform}] \
         section. Add one, or name somebody on a platform that is configured."
    );
    (!is_configured).then(|| Finding::failed("policy", detail))
}
