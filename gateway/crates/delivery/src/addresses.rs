//! Which addresses outgoing HTTP may go to.

use ipnet::IpNet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use url::{Host, Url};

/// Metadata services outside the link-local range: Azure's, Alibaba's, and Oracle's older one.
const METADATA_V4: [Ipv4Addr; 3] = [
    Ipv4Addr::new(168, 63, 129, 16),
    Ipv4Addr::new(100, 100, 100, 200),
    Ipv4Addr::new(192, 0, 0, 192),
];

/// AWS's services, and Google's metadata, over IPv6.
const METADATA_V6: [[u16; 2]; 2] = [[0xfd00, 0xec2], [0xfd20, 0xce]];

#[derive(Clone, Debug)]
pub struct AddressRules {
    all_private: bool,
    allowed: Vec<IpNet>,
}

impl AddressRules {
    /// For the operator's own endpoints.
    pub fn anywhere() -> Self {
        Self { all_private: true, allowed: Vec::new() }
    }

    /// A gateway that listens only on loopback has only local callers, who may name any private address.
    pub fn of_subscribers(allowed: &[IpNet], listens_on_loopback: bool) -> Self {
        Self { all_private: listens_on_loopback, allowed: allowed.into() }
    }

    pub fn check(&self, address: IpAddr) -> Result<(), &'static str> {
        let address = carried_inside(address);
        let (never, private) = match address {
            IpAddr::V4(it) => {
                let [first, second, ..] = it.octets();
                let is_shared =
                    (first, second >> 6) == (100, 1) || (first, second >> 1) == (198, 9);
                let is_odd = first == 0 || first >= 224;
                (
                    it.is_link_local() || METADATA_V4.contains(&it) || is_odd,
                    it.is_private() || is_shared,
                )
            }
            IpAddr::V6(it) => {
                let [first, second, ..] = it.segments();
                let is_odd = it.is_unspecified() || it.is_multicast();
                let is_global = first >> 13 == 1;
                (
                    it.is_unicast_link_local() || METADATA_V6.contains(&[first, second]) || is_odd,
                    !is_global,
                )
            }
        };
        let is_allowed =
            self.all_private || self.allowed.iter().any(|range| range.contains(&address));
        match (never, private || address.is_loopback()) {
            (true, _) => {
                Err("is a link-local, metadata or reserved address, which is never called")
            }
            (_, true) if !is_allowed => {
                Err("is a private address that sns.allow_networks does not list")
            }
            _ => Ok(()),
        }
    }

    /// A name is checked when it is resolved, for each connection.
    pub fn check_url(&self, text: &str) -> Result<Url, &'static str> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("must be an http:// or https:// URL")?;
        match url.host() {
            Some(Host::Ipv4(address)) => self.check(address.into())?,
            Some(Host::Ipv6(address)) => self.check(address.into())?,
            _ => {}
        }
        Ok(url)
    }
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn carried_inside(address: IpAddr) -> IpAddr {
    let v4 = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into();
    match address {
        IpAddr::V6(it) if it != Ipv6Addr::LOCALHOST => match it.segments() {
            [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
            | [0x64, 0xff9b, .., high, low]
            | [0x2002, high, low, ..] => v4(high, low),
            _ => address,
        },
        _ => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rules: &AddressRules, host: &str) -> bool {
        rules.check_url(&format!("http://{host}/")).is_ok()
    }

    #[test]
    fn metadata_addresses_are_refused_however_they_are_spelled_and_whatever_is_allowed() {
        let everything = ["0.0.0.0/0", "::/0"].map(|range| range.parse().unwrap()).into();
        let rules = AddressRules { all_private: true, allowed: everything };
        let hosts = "169.254.169.254 2852039166 0xa9.0xfe.0xa9.0xfe 0251.0376.0251.0376 \
                     [::ffff:169.254.169.254] [64:ff9b::a9fe:a9fe] [2002:a9fe:a9fe::] [fe80::1] \
                     [fd00:ec2::254] 168.63.129.16 100.100.100.200 0.0.0.0 [::] 224.0.0.1";
        for host in hosts.split_whitespace() {
            assert!(!allows(&rules, host), "{host}");
        }
    }

    #[test]
    fn private_addresses_need_the_operators_word() {
        let rules =
            AddressRules { all_private: false, allowed: vec!["10.1.0.0/16".parse().unwrap()] };
        for host in [
            "127.0.0.1",
            "[::1]",
            "10.2.0.1",
            "192.168.0.1",
            "100.64.0.1",
            "[fd12::1]",
            "[::ffff:172.16.0.1]",
        ] {
            assert!(!allows(&rules, host) && allows(&AddressRules::anywhere(), host), "{host}");
        }
        for host in ["10.1.0.1", "203.0.113.5", "[2001:db8::1]", "example.com"] {
            assert!(allows(&rules, host), "{host}");
        }
    }
}
