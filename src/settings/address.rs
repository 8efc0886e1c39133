//! Resolves the addresses on which the server listens.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use anyhow::anyhow;

/// Resolves `text`, the value of the setting `name`. A port alone, as in `:3002`, is on `default_ip`.
pub fn resolve(name: &str, text: &str, default_ip: IpAddr) -> anyhow::Result<Option<SocketAddr>> {
    let text = match text.strip_prefix(':') {
        Some(port) if default_ip.is_ipv6() => format!("[{default_ip}]:{port}"),
        Some(port) => format!("{default_ip}:{port}"),
        None => text.to_owned(),
    };
    let found =
        text.to_socket_addrs().map_err(|error| anyhow!("{name}: `{text}` is not a host and a port: {error}"))?;
    Ok(found.min())
}

/// Returns the address that listens on both IPv6 and IPv4, or only on IPv4 if the machine has no IPv6.
pub fn all_interfaces() -> IpAddr {
    match socket2::Socket::new(socket2::Domain::IPV6, socket2::Type::STREAM, None) {
        Ok(_) => Ipv6Addr::UNSPECIFIED.into(),
        Err(_) => Ipv4Addr::UNSPECIFIED.into(),
    }
}
