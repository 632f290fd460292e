//! Renders the chat page and its parts: the list of conversations, the posts of one, and whether the
//! agent is at work in it.

use askama::Template;
use axum::{http::StatusCode, response::IntoResponse};
use teamhand_protocol::{Card, Content};
use teamhand_text::digest;

use super::{
    buttons::CardView,
    sending::{MAX_FILES, picture_type},
};
use crate::{
    app::console::{
        MAX_BODY_BYTES,
        address::Address,
        changes::{Changes, Part},
        conversations::{self, Conversation, ConversationId},
        frame::{Page, Ui},
        markdown,
        posts::{self, Post},
        requests::request_of,
        visitor::Visitor,
    },
    domain::{ButtonValue, Rating, random_code},
    engine::workspace::MAX_FILE_BYTES,
};

#[derive(Template)]
#[template(path = "chat.html")]
struct ChatPage<'c> {
    ui: &'c Ui,
    conversation: &'c ConversationId,
    parts: ChatParts,
    nonce: String,
    /// How many files a message may have, and the most bytes in one and in all.
    limits: (usize, usize, usize),
}

#[derive(Template)]
#[template(path = "conversations.html")]
struct ConversationList<'c> {
    ui: &'c Ui,
    current: &'c ConversationId,
    all: Vec<Conversation>,
}

#[derive(Template)]
#[template(path = "working.html")]
struct WorkingView<'w> {
    ui: &'w Ui,
    back: &'w Address,
    is_busy: bool,
    stop: Option<ButtonValue>,
}

#[derive(Template)]
#[template(path = "post.html")]
struct PostView<'p> {
    ui: &'p Ui,
    post: &'p Post,
    back: &'p Address,
    class: &'static str,
    /// The rendered text or card. Empty for a file.
    html: String,
}

/// The parts of a chat page that are new to it.
pub struct ChatParts {
    pub list: Option<Part>,
    pub posts: Vec<Part>,
    pub working: Option<Part>,
    pub is_busy: bool,
}

impl PostView<'_> {
    fn is(&self, rating: &str) -> bool {
        self.post.rating == Rating::named(rating)
    }
}

impl ConversationList<'_> {
    fn title(&self, conversation: &Conversation) -> String {
        match conversation.title.as_str() {
            _ if conversation.id.is_main() => self.ui.t("chat.main"),
            "" => self.ui.t("chat.untitled"),
            title => title.into(),
        }
    }

    fn is_current(&self, conversation: &Conversation) -> bool {
        conversation.id == *self.current
    }
}

/// Renders a post as HTML. Empty for one that was removed.
fn render(ui: &Ui, post: &Post, back: &Address) -> askama::Result<String> {
    let (class, html) = match &post.content {
        Content::Nothing => return Ok(String::new()),
        Content::Notice(text) if post.is_own => ("own", markdown::linked_text(text)),
        Content::File(_) => (if post.is_own { "own" } else { "answer" }, String::new()),
        Content::Answer(text) => ("answer", markdown::html(text)),
        Content::Draft(text) => ("answer draft", markdown::html(text)),
        Content::Notice(text) => ("notice", markdown::html(text)),
        Content::Failure(text) => ("failure", markdown::html(text)),
        Content::Card(card) => {
            let anchor = &format!("card-{}", digest([&post.key]));
            ("carded", CardView::new(ui, card, back, anchor).render()?)
        }
    };
    PostView { ui, post, back, class, html }.render()
}

/// Replaces each open request's card, which was made for all readers, with the visitor's own.
async fn personalise(visitor: &Visitor, posts: &mut [Post]) -> anyhow::Result<()> {
    let request = |card: &Card| card.buttons.iter().find_map(|it| request_of(&it.value));
    let cards = posts.iter_mut().filter_map(|post| match &mut post.content {
        Content::Card(card) if card.is_request() => Some((request(card)?, card)),
        _ => None,
    });
    let cards = Vec::from_iter(cards);
    let own = if cards.is_empty() { Vec::new() } else { visitor.request_cards().await? };
    for (id, card) in cards {
        if let Some((_, own)) = own.iter().find(|(other, _)| *other == id) {
            card.clone_from(own);
        }
    }
    Ok(())
}

pub async fn parts(
    visitor: &Visitor,
    current: &ConversationId,
    changes: &mut Changes,
) -> anyhow::Result<ChatParts> {
    let (store, person, ui, back) =
        (visitor.store(), &visitor.person.id, &visitor.ui, &current.address());
    let mut versions = posts::versions(store, person, current).await?;
    versions.retain(|(key, version)| changes.is_new(key, &version.to_string()));
    let mut posts = match Vec::from_iter(versions.iter().map(|(key, _)| key))[..] {
        [] => Vec::new(),
        ref keys => posts::read(store, person, keys).await?,
    };
    personalise(visitor, &mut posts).await?;
    let post =
        |post: &Post| Ok(Part { id: format!("post-{}", post.key), html: render(ui, post, back)? });
    let posts = posts.iter().map(post).collect::<askama::Result<_>>()?;

    let mut all = conversations::latest(store, person).await?;
    all.retain(|it| !it.id.is_main());
    let is_listed = current.is_main() || all.iter().any(|it| it.id == *current);
    let first =
        [ConversationId::default()].into_iter().chain((!is_listed).then(|| current.clone()));
    all.splice(..0, first.map(|id| Conversation { id, title: String::new() }));

    let work = posts::work_in(store, person, current).await?;
    let is_busy = work.is_some();
    let stop = work.and_then(|(session, run)| Some(ButtonValue::Stop { session, run: run? }));

    let mut if_new =
        |id: &str, html: String| changes.is_new(id, &html).then(|| Part { id: id.into(), html });
    let list = if_new("conversations", ConversationList { ui, current, all }.render()?);
    let working = if_new("working", WorkingView { ui, back, is_busy, stop }.render()?);
    Ok(ChatParts { list, posts, working, is_busy })
}

/// Shows the conversation that the address names, or else the one with the latest post.
pub async fn page(visitor: Visitor) -> Page {
    let ui = &visitor.ui;
    let conversation = &match ui.address.get("c") {
        Some("new") => return Ok(ConversationId::random().address().redirect().into_response()),
        Some(id) => ConversationId::parse(id)
            .ok_or_else(|| ui.refuse(StatusCode::NOT_FOUND, "not_found"))?,
        None => {
            let all = conversations::latest(visitor.store(), &visitor.person.id).await?;
            all.into_iter().next().map(|it| it.id).unwrap_or_default()
        }
    };
    let mut changes = Changes::default();
    let parts = parts(&visitor, conversation, &mut changes).await?;
    let limits = (MAX_FILES, MAX_FILE_BYTES, MAX_BODY_BYTES);
    let page = ChatPage { ui, conversation, parts, nonce: random_code(20), limits };
    visitor.live_page("chat", page, Address::parse("news").with("c", conversation), changes).await
}
