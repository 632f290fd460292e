//! Checks the sandbox by running an empty command in it.

use teamhand_sandbox::Sandbox;

use super::{Installation, finding::Finding};

const SUBJECT: &str = "sandbox";

pub async fn check(installation: &Installation) -> Vec<Finding> {
    if let Some(skipped) = installation.skip_warning(SUBJECT, &[SUBJECT]) {
        return vec![skipped];
    }
    let is_remote = installation.settings.config.sandbox.is_remote();
    let attempt = async {
        let Some(sandbox) = Sandbox::detect(installation.settings.sandbox_setup()).await? else {
            return Ok("switched off, so `execute` and `run_skill_script` are not offered".into());
        };
        sandbox.probe().await?;
        let backend = if is_remote { "OpenSandbox" } else { "bubblewrap" };
        let reach = if sandbox.has_network() { "the listed hosts" } else { "no network" };
        Ok(format!("{backend} runs commands, with {reach}"))
    };
    vec![if is_remote {
        Finding::of(
            SUBJECT,
            installation.with_timeout("Pull the `image` on its server", attempt).await,
        )
    } else {
        // Only a warning: the local sandbox is the default, and everything else works without it.
        attempt.await.map_or_else(
            |cause| Finding::warning(SUBJECT, format!("{cause} Until then no code is run, and document readers and MCP servers are not confined.")),
            |found: String| Finding::ok(SUBJECT, found),
        )
    }]
}
