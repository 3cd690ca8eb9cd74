//! A loopback port with no grant is the sandbox's own. A connection to it is a refusal only if it would have
//! reached a server of the host's, and finds none inside.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::platform::caller::Caller;

/// Listing the host's sockets takes the kernel a millisecond or more, so one list serves a run of connections.
const FRESH: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(in crate::platform) struct Loopback {
    on_host: Option<(Instant, BTreeSet<u16>)>,
}

impl Loopback {
    pub(in crate::platform) fn is_withheld(&mut self, port: u16, caller: &Caller) -> bool {
        self.on_host.take_if(|(listed, _)| listed.elapsed() > FRESH);
        let (_, on_host) =
            self.on_host.get_or_insert_with(|| (Instant::now(), served_ports("/proc/self/net".as_ref())));
        on_host.contains(&port) && !served_ports(&caller.in_proc("net")).contains(&port)
    }
}

fn served_ports(network: &Path) -> BTreeSet<u16> {
    const LISTENING: &str = "0A";
    let port = |row: &str| {
        let mut columns = row.split_whitespace();
        let (local, state) = (columns.nth(1)?, columns.nth(1)?);
        u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok().filter(|_| state == LISTENING)
    };
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(network.join(table)).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
