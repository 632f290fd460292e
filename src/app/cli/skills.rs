//! `teamhand skills`: lists and checks skills, and installs them from a folder, an archive or a git
//! URL. Listing also reads the store for *promoted* skills, which admins gave to the whole team.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{anyhow, ensure};
use clap::Subcommand;
use serde_json::json;
use teamhand_text::one_line;
use tokio::task::spawn_blocking;

use crate::{
    app::config::{Settings, is_chat_section},
    features::skills::{self, IfPresent, InstallSource, Severity, SkillPackage, Skills},
    text::printable,
};

const DESCRIPTION_WIDTH: usize = 100;

#[derive(Subcommand)]
pub enum SkillsCommand {
    /// List the skills that the agent has
    List {
        /// Print a JSON array of names and descriptions
        #[arg(long)]
        json: bool,
    },
    /// Explain what is wrong with a skill, or with a folder of skills
    Check { dir: PathBuf },
    /// Check skills and copy them into the first of `skill_dirs`
    Add {
        /// A folder, a zip, tar or tar.gz archive, or a git URL
        source: String,
        /// Add only this skill of several (repeatable)
        #[arg(long, value_name = "NAME")]
        only: Vec<String>,
        /// Replace a skill of the same name
        #[arg(long)]
        force: bool,
    },
}

pub async fn run(command: SkillsCommand, config: Option<&Path>) -> anyhow::Result<()> {
    match command {
        SkillsCommand::List { json } => list(&settings(config)?, json).await,
        SkillsCommand::Check { dir } => spawn_blocking(move || check(&dir)).await?,
        SkillsCommand::Add { source, only, force } => {
            let roots = settings(config)?.skill_dirs();
            let source = InstallSource::fetch(&source).await?;
            spawn_blocking(move || add(&source, &only, &roots, force)).await?
        }
    }
}

/// Loads the settings, and ignores errors in sections that do not concern skills, such as a model's
/// key that this shell lacks. Any other error could be a mistyped `skill_dirs`.
fn settings(config: Option<&Path>) -> anyhow::Result<Settings> {
    let is_unrelated =
        |section: &str| ["model", "store", "mcp"].contains(&section) || is_chat_section(section);
    let (settings, faults) = Settings::load_valid_sections(config)?;
    let fault = faults.into_iter().find(|fault| !is_unrelated(&fault.section));
    fault.map_or(Ok(settings), |fault| Err(fault.cause))
}

async fn list(settings: &Settings, json: bool) -> anyhow::Result<()> {
    let skills = Skills::open(settings.skill_dirs());
    let promoted = promoted(settings).await.unwrap_or_else(|error| {
        eprintln!("Skills that admins have promoted are not listed: {error:#}");
        Vec::new()
    });
    let catalogue = skills.current().await.with_promoted(&promoted);
    for load_error in skills.load_errors().await {
        eprintln!("{}", printable(&load_error));
    }
    let mut out = io::stdout().lock();
    if json {
        let all = catalogue.all().map(|it| json!({"name": it.name, "description": it.description}));
        return Ok(writeln!(out, "{:#}", all.collect::<serde_json::Value>())?);
    }
    let width = catalogue.all().map(|skill| skill.name.chars().count()).max().unwrap_or(0);
    for skill in catalogue.all() {
        let description = printable(&one_line(&skill.description, DESCRIPTION_WIDTH));
        writeln!(out, "{:width$}  {description}", skill.name)?;
    }
    Ok(())
}

async fn promoted(settings: &Settings) -> anyhow::Result<Vec<SkillPackage>> {
    let Some(store) = settings.open_existing_store().await? else { return Ok(Vec::new()) };
    let promoted = skills::team_skills(&store).await;
    store.close().await;
    Ok(promoted?.into_iter().map(|(_, package)| package).collect())
}

fn check(dir: &Path) -> anyhow::Result<()> {
    // Accepts the path of a SKILL.md as well as that of its folder.
    let folder = dir.parent().filter(|_| dir.ends_with(skills::MANIFEST)).unwrap_or(dir);
    let report = skills::check(if folder == Path::new("") { Path::new(".") } else { folder });
    let mut out = io::stdout().lock();
    let (mut errors, mut warnings) = (report.obstacles.len(), 0);
    for obstacle in &report.obstacles {
        writeln!(out, "error: {}", printable(obstacle))?;
    }
    for checked in &report.skills {
        for problem in &checked.problems {
            writeln!(out, "{}", printable(&checked.locate(problem)))?;
            match problem.severity {
                Severity::Error => errors += 1,
                Severity::Warning => warnings += 1,
            }
        }
    }
    let (found, dir) = (report.skills.len(), dir.display());
    ensure!(found > 0, "there is no skill at {dir}. A skill is a folder that holds a SKILL.md.");
    let loading = report.skills.iter().filter(|checked| checked.skill.is_some()).count();
    writeln!(
        out,
        "Skills that load: {loading} of {found}. Errors: {errors}. Warnings: {warnings}."
    )?;
    ensure!(errors == 0, "not every skill at {dir} loads. Mend the errors above.");
    Ok(())
}

fn add(
    source: &InstallSource,
    only: &[String],
    roots: &[PathBuf],
    force: bool,
) -> anyhow::Result<()> {
    let if_present = if force { IfPresent::Replace } else { IfPresent::Refuse };
    let installed = skills::install(source, only, roots, if_present).map_err(|error| {
        anyhow!(format!("{error:#}").lines().map(printable).collect::<Vec<_>>().join("\n"))
    })?;
    for name in &source.left_out {
        eprintln!("{} was left out, since it is not a plain file.", printable(name));
    }
    for skill in installed {
        writeln!(io::stdout(), "Added {} at {}", skill.name, skill.folder.display())?;
        for warning in &skill.warnings {
            eprintln!("  {}", printable(warning));
        }
    }
    Ok(())
}
