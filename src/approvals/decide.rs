//! Closes an approval, once, in the transaction that also tells its session and rewrites its cards.

use rust_i18n::t;
use teamhand_protocol::Person;

use super::{Approval, ApprovalId, Choice, Closed, Decision};
use crate::{
    session::{Input, Session},
    store::{Act, Tx},
};

/// Counts a click. If it does not count, returns what to tell the clicker.
pub async fn decide(
    tx: &mut Tx<'_>,
    id: &ApprovalId,
    choice: &str,
    clicker: &Person,
) -> anyhow::Result<Result<(), String>> {
    let Some((session, mut approval)) = tx.lock_approval(id).await? else {
        return Ok(Err(t!("click.unknown").into()));
    };
    let choice = match approval.count(choice, clicker) {
        Ok(choice) => choice,
        Err(why) => return Ok(Err(why)),
    };
    if let Some(entry) = approval.audit(Act::Chose(choice), &clicker.id) {
        tx.audit(&session, &entry).await?;
    }
    save(tx, &session, &approval).await?;
    if let Some(Closed::Decided(decision)) = approval.closed {
        tx.enqueue_once(&session, &format!("decision/{id}"), &Input::Decided(decision)).await?;
    }
    Ok(Ok(()))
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
    fn count(&mut self, choice: &str, clicker: &Person) -> Result<Choice, String> {
        let offered = self.question.choices().iter().find(|offered| offered.as_str() == choice);
        let choice = *offered.ok_or_else(|| t!("click.unknown"))?;
        if self.closed.is_some() {
            return Err(t!("click.closed").into());
        }
        let is_requester = clicker.id == self.requester.id;
        // Whoever asked may always take the request back.
        if !(self.deciders.people.contains(&clicker.id) || is_requester && choice == Choice::Reject)
        {
            return Err(if is_requester { t!("click.own") } else { t!("click.not_yours") }.into());
        }
        let by = if choice == Choice::Approve {
            if self.votes.iter().any(|voter| voter.id == clicker.id) {
                return Err(t!("click.counted").into());
            }
            self.votes.push(clicker.clone());
            if self.votes.len() < self.deciders.quorum {
                return Ok(choice);
            }
            self.votes.clone()
        } else {
            vec![clicker.clone()]
        };
        self.closed = Some(Closed::Decided(Decision { approval: self.id.clone(), choice, by }));
        Ok(choice)
    }
}
