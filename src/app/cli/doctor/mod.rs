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

use anyhow::bail;
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesOrdered};
use secrecy::ExposeSecret;

use self::finding::{Finding, Status};
use crate::{
    app::config::{SectionError, ServiceEntry, Settings},
    text::{Secrets, counted},
};

const MIN_KEY_CHARS: usize = 32;

type Check<'a> = LocalBoxFuture<'a, Vec<Finding>>;

/// What every check is given.
struct Installation {
    /// The settings, without the sections that have errors.
    settings: Settings,
    faults: Vec<SectionError>,
    secrets: Secrets,
    time_limit: Duration,
}

pub async fn doctor(
    given: Option<&Path>,
    services: &[ServiceEntry],
    time_limit: Duration,
    json: bool,
) -> anyhow::Result<()> {
    let (settings, faults) = match Settings::load_valid_sections(given) {
        Ok(salvaged) => salvaged,
        Err(error) => {
            let unreadable = vec![Finding::failed("configuration", format!("{error:#}"))];
            return report(vec![async { unreadable }.boxed_local()], &Secrets::default(), json)
                .await;
        }
    };
    let installation = Installation { secrets: settings.secrets(), settings, faults, time_limit };
    let checks = vec![
        configuration(&installation).boxed_local(),
        store::check(&installation).boxed_local(),
        models::check(&installation).boxed_local(),
        knowledge::check(&installation).boxed_local(),
        tools::check(&installation).boxed_local(),
        sandbox::check(&installation).boxed_local(),
        skills::check(&installation).boxed_local(),
        platforms::check(&installation, services).boxed_local(),
    ];
    report(checks, &installation.secrets, json).await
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
    if failed > 0 {
        bail!("{failed} of {} failed", counted(findings.len(), "check"));
    }
    Ok(())
}

async fn configuration(installation: &Installation) -> Vec<Finding> {
    let Installation { settings, faults, .. } = installation;
    let faults = faults.iter().map(|fault| format!("{:#}", fault.cause));
    let faults = faults.chain(settings.instructions().err().map(|error| format!("{error:#}")));
    let mut findings: Vec<_> =
        faults.map(|cause| Finding::failed("configuration", cause)).collect();
    if findings.is_empty() {
        findings.push(match settings.document.file() {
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

    async fn with_timeout<T>(
        &self,
        remedy: &str,
        attempt: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        tokio::time::timeout(self.time_limit, attempt).await.unwrap_or_else(|_| {
            let seconds = self.time_limit.as_secs();
            Err(format!("no answer in {seconds} s. {remedy}, or allow more time with --timeout."))
        })
    }
}
