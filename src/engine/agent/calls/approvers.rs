//! Looks up a tool call's approvers on their chat platforms, and asks them whether an interrupted
//! call took effect. Requests and audit entries go to the journal.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::join_all;
use teamhand_llm::ToolCall;
use teamhand_protocol::{DirectoryGroup, Freshness, Membership, PersonId, Place, RoomKind};
use tokio::time::timeout;

use super::results;
use crate::{
    domain::{ApprovalId, Event, Member, OpenCall, People, Session},
    engine::{
        agent::{Agent, HashMap},
        approvals::{Approver, Deciders, Question},
        session::{ActiveSession, OnShutdown},
    },
    store::{Audience, AuditKind, audience, backup},
};

pub(super) const DIRECTORY_TIMEOUT: Duration = Duration::from_secs(5);

/// The approvers that this worker has looked up.
#[derive(Default)]
pub struct Approvers {
    pub(super) people: Vec<Approver>,
    /// Each directory group's name, and those of its members who are to be shown a request.
    groups: HashMap<DirectoryGroup, (String, Vec<PersonId>)>,
}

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
        if deciders.iter().any(|it| !it.groups.is_empty())
            && self.look_up_groups(session, &deciders).await?.is_none()
        {
            return Ok(None);
        }
        let deciders = Vec::from_iter(deciders.into_iter().map(|it| self.completed(it)));
        let is_new = |person: &&PersonId| *person != owner && self.find(person).is_none();
        let people: BTreeSet<_> =
            deciders.iter().flat_map(Deciders::recipients).filter(is_new).collect();
        if people.is_empty() {
            return Ok(Some(()));
        }
        let mut places: Vec<_> = deciders.iter().flat_map(|it| it.places(place)).collect();
        places.dedup();
        let look_up = |id| timeout(DIRECTORY_TIMEOUT, look_up_one(agent, id, &places));
        let found =
            session.wait(join_all(people.into_iter().map(look_up)), OnShutdown::Drop).await?;
        Ok(found.map(|found| self.people.extend(found.into_iter().flatten().flatten())))
    }

    fn find(&self, person: &PersonId) -> Option<&Approver> {
        self.people.iter().find(|it| it.person.id == *person)
    }

    /// Looks up the deciders' groups, and which groups those who have approved a call are in now.
    async fn look_up_groups(
        &mut self,
        session: &mut ActiveSession<'_>,
        deciders: &[Deciders],
    ) -> anyhow::Result<Option<()>> {
        let (directories, state) = (session.platforms.directories(), session.journal.snapshot());
        let mut known = session.gate.caller.memberships.clone();
        let granters = state.calls.iter().flat_map(|open| {
            let allowed_by = state.allowed_by(&open.call.name, &session.gate.rule_name(&open.call));
            open.granted_by.iter().cloned().chain(allowed_by)
        });
        let granters = BTreeSet::from_iter(granters);
        let groups = Vec::from_iter(deciders.iter().flat_map(|it| &it.groups));
        let look_ups = async {
            for person in &granters {
                directories.look_up_groups(person, Freshness::Now, &mut known).await;
            }
            for group in groups {
                if !self.groups.contains_key(group) {
                    let name = directories.name_of(&Member::Directory(group.clone())).await;
                    let members = directories
                        .to_notify(&People { people: Vec::new(), groups: vec![group.clone()] })
                        .await;
                    self.groups.insert(group.clone(), (name, members));
                }
            }
        };
        let outcome = session.wait(look_ups, OnShutdown::Drop).await?;
        Arc::make_mut(&mut session.gate).caller.memberships = known;
        Ok(outcome)
    }

    /// Adds the groups' names and members, and drops those whose click would be refused: bots, and
    /// people without access.
    fn completed(&self, mut deciders: Deciders) -> Deciders {
        let groups = deciders.groups.iter().filter_map(|group| self.groups.get(group));
        deciders.group_names = groups.clone().map(|(name, _)| name.clone()).collect();
        deciders.members = groups.flat_map(|(_, members)| members).cloned().collect();
        for list in [&mut deciders.people, &mut deciders.members] {
            list.retain(|person| !self.find(person).is_some_and(|it| it.is_barred));
        }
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
        for Deciders { mut people, groups, room, .. } in session.gate.approvers(call) {
            people.retain(|person| !anyone.people.contains(person));
            anyone.people.extend(people);
            anyone.groups.extend(groups);
            anyone.room = anyone.room.or(room);
        }
        session.journal.ask(question, &self.completed(anyone), &self.people)
    }

    /// The deciders as a card names them. None if they could never reach their quorum.
    pub(super) fn able(&self, session: &ActiveSession<'_>, deciders: Deciders) -> Option<Deciders> {
        let deciders = self.completed(deciders);
        let Session { owner, place, .. } = session.journal.session();
        let is_seen_by_others = place.kind != RoomKind::Direct
            || deciders.room.is_some()
            || deciders.recipients().any(|it| deciders.counts_requester || it != owner);
        let may_reach_quorum = match deciders.groups.is_empty() {
            true => self.votes_among(&deciders, &session.audience) >= deciders.quorum,
            false => is_seen_by_others,
        };
        may_reach_quorum.then_some(deciders)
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
