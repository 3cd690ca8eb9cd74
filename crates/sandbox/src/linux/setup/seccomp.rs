//! The seccomp filter: what is refused outright, and what is stopped for the host to judge.
//!
//! It is assembled here because seccompiler has no action that notifies.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};

use super::landlock::HOLDS_SOCKETS;
use crate::Watch;
use crate::platform::plan::{Network, Plan};
use crate::platform::protocol::Section;
use crate::platform::script::{Argument, Handover, Script, Slot, call};
use crate::platform::{metadata, witness};

const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// The x32 calling convention numbers its calls from here.
const FOREIGN_CALLS: u32 = 0x4000_0000;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const NOTIFY: u32 = libc::SECCOMP_RET_USER_NOTIF;
const FORBID: u32 = fail(libc::EPERM);
/// For calls that programs can do without, if they are told that the kernel lacks them.
const ABSENT: u32 = fail(libc::ENOSYS);

const fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// Calls that would undo the sandbox, or reach state that the whole machine shares.
const FORBIDDEN: &[i64] = &[
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_fsopen,
    libc::SYS_open_by_handle_at,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
];

/// Without namespaces, these reach the user's other processes.
const SHARED_MEMORY_AND_QUEUES: &[i64] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

type Code = Vec<u64>;

/// A condition on the low half of an argument.
#[derive(Clone, Copy)]
enum Test {
    Is(u32, u32),
    HasAny(u32, u32),
    /// On the high half.
    HighHasAny(u32),
}

pub(super) fn write(script: &mut Script, plan: &Plan) {
    let code = assemble(&rules(plan));
    let program = [code.len() as u64, code.as_slice().word(script)];
    script.doing(Section::Command, "install the seccomp filter");
    let mut flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    if kernel_is_at_least([5, 19]) {
        // Or a signal would restart a call that a person is being asked about.
        flags |= libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    }
    call!(script, SYS_seccomp(libc::SECCOMP_SET_MODE_FILTER, flags, program)).keep(Slot::FILE);
    script.hand_over(Slot::FILE, Handover::Notifications);
}

fn kernel_is_at_least(wanted: [u32; 2]) -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    release.split(['.', '-']).take(2).map(|number| number.parse().unwrap_or(0)).ge(wanted)
}

fn rules(plan: &Plan) -> BTreeMap<i64, Code> {
    let mut rules = BTreeMap::new();
    always(&mut rules, FORBIDDEN, FORBID);
    // The filter cannot see the flags of `clone3`, or what is queued on a ring.
    always(&mut rules, &[libc::SYS_clone3, libc::SYS_io_uring_setup], ABSENT);
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        rules.insert(call, cases(&[(&[Test::HasAny(0, libc::CLONE_NEWUSER as u32)], FORBID)], ALLOW));
    }
    let mut controls = vec![libc::TIOCSTI as u32, libc::TIOCLINUX as u32];
    if !plan.means.namespaces {
        controls.extend(metadata::CONTROLS);
    }
    rules.insert(libc::SYS_ioctl, one_of(1, &controls, FORBID, ALLOW));
    add_network(&mut rules, plan);
    add_witness(&mut rules, plan);
    if !plan.means.namespaces {
        add_stand_ins_for_namespaces(&mut rules);
    }
    if plan.sandbox.policy.restricts_commands() {
        add_gate(&mut rules, plan);
    }
    rules
}

fn add_network(rules: &mut BTreeMap<i64, Code>, plan: &Plan) {
    let holds_local_sockets = plan.means.namespaces || plan.means.landlock >= HOLDS_SOCKETS;
    let mut families = Vec::from_iter(holds_local_sockets.then_some(libc::AF_UNIX as u32));
    if plan.network != Network::Closed {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(i32::cast_unsigned));
    }
    let (allowed, internet) =
        (families.into_iter().map(|family| (family, ALLOW)), [libc::AF_INET, libc::AF_INET6]);
    // The host refuses these too, and can say so.
    let reported = internet
        .into_iter()
        .filter(|_| plan.sandbox.referee.is_heard())
        .map(|family| (family as u32, NOTIFY));
    rules.insert(libc::SYS_socket, by_value(0, allowed.chain(reported), fail(libc::EACCES)));
    if !holds_local_sockets {
        // One of a pair of datagram sockets can still send to any address.
        rules.insert(
            libc::SYS_socketpair,
            cases(&[(&[Test::HasAny(1, libc::SOCK_DGRAM as u32)], FORBID)], ALLOW),
        );
    }
    if plan.network == Network::Gateway {
        always(rules, &[libc::SYS_connect], NOTIFY);
        // By the length of its address, which leaves Unix sockets and connected ones alone.
        let lengths = [size_of::<libc::sockaddr_in>(), size_of::<libc::sockaddr_in6>()];
        rules.insert(libc::SYS_sendto, one_of(5, &lengths.map(|length| length as u32), NOTIFY, ALLOW));
    }
}

fn add_witness(rules: &mut BTreeMap<i64, Code>, plan: &Plan) {
    let notified = |(call, _): &(i64, _)| (*call, vec![give(NOTIFY)]);
    if plan.watch >= Watch::Writes {
        let writes = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC).cast_unsigned();
        let reads = if plan.watch >= Watch::Everything { NOTIFY } else { ALLOW };
        for &(call, flags) in witness::OPENS {
            rules.insert(call, cases(&[(&[Test::HasAny(flags as u32, writes)], NOTIFY)], reads));
        }
        rules.extend(witness::CHANGES.iter().map(notified));
    }
    if plan.watch >= Watch::Everything {
        rules.extend(witness::LOOKS.iter().map(notified));
    }
    if plan.limits.counts_processes() && plan.sandbox.referee.is_heard() {
        rules.insert(libc::SYS_exit_group, one_of(0, &[0], ALLOW, NOTIFY));
    }
}

fn add_stand_ins_for_namespaces(rules: &mut BTreeMap<i64, Code>) {
    always(rules, SHARED_MEMORY_AND_QUEUES, FORBID);
    always(rules, metadata::JUDGED, NOTIFY);
    always(rules, metadata::UNSUPPORTED, fail(libc::EOPNOTSUPP));
    rules.insert(libc::SYS_prlimit64, cases(&[(&[Test::Is(0, 0)], ALLOW)], FORBID));
    rules.insert(
        libc::SYS_setpriority,
        cases(&[(&[Test::Is(0, libc::PRIO_PROCESS as u32), Test::Is(1, 0)], ALLOW)], FORBID),
    );
}

/// A process may not give itself the mark of a granted program, forge the memory layout that the mark is tied
/// to, or take over a process that has it.
fn add_gate(rules: &mut BTreeMap<i64, Code>, plan: &Plan) {
    let locks = libc::RLIMIT_LOCKS as u32;
    always(rules, &[libc::SYS_execve, libc::SYS_execveat], NOTIFY);
    always(rules, &[libc::SYS_ptrace, libc::SYS_process_vm_writev], FORBID);
    rules.insert(libc::SYS_prctl, one_of(0, &[libc::PR_SET_MM as u32], FORBID, ALLOW));
    rules.insert(SYS_SETRLIMIT, one_of(0, &[locks], FORBID, ALLOW));
    let limits = [
        (&[Test::Is(1, locks), Test::HasAny(2, u32::MAX)][..], FORBID),
        (&[Test::Is(1, locks), Test::HighHasAny(2)], FORBID),
        (&[Test::Is(0, 0)], ALLOW),
    ];
    rules.insert(libc::SYS_prlimit64, cases(&limits, if plan.means.namespaces { ALLOW } else { FORBID }));
}

const SYS_SETRLIMIT: i64 = if cfg!(target_arch = "x86_64") { 160 } else { 164 };

fn always(rules: &mut BTreeMap<i64, Code>, calls: &[i64], action: u32) {
    rules.extend(calls.iter().map(|&call| (call, vec![give(action)])));
}

fn one_of(argument: u32, values: &[u32], action: u32, otherwise: u32) -> Code {
    by_value(argument, values.iter().map(|&value| (value, action)), otherwise)
}

fn by_value(argument: u32, actions: impl Iterator<Item = (u32, u32)>, otherwise: u32) -> Code {
    let tests: Vec<_> = actions.map(|(value, action)| ([Test::Is(argument, value)], action)).collect();
    cases(&tests.iter().map(|(test, action)| (&test[..], *action)).collect::<Vec<_>>(), otherwise)
}

/// Gives the action of the first case whose tests all pass.
fn cases(cases: &[(&[Test], u32)], otherwise: u32) -> Code {
    let mut code = Code::new();
    for (tests, action) in cases {
        for (later, test) in (0..tests.len() as u8).rev().zip(*tests) {
            let (offset, jump, value) = match *test {
                Test::Is(argument, value) => (16 + 8 * argument, BPF_JEQ, value),
                Test::HasAny(argument, bits) => (16 + 8 * argument, BPF_JSET, bits),
                Test::HighHasAny(argument) => (20 + 8 * argument, BPF_JSET, u32::MAX),
            };
            code.extend([load(offset), instruction(BPF_JMP | jump, [0, 2 * later + 1], value)]);
        }
        code.push(give(*action));
    }
    code.push(give(otherwise));
    code
}

fn assemble(rules: &BTreeMap<i64, Code>) -> Code {
    let rules: Vec<_> = rules.iter().map(|(&call, code)| (call as u32, code)).collect();
    let mut code = vec![
        load(4),
        instruction(BPF_JMP | BPF_JEQ, [1, 0], ARCHITECTURE),
        give(ABSENT),
        load(0),
        instruction(BPF_JMP | BPF_JGE, [0, 1], FOREIGN_CALLS),
        give(ABSENT),
    ];
    code.extend(search(&rules));
    code
}

/// A binary search by call number. On installing a filter the kernel runs it for every number, so a list would
/// slow each start.
fn search(rules: &[(u32, &Code)]) -> Code {
    let (lower, upper) = rules.split_at(rules.len() / 2);
    match upper.first().filter(|_| rules.len() > 6) {
        Some(&(middle, _)) => {
            let lower = search(lower);
            let fork = [
                instruction(BPF_JMP | BPF_JGE, [0, 1], middle),
                instruction(BPF_JMP | BPF_JA, [0, 0], lower.len() as u32),
            ];
            [&fork[..], &lower, &search(upper)].concat()
        }
        None => {
            let guarded = |&(call, code): &(u32, &Code)| {
                [&[instruction(BPF_JMP | BPF_JEQ, [0, code.len() as u8], call)], &code[..]].concat()
            };
            rules.iter().flat_map(guarded).chain([give(ALLOW)]).collect()
        }
    }
}

fn load(offset: u32) -> u64 {
    instruction(BPF_LD | BPF_W | BPF_ABS, [0, 0], offset)
}

fn give(action: u32) -> u64 {
    instruction(BPF_RET, [0, 0], action)
}

/// A `sock_filter` as one little-endian word.
fn instruction(code: u32, [if_true, if_false]: [u8; 2], value: u32) -> u64 {
    u64::from(code) | u64::from(if_true) << 16 | u64::from(if_false) << 24 | u64::from(value) << 32
}
