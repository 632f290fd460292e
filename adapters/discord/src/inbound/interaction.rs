//! Passes clicks, submitted forms and slash commands to the core, and responds to each within the
//! three seconds that Discord allows.

use std::{pin::pin, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};
use serenity::all::{
    self as discord, ApplicationId, ChannelId, CommandData, CreateAllowedMentions,
    CreateInteractionResponse, CreateInteractionResponseMessage, GuildId, InteractionContext,
    InteractionId, InteractionResponseFlags, Member, PartialChannel, UserId,
};
use teamhand_kit::ApiError;
use teamhand_protocol::{
    Addressing, Click, Field, Form, Incoming, NotStored, Submission, markdown::Dialect,
};
use tokio::time::timeout;
use tracing::{error, warn};

use super::Context;
use crate::{
    api::{Api, Priority, code, from_serenity, not_stored},
    ids::{self, Location},
    models::{Component, flatten},
};

/// How long the response waits for the core. The rest of the three seconds is for the network.
const CORE_TIMEOUT: Duration = Duration::from_millis(1_800);
const MAX_ECHO_CHARACTERS: usize = 300;

/// What serenity's three kinds of interaction have in common.
pub struct Interaction {
    id: InteractionId,
    application_id: ApplicationId,
    token: String,
    guild_id: Option<GuildId>,
    channel_id: ChannelId,
    channel: Option<PartialChannel>,
    user: UserId,
    member: Option<Member>,
    /// A group DM has no server either, and must not pass for the person's own DM.
    is_group_dm: bool,
    action: Action,
}

enum Action {
    /// The command's name and argument, as in `plan tidy up`.
    Command(String),
    Click {
        value: String,
    },
    Submit {
        form: String,
        values: Vec<String>,
    },
}

impl<'de> Deserialize<'de> for Interaction {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(json)?;
        // serenity's form submission lacks the context and the values of labelled inputs.
        let is_group_dm = json["context"] == json!(InteractionContext::PrivateChannel);
        let inputs = Vec::deserialize(&json["data"]["components"]).unwrap_or_default();
        macro_rules! common_fields {
            ($it:ident, $member:expr, $action:expr) => {
                Self {
                    action: $action,
                    member: $member,
                    id: $it.id,
                    application_id: $it.application_id,
                    token: $it.token,
                    guild_id: $it.guild_id,
                    channel_id: $it.channel_id,
                    channel: $it.channel,
                    user: $it.user.id,
                    is_group_dm,
                }
            };
        }
        Ok(match serde_json::from_value(json).map_err(D::Error::custom)? {
            discord::Interaction::Command(it) => {
                common_fields!(it, it.member.map(|it| *it), Action::Command(command_line(&it.data)))
            }
            discord::Interaction::Component(it) => {
                common_fields!(it, it.member, Action::Click { value: it.data.custom_id })
            }
            discord::Interaction::Modal(it) => {
                let (form, values) = (it.data.custom_id, form_values(&inputs));
                common_fields!(it, it.member, Action::Submit { form, values })
            }
            _ => return Err(D::Error::custom("a kind of interaction that the bot never offers")),
        })
    }
}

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
        input.value.as_ref().or_else(|| input.values.as_ref()?.first()).cloned()
    };
    (0..labels.len()).map(|index| value(index).unwrap_or_default()).collect()
}

/// Stores an interaction and responds to it. If the core is slow, the response goes first.
pub async fn handle(context: &Context, interaction: Interaction) {
    let Interaction { id, application_id, token, guild_id, channel_id, user, .. } = &interaction;
    let (discord, directory) = (&context.discord, &context.discord.directory);
    if !directory.serves(*guild_id) || interaction.is_group_dm {
        return;
    }
    interaction.member.iter().for_each(|member| directory.remember_member(member));
    if let Some((guild, it)) = guild_id.zip(interaction.channel.as_ref()) {
        directory.remember_location(Location::in_guild(guild, it.id, it.kind, it.parent_id));
    }

    let answered = discord.followups.register(*user, *channel_id, *application_id, token);
    let mut storing = pin!(context.retrier.store(|| store(context, &interaction)));
    let in_time = timeout(CORE_TIMEOUT, &mut storing).await.ok();
    let response = match &in_time {
        Some(Ok(Some(form))) => Some(modal(form)),
        Some(Ok(None)) | None => Some(json!(acknowledgement(&interaction.action))),
        // Without a response, Discord tells the person that the interaction failed.
        Some(Err(_)) => None,
    };
    let responding = async {
        // Dropping `answered` unset sends the notices that wait for it by DM.
        let (answered, Some(response)) = (answered, response) else { return };
        match respond(&discord.api, &interaction, &response).await {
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
    match tokio::join!(responding, finishing).1 {
        Ok(None) => {}
        Ok(Some(_)) => warn!("A form came too late to be opened; it takes another click"),
        Err(error) => error!(%id, "An interaction from Discord was not stored: {error}"),
    }
}

/// Sends the first response, which is outside the bot's rate limits.
async fn respond(api: &Api, to: &Interaction, response: &Value) -> Result<(), ApiError> {
    let call =
        api.http().await?.create_interaction_response(to.id, &to.token, response, Vec::new());
    call.await.map_err(from_serenity)
}

/// Passes an interaction to the core, and returns the form that a click opens, if any.
async fn store(context: &Context, interaction: &Interaction) -> Result<Option<Form>, NotStored> {
    let (gateway, &Interaction { guild_id, channel_id, .. }) = (&context.gateway, interaction);
    let location = context.discord.directory.location(guild_id, channel_id, Priority::Essential);
    let location = location.await.map_err(not_stored)?;
    let (id, place, person) =
        (ids::message(interaction.id), location.place(), ids::person(interaction.user));
    match &interaction.action {
        Action::Click { value } => {
            gateway.click(Click { id, place, clicker: person, value: value.clone() }).await
        }
        Action::Submit { form, values } => {
            let click = Click { id, place, clicker: person, value: form.clone() };
            gateway.submit(Submission { click, values: values.clone() }).await.map(|()| None)
        }
        Action::Command(line) => {
            let command = Incoming {
                id,
                place,
                author: person,
                markdown: format!("!{line}"),
                addressing: Addressing::SlashCommand,
                in_thread: location.thread.is_some(),
                files: Vec::new(),
                quote: None,
            };
            gateway.message(command).await.map(|()| None)
        }
    }
}

/// The response that opens no form. A command needs a visible one, so it is echoed to its author.
fn acknowledgement(action: &Action) -> CreateInteractionResponse {
    let Action::Command(line) = action else { return CreateInteractionResponse::Acknowledge };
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
        "required": required, "min_values": u8::from(required),
    })
}
