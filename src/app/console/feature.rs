//! The `!console` command, which sends a sign-in link in private, and the deletion of console
//! sessions, posts and conversations when a person is erased or they expire.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use rust_i18n::t;
use teamhand_protocol::{Destination, PersonId, RoomKind};
use url::Url;

use super::issue_sign_in_link;
use crate::{
    engine::{
        commands::{
            Action, ActionResult, Command, CommandContext, Invocation, Response, SlashArgument,
        },
        deactivation::owners_in,
        feature::Feature,
    },
    store::{Cutoffs, Outgoing, Store, Tx, erasure, outbox, retention},
};

/// Holds the base of links to the console's pages, which is known once the server listens.
pub struct ConsoleFeature(pub Arc<Mutex<Url>>);

#[async_trait]
impl Feature for ConsoleFeature {
    fn commands(&self) -> Vec<Command> {
        let public_url = self.0.clone();
        let send_link =
            move |_: &Invocation<'_>| Response::act(SendLink(public_url.lock().clone()));
        vec![Command::new("console", send_link).in_help().with_slash(SlashArgument::None)]
    }

    async fn holders(&self, store: &Store) -> anyhow::Result<Vec<PersonId>> {
        owners_in(store, "SELECT DISTINCT owner FROM console_sessions").await
    }

    async fn revoke(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        erasure::delete_rows(tx, &["DELETE FROM console_sessions WHERE owner = $1"], person).await
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        let deletions = [
            "DELETE FROM console_sessions WHERE owner = $1",
            "DELETE FROM web_posts WHERE owner = $1",
            "DELETE FROM web_conversations WHERE owner = $1",
        ];
        erasure::delete_rows(tx, &deletions, person).await
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        const LEFTOVERS: [&str; 2] = [
            "DELETE FROM console_sessions WHERE expires_at < $1",
            "UPDATE web_posts SET attachment = NULL WHERE is_own = 1 AND created_at < $1 AND attachment IS NOT NULL",
        ];
        const OLD_POSTS: &str = "DELETE FROM web_posts WHERE id IN (SELECT id FROM web_posts WHERE created_at < $1 LIMIT 1000)";
        const OLD_CONVERSATIONS: [&str; 2] = [
            "DELETE FROM web_conversations WHERE active_at < $1",
            "UPDATE web_conversations SET title = '' WHERE titled_at < $1 AND title <> ''",
        ];
        const OLD_FILES: &str = "UPDATE web_posts SET attachment = NULL WHERE created_at < $1 AND attachment IS NOT NULL";
        retention::prune(store, &LEFTOVERS, cutoffs.leftovers).await?;
        let history = cutoffs.history.max(Some(cutoffs.deliveries));
        retention::prune(store, &[OLD_POSTS], history).await?;
        retention::prune(store, &OLD_CONVERSATIONS, history).await?;
        retention::prune(store, &[OLD_FILES], cutoffs.files).await
    }
}

/// Sends the person a link that signs them in.
struct SendLink(Url);

#[async_trait]
impl Action for SendLink {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, .. } = context;
        let link = issue_sign_in_link(tx, &self.0, &by.id, Some(&by.id)).await?;
        let text = t!("gateway.console_link", link = link).into();
        let notice = Outgoing::secret(Destination::private(&by.id, place), text);
        outbox::post(tx, &by.id, place, &notice).await?;
        Ok((place.kind != RoomKind::Direct).then(|| t!("gateway.link_by_dm").into()).into())
    }
}
