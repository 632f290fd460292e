//! An evaluation's gate judges and describes a call as the real one does.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use teamhand_llm::{CallId, ToolCall, ToolSpec};
use teamhand_protocol::{Place, RoomId};
use teamhand_sandbox::{SandboxConfig, SaveRules, Setup};

use super::{
    Agents, Caller, HandlerResult, JsonObject, McpSettings, Offer, Policy, Recording, Servers,
    Tool, ToolContext, ToolHandler, ToolProperties, Toolbox,
};
use crate::{
    domain::{Conversation, Limits, Trigger, Unattended},
    engine::access::AccessConfig,
    text::Secrets,
};

struct Remind;

#[async_trait]
impl ToolHandler for Remind {
    fn outlasts_run(&self, _: &JsonObject) -> bool {
        true
    }

    fn preview_effect(&self, _: &JsonObject, _: &Conversation) -> Option<String> {
        Some("It fires at noon.".into())
    }

    fn readable(&self, _: &Value) -> Option<String> {
        Some("Water the plants".into())
    }

    async fn run(&self, _: JsonObject, _: &ToolContext<'_>) -> HandlerResult {
        unreachable!("judging runs no tool")
    }
}

/// An evaluation's toolbox, whose only tool is `remind`.
fn recorded_toolbox() -> Toolbox {
    let settings = McpSettings {
        servers: &BTreeMap::new(),
        skill_urls: &[],
        sandbox: Setup {
            config: &SandboxConfig::default(),
            base_dir: Path::new("."),
            config_file: None,
            data_dir: "data".into(),
            call_timeout: Duration::from_secs(1),
            save_rules: SaveRules { max_file_bytes: 0, is_valid_path: |_| false },
        },
        credentials: &[],
        secret_key: None,
        listen: ([127, 0, 0, 1], 0).into(),
        public_url: None,
    };
    let servers = Arc::new(Servers::new(&settings, &Secrets::new([]), None));
    let spec =
        ToolSpec { name: "remind".into(), description: "Remind.".into(), parameters: json!({}) };
    let tool = Tool::new(spec, ToolProperties::internal(Offer::Always, Agents::All), Remind);
    let policy =
        Policy::new(Vec::new(), Default::default(), (&AccessConfig::default(), &[])).unwrap();
    let recording = Recording::new(Vec::new(), Vec::new());
    Toolbox::new((vec![tool], Vec::new()), servers, policy, &Limits::default(), Some(&recording))
}

fn caller() -> Caller {
    Caller {
        person: "slack:MEI".parse().unwrap(),
        place: Place::top_level_of(&RoomId::new("slack:C0ALL")).unwrap(),
        lineage: Vec::new(),
        may_delegate: true,
        read_only: false,
        unattended: None,
        room: Default::default(),
        memberships: Default::default(),
        hidden_tools: Vec::new(),
    }
}

#[tokio::test]
async fn an_unattended_run_asks_no_questions_and_cannot_keep_itself_going() {
    let (toolbox, conversation) = (recorded_toolbox(), Conversation::default());
    let gate = toolbox.gate(caller(), &conversation, &[], false).await;
    assert!(gate.caller.may_ask());
    assert!(gate.runs_without_approval("remind", json!({}), &conversation));

    let trigger = Trigger::Webhook("alerts".into());
    let unattended = Some(Unattended { trigger, heading: String::new(), watch: None });
    let gate = toolbox.gate(Caller { unattended, ..caller() }, &conversation, &[], false).await;
    assert!(!gate.caller.may_ask());
    assert!(!gate.runs_without_approval("remind", json!({}), &conversation));
}

#[tokio::test]
async fn an_approval_card_has_the_tools_own_preview_and_text() {
    let conversation = Conversation::default();
    let gate = recorded_toolbox().gate(caller(), &conversation, &[], false).await;
    let call = ToolCall {
        id: CallId::new("1"),
        name: "remind".into(),
        arguments: "{}".into(),
        cut_off: false,
    };

    let details = gate.approval_details(&call, &conversation);

    assert_eq!(details.about, "It fires at noon.");
    assert_eq!(details.readable.as_deref(), Some("Water the plants"));
}
