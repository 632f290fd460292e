//! `!link` and `!unlink`: stores which accounts on different platforms are one person's, and posts
//! the DMs about it. One account gets a code, the other enters it, and both confirm on a card that
//! names the other, so that nobody is linked to a stranger by pasting a code.

mod storage;

use async_trait::async_trait;
use itertools::Itertools;
use rust_i18n::t;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Destination, Person, PersonId, Place, Platform, RoomKind,
    Row,
};
use teamhand_text::one_line;

use crate::{
    domain::{ButtonValue, random_code},
    engine::{
        commands::{
            Action, ActionResult, Command, CommandContext, Invocation, Response, SlashArgument,
        },
        feature::Feature,
    },
    store::{Cutoffs, Outgoing, Store, Tx, audience, erasure, outbox, retention},
    text::inline_code,
};

pub struct AccountsFeature;

#[async_trait]
impl Feature for AccountsFeature {
    fn commands(&self) -> Vec<Command> {
        let link = |typed: &Invocation<'_>| {
            Response::act(match typed.code() {
                (code, _) if code.is_empty() => LinkCommand::Begin,
                (code, "") => LinkCommand::Join(code),
                (code, word) => {
                    LinkCommand::Answer { code, agrees: word.eq_ignore_ascii_case("yes") }
                }
            })
        };
        vec![
            Command::new("link", link).in_help().with_slash(SlashArgument::Optional),
            Command::new("unlink", |_| Response::act(LinkCommand::Unlink)),
        ]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        Some(Box::new(match (value.clone(), form) {
            (ButtonValue::Link { code, agrees }, None) => LinkCommand::Answer { code, agrees },
            (ButtonValue::Unlink, None) => LinkCommand::Unlink,
            _ => return None,
        }))
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        let deletes =
            ["DELETE FROM links WHERE owner = $1", "DELETE FROM link_requests WHERE owner = $1"];
        erasure::delete_rows(tx, &deletes, person).await
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        let delete = "DELETE FROM link_requests WHERE expires_at < $1";
        retention::prune(store, &[delete], cutoffs.leftovers).await
    }
}

enum LinkCommand {
    Begin,
    Join(String),
    Answer { code: String, agrees: bool },
    Unlink,
}

/// A pending link: the account that asked for the code, then the one that entered it.
#[derive(Serialize, Deserialize)]
pub struct LinkRequest(Vec<Side>);

#[derive(Serialize, Deserialize)]
struct Side {
    person: Person,
    dm: Place,
    agrees: bool,
}

#[async_trait]
impl Action for LinkCommand {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, .. } = context;
        let side = Side { person: by.clone(), dm: place.clone(), agrees: false };
        let notice = match *self {
            Self::Unlink => Some(unlink(tx, by, place).await?),
            _ if place.kind != RoomKind::Direct => Some(t!("link.only_by_dm").into()),
            Self::Begin => {
                let code = random_code(12);
                storage::save_link_request(tx, &code, &LinkRequest(vec![side])).await?;
                let others = account_list(&audience::accounts(tx.on(), &by.id).await?[1..]);
                let linked = (!others.is_empty()).then(|| t!("link.linked_now", accounts = others));
                Some([t!("link.code", code = code)].into_iter().chain(linked).join("\n\n"))
            }
            Self::Join(code) => join(tx, &code, side).await?,
            Self::Answer { code, agrees } => answer(tx, &code, &by.id, agrees).await?,
        };
        Ok(notice.into())
    }
}

async fn join(tx: &mut Tx<'_>, code: &str, side: Side) -> anyhow::Result<Option<String>> {
    let request = storage::lock_link_request(tx, code).await?;
    let Some(mut request) = request.filter(|it| it.0.len() == 1) else {
        return Ok(Some(t!("link.no_such_code").into()));
    };
    request.0.push(side);
    if request.accounts(tx).await?.is_none() {
        return Ok(Some(t!("link.same_platform").into()));
    }
    storage::save_link_request(tx, code, &request).await?;
    request.show(tx, code, None).await.map(|()| None)
}

async fn answer(
    tx: &mut Tx<'_>,
    code: &str,
    by: &PersonId,
    agrees: bool,
) -> anyhow::Result<Option<String>> {
    let is_theirs =
        |it: &LinkRequest| it.0.len() == 2 && it.0.iter().any(|side| side.person.id == *by);
    let Some(mut request) = storage::lock_link_request(tx, code).await?.filter(is_theirs) else {
        return Ok(Some(t!("link.no_such_code").into()));
    };
    request.0.iter_mut().filter(|side| side.person.id == *by).for_each(|side| side.agrees = agrees);
    let outcome = match request.accounts(tx).await?.filter(|_| agrees) {
        Some(_) if !request.0.iter().all(|side| side.agrees) => None,
        Some(accounts) => storage::link(tx, &accounts).await.map(|()| Some(t!("link.linked")))?,
        None => Some(t!("link.cancelled")),
    };
    match outcome {
        None => storage::save_link_request(tx, code, &request).await?,
        Some(_) => storage::delete_link_request(tx, code).await?,
    }
    request.show(tx, code, outcome.as_deref()).await.map(|()| None)
}

async fn unlink(tx: &mut Tx<'_>, by: &Person, place: &Place) -> anyhow::Result<String> {
    let others = audience::accounts(tx.on(), &by.id).await?.split_off(1);
    if others.is_empty() {
        return Ok(t!("link.none").into());
    }
    storage::unlink(tx, &by.id).await?;
    let notice = t!("link.unlinked", accounts = inline_code(&by.id.to_string()));
    for other in others.iter().filter(|it| it.platform != Platform::Terminal) {
        let (to, notice) =
            (Destination::Person(other.clone()), Content::Notice(notice.to_string()));
        outbox::post(tx, other, place, &Outgoing::new(to, notice)).await?;
    }
    Ok(t!("link.unlinked", accounts = account_list(&others)).into())
}

fn account_list(accounts: &[PersonId]) -> String {
    accounts.iter().map(|it| inline_code(&it.to_string())).join(", ")
}

impl LinkRequest {
    /// Returns every account that the link would join. None if two are on one platform.
    async fn accounts(&self, tx: &mut Tx<'_>) -> anyhow::Result<Option<Vec<PersonId>>> {
        let mut accounts = Vec::new();
        for side in &self.0 {
            accounts.extend(audience::accounts(tx.on(), &side.person.id).await?);
        }
        accounts.sort();
        let is_distinct = accounts.windows(2).all(|pair| pair[0].platform != pair[1].platform);
        Ok(is_distinct.then_some(accounts))
    }

    /// Posts or updates the confirmation card in each side's DM.
    async fn show(&self, tx: &mut Tx<'_>, code: &str, outcome: Option<&str>) -> anyhow::Result<()> {
        let button = |answer: &str, label: &str, style| Button {
            label: t!(label).into(),
            value: ButtonValue::Link { code: code.into(), agrees: answer == "yes" }.to_string(),
            style,
            typed: format!("!link {code} {answer}"),
        };
        for (side, other) in self.0.iter().zip(self.0.iter().rev()) {
            let accounts = audience::accounts(tx.on(), &other.person.id).await?.iter().join(", ");
            let name = one_line(&other.person.name, 80);
            let mut card = Card { title: t!("link.title").into(), ..Card::default() };
            card.rows.push(Row::text(t!("link.with", name = name, accounts = accounts)));
            match outcome {
                Some(outcome) => card.rows.push(Row::text(outcome)),
                None if side.agrees => card.rows.push(Row::text(t!("link.waiting"))),
                None => {
                    card.rows.push(Row::text(t!("link.warning")));
                    card.buttons = vec![
                        button("yes", "button.link", ButtonStyle::Primary),
                        button("no", "button.cancel", ButtonStyle::Danger),
                    ];
                }
            }
            let card = Outgoing::new(Destination::Place(side.dm.clone()), Content::Card(card));
            let card = card.in_slot(format!("link/{code}"));
            outbox::post(tx, &side.person.id, &side.dm, &card).await?;
        }
        Ok(())
    }
}

/// Returns a card of the person's linked accounts, for the web console.
pub async fn accounts_card(tx: &mut Tx<'_>, by: &Person) -> anyhow::Result<Card> {
    let accounts = audience::accounts(tx.on(), &by.id).await?;
    let unlink = (accounts.len() > 1).then(|| Button {
        label: t!("button.unlink").into(),
        value: ButtonValue::Unlink.to_string(),
        style: ButtonStyle::Danger,
        typed: "!unlink".into(),
    });
    let rows = accounts.iter().map(|it| Row::text(it.to_string())).collect();
    Ok(Card { title: by.name.clone(), rows, buttons: unlink.into_iter().collect() })
}
