//! The fake Slack's modals: the bot opens one after a click, and a person submits it.

use serde_json::{Map, Value, json};

use super::Answer;
use crate::rig::slack::{
    APP_ID, TEAM,
    api::{Args, Refusal},
    content::check_view,
    directory::handle,
    message::{list, string},
    socket::{DeliveryId, Kind},
    state::State,
};

/// A trigger works once. Its three seconds are not enforced, so that a busy machine fails no test.
pub fn open(state: &mut State, args: &Args) -> Answer {
    let mut view = args.json("view").unwrap_or_default();
    check_view(&view).map_err(|why| Refusal::misuse("invalid_arguments", why))?;
    let user = match state.triggers.get_mut(args.text("trigger_id").unwrap_or_default()) {
        None => return Err(Refusal::misuse("invalid_trigger_id", "made up")),
        Some(user) => user.take().ok_or_else(|| Refusal::new("exchanged_trigger_id"))?,
    };
    view["id"] = format!("V{}", state.next_ts().replace('.', "")).into();
    state.note(format!("-- a modal opens for {user}: {}", view["title"]["text"]));
    state.modals.insert(user, view.clone());
    Ok(json!({"view": view}))
}

/// What an input shows when its modal opens.
pub fn preset(element: &Value) -> &str {
    string(element.get("initial_value").unwrap_or(&element["initial_option"]["text"]["text"]))
}

impl State {
    /// Submits a modal with these values by label, as far as Slack's client would let a person.
    pub fn submit(&mut self, user: &str, mut view: Value, values: &[(&str, &str)]) -> DeliveryId {
        let (mut inputs, mut used) = (Map::new(), 0);
        for block in list(&view["blocks"]) {
            let (label, element) = (string(&block["label"]["text"]), &block["element"]);
            let value = values.iter().find(|(name, _)| *name == label).map(|(_, value)| *value);
            let value = value.inspect(|_| used += 1).or(Some(preset(element)));
            let value = value.filter(|value| !value.is_empty());
            assert!(value.is_some() || block["optional"] == true, "{label:?} is required");
            let option = |value: &str| {
                let mut options = list(&element["options"]).iter();
                options.find(|option| option["text"]["text"] == value).expect("no such option")
            };
            let input = if element["type"] == "static_select" {
                json!({"type": "static_select", "selected_option": value.map(option)})
            } else if element["type"] == "multi_static_select" {
                let chosen = Vec::from_iter(value.into_iter().flat_map(str::lines).map(option));
                json!({"type": "multi_static_select", "selected_options": chosen})
            } else {
                let typed = value.unwrap_or_default();
                assert!(typed.chars().count() <= 3_000, "{label:?} takes 3,000 characters");
                assert!(
                    element["multiline"] == true || !typed.contains('\n'),
                    "{label:?} is one line"
                );
                json!({"type": "plain_text_input", "value": value})
            };
            let action = element["action_id"].as_str().unwrap_or("auto");
            inputs.insert(string(&block["block_id"]).into(), json!({action: input}));
        }
        assert_eq!(used, values.len(), "the modal lacks one of {values:?}");
        view["state"] = json!({"values": inputs});
        self.note(format!("-- {user} submits {values:?}"));
        let payload = json!({
            "type": "view_submission", "api_app_id": APP_ID, "view": view,
            "team": {"id": TEAM, "domain": handle(TEAM)}, "trigger_id": self.trigger(user),
            "user": {"id": user, "name": handle(user), "team_id": self.directory.team_of(user)},
        });
        self.sockets.enqueue(Kind::Click, payload)
    }
}
