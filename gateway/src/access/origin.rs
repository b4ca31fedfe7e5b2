//! Where a request really comes from.

use http::header::ORIGIN;
use http::{HeaderMap, HeaderName};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, SocketAddr};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub address: IpAddr,
    /// The client used TLS.
    pub secure: bool,
}

impl Origin {
    /// Follows `X-Forwarded-*` back from the connection's peer, as far as proxies are trusted.
    pub fn behind(self, trusted: &[IpNet], headers: &HeaderMap) -> Self {
        let is_trusted = |address: IpAddr| trusted.iter().any(|network| network.contains(&address));
        if !is_trusted(self.address) {
            return self;
        }
        let mut address = self.address;
        for hop in last_first(headers, "x-forwarded-for") {
            let bare = hop.parse().or_else(|_| hop.parse().map(|with: SocketAddr| with.ip()));
            match bare {
                Ok(hop) if is_trusted(address) => address = hop.to_canonical(),
                _ => break,
            }
        }
        let scheme = last_first(headers, "x-forwarded-proto").next();
        let secure = scheme.map_or(self.secure, |scheme| scheme.eq_ignore_ascii_case("https"));
        Self { address, secure }
    }
}

/// Only the end of the list was written by a proxy; the start may be the client's invention.
fn last_first<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> {
    let lines = headers.get_all(name).into_iter().rev();
    lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim)
}

/// Whether a web page made the browser send this. We serve no page here, so any page is foreign.
pub fn is_from_a_web_page(headers: &HeaderMap) -> bool {
    headers.contains_key(ORIGIN) || headers.get(FETCH_SITE).is_some_and(|site| site != "none")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(peer: &str, forwarded_for: &str) -> (String, bool) {
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", forwarded_for.parse().unwrap());
        headers.insert("x-forwarded-proto", "https".parse().unwrap());
        let peer = Origin { address: peer.parse().unwrap(), secure: false };
        let origin = peer.behind(&["10.0.0.0/8".parse().unwrap()], &headers);
        (origin.address.to_string(), origin.secure)
    }

    #[test]
    fn only_trusted_proxies_are_believed() {
        assert_eq!(seen("192.0.2.1", "198.51.100.7"), ("192.0.2.1".into(), false));
        assert_eq!(seen("10.0.0.1", "198.51.100.7:99, 10.0.0.2"), ("198.51.100.7".into(), true));
        assert_eq!(seen("10.0.0.1", "10.9.9.9, 198.51.100.7"), ("198.51.100.7".into(), true));
    }
}
