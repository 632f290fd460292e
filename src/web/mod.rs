//! Re-exports web access.

pub use teamhand_web::*;

pub mod hosts {
    pub use teamhand_net::Hosts;
}

pub fn refusal(url: &url::Url, allowed: &hosts::Hosts) -> Option<String> {
    teamhand_net::check_url(url, allowed).err().map(|error| error.to_string())
}
