//! `teamhand forget`.

use std::io::{BufRead, Write, stderr, stdin};

use anyhow::{bail, ensure};
use teamhand_protocol::PersonId;

use crate::{config::Settings, store::Store, text::counted};

/// Returns the accounts that were erased: the person's, and those that they had linked.
pub async fn forget(
    settings: &Settings,
    person: &PersonId,
    confirmed: bool,
) -> anyhow::Result<Vec<PersonId>> {
    let store = Store::open(settings).await?;
    let accounts = store.accounts_of(person).await?;
    let names = accounts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if !confirmed {
        write!(
            stderr(),
            "This erases everything that is stored of {names}, for good. Type yes to go on: "
        )?;
        let mut line = String::new();
        if stdin().lock().read_line(&mut line)? == 0 {
            bail!("nothing was erased, since there was no answer. Add --yes to go on without one.");
        }
        ensure!(["y", "yes"].contains(&line.trim().to_lowercase().as_str()), "nothing was erased.");
    }
    let erased = store.erase(&accounts).await;
    store.close().await;
    match erased? {
        0 => println!("Nothing was stored of {names}."),
        rows => println!("Erased {} of {names}.", counted(rows, "record")),
    }
    Ok(accounts)
}
