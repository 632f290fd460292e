//! Streams the scripted model's reply piece by piece, with the holds, breaks and stalls that its
//! step asks for.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use axum::body::Body;

use super::{Format, Gate, Shared, Step, reply::Events, step::End};

const KEEP_ALIVE_EVERY: Duration = Duration::from_millis(200);

pub(super) enum Piece {
    Bytes(Vec<u8>),
    Hold(Gate),
    Break,
    /// Repeats an event, with a pause between, for as long as the client stays.
    Repeat(String, Duration, Option<HangUpGuard>),
}

pub(super) fn pieces(step: &Step, events: Events, format: Format) -> VecDeque<Piece> {
    let bytes = |events: Vec<String>| events.into_iter().map(|it| Piece::Bytes(it.into_bytes()));
    let first_text = events.first_text.map(|after| events.content[after - 1].clone());
    let (mut pieces, ending): (VecDeque<_>, _) = match &step.raw {
        Some(raw) => (raw.pieces.iter().cloned().map(Piece::Bytes).collect(), Vec::new()),
        None => (bytes(events.content).collect(), events.ending),
    };
    if let (Some(gate), Some(at)) = (&step.after_text, events.first_text) {
        pieces.insert(at, Piece::Hold(gate.clone()));
    }
    let keep_alive = match format {
        Format::Chat | Format::Responses => ": keep-alive\n\n",
        Format::Messages => "event: ping\ndata: {\"type\":\"ping\"}\n\n",
    };
    match step.end {
        End::Finished | End::Length => pieces.extend(bytes(ending)),
        End::Breaks => pieces.push_back(Piece::Break),
        End::Stalls => pieces.push_back(Piece::Repeat(keep_alive.into(), KEEP_ALIVE_EVERY, None)),
        End::Repeats(pause) => pieces.push_back(Piece::Repeat(first_text.unwrap(), pause, None)),
    }
    pieces
}

pub(super) fn play(shared: Arc<Shared>, pieces: VecDeque<Piece>) -> Body {
    Body::from_stream(futures::stream::unfold((shared, pieces), |(shared, mut pieces)| async {
        // Lets the server flush, so that each piece is a write of its own and a break loses none.
        tokio::task::yield_now().await;
        let item = loop {
            match pieces.pop_front()? {
                Piece::Bytes(bytes) => break Ok(bytes),
                Piece::Hold(gate) => hold(&shared, &gate).await,
                Piece::Break => break Err(io::Error::other("the script breaks this stream")),
                Piece::Repeat(event, pause, watch) => {
                    let watch = watch.unwrap_or_else(|| HangUpGuard::new(&shared, &Gate::new()));
                    pieces.push_front(Piece::Repeat(event.clone(), pause, Some(watch)));
                    tokio::time::sleep(pause).await;
                    break Ok(event.into());
                }
            }
        };
        Some((item, (shared, pieces)))
    }))
}

pub(super) async fn hold(shared: &Arc<Shared>, gate: &Gate) {
    let _watch = HangUpGuard::new(shared, gate);
    gate.0.send_modify(|state| state.reached = true);
    gate.0.subscribe().wait_for(|state| state.released).await.unwrap();
}

/// Counts a hang-up if it is dropped while its gate is closed, since the server drops a reply whose
/// client has left.
pub(super) struct HangUpGuard(Arc<Shared>, Gate);

impl HangUpGuard {
    fn new(shared: &Arc<Shared>, gate: &Gate) -> Self {
        Self(shared.clone(), gate.clone())
    }
}

impl Drop for HangUpGuard {
    fn drop(&mut self) {
        let Self(shared, Gate(gate)) = self;
        if !gate.borrow().released {
            gate.send_modify(|state| state.hung_up = true);
            shared.hang_ups.send_modify(|count| *count += 1);
        }
    }
}
