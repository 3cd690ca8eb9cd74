//! Process 1 builds the file system while the command's process makes the network and its filter. Here they meet.
//!
//! ```text
//! process 1:  layout ── hears ── joins the network ── tells ─────────────────── hears the line close
//! command:    network ── tells ── filter ──────────── hears ── Landlock ── exec
//! ```

use crate::platform::protocol::Section;
use crate::platform::script::{Script, Slot, call};

/// The command's process, in a pid namespace.
const COMMAND: i32 = 2;

pub(super) fn begin(script: &mut Script) {
    script.doing(Section::Ground, "make a line to the command");
    // No low number is in use.
    call!(script, SYS_socketpair(libc::AF_UNIX, libc::SOCK_SEQPACKET, 0, [0_u64]));
    for (made, slot) in [(0, Slot::TO_COMMAND), (1, Slot::TO_INIT)] {
        call!(script, SYS_dup3(made, slot, libc::O_CLOEXEC));
        call!(script, SYS_close(made));
    }
}

/// Ends the layout, and the command's work on the network.
pub(super) fn release_command(script: &mut Script, has_network: bool) {
    script.doing(Section::Network, "tell the init");
    call!(script, SYS_close(Slot::TO_COMMAND));
    // Process 1 must be able to join it, and the gate to read the first exec's arguments.
    call!(script, SYS_prctl(libc::PR_SET_DUMPABLE, 1));
    tell(script, Slot::TO_INIT);

    script.doing(Section::Layout, "join the command's network");
    call!(script, SYS_close(Slot::TO_INIT));
    hear(script, Slot::TO_COMMAND);
    if has_network {
        call!(script, SYS_pidfd_open(COMMAND, 0)).keep(Slot::FILE);
        call!(script, SYS_setns(Slot::FILE, libc::CLONE_NEWNET));
    }
    script.doing(Section::Layout, "start the command");
    call!(script, SYS_close_range(Slot::parked(0), Slot::parked(crate::Command::LAST_DESCRIPTOR), 0));
    script.optional_if(true, |script| {
        tell(script, Slot::TO_COMMAND);
        hear(script, Slot::TO_COMMAND);
        hear(script, Slot::TO_COMMAND);
    });
}

pub(super) fn wait_for_init(script: &mut Script) {
    script.doing(Section::Command, "wait for the init");
    hear(script, Slot::TO_INIT);
    // This fails if all that was heard was its end.
    tell(script, Slot::TO_INIT);
}

fn tell(script: &mut Script, line: Slot) {
    call!(script, SYS_sendto(line, "!", 1, libc::MSG_NOSIGNAL, 0, 0));
}

fn hear(script: &mut Script, line: Slot) {
    call!(script, SYS_read(line, [0_u64], 1));
}
