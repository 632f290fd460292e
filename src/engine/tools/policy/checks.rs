//! Rejects, at start-up, `[[policy]]` rules with an unknown group, an unusable approvals room or
//! too few approvers.

use anyhow::{anyhow, ensure};
use teamhand_protocol::{PersonId, Place, Platform};

use super::{Policy, Rule};
use crate::{domain::Groups, engine::access::AccessConfig, text::counted};

impl Policy {
    /// Builds and checks the policy. `reach` is the access rules and the configured platforms,
    /// which decide who could approve.
    pub fn new(
        rules: Vec<Rule>,
        groups: Groups,
        reach: (&AccessConfig, &[Platform]),
    ) -> anyhow::Result<Self> {
        let policy = Self { rules, groups };
        for (number, rule) in (1..).zip(&policy.rules) {
            policy.check(rule, reach).map_err(|cause| {
                anyhow!("[[policy]] rule {number}, for `{}`, {cause}", rule.tool.glob)
            })?;
        }
        Ok(policy)
    }

    fn check(&self, rule: &Rule, reach: (&AccessConfig, &[Platform])) -> anyhow::Result<()> {
        let (access, platforms) = reach;
        self.groups.check(rule.askers.iter().chain(&rule.approvers)).map_err(anyhow::Error::msg)?;
        let is_served =
            |platform: Platform| platform == Platform::Terminal || platforms.contains(&platform);

        if let Some(room) = &rule.approvals_room {
            let platform = Place::top_level_of(room).map(|place| place.platform);
            ensure!(
                platform.is_some_and(|it| it != Platform::Terminal && is_served(it)),
                "sends its cards to {room}, whose platform is not configured. Name another room."
            );
            ensure!(
                !access.denies_room(room),
                "sends its cards to {room}, where [access] would refuse every click. Allow that room."
            );
        }
        let approvers = self.groups.expand(&rule.approvers);
        // How many members a directory's group has is known only at the click.
        if rule.approvers.is_empty()
            || approvers.groups.iter().any(|group| is_served(group.platform))
        {
            return Ok(());
        }

        let can_click =
            |person: &PersonId| is_served(person.platform) && !access.denies_person(person);
        let (able, unable): (Vec<_>, Vec<_>) = approvers.people.into_iter().partition(can_click);
        let askers = self.groups.expand(&rule.askers);
        let is_always_approver = !askers.is_empty()
            && askers.groups.is_empty()
            && askers.people.iter().all(|caller| able.contains(caller));
        let loses_own_vote = is_always_approver && !rule.self_approval;
        let (quorum, count) = (rule.quorum, able.len() - usize::from(loses_own_vote));
        let obstacle = |who: &PersonId| match is_served(who.platform) {
            true => format!(" [access] shuts {who} out."),
            false => format!(" There is no [{}] section for {who}.", who.platform),
        };
        let mut why: String = unable.iter().map(obstacle).collect();
        if loses_own_vote {
            why += " Whoever asks is an approver, and their own click does not count.";
        }
        ensure!(
            count >= quorum,
            "needs {}, but only {count} can give one.{why} Name more approvers, or lower the quorum.",
            counted(quorum, "approval")
        );
        Ok(())
    }
}
