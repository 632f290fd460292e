//! Looks up a tool call's approvers on their chat platforms, and asks them to approve the call or
//! to say whether an interrupted one took effect. Requests and audit entries go to the journal.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use teamhand_llm::ToolCall;
use teamhand_protocol::{Membership, PersonId, Place, RoomKind};
use tokio::time::timeout;

use super::results;
use crate::{
    domain::{Event, OpenCall, Session},
    engine::{
        agent::Agent,
        approvals::{Approver, AskReason, Deciders, Question},
        session::{ActiveSession, Journal, OnShutdown},
        tools::Gate,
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
        gate: &Gate,
    ) -> anyhow::Result<Option<()>> {
        let Session { owner, place, .. } = session.journal.session();
        let unasked = session.state().calls.iter().filter(|open| !open.is_parked());
        let deciders: Vec<_> = unasked.flat_map(|open| gate.approvers(&open.call)).collect();
        let is_new = |person: &&PersonId| *person != owner && self.find(person).is_none();
        let people: BTreeSet<_> =
            deciders.iter().flat_map(|it| &it.people).filter(is_new).collect();
        if people.is_empty() {
            return Ok(Some(()));
        }
        let mut places: Vec<_> = deciders.iter().flat_map(|it| it.places(place)).collect();
        places.dedup();
        let look_ups = people
            .into_iter()
            .map(|id| timeout(DIRECTORY_TIMEOUT, look_up_one(agent, id, &places)));
        let found = session.wait(join_all(look_ups), OnShutdown::Drop).await?;
        Ok(found.map(|found| self.0.extend(found.into_iter().flatten().flatten())))
    }

    fn find(&self, person: &PersonId) -> Option<&Approver> {
        self.0.iter().find(|it| it.person.id == *person)
    }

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

    /// The requester and every approver. Any one of them may say what became of a call.
    fn outcome_deciders(&self, journal: &Journal<'_>, gate: &Gate, call: &ToolCall) -> Deciders {
        let mut outcome_deciders = Deciders::only(&journal.session().owner);
        for Deciders { mut people, room, .. } in gate.approvers(call) {
            people.retain(|person| !outcome_deciders.people.contains(person));
            outcome_deciders.people.extend(people);
            outcome_deciders.room = outcome_deciders.room.or(room);
        }
        self.without_barred(outcome_deciders)
    }

    pub fn ask_approval(
        &self,
        session: &mut ActiveSession<'_>,
        gate: &Gate,
        call: &ToolCall,
        (deciders, ground): (Deciders, AskReason),
        server_changed: bool,
    ) {
        let (deciders, journal) = (self.without_barred(deciders), &mut session.journal);
        if self.votes_among(&deciders, &session.audience) < deciders.quorum {
            return results::deny_unapprovable(journal, gate, call);
        }
        let state = journal.state();
        let earlier = state.calls.iter().filter(|open| open.late && open.call.name == call.name);
        let question = Question::Approve {
            call: gate.approval_details(call, state),
            ground,
            beside: earlier.filter_map(OpenCall::waits_for).next_back().cloned(),
            repeats: state.is_uncertain(call),
            server_changed,
        };
        let approval = journal.ask(question, deciders, &self.0);
        journal.record(Event::Asked { call: call.id.clone(), approval, outcome_unknown: false });
    }

    /// Asks whether a call that was interrupted, by a crash or a timeout for example, took effect.
    pub fn ask_outcome(&self, journal: &mut Journal<'_>, gate: &Gate, call: &ToolCall) {
        results::audit(journal, gate, AuditKind::OutcomeUnknown, call);
        let question = Question::Outcome { call: gate.shown(call) };
        let approval = journal.ask(question, self.outcome_deciders(journal, gate, call), &self.0);
        journal.record(Event::Asked { call: call.id.clone(), approval, outcome_unknown: true });
    }

    /// Asks a person before an allowed call runs, if its request is older than the restore of a
    /// backup. The store no longer knows what was done since that backup was made. Returns whether
    /// it asked.
    pub async fn ask_after_restore(
        &self,
        journal: &mut Journal<'_>,
        gate: &Gate,
        open: &OpenCall,
    ) -> anyhow::Result<bool> {
        let is_at_risk = !open.restore_confirmed && gate.reaches_outside(&open.call);
        let (true, Some(at), Some(run)) =
            (is_at_risk, journal.store().restored_at, journal.run_id())
        else {
            return Ok(false);
        };
        journal.flush_if_changed().await?;
        if !backup::predates_restore(journal.store(), &run).await? {
            return Ok(false);
        }
        let question = Question::Restored { call: gate.shown(&open.call), at };
        let approval =
            journal.ask(question, self.outcome_deciders(journal, gate, &open.call), &self.0);
        journal.record(Event::AskedAfterRestore { call: open.call.id.clone(), approval });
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
    let accounts = audience::accounts_of(agent.store(), id).await.ok()?;
    Some(Approver { accounts, person: profile.person, is_barred, reads })
}
