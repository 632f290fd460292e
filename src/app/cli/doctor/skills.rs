//! Checks that the skills load.

use super::{CheckResult, Installation, finding::Finding};
use crate::features::skills::Skills;

pub async fn check(installation: &Installation) -> CheckResult {
    let folders = installation.settings.skill_dirs();
    let skills = Skills::open(folders.clone());
    let remedy = "Check the folders in `skill_dirs`";
    let count = installation.with_timeout(remedy, skills.current()).await?.all().count();
    // Only warnings, since the bot runs without a skill that does not load.
    let warnings = skills.load_errors().await.into_iter().map(|it| Finding::warning("skills", it));
    let absent = folders.iter().filter(|folder| !folder.exists());
    let absent: String = absent.map(|it| format!("; {} does not exist", it.display())).collect();
    let loaded = Finding::ok("skills", format!("{count} loaded{absent}"));
    Ok([loaded].into_iter().chain(warnings).collect())
}
