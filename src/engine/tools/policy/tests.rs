//! Which rules decide a call, and who may then approve it.

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use teamhand_llm::ToolSpec;
use teamhand_protocol::{PersonId, Place, RoomId};

use super::{Caller, Policy, Rule, RuleAction};
use crate::engine::tools::{
    Agents, HandlerResult, JsonObject, Offer, SideEffects, Tool, ToolContext, ToolHandler,
    ToolProperties,
};

const RULES: [&str; 6] = [
    "tool = 'shop__order'\naction = 'allow'\narguments = { total = { at_most = 100 } }",
    "tool = 'shop__order'\naction = 'ask'\napprovers = ['group:buyers']",
    "tool = 'shop__refund'\naction = 'allow'\ngroup = 'buyers'",
    "tool = 'shop__read'\naction = 'allow'\nroom = 'slack:C0OPS'",
    "tool = 'delete'\naction = 'ask'",
    "tool = 'shop__*'\naction = 'deny'",
];

struct NeverRuns;

#[async_trait]
impl ToolHandler for NeverRuns {
    async fn run(&self, _: JsonObject, _: &ToolContext<'_>) -> HandlerResult {
        unreachable!("a policy runs no tool")
    }
}

fn person(name: &str) -> PersonId {
    format!("slack:{name}").parse().unwrap()
}

/// The number and the outcome of each rule that decides the call.
fn decision(name: &str, channel: &str, tool: &str, total: Value) -> String {
    let policy = Policy {
        rules: RULES.map(|rule| toml::from_str::<Rule>(rule).unwrap()).into(),
        groups: toml::from_str("buyers = ['slack:ANA', 'slack:MEI']").unwrap(),
    };
    let spec = ToolSpec { name: tool.into(), description: String::new(), parameters: json!({}) };
    let properties =
        ToolProperties::external(SideEffects::NonIdempotent, Offer::Always, Agents::IfListed);
    let caller = Caller {
        person: person(name),
        place: Place::top_level_of(&RoomId::new(format!("slack:{channel}"))).unwrap(),
        lineage: Vec::new(),
        may_delegate: true,
        read_only: false,
        unattended: None,
        room: Default::default(),
        memberships: Default::default(),
        hidden_tools: Vec::new(),
    };
    let (tool, arguments) = (Tool::new(spec, properties, NeverRuns), [("total".into(), total)]);
    let rules = policy.rules_for(&tool, &caller, &Map::from_iter(arguments));
    let outcomes = rules.into_iter().flatten().map(|(number, rule)| {
        match policy.approval_under(rule, &caller.person) {
            None if rule.action == RuleAction::Allow => format!("{number} allows"),
            None => format!("{number} denies"),
            Some(required) => {
                let people = required.deciders.people.iter().map(|it| it.user.to_string());
                format!("{number} asks {}", Vec::from_iter(people).join(" "))
            }
        }
    });
    Vec::from_iter(outcomes).join(", ")
}

#[test]
fn the_first_rule_that_names_the_tool_and_holds_decides() {
    let cases = [
        ("OMAR", "C0ALL", "shop__order", json!(100), "1 allows"),
        ("OMAR", "C0ALL", "shop__order", json!(101), "2 asks ANA MEI"),
        ("OMAR", "C0ALL", "shop__order", json!("a lot"), "2 asks ANA MEI"),
        ("MEI", "C0ALL", "shop__order", json!(101), "2 asks ANA"),
        ("MEI", "C0ALL", "shop__refund", json!(1), "3 allows"),
        ("OMAR", "C0ALL", "shop__refund", json!(1), "6 denies"),
        ("OMAR", "C0OPS", "shop__read", json!(1), "4 allows"),
        ("OMAR", "C0ALL", "shop__read", json!(1), "6 denies"),
        ("OMAR", "C0ALL", "crm__delete", json!(1), "5 asks OMAR"),
        // A rule that leaves out the server restricts the call, and lifts no later rule.
        ("OMAR", "C0ALL", "shop__delete", json!(1), "5 asks OMAR, 6 denies"),
        ("OMAR", "C0ALL", "crm__read", json!(1), ""),
    ];
    for (name, channel, tool, total, expected) in cases {
        let case = format!("{name} calls {tool} with {total} in {channel}");
        assert_eq!(decision(name, channel, tool, total), expected, "{case}");
    }
}
