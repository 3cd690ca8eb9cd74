//! Sets up a network with no way out, in which the gateway can listen.

use std::net::Ipv4Addr;

use libc::{AF_INET, AF_INET6, AF_NETLINK, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM};

use crate::Mechanism;
use crate::platform::gateway::{OWN_ADDRESS, RESOLVER};
use crate::platform::plan::Plan;
use crate::platform::protocol::Section;
use crate::platform::script::{Handover, Label, Script, Slot, call};

/// The index of `lo` in a new network namespace.
const LOOPBACK: u32 = 1;

pub(super) fn enter(script: &mut Script, section: Section) {
    script.begin(section, Label::Trying(Mechanism::Namespaces, "make a network namespace".to_owned()));
    call!(script, SYS_unshare(libc::CLONE_NEWNET));
}

pub(super) fn write(script: &mut Script, plan: &Plan) {
    enter(script, Section::Network);
    script.doing(Section::Network, "set up the network");
    call!(script, SYS_socket(AF_INET, SOCK_DGRAM | libc::SOCK_NONBLOCK, 0)).keep(Slot::FILE);
    // An `ifreq`: the name, then the flags.
    let bring_up = [u64::from_ne_bytes(*b"lo\0\0\0\0\0\0"), 0, libc::IFF_UP as u64, 0, 0];
    call!(script, SYS_ioctl(Slot::FILE, libc::SIOCSIFFLAGS as u64, bring_up));
    let address = [
        &(AF_INET as u16).to_ne_bytes()[..],
        &RESOLVER.port().to_be_bytes(),
        &RESOLVER.ip().octets(),
        &[0; 8],
    ]
    .concat();
    call!(script, SYS_bind(Slot::FILE, address.as_slice(), address.len()));
    script.hand_over(Slot::FILE, Handover::Resolver);

    call!(script, SYS_socket(AF_NETLINK, SOCK_RAW, libc::NETLINK_ROUTE)).keep(Slot::FILE);
    for request in [add_address(OWN_ADDRESS), make_everything_local(AF_INET), make_everything_local(AF_INET6)]
    {
        call!(script, SYS_write(Slot::FILE, request.as_slice(), request.len()));
    }
    script.optional_if(true, |script| {
        for (family, protocol) in [(AF_INET, libc::IPPROTO_ICMP), (AF_INET6, libc::IPPROTO_ICMPV6)] {
            call!(script, SYS_socket(family, SOCK_RAW | libc::SOCK_NONBLOCK, protocol)).keep(Slot::FILE);
            script.hand_over(Slot::FILE, Handover::Bounces);
        }
    });
    if plan.sandbox.policy.grants_network() {
        offer_sockets(script);
    }
}

/// Writes how process 1 makes a socket for the gateway to listen on.
fn offer_sockets(script: &mut Script) {
    for (section, family) in [(Section::Ipv4Socket, AF_INET), (Section::Ipv6Socket, AF_INET6)] {
        script.doing(section, "make a socket");
        call!(script, SYS_socket(family, SOCK_STREAM | libc::SOCK_NONBLOCK, 0)).keep(Slot::FILE);
        // To bind an address that no interface has.
        call!(script, SYS_setsockopt(Slot::FILE, libc::IPPROTO_IP, libc::IP_FREEBIND, [1_u64], 4));
        script.hand_over(Slot::FILE, Handover::Socket);
    }
}

/// `ip address add ADDRESS/32 dev lo`. With only 127.0.0.1, C libraries take the machine to have no IPv4.
fn add_address(address: Ipv4Addr) -> Vec<u8> {
    let fields = [[AF_INET as u8, 32, 0, libc::RT_SCOPE_UNIVERSE], LOOPBACK.to_ne_bytes()];
    request(libc::RTM_NEWADDR, fields.as_flattened(), libc::IFA_LOCAL, address.octets())
}

/// `ip route add local default dev lo`, so that a connection to any address can be accepted here.
fn make_everything_local(family: i32) -> Vec<u8> {
    let kind = [libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
    let fields = [[family as u8, 0, 0, 0], kind, [0; 4]];
    request(libc::RTM_NEWROUTE, fields.as_flattened(), libc::RTA_OIF, LOOPBACK.to_ne_bytes())
}

/// A netlink request with one attribute.
fn request(kind: u16, fields: &[u8], attribute: u16, value: [u8; 4]) -> Vec<u8> {
    let length = 16 + fields.len() as u32 + 8;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_CREATE) as u16;
    let header = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
    [&header, fields, &8_u16.to_ne_bytes(), &attribute.to_ne_bytes(), &value].concat()
}
