//! The cards of the skills that are on offer to the team or promoted, for an admin's page.

use rust_i18n::t;
use teamhand_protocol::{Card, Person, Row, Span};

use super::{SkillLibrary, parse::button};
use crate::{domain::Member, engine::commands::ActionRequest, features::skills::storage};

impl SkillLibrary {
    /// Returns a card for each open offer, with all its text, and then one for each promoted skill.
    /// Somebody who is no admin gets none.
    pub async fn team_skill_cards(&self, request: &ActionRequest<'_>) -> anyhow::Result<Vec<Card>> {
        if !request.is_admin {
            return Ok(Vec::new());
        }
        let promoted = storage::promoted_skills(&mut request.store.begin().await?).await?;
        let mut cards = Vec::new();
        for (offer, version, package) in storage::open_offers(request.store).await? {
            let (id, skill) = (version.owner, version.name);
            let name = request.directories.name_of(&Member::Person(id.clone())).await;
            let replaces = promoted.iter().any(|(other, _)| *other == skill);
            let (author, offers) = (Span::Person(Person { id, name }), t!("skills.offers"));
            let mut rows =
                vec![Row::Text(vec![author, Span::Text(offers.into()), Span::Code(skill)])];
            rows.extend(replaces.then(|| Row::text(t!("skills.replaces"))));
            rows.extend([Row::text(t!("skills.read_first")), Row::Code(package.full_text())]);
            let buttons = ["promote", "decline"].map(|verb| button(verb, &offer, offer.as_str()));
            cards.push(Card {
                title: t!("skills.offer_title").into(),
                rows,
                buttons: buttons.into(),
            });
        }
        cards.extend(promoted.into_iter().map(|(name, offer)| Card {
            buttons: vec![button("retract", &offer, &name)],
            rows: vec![Row::text(t!("console.skills.promoted"))],
            title: name,
        }));
        Ok(cards)
    }
}
