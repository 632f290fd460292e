//! Lets each configured platform's adapter check its own credentials and settings.

use std::sync::Arc;

use futures::future::join_all;
use teamhand_protocol::{Adapter, Check, Misconfigured, Platform};

use super::{Installation, finding::Finding};
use crate::app::config::Settings;

/// Builds a platform's adapter, or says what is wrong with its values. None if it has no section,
/// and an error if the section cannot be read.
pub type Connect =
    fn(Platform, &Settings) -> anyhow::Result<Option<Result<Arc<dyn Adapter>, Misconfigured>>>;

pub async fn check(installation: &Installation, connect: Connect) -> Vec<Finding> {
    let checks = Platform::CHAT.map(|platform| check_one(installation, platform, connect));
    let mut findings: Vec<_> = join_all(checks).await.into_iter().flatten().collect();
    if findings.is_empty() && !installation.settings.has_platform() {
        let detail = "none is configured, so only `console --serve`, `chat` and `ask` work. For \
                      `serve`, add a [slack], [discord] or [dingtalk] section.";
        findings.push(Finding::warning("platform", detail));
    }
    findings
}

async fn check_one(
    installation: &Installation,
    platform: Platform,
    connect: Connect,
) -> Vec<Finding> {
    let name = platform.as_str();
    let adapter = match connect(platform, &installation.settings) {
        Ok(Some(Ok(adapter))) => adapter,
        Ok(None) => return Vec::from_iter(installation.skip_warning(name, &[name])),
        Ok(Some(Err(fault))) => return vec![Finding::failed(name, fault)],
        Err(error) => return vec![Finding::failed(name, format!("{error:#}"))],
    };
    let finding = |Check { subject, outcome }| {
        let own = subject.split_once(' ').filter(|(first, _)| first.eq_ignore_ascii_case(name));
        Finding::of(&format!("{name} {}", own.map_or(&*subject, |(_, rest)| rest)), outcome)
    };
    let remedy = "Check the network, and `api_url` if it is set";
    match installation.with_timeout(remedy, async { Ok(adapter.check().await) }).await {
        Ok(checks) => checks.into_iter().map(finding).collect(),
        Err(cause) => vec![Finding::failed(name, cause)],
    }
}
