//! Opens a document that an answer cites, for a person who may read it in private.

use teamhand_protocol::{Freshness, Membership, Profile};

use super::{Knowledge, chunks::Chunk, storage};
use crate::{
    domain::{ChunkId, Citation, Memberships},
    engine::directory::Directories,
    store::Audience,
};

pub struct CitedDocument {
    pub name: String,
    pub text: String,
    /// The passage that was cited. None if the document has changed since.
    pub passage: Option<Chunk>,
}

impl Knowledge {
    /// Reads the document of a passage, or else the present one whose name has this
    /// [key](Citation::name_key). None both if there is none and if the person may not read it.
    pub async fn cited_document(
        &self,
        (reader, audience): (&Profile, &Audience),
        directories: Directories<'_>,
        passage: ChunkId,
        name_key: &str,
    ) -> anyhow::Result<Option<CitedDocument>> {
        let (store, mut known) = (&self.store, Memberships::new());
        if self.collections.needs_memberships(audience) {
            directories.look_up_groups(audience.person(), Freshness::Now, &mut known).await;
        }
        let readable =
            self.collections.open_to(audience, reader.membership == Membership::Member, &known);
        let found = match storage::passages(store, &readable, &[(passage, 0.0)]).await?.pop() {
            Some(it) => Some((it.document, it.document_info.name, Some(it.chunk))),
            None => {
                let mut all = storage::document_names(store, &readable).await?.into_iter();
                let named = all.find(|(_, name)| Citation::name_key(name) == name_key);
                named.map(|(id, name)| (id, name, None))
            }
        };
        let Some((id, name, passage)) = found else { return Ok(None) };
        let text = storage::document_text(store, &readable, id).await?;
        Ok(text.map(|text| CitedDocument { name, text, passage }))
    }
}
