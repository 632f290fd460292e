//! Reads a thread or a channel, a page at a time.

use serde::Deserialize;
use serde_json::value::RawValue;
use slack_morphism::prelude::SlackResponseMetadata;
use teamhand_protocol::ChannelId;

use crate::{
    api::{Api, Fault, Method, Patience},
    inbound::Message,
};

const PAGE_SIZE: &str = "200";
/// A thread is listed oldest first, so it has to be read to its end.
const MOST_THREAD_PAGES: usize = 25;
/// A channel is listed newest first.
const MOST_CHANNEL_PAGES: usize = 3;

pub struct Listing<'a> {
    api: &'a Api,
    channel: &'a ChannelId,
    root: Option<&'a str>,
    after: Option<&'a str>,
    before: Option<&'a str>,
    patience: Patience,
    cursor: Option<String>,
    pages_left: usize,
}

impl<'a> Listing<'a> {
    /// Without a root, the messages outside any thread.
    pub fn of(
        api: &'a Api,
        channel: &'a ChannelId,
        root: Option<&'a str>,
        patience: Patience,
    ) -> Self {
        let pages_left = if root.is_some() { MOST_THREAD_PAGES } else { MOST_CHANNEL_PAGES };
        Self { api, channel, root, after: None, before: None, patience, cursor: None, pages_left }
    }

    /// A thread's root is listed whatever the range, and maybe on every page.
    pub fn between(self, after: Option<&'a str>, before: Option<&'a str>) -> Self {
        Self { after, before, ..self }
    }

    /// For a reader that must miss nothing, and keeps little of each page.
    pub fn without_page_limit(self) -> Self {
        Self { pages_left: usize::MAX, ..self }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Message>>, Fault> {
        #[derive(Deserialize)]
        struct Page {
            messages: Vec<Box<RawValue>>,
            response_metadata: Option<SlackResponseMetadata>,
        }
        if self.pages_left == 0 {
            return Ok(None);
        }
        let query = [
            ("channel", Some(self.channel.as_str())),
            ("ts", self.root),
            ("oldest", self.after),
            ("latest", self.before),
            ("cursor", self.cursor.as_deref()),
            ("limit", Some(PAGE_SIZE)),
            ("include_all_metadata", Some("true")),
        ];
        let method = if self.root.is_some() { Method::Replies } else { Method::History };
        let page: Page = self.api.get(method, &query, self.patience).await?;
        self.cursor = next_cursor(page.response_metadata);
        self.pages_left = if self.cursor.is_some() { self.pages_left - 1 } else { 0 };
        // One message that cannot be read must not cost the page.
        Ok(Some(page.messages.iter().filter_map(|it| Message::parse(it.get())).collect()))
    }
}

pub fn next_cursor(metadata: Option<SlackResponseMetadata>) -> Option<String> {
    Some(metadata?.next_cursor?.0).filter(|cursor| !cursor.is_empty())
}
