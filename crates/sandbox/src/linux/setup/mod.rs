//! Writes a plan as a script. Within each section the steps run in the order in which they are written here.

#![allow(clippy::unnecessary_cast, reason = "the types of some constants differ between glibc and musl")]

mod handshake;
pub(super) mod landlock;
mod mounts;
mod network;
mod seccomp;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::Path;

use libc::{AT_FDCWD, O_CLOEXEC};
use rustix::process::{getegid, geteuid};

use super::gate;
use super::layout::{LIST_OF_LINKS, earlier_copies};
use super::plan::{Ground, Plan};
use super::processors::Processors;
use super::program::{self, SHELL};
use super::protocol::{CHILDREN, CONTROL, Section};
use super::script::{Argument, Label, Script, Slot, call};
use crate::{Command, Mechanism, Watch};

const SIGNAL_SET_SIZE: usize = 8;

/// Writes what the keeper does, and what process 1 can do before the layout is known. With no `ground`, there are
/// namespaces and nothing outside them.
pub(super) fn begin(ground: Option<&Ground>) -> Script {
    let mut begun = Script::new();
    let script = &mut begun;
    detach_keeper(script);
    ground.inspect(|ground| ground.limits.write(script));
    if let Some(scratch) = ground.and_then(|ground| ground.scratch.as_ref()) {
        make_scratch(script, scratch);
        become_init(script);
    } else {
        enter_namespaces(script);
        become_init(script);
        mounts::begin(script);
        if ground.is_none_or(|ground| ground.watch == Watch::Reads && ground.means.fuse) {
            mounts::offer_root(script);
        }
    }
    landlock::begin(script);
    handshake::begin(script);
    begun
}

/// Writes the rest.
pub(super) fn finish(
    script: &mut Script,
    plan: &Plan,
    command: &Command,
    descriptors: &BTreeMap<u8, OwnedFd>,
    processors: Option<Processors>,
) {
    script.wall = plan.sandbox.policy.limits().wall;
    for section in [Section::Layout, Section::Network] {
        park(script, section, descriptors);
    }
    if processors.is_some() {
        Processors::bring_command_here(script);
    }
    if plan.means.namespaces {
        network::write(script, plan);
        mounts::write(script, plan);
    }
    if plan.sandbox.home.is_none() {
        furnish_home(script, plan, Section::Layout);
    }
    landlock::add_rules(script, plan, descriptors);
    handshake::release_command(script, plan.means.namespaces);

    for file in plan.layout.to_remove.iter().map(|file| plan.layout.inside(file)) {
        script.doing(Section::Last, format!("remove {}", file.display()));
        script.optional_if(true, |script| {
            script.locate(file.parent().unwrap_or(&file), Slot::FILE);
            call!(script, SYS_unlinkat(Slot::FILE, file.file_name().unwrap_or_default(), 0));
        });
    }

    leave_the_init(script, command);
    drop_privileges(script);
    gate::clear_mark(script);
    seccomp::write(script, plan);
    handshake::wait_for_init(script);
    processors.inspect(|processors| processors.release_both(script));
    landlock::apply(script, plan);
    if plan.sandbox.home.is_some() {
        furnish_home(script, plan, Section::Command);
    }
    script.doing(Section::Command, format!("start in {}", plan.start.display()));
    call!(script, SYS_chdir(plan.start));
    exec(script, plan, command, descriptors);
}

/// A script that only tries the namespaces, and perhaps a view.
pub(super) fn trial(with_view: bool) -> Script {
    let mut trial = Script::new();
    let script = &mut trial;
    enter_namespaces(script);
    mounts::begin(script);
    network::enter(script, Section::Ground);
    if with_view {
        script.doing(Section::Layout, "find the root");
        mounts::mount_view(script, Path::new(mounts::ROOT));
    }
    script.doing(Section::Command, "end");
    call!(script, SYS_exit(0));
    trial
}

/// In a session of its own, the keeper outlives a signal to the host's whole group, and nothing inside has the
/// caller's terminal as its own.
fn detach_keeper(script: &mut Script) {
    script.doing(Section::Keeper, "detach from the host");
    call!(script, SYS_prctl(libc::PR_SET_NAME, "sandbox-init"));
    call!(script, SYS_setsid(0));
    // What the host ignores would be ignored inside, and with SIGCHLD there would be nothing to wait for.
    let default_action = [0_u64; 4].word(script);
    for signal in (1..32).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal)) {
        call!(script, SYS_rt_sigaction(signal, default_action, 0, SIGNAL_SET_SIZE));
    }
}

/// Moves the descriptors that came with the script clear of the numbers that the command will know them by.
fn park(script: &mut Script, section: Section, descriptors: &BTreeMap<u8, OwnedFd>) {
    script.doing(section, "take the descriptors");
    for (received, &number) in (1_i32..).zip(descriptors.keys()) {
        call!(script, SYS_dup3(received, Slot::parked(number), O_CLOEXEC));
    }
    call!(script, SYS_close_range(0, CONTROL - 1, 0));
}

fn make_scratch(script: &mut Script, scratch: &Path) {
    script.doing(Section::Keeper, format!("make {}", scratch.display()));
    for folder in [scratch, &scratch.join("home"), &scratch.join("tmp")] {
        call!(script, SYS_mkdirat(AT_FDCWD, folder, 0o700));
    }
    script.doing(Section::Cleanup, "remove the scratch folder");
    for folder in [&scratch.join("home"), &scratch.join("tmp"), scratch] {
        call!(script, SYS_unlinkat(AT_FDCWD, folder, libc::AT_REMOVEDIR)).may_fail();
    }
    let remove = r#"! [ -d "$0" ] || rm -rf -- "$0" || { chmod -R u+rwx -- "$0"; rm -rf -- "$0"; }"#;
    let arguments = script.strings(["sh".as_ref(), "-c".as_ref(), remove.as_ref(), scratch.as_os_str()]);
    let environment = script.strings(["PATH=/usr/bin:/bin"]);
    call!(script, SYS_execve("/bin/sh", arguments, environment)).may_fail();
}

/// The user keeps their own ids, and no others exist.
fn enter_namespaces(script: &mut Script) {
    script.namespaces = libc::CLONE_NEWUSER
        | libc::CLONE_NEWNS
        | libc::CLONE_NEWPID
        | libc::CLONE_NEWIPC
        | libc::CLONE_NEWUTS;
    script.begin(
        Section::Ground,
        Label::Trying(Mechanism::Namespaces, "map the user in a namespace".to_owned()),
    );
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    script.write_file("/proc/self/setgroups", 0, "deny");
    script.write_file("/proc/self/uid_map", 0, &format!("{user} {user} 1"));
    script.write_file("/proc/self/gid_map", 0, &format!("{group} {group} 1"));
    call!(script, SYS_mount(0, "/", 0, libc::MS_REC | libc::MS_PRIVATE, 0));
}

fn become_init(script: &mut Script) {
    script.doing(Section::Ground, "become the init");
    // Nothing inside may trace it or open its descriptors.
    call!(script, SYS_prctl(libc::PR_SET_DUMPABLE, 0));
    call!(script, SYS_prctl(libc::PR_SET_CHILD_SUBREAPER, 1));
    let child_ended = [1_u64 << (libc::SIGCHLD - 1)];
    call!(script, SYS_rt_sigprocmask(libc::SIG_BLOCK, child_ended, 0, SIGNAL_SET_SIZE));
    call!(script, SYS_signalfd4(-1, child_ended, SIGNAL_SET_SIZE, libc::SFD_NONBLOCK)).keep(Slot(CHILDREN));
}

fn leave_the_init(script: &mut Script, command: &Command) {
    script.doing(Section::Command, "start a session");
    call!(script, SYS_rt_sigprocmask(libc::SIG_SETMASK, [0_u64], 0, SIGNAL_SET_SIZE));

    call!(script, SYS_setsid(0));
    if command.owns_terminal {
        script.doing(Section::Command, "take the terminal");
        call!(script, SYS_ioctl(Slot::parked(0), libc::TIOCSCTTY as u64, 0));
    }
}

/// With no new privileges, not even root's exec brings a capability back.
fn drop_privileges(script: &mut Script) {
    const CAPABILITY_VERSION_3: u64 = 0x2008_0522;
    script.doing(Section::Command, "drop privileges");
    // This bounds only what an exec can gain. An ordinary user outside a namespace may not, and has none to lose.
    for capability in 0..=40 {
        call!(script, SYS_prctl(libc::PR_CAPBSET_DROP, capability)).may_fail();
    }
    call!(script, SYS_prctl(libc::PR_SET_NO_NEW_PRIVS, 1));
    call!(script, SYS_capset([CAPABILITY_VERSION_3], [0_u64; 3]));
}

/// A kept home is the command's to change, so it must be furnished with no more rights than the command has.
fn furnish_home(script: &mut Script, plan: &Plan, section: Section) {
    script.doing(section, "furnish the home");
    let in_home = plan.layout.home_links.iter().map(|(name, target)| (plan.home.join(name), target));
    for (link, target) in
        in_home.chain(plan.layout.private_links.iter().map(|(link, target)| (link.clone(), target)))
    {
        let above: Vec<_> = link
            .ancestors()
            .skip(1)
            .take_while(|above| plan.layout.at(above).is_none() && *above != plan.home)
            .collect();
        for folder in above.into_iter().rev() {
            call!(script, SYS_mkdirat(AT_FDCWD, folder, 0o755)).may_fail();
        }
        call!(script, SYS_symlinkat(target, AT_FDCWD, link)).may_fail();
    }
    if plan.sandbox.home.is_some() {
        for name in earlier_copies().chain([LIST_OF_LINKS.to_owned()]) {
            call!(script, SYS_unlinkat(AT_FDCWD, plan.home.join(name), 0)).may_fail();
        }
    }
    for (name, text) in &plan.layout.home_files {
        script.optional_if(true, |script| {
            script.write_file(plan.home.join(name), libc::O_CREAT | libc::O_EXCL, text)
        });
    }
}

fn exec(script: &mut Script, plan: &Plan, command: &Command, descriptors: &BTreeMap<u8, OwnedFd>) {
    script.doing(Section::Command, "pass the descriptors");
    for &number in descriptors.keys() {
        call!(script, SYS_dup3(Slot::parked(number), i32::from(number), 0));
    }
    if let Some(open_files) = plan.sandbox.open_files {
        let hard = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum.unwrap_or(u64::MAX);
        call!(script, SYS_prlimit64(0, libc::RLIMIT_NOFILE as i32, [open_files.min(hard), hard], 0));
    }

    let assign = |(name, value): (&OsString, &OsString)| [name.as_os_str(), value].join("=".as_ref());
    let environment = script.strings(plan.variables.0.iter().map(assign));
    let words: Vec<u64> = command.arguments.iter().map(|word| word.word(script)).chain([0]).collect();
    let arguments = [&[command.program.word(script)], &words[..]].concat().as_slice().word(script);
    script.begin(Section::Command, Label::Exec);
    // So that even an empty `PATH` ends in "not found".
    call!(script, SYS_faccessat(AT_FDCWD, "", 0)).may_fail();
    for candidate in program::candidates(plan, &command.program) {
        // An exec may be stopped for the gate, and most folders of `PATH` do not hold the program.
        call!(script, SYS_faccessat(AT_FDCWD, candidate, 0)).may_fail();
        call!(script, SYS_execve(candidate, arguments, environment)).only_after_success().may_fail();
        let for_shell = [&[SHELL.word(script), candidate.word(script)], &words[..]].concat();
        call!(script, SYS_execve(SHELL, for_shell.as_slice(), environment))
            .only_after(libc::ENOEXEC)
            .may_fail();
    }
}
