//! A run's row is written with the events that start and end it.

use teamhand_protocol::RoomKind;

use crate::{
    runs::Standing,
    session::{Event, RunId, Said, Session},
    store::{Change, Tx, sql::sql},
    telemetry::Observation,
    text::one_line,
};

const LONGEST_NAME: usize = 80;
const LONGEST_REQUEST: usize = 200;

impl Tx<'_> {
    /// `first_seq` is that of the change's first event, and `now` the time that all of them have.
    pub(in crate::store) async fn note_runs(
        &mut self,
        session: &Session,
        change: &Change,
        (first_seq, now): (i64, i64),
    ) -> anyhow::Result<()> {
        for (seq, (run, event)) in (first_seq..).zip(&change.events) {
            self.observed.extend(Observation::of(event));
            let Some(id) = run else { continue };
            let mut own = change.events.iter().filter(|(of, _)| of == run).map(|(_, event)| event);
            match event {
                Event::RunStarted { continues, .. } => {
                    self.start_run(session, id, own.find_map(Event::said), (seq, now)).await?;
                    if let Some(earlier) = continues {
                        self.take_over_request(id, earlier).await?;
                    }
                }
                Event::PredatesRestore => {
                    let mark = sql("UPDATE runs SET predates_restore = 1 WHERE id = $1");
                    mark.text(id).run(self.on()).await?;
                }
                Event::RunEnded { outcome, worked_ms } => {
                    self.end_run(id, Standing::of(*outcome, own), *worked_ms, (seq, now)).await?
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn start_run(
        &mut self,
        session: &Session,
        id: &RunId,
        said: Option<&Said>,
        (seq, now): (i64, i64),
    ) -> anyhow::Result<()> {
        let link = session.lineage.last();
        // A subagent's run is part of its root's request.
        sql("INSERT INTO runs (id, owner, name, room, is_direct, session_id, first_seq, root, parent, agent, request,
                started_at, origin, is_shared, predates_restore)
             SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,
                COALESCE(MAX(origin), $8), COALESCE(MAX(is_shared), 0), COALESCE(MAX(predates_restore), 0)
             FROM runs WHERE id = $8")
        .text(id)
        .text(&session.owner)
        .text(said.map_or_else(|| session.owner.to_string(), |it| one_line(&it.by.name, LONGEST_NAME)))
        .text(session.place.room())
        .int(i64::from(session.place.kind == RoomKind::Direct))
        .int(session.id.0)
        .int(seq)
        .text(session.lineage.first().map_or(id, |link| &link.run))
        .maybe_text(link.map(|link| &link.run))
        .maybe_text(link.map(|link| &link.agent))
        .text(said.map(|it| one_line(&it.text, LONGEST_REQUEST)).unwrap_or_default())
        .int(now)
        .run(self.on())
        .await?;
        Ok(())
    }

    async fn take_over_request(&mut self, id: &RunId, earlier: &RunId) -> anyhow::Result<()> {
        let update = sql("UPDATE runs SET name = earlier.name, request = earlier.request, origin = earlier.origin,
                is_shared = earlier.is_shared, predates_restore = earlier.predates_restore
            FROM runs AS earlier WHERE runs.id = $1 AND earlier.id = $2");
        update.text(id).text(earlier).run(self.on()).await.map(drop)
    }

    async fn end_run(
        &mut self,
        id: &RunId,
        (standing, cause): (Standing, Option<String>),
        worked_ms: u64,
        (seq, now): (i64, i64),
    ) -> anyhow::Result<()> {
        sql("UPDATE runs SET outcome = $2, cause = $3, worked_ms = $4, last_seq = $5, ended_at = $6, trace_at = $7 WHERE id = $1")
            .text(id)
            .text(standing.as_str())
            .maybe_text(cause.as_ref())
            .int(i64::try_from(worked_ms)?)
            .int(seq)
            .int(now)
            .int(self.store.traces.then_some(0))
            .run(self.on())
            .await?;
        self.observed.push(Observation::RunEnded { standing, cause, worked_ms });
        Ok(())
    }
}
