//! `teamhand policy explain`: judges one call as a run would, and says which rule decides it and
//! why the others do not. It starts the MCP servers to list their tools, and calls none.

use std::{io::Write, sync::Arc};

use anyhow::{Context, bail};
use clap::Subcommand;
use futures::future::join_all;
use itertools::Itertools;
use teamhand_llm::ToolCall;
use teamhand_protocol::{Freshness, PersonId, Place, RoomId, RoomKind};
use teamhand_sandbox::Sandbox;

use crate::{
    app::{
        config::{AdapterResult, Settings},
        feature_list::{FeatureParts, all_features, built_in_tools},
    },
    engine::{
        access,
        approvals::Deciders,
        directory::Directories,
        tools::{Caller, Explanation, Gate, RuleOutcome, Servers, Toolbox},
    },
};

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Say which rule decides a call, and why, without making the call
    Explain {
        /// A built-in tool, or <server>__<tool>
        tool: String,
        /// The call's arguments, as a JSON object
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
        /// Who asks, as <platform>:<user id> [default: your account on this machine]
        #[arg(long)]
        person: Option<PersonId>,
        /// Where they ask, as <platform>:<channel id>
        #[arg(long, default_value = "dm")]
        room: String,
    },
}

pub async fn run(
    command: PolicyCommand,
    settings: &Settings,
    adapters: Vec<AdapterResult>,
    me: PersonId,
) -> anyhow::Result<()> {
    let PolicyCommand::Explain { tool, arguments, person, room } = command;
    let person = person.unwrap_or(me);
    let place = place_of(&room, &person)?;
    let mut caller = Caller::main(person.clone(), place.clone());
    if settings.policy()?.needs_memberships() {
        let adapters = Vec::from_iter(adapters.into_iter().flatten());
        Directories(&adapters)
            .look_up_groups(&person, Freshness::Now, &mut caller.memberships)
            .await;
    }
    if let Some(store) = settings.open_existing_store().await? {
        caller.room = settings.room_rules()?.setup(&store, &place).await?.into();
        store.close().await;
    }
    let (gate, unlisted) = gate(settings, caller).await?;
    let mut call = ToolCall { name: tool, arguments, ..ToolCall::default() };
    if let Err(why) = gate.repair(&mut call) {
        let why = why.trim_end_matches(" find_tools searches them all.");
        bail!([why.to_owned()].into_iter().chain(unlisted).join("\n"));
    }
    let explanation = gate.explain(&call).context("there is no such tool")?;

    let mut lines = vec![format!("{} {}, by {person} in {room}", call.name, call.arguments)];
    lines.extend(rule_lines(&explanation));
    lines.push(verdict(&explanation));
    let access = &settings.config.access;
    if access.denies_person(&person) || room != "dm" && access.denies_room(&place.room()) {
        lines.push("But [access] shuts out that person or room, so no run would start.".into());
    }
    Ok(writeln!(std::io::stdout(), "{}", lines.join("\n"))?)
}

fn place_of(room: &str, person: &PersonId) -> anyhow::Result<Place> {
    let (id, kind) = match room {
        "dm" => (RoomId::new(person.to_string()), RoomKind::Direct),
        _ => (access::room(room.into()).map_err(anyhow::Error::msg)?, RoomKind::Group),
    };
    let place = Place::top_level_of(&id).context("--room takes a channel, a group or `dm`")?;
    Ok(Place { kind, ..place })
}

/// The gate of a run, and a sentence on each server whose tools it lacks.
async fn gate(settings: &Settings, caller: Caller) -> anyhow::Result<(Gate, Vec<String>)> {
    let sandbox = Sandbox::detect(settings.sandbox_setup()).await.ok().flatten().map(Arc::new);
    let (policy, parts) =
        (settings.policy()?, FeatureParts { sandbox, ..FeatureParts::offline(settings)? });
    let servers = Arc::new(Servers::new(&settings.mcp(), &parts.secrets, None));
    let listings = join_all(servers.probes().map(async |(name, probe)| (name, probe.await))).await;
    servers.stop().await;
    let (mut listed, mut unlisted) = (Vec::new(), Vec::new());
    for (name, listing) in listings {
        match listing {
            Ok(Some(tools)) => listed.extend(tools),
            Ok(None) => {
                unlisted.push(format!("[mcp.{name}] lists its tools only after a sign-in."))
            }
            Err(cause) => unlisted.push(cause),
        }
    }
    let built_in = built_in_tools(&all_features(&settings.config, &parts));
    let toolbox = Toolbox::new(built_in, servers.clone(), policy, &settings.config.limits, None)
        .with_addresses(settings.listed_addresses()?);
    Ok((toolbox.gate_with(caller, vec![listed.into_iter().collect()]), unlisted))
}

fn rule_lines(Explanation { rules, .. }: &Explanation<'_>) -> Vec<String> {
    let mut lines = Vec::from_iter(rules.iter().map(|(number, rule, outcome)| {
        let action = rule.action.as_str();
        let outcome = match outcome {
            RuleOutcome::Applies => "decides",
            RuleOutcome::OtherPerson => "is for other people",
            RuleOutcome::OtherRoom => "is for other rooms",
            RuleOutcome::OtherAgent => "is for other agents",
            RuleOutcome::OtherArguments => "is for other arguments",
            RuleOutcome::NotReached => "matches too, but comes later",
        };
        let rate = rule.rate.map(|rate| format!(", {rate}")).unwrap_or_default();
        format!("  Rule {} ({action}{rate}) {outcome}.", rule.name(*number))
    }));
    if rules.iter().all(|(.., outcome)| *outcome != RuleOutcome::Applies) {
        lines.push("  No rule matches, so the tool's default decides.".into());
    }
    lines
}

fn verdict(Explanation { approvals, .. }: &Explanation<'_>) -> String {
    let who = |Deciders { people, groups, quorum, room, .. }: &Deciders| {
        let place = room.as_ref().map(|room| format!(", in {room}")).unwrap_or_default();
        let all = people
            .iter()
            .map(ToString::to_string)
            .chain(groups.iter().map(ToString::to_string))
            .join(", ");
        if people.len() == 1 && groups.is_empty() {
            all + &place
        } else {
            format!("{quorum} of {all}{place}")
        }
    };
    match approvals {
        Err(why) => format!("Denied. {why}"),
        Ok(all) if all.is_empty() => "Allowed.".into(),
        Ok(all) if !all.iter().all(Deciders::are_enough) => {
            "Denied. Too few people besides the one who asks may approve it.".into()
        }
        Ok(all) => {
            format!("Needs the approval of {}.", all.iter().map(who).dedup().join(", and then of "))
        }
    }
}
