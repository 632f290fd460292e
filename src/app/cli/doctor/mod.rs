//! `teamhand doctor`: tries the configuration and every service that it names.

mod finding;
mod knowledge;
mod models;
mod platforms;
mod sandbox;
mod skills;
mod store;
mod tools;

use std::{
    io::{self, Write},
    path::Path,
    time::Duration,
};

use anyhow::ensure;
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesOrdered};
use secrecy::ExposeSecret;

use self::finding::{Finding, Status};
use crate::{
    app::config::{SectionError, ServiceEntry, Settings},
    text::{Secrets, counted},
};

const MIN_KEY_CHARS: usize = 32;

type Check<'a> = LocalBoxFuture<'a, Vec<Finding>>;
/// What a check found, or why it failed as a whole.
type CheckResult = Result<Vec<Finding>, String>;

/// What every check is given.
struct Installation {
    /// The settings, without the sections that have errors.
    settings: Settings,
    faults: Vec<SectionError>,
    secrets: Secrets,
    time_limit: Duration,
}

pub async fn run(
    given: Option<&Path>,
    services: &[ServiceEntry],
    time_limit: Duration,
    json: bool,
) -> anyhow::Result<()> {
    let (settings, faults) = match Settings::load_valid_sections(given) {
        Ok(salvaged) => salvaged,
        Err(error) => {
            let unreadable = async move { vec![Finding::failed("configuration", error)] };
            return report(vec![unreadable.boxed_local()], &Secrets::default(), json).await;
        }
    };
    let it = &Installation { secrets: settings.secrets(), settings, faults, time_limit };
    let checks = vec![
        configuration(it).boxed_local(),
        it.if_valid("store", &["store", "data_dir"], store::check(it)).boxed_local(),
        it.if_valid("model", &["model"], models::check(it)).boxed_local(),
        knowledge::check(it).boxed_local(),
        tools::check(it).boxed_local(),
        it.if_valid("sandbox", &["sandbox"], sandbox::check(it)).boxed_local(),
        it.if_valid("skills", &["skill_dirs", "data_dir"], skills::check(it)).boxed_local(),
        platforms::check(it, services).boxed_local(),
    ];
    report(checks, &it.secrets, json).await
}

/// Runs the checks concurrently, and prints their findings in order as they come.
async fn report(checks: Vec<Check<'_>>, secrets: &Secrets, json: bool) -> anyhow::Result<()> {
    let mut checks: FuturesOrdered<_> = checks.into_iter().collect();
    let mut findings = Vec::new();
    while let Some(found) = checks.next().await {
        for finding in found.iter().map(|finding| finding.sanitized(secrets)) {
            if !json {
                writeln!(io::stdout(), "{finding}")?;
            }
            findings.push(finding);
        }
    }
    if json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&findings)?)?;
    }
    let failed = findings.iter().filter(|finding| finding.status == Status::Failed).count();
    ensure!(failed == 0, "{failed} of {} failed", counted(findings.len(), "check"));
    Ok(())
}

async fn configuration(Installation { settings, faults, .. }: &Installation) -> Vec<Finding> {
    let unreadable = settings.instructions().err();
    let causes = faults.iter().map(|fault| &fault.cause).chain(&unreadable);
    let mut findings = Vec::from_iter(causes.map(|cause| Finding::failed("configuration", cause)));
    if findings.is_empty() {
        findings.push(match settings.document.file.as_deref() {
            Some(file) => Finding::ok("configuration", file.display()),
            None => Finding::warning("configuration", "there is no file. Run `teamhand init`."),
        });
    }
    findings.extend(short_key_warning(settings));
    findings
}

fn short_key_warning(settings: &Settings) -> Option<Finding> {
    let length = settings.secret_key()?.expose_secret().chars().count();
    let detail = format!(
        "it has fewer than {MIN_KEY_CHARS} characters, so whoever gets the store or a backup \
         could guess it. Make one with `openssl rand -hex 32`. People then sign in to MCP servers \
         again."
    );
    (length < MIN_KEY_CHARS).then(|| Finding::warning("secret_key", detail))
}

impl Installation {
    /// A warning that a check is skipped, if any section that it reads has an error.
    fn skip_warning(&self, subject: &str, sections: &[&str]) -> Option<Finding> {
        let fault = self.faults.iter().find(|fault| sections.contains(&fault.section.as_str()))?;
        let detail =
            format!("not checked until `{}` in the configuration is mended", fault.section);
        Some(Finding::warning(subject, detail))
    }

    /// Runs a check, unless any section that it reads has an error.
    async fn if_valid(
        &self,
        subject: &str,
        sections: &[&str],
        check: impl Future<Output = CheckResult>,
    ) -> Vec<Finding> {
        match self.skip_warning(subject, sections) {
            Some(skipped) => vec![skipped],
            None => check.await.unwrap_or_else(|cause| vec![Finding::failed(subject, cause)]),
        }
    }

    /// Fails an attempt that takes longer than `--timeout`.
    async fn with_timeout<F: Future>(&self, remedy: &str, attempt: F) -> Result<F::Output, String> {
        let seconds = self.time_limit.as_secs();
        tokio::time::timeout(self.time_limit, attempt).await.map_err(|_| {
            format!("no answer in {seconds} s. {remedy}, or allow more time with --timeout.")
        })
    }
}
