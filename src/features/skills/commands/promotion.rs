//! Promotion: a person offers a version of a skill, and an admin copies it to the team's skills,
//! declines it, or later retracts it. Each step is stored, audited and sent to the admins by DM.
//! The author is told of the decision.

use rust_i18n::t;
use teamhand_protocol::{Button, Card, Content, Destination, Platform, Row, Span};

use super::{
    CommandResult, SkillCommandRunner, add_full_text,
    parse::{OfferDecision, button},
};
use crate::{
    features::skills::{
        package::SkillPackage,
        storage::{self, OfferId, SkillVersion},
    },
    store::{Outgoing, inbox, outbox},
    text::Locale,
};

impl SkillCommandRunner<'_, '_> {
    pub(super) async fn offer(&mut self, version: &SkillVersion) -> anyhow::Result<String> {
        let (name, admins) = (&version.name, self.admins());
        if self.admins.is_empty() {
            return Ok(t!("skills.no_admins").into());
        }
        if admins.is_empty() {
            return Ok(t!("skills.admins_on_terminal").into());
        }
        if self.library.skills.current().await.get(name).is_some() {
            return Ok(t!("skills.name_taken", name = name).into());
        }
        let Some(package) = version.package(self.tx).await? else {
            return Ok(t!("skills.no_such").into());
        };
        let Some(offer) = version.offer(self.tx).await? else {
            return Ok(t!("skills.offered_already").into());
        };
        self.audit("skill_offered", name, Some(version.number)).await?;

        Locale::unscoped(self.send_offer(&offer, name, &package)).await?;
        Ok(t!("skills.done.offer", name = name, version = version.number).into())
    }

    async fn send_offer(
        &mut self,
        offer: &OfferId,
        name: &str,
        package: &SkillPackage,
    ) -> anyhow::Result<()> {
        let buttons = ["promote", "decline"].map(|verb| button(verb, offer, offer.as_str()));
        let mut card = self.offer_card(&t!("skills.offers"), name, buttons.into());
        card.rows.extend(self.is_promoted(name).await?.then(|| Row::text(t!("skills.replaces"))));
        card.rows.push(Row::text(t!("skills.read_first")));
        let file = add_full_text(&mut card, name, package);
        for (admin, file) in self.admins().iter().zip(file.iter().cycle()) {
            self.send(&Outgoing::document(admin.clone(), file.clone())).await?;
        }
        self.show_admins(offer, card).await
    }

    pub(super) async fn decide_offer(
        &mut self,
        decision: OfferDecision,
        offer: &OfferId,
    ) -> CommandResult {
        inbox::session(self.tx, &self.by.id, self.place).await?;
        let Some(version) = storage::close_offer(self.tx, offer).await? else {
            return Ok(Some(t!("skills.offer_closed").into()));
        };
        let name = &version.name;
        let act = match decision {
            OfferDecision::Decline => "skill_declined",
            // The operator has added one of that name since, and it would outrank this one.
            OfferDecision::Promote if self.library.skills.current().await.get(name).is_some() => {
                return Ok(Some(t!("skills.name_taken", name = name).into()));
            }
            OfferDecision::Promote => {
                version.promote(self.tx, offer).await?;
                "skill_promoted"
            }
        };
        self.audit(act, name, Some(version.number)).await?;
        Locale::unscoped(self.announce_decision(decision, act, offer, &version)).await?;
        Ok(None)
    }

    async fn announce_decision(
        &mut self,
        decision: OfferDecision,
        act: &str,
        offer: &OfferId,
        version: &SkillVersion,
    ) -> anyhow::Result<()> {
        let (name, is_promoted) = (&version.name, matches!(decision, OfferDecision::Promote));
        let buttons = Vec::from_iter(is_promoted.then(|| button("retract", offer, name)));
        let card = self.offer_card(&t!(format!("skills.by_admin.{act}")), name, buttons);
        self.show_admins(offer, card).await?;
        if version.owner.platform != Platform::Terminal {
            let news = t!(format!("skills.to_author.{act}"), name = name, version = version.number);
            let to = Destination::Person(version.owner.clone());
            let news = Outgoing::new(to, Content::Notice(news.into()));
            outbox::post(self.tx, &version.owner, self.place, &news).await?;
        }
        Ok(())
    }

    /// Withdraws a promoted skill. `wanted` is a name that was typed, or the offer on a button.
    pub(super) async fn retract(&mut self, wanted: &str) -> anyhow::Result<String> {
        let mut promoted = storage::promoted_skills(self.tx).await?.into_iter();
        let found = promoted.find(|(name, offer)| name == wanted || offer.as_str() == wanted);
        let Some((name, offer)) = found else { return Ok(t!("skills.not_promoted").into()) };
        self.audit("skill_retracted", &name, None).await?;
        storage::retract_skill(self.tx, &offer).await?;
        let announcing = async {
            let card = self.offer_card(&t!("skills.by_admin.skill_retracted"), &name, Vec::new());
            self.show_admins(&offer, card).await
        };
        Locale::unscoped(announcing).await?;
        Ok(t!("skills.done.retract", name = name).into())
    }

    /// Returns the admins' DMs, less terminals, which another process cannot reach.
    fn admins(&self) -> Vec<Destination> {
        let reachable = self.admins.iter().filter(|it| it.platform != Platform::Terminal);
        reachable.cloned().map(Destination::Person).collect()
    }

    async fn show_admins(&mut self, offer: &OfferId, card: Card) -> anyhow::Result<()> {
        for admin in self.admins() {
            let copy = Outgoing::new(admin, Content::Card(card.clone()));
            self.send(&copy.in_slot(format!("skill-offer/{offer}"))).await?;
        }
        Ok(())
    }

    /// Starts the admins' card, which says what the person did with the skill.
    fn offer_card(&self, action: &str, name: &str, buttons: Vec<Button>) -> Card {
        let by = Span::Person(self.by.clone());
        let rows = vec![Row::Text(vec![by, Span::Text(action.into()), Span::Code(name.into())])];
        Card { title: t!("skills.offer_title").into(), rows, buttons }
    }
}
