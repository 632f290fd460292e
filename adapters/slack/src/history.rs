//! What was said in a thread, as context for a run.

use std::collections::VecDeque;

use futures::future::join_all;
use teamhand_protocol::{History, MessageId, Past, Place, UserId};

use crate::{
    SlackAdapter,
    api::{Fault, Patience},
    identity::Identity,
    inbound::Message,
    listing::Listing,
    timestamp,
};

pub async fn read(
    slack: &SlackAdapter,
    place: &Place,
    after: Option<&MessageId>,
    before: &MessageId,
) -> Result<History, Fault> {
    let Some(thread) = &place.thread else { return Ok(History::default()) };
    let me = slack.identity().await?;
    let [after, before] = [after, Some(before)]
        .map(|id| id.map(MessageId::as_str).filter(|ts| timestamp::time(ts).is_some()));
    let listing = Listing::of(&slack.api, &place.channel, Some(thread.as_str()), Patience::BRIEF);
    let mut listing = listing.between(after, before);

    let (mut root, mut replies) = (None, VecDeque::new());
    while let Some(page) = listing.next().await? {
        for message in page.into_iter().filter(Message::is_said) {
            if message.ts.as_str() == thread.as_str() {
                root = after.is_none().then_some(message);
                continue;
            }
            if replies.len() == History::MOST {
                replies.pop_front();
            }
            replies.push_back(message);
        }
    }
    let root = match &root {
        Some(root) => Some(attributed(slack, me, root).await),
        None => None,
    };
    let replies = join_all(replies.iter().map(|reply| attributed(slack, me, reply))).await;
    Ok(History { root, replies })
}

async fn attributed(slack: &SlackAdapter, me: &Identity, message: &Message) -> Past {
    let author = match (message.bot_name(), message.user.as_ref().or(message.bot_id.as_ref())) {
        (Some(name), _) => name.to_owned(),
        (None, Some(id)) => {
            // Access checks need the directory's budget more, so an id may have to do for a name.
            let user = UserId::new(id);
            let found = slack.directory.profile(&slack.api, me, &user, Patience::SPARE_NOW).await;
            found.map_or_else(|_| id.clone(), |profile| profile.person.name)
        }
        (None, None) => String::new(),
    };
    message.as_past(author, me)
}
