//! Clicks, forms and slash commands. Discord wants each answered within three seconds.

use std::{pin::pin, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use serenity::{
    all::{
        ApplicationId, ChannelId, CreateAllowedMentions, CreateInteractionResponse,
        CreateInteractionResponseMessage, GuildId, InteractionContext, InteractionId,
        InteractionResponseFlags, InteractionType,
    },
    http::Route,
};
use teamhand_protocol::{
    Addressing, Click, Field, Form, Incoming, NotStored, Submission, markdown::Dialect,
};
use tokio::time::timeout;
use tracing::{error, warn};

use super::Intake;
use crate::{
    api::{Need, code},
    ids,
    models::{Channel, Component, Member, User, lenient, unnest},
};

/// The rest of the three seconds is for the way here and back.
const TIME_TO_ANSWER: Duration = Duration::from_millis(1_800);
const ECHO_CHARACTERS: usize = 300;

#[derive(Deserialize)]
pub struct Interaction {
    id: InteractionId,
    application_id: ApplicationId,
    #[serde(rename = "type")]
    kind: InteractionType,
    token: String,
    context: Option<InteractionContext>,
    guild_id: Option<GuildId>,
    channel_id: ChannelId,
    #[serde(default, deserialize_with = "lenient")]
    channel: Option<Channel>,
    /// In a server.
    member: Option<Member>,
    /// In a direct message.
    user: Option<User>,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    custom_id: String,
    components: Vec<Component>,
    name: String,
    options: Vec<Argument>,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(default, deserialize_with = "lenient")]
    value: String,
}

impl Data {
    fn command(&self) -> String {
        let argument = self.options.first().map_or("", |argument| &argument.value);
        format!("{} {argument}", self.name).trim_end().to_owned()
    }

    fn values(&self) -> Vec<String> {
        let inputs = unnest(&self.components);
        let input = |index: usize| {
            let id = Some(index.to_string());
            let input = inputs.iter().find(|input| input.custom_id == id)?;
            input.value.as_ref().or_else(|| input.values.as_ref()?.first()).cloned()
        };
        (0..self.components.len()).map(|index| input(index).unwrap_or_default()).collect()
    }
}

impl Intake {
    pub(super) async fn interact(&self, interaction: Interaction) {
        let Interaction { id, application_id, token, guild_id, channel_id, .. } = &interaction;
        let member = interaction.member.as_ref();
        let user = member.and_then(|member| member.user.as_ref()).or(interaction.user.as_ref());
        // A group chat has no server either, and must not pass for the person's own DM.
        let is_ours = self.discord.serves(*guild_id)
            && interaction.context != Some(InteractionContext::PrivateChannel);
        let Some(user) = user.filter(|_| is_ours) else { return };
        self.discord.directory.saw(user, member);
        if let Some((guild, channel)) = guild_id.zip(interaction.channel.as_ref()) {
            self.note_channel(guild, channel);
        }

        let answered = self.discord.followups.offer(user.id, *channel_id, *application_id, token);
        let mut passing = pin!(self.retrier.store(|| self.pass_on(&interaction, user)));
        let in_time = timeout(TIME_TO_ANSWER, &mut passing).await.ok();
        let answer = match &in_time {
            Some(Ok(Some(form))) => Some(modal(form)),
            Some(Ok(None)) | None => Some(json!(receipt(&interaction))),
            // Discord tells the person that it failed.
            Some(Err(_)) => None,
        };
        let answering = async {
            if let Some(answer) = answer
                && self.answer(&interaction, answer).await
            {
                answered.send_replace(true);
            }
            drop(answered);
        };
        let finishing = async {
            match in_time {
                Some(outcome) => outcome.map(|_| None),
                None => passing.await,
            }
        };
        match tokio::join!(answering, finishing).1 {
            Ok(None) => {}
            Ok(Some(_)) => warn!("A form came too late to be opened; it takes another click"),
            Err(fault) => error!(%id, "An interaction from Discord was not stored: {fault}"),
        }
    }

    /// Returns whether the interaction now has an answer.
    async fn answer(&self, interaction: &Interaction, answer: Value) -> bool {
        let Interaction { id, token, .. } = interaction;
        let route = Route::InteractionResponse { interaction_id: *id, token };
        match self.discord.api.post(route).json(answer).done().await {
            Ok(()) => true,
            // After a hand-over, an interaction can be heard a second time.
            Err(fault) if fault.is(code::ALREADY_ANSWERED) => true,
            Err(fault) => {
                warn!("Cannot answer an interaction on Discord: {fault}");
                false
            }
        }
    }

    async fn pass_on(
        &self,
        interaction: &Interaction,
        user: &User,
    ) -> Result<Option<Form>, NotStored> {
        let Interaction { guild_id, channel_id, data, .. } = interaction;
        let site = self.discord.site(*guild_id, *channel_id, Need::Essential).await?;
        let click = Click {
            id: ids::message(interaction.id),
            place: site.place(),
            clicker: ids::person(user.id),
            value: data.custom_id.clone(),
        };
        match interaction.kind {
            InteractionType::Component => self.gateway.click(click).await,
            InteractionType::Modal => self
                .gateway
                .submit(Submission { click, values: data.values() })
                .await
                .map(|()| None),
            InteractionType::Command => {
                let command = Incoming {
                    id: click.id,
                    place: click.place,
                    author: click.clicker,
                    markdown: format!("!{}", data.command()),
                    addressing: Addressing::SlashCommand,
                    in_thread: site.thread.is_some(),
                    files: Vec::new(),
                    quote: None,
                };
                self.gateway.message(command).await.map(|()| None)
            }
            _ => Err(NotStored::Rejected("it is of a kind that the bot never offers".into())),
        }
    }
}

/// A command cannot be acknowledged in silence, so it is shown back to the person alone.
fn receipt(interaction: &Interaction) -> CreateInteractionResponse {
    if interaction.kind != InteractionType::Command {
        return CreateInteractionResponse::Acknowledge;
    }
    let command: String = interaction.data.command().chars().take(ECHO_CHARACTERS).collect();
    let echo = CreateInteractionResponseMessage::new()
        .content(Dialect::Discord.literal(&format!("/{command}")))
        .allowed_mentions(CreateAllowedMentions::new())
        .flags(InteractionResponseFlags::EPHEMERAL | InteractionResponseFlags::SUPPRESS_EMBEDS);
    CreateInteractionResponse::Message(echo)
}

/// serenity has no builder for the labels that a form with a select needs.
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
