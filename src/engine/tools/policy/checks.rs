//! Rejects, at start-up, `[[policy]]` rules with an unknown group, an unusable approvals room or
//! too few approvers.

use anyhow::{anyhow, bail};
use teamhand_protocol::{PersonId, Place, Platform};

use super::{
    Policy,
    rule::{Rule, RulePerson},
};
use crate::engine::access::AccessConfig;

impl Policy {
    pub(super) fn check(
        &self,
        access: &AccessConfig,
        platforms: &[Platform],
    ) -> anyhow::Result<()> {
        (1..).zip(&self.rules).try_for_each(|(number, rule)| {
            self.check_rule(rule, access, platforms).map_err(|cause| {
                anyhow!("[[policy]] rule {number}, for `{}`, {cause}", rule.tool.glob())
            })
        })
    }

    fn check_rule(
        &self,
        rule: &Rule,
        access: &AccessConfig,
        platforms: &[Platform],
    ) -> anyhow::Result<()> {
        let mut groups = rule.askers.iter().chain(&rule.approvers).filter_map(RulePerson::group);
        if let Some(group) = groups.find(|group| !self.groups.contains_key(*group)) {
            bail!("names the group `{group}`, which is not under [groups]. Add it there.");
        }
        let is_served =
            |platform: Platform| platform == Platform::Terminal || platforms.contains(&platform);

        if let Some(room) = &rule.approvals_room {
            let platform = Place::top_level_of(room).map(|place| place.platform);
            if !platform.is_some_and(|it| it != Platform::Terminal && is_served(it)) {
                bail!(
                    "sends its cards to {room}, whose platform is not configured. Name another room."
                );
            }
            if access.denies_room(room) {
                bail!(
                    "sends its cards to {room}, where [access] would refuse every click. Allow that room."
                );
            }
        }
        if rule.approvers.is_empty() {
            return Ok(());
        }

        let can_click =
            |person: &PersonId| is_served(person.platform) && !access.denies_person(person);
        let (able, unable): (Vec<_>, Vec<_>) =
            self.people(&rule.approvers).into_iter().partition(can_click);
        let askers = self.people(&rule.askers);
        let is_always_approver =
            !askers.is_empty() && askers.iter().all(|caller| able.contains(caller));
        let loses_own_vote = is_always_approver && !rule.self_approval;
        let (quorum, count) = (rule.quorum, able.len() - usize::from(loses_own_vote));
        let mut why: String = unable
            .iter()
            .map(|it| match is_served(it.platform) {
                true => format!(" [access] shuts {it} out."),
                false => format!(" There is no [{}] section for {it}.", it.platform),
            })
            .collect();
        why.extend(
            loses_own_vote
                .then_some(" Whoever asks is an approver, and their own click does not count."),
        );
        if count < quorum {
            let needed = crate::text::counted(quorum, "approval");
            bail!(
                "needs {needed}, but only {count} can give one.{why} Name more approvers, or lower the quorum."
            );
        }
        Ok(())
    }
}
