//! Has each configured platform's adapter check its credentials and settings. The checks call the
//! platform with the real credentials, and post nothing.

use futures::future::join_all;
use teamhand_protocol::Check;

use super::{Installation, finding::Finding};
use crate::app::config::{ServiceEntry, chat_sections};

pub async fn check(installation: &Installation, services: &[ServiceEntry]) -> Vec<Finding> {
    let checks = services.iter().map(|service| check_one(installation, service));
    let mut findings: Vec<_> = join_all(checks).await.into_iter().flatten().collect();
    if findings.is_empty() && installation.settings.platforms().is_empty() {
        let detail = format!(
            "none is configured, so only `console --serve`, `chat` and `ask` work. For `serve`, add \
             a {} section.",
            chat_sections()
        );
        findings.push(Finding::warning("platform", detail));
    }
    findings
}

async fn check_one(installation: &Installation, service: &ServiceEntry) -> Vec<Finding> {
    let name = service.platform.as_str();
    let adapter = match (service.adapter)(&installation.settings) {
        Ok(Some(Ok(adapter))) => adapter,
        Ok(None) => return Vec::from_iter(installation.skip_warning(name, &[name])),
        Ok(Some(Err(fault))) => return vec![Finding::failed(name, fault)],
        Err(error) => return vec![Finding::failed(name, error)],
    };
    let finding = |Check { subject, outcome }| {
        let own = subject.split_once(' ').filter(|(first, _)| first.eq_ignore_ascii_case(name));
        Finding::of(&format!("{name} {}", own.map_or(&*subject, |(_, rest)| rest)), outcome)
    };
    let remedy = "Check the network, and `api_url` if it is set";
    match installation.with_timeout(remedy, adapter.check()).await {
        Ok(checks) => checks.into_iter().map(finding).collect(),
        Err(cause) => vec![Finding::failed(name, cause)],
    }
}
