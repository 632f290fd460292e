//! `!link` and `!unlink`: stores which accounts on different platforms are one person's, and posts
//! the DMs about it. One account gets a code, the other enters it, and both confirm on a card that
//! names the other, so that nobody is linked to a stranger by pasting a code.

mod storage;

use async_trait::async_trait;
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
        commands::{Action, ActionResult, Command, CommandContext, Response, SlashArgument},
        feature::Feature,
    },
    store::{Cutoffs, Outgoing, Store, Tx, audience, erasure, outbox, retention},
    text::inline_code,
};

/// `!link` and `!unlink`, and their buttons.
pub struct AccountsFeature;

#[async_trait]
impl Feature for AccountsFeature {
    fn commands(&self) -> Vec<Command> {
        vec![
            Command::new("link", |typed| Response::act(LinkCommand::of(typed.code())))
                .in_help()
                .with_slash(SlashArgument::Optional),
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
        erasure::delete_rows(
            tx,
            &["DELETE FROM links WHERE owner = $1", "DELETE FROM link_requests WHERE owner = $1"],
            person,
        )
        .await
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        retention::prune(
            store,
            &["DELETE FROM link_requests WHERE expires_at < $1"],
            cutoffs.leftovers,
        )
        .await
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum LinkCommand {
    Begin,
    Join(String),
    Answer { code: String, agrees: bool },
    Unlink,
}

impl LinkCommand {
    /// Parses the words after `!link`.
    fn of((code, answer): (String, &str)) -> Self {
        match answer {
            _ if code.is_empty() => Self::Begin,
            "" => Self::Join(code),
            _ => Self::Answer { code, agrees: answer.eq_ignore_ascii_case("yes") },
        }
    }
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

/// Runs a link command. Returns a private reply, if there is one.
async fn link(
    tx: &mut Tx<'_>,
    step: LinkCommand,
    by: &Person,
    place: &Place,
) -> anyhow::Result<Option<String>> {
    let side = Side { person: by.clone(), dm: place.clone(), agrees: false };
    let notice = match step {
        LinkCommand::Unlink => unlink(tx, by, place).await?,
        _ if place.kind != RoomKind::Direct => t!("link.only_by_dm").into(),
        LinkCommand::Begin => {
            let code = random_code(12);
            storage::save_link_request(tx, &code, &by.id, &LinkRequest(vec![side])).await?;
            let others = account_list(&audience::accounts_in(tx, &by.id).await?[1..]);
            let linked = (!others.is_empty())
                .then(|| format!("\n\n{}", t!("link.linked_now", accounts = others)));
            t!("link.code", code = code).into_owned() + &linked.unwrap_or_default()
        }
        LinkCommand::Join(code) => return join(tx, &code, side).await,
        LinkCommand::Answer { code, agrees } => return answer(tx, &code, &by.id, agrees).await,
    };
    Ok(Some(notice))
}

async fn join(tx: &mut Tx<'_>, code: &str, side: Side) -> anyhow::Result<Option<String>> {
    let Some(mut request) =
        storage::lock_link_request(tx, code).await?.filter(|it| it.0.len() == 1)
    else {
        return Ok(Some(t!("link.no_such_code").into()));
    };
    request.0.push(side);
    if request.accounts(tx).await?.is_none() {
        return Ok(Some(t!("link.same_platform").into()));
    }
    storage::save_link_request(tx, code, &request.0[0].person.id, &request).await?;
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
        None => storage::save_link_request(tx, code, &request.0[0].person.id, &request).await?,
        Some(_) => storage::delete_link_request(tx, code).await?,
    }
    request.show(tx, code, outcome.as_deref()).await.map(|()| None)
}

async fn unlink(tx: &mut Tx<'_>, by: &Person, place: &Place) -> anyhow::Result<String> {
    let others = audience::accounts_in(tx, &by.id).await?.split_off(1);
    if others.is_empty() {
        return Ok(t!("link.none").into());
    }
    storage::unlink(tx, &by.id).await?;
    let notice = Content::Notice(
        t!("link.unlinked", accounts = account_list(std::slice::from_ref(&by.id))).into(),
    );
    for other in others.iter().filter(|it| it.platform != Platform::Terminal) {
        outbox::post(
            tx,
            other,
            place,
            &Outgoing::new(Destination::Person(other.clone()), notice.clone()),
        )
        .await?;
    }
    Ok(t!("link.unlinked", accounts = account_list(&others)).into())
}

fn account_list(accounts: &[PersonId]) -> String {
    accounts.iter().map(|it| inline_code(&it.to_string())).collect::<Vec<_>>().join(", ")
}

impl LinkRequest {
    /// Returns every account that the link would join. None if two are on one platform.
    async fn accounts(&self, tx: &mut Tx<'_>) -> anyhow::Result<Option<Vec<PersonId>>> {
        let mut accounts = Vec::new();
        for side in &self.0 {
            accounts.extend(audience::accounts_in(tx, &side.person.id).await?);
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
            let theirs: Vec<_> = audience::accounts_in(tx, &other.person.id)
                .await?
                .iter()
                .map(ToString::to_string)
                .collect();
            let (name, accounts) = (one_line(&other.person.name, 80), theirs.join(", "));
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
            outbox::post(tx, &side.person.id, &side.dm, &card.in_slot(format!("link/{code}")))
                .await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Action for LinkCommand {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        link(context.tx, *self, context.by, context.place).await.map(Into::into)
    }
}

/// The person's linked accounts as a card, for the console.
pub async fn accounts_card(tx: &mut Tx<'_>, by: &Person) -> anyhow::Result<Card> {
    let accounts = audience::accounts_in(tx, &by.id).await?;
    let unlink = (accounts.len() > 1).then(|| Button {
        label: t!("button.unlink").into(),
        value: ButtonValue::Unlink.to_string(),
        style: ButtonStyle::Danger,
        typed: "!unlink".into(),
    });
    let rows = accounts.iter().map(|it| Row::text(it.to_string())).collect();
    Ok(Card { title: by.name.clone(), rows, buttons: unlink.into_iter().collect() })
}
