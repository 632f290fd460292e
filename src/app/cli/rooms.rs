//! `teamhand rooms`: lists the rooms that the bot is in. It asks the platforms for them and for names.

use std::io::Write;

use clap::Subcommand;
use teamhand_text::one_line;

use crate::{
    app::{
        config::{AdapterResult, Settings},
        feature_list::search_policy,
    },
    engine::directory::Directories,
    features::room_settings::RoomReader,
};

#[derive(Subcommand)]
pub enum RoomsCommand {
    /// List the rooms that the bot is in, with their owners and settings
    List,
}

pub async fn run(
    RoomsCommand::List: RoomsCommand,
    settings: &Settings,
    adapters: Vec<AdapterResult>,
) -> anyhow::Result<()> {
    settings.config.locale.activate();
    let (rules, adapters) =
        (settings.room_rules()?, adapters.into_iter().collect::<Result<Vec<_>, _>>()?);
    let (store, search) = (settings.open_store().await?, search_policy(&settings.config));
    let reader = RoomReader {
        store: &store,
        directories: Directories(&adapters),
        rules: &rules,
        search: &search,
    };
    let mut text = String::new();
    for place in reader.all_rooms().await? {
        let room = reader.read(&place).await?;
        text += &format!("{} · {}\n", place.room(), room.name);
        text.extend(
            room.lines
                .iter()
                .map(|(label, value)| format!("    {label}: {}\n", one_line(value, 300))),
        );
    }
    store.close().await;
    Ok(std::io::stdout()
        .write_all(if text.is_empty() { "The bot is in no room.\n" } else { &text }.as_bytes())?)
}
