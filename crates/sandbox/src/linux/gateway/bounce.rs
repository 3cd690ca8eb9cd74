//! Learns where a datagram was bound for, from the ICMP error that it caused.
//!
//! The filter cannot see the address in a `sendmsg`, and stopping every one would slow all IPC. But every address is
//! local inside, so such a datagram comes back as "port unreachable", and one that is delivered costs nothing.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

const UDP: u8 = 17;
/// More than a socket's buffer holds.
const MOST_IN_A_ROW: usize = 1024;

/// Takes the errors that are waiting on a raw ICMP or ICMPv6 socket.
pub(super) fn destinations(socket: &OwnedFd) -> impl Iterator<Item = SocketAddr> {
    let receive = move |_| {
        let mut packet = [0; 128];
        rustix::io::read(socket, &mut packet).ok().map(|_| packet)
    };
    (0..MOST_IN_A_ROW).map_while(receive).filter_map(|packet| destination(&packet))
}

fn destination(packet: &[u8]) -> Option<SocketAddr> {
    // Each error has a header of 8 bytes, and then quotes the datagram. Only IPv4's comes with its own IP header.
    let (address, udp) = match packet {
        [1, 4, _, _, _, _, _, _, quoted @ ..] if quoted.get(6) == Some(&UDP) => {
            (IpAddr::from(*quoted.get(24..)?.first_chunk::<16>()?), quoted.get(40..)?)
        }
        _ => match after_ipv4_header(packet)? {
            [3, 3, _, _, _, _, _, _, quoted @ ..] if quoted.get(9) == Some(&UDP) => {
                (IpAddr::from(*quoted.get(16..)?.first_chunk::<4>()?), after_ipv4_header(quoted)?)
            }
            _ => return None,
        },
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(*udp.get(2..)?.first_chunk()?)))
}

fn after_ipv4_header(packet: &[u8]) -> Option<&[u8]> {
    packet.get(usize::from(packet.first()? & 0xf) * 4..)
}
