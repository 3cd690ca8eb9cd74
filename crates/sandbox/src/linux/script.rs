//! Writes the list of system calls that the init runs, in the format of `protocol`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use super::protocol::{self, BASE, CONTROL, HEADER_WORDS, SECTIONS, STEP_WORDS, Section};
use crate::Mechanism;

/// A descriptor in the init. The script chooses the numbers, so data that holds one can be written ahead.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot(pub(super) usize);

impl Slot {
    pub(super) const FILE: Self = Self(34);
    pub(super) const TREE: Self = Self(35);
    pub(super) const RULES: Self = Self(36);

    /// The two ends of the line between process 1 and the command's.
    pub(super) const TO_COMMAND: Self = Self(56);
    pub(super) const TO_INIT: Self = Self(57);

    /// Holds the file that joins the command to its first or second cgroup.
    pub(super) const fn cgroup(index: usize) -> Self {
        Self(37 + index)
    }

    /// Holds what will be the command's descriptor `number`.
    pub(super) const fn parked(number: u8) -> Self {
        Self(40 + number as usize)
    }
}

/// A descriptor that the script hands to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handover {
    /// The FUSE connection of the layout's nth view.
    View(u32),
    /// The seccomp listener.
    Notifications,
    /// The UDP socket of the resolver.
    Resolver,
    /// A TCP socket that the host asked for.
    Socket,
    /// The FUSE connection of the root.
    Skeleton,
    /// The file system that holds the private folders.
    Private,
    /// The sandbox's `/proc`.
    Processes,
    /// A raw socket that hears of the datagrams that reached no one.
    Bounces,
}

impl Handover {
    fn encode(self) -> [u32; 2] {
        match self {
            Self::View(index) => [0, index],
            Self::Notifications => [1, 0],
            Self::Resolver => [2, 0],
            Self::Socket => [3, 0],
            Self::Skeleton => [4, 0],
            Self::Private => [5, 0],
            Self::Processes => [6, 0],
            Self::Bounces => [7, 0],
        }
    }

    pub(super) fn decode(kind: u32, index: u32) -> Option<Self> {
        let all = [
            Self::View(index),
            Self::Notifications,
            Self::Resolver,
            Self::Socket,
            Self::Skeleton,
            Self::Private,
            Self::Processes,
            Self::Bounces,
        ];
        all.into_iter().find(|handover| handover.encode() == [kind, index])
    }
}

/// What it means when a step fails.
#[derive(Clone, Debug)]
pub(super) enum Label {
    /// The start fails: "cannot ...".
    Doing(String),
    /// This machine lacks the mechanism: "cannot ...".
    Trying(Mechanism, String),
    /// The command's program cannot be run.
    Exec,
}

/// An argument of a system call. Text and bytes are stored in the script, and passed by address.
pub(super) trait Argument {
    fn word(&self, script: &mut Script) -> u64;
}

macro_rules! plain_arguments {
    ($($integer:ty),*) => {$(
        impl Argument for $integer {
            fn word(&self, _: &mut Script) -> u64 {
                *self as u64
            }
        }
    )*};
}
plain_arguments!(i32, u32, u64, usize);

impl Argument for Slot {
    fn word(&self, _: &mut Script) -> u64 {
        self.0 as u64
    }
}

impl Argument for [u8] {
    fn word(&self, script: &mut Script) -> u64 {
        let address = BASE + script.data.len();
        script.data.extend_from_slice(self);
        // Ends a C string, and aligns what comes next.
        script.data.resize((script.data.len() + 1).next_multiple_of(8), 0);
        address as u64
    }
}

impl Argument for [u64] {
    fn word(&self, script: &mut Script) -> u64 {
        self.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<u8>>().as_slice().word(script)
    }
}

impl<const N: usize> Argument for [u64; N] {
    fn word(&self, script: &mut Script) -> u64 {
        self.as_slice().word(script)
    }
}

macro_rules! text_arguments {
    ($($text:ty),*) => {$(
        impl Argument for $text {
            fn word(&self, script: &mut Script) -> u64 {
                AsRef::<OsStr>::as_ref(self).as_bytes().word(script)
            }
        }
    )*};
}
text_arguments!(str, String, OsStr, std::ffi::OsString, Path, std::path::PathBuf);

impl<T: Argument + ?Sized> Argument for &T {
    fn word(&self, script: &mut Script) -> u64 {
        (**self).word(script)
    }
}

/// Adds a step: `call!(script, SYS_mkdirat(AT_FDCWD, path, 0o755))`.
macro_rules! call {
    ($script:expr, $number:ident($($argument:expr),* $(,)?)) => {{
        let arguments = [$($crate::platform::script::Argument::word(&$argument, $script)),*];
        $script.push(libc::$number, &arguments)
    }};
}
pub(super) use call;

#[derive(Debug)]
pub(super) struct Step {
    number: i64,
    arguments: [u64; 6],
    keep: usize,
    may_fail: bool,
    label: usize,
    after: u32,
}

impl Step {
    /// Moves the descriptor that the call gives to `slot`. If the call fails, the slot is left empty.
    pub(super) fn keep(&mut self, slot: Slot) -> &mut Self {
        self.keep = slot.0;
        self
    }

    /// Passes over the step unless the one before it failed with this error.
    pub(super) fn only_after(&mut self, errno: i32) -> &mut Self {
        self.after = errno.cast_unsigned();
        self
    }

    pub(super) fn only_after_success(&mut self) -> &mut Self {
        self.after = protocol::SUCCESS;
        self
    }

    /// Even among optional steps.
    pub(super) fn must_succeed(&mut self) {
        self.may_fail = false;
    }

    pub(super) fn may_fail(&mut self) {
        self.may_fail = true;
    }
}

#[derive(Debug)]
pub(super) struct Script {
    /// The start of the file: room for the header, then what the steps point to.
    data: Vec<u8>,
    steps: Vec<(Section, Step)>,
    section: Section,
    labels: Vec<Label>,
    optional: bool,
    /// The flags that process 1 is cloned with.
    pub(super) namespaces: i32,
    pub(super) wall: Option<Duration>,
}

impl Script {
    pub(super) fn new() -> Self {
        Self {
            data: vec![0; HEADER_WORDS * 8],
            steps: Vec::new(),
            section: Section::Keeper,
            labels: Vec::new(),
            optional: false,
            namespaces: 0,
            wall: None,
        }
    }

    /// The next steps go at the end of `section`, and mean `label` if they fail.
    pub(super) fn begin(&mut self, section: Section, label: Label) {
        self.section = section;
        self.labels.push(label);
    }

    pub(super) fn doing(&mut self, section: Section, what: impl Into<String>) {
        self.begin(section, Label::Doing(what.into()));
    }

    /// If `optional`, lets every step that `write` adds fail.
    pub(super) fn optional_if(&mut self, optional: bool, write: impl FnOnce(&mut Self)) {
        let before = self.optional;
        self.optional |= optional;
        write(self);
        self.optional = before;
    }

    pub(super) fn push(&mut self, number: i64, given: &[u64]) -> &mut Step {
        let arguments = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
        let label = self.labels.len().saturating_sub(1);
        let step = Step { number, arguments, keep: 0, may_fail: self.optional, label, after: 0 };
        &mut self.steps.push_mut((self.section, step)).1
    }

    /// Stores a null-ended array of C strings, and gives its address.
    pub(super) fn strings(&mut self, strings: impl IntoIterator<Item = impl AsRef<OsStr>>) -> u64 {
        let addresses: Vec<u64> =
            strings.into_iter().map(|text| text.as_ref().word(self)).chain([0]).collect();
        addresses.as_slice().word(self)
    }

    /// Opens a path as a place only, following no link on the way or at the end.
    pub(super) fn locate(&mut self, path: &Path, slot: Slot) {
        let how = [(libc::O_PATH | libc::O_NOFOLLOW) as u64, 0, libc::RESOLVE_NO_SYMLINKS];
        call!(self, SYS_openat2(libc::AT_FDCWD, path, how, size_of_val(&how))).keep(slot);
    }

    /// Writes to a file, opened with these flags besides.
    pub(super) fn write_file(&mut self, path: impl AsRef<Path>, flags: i32, text: &str) {
        call!(self, SYS_openat(libc::AT_FDCWD, path.as_ref(), libc::O_WRONLY | flags, 0o644))
            .keep(Slot::FILE);
        call!(self, SYS_write(Slot::FILE, text, text.len()));
    }

    /// Sends a descriptor to the host, and closes it here.
    pub(super) fn hand_over(&mut self, slot: Slot, what: Handover) {
        let [kind, index] = what.encode();
        let message = [protocol::DESCRIPTOR, kind, index].map(u32::to_ne_bytes);
        let buffer = [message.as_flattened().word(self), size_of_val(&message) as u64].word(self);
        // A `cmsghdr` of 16 bytes and one descriptor, then the `msghdr`.
        let rights = [20, libc::SOL_SOCKET as u64 | (libc::SCM_RIGHTS as u64) << 32, slot.0 as u64];
        let header = [0, 0, buffer, 1, rights.word(self), size_of_val(&rights) as u64, 0];
        call!(self, SYS_sendmsg(CONTROL, header, libc::MSG_NOSIGNAL));
        call!(self, SYS_close(slot));
    }

    /// The meaning of each label that the init may report.
    pub(super) fn into_labels(self) -> Vec<Label> {
        self.labels
    }

    /// The file that the init maps, with the steps so far.
    pub(super) fn file(&self) -> Vec<u8> {
        let mut file = Vec::with_capacity(self.data.len() + self.steps.len() * STEP_WORDS * 8);
        file.extend_from_slice(&self.data);
        let milliseconds = |wall: Duration| u64::try_from(wall.as_millis()).unwrap_or(u64::MAX).max(1);
        let mut header = vec![self.namespaces as u64, self.wall.map_or(0, milliseconds)];
        for section in 0..SECTIONS {
            let first = file.len() / 8;
            for (_, step) in self.steps.iter().filter(|(own, _)| *own as usize == section) {
                let last = [step.keep as u64, step.may_fail.into(), step.label as u64, step.after.into()];
                let words = [step.number as u64].into_iter().chain(step.arguments).chain(last);
                words.for_each(|word| file.extend_from_slice(&word.to_ne_bytes()));
            }
            header.extend([first as u64, ((file.len() / 8 - first) / STEP_WORDS) as u64]);
        }
        file.splice(..HEADER_WORDS * 8, header.into_iter().flat_map(u64::to_ne_bytes));
        file
    }
}
