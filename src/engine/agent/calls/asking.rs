//! Asks for the approvals that calls lack. The calls of one step that need the same approvers share
//! a card. It looks up what the cards show: names, the text that a call replaces, and who may read
//! the person's own request.

use futures::future::{join, join_all};
use itertools::Itertools;
use teamhand_protocol::{Adapter, Destination, PersonId, Place, RoomId, RoomKind};
use teamhand_text::one_line;
use tokio::time::timeout;

use super::{CallRunner, approvers::DIRECTORY_TIMEOUT, named_ids};
use crate::{
    domain::{Event, OpenCall, Session},
    engine::{
        approvals::{Approver, AskReason, CallDetails, Deciders, OwnWords, Question, TextChange},
        rooms::{Names, Platforms},
        session::{ActiveSession, OnShutdown},
        tools::Gate,
        workspace::{FileTree, run_blocking},
    },
};

const MAX_OWN_WORDS_CHARS: usize = 300;
/// How many unchanged lines a diff shows around a change.
const DIFF_CONTEXT: usize = 3;
const MAX_BYTES_COMPARED: usize = 1 << 20;

/// An approval that a call lacks.
pub struct WantedApproval {
    pub open: OpenCall,
    pub deciders: Deciders,
    pub reason: AskReason,
    pub server_changed: bool,
}

impl WantedApproval {
    fn shares_card_with(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.open.step.clone(), it.open.made_in.clone());
        key(self) == key(other) && self.deciders == other.deciders
    }

    fn question(&self, call: CallDetails, all: &[Self], session: &ActiveSession<'_>) -> Question {
        let (state, open) = (session.state(), &self.open);
        // A `late` call still waits, although the conversation has gone on without its result.
        let earlier = state
            .calls
            .iter()
            .filter(|it| it.late && it.call.name == open.call.name && it.step != open.step);
        let mut before = all.iter().take_while(|it| it.open.call.id != open.call.id);
        Question::Approve {
            call,
            ask_reason: self.reason.clone(),
            other_request: earlier.filter_map(OpenCall::waits_for).next_back().cloned(),
            repeats: state.is_uncertain(&open.call),
            server_changed: self.server_changed,
            is_queued: session.gate.must_queue(open, state)
                || before.any(|it| {
                    !it.shares_card_with(self) && session.gate.must_follow(open, &it.open)
                }),
        }
    }
}

/// Posts the cards. None if it was interrupted before that.
pub async fn ask(
    runner: &CallRunner<'_>,
    session: &mut ActiveSession<'_>,
    wanted: Vec<WantedApproval>,
) -> anyhow::Result<Option<()>> {
    let (own, platforms) = (session.journal.session(), session.platforms);
    let looked_up = {
        let (gate, adapter) = (session.gate.clone(), session.presenter.adapter);
        let describer = Describer {
            gate: &gate,
            tree: runner.features.file_tree(runner.agent, session),
            platforms,
            adapter,
            known: &runner.approvers.people,
        };
        let calls = join_all(Vec::from_iter(wanted.iter().map(|it| describer.describe(it))));
        let rooms =
            Vec::from_iter(wanted.iter().filter_map(|it| it.deciders.room.clone()).unique());
        session
            .wait_if_slow(
                join(calls, places_that_read(platforms, rooms, &own.place)),
                OnShutdown::Drop,
            )
            .await?
    };
    let Some((calls, reading_places)) = looked_up else { return Ok(None) };
    let own_request = session.state().own_request().map(|text| one_line(text, MAX_OWN_WORDS_CHARS));

    let mut left = Vec::from_iter(
        wanted.iter().zip(calls).map(|(it, call)| (it, it.question(call, &wanted, session))),
    );
    while let Some(&(first, _)) = left.first() {
        let (card, questions): (Vec<_>, Vec<_>) =
            left.extract_if(.., |(it, _)| it.shares_card_with(first)).unzip();
        let known = &runner.approvers.people;
        let own_words = own_request.clone().filter(|text| !text.is_empty()).map(|text| {
            let readers =
                known.iter().filter(|it| it.reads.contains(&own.place)).map(|it| &it.person.id);
            let by_dm = readers.chain([&own.owner]).cloned().map(Destination::Person);
            let places = reading_places.iter().chain([&own.place]).cloned();
            OwnWords { text, shown_in: places.map(Destination::Place).chain(by_dm).collect() }
        });
        let ids = session.journal.ask_together(questions, (&first.deciders, known), own_words);
        for (it, approval) in card.into_iter().zip(ids) {
            session.journal.record(Event::Asked {
                call: it.open.call.id.clone(),
                approval,
                outcome_unknown: false,
            });
        }
    }
    Ok(Some(()))
}

/// Looks up what a card shows of a call.
struct Describer<'d> {
    gate: &'d Gate,
    tree: FileTree<'d>,
    platforms: Platforms<'d>,
    adapter: &'d dyn Adapter,
    known: &'d [Approver],
}

impl Describer<'_> {
    async fn describe(
        &self,
        WantedApproval { open, deciders, .. }: &WantedApproval,
    ) -> CallDetails {
        let Session { owner, place, .. } = self.tree.session;
        let call = self.gate.approval_details(&open.call, &self.tree.conversation);
        // Only the person's own card may name a room that others cannot read.
        let names = match *deciders == Deciders::only(owner) {
            true => Names::new(self.platforms, place).read_by(owner),
            false => Names::new(self.platforms, place),
        };
        let names = named_ids::look_up(&call, &names, (place.platform, self.adapter)).await;
        // What a file holds now is not being approved, so it is only for those who could read it anyway.
        let reads_here = |id: &PersonId| {
            id == owner
                || self.known.iter().any(|it| it.person.id == *id && it.reads.contains(place))
        };
        let change = match deciders.room.is_none() && deciders.recipients().all(reads_here) {
            true => self.change_of(&call).await,
            false => None,
        };
        CallDetails { names, change, ..call }
    }

    async fn change_of(&self, call: &CallDetails) -> Option<TextChange> {
        let (argument, mut old) = self.gate.replaced_text(call, &self.tree).await?;
        let new = call.parsed_arguments()[argument]
            .as_str()
            .filter(|_| old.len() <= MAX_BYTES_COMPARED)?
            .to_owned();
        self.platforms.hooks.after_tool(&mut old);
        run_blocking(move || TextChange::new(argument, &old, &new, DIFF_CONTEXT)).await.ok()
    }
}

/// The approvals rooms in which everybody may read the room that the request was made in.
async fn places_that_read(
    platforms: Platforms<'_>,
    wanted: Vec<RoomId>,
    origin: &Place,
) -> Vec<Place> {
    let rooms = platforms.adapter(origin.platform).and_then(|it| it.rooms());
    let Some(rooms) = rooms.filter(|_| origin.kind == RoomKind::Group && !wanted.is_empty()) else {
        return Vec::new();
    };
    let look_up = async {
        let mut places = Vec::new();
        for room in rooms.list().await.ok()?.iter() {
            let (id, names) = (room.place.room(), Names::new(platforms, &room.place));
            // A place is told a room's name only if all its readers can read that room.
            if wanted.contains(&id) && names.room_name(&origin.room()).await.is_some() {
                places.extend(Place::top_level_of(&id));
            }
        }
        Some(places)
    };
    timeout(DIRECTORY_TIMEOUT, look_up).await.ok().flatten().unwrap_or_default()
}
