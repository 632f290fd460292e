//! Runs an empty command in the sandbox.

use teamhand_sandbox::Sandbox;

use super::{Patient, finding::Finding};

const SUBJECT: &str = "sandbox";

pub async fn check(patient: &Patient) -> Vec<Finding> {
    if let Some(unreadable) = patient.unreadable(SUBJECT, &[SUBJECT]) {
        return vec![unreadable];
    }
    let is_remote = patient.settings.config.sandbox.names_a_server();
    let attempt = async {
        let Some(sandbox) = Sandbox::detect(patient.settings.sandbox_setup()).await? else {
            return Ok("switched off, so `execute` and `run_skill_script` are not offered".into());
        };
        sandbox.try_out().await?;
        let backend = if is_remote { "OpenSandbox" } else { "bubblewrap" };
        let reach = if sandbox.has_network() { "the listed hosts" } else { "no network" };
        Ok(format!("{backend} runs commands, with {reach}"))
    };
    vec![if is_remote {
        Finding::of(SUBJECT, patient.in_time("Pull the `image` on its server", attempt).await)
    } else {
        // Nobody asked for this one, and everything else works without it.
        attempt.await.map_or_else(
            |cause| Finding::warning(SUBJECT, format!("{cause} Until then no code is run, and document readers and MCP servers are not confined.")),
            |found: String| Finding::ok(SUBJECT, found),
        )
    }]
}
