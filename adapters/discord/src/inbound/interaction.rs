//! Passes clicks, submitted forms and slash commands to the core to be stored, and responds to each
//! within Discord's three seconds. It caches the member, the channel and the token for follow-ups.

use std::{pin::pin, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use serenity::all::{
    ApplicationId, ChannelId, CommandData, ComponentInteractionData, CreateAllowedMentions,
    CreateInteractionResponse, CreateInteractionResponseMessage, GuildChannel, GuildId,
    InteractionContext, InteractionId, InteractionResponseFlags, Member, User, UserId,
};
use teamhand_protocol::{Click, Field, Form, Incoming, NotStored, Submission, markdown::Dialect};
use tokio::time::timeout;
use tracing::warn;

use super::Context;
use crate::{
    Discord,
    api::{code, not_stored},
    ids,
    models::{Component, Lenient, flatten},
};

/// How long the response waits for the core. The rest of the three seconds is for the network.
const CORE_TIMEOUT: Duration = Duration::from_millis(1_800);
const MAX_ECHO_CHARACTERS: usize = 300;

/// An interaction, made of serenity's models for its parts. serenity's `Interaction` would refuse
/// a click over a field of the card, and lacks a submitted form's context and labelled values.
#[derive(Deserialize)]
pub struct Interaction {
    id: InteractionId,
    application_id: ApplicationId,
    token: String,
    context: Option<InteractionContext>,
    guild_id: Option<GuildId>,
    channel_id: ChannelId,
    channel: Option<Lenient<GuildChannel>>,
    /// Who acted, in a server.
    member: Option<Member>,
    /// Who acted, in a DM.
    user: Option<User>,
    data: Action,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Action {
    Command(CommandData),
    Click(ComponentInteractionData),
    Submit { custom_id: String, components: Vec<Component> },
}

/// The command's name and argument, as in `plan tidy up`.
fn command_line(command: &CommandData) -> String {
    let argument = command.options.first().and_then(|option| option.value.as_str());
    format!("{} {}", command.name, argument.unwrap_or_default()).trim_end().to_owned()
}

/// The values in the order of the form's fields. An input's `custom_id` is its field's index.
fn form_values(labels: &[Component]) -> Vec<String> {
    let inputs = flatten(labels);
    let value = |index: usize| {
        let id = Some(index.to_string());
        let input = inputs.iter().find(|input| input.custom_id == id)?;
        input.value.clone().or_else(|| Some(input.values.as_ref()?.join("\n")))
    };
    (0..labels.len()).map(|index| value(index).unwrap_or_default()).collect()
}

/// Stores an interaction and responds to it. If the core is slow, the response goes first.
pub async fn handle(context: &Context, interaction: Interaction) -> Result<(), NotStored> {
    let Interaction { id, application_id, token, guild_id, channel_id, member, .. } = &interaction;
    let Discord { api, directory, followups, .. } = &*context.discord;
    // A group DM has no server either, and must not pass for the person's own DM.
    let is_served = directory.serves(*guild_id)
        && interaction.context != Some(InteractionContext::PrivateChannel);
    let user = member.as_ref().map(|member| &member.user).or(interaction.user.as_ref());
    let Some(user) = user.filter(|_| is_served) else { return Ok(()) };
    member.iter().for_each(|member| directory.remember_member(member));
    if let Some((guild, channel)) = guild_id.zip(interaction.channel.as_ref()) {
        directory.remember_channel(guild, &channel.model);
    }

    let answered = followups.register(user.id, *channel_id, *application_id, token);
    let mut storing = pin!(context.retrier.store(|| store(context, &interaction, user.id)));
    let in_time = timeout(CORE_TIMEOUT, &mut storing).await.ok();
    let response = match &in_time {
        Some(Ok(Some(form))) => Some(modal(form)),
        Some(Ok(None)) | None => Some(json!(acknowledgement(&interaction.data))),
        // Without a response, Discord tells the person that the interaction failed.
        Some(Err(_)) => None,
    };
    let responding = async {
        // Dropping `answered` unset sends the notices that wait for it by DM.
        let (answered, Some(response)) = (answered, response) else { return };
        match api.respond(*id, token, &response).await {
            // After a hand-over, an interaction can arrive a second time.
            Err(error) if !error.has_code(&[code::ALREADY_ANSWERED]) => {
                warn!("Cannot answer an interaction on Discord: {error}");
            }
            _ => _ = answered.send_replace(true),
        }
    };
    let finishing = async {
        match in_time {
            Some(outcome) => outcome.map(|_| None),
            None => storing.await,
        }
    };
    if tokio::join!(responding, finishing).1?.is_some() {
        warn!("A form came too late to be opened; it takes another click");
    }
    Ok(())
}

/// Passes an interaction to the core, and returns the form that a click opens, if any.
async fn store(context: &Context, it: &Interaction, by: UserId) -> Result<Option<Form>, NotStored> {
    let Context { discord, gateway, .. } = context;
    let location = discord.directory.location(it.guild_id, it.channel_id).await;
    let place = location.map_err(not_stored)?.place();
    let (id, clicker) = (ids::message(it.id), ids::person(by));
    match &it.data {
        Action::Click(data) => {
            gateway.click(Click { id, place, clicker, value: data.custom_id.clone() }).await
        }
        Action::Submit { custom_id, components } => {
            let click = Click { id, place, clicker, value: custom_id.clone() };
            let values = form_values(components);
            gateway.submit(Submission { click, values }).await.map(|()| None)
        }
        Action::Command(data) => {
            let command = Incoming::command(id, place, clicker, format!("!{}", command_line(data)));
            gateway.message(command).await.map(|()| None)
        }
    }
}

/// The response that opens no form. A command needs a visible one, so it is echoed to its author.
fn acknowledgement(action: &Action) -> CreateInteractionResponse {
    let Action::Command(data) = action else { return CreateInteractionResponse::Acknowledge };
    let line = command_line(data);
    let echo = CreateInteractionResponseMessage::new()
        .content(Dialect::Discord.literal(&format!("/{line:.MAX_ECHO_CHARACTERS$}")))
        .allowed_mentions(CreateAllowedMentions::new())
        .flags(InteractionResponseFlags::EPHEMERAL | InteractionResponseFlags::SUPPRESS_EMBEDS);
    CreateInteractionResponse::Message(echo)
}

/// The response that opens a form. serenity has no builder for the labels that a select needs.
fn modal(form: &Form) -> Value {
    const MODAL: u8 = 9;
    const LABEL: u8 = 18;
    let labelled = form.fields.iter().enumerate().map(|(index, field)| {
        json!({"type": LABEL, "label": field.label, "component": input(index, field)})
    });
    let components: Vec<_> = labelled.collect();
    json!({"type": MODAL, "data": {"custom_id": form.id, "title": form.title, "components": components}})
}

fn input(index: usize, field: &Field) -> Value {
    const SELECT: u8 = 3;
    const TEXT: u8 = 4;
    const PARAGRAPH: u8 = 2;
    let (id, required) = (index.to_string(), field.required);
    if field.options.is_empty() {
        let mut input =
            json!({"type": TEXT, "custom_id": id, "style": PARAGRAPH, "required": required});
        if !field.value.is_empty() {
            input["value"] = field.value.as_str().into();
        }
        return input;
    }
    let option = |it: &String| json!({"label": it, "value": it, "default": *it == field.value});
    let options: Vec<_> = field.options.iter().map(option).collect();
    json!({
        "type": SELECT, "custom_id": id, "options": options,
        "required": required, "min_values": u8::from(required), "max_values": if field.is_multiple { field.options.len() } else { 1 },
    })
}
