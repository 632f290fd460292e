//! Counts votes on a stored request, and closes, expires or withdraws its approvals. The same
//! transaction writes the audit log, notifies the session and queues updates of the chat cards.

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Form, PersonId};

use super::{
    AWAITS_NUMBERS, Approval, Ballot, Closed, Edit, Question, Request, Selection, Vote, card_of,
    choose,
    edit::{self, Edited},
    messages::redraw,
    storage,
};
use crate::{
    domain::{ApprovalId, Choice, Decision, Input, Session},
    engine::subagents,
    store::{AuditKind, Outgoing, Tx, audience, audit, outbox},
};

/// The form that a vote asks for, if any, or why the vote does not count.
type Outcome = Result<Option<Form>, String>;

/// Counts a vote on a request, or on the one approval of a batch that `id` names.
pub async fn decide(
    tx: &mut Tx<'_>,
    id: &ApprovalId,
    vote: Vote,
    ballot: &Ballot<'_>,
) -> anyhow::Result<Outcome> {
    let Some((session, mut request)) = storage::lock_request(tx, id).await? else {
        return Ok(Err(t!("click.unknown").into()));
    };
    // After downtime a click can come before the timer does.
    expire_if_overdue(tx, &session, &mut request).await?;
    let accounts = audience::accounts(tx.on(), &ballot.by.id).await?;
    let mut counter = VoteCounter { tx, session: &session, ballot, accounts };
    let votes = match request.approvals.iter().position(|it| it.id == *id) {
        Some(at) => vec![(at, vote)],
        None if *id != request.id => return Ok(Err(t!("click.unknown").into())),
        None => match batch_vote(&request, vote) {
            Ok(Vote::Choose(selection)) => return counter.choose(&mut request, selection).await,
            Ok(Vote::Reject { reason }) if let Ok(selection) = reason.parse::<Selection>() => {
                match selection.positions_in(&request) {
                    Ok(positions) => positions
                        .into_iter()
                        .map(|at| (at, Vote::Reject { reason: String::new() }))
                        .collect(),
                    Err(why) => return Ok(Err(why)),
                }
            }
            Ok(vote) => open_positions(&request).into_iter().map(|at| (at, vote.clone())).collect(),
            Err(why) => return Ok(Err(why)),
        },
    };
    counter.count(&mut request, votes).await
}

/// What a vote means for a whole batch. Words that are no numbers never approve all of it.
fn batch_vote(request: &Request, vote: Vote) -> Result<Vote, String> {
    match vote {
        Vote::Numbered(text) if text.is_empty() => Ok(Vote::Choose(None)),
        Vote::Approve(text) | Vote::Numbered(text) if !text.is_empty() => {
            let selection = text.parse().map_err(|()| t!("choose.not_numbers", id = request.id))?;
            Ok(Vote::Choose(Some(selection)))
        }
        Vote::Button(name) if !request.choices().iter().any(|it| it.name() == name) => {
            Err(t!("click.unknown").into())
        }
        Vote::Edit(_) => Err(t!("edit.one_of_batch", id = request.id).into()),
        vote => Ok(vote),
    }
}

/// If all are closed, it gives the first, whose refusal says so.
fn open_positions(request: &Request) -> Vec<usize> {
    let open = Vec::from_iter(request.approvals.iter().positions(Approval::is_open));
    if open.is_empty() { vec![0] } else { open }
}

/// Counts one person's votes, in the transaction that has locked the request's session.
struct VoteCounter<'c, 's> {
    tx: &'c mut Tx<'s>,
    session: &'c Session,
    ballot: &'c Ballot<'c>,
    /// The voter's linked accounts.
    accounts: Vec<PersonId>,
}

/// What comes of an admitted choice.
enum Counted {
    /// It counts, with these words for its decision.
    With(Vec<String>),
    /// It takes another step, or is refused.
    Not(Outcome),
}

impl VoteCounter<'_, '_> {
    /// Counts each vote on the approval at its position. If none counts, says why the first does not.
    async fn count(
        &mut self,
        request: &mut Request,
        votes: Vec<(usize, Vote)>,
    ) -> anyhow::Result<Outcome> {
        let Ballot { by, place, .. } = *self.ballot;
        let (mut refusal, mut counted) = (None, Vec::new());
        for (at, vote) in votes {
            let choice = match request.approvals[at].admit(&vote, self.ballot, &self.accounts) {
                Ok(choice) => choice,
                Err(why) => {
                    refusal.get_or_insert(why);
                    continue;
                }
            };
            let approval = &mut request.approvals[at];
            match self.words_for(approval, choice, vote).await? {
                Counted::With(words) => approval.count(choice, words, by),
                Counted::Not(outcome) => return Ok(outcome),
            }
            store(self.tx, self.session, approval, &[(choice, &by.id)]).await?;
            counted.push(at);
        }
        let Some(&first) = counted.first() else { return Ok(Err(refusal.unwrap_or_default())) };
        redraw(self.tx, self.session, request).await?;
        settle_covered(self.tx, self.session, &request.approvals[first]).await?;
        if !request.first().is_visible_to(&by.id, place) {
            let to = Destination::Ephemeral(place.clone(), by.id.clone());
            let receipt = Outgoing::new(to, Content::Notice(t!("click.received").into()));
            outbox::post(self.tx, &by.id, place, &receipt).await?;
        }
        Ok(Ok(None))
    }

    async fn words_for(
        &mut self,
        approval: &mut Approval,
        choice: Choice,
        vote: Vote,
    ) -> anyhow::Result<Counted> {
        let (id, opens_forms) = (&approval.id, self.ballot.opens_forms);
        let refuse = |key| Counted::Not(Err(t!(key).into()));
        Ok(match (&approval.question, choice, vote) {
            (Question::Approve { call, .. }, Choice::Edit, vote) => {
                let step = if let Vote::Edit(step) = vote { step } else { Edit::Begin };
                match edit::step(id, call, &step, opens_forms)? {
                    Ok(Edited::Arguments(arguments)) => Counted::With(vec![arguments.to_string()]),
                    Ok(Edited::Form(form)) => Counted::Not(Ok(Some(form))),
                    Ok(Edited::Prompt(question, awaited)) => {
                        Counted::Not(self.prompt(approval, question, awaited).await?)
                    }
                    Err(why) => Counted::Not(Err(why)),
                }
            }
            (Question::Inquiry { inquiry, .. }, _, Vote::Form(values))
                if inquiry.accepts(&values) =>
            {
                Counted::With(values)
            }
            (_, _, Vote::Form(_)) => refuse("click.bad_form"),
            (Question::Inquiry { inquiry, .. }, Choice::Fill, _) if opens_forms => {
                Counted::Not(Ok(Some(inquiry.form(id))))
            }
            (_, Choice::Fill, _) => refuse("click.needs_button"),
            (Question::Inquiry { inquiry, field }, Choice::Pick(option), _) => Counted::With(
                inquiry.options_for(*field).get(option).cloned().into_iter().collect(),
            ),
            (_, Choice::LeaveBlank, _) => Counted::With(vec![String::new()]),
            (_, _, Vote::Reject { reason }) if !reason.is_empty() => Counted::With(vec![reason]),
            _ => Counted::With(Vec::new()),
        })
    }

    /// Approves the selected calls and rejects the others, or asks which.
    async fn choose(
        &mut self,
        request: &mut Request,
        selection: Option<Selection>,
    ) -> anyhow::Result<Outcome> {
        let (open, approve) = (open_positions(request), Vote::Approve(String::new()));
        // Somebody who may approve none must not reject the rest by trying.
        let admitted = Vec::from_iter(
            open.iter()
                .map(|at| request.approvals[*at].admit(&approve, self.ballot, &self.accounts)),
        );
        if let (false, Some(Err(why))) =
            (admitted.iter().any(Result::is_ok), admitted.into_iter().next())
        {
            return Ok(Err(why));
        }

        match selection {
            None if self.ballot.opens_forms => Ok(Ok(Some(choose::form(request)))),
            None => {
                let question = choose::prompt(request, &request.approvals[open[0]]);
                self.prompt(&mut request.approvals[open[0]], question, Some(AWAITS_NUMBERS)).await
            }
            Some(selection) => {
                let chosen = match selection.positions_in(request) {
                    Ok(chosen) => chosen,
                    Err(why) => return Ok(Err(why)),
                };
                let reject = Vote::Reject { reason: String::new() };
                let vote = |at: usize| if chosen.contains(&at) { &approve } else { &reject };
                self.count(request, open.into_iter().map(|at| (at, vote(at).clone())).collect())
                    .await
            }
        }
    }

    async fn prompt(
        &mut self,
        approval: &mut Approval,
        question: Content,
        awaited: Option<usize>,
    ) -> anyhow::Result<Outcome> {
        let asked =
            edit::ask(self.tx, self.session, approval, self.ballot, question, awaited).await?;
        Ok(asked.map(|()| None))
    }
}

/// If the approval was allowed for its conversation, approves the open ones that this covers. It is
/// done with the click, so that none of them can be rejected in between and still run.
async fn settle_covered(
    tx: &mut Tx<'_>,
    session: &Session,
    allowed: &Approval,
) -> anyhow::Result<()> {
    let Some(Closed::Decided(Decision { choice: Choice::AllowHere, by, .. })) = &allowed.closed
    else {
        return Ok(());
    };
    let scope = |it: &Approval| it.call().map(|call| (call.tool.clone(), call.rule.clone()));
    let is_covered = |it: &&mut Approval| {
        it.is_open()
            && !it.is_overdue()
            && it.question.choices().contains(&Choice::AllowHere)
            && (scope(it), &it.deciders) == (scope(allowed), &allowed.deciders)
    };
    let acts = Vec::from_iter(by.iter().map(|person| (Choice::AllowHere, &person.id)));
    for mut request in storage::open_requests_in(tx, session).await? {
        let mut is_changed = false;
        for approval in request.approvals.iter_mut().filter(is_covered) {
            approval.close(Choice::Approve, by.clone(), Vec::new());
            store(tx, session, approval, &acts).await?;
            is_changed = true;
        }
        if is_changed {
            redraw(tx, session, &request).await?;
        }
    }
    Ok(())
}

/// Expires all that is open of the request once any of it is overdue. Returns whether it did.
pub(super) async fn expire_if_overdue(
    tx: &mut Tx<'_>,
    session: &Session,
    request: &mut Request,
) -> anyhow::Result<bool> {
    if !request.approvals.iter().any(Approval::is_overdue) {
        return Ok(false);
    }
    for approval in request.approvals.iter_mut().filter(|it| it.is_open()) {
        approval.close(Choice::Expired, Vec::new(), Vec::new());
        store(tx, session, approval, &[(Choice::Expired, &session.owner)]).await?;
    }
    redraw(tx, session, request).await.map(|()| true)
}

/// Closes every request for this person to sign in to this server, in whichever room it waits.
pub async fn end_sign_in(
    tx: &mut Tx<'_>,
    person: &PersonId,
    server: &str,
    succeeded: bool,
) -> anyhow::Result<()> {
    for id in storage::open_approvals_of(tx, person).await? {
        if let Some((session, mut request)) = storage::lock_request(tx, &id).await?
            && let [approval] = &mut request.approvals[..]
            && matches!(&approval.question, Question::SignIn { server: of } if of == server)
            && approval.is_open()
        {
            let choice = if succeeded { Choice::SignedIn } else { Choice::Cancel };
            approval.count(choice, Vec::new(), &approval.asker.requester.clone());
            store(tx, &session, approval, &[]).await?;
            redraw(tx, &session, &request).await?;
        }
    }
    Ok(())
}

/// Closes approvals that are no longer wanted. That cancels an approved call which has not yet run,
/// so its card must stop showing it as approved.
pub async fn withdraw(tx: &mut Tx<'_>, ids: &[ApprovalId]) -> anyhow::Result<()> {
    use Choice::{Expired, Reject, Skip, WasDone, Withdraw};
    let is_wanted = |it: &&mut Approval| {
        let is_declined = matches!(&it.closed, Some(Closed::Decided(decision)) if matches!(decision.choice, Reject | Skip | WasDone | Withdraw | Expired));
        ids.contains(&it.id) && !is_declined
    };
    for card in Vec::from_iter(ids.iter().map(card_of).unique()) {
        let Some((session, mut request)) = storage::lock_request(tx, &card).await? else {
            continue;
        };
        let withdrawn = Vec::from_iter(request.approvals.iter_mut().filter(is_wanted));
        if withdrawn.is_empty() {
            continue;
        }
        for approval in withdrawn {
            approval.closed = Some(Closed::Withdrawn);
            store(tx, &session, approval, &[(Withdraw, &session.owner)]).await?;
        }
        redraw(tx, &session, &request).await?;
    }
    Ok(())
}

/// Saves an approval, audits who chose what, and hands any decision to its session.
async fn store(
    tx: &mut Tx<'_>,
    session: &Session,
    approval: &Approval,
    acts: &[(Choice, &PersonId)],
) -> anyhow::Result<()> {
    for (choice, actor) in acts {
        if let Some(entry) = approval.audit(AuditKind::Chose(*choice), actor) {
            audit::audit(tx, session, &entry).await?;
        }
    }
    storage::update_approval(tx, approval).await?;
    if let Some(Closed::Decided(decision)) = &approval.closed {
        let key = format!("decision/{}", approval.id);
        subagents::deliver_once(tx, session, &key, &Input::Decided(decision.clone())).await?;
    }
    Ok(())
}
