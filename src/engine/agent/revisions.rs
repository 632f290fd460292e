//! Tells the model that a message which it is still working on was edited or deleted.

use teamhand_text::one_line;

use super::{calls::results, long_text, models::Models};
use crate::{
    domain::{CallStage, Event, Revised, RunId, fence},
    engine::{
        session::{ActiveSession, enter_run},
        tools::Gate,
    },
    store::revisions,
    text::local_time,
};

const MAX_OPENING_CHARS: usize = 60;

/// Finds the run to notify: the one that read the old text, unless it ended before the change.
pub async fn run_to_notify(
    session: &ActiveSession<'_>,
    revised: &Revised,
) -> anyhow::Result<Option<RunId>> {
    if revised.is_applied {
        return Ok(None);
    }
    let state = session.state();
    let runs = state.run.iter().chain(&state.suspended).map(|run| &run.id);
    let open: Vec<_> = runs
        .chain(state.calls.iter().filter_map(|open| open.made_in.as_ref()))
        .chain(state.invitation.as_ref().and_then(|approval| state.run_awaiting(approval)))
        .collect();
    let store = session.journal.store();
    match revisions::run_of_message(store, &revised.key, &open).await? {
        // The change came while the answer was being written.
        None if revised.was_unanswered => revisions::last_run_of_message(store, &revised.key).await,
        run => Ok(run),
    }
}

/// Records a note of the edit or deletion for the model, and declines the run's calls that have
/// neither started nor been approved. It also removes any Continue or Go button that the run
/// awaits.
pub async fn take_revision(
    session: &mut ActiveSession<'_>,
    gate: &Gate,
    models: Models<'_>,
    revised: Revised,
) -> anyhow::Result<()> {
    let Some(run) = run_to_notify(session, &revised).await? else { return Ok(()) };
    let (which, opening) = describe_message(session, &revised).await?;
    if session.state().invitation.as_ref().and_then(|it| session.state().run_awaiting(it))
        == Some(&run)
    {
        session.journal.withdraw_invitation();
    }
    enter_run(session, Some(run));
    // Declines the calls that were chosen for the old text, unless a person has approved them.
    for open in session.state().own_calls() {
        if open.stage == CallStage::Ready && open.granted_by.is_empty() && !open.is_under_way {
            results::decline(
                &mut session.journal,
                gate,
                &open.call,
                "The person changed their message first.",
            );
        }
    }
    let aftermath = "Say so if any of it has been done already or still waits for approval, \
        which they can withdraw with `!stop`.";
    let text = match revised.text {
        None => fence::note(&format!(
            "The person has deleted {which}. Do nothing more that it asked for. {aftermath}"
        )),
        Some(mut text) => {
            session.hooks.before_run(&mut text);
            let note = format!(
                "The person has edited {which}, so its old words no longer hold. {aftermath} It now reads:"
            );
            format!(
                "{}\n{}",
                fence::note(&note),
                fence::escape_fences(&long_text::bound_message(&mut session.journal, models, text))
            )
        }
    };
    session.journal.record(Event::Told { text: text + &opening });
    Ok(())
}

/// Names the message by the time in its heading. Several can share a minute, so its opening
/// words are given too.
async fn describe_message(
    session: &ActiveSession<'_>,
    revised: &Revised,
) -> anyhow::Result<(String, String)> {
    let state = session.state();
    if state.last_heard.as_ref().is_some_and(|it| it.message == revised.message) {
        return Ok(("their latest message".into(), String::new()));
    }
    let Some(original) = session.journal.find_user_message(&revised.message).await? else {
        return Ok(("an earlier message".into(), String::new()));
    };
    let time = local_time(original.at, &state.preferences.time_zone());
    let heading = fence::note("Before that change, the message began:");
    let words = fence::escape_fences(&one_line(&original.text, MAX_OPENING_CHARS));
    Ok((format!("their message of {time}"), format!("\n{heading}\n{words}")))
}
