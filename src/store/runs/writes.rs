//! A run's row is written with the events that start and end it.

use teamhand_protocol::RoomKind;

use crate::{
    runs::Standing,
    session::{Event, Session},
    store::{Change, Tx, sql::sql},
    telemetry::Observation,
    text::one_line,
};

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
                    let (said, link) = (own.find_map(Event::said), session.lineage.last());
                    sql("INSERT INTO runs (id, owner, name, room, is_direct, session_id, first_seq, root, parent, agent, request, started_at, origin)
                         VALUES ($1, $2, COALESCE((SELECT name FROM runs WHERE id = $13), $3), $4, $5, $6, $7, $8, $9, $10,
                           COALESCE((SELECT request FROM runs WHERE id = $13), $11), $12,
                           COALESCE((SELECT origin FROM runs WHERE id = COALESCE($13, $8)), $8))")
                    .text(id)
                    .text(&session.owner)
                    .text(said.map_or_else(|| session.owner.to_string(), |it| one_line(&it.by.name, 80)))
                    .text(session.place.room())
                    .int(i64::from(session.place.kind == RoomKind::Direct))
                    .int(session.id.0)
                    .int(seq)
                    .text(session.lineage.first().map_or(id, |link| &link.run))
                    .maybe_text(link.map(|link| &link.run))
                    .maybe_text(link.map(|link| &link.agent))
                    .text(said.map(|it| one_line(&it.text, LONGEST_REQUEST)).unwrap_or_default())
                    .int(now)
                    .maybe_text(continues.as_ref())
                    .run(self.on())
                    .await?;
                }
                Event::RunEnded { outcome, worked_ms } => {
                    let (standing, cause) = Standing::of(*outcome, own);
                    sql("UPDATE runs SET outcome = $2, cause = $3, worked_ms = $4, last_seq = $5, ended_at = $6, trace_at = $7 WHERE id = $1")
                        .text(id)
                        .text(standing.as_str())
                        .maybe_text(cause.as_ref())
                        .int(i64::try_from(*worked_ms)?)
                        .int(seq)
                        .int(now)
                        .int(self.store.traces.then_some(0))
                        .run(self.on())
                        .await?;
                    self.observed.push(Observation::RunEnded {
                        standing,
                        cause,
                        worked_ms: *worked_ms,
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }
}
