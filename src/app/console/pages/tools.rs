//! The admins' pages on the policy's rules and the MCP servers in force. Only the configuration changes them.

use askama::Template;
use itertools::Itertools;
use teamhand_protocol::Place;

use crate::{
    app::console::{
        frame::Page,
        markdown,
        visitor::{Admin, Visitor},
    },
    engine::tools::{Rule, RuleAction, RuleSummary, ToolSet},
};

#[derive(Template)]
#[template(path = "table.html")]
struct TablePage {
    title: String,
    about: String,
    empty: String,
    columns: Vec<String>,
    rows: Vec<Vec<String>>,
}

async fn table(visitor: &Visitor, page: &str, columns: &[&str], rows: Vec<Vec<String>>) -> Page {
    let ui = &visitor.ui;
    let [title, about, empty] =
        ["page", "about", "empty"].map(|kind| ui.t(&format!("{kind}.{page}")));
    let columns = columns.iter().map(|name| ui.t(&format!("column.{name}"))).collect();
    visitor
        .page(page, TablePage { title, about: markdown::html(&about), empty, columns, rows })
        .await
}

pub async fn policy(Admin(visitor): Admin) -> Page {
    let mut rows = Vec::new();
    for (number, rule) in (1..).zip(visitor.console.toolbox.policy.rules()) {
        rows.push(rule_row(&visitor, number, rule).await);
    }
    table(&visitor, "policy", &["rule", "tool", "applies", "action"], rows).await
}

async fn rule_row(visitor: &Visitor, number: usize, rule: &Rule) -> Vec<String> {
    let (ui, gateway) = (&visitor.ui, &visitor.console.gateway);
    let RuleSummary { tool, arguments, askers, rooms, agents, approvers, quorum } =
        RuleSummary::of(rule);
    let names = async |list| {
        gateway.directories().names_of(gateway.rules.groups.expand(list).members()).await
    };
    let mut room_names = Vec::new();
    for place in rooms.into_iter().map(|room| room.and_then(Place::top_level_of)) {
        room_names.push(match place {
            Some(place) => gateway.directories().room_name(&place).await,
            None => ui.t("rule.dms"),
        });
    }
    let line = |(key, values): (&str, Vec<String>)| {
        (!values.is_empty())
            .then(|| format!("{}: {}", ui.t(&format!("rule.{key}")), values.join(", ")))
    };
    let arguments = arguments.into_iter().map(Into::into).collect();
    let conditions = [
        ("people", names(askers).await),
        ("rooms", room_names),
        ("agents", agents),
        ("arguments", arguments),
    ];
    let applies =
        conditions.into_iter().filter_map(line).reduce(|all, next| format!("{all}\n{next}"));
    let details = [
        ("approvers", names(approvers).await),
        (
            "quorum",
            Vec::from_iter(
                (rule.action == RuleAction::Ask && quorum > 1).then(|| quorum.to_string()),
            ),
        ),
        ("rate", Vec::from_iter(rule.rate.map(|rate| rate.to_string()))),
        ("reason", Vec::from_iter(rule.reason.clone())),
    ];
    let action = [ui.t(&format!("rule.{}", rule.action.as_str()))]
        .into_iter()
        .chain(details.into_iter().filter_map(line))
        .join("\n");
    vec![number.to_string(), tool, applies.unwrap_or_else(|| ui.t("rule.always")), action]
}

pub async fn servers(Admin(visitor): Admin) -> Page {
    let (ui, servers) = (&visitor.ui, &visitor.console.toolbox.servers);
    let listed = servers.shared_tools();
    let row = |(name, is_up): (&str, Option<bool>)| {
        let tools = |asks: bool| {
            let all =
                listed.iter().flat_map(ToolSet::tools).filter(|tool| tool.properties.asks == asks);
            all.filter_map(|tool| tool.name().strip_prefix(name)?.strip_prefix("__")).join(", ")
        };
        let state =
            is_up.map_or("health.untried", |is_up| if is_up { "health.up" } else { "health.down" });
        vec![name.to_owned(), ui.t(state), tools(false), tools(true)]
    };
    table(
        &visitor,
        "servers",
        &["server", "state", "reading", "changing"],
        servers.states().map(row).collect(),
    )
    .await
}
