//! Puts names into the mentions of an outgoing message, so that its readers see no bare id, and no
//! name of the model's for a person whom the directory knows. It asks the platforms' directories.

use std::collections::HashMap;

use teamhand_protocol::{
    Card, Content, Delivery, Destination, Mention, Mentioned, Place, RoomId, RoomKind, Row, Span,
    markdown,
};

use crate::engine::rooms::{Names, Platforms};

/// The names that were found for some mentions.
struct Labels(HashMap<Mentioned, String>);

impl Labels {
    async fn look_up(names: &Names<'_>, mentions: Vec<Mention>) -> Self {
        let needs_name =
            |it: &Mention| it.name.is_none() || matches!(it.target, Mentioned::Person(_));
        let mut list: String =
            mentions.into_iter().filter(needs_name).map(|it| it.to_string()).collect();
        names.fill_in(&mut [&mut list]).await;
        Self(Mention::find_all(&list).filter_map(|(_, it)| Some((it.target, it.name?))).collect())
    }

    fn apply(&self, mention: Mention) -> Mention {
        Mention { name: self.0.get(&mention.target).cloned().or(mention.name), ..mention }
    }
}

/// Names the mentions outside code.
pub async fn label_markdown(names: &Names<'_>, text: &mut String) {
    let mentions = Vec::from_iter(markdown::mentions(text).into_iter().map(|(_, it)| it));
    if !mentions.is_empty() {
        let labels = Labels::look_up(names, mentions).await;
        *text = markdown::replace_mentions(text, |mention| labels.apply(mention).to_string());
    }
}

/// The delivery's content as it is to be shown. None if it has no mention.
pub async fn labelled(platforms: Platforms<'_>, delivery: &Delivery) -> Option<Content> {
    if !has_mention(&delivery.content) {
        return None;
    }
    let (place, reader) = match &delivery.to {
        Destination::Place(place) => (place.clone(), &delivery.owner),
        Destination::Ephemeral(place, reader) => (place.clone(), reader),
        // Only the platform and the kind of a DM matter here, and its channel is not known yet.
        Destination::Person(reader) => {
            let place = Place::top_level_of(&RoomId::new(reader.to_string()))?;
            (Place { kind: RoomKind::Direct, ..place }, reader)
        }
    };
    let (names, mut content) =
        (Names::new(platforms, &place).read_by(reader), delivery.content.clone());
    match &mut content {
        Content::Answer(text)
        | Content::Notice(text)
        | Content::Failure(text)
        | Content::Draft(text) => label_markdown(&names, text).await,
        Content::Card(card) => label_card(&names, card).await,
        Content::File(_) | Content::Nothing => {}
    }
    Some(content)
}

fn has_mention(content: &Content) -> bool {
    let has_one = |text: &str| Mention::find_all(text).next().is_some();
    match content {
        Content::Answer(text)
        | Content::Notice(text)
        | Content::Failure(text)
        | Content::Draft(text) => has_one(text),
        Content::Card(card) => prose_of(&mut card.clone()).iter().any(|text| has_one(text)),
        Content::File(_) | Content::Nothing => false,
    }
}

/// A card's text is literal, so its mentions become plain names.
async fn label_card(names: &Names<'_>, card: &mut Card) {
    let texts = prose_of(card);
    let mentions =
        Vec::from_iter(texts.iter().flat_map(|text| Mention::find_all(text)).map(|(_, it)| it));
    let labels = Labels::look_up(names, mentions).await;
    for text in texts {
        *text = Mention::replace_all(text, |mention| labels.apply(mention).plain());
    }
}

/// A card's texts, without its code: that shows exactly what is being approved.
fn prose_of(Card { title, rows, buttons }: &mut Card) -> Vec<&mut String> {
    let mut texts = vec![title];
    for row in rows {
        let Row::Text(spans) = row else { continue };
        texts.extend(spans.iter_mut().filter_map(|span| match span {
            Span::Text(text) => Some(text),
            Span::Strong(_) | Span::Code(_) | Span::Person(_) => None,
        }));
    }
    texts.extend(buttons.iter_mut().map(|button| &mut button.label));
    texts
}
