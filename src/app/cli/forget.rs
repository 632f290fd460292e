//! `teamhand forget`: erases everything that is stored of one person and their linked accounts.
//! Without `--yes`, it first asks for confirmation on standard input.

use std::io::{Write, stderr, stdin};

use anyhow::{bail, ensure};
use teamhand_protocol::PersonId;

use crate::{
    app::{
        config::Settings,
        feature_list::{FeatureParts, all_features},
    },
    engine::erase::erase_person,
    store::audience,
    text::counted,
};

/// Returns the accounts that were erased: the person's, and those that they had linked.
pub async fn run(
    settings: &Settings,
    person: &PersonId,
    confirmed: bool,
) -> anyhow::Result<Vec<PersonId>> {
    let store = settings.open_store().await?;
    let accounts = audience::accounts(store.on(), person).await?;
    let names = accounts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if !confirmed {
        write!(
            stderr(),
            "This erases everything that is stored of {names}, for good. Type yes to go on: "
        )?;
        let Some(line) = stdin().lines().next().transpose()? else {
            bail!("nothing was erased, since there was no answer. Add --yes to go on without one.");
        };
        ensure!(["y", "yes"].contains(&line.trim().to_lowercase().as_str()), "nothing was erased.");
    }
    let features = all_features(&settings.config, &FeatureParts::offline(settings)?);
    let erased = erase_person(&store, &features, &accounts).await;
    store.close().await;
    match erased? {
        0 => println!("Nothing was stored of {names}."),
        rows => println!("Erased {} of {names}.", counted(rows, "record")),
    }
    Ok(accounts)
}
