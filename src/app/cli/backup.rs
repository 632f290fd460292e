//! `teamhand export`, `import` and `restored`: write the store to a backup file, fill an empty
//! store from one, or mark a store that was restored with other tools.

use std::path::Path;

use anyhow::Context;

use super::signals::{Interrupt, stop_signal};
use crate::{app::config::Settings, features::knowledge, store::backup, text::counted};

const RESTORE_NOTICE: &str = "A request from before now may have been carried out since the backup was made, \
    so it asks a person before it changes anything in another system.";

pub async fn export(settings: &Settings, file: &Path) -> anyhow::Result<()> {
    // Handles signals, since a killed export would leave half of everybody's data in a hidden file.
    let stop = stop_signal(Interrupt::StopsProcess)?;
    let data_dir = settings.data_dir();
    let exporting = backup::export(&settings.config.store, &data_dir, file);
    let exported = stop.run_until_cancelled(exporting).await;
    let tally = exported.context("the export was stopped, and nothing was written.")??;
    println!("Exported {} to {}.", counted(tally.rows(), "record"), file.display());
    if tally.sealed_accounts() > 0 {
        let key = key_file(settings).unwrap_or("secret_key".into());
        println!(
            "People's MCP sign-ins in it are encrypted with {key}, which is not in the backup. Keep \
             that too, in another place."
        );
    }
    Ok(())
}

pub async fn import(settings: &Settings, file: &Path) -> anyhow::Result<()> {
    let tally = backup::import(&settings.config.store, &settings.data_dir(), file).await?;
    println!("Imported {} from {}.", counted(tally.rows(), "record"), file.display());
    println!("{RESTORE_NOTICE}");
    if tally.sealed_accounts() > 0 {
        let remedy = match key_file(settings) {
            Some(file) => format!("Set the same secret_key, or copy its key to {file}"),
            None => {
                "Check that secret_key is the same as there, or the text of its secret.key".into()
            }
        };
        println!(
            "People's MCP sign-ins open only with the key of the Teamhand that they came from. \
             {remedy}. Otherwise they have to sign in again."
        );
    }
    if tally.has_vectors() {
        let store = settings.open_store().await?;
        if let Err(error) = knowledge::enable_vectors(&store).await {
            println!("{error}. Until then, knowledge is searched by keyword only.");
        }
        store.close().await;
    }
    Ok(())
}

pub async fn restored(settings: &Settings) -> anyhow::Result<()> {
    let store = settings.open_existing_store().await?.context("there is no store in data_dir.")?;
    backup::mark_restored(&store).await?;
    store.close().await;
    println!("The store is marked as restored. {RESTORE_NOTICE}");
    Ok(())
}

/// The file that holds the key to people's sign-ins. None if `secret_key` is set in its place.
fn key_file(settings: &Settings) -> Option<String> {
    let file = settings.data_dir().join("secret.key");
    settings.secret_key().is_none().then(|| file.display().to_string())
}
