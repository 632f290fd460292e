//! Looks up a tool call's approvers on their chat platforms, and asks them to approve the call or
//! to say whether an interrupted one took effect. Requests and audit entries go to the journal.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use teamhand_llm::ToolCall;
use teamhand_protocol::{Membership, PersonId, Place, RoomKind};
use tokio::time::timeout;

use super::results;
use crate::{
    domain::{ApprovalId, Event, OpenCall, Session},
    engine::{
        agent::Agent,
        approvals::{Approver, AskReason, Deciders, Question},
        session::{ActiveSession, OnShutdown},
    },
    store::{Audience, AuditKind, audience, backup},
};

const DIRECTORY_TIMEOUT: Duration = Duration::from_secs(5);

/// The approvers that this worker has looked up.
#[derive(Default)]
pub struct Approvers(Vec<Approver>);

impl Approvers {
    /// Looks up the names of the open calls' approvers, and which approval cards they can see. None
    /// if it was interrupted.
    pub async fn look_up(
        &mut self,
        session: &mut ActiveSession<'_>,
        agent: &Agent,
    ) -> anyhow::Result<Option<()>> {
        let Session { owner, place, .. } = session.journal.session();
        let unasked = session.state().calls.iter().filter(|open| !open.is_parked());
        let deciders: Vec<_> =
            unasked.flat_map(|open| session.gate.approvers(&open.call)).collect();
        let is_new = |person: &&PersonId| *person != owner && self.find(person).is_none();
        let people: BTreeSet<_> =
            deciders.iter().flat_map(|it| &it.people).filter(is_new).collect();
        if people.is_empty() {
            return Ok(Some(()));
        }
        let mut places: Vec<_> = deciders.iter().flat_map(|it| it.places(place)).collect();
        places.dedup();
        let look_up = |id| timeout(DIRECTORY_TIMEOUT, look_up_one(agent, id, &places));
        let found =
            session.wait(join_all(people.into_iter().map(look_up)), OnShutdown::Drop).await?;
        Ok(found.map(|found| self.0.extend(found.into_iter().flatten().flatten())))
    }

    fn find(&self, person: &PersonId) -> Option<&Approver> {
        self.0.iter().find(|it| it.person.id == *person)
    }

    /// Drops the deciders whose click would be refused: bots, and people without access.
    fn without_barred(&self, mut deciders: Deciders) -> Deciders {
        deciders.people.retain(|person| !self.find(person).is_some_and(|it| it.is_barred));
        deciders
    }

    /// How many votes the deciders have. Linked accounts have one between them.
    fn votes_among(&self, deciders: &Deciders, requester: &Audience) -> usize {
        let may_vote = |person: &&PersonId| {
            deciders.counts_requester || !requester.accounts().contains(person)
        };
        let human = |person: &PersonId| {
            self.find(person).and_then(|it| it.accounts.iter().min()).unwrap_or(person).clone()
        };
        deciders.people.iter().filter(may_vote).map(human).collect::<BTreeSet<_>>().len()
    }

    /// Asks what became of a call. The requester or any one approver may say.
    fn ask_anyone(
        &self,
        session: &mut ActiveSession<'_>,
        call: &ToolCall,
        question: Question,
    ) -> ApprovalId {
        let mut anyone = Deciders::only(&session.journal.session().owner);
        for Deciders { mut people, room, .. } in session.gate.approvers(call) {
            people.retain(|person| !anyone.people.contains(person));
            anyone.people.extend(people);
            anyone.room = anyone.room.or(room);
        }
        session.journal.ask(question, self.without_barred(anyone), &self.0)
    }

    pub fn ask_approval(
        &self,
        session: &mut ActiveSession<'_>,
        call: &ToolCall,
        deciders: Deciders,
        ask_reason: AskReason,
        server_changed: bool,
    ) {
        let deciders = self.without_barred(deciders);
        if self.votes_among(&deciders, &session.audience) < deciders.quorum {
            return results::deny_unapprovable(session, call);
        }
        let ActiveSession { journal, gate, .. } = session;
        let state = journal.state();
        // A `late` call still waits, although the conversation has gone on without its result.
        let earlier = state.calls.iter().filter(|open| open.late && open.call.name == call.name);
        let question = Question::Approve {
            call: gate.approval_details(call, state),
            ask_reason,
            other_request: earlier.filter_map(OpenCall::waits_for).next_back().cloned(),
            repeats: state.is_uncertain(call),
            server_changed,
        };
        let approval = journal.ask(question, deciders, &self.0);
        journal.record(Event::Asked { call: call.id.clone(), approval, outcome_unknown: false });
    }

    /// Asks whether a call that was interrupted, by a crash or a timeout for example, took effect.
    pub fn ask_outcome(&self, session: &mut ActiveSession<'_>, call: &ToolCall) {
        results::audit(session, AuditKind::OutcomeUnknown, call);
        let question = Question::Outcome { call: session.gate.shown(call) };
        let approval = self.ask_anyone(session, call, question);
        let asked = Event::Asked { call: call.id.clone(), approval, outcome_unknown: true };
        session.journal.record(asked);
    }

    /// Asks a person before an allowed call runs, if its request predates the restore of a backup.
    /// The store no longer knows what was done since that backup. Returns whether it asked.
    pub async fn ask_after_restore(
        &self,
        session: &mut ActiveSession<'_>,
        OpenCall { call, restore_confirmed, .. }: &OpenCall,
    ) -> anyhow::Result<bool> {
        let is_at_risk = !restore_confirmed && session.gate.reaches_outside(call);
        let store = session.journal.store();
        let restored_at = store.restored_at.filter(|_| is_at_risk);
        let Some((at, run)) = restored_at.zip(session.journal.run_id()) else { return Ok(false) };
        session.journal.flush_if_changed().await?;
        if !backup::predates_restore(store, &run).await? {
            return Ok(false);
        }
        let question = Question::Restored { call: session.gate.shown(call), at };
        let approval = self.ask_anyone(session, call, question);
        session.journal.record(Event::AskedAfterRestore { call: call.id.clone(), approval });
        Ok(true)
    }
}

/// Looks up one approver, and which of the cards' `places` they can read.
async fn look_up_one(agent: &Agent, id: &PersonId, places: &[Place]) -> Option<Approver> {
    let adapter = agent.adapters.iter().find(|it| it.route() == id.platform.route())?;
    let profile = adapter.profile(id).await.ok()?;
    let is_shared_place =
        |place: &&Place| place.platform == id.platform && place.kind != RoomKind::Direct;
    let mut reads = Vec::new();
    for place in places.iter().filter(is_shared_place) {
        reads.extend(adapter.can_read(&id.user, place).await.then(|| place.clone()));
    }
    let is_barred =
        profile.membership == Membership::Bot || agent.access.admit_person(&profile).is_err();
    let accounts = audience::accounts(agent.store().on(), id).await.ok()?;
    Some(Approver { accounts, person: profile.person, is_barred, reads })
}
