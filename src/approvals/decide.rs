//! Closes an approval, once, in the transaction that also tells its session and rewrites its cards.

use rust_i18n::t;
use teamhand_protocol::{Form, Person, PersonId};

use super::{Approval, ApprovalId, Choice, Closed, Decision, Question};
use crate::{
    session::{Input, Session},
    store::{Act, Tx},
};

/// What somebody did about an approval.
#[derive(Debug, PartialEq, Eq)]
pub enum Vote {
    /// By its [name](Choice::name).
    Button(String),
    /// By its place on the card, from 1.
    Numbered(usize),
    Reject {
        reason: String,
    },
    Form(Vec<String>),
}

/// Counts a vote, or gives the form that it asks for. If it does not count, says why.
pub async fn decide(
    tx: &mut Tx<'_>,
    id: &ApprovalId,
    vote: Vote,
    clicker: &Person,
) -> anyhow::Result<Result<Option<Form>, String>> {
    let Some((session, mut approval)) = tx.lock_approval(id).await? else {
        return Ok(Err(t!("click.unknown").into()));
    };
    let choice = match approval.admit(&vote, clicker) {
        Ok(choice) => choice,
        Err(why) => return Ok(Err(why)),
    };
    let words = match (&approval.question, choice, vote) {
        (Question::Inquiry { inquiry, .. }, _, Vote::Form(values)) if inquiry.accepts(&values) => {
            values
        }
        (_, _, Vote::Form(_)) => return Ok(Err(t!("click.bad_form").into())),
        (Question::Inquiry { inquiry, .. }, Choice::Fill, Vote::Button(_)) => {
            return Ok(Ok(Some(inquiry.form(id))));
        }
        (_, Choice::Fill, _) => return Ok(Err(t!("click.needs_button").into())),
        (Question::Inquiry { inquiry, field }, Choice::Pick(option), _) => {
            inquiry.options_for(*field).get(option).cloned().into_iter().collect()
        }
        (_, Choice::LeaveBlank, _) => vec![String::new()],
        (_, _, Vote::Reject { reason }) if !reason.is_empty() => vec![reason],
        _ => Vec::new(),
    };
    approval.count(choice, words, clicker);
    if let Some(entry) = approval.audit(Act::Chose(choice), &clicker.id) {
        tx.audit(&session, &entry).await?;
    }
    save(tx, &session, &approval).await?;
    if let Some(Closed::Decided(decision)) = approval.closed {
        tx.enqueue_once(&session, &format!("decision/{id}"), &Input::Decided(decision)).await?;
    }
    Ok(Ok(None))
}

/// Closes every request for this person to sign in to this server, in whichever room it waits.
pub async fn end_sign_in(
    tx: &mut Tx<'_>,
    person: &PersonId,
    server: &str,
    succeeded: bool,
) -> anyhow::Result<()> {
    for id in tx.open_approvals_of(person).await? {
        let Some((session, mut approval)) = tx.lock_approval(&id).await? else { continue };
        let is_it = matches!(&approval.question, Question::SignIn { server: of } if of == server);
        if !is_it || approval.closed.is_some() {
            continue;
        }
        let choice = if succeeded { Choice::SignedIn } else { Choice::Cancel };
        approval.count(choice, Vec::new(), &approval.requester.clone());
        save(tx, &session, &approval).await?;
        if let Some(Closed::Decided(decision)) = approval.closed {
            tx.enqueue_once(&session, &format!("decision/{id}"), &Input::Decided(decision)).await?;
        }
    }
    Ok(())
}

/// Closes an approval that is no longer wanted. A yes that its session has not yet acted on will
/// now come to nothing, and the card must not go on saying otherwise.
pub async fn withdraw(tx: &mut Tx<'_>, id: &ApprovalId) -> anyhow::Result<()> {
    let is_a_no = |approval: &Approval| {
        matches!(
            &approval.closed,
            Some(Closed::Decided(Decision {
                choice: Choice::Reject | Choice::Skip | Choice::WasDone,
                ..
            }))
        )
    };
    let open = tx.lock_approval(id).await?.filter(|(_, approval)| !is_a_no(approval));
    let Some((session, mut approval)) = open else { return Ok(()) };
    approval.closed = Some(Closed::Withdrawn);
    if let Some(entry) = approval.audit(Act::Withdrew, &session.owner) {
        tx.audit(&session, &entry).await?;
    }
    save(tx, &session, &approval).await
}

async fn save(tx: &mut Tx<'_>, session: &Session, approval: &Approval) -> anyhow::Result<()> {
    tx.update_approval(approval).await?;
    for card in approval.cards() {
        tx.post(&session.owner, &session.place, &card).await?;
    }
    Ok(())
}

impl Approval {
    fn admit(&self, vote: &Vote, clicker: &Person) -> Result<Choice, String> {
        let is_meant = |(number, choice): &(usize, Choice)| match vote {
            Vote::Button(name) => choice.name() == *name,
            Vote::Numbered(wanted) => number == wanted,
            Vote::Reject { .. } => *choice == Choice::Reject,
            Vote::Form(_) => *choice == Choice::Fill,
        };
        let (_, choice) =
            (1..).zip(self.question.choices()).find(is_meant).ok_or_else(|| t!("click.unknown"))?;
        let is_requester = clicker.id == self.requester.id;
        // Whoever asked may always take the request back.
        let may_decide =
            self.deciders.people.contains(&clicker.id) || is_requester && choice == Choice::Reject;
        let why_not = match choice {
            _ if self.closed.is_some() => t!("click.closed"),
            _ if !may_decide && is_requester => t!("click.own"),
            _ if !may_decide => t!("click.not_yours"),
            Choice::Approve if self.votes.iter().any(|voter| voter.id == clicker.id) => {
                t!("click.counted")
            }
            _ => return Ok(choice),
        };
        Err(why_not.into())
    }

    fn count(&mut self, choice: Choice, words: Vec<String>, clicker: &Person) {
        let mut by = vec![clicker.clone()];
        if choice == Choice::Approve {
            self.votes.append(&mut by);
            if self.votes.len() < self.deciders.quorum {
                return;
            }
            by.clone_from(&self.votes);
        }
        self.closed =
            Some(Closed::Decided(Decision { approval: self.id.clone(), choice, by, words }));
    }
}
