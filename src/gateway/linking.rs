//! `!link` and `!unlink`. One account gets a code, the other gives it, and then both confirm on a
//! card that names the other, so that nobody is linked to a stranger by pasting what they were sent.

use rust_i18n::t;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Destination, Person, PersonId, Place, Platform, RoomKind,
    Row,
};

use crate::{
    session::random_code,
    store::{Outgoing, Tx},
    text::one_line,
};

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Begin,
    Join(String),
    Answer { code: String, agrees: bool },
    Unlink,
}

impl Step {
    /// From what follows `!link`, or the same in a button.
    pub fn of(code: &str, answer: &str) -> Self {
        let code = code.trim_matches('`').to_ascii_lowercase();
        match answer {
            _ if code.is_empty() => Self::Begin,
            "" => Self::Join(code),
            _ => Self::Answer { code, agrees: answer.eq_ignore_ascii_case("yes") },
        }
    }
}

/// The one who asked for the code, and then the one who gave it.
#[derive(Serialize, Deserialize)]
pub struct LinkRequest(Vec<Side>);

#[derive(Serialize, Deserialize)]
struct Side {
    person: Person,
    dm: Place,
    agrees: bool,
}

/// Gives a word for the person alone, if there is one.
pub(super) async fn link(
    tx: &mut Tx<'_>,
    step: Step,
    by: &Person,
    place: &Place,
) -> anyhow::Result<Option<String>> {
    let side = Side { person: by.clone(), dm: place.clone(), agrees: false };
    let word = match step {
        Step::Unlink => unlink(tx, by, place).await?,
        _ if place.kind != RoomKind::Direct => t!("link.only_by_dm").into(),
        Step::Begin => {
            let code = random_code(12);
            tx.save_link_request(&code, &by.id, &LinkRequest(vec![side])).await?;
            let others = names(&tx.accounts_of(&by.id).await?[1..]);
            let linked = (!others.is_empty())
                .then(|| format!("\n\n{}", t!("link.linked_now", accounts = others)));
            t!("link.code", code = code).into_owned() + &linked.unwrap_or_default()
        }
        Step::Join(code) => return join(tx, &code, side).await,
        Step::Answer { code, agrees } => return answer(tx, &code, &by.id, agrees).await,
    };
    Ok(Some(word))
}

async fn join(tx: &mut Tx<'_>, code: &str, side: Side) -> anyhow::Result<Option<String>> {
    let Some(mut request) = tx.lock_link_request(code).await?.filter(|it| it.0.len() == 1) else {
        return Ok(Some(t!("link.no_such_code").into()));
    };
    request.0.push(side);
    if request.accounts(tx).await?.is_none() {
        return Ok(Some(t!("link.same_platform").into()));
    }
    tx.save_link_request(code, &request.0[0].person.id, &request).await?;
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
    let Some(mut request) = tx.lock_link_request(code).await?.filter(is_theirs) else {
        return Ok(Some(t!("link.no_such_code").into()));
    };
    request.0.iter_mut().filter(|side| side.person.id == *by).for_each(|side| side.agrees = agrees);
    let outcome = match request.accounts(tx).await?.filter(|_| agrees) {
        Some(_) if !request.0.iter().all(|side| side.agrees) => None,
        Some(accounts) => tx.link(&accounts).await.map(|()| Some(t!("link.linked")))?,
        None => Some(t!("link.cancelled")),
    };
    match outcome {
        None => tx.save_link_request(code, &request.0[0].person.id, &request).await?,
        Some(_) => tx.delete_link_request(code).await?,
    }
    request.show(tx, code, outcome.as_deref()).await.map(|()| None)
}

async fn unlink(tx: &mut Tx<'_>, by: &Person, place: &Place) -> anyhow::Result<String> {
    let others = tx.accounts_of(&by.id).await?.split_off(1);
    if others.is_empty() {
        return Ok(t!("link.none").into());
    }
    tx.unlink(&by.id).await?;
    let word =
        Content::Notice(t!("link.unlinked", accounts = names(std::slice::from_ref(&by.id))).into());
    for other in others.iter().filter(|it| it.platform != Platform::Terminal) {
        tx.post(other, place, &Outgoing::new(Destination::Person(other.clone()), word.clone()))
            .await?;
    }
    Ok(t!("link.unlinked", accounts = names(&others)).into())
}

fn names(accounts: &[PersonId]) -> String {
    accounts
        .iter()
        .map(|it| crate::text::inline_code(&it.to_string()))
        .collect::<Vec<_>>()
        .join(", ")
}

impl LinkRequest {
    /// All that the link would join. None if two of them are on one platform.
    async fn accounts(&self, tx: &mut Tx<'_>) -> anyhow::Result<Option<Vec<PersonId>>> {
        let mut accounts = Vec::new();
        for side in &self.0 {
            accounts.extend(tx.accounts_of(&side.person.id).await?);
        }
        accounts.sort();
        let is_distinct = accounts.windows(2).all(|pair| pair[0].platform != pair[1].platform);
        Ok(is_distinct.then_some(accounts))
    }

    async fn show(&self, tx: &mut Tx<'_>, code: &str, outcome: Option<&str>) -> anyhow::Result<()> {
        let button = |answer: &str, label: &str, style| Button {
            label: t!(label).into(),
            value: format!("link:{code}:{answer}"),
            style,
            typed: format!("!link {code} {answer}"),
        };
        for (side, other) in self.0.iter().zip(self.0.iter().rev()) {
            let theirs: Vec<_> =
                tx.accounts_of(&other.person.id).await?.iter().map(ToString::to_string).collect();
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
            tx.post(&side.person.id, &side.dm, &card.in_slot(format!("link/{code}"))).await?;
        }
        Ok(())
    }
}
