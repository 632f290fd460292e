//! The `[dingtalk]` table of the configuration, and the hosts that follow from it.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use teamhand_protocol::{Misconfigured, base_url};
use url::Url;

const API: &str = "https://api.dingtalk.com";
const OAPI: &str = "https://oapi.dingtalk.com";

pub const COPY_CREDENTIALS: &str = "copy the Client ID and Client Secret from the app's \
    Credentials page (凭证与基础信息) at https://open-dev.dingtalk.com";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DingTalkConfig {
    pub client_id: String,
    pub client_secret: SecretString,
    /// Stands in for DingTalk's own hosts: a proxy or a test server, over HTTP or HTTPS.
    pub api_url: Option<String>,
    /// Takes uploads. It follows `api_url` if only that is set.
    pub oapi_url: Option<String>,
    /// The organisation's CorpId, where it is needed before any message has told it.
    pub corp_id: Option<String>,
    /// A card template of the operator's own, in place of DingTalk's shared one.
    pub card_template_id: Option<String>,
    /// Shows slow answers while they are written, which spends the monthly quota fast.
    #[serde(default)]
    pub streaming: bool,
}

pub struct Credentials {
    pub id: String,
    pub secret: SecretString,
}

impl DingTalkConfig {
    pub(crate) fn credentials(&self) -> Result<Credentials, Misconfigured> {
        let filled = |key: &str, text: &str| match text.trim() {
            "" => Err(Misconfigured(format!("dingtalk.{key} is empty; {COPY_CREDENTIALS}"))),
            text => Ok(text.to_owned()),
        };
        Ok(Credentials {
            id: filled("client_id", &self.client_id)?,
            secret: filled("client_secret", self.client_secret.expose_secret())?.into(),
        })
    }
}

/// The only hosts that the adapter talks to.
pub struct Hosts {
    api: Url,
    oapi: Url,
    are_dingtalks: bool,
}

impl Hosts {
    pub fn new(api_url: Option<&str>, oapi_url: Option<&str>) -> Result<Self, Misconfigured> {
        let api: Url = base_url("dingtalk.api_url", api_url.unwrap_or(API), API)?;
        let are_dingtalks = root(&api) == API;
        let usual = if are_dingtalks { OAPI } else { api.as_str() };
        let oapi: Url = base_url("dingtalk.oapi_url", oapi_url.unwrap_or(usual), OAPI)?;
        if are_dingtalks && root(&oapi) != OAPI {
            return Err(Misconfigured(
                "dingtalk.oapi_url points away from DingTalk, but dingtalk.api_url does not; \
                 set both, or neither"
                    .into(),
            ));
        }
        Ok(Self { api, oapi, are_dingtalks })
    }

    pub fn api(&self, path: &str) -> String {
        format!("{}{path}", root(&self.api))
    }

    pub fn oapi(&self, path: &str) -> String {
        format!("{}{path}", root(&self.oapi))
    }

    pub fn need_certificates(&self) -> bool {
        self.api.scheme() == "https" || self.oapi.scheme() == "https"
    }

    /// The address of a webhook or a socket that DingTalk handed out, if it may be followed.
    /// A socket's comes back as the HTTP address of its handshake.
    pub fn admit(&self, address: &str) -> Option<Url> {
        self.admit_under(Url::parse(address).ok()?, &[".dingtalk.com"])
    }

    /// DingTalk keeps files on Alibaba's storage, and gives plain HTTP addresses for them.
    pub fn admit_file(&self, address: &str) -> Option<Url> {
        let mut url = Url::parse(address).ok()?;
        if self.are_dingtalks {
            url.set_scheme("https").ok()?;
        }
        self.admit_under(url, &[".dingtalk.com", ".aliyuncs.com"])
    }

    fn admit_under(&self, mut url: Url, domains: &[&str]) -> Option<Url> {
        let scheme = match url.scheme() {
            "https" | "wss" => "https",
            "http" | "ws" => "http",
            _ => return None,
        };
        url.set_scheme(scheme).ok()?;
        let host = url.host_str()?;
        let admitted = if self.are_dingtalks {
            scheme == "https" && domains.iter().any(|domain| host.ends_with(domain))
        } else {
            [&self.api, &self.oapi].iter().any(|base| {
                base.host_str() == Some(host) && (scheme == "https" || base.scheme() == "http")
            })
        };
        admitted.then_some(url)
    }
}

fn root(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_only_dingtalks_hosts_are_followed_and_only_over_tls() {
        let hosts = Hosts::new(Some("https://api.dingtalk.com/"), None).unwrap();
        assert_eq!(hosts.oapi("/media/upload"), "https://oapi.dingtalk.com/media/upload");
        let socket = hosts.admit("wss://wss-open-connection.dingtalk.com:443/connect").unwrap();
        assert_eq!(socket.as_str(), "https://wss-open-connection.dingtalk.com/connect");
        let file = hosts.admit_file("http://files.oss-cn-shenzhen.aliyuncs.com/a%2Fb.file?x=1");
        assert_eq!(
            file.unwrap().as_str(),
            "https://files.oss-cn-shenzhen.aliyuncs.com/a%2Fb.file?x=1"
        );

        for address in [
            "http://oapi.dingtalk.com/robot",
            "https://notdingtalk.com/robot",
            "https://oapi.dingtalk.com@elsewhere.example/robot",
            "https://files.aliyuncs.com/robot",
        ] {
            assert_eq!(hosts.admit(address), None, "{address}");
        }
    }

    #[test]
    fn an_api_url_has_to_be_a_web_address_that_paths_can_be_added_to() {
        for url in
            ["proxy.example", "ftp://proxy.example", "http://a.example?b", "http://a.example#"]
        {
            let Misconfigured(why) = Hosts::new(Some(url), None).err().expect(url);
            assert!(why.starts_with("dingtalk.api_url is not the base"), "{why}");
        }
        assert!(Hosts::new(Some("HTTP://proxy.example/a%3Fb"), None).is_ok());
    }

    #[test]
    fn with_an_api_url_nothing_goes_to_another_host() {
        let hosts = Hosts::new(Some("http://127.0.0.1:1/ding"), None).unwrap();
        assert_eq!(hosts.oapi("/media/upload"), "http://127.0.0.1:1/ding/media/upload");
        assert!(hosts.admit("ws://127.0.0.1:2/connect").is_some());
        assert_eq!(hosts.admit("https://oapi.dingtalk.com/robot"), None);
        assert_eq!(hosts.admit_file("https://files.aliyuncs.com/a.file"), None);

        let encrypted = Hosts::new(Some("https://proxy.example"), None).unwrap();
        assert_eq!(encrypted.admit("ws://proxy.example/connect"), None);
        assert!(Hosts::new(None, Some("https://proxy.example")).is_err());
    }
}
