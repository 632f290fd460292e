//! Checks that the skills load.

use super::{Installation, finding::Finding};
use crate::features::skills::Skills;

pub async fn check(installation: &Installation) -> Vec<Finding> {
    if let Some(skipped) = installation.skip_warning("skills", &["skill_dirs", "data_dir"]) {
        return vec![skipped];
    }
    let skills = Skills::open(installation.settings.skill_dirs());
    let loading = async { Ok(skills.current().await.all().count()) };
    let count = match installation.with_timeout("Check the folders in `skill_dirs`", loading).await
    {
        Ok(count) => count,
        Err(cause) => return vec![Finding::failed("skills", cause)],
    };
    // Only warnings, since the bot runs without a skill that does not load.
    let warnings = skills.complaints().await.into_iter().map(|it| Finding::warning("skills", it));
    let absent = installation.settings.skill_dirs().into_iter().filter(|folder| !folder.exists());
    let absent: String = absent.map(|it| format!("; {} does not exist", it.display())).collect();
    [Finding::ok("skills", format!("{count} loaded{absent}"))].into_iter().chain(warnings).collect()
}
