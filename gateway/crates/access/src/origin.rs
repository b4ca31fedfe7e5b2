//! Where a request really comes from.

use http::header::{ACCEPT_LANGUAGE, ORIGIN, REFERER, USER_AGENT};
use http::{HeaderMap, HeaderName, Method};
use ipnet::IpNet;
use qferry_rules::caller::Origin;
use std::net::{IpAddr, SocketAddr};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_MODE: HeaderName = HeaderName::from_static("sec-fetch-mode");
const SNS_MESSAGE_TYPE: HeaderName = HeaderName::from_static("x-amz-sns-message-type");

/// Follows `X-Forwarded-*` back from the connection's `peer`, as far as proxies are trusted.
pub fn behind_proxies(peer: Origin, trusted: &[IpNet], headers: &HeaderMap) -> Origin {
    let is_trusted = |address: IpAddr| trusted.iter().any(|network| network.contains(&address));
    if !is_trusted(peer.address) {
        return peer;
    }
    let mut address = peer.address;
    for hop in last_first(headers, "x-forwarded-for") {
        let bare = hop.parse().or_else(|_| hop.parse().map(|with: SocketAddr| with.ip()));
        match bare {
            Ok(hop) if is_trusted(address) => address = hop.to_canonical(),
            _ => break,
        }
    }
    let scheme = last_first(headers, "x-forwarded-proto").next();
    let secure = scheme.map_or(peer.secure, |scheme| scheme.eq_ignore_ascii_case("https"));
    Origin { address, secure }
}

/// Only the end of the list was written by a proxy; the start may be the client's invention.
fn last_first<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> {
    let lines = headers.get_all(name).into_iter().rev();
    lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim)
}

/// Whether a web page made the browser send this. We serve no page here, so any page is foreign.
pub fn is_from_a_web_page(method: &Method, headers: &HeaderMap) -> bool {
    match headers.get(FETCH_SITE) {
        _ if headers.contains_key(ORIGIN) => true,
        Some(site) => site != "none",
        // A browser's GET over plain HTTP has neither header, unless it goes to loopback by its
        // address or as localhost. Whether a page caused it cannot be told, so each one counts.
        None => matches!(*method, Method::GET | Method::HEAD) && is_from_a_browser(headers),
    }
}

/// A page can drop the `Referer`, and some browsers let it replace the `User-Agent`. It cannot
/// drop `Accept-Language`. Node.js sends that too, but with a header that a page cannot add.
fn is_from_a_browser(headers: &HeaderMap) -> bool {
    let agent = headers.get(USER_AGENT).map(|agent| agent.as_bytes()).unwrap_or_default();
    agent.starts_with(b"Mozilla/")
        || headers.contains_key(REFERER)
        || (headers.contains_key(ACCEPT_LANGUAGE) && !headers.contains_key(FETCH_MODE))
}

/// Refuses a request that SNS delivery sent. A subscriber chooses where a delivery goes, but cannot
/// remove this header, so no subscription can make the gateway act on one of its own listeners.
pub fn check_not_a_delivery(headers: &HeaderMap) -> Result<(), &'static str> {
    match headers.contains_key(SNS_MESSAGE_TYPE) {
        true => Err("A gateway's own listeners cannot be the subscribers of a topic."),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(peer: &str, forwarded_for: &str) -> (String, bool) {
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", forwarded_for.parse().unwrap());
        headers.insert("x-forwarded-proto", "https".parse().unwrap());
        let peer = Origin { address: peer.parse().unwrap(), secure: false };
        let origin = behind_proxies(peer, &["10.0.0.0/8".parse().unwrap()], &headers);
        (origin.address.to_string(), origin.secure)
    }

    #[test]
    fn only_trusted_proxies_are_believed() {
        assert_eq!(seen("192.0.2.1", "198.51.100.7"), ("192.0.2.1".into(), false));
        assert_eq!(seen("10.0.0.1", "198.51.100.7:99, 10.0.0.2"), ("198.51.100.7".into(), true));
        assert_eq!(seen("10.0.0.1", "10.9.9.9, 198.51.100.7"), ("198.51.100.7".into(), true));
    }
}
