//! A vote on an approval: whether its voter may cast it, and what it decides. Nothing here is stored.

use rust_i18n::t;
use teamhand_protocol::{Person, PersonId, Place};

use super::{Approval, Closed, Edit, Selection};
use crate::domain::{Choice, Decision, Memberships};

/// What somebody did about a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Vote {
    /// A button, by its choice's [name](Choice::name).
    Button(String),
    /// `!approve`, with what follows the code. For a batch, that is a [`Selection`].
    Approve(String),
    /// `!choose`, with what follows the code: a button's position from 1, or for a batch a selection.
    Numbered(String),
    /// Approves some calls of a batch and rejects the others, or without a selection asks which.
    Choose(Option<Selection>),
    Reject {
        reason: String,
    },
    Withdraw,
    Form(Vec<String>),
    Edit(Edit),
}

/// Who acts on a request, and where.
pub struct Ballot<'b> {
    pub by: &'b Person,
    pub place: &'b Place,
    /// It is a click, on a platform that can answer one with a form.
    pub opens_forms: bool,
    /// The voter's directory groups of this moment, if the request names any.
    pub memberships: Memberships,
}

impl Approval {
    /// Checks that the clicker may cast this vote. `accounts` are their linked accounts. They give
    /// no right to decide, and have one vote between them.
    pub(super) fn admit(
        &self,
        vote: &Vote,
        Ballot { by: clicker, memberships, .. }: &Ballot<'_>,
        accounts: &[PersonId],
    ) -> Result<Choice, String> {
        let matches_vote = |(number, choice): &(usize, Choice)| match vote {
            Vote::Button(name) => choice.name() == *name,
            Vote::Approve(_) => *choice == Choice::Approve,
            Vote::Numbered(wanted) => wanted.parse() == Ok(*number),
            Vote::Choose(_) => false,
            Vote::Reject { .. } | Vote::Withdraw => *choice == Choice::Reject,
            Vote::Form(_) => *choice == Choice::Fill,
            Vote::Edit(_) => *choice == Choice::Edit,
        };
        let mut numbered = (1..).zip(self.question.choices());
        let (_, choice) = numbered.find(matches_vote).ok_or_else(|| t!("click.unknown"))?;
        let is_requester = clicker.id == self.asker.requester.id;
        let is_own = accounts.contains(&self.asker.requester.id);
        let decides = self.deciders.includes(&clicker.id, memberships)
            && *vote != Vote::Withdraw
            && (self.deciders.counts_requester || !is_requester);
        let why_not = match (choice, &self.closed) {
            (_, Some(Closed::Decided(Decision { choice: Choice::Expired, .. }))) => {
                t!("click.expired")
            }
            (_, Some(_)) => t!("click.closed"),
            _ if choice.approves() && accounts.iter().any(|it| self.has_vote_of(it)) => {
                t!("click.counted")
            }
            _ if choice.approves() && is_own && !self.deciders.counts_requester => t!("click.own"),
            _ if decides => return Ok(choice),
            (Choice::Edit, _) if is_requester => return Ok(choice),
            (Choice::Reject, _) if is_requester => return Ok(Choice::Withdraw),
            _ if is_requester => t!("click.own"),
            _ if *vote == Vote::Withdraw => t!("click.not_your_request"),
            _ if !memberships.contains_key(&clicker.id)
                && self.deciders.groups.iter().any(|it| it.platform == clicker.id.platform) =>
            {
                t!("click.groups_unknown")
            }
            _ => t!("click.not_yours"),
        };
        Err(why_not.into())
    }

    pub(super) fn count(&mut self, choice: Choice, words: Vec<String>, clicker: &Person) {
        if !choice.approves() {
            return self.close(choice, vec![clicker.clone()], words);
        }
        self.votes.push((clicker.clone(), choice));
        if self.votes.len() >= self.deciders.quorum {
            let (by, choices): (_, Vec<_>) = self.votes.iter().cloned().unzip();
            // The allowance lasts for the conversation only if every voter chose that.
            let once = choices.contains(&Choice::Approve);
            self.close(if once { Choice::Approve } else { Choice::AllowHere }, by, words);
        }
    }

    pub(super) fn close(&mut self, choice: Choice, by: Vec<Person>, words: Vec<String>) {
        self.closed =
            Some(Closed::Decided(Decision { approval: self.id.clone(), choice, by, words }));
    }
}
