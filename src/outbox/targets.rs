//! Where a webhook may point: to public addresses, and to the networks that the operator has allowed.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use crate::error::{Code, Result};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

/// The addresses that may be public: all of IPv4, and IPv6's global unicast. That leaves out the IPv6 forms that carry
/// an IPv4 address, except for Teredo and 6to4, which [`SPECIAL`] lists.
static CANDIDATES: LazyLock<Vec<IpNet>> = LazyLock::new(|| networks("0.0.0.0/0 2000::/3"));
/// IANA's special-purpose ranges, multicast, and the address of Azure's host services.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
         192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
         2001::/23 2001:db8::/32 2002::/16 3fff::/20",
    )
});

#[derive(Clone, Default)]
pub struct Targets {
    pub allowed: Arc<[IpNet]>,
    pub demands_tls: bool,
}

impl Targets {
    /// Checks a URL that a client sends. A name that does not resolve yet is accepted, since each connection is
    /// checked again.
    pub async fn admit(&self, url: &str) -> Result<()> {
        let url = self.parse(url)?;
        let Some(name) = url.domain() else { return Ok(()) };
        match tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((name, 0))).await {
            Ok(Ok(found)) => self.permitted(found).map(drop),
            _ => Ok(()),
        }
    }

    /// An address in the URL itself never comes to the resolver, so it is checked here.
    pub fn parse(&self, url: &str) -> Result<Url> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Code::InvalidField.field("url", "must be an http or https URL"))?;
        if self.demands_tls && url.scheme() != "https" {
            return Err(Code::ForbiddenTarget.field("url", "must be https, because this installation demands TLS"));
        }
        let address = match url.host() {
            Some(Host::Ipv4(address)) => IpAddr::V4(address),
            Some(Host::Ipv6(address)) => IpAddr::V6(address),
            _ => return Ok(url),
        };
        self.permitted([SocketAddr::new(address, 0)])?;
        Ok(url)
    }

    fn permitted(&self, addresses: impl IntoIterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>> {
        let permitted: Vec<_> = addresses.into_iter().filter(|address| self.permits(address.ip())).collect();
        if permitted.is_empty() {
            let problem =
                "leads to an address that is not public. The operator can allow it in WEBHOOK_ALLOWED_NETWORKS";
            return Err(Code::ForbiddenTarget.field("url", problem));
        }
        Ok(permitted)
    }

    fn permits(&self, address: IpAddr) -> bool {
        let is_in = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address.to_canonical()));
        is_in(&self.allowed) || (is_in(&CANDIDATES) && !is_in(&SPECIAL))
    }
}

/// The connection is made to the very addresses that were checked, so a name cannot change in between.
impl Resolve for Targets {
    fn resolve(&self, name: Name) -> Resolving {
        let targets = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            Ok(Box::new(targets.permitted(found)?.into_iter()) as Addrs)
        })
    }
}

fn networks(text: &str) -> Vec<IpNet> {
    text.split_whitespace().map(|network| network.parse().expect("it is a network")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing here connects, or looks a name up.
    fn verdict(targets: &Targets, host: &str) -> Result<(), Code> {
        targets.parse(&format!("https://{host}/hook")).map(drop).map_err(|error| error.code)
    }

    #[test]
    fn only_public_addresses_are_permitted_however_they_are_spelled() {
        let refused = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0.0.0.0 10.1.2.3 172.31.255.255 192.168.0.1 \
            169.254.169.254 100.100.100.200 224.0.0.1 255.255.255.255 [::1] [::] [fe80::1] [fd00::1] [ff02::1] \
            [::ffff:10.0.0.1] [::10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [2001::1] user@127.0.0.1";
        for host in refused.split_whitespace() {
            assert_eq!(verdict(&Targets::default(), host), Err(Code::ForbiddenTarget), "{host}");
        }
        for host in ["93.184.216.34", "172.32.0.1", "[2606:2800::1]", "[::ffff:93.184.216.34]"] {
            assert_eq!(verdict(&Targets::default(), host), Ok(()), "{host}");
        }
        assert_eq!(Targets::default().parse("file:///etc/hosts").map_err(|error| error.code), Err(Code::InvalidField));
    }

    #[test]
    fn the_operator_allows_only_what_is_named() {
        let targets = Targets { allowed: networks("10.1.0.0/16").into(), ..Targets::default() };
        assert_eq!(
            [verdict(&targets, "10.1.2.3"), verdict(&targets, "10.2.0.1")],
            [Ok(()), Err(Code::ForbiddenTarget)]
        );
        let found = ["127.0.0.1:0", "10.1.0.1:0"].map(|address| address.parse().unwrap());
        assert_eq!(targets.permitted(found).unwrap(), found[1..]);
    }
}
