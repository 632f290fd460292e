//! Checks the sandbox by running an empty command in it.

use teamhand_sandbox::Sandbox;

use super::{CheckResult, Installation, finding::Finding};

pub async fn check(installation: &Installation) -> CheckResult {
    let is_remote = installation.settings.config.sandbox.is_remote();
    let attempt = async {
        let Some(sandbox) = Sandbox::detect(installation.settings.sandbox_setup()).await? else {
            return Ok("switched off, so `execute` and `run_skill_script` are not offered".into());
        };
        sandbox.probe().await?;
        let backend = if is_remote { "OpenSandbox" } else { "bubblewrap" };
        let reach = if sandbox.has_network() { "the listed hosts" } else { "no network" };
        Ok::<_, String>(format!("{backend} runs commands, with {reach}"))
    };
    if is_remote {
        let outcome = installation.with_timeout("Pull the `image` on its server", attempt).await?;
        return Ok(vec![Finding::of("sandbox", outcome)]);
    }
    // Only a warning: the local sandbox is the default, and everything else works without it.
    let effect =
        "Until then no code is run, and document readers and MCP servers are not confined.";
    Ok(vec![match attempt.await {
        Ok(found) => Finding::ok("sandbox", found),
        Err(cause) => Finding::warning("sandbox", format!("{cause} {effect}")),
    }])
}
