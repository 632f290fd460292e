//! Asks which chat platform to use, and fills in its section.

use teamhand_protocol::{Platform, SetupQuestion};

use super::{
    dialogue::{self, Echo, pick},
    draft::Draft,
};
use crate::app::config::ServiceEntry;

/// Returns the chosen platform, or None for somebody who only wants the terminal.
pub fn ask(draft: &mut Draft, services: &[ServiceEntry]) -> anyhow::Result<Option<Platform>> {
    let names: Vec<_> = services.iter().map(|it| it.platform.as_str()).chain(["none"]).collect();
    dialogue::menu("Where does your team chat? With none, you talk in this terminal.", &names)?;
    let chosen = dialogue::ask("Platform", Echo::Shown, |answer| {
        pick(answer, &names).ok_or_else(|| format!("type one of {}", names.join(", ")))
    })?;
    let Some(service) = services.get(chosen) else { return Ok(None) };

    let first_steps = (service.setup_steps)(None);
    dialogue::say(&first_steps)?;
    draft.section(service.platform.as_str());
    for question in service.questions {
        match *question {
            SetupQuestion::Secret { label, key, variable } => {
                let secret = draft.ask_secret(label, (key, variable), |it| Ok(it.into()))?;
                // A secret can add to the steps, as a token completes an invite link.
                let steps = (service.setup_steps)(secret.as_deref());
                let mut new_lines = steps.lines().filter(|line| !first_steps.contains(line));
                new_lines.try_for_each(dialogue::say)?;
            }
            SetupQuestion::List { label, key, parse } => {
                draft.set(key, dialogue::ask(label, Echo::Shown, parse)?);
            }
        }
    }
    Ok(Some(service.platform))
}
