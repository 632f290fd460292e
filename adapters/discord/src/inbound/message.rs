//! A Discord message as the core sees it.

use serenity::all::{RoleId, UserId};
use teamhand_protocol::{Addressing, Incoming, Past, Quote};

use crate::{
    Discord,
    api::{Fault, Need},
    files::files,
    ids::{self, Site},
    models::{Embed, EmbedText, Message, unnest},
};

const THREAD_NAME_CHARACTERS: usize = 60;

impl Discord {
    /// None for talk in a channel that is not for the bot.
    pub async fn incoming(&self, message: &Message) -> Result<Option<Incoming>, Fault> {
        let me = self.me().await?;
        let own_role = match message.guild_id {
            Some(guild) if !message.mention_roles.is_empty() => self.own_role(guild).await?,
            _ => None,
        };
        let addressing = addressing(message, me, own_role);
        let mut site = self.site(message.guild_id, message.channel_id, Need::Essential).await?;
        let in_thread = site.thread.is_some();
        if !in_thread && addressing != Addressing::Bot {
            return Ok(None);
        }
        if site.guild.is_some() && !in_thread {
            let thread = ids::thread_on(message.id);
            site.thread = Some(thread);
            self.targets.expect_thread(thread, self.thread_name(message));
        }
        self.note_author(message);

        let mut text = message.content.replace("<@!", "<@").replace(&format!("<@{me}>"), "");
        if let Some(role) = own_role {
            text = text.replace(&format!("<@&{role}>"), "");
        }
        let is_forward = !message.message_snapshots.is_empty();
        let quote = match &message.referenced_message {
            // Discord does not say who wrote what is forwarded.
            _ if is_forward => {
                Some(Past { author: "unknown (forwarded)".into(), ..past(message, me) })
            }
            replied_to => replied_to.as_ref().map(|replied_to| past(replied_to, me)),
        };
        Ok(Some(Incoming {
            id: ids::message(message.id),
            place: site.place(),
            author: ids::person(message.author.id),
            markdown: with_names(text.trim(), message),
            addressing,
            in_thread,
            files: if is_forward { Vec::new() } else { files(message) },
            quote: quote.map(Quote::Message),
        }))
    }

    /// What is known of a message without any look-up, if it addresses the bot. It is enough to tell
    /// its author that it was not read.
    pub fn outline(&self, message: &Message) -> Option<Incoming> {
        let me = *self.directory.me.get()?;
        let guess = Site { guild: message.guild_id, ..Site::direct(message.channel_id) };
        let site = self.directory.sites.get(&message.channel_id).unwrap_or(guess);
        self.note_author(message);
        (addressing(message, me, None) == Addressing::Bot).then(|| Incoming {
            id: ids::message(message.id),
            place: site.place(),
            author: ids::person(message.author.id),
            markdown: with_names(message.content.replace(&format!("<@{me}>"), "").trim(), message),
            addressing: Addressing::Bot,
            in_thread: site.thread.is_some(),
            files: Vec::new(),
            quote: None,
        })
    }

    /// Secrets are masked before the words are cut, since a part of one would not be recognised.
    pub fn thread_name(&self, message: &Message) -> String {
        let content = self.scrubber.get().map(|scrub| scrub(&message.content));
        thread_name(&content.unwrap_or_default(), message.author.name())
    }

    fn note_author(&self, message: &Message) {
        match message.webhook_id {
            Some(_) => self.directory.saw_webhook(&message.author),
            None => self.directory.saw(&message.author, message.member.as_ref()),
        }
    }
}

fn addressing(message: &Message, me: UserId, own_role: Option<RoleId>) -> Addressing {
    let replied_to = message.referenced_message.iter().map(|earlier| earlier.author.id);
    let mentioned = message.mentions.iter().map(|user| user.id);
    let people = mentioned.chain(replied_to).filter(|user| *user != message.author.id);
    let people: Vec<_> = people.collect();
    if message.guild_id.is_none()
        || people.contains(&me)
        || own_role.is_some_and(|role| message.mention_roles.contains(&role))
    {
        Addressing::Bot
    } else if people.is_empty() && message.mention_roles.is_empty() && !message.mention_everyone {
        Addressing::Nobody
    } else {
        Addressing::Others
    }
}

pub fn past(message: &Message, me: UserId) -> Past {
    Past {
        id: ids::message(message.id),
        author: message.author.name().to_owned(),
        is_own: message.author.id == me,
        at: ids::written_at(message.id),
        markdown: flatten(message),
        files: files(message),
    }
}

/// The opening words of a message, or else its author.
fn thread_name(content: &str, author: &str) -> String {
    let mut text = String::new();
    for (index, piece) in content.split("<@").enumerate() {
        text += piece.split_once('>').filter(|_| index > 0).map_or(piece, |(_, rest)| rest);
    }
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let name = if words.is_empty() { author } else { &words };
    name.chars().take(THREAD_NAME_CHARACTERS).collect()
}

/// All the text that a reader sees.
fn flatten(message: &Message) -> String {
    let mut lines = vec![message.content.clone()];
    lines.extend(message.embeds.iter().flat_map(embed_lines));
    lines.extend(unnest(&message.components).iter().filter_map(|part| part.content.clone()));
    lines.extend(message.message_snapshots.iter().map(|copy| flatten(&copy.message)));
    lines.retain(|line| !line.is_empty());
    with_names(&lines.join("\n"), message)
}

fn embed_lines(embed: &Embed) -> Vec<String> {
    let line = |text: &EmbedText| {
        text.name.iter().chain(&text.value).cloned().collect::<Vec<_>>().join(": ")
    };
    let body = [&embed.title, &embed.url, &embed.description].into_iter().flatten().cloned();
    let below = embed.fields.iter().flatten().chain(&embed.footer).map(line);
    embed.author.iter().map(line).chain(body).chain(below).collect()
}

fn with_names(text: &str, message: &Message) -> String {
    message.mentions.iter().fold(text.replace("<@!", "<@"), |text, user| {
        text.replace(&format!("<@{}>", user.id), &format!("@{}", user.name()))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn message(fields: Value) -> Message {
        serde_json::from_str(&fields.to_string()).unwrap()
    }

    #[test]
    fn all_that_a_reader_sees_is_flattened() {
        let alert = message(json!({
            "content": "for <@!7>",
            "mentions": [{"id": "7", "username": "omar", "global_name": "Omar"}],
            "embeds": [{
                "author": {"name": "Pager"}, "title": "Disk full", "footer": {"text": "prod"},
                "fields": [{"name": "host", "value": "db-1"}],
            }],
            "components": [{"type": 17, "components": [{"type": 10, "content": "since noon"}]}],
        }));
        assert_eq!(flatten(&alert), "for @Omar\nPager\nDisk full\nhost: db-1\nprod\nsince noon");
    }

    #[test]
    fn a_message_survives_parts_of_an_unknown_shape() {
        let odd = json!({"content": "hi", "embeds": [{"title": 5}], "components": "?", "poll": 1});
        assert_eq!(flatten(&message(odd)), "hi");
    }

    #[test]
    fn a_thread_is_named_after_the_words_or_the_author() {
        let name = |content| thread_name(content, "mei");
        assert_eq!(name("<@1> is 2 > 1?\nTell <@&3> me"), "is 2 > 1? Tell me");
        assert_eq!(name("<@1>"), "mei");
    }
}
