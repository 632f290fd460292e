//! Promotion: a person offers a version of a skill, and an admin copies it to the team's skills,
//! declines it, or later retracts it. Each step is stored, audited and sent to the admins by DM.
//! The author is told of the decision.

use rust_i18n::t;
use teamhand_protocol::{Button, Card, Content, Destination, Platform, Row, Span};

use super::{
    SkillCommandRunner,
    parse::{OfferDecision, button},
    with_full_text,
};
use crate::{
    features::skills::storage::{self, OfferId, SkillVersion},
    store::{Outgoing, inbox, outbox},
};

impl SkillCommandRunner<'_, '_> {
    pub(super) async fn offer(&mut self, version: &SkillVersion) -> anyhow::Result<String> {
        let (name, admins) = (&version.name, self.admins());
        if self.library.admins.is_empty() {
            return Ok(t!("skills.no_admins").into());
        }
        if admins.is_empty() {
            return Ok(t!("skills.admins_on_terminal").into());
        }
        if self.library.skills.current().await.get(name).is_some() {
            return Ok(t!("skills.name_taken", name = name).into());
        }
        let Some(package) = storage::skill_package(self.tx, version).await? else {
            return Ok(t!("skills.no_such").into());
        };
        let Some(offer) = storage::offer_skill(self.tx, version).await? else {
            return Ok(t!("skills.offered_already").into());
        };
        self.audit("skill_offered", version).await?;

        let mut rows = vec![self.headline(&t!("skills.offers"), name)];
        let replaces =
            storage::promoted_skills(self.tx).await?.iter().any(|(other, _)| other == name);
        rows.extend(replaces.then(|| Row::text(t!("skills.replaces"))));
        rows.push(Row::text(t!("skills.read_first")));
        let buttons = ["promote", "decline"].map(|verb| button(verb, &offer, offer.as_str()));
        let (file, card) = with_full_text(offer_card(rows, buttons.into()), name, &package);
        for (admin, file) in admins.iter().zip(file.iter().cycle()) {
            self.send(&Outgoing::document(admin.clone(), file.clone())).await?;
        }
        self.show_admins(&offer, card).await?;
        Ok(t!("skills.done.offer", name = name, version = version.number).into())
    }

    pub(super) async fn decide_offer(
        &mut self,
        decision: OfferDecision,
        offer: &OfferId,
    ) -> anyhow::Result<Option<String>> {
        inbox::session(self.tx, &self.by.id, self.place).await?;
        let Some(version) = storage::close_offer(self.tx, offer).await? else {
            return Ok(Some(t!("skills.offer_closed").into()));
        };
        let name = &version.name;
        let (act, buttons) = match decision {
            OfferDecision::Decline => ("skill_declined", Vec::new()),
            // The operator has added one of that name since, and it would outrank this one.
            OfferDecision::Promote if self.library.skills.current().await.get(name).is_some() => {
                return Ok(Some(t!("skills.name_taken", name = name).into()));
            }
            OfferDecision::Promote => {
                storage::promote_skill(self.tx, &version, offer).await?;
                ("skill_promoted", vec![button("retract", offer, name)])
            }
        };
        self.audit(act, &version).await?;
        let headline = self.headline(&t!(format!("skills.by_admin.{act}")), name);
        self.show_admins(offer, offer_card(vec![headline], buttons)).await?;
        if version.owner.platform != Platform::Terminal {
            let news = t!(format!("skills.to_author.{act}"), name = name, version = version.number);
            let to = Destination::Person(version.owner.clone());
            let news = Outgoing::new(to, Content::Notice(news.into()));
            outbox::post(self.tx, &version.owner, self.place, &news).await?;
        }
        Ok(None)
    }

    /// Withdraws a promoted skill. `wanted` is a name that was typed, or the offer on a button.
    pub(super) async fn retract(&mut self, wanted: &str) -> anyhow::Result<String> {
        let mut promoted = storage::promoted_skills(self.tx).await?.into_iter();
        let found = promoted.find(|(name, offer)| name == wanted || offer.as_str() == wanted);
        let Some((name, offer)) = found else { return Ok(t!("skills.not_promoted").into()) };
        storage::audit_skill(self.tx, (&self.by.id, self.place), "skill_retracted", (&name, None))
            .await?;
        storage::retract_skill(self.tx, &offer).await?;
        let headline = self.headline(&t!("skills.by_admin.skill_retracted"), &name);
        self.show_admins(&offer, offer_card(vec![headline], Vec::new())).await?;
        Ok(t!("skills.done.retract", name = name).into())
    }

    /// Returns the admins' DMs, less terminals, which another process cannot reach.
    fn admins(&self) -> Vec<Destination> {
        let reachable = self.library.admins.iter().filter(|it| it.platform != Platform::Terminal);
        reachable.cloned().map(Destination::Person).collect()
    }

    async fn show_admins(&mut self, offer: &OfferId, card: Card) -> anyhow::Result<()> {
        for admin in self.admins() {
            let copy = Outgoing::new(admin, Content::Card(card.clone()));
            self.send(&copy.in_slot(format!("skill-offer/{offer}"))).await?;
        }
        Ok(())
    }

    fn headline(&self, verb: &str, name: &str) -> Row {
        Row::Text(vec![
            Span::Person(self.by.clone()),
            Span::Text(verb.into()),
            Span::Code(name.into()),
        ])
    }
}

fn offer_card(rows: Vec<Row>, buttons: Vec<Button>) -> Card {
    Card { title: t!("skills.offer_title").into(), rows, buttons }
}
