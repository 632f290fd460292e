//! A request: the approvals that share one card. It is a *batch* if there are several, which are the
//! calls of one step that need the same approvers. Each keeps its own votes and its own decision.

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{PersonId, Place};
use teamhand_text::one_line;

use super::{Approval, ApprovalOrigin, Approver, CallDetails, Deciders, Question};
use crate::domain::{ApprovalId, Choice, random_code};

#[derive(Clone, Debug)]
pub struct Request {
    /// The id of its only approval. In a batch each has this, a hyphen and its number.
    pub id: ApprovalId,
    /// In the order of their calls, and never empty.
    pub(super) approvals: Vec<Approval>,
}

/// The id of the request that an approval belongs to.
pub fn card_of(id: &ApprovalId) -> ApprovalId {
    ApprovalId::new(id.as_str().split('-').next().unwrap_or_default())
}

impl Request {
    /// None without a question.
    pub fn new(
        asker: ApprovalOrigin,
        place: &Place,
        questions: Vec<Question>,
        deciders: &Deciders,
        known: &[Approver],
    ) -> Option<Self> {
        let (id, is_batch) = (random_code(10), questions.len() > 1);
        let copies = deciders.destinations(place, &asker.requester.id, known);
        let known =
            known.iter().map(|it| &it.person).filter(|it| deciders.recipients().contains(&it.id));
        let named = Vec::from_iter(known.chain([&asker.requester]).cloned());
        let approvals = (1..).zip(questions).map(|(number, question)| Approval {
            id: ApprovalId::new(if is_batch { format!("{id}-{number}") } else { id.clone() }),
            asker: asker.clone(),
            question,
            deciders: deciders.clone(),
            named: named.clone(),
            copies: copies.clone(),
            edited_in: Vec::new(),
            votes: Vec::new(),
            closed: None,
            time_left: None,
        });
        Self::of(approvals.collect())
    }

    /// Puts together the stored approvals of one card.
    pub(super) fn of(mut approvals: Vec<Approval>) -> Option<Self> {
        approvals.sort_by_cached_key(|it| (it.id.as_str().len(), it.id.to_string()));
        Some(Self { id: card_of(&approvals.first()?.id), approvals })
    }

    pub fn approvals(&self) -> &[Approval] {
        &self.approvals
    }

    /// The approval that stands for all, in what they share: requester, deciders and copies.
    pub(super) fn first(&self) -> &Approval {
        &self.approvals[0]
    }

    pub fn is_batch(&self) -> bool {
        self.approvals.len() > 1
    }

    pub fn is_open(&self) -> bool {
        self.approvals.iter().any(Approval::is_open)
    }

    pub fn awaits(&self, person: &PersonId) -> bool {
        self.approvals.iter().any(|it| it.awaits(person))
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &CallDetails> + Clone {
        self.approvals.iter().filter_map(Approval::call)
    }

    /// The choices that have a button.
    pub(super) fn choices(&self) -> Vec<Choice> {
        let mut choices = self.first().question.choices();
        if self.is_batch() {
            let may_last = self.calls().map(|it| (&it.tool, &it.rule)).all_equal()
                && self
                    .approvals
                    .iter()
                    .all(|it| it.question.choices().contains(&Choice::AllowHere));
            choices.retain(|it| *it != Choice::Edit && (*it != Choice::AllowHere || may_last));
        }
        choices
    }

    /// One line that says what its calls would do. It is empty for a question.
    pub(super) fn summary(&self) -> String {
        if !self.is_batch() {
            return self.calls().map(CallDetails::summary).collect();
        }
        let titles = Vec::from_iter(self.calls().map(CallDetails::title));
        let mut counted = titles.iter().unique().map(|title| {
            match titles.iter().filter(|it| *it == title).count() {
                1 => title.clone(),
                count => t!("approval.times", title = title, count = count).into(),
            }
        });
        one_line(&counted.join(&t!("approval.separator")), 150)
    }

    pub(super) fn slot(&self) -> String {
        format!("approval/{}", self.id)
    }
}
