//! The messages between Teamhand and a sandbox's stages, in frames that start with their length.
//!
//! The launcher reads a [`LaunchPlan`] and its files. The supervisor reads a [`RunRequest`] and its
//! files, says that it is ready, awaits [`Start`], sends how the command finished and its output,
//! and then answers each path with that file's content.

use std::{
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net,
    },
};

use anyhow::ensure;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::UnixStream,
};

use super::launcher::Isolation;
use crate::{changes::FileSource, config::Limits};

const MAX_MESSAGE_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct LaunchPlan {
    pub isolation: Isolation,
    pub disk_bytes: u64,
    pub skills: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RunRequest {
    pub command: Vec<String>,
    pub limits: Limits,
    pub has_proxy: bool,
    pub workspace: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Start;

/// Teamhand's end of the socket.
pub struct HostSocket(pub UnixStream);

impl HostSocket {
    pub async fn send(&mut self, message: &impl Serialize) -> anyhow::Result<()> {
        self.send_bytes(&serde_json::to_vec(message)?).await
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        self.0.write_u64(bytes.len() as u64).await?;
        Ok(self.0.write_all(bytes).await?)
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        Ok(serde_json::from_slice(&self.receive_bytes(MAX_MESSAGE_BYTES).await?)?)
    }

    pub async fn receive_bytes(&mut self, max: u64) -> anyhow::Result<Vec<u8>> {
        let length = self.0.read_u64().await?;
        ensure!(length <= max, "it sent more than it may");
        let mut bytes = vec![0; usize::try_from(length)?];
        self.0.read_exact(&mut bytes).await?;
        Ok(bytes)
    }

    /// Waits until the supervisor is ready. Returns the proxy's listening socket, if it sent one.
    pub async fn ready(&mut self) -> anyhow::Result<Option<OwnedFd>> {
        let receive = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut extras = RecvAncillaryBuffer::new(&mut space);
            let mut byte = [0];
            let parts = &mut [IoSliceMut::new(&mut byte)];
            if recvmsg(&self.0, parts, &mut extras, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Ok(extras.drain().find_map(|extra| match extra {
                RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
                _ => None,
            }))
        };
        Ok(self.0.async_io(Interest::READABLE, receive).await?)
    }
}

impl FileSource for HostSocket {
    async fn fetch(&mut self, files: &[(String, u64)]) -> anyhow::Result<Vec<Vec<u8>>> {
        let mut contents = Vec::new();
        for (path, size) in files {
            self.send(path).await?;
            contents.push(self.receive_bytes(*size).await?);
        }
        Ok(contents)
    }
}

/// A stage's end of the socket. It is unbuffered, so the launcher leaves the supervisor's frames.
pub struct StageSocket(pub net::UnixStream);

impl StageSocket {
    pub fn open() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let bytes = serde_json::to_vec(message)?;
        self.send_from(bytes.as_slice(), bytes.len() as u64)
    }

    pub fn send_from(&mut self, source: impl Read, length: u64) -> io::Result<()> {
        self.0.write_all(&length.to_be_bytes())?;
        copy_exactly(source, &mut self.0, length)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut bytes = Vec::new();
        self.receive_into(&mut bytes)?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    pub fn receive_into(&mut self, target: &mut impl Write) -> io::Result<()> {
        let mut length = [0; 8];
        self.0.read_exact(&mut length)?;
        copy_exactly(&self.0, target, u64::from_be_bytes(length))
    }

    /// Tells Teamhand that the supervisor is ready, and passes it the proxy's listening socket.
    pub fn ready(&mut self, proxy: Option<BorrowedFd>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extras = SendAncillaryBuffer::new(&mut space);
        if proxy.is_some() {
            extras.push(SendAncillaryMessage::ScmRights(proxy.as_slice()));
        }
        sendmsg(&self.0, &[IoSlice::new(&[1])], &mut extras, SendFlags::empty())?;
        Ok(())
    }
}

fn copy_exactly(source: impl Read, target: &mut impl Write, length: u64) -> io::Result<()> {
    if io::copy(&mut source.take(length), target)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}
