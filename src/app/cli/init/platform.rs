//! Asks which chat platform to use, and fills in its section.

use teamhand_protocol::Platform;

use super::{
    SetupSteps,
    dialogue::{Dialogue, Echo, pick},
    draft::Draft,
};

/// Returns the chosen platform, or None for somebody who only wants the terminal.
pub fn ask(
    dialogue: &Dialogue,
    draft: &mut Draft,
    steps: SetupSteps,
) -> anyhow::Result<Option<Platform>> {
    let names: Vec<_> = Platform::CHAT.iter().map(|it| it.as_str()).chain(["none"]).collect();
    dialogue.menu("Where does your team chat? With none, you talk in this terminal.", &names)?;
    let chosen = dialogue.ask("Platform", Echo::Shown, |answer| {
        pick(answer, &names).ok_or_else(|| format!("type one of {}", names.join(", ")))
    })?;
    let Some(&platform) = Platform::CHAT.get(chosen) else { return Ok(None) };

    let first_steps = steps(platform, None);
    dialogue.say(&first_steps)?;
    draft.section(platform.as_str());
    let mut secret = |label, names| draft.ask_secret(dialogue, label, names, |_| Ok(()));
    match platform {
        Platform::Slack => {
            secret("Bot token, xoxb-…", ("bot_token", "SLACK_BOT_TOKEN"))?;
            secret("App-level token, xapp-…", ("app_token", "SLACK_APP_TOKEN"))?;
        }
        Platform::Discord => {
            let token = secret("Bot token", ("token", "DISCORD_TOKEN"))?;
            // The token completes the invite link. The other steps are on the screen already.
            let steps = steps(platform, token.as_deref());
            let new_lines: Vec<_> =
                steps.lines().filter(|line| !first_steps.contains(line)).collect();
            dialogue.say(&new_lines.join("\n"))?;
            draft.set("guilds", dialogue.ask("Server ids", Echo::Shown, server_ids)?);
        }
        Platform::DingTalk => {
            secret("Client ID", ("client_id", "DINGTALK_CLIENT_ID"))?;
            secret("Client Secret", ("client_secret", "DINGTALK_CLIENT_SECRET"))?;
        }
        Platform::Terminal | Platform::Web => {}
    }
    Ok(Some(platform))
}

fn server_ids(answer: &str) -> Result<Vec<String>, String> {
    let ids: Vec<_> = answer.split([',', ' ']).filter(|id| !id.is_empty()).collect();
    let is_id = |id: &&str| id.parse::<u64>().is_ok_and(|n| n > 0 && n.to_string() == *id);
    if ids.is_empty() || !ids.iter().all(is_id) {
        return Err("give one or more numbers, with commas between them. With Developer Mode on, \
                    right-click the server and choose Copy Server ID"
            .into());
    }
    Ok(ids.into_iter().map(str::to_owned).collect())
}
