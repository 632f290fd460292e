//! `teamhand console`: stores and prints a one-time link that signs in to the web console, and
//! warns if the server does not answer its health check.

use anyhow::ensure;
use teamhand_protocol::{PersonId, Platform};
use url::Url;

use super::health::probe;
use crate::{
    app::{config::Settings, console::issue_sign_in_link},
    store::Store,
};

pub async fn run(settings: &Settings, person: &PersonId) -> anyhow::Result<()> {
    let platform = person.platform;
    ensure!(
        platform == Platform::Terminal || settings.document.has_section(platform.as_str()),
        "{platform} is not configured, so nobody from there can sign in. Leave the person out to sign in as yourself."
    );
    let (store, http) = (settings.open_store().await?, &settings.config.http);
    print_link(&store, &http.public_url(http.listen)?, person).await?;
    store.close().await;
    // With port 0, only the server itself knows its port, so it cannot be probed.
    if http.listen.port() != 0
        && let Err(error) = probe(settings, "healthz").await
    {
        eprintln!(
            "warning: {error}\nThe link opens only while Teamhand serves. `teamhand console --serve` \
             serves, and prints a link."
        );
    }
    Ok(())
}

pub(super) async fn print_link(
    store: &Store,
    public_url: &Url,
    person: &PersonId,
) -> anyhow::Result<()> {
    let mut tx = store.begin().await?;
    let link = issue_sign_in_link(&mut tx, public_url, person, None).await?;
    tx.commit().await?;
    eprintln!("This link signs in as {person}. It works once, within 10 minutes:");
    println!("{link}");
    Ok(())
}
