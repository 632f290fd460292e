//! Puts a call to people, and withdraws what is no longer asked.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use rust_i18n::t;
use teamhand_protocol::{Content, PersonId, Place, RoomKind, Standing};
use tokio::time::timeout;

use super::{Work, waiting::OnShutdown};
use crate::{
    approvals::{Acquaintance, Deciders, Ground, Question},
    model::ToolCall,
    session::{Event, OpenCall},
    store::Act,
};

const TIME_FOR_NAMES: Duration = Duration::from_secs(5);

impl Work<'_> {
    /// Finds out their names, and who needs a copy of a card. None if it was interrupted.
    pub(super) async fn look_up_approvers(&mut self) -> anyhow::Result<Option<()>> {
        let (agent, session) = (self.agent, self.journal.session());
        let unasked = self.state().calls.iter().filter(|open| !open.is_parked());
        let witnesses: Vec<_> = unasked.flat_map(|open| self.gate.approvers(&open.call)).collect();
        let is_new = |person: &&PersonId| {
            **person != session.owner
                && !self.journal.known.iter().any(|it| it.person.id == **person)
        };
        let people: BTreeSet<_> =
            witnesses.iter().flat_map(|it| &it.people).filter(is_new).collect();
        if people.is_empty() {
            return Ok(Some(()));
        }
        let mut places: Vec<_> =
            witnesses.iter().flat_map(|it| it.places(&session.place)).collect();
        places.dedup();
        let meet = async |id: &PersonId| {
            let adapter = agent.adapters.iter().find(|it| it.route() == id.platform.route())?;
            let profile = adapter.profile(id).await.ok()?;
            let is_open =
                |place: &&Place| place.platform == id.platform && place.kind != RoomKind::Direct;
            let mut reads = Vec::new();
            for place in places.iter().filter(is_open) {
                reads.extend(adapter.can_read(&id.user, place).await.then(|| place.clone()));
            }
            let is_barred =
                profile.standing == Standing::Bot || agent.access.admit_person(&profile).is_err();
            let accounts = agent.store.accounts_of(id).await.ok()?;
            Some(Acquaintance { accounts, person: profile.person, is_barred, reads })
        };
        let meetings = join_all(people.into_iter().map(|id| timeout(TIME_FOR_NAMES, meet(id))));
        let met = self.wait(meetings, OnShutdown::Drop).await?;
        Ok(met.map(|met| self.journal.known.extend(met.into_iter().flatten().flatten())))
    }

    fn without_barred(&self, mut deciders: Deciders) -> Deciders {
        let barred = self.journal.known.iter().filter(|known| known.is_barred);
        deciders.people.retain(|person| !barred.clone().any(|it| it.person.id == *person));
        deciders
    }

    /// Linked accounts have one vote between them.
    fn votes_among(&self, deciders: &Deciders) -> usize {
        let may_vote = |person: &&PersonId| {
            deciders.counts_requester || !self.audience.accounts().contains(person)
        };
        let human = |person: &PersonId| {
            let known = self.journal.known.iter().find(|it| it.person.id == *person);
            known.and_then(|it| it.accounts.iter().min()).unwrap_or(person).clone()
        };
        deciders.people.iter().filter(may_vote).map(human).collect::<BTreeSet<_>>().len()
    }

    pub(super) fn ask_approval(
        &mut self,
        call: &ToolCall,
        deciders: Deciders,
        ground: Ground,
        server_changed: bool,
    ) {
        let deciders = self.without_barred(deciders);
        if self.votes_among(&deciders) < deciders.quorum {
            return self.refuse_unapprovable(call);
        }
        let earlier =
            self.state().calls.iter().filter(|open| open.late && open.call.name == call.name);
        let question = Question::Approve {
            call: self.gate.foreseen(call, self.state()),
            ground,
            beside: earlier.filter_map(OpenCall::waits_for).next_back().cloned(),
            repeats: self.state().doubts(call),
            server_changed,
        };
        let approval = self.journal.ask(question, deciders);
        self.journal.record(Event::Asked {
            call: call.id.clone(),
            approval,
            outcome_unknown: false,
        });
    }

    pub(super) fn refuse_unapprovable(&mut self, call: &ToolCall) {
        self.journal.say(Content::Notice(t!("approval.too_few", tool = call.name).into()));
        self.deny(call, "Too few people besides the one who asks may approve this call.");
    }

    /// The requester and every approver. Any one of them may say what became of a call.
    pub(super) fn witnesses(&self, call: &ToolCall) -> Deciders {
        let mut witnesses = Deciders::only(&self.journal.session().owner);
        for Deciders { mut people, room, .. } in self.gate.approvers(call) {
            people.retain(|person| !witnesses.people.contains(person));
            witnesses.people.extend(people);
            witnesses.room = witnesses.room.or(room);
        }
        self.without_barred(witnesses)
    }

    pub(super) fn ask_outcome(&mut self, call: &ToolCall) {
        self.audit(Act::OutcomeUnknown, call);
        let question = Question::Outcome { call: self.gate.shown(call) };
        let approval = self.journal.ask(question, self.witnesses(call));
        self.journal.record(Event::Asked {
            call: call.id.clone(),
            approval,
            outcome_unknown: true,
        });
    }

    pub(super) fn withdraw_invitation(&mut self) {
        if let Some(invitation) = self.state().invitation.clone() {
            self.journal.withdraw(invitation);
        }
    }

    pub(super) fn withdraw_requests(&mut self) {
        self.withdraw_invitation();
        for open in self.state().calls.clone() {
            let Some(approval) = open.waits_for() else { continue };
            self.journal.withdraw(approval.clone());
            match open.memo() {
                Some(memo) => {
                    self.agent.toolbox.servers.dismiss(&self.journal.session().owner, memo);
                    self.refuse(&open.call.id, "The person stopped this call while its server waited for an answer. Part of it may have been done.");
                }
                None => self.decline(&open.call, "The person withdrew this request."),
            }
        }
    }
}
