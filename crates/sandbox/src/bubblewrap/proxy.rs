//! A sandbox's only way out: an HTTP proxy that runs in Teamhand and connects to listed hosts.

use std::{convert::Infallible, io, net::SocketAddr, os::fd::OwnedFd, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use teamhand_net::{Hosts, is_public, parse_authority};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, lookup_host},
    time::timeout,
};
use url::{Host, Position, Url};

const MAX_CONNECTIONS: usize = 32;
const MAX_HEAD_BYTES: usize = 32 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves the proxy on `listener`, or waits forever without one. Dropping the future closes every
/// connection.
pub async fn serve(listener: Option<OwnedFd>, hosts: &Hosts) -> io::Result<Infallible> {
    let Some(listener) = listener.map(std::net::TcpListener::from) else {
        return std::future::pending().await;
    };
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                connections.push(relay(accepted?.0, hosts));
            }
            // A broken connection is the command's to report.
            Some(_) = connections.next() => {}
        }
    }
}

/// A client's request to reach a host.
struct Request {
    host: Host,
    port: u16,
    is_tunnel: bool,
    /// What the host is sent first.
    first_bytes: Vec<u8>,
}

/// An HTTP status line and the reason to send with it.
struct Refusal(&'static str, String);

async fn relay(mut client: TcpStream, hosts: &Hosts) -> io::Result<()> {
    let opened = async {
        let request = read(&mut client).await?;
        Ok((connect(&request.host, request.port, hosts).await?, request))
    };
    let (mut server, request) = match opened.await {
        Ok(opened) => opened,
        Err(Refusal(status, why)) => {
            let length = why.len();
            let head =
                format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}");
            return client.write_all(format!("{head}\r\n\r\n{why}").as_bytes()).await;
        }
    };
    if request.is_tunnel {
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    }
    server.write_all(&request.first_bytes).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

async fn read(client: &mut TcpStream) -> Result<Request, Refusal> {
    let unreadable = || Refusal("400 Bad Request", "Send CONNECT, or an http:// URL.".into());
    let mut bytes = Vec::with_capacity(4096);
    while bytes.len() < MAX_HEAD_BYTES && client.read_buf(&mut bytes).await.is_ok_and(|n| n > 0) {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut head = httparse::Request::new(&mut headers);
        if let httparse::Status::Complete(length) = head.parse(&bytes).map_err(|_| unreadable())? {
            return parse_request(&head, &bytes[length..]).ok_or_else(unreadable);
        }
    }
    Err(unreadable())
}

fn parse_request(head: &httparse::Request, rest: &[u8]) -> Option<Request> {
    let (method, target) = (head.method?, head.path?);
    if method == "CONNECT" {
        let (host, port) = parse_authority(target)?;
        return Some(Request { host, port: port?, is_tunnel: true, first_bytes: rest.to_vec() });
    }
    let url = Url::parse(target).ok().filter(|url| url.scheme() == "http")?;
    let path = &url[Position::BeforePath..Position::AfterQuery];
    let name = &url[Position::BeforeHost..Position::AfterPort];
    // The connection is tied to this host, so the client must not use it for the next one.
    let start = format!("{method} {path} HTTP/1.{}\r\nHost: {name}\r\n", head.version?);
    let mut first_bytes = format!("{start}Connection: close\r\n").into_bytes();
    let replaced = ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];
    for header in head.headers.iter() {
        if !replaced.iter().any(|name| header.name.eq_ignore_ascii_case(name)) {
            first_bytes.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    first_bytes.extend([b"\r\n", rest].concat());
    let (host, port) = (url.host()?.to_owned(), url.port_or_known_default()?);
    Some(Request { host, port, is_tunnel: false, first_bytes })
}

async fn connect(host: &Host, port: u16, hosts: &Hosts) -> Result<TcpStream, Refusal> {
    let refusal = |status, why| Refusal(status, format!("{host}:{port} {why}."));
    // The name is checked before any look-up, since a name can itself carry data out.
    if !hosts.contains(host, port) {
        return Err(refusal("403 Forbidden", "is not among the sandbox's allow_hosts"));
    }
    let Ok(Ok(found)) = timeout(CONNECT_TIMEOUT, lookup_host(format!("{host}:{port}"))).await
    else {
        return Err(refusal("502 Bad Gateway", "was not found"));
    };
    let is_allowed =
        |it: &SocketAddr| is_public(it.ip()) || hosts.allows_private(host, it.ip(), port);
    let addresses: Vec<_> = found.filter(is_allowed).collect();
    if addresses.is_empty() {
        return Err(refusal("403 Forbidden", "leads to a private address that is not listed"));
    }
    // Only the checked addresses are used, since a second look-up could give others.
    for address in addresses {
        if let Ok(Ok(server)) = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            return Ok(server);
        }
    }
    Err(refusal("502 Bad Gateway", "does not answer"))
}
