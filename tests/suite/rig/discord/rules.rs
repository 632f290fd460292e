//! Validates what the bot sends to the fake Discord against the limits in Discord's documentation.

use std::collections::HashSet;

use serde_json::Value;

use super::state::State;
use crate::rig::chat::MentionedIn;

const SUPPRESS_EMBEDS: u64 = 1 << 2;
const IS_COMPONENTS_V2: u64 = 1 << 15;
const TEXT_DISPLAY: u8 = 10;

pub struct Refusal {
    pub status: u16,
    pub code: u32,
    pub message: String,
    /// The client could have known better.
    pub is_violation: bool,
}

impl Refusal {
    pub fn new(status: u16, code: u32, message: &str) -> Self {
        Self { status, code, message: message.into(), is_violation: false }
    }

    pub fn violation(status: u16, code: u32, message: &str) -> Self {
        Self { is_violation: true, ..Self::new(status, code, message) }
    }
}

pub fn require(holds: bool, rule: &str) -> Result<(), Refusal> {
    let broken = || Refusal::violation(400, 50035, &format!("Invalid Form Body: {rule}"));
    holds.then_some(()).ok_or_else(broken)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn fits(value: &Value, max: usize) -> bool {
    (1..=max).contains(&text(value).chars().count())
}

pub fn rows(message: &Value) -> impl Iterator<Item = &Value> {
    items(&message["components"]).iter().filter(|component| component["type"] == 1)
}

pub fn buttons(message: &Value) -> impl Iterator<Item = &Value> {
    rows(message).flat_map(|row| items(&row["components"]))
}

pub fn is_all_components(message: &Value) -> bool {
    message["flags"].as_u64().unwrap_or(0) & IS_COMPONENTS_V2 != 0
}

/// The content, or else the text displays, one to a line.
pub fn shown(message: &Value) -> String {
    let parts = [message].into_iter().chain(items(&message["components"]));
    let texts: Vec<_> = parts.map(|it| text(&it["content"])).filter(|it| !it.is_empty()).collect();
    texts.join("\n")
}

pub fn check_message(body: &Value, has_files: bool) -> Result<(), Refusal> {
    let (content, rows) = (text(&body["content"]), items(&body["components"]));
    if content.trim().is_empty()
        && rows.is_empty()
        && items(&body["embeds"]).is_empty()
        && !has_files
    {
        return Err(Refusal::violation(400, 50006, "Cannot send an empty message"));
    }
    require(content.chars().count() <= 2_000, "content is at most 2000 characters")?;
    require(text(&body["nonce"]).len() <= 25, "a nonce is at most 25 characters")?;
    let is_row =
        |row: &Value| row["type"] == 1 && (1..=5).contains(&items(&row["components"]).len());
    if is_all_components(body) {
        let is_text = |it: &Value| it["type"] == TEXT_DISPLAY && fits(&it["content"], 4_000);
        let is_bare = body["content"].is_null() && items(&body["embeds"]).is_empty();
        require(is_bare, "IS_COMPONENTS_V2 allows no content and no embeds")?;
        require(rows.iter().all(|it| is_row(it) || is_text(it)), "text, or rows of five buttons")?;
        require(rows.len() + buttons(body).count() <= 40, "at most 40 components")?;
        let length: usize = rows.iter().map(|it| text(&it["content"]).chars().count()).sum();
        require(length <= 4_000, "at most 4000 characters in all components")?;
    } else {
        require(rows.len() <= 5 && rows.iter().all(is_row), "five rows of five buttons")?;
    }
    let mut ids = HashSet::new();
    for button in buttons(body) {
        require(fits(&button["label"], 80), "a label is 1 to 80 characters")?;
        let id = &button["custom_id"];
        require(fits(id, 100) && ids.insert(text(id)), "a custom_id is short and unique")?;
    }
    Ok(())
}

/// What a valid message would do that the bot must never do, such as pinging everyone.
pub fn unwanted_effect(body: &Value) -> Option<&'static str> {
    let (content, allowed) = (shown(body), &body["allowed_mentions"]);
    let parses = |kind: &str| allowed.is_null() || items(&allowed["parse"]).contains(&kind.into());
    let is_suppressed = body["flags"].as_u64().unwrap_or(0) & SUPPRESS_EMBEDS != 0;
    let has_image = |embed: &Value| !embed["image"].is_null() || !embed["thumbnail"].is_null();
    if parses("everyone") && (content.contains("@everyone") || content.contains("@here")) {
        Some("pings everyone")
    } else if content.contains("<@&") && (parses("roles") || !items(&allowed["roles"]).is_empty()) {
        Some("pings a role")
    } else if !is_suppressed && content.contains("://") {
        Some("unfurls a link")
    } else if items(&body["embeds"]).iter().any(has_image) {
        Some("loads a remote image")
    } else {
        None
    }
}

impl State {
    /// Records the people that a message mentions, where its `allowed_mentions` lets it.
    pub fn record_mentions(&mut self, body: &Value, kind: MentionedIn) {
        let (content, allowed) = (shown(body), &body["allowed_mentions"]);
        let allows_all = allowed.is_null() || items(&allowed["parse"]).contains(&"users".into());
        let mentioned = self.users.iter().filter(|(id, _)| {
            [format!("<@{id}>"), format!("<@!{id}>")].iter().any(|it| content.contains(it))
                && (allows_all || items(&allowed["users"]).contains(&id.to_string().into()))
        });
        self.transcript.extend(mentioned.map(|(_, user)| kind.line(&user.name)));
    }
}

pub fn check_modal(modal: &Value) -> Result<(), Refusal> {
    require(fits(&modal["custom_id"], 100) && fits(&modal["title"], 45), "a modal's id and title")?;
    require((1..=5).contains(&items(&modal["components"]).len()), "one to five components")?;
    for label in items(&modal["components"]) {
        let input = &label["component"];
        require(label["type"] == 18 && fits(&label["label"], 45), "inputs go in labels")?;
        require(fits(&input["custom_id"], 100), "an input has a custom_id")?;
        require(input["value"].is_null() || fits(&input["value"], 4_000), "a pre-filled value")?;
        if input["type"] == 3 {
            let options = items(&input["options"]);
            let is_option = |it: &Value| fits(&it["label"], 100) && fits(&it["value"], 100);
            require((1..=25).contains(&options.len()) && options.iter().all(is_option), "options")?;
            let chosen = options.iter().filter(|it| it["default"] == true);
            require(chosen.count() <= 1, "one option is chosen at most")?;
            require(
                input["max_values"].as_u64().is_none_or(|it| it <= options.len() as u64),
                "max_values",
            )?;
            let may_be_empty = input["min_values"] == 0;
            require(
                !may_be_empty || input["required"] == false,
                "a required select takes a value",
            )?;
        }
    }
    Ok(())
}

pub fn check_commands(commands: &Value) -> Result<(), Refusal> {
    let options = items(commands).iter().flat_map(|command| items(&command["options"]));
    items(commands).iter().chain(options).try_for_each(|it| {
        let name = text(&it["name"]);
        let is_name = fits(&it["name"], 32) && name == name.to_lowercase() && !name.contains(' ');
        require(is_name && fits(&it["description"], 100), "a command's name and description")
    })
}
