//! Stores people's ratings of their own runs, and their consent for admins to read a run. Before a
//! run is shared, its owner is sent a private card that shows what would be disclosed.

use async_trait::async_trait;
use rust_i18n::t;
use teamhand_protocol::{Card, Content, Destination, Person, PersonId, Place, RoomKind, Row};
use teamhand_text::one_line;

use crate::{
    domain::{ButtonValue, Rating, RunId},
    engine::{
        commands::{Action, ActionResult, Command, CommandContext, Response, first_word},
        feature::Feature,
        runs,
    },
    store::{Outgoing, Tx, audience, outbox},
    text::inline_code,
};

/// `!good`, `!bad` and `!share run`, and the buttons that do the same.
pub struct FeedbackFeature;

impl Feature for FeedbackFeature {
    fn commands(&self) -> Vec<Command> {
        let rate = |rating: Rating| {
            Command::new(rating.as_str(), move |typed| {
                let shares = typed.arguments.eq_ignore_ascii_case("share");
                Response::act(Feedback::OnLatest { rating, shares })
            })
        };
        // `!share` with anything but `run` after it is handled by the memory feature.
        let share = Command::with_lookup("share", |typed| {
            let (word, rest) = typed.code();
            let (run, shown) = first_word(rest);
            let share = (word == "run")
                .then(|| Response::act(Feedback::Share(RunId::new(run), shown.parse().ok())));
            Box::pin(async { Ok(share) })
        });
        vec![rate(Rating::Good).in_help(), rate(Rating::Bad), share]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let (ButtonValue::Run { verb, run, messages }, None) = (value.clone(), form) else {
            return None;
        };
        Some(Box::new(match verb.as_str() {
            "share" => Feedback::Share(run, messages),
            "unshare" => Feedback::Unshare(run),
            "unrate" => Feedback::Rate(run, None),
            rating => Feedback::Rate(run, Some(Rating::named(rating)?)),
        }))
    }
}

enum Feedback {
    /// A typed `!good` or `!bad`, which rates the latest answer in this place.
    OnLatest {
        rating: Rating,
        shares: bool,
    },
    Rate(RunId, Option<Rating>),
    /// Shares a run. Carries how many messages the person was told this would disclose.
    Share(RunId, Option<usize>),
    Unshare(RunId),
}

#[async_trait]
impl Action for Feedback {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by: Person { id: by, .. }, place, .. } = context;
        let is_theirs = match *self {
            Self::OnLatest { rating, shares } => {
                let Some((run, request)) = runs::latest_run(tx, by, place).await? else {
                    return Ok(ActionResult::Notice(t!("feedback.no_run").into()));
                };
                runs::rate_run(tx, by, &run, Some(rating)).await?;
                let sharing = match shares && share(tx, (by, place), &run, None).await? {
                    true if place.kind == RoomKind::Direct => t!("feedback.confirm_here"),
                    true => t!("feedback.confirm_by_dm"),
                    false => t!("feedback.may_share", command = rating.as_str()),
                };
                let request = inline_code(&one_line(&request, 60));
                let rated =
                    t!(format!("feedback.{}", rating.as_str()), run = run, request = request);
                return Ok(ActionResult::Notice(format!("{rated} {sharing}")));
            }
            Self::Rate(run, rating) => runs::rate_run(tx, by, &run, rating).await?,
            Self::Share(run, shown) => share(tx, (by, place), &run, shown).await?,
            Self::Unshare(run) => runs::share_run(tx, by, &run, false).await?,
        };
        Ok((!is_theirs).then(|| t!("click.unknown").into_owned()).into())
    }
}

/// Shares the run if `messages_shown` matches the number of messages that it would disclose, and
/// otherwise posts the confirmation card. Returns false unless the run is the person's.
async fn share(
    tx: &mut Tx<'_>,
    (by, place): (&PersonId, &Place),
    run: &RunId,
    messages_shown: Option<usize>,
) -> anyhow::Result<bool> {
    let accounts = audience::accounts(tx.on(), by).await?;
    let Some(disclosure) = runs::disclosure(tx.on(), &accounts, run).await? else {
        return Ok(false);
    };
    let (card, count) = (disclosure.card(run, &rust_i18n::locale()), disclosure.messages.len());
    let slot = format!("share/{run}/{count}");
    let (to, card) = if messages_shown == Some(count) {
        runs::share_run(tx, by, run, true).await?;
        // A run shared from the console has no card in a chat to update.
        let Some(to) = outbox::destination_of(tx, by, &slot).await? else { return Ok(true) };
        let rows = [card.rows, vec![Row::text(t!("feedback.shared"))]].concat();
        (to, Card { rows, buttons: Vec::new(), ..card })
    } else {
        (Destination::private(by, place), card)
    };
    outbox::post(tx, by, place, &Outgoing::new(to, Content::Card(card)).in_slot(slot)).await?;
    Ok(true)
}
