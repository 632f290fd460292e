//! Counts votes on a stored approval request, and closes, expires or withdraws it. The same
//! transaction writes the audit log, notifies the session and queues updates of the chat cards.

use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Form, Person, PersonId, Place};

use super::{
    Approval, Closed, Question,
    edit::{self, Edit, Edited},
    storage,
};
use crate::{
    domain::{ApprovalId, Choice, Decision, Input, Memberships, Session},
    engine::subagents,
    store::{AuditKind, Outgoing, Tx, audience, audit, outbox},
};

/// What somebody did about an approval.
#[derive(Debug, PartialEq, Eq)]
pub enum Vote {
    /// A button, by its choice's [name](Choice::name).
    Button(String),
    /// A button, by its position on the card, from 1.
    Numbered(usize),
    Reject {
        reason: String,
    },
    Withdraw,
    Form(Vec<String>),
    Edit(Edit),
}

/// A vote, with who cast it and where.
pub struct Ballot<'b> {
    pub vote: Vote,
    pub by: &'b Person,
    pub place: &'b Place,
    /// It is a click, on a platform that can answer one with a form.
    pub opens_forms: bool,
    /// The voter's directory groups of this moment, if the request names any.
    pub memberships: Memberships,
}

/// Counts a vote, or returns the form that it asks for. If it does not count, says why.
pub async fn decide(
    tx: &mut Tx<'_>,
    id: &ApprovalId,
    ballot: Ballot<'_>,
) -> anyhow::Result<Result<Option<Form>, String>> {
    let Some((session, mut approval)) = storage::lock_approval(tx, id).await? else {
        return Ok(Err(t!("click.unknown").into()));
    };
    // After downtime a click can come before the timer does.
    if approval.is_overdue() {
        expire(tx, &session, &mut approval).await?;
    }
    let accounts = audience::accounts(tx.on(), &ballot.by.id).await?;
    let choice = match approval.admit(&ballot, &accounts) {
        Ok(choice) => choice,
        Err(why) => return Ok(Err(why)),
    };
    let words = match (&approval.question, choice, &ballot.vote) {
        (Question::Approve { call, .. }, Choice::Edit, vote) => {
            let step = if let Vote::Edit(step) = vote { step } else { &Edit::Begin };
            match edit::step(id, call, step, ballot.opens_forms)? {
                Ok(Edited::Arguments(arguments)) => vec![arguments.to_string()],
                Ok(Edited::Form(form)) => return Ok(Ok(Some(form))),
                Ok(Edited::Prompt(question, awaited)) => {
                    let asking = edit::ask(tx, &session, approval, &ballot, question, awaited);
                    return Ok(asking.await?.map(|()| None));
                }
                Err(why) => return Ok(Err(why)),
            }
        }
        (Question::Inquiry { inquiry, .. }, _, Vote::Form(values)) if inquiry.accepts(values) => {
            values.clone()
        }
        (_, _, Vote::Form(_)) => return Ok(Err(t!("click.bad_form").into())),
        (Question::Inquiry { inquiry, .. }, Choice::Fill, _) if ballot.opens_forms => {
            return Ok(Ok(Some(inquiry.form(id))));
        }
        (_, Choice::Fill, _) => return Ok(Err(t!("click.needs_button").into())),
        (Question::Inquiry { inquiry, field }, Choice::Pick(option), _) => {
            inquiry.options_for(*field).get(option).cloned().into_iter().collect()
        }
        (_, Choice::LeaveBlank, _) => vec![String::new()],
        (_, _, Vote::Reject { reason }) if !reason.is_empty() => vec![reason.clone()],
        _ => Vec::new(),
    };
    approval.count(choice, words, ballot.by);
    save(tx, &session, &approval, Some((AuditKind::Chose(choice), &ballot.by.id))).await?;
    if !approval.is_visible_to(&ballot.by.id, ballot.place) {
        let to = Destination::Ephemeral(ballot.place.clone(), ballot.by.id.clone());
        let receipt = Outgoing::new(to, Content::Notice(t!("click.received", id = id).into()));
        outbox::post(tx, &ballot.by.id, ballot.place, &receipt).await?;
    }
    Ok(Ok(None))
}

pub(super) async fn expire(
    tx: &mut Tx<'_>,
    session: &Session,
    approval: &mut Approval,
) -> anyhow::Result<()> {
    approval.close(Choice::Expired, Vec::new(), Vec::new());
    save(tx, session, approval, Some((AuditKind::Chose(Choice::Expired), &session.owner))).await
}

/// Closes every request for this person to sign in to this server, in whichever room it waits.
pub async fn end_sign_in(
    tx: &mut Tx<'_>,
    person: &PersonId,
    server: &str,
    succeeded: bool,
) -> anyhow::Result<()> {
    for id in storage::open_approvals_of(tx, person).await? {
        if let Some((session, mut approval)) = storage::lock_approval(tx, &id).await?
            && matches!(&approval.question, Question::SignIn { server: of } if of == server)
            && approval.closed.is_none()
        {
            let choice = if succeeded { Choice::SignedIn } else { Choice::Cancel };
            approval.count(choice, Vec::new(), &approval.asker.requester.clone());
            save(tx, &session, &approval, None).await?;
        }
    }
    Ok(())
}

/// Closes an approval that is no longer wanted. That cancels an approved call which has not yet
/// run, so its card must stop showing it as approved.
pub async fn withdraw(tx: &mut Tx<'_>, id: &ApprovalId) -> anyhow::Result<()> {
    use Choice::{Expired, Reject, Skip, WasDone, Withdraw};
    let Some((session, mut approval)) = storage::lock_approval(tx, id).await? else {
        return Ok(());
    };
    if let Some(Closed::Decided(decision)) = &approval.closed
        && matches!(decision.choice, Reject | Skip | WasDone | Withdraw | Expired)
    {
        return Ok(());
    }
    approval.closed = Some(Closed::Withdrawn);
    save(tx, &session, &approval, Some((AuditKind::Chose(Withdraw), &session.owner))).await
}

async fn save(
    tx: &mut Tx<'_>,
    session: &Session,
    approval: &Approval,
    act: Option<(AuditKind, &PersonId)>,
) -> anyhow::Result<()> {
    if let Some(entry) = act.and_then(|(act, actor)| approval.audit(act, actor)) {
        audit::audit(tx, session, &entry).await?;
    }
    storage::update_approval(tx, approval).await?;
    for card in approval.cards() {
        outbox::post(tx, &session.owner, &session.place, &card).await?;
    }
    if let Some(Closed::Decided(decision)) = &approval.closed {
        let key = format!("decision/{}", approval.id);
        subagents::deliver_once(tx, session, &key, &Input::Decided(decision.clone())).await?;
    }
    Ok(())
}

impl Approval {
    /// Checks that the clicker may cast this vote. `accounts` are their linked accounts. They give
    /// no right to decide, and have one vote between them.
    fn admit(
        &self,
        Ballot { vote, by: clicker, memberships, .. }: &Ballot<'_>,
        accounts: &[PersonId],
    ) -> Result<Choice, String> {
        let matches_vote = |(number, choice): &(usize, Choice)| match vote {
            Vote::Button(name) => choice.name() == *name,
            Vote::Numbered(wanted) => number == wanted,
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

    fn count(&mut self, choice: Choice, words: Vec<String>, clicker: &Person) {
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

    fn close(&mut self, choice: Choice, by: Vec<Person>, words: Vec<String>) {
        self.closed =
            Some(Closed::Decided(Decision { approval: self.id.clone(), choice, by, words }));
    }
}
