//! Checks that the skills load.

use super::{Patient, finding::Finding};
use crate::features::skills::Skills;

pub async fn check(patient: &Patient) -> Vec<Finding> {
    if let Some(waiting) = patient.unreadable("skills", &["skill_dirs", "data_dir"]) {
        return vec![waiting];
    }
    let skills = Skills::open(patient.settings.skill_dirs());
    let loading = async { Ok(skills.current().await.all().count()) };
    let count = match patient.in_time("Check the folders in `skill_dirs`", loading).await {
        Ok(count) => count,
        Err(cause) => return vec![Finding::failed("skills", cause)],
    };
    // The bot runs without a skill that does not load.
    let warnings = skills.complaints().await.into_iter().map(|it| Finding::warning("skills", it));
    let absent = patient.settings.skill_dirs().into_iter().filter(|folder| !folder.exists());
    let absent: String = absent.map(|it| format!("; {} does not exist", it.display())).collect();
    [Finding::ok("skills", format!("{count} loaded{absent}"))].into_iter().chain(warnings).collect()
}
