//! Encrypts stored MCP accounts with AES-256-GCM under `secret_key`. Without that setting, it reads
//! the file `secret.key` in the data directory, and creates it if need be.

use std::{
    io::{ErrorKind, Write},
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Once,
};

use anyhow::Context;
use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    pbkdf2::{self, PBKDF2_HMAC_SHA256},
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;
use tokio::sync::OnceCell;

use crate::{domain::random_code, engine::tools::McpSettings};

/// The key is stretched, since the operator's may be a phrase that could be guessed.
const PBKDF2_ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
const SALT: &[u8] = b"teamhand accounts";

/// Holds the key, which is derived when it is first needed.
pub struct Vault {
    configured: Option<SecretString>,
    folder: PathBuf,
    key: OnceCell<RandomizedNonceKey>,
    logged_wrong_key: Once,
}

impl Vault {
    pub fn new(settings: &McpSettings<'_>) -> Self {
        Self {
            configured: settings.secret_key.cloned(),
            folder: settings.sandbox.data_dir.clone(),
            key: OnceCell::new(),
            logged_wrong_key: Once::new(),
        }
    }

    /// Encrypts a value, which can be decrypted only for the same `purpose`.
    pub async fn seal(&self, purpose: &str, value: &impl Serialize) -> anyhow::Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(value)?;
        let nonce = self.key().await?.seal_in_place_append_tag(Aad::from(purpose), &mut bytes)?;
        Ok([&nonce.as_ref()[..], &bytes].concat())
    }

    /// Decrypts a value. None if it was encrypted under another key.
    pub async fn open<T: DeserializeOwned>(
        &self,
        purpose: &str,
        sealed: &[u8],
    ) -> anyhow::Result<Option<T>> {
        let key = self.key().await?;
        let opened = sealed.split_first_chunk::<NONCE_LEN>().and_then(|(nonce, bytes)| {
            let mut bytes = bytes.to_vec();
            let plain = key.open_in_place(Nonce::from(nonce), Aad::from(purpose), &mut bytes);
            serde_json::from_slice(plain.ok()?).ok()
        });
        if opened.is_none() {
            self.logged_wrong_key.call_once(|| {
                tracing::error!(
                    "a linked account cannot be decrypted, so people have to link again: secret_key has \
                     changed, or differs between replicas. Give them all the key that was used before."
                );
            });
        }
        Ok(opened)
    }

    async fn key(&self) -> anyhow::Result<&RandomizedNonceKey> {
        let (configured, folder) = (self.configured.clone(), self.folder.clone());
        let derive = move || {
            let phrase = configured.map_or_else(|| from_file(&folder), Ok)?;
            let (mut key, phrase) = ([0; 32], phrase.expose_secret().trim().as_bytes());
            pbkdf2::derive(PBKDF2_HMAC_SHA256, PBKDF2_ROUNDS, SALT, phrase, &mut key);
            anyhow::Ok(RandomizedNonceKey::new(&AES_256_GCM, &key)?)
        };
        self.key.get_or_try_init(|| async { tokio::task::spawn_blocking(derive).await? }).await
    }
}

/// Reads `secret.key` in `folder`, and first creates it if there is none.
fn from_file(folder: &Path) -> anyhow::Result<SecretString> {
    let path = folder.join("secret.key");
    let read = || {
        if !path.exists() {
            // A temporary file is private to its owner, and only one process can give it the name.
            let mut file = NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", random_code(52))?;
            file.as_file().sync_all()?;
            match file.persist_noclobber(&path).map_err(|failure| failure.error) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        std::fs::read_to_string(&path).map(SecretString::from)
    };
    read().with_context(|| format!("cannot use {}; set secret_key instead", path.display()))
}
