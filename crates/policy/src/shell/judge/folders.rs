//! Which folders a command may run in, following `cd`.

use std::borrow::Cow;

use super::Judge;
use crate::commands::Argument;
use crate::{Policy, paths};

/// No longer path can be entered.
const MAX_FOLDER: usize = 4096;

/// A set of folders: a bit for each of [`Folders::known`], and one for a folder that is known only at run time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Places(u64);

impl Places {
    /// Where unreachable commands run.
    pub(super) const NOWHERE: Self = Self(0);
    pub(super) const UNKNOWN: Self = Self(1 << 63);

    pub(super) fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn may_be_unknown(self) -> bool {
        self.0 & Self::UNKNOWN.0 != 0
    }
}

/// Where the shell is after a command, if it succeeded and if it failed.
#[derive(Debug, Clone, Copy)]
pub(super) struct Flow {
    pub(super) ok: Places,
    pub(super) fail: Places,
}

impl Flow {
    pub(super) fn stay(at: Places) -> Self {
        Self { ok: at, fail: at }
    }

    pub(super) fn either(self) -> Places {
        self.ok.or(self.fail)
    }
}

#[derive(Debug, Default)]
pub(super) struct Folders {
    /// Absolute paths.
    known: Vec<Vec<u8>>,
    /// Where the last reachable command ran.
    pub(super) latest: Places,
    /// How many times this shell has changed folder.
    pub(super) moves: usize,
    /// Whether any shell of the line has.
    pub(super) ever_moved: bool,
    /// Whether a function or a trap does, after which any command might have.
    pub(super) adrift: bool,
}

impl Folders {
    pub(super) fn start(&mut self, policy: &Policy, cwd: &[u8]) -> Places {
        self.latest = match policy.place(cwd, Cow::Borrowed(b".")) {
            Ok((base, path)) if *path == *b"." => self.add(base.to_vec()),
            Ok((base, path)) => self.add([base, b"/", &path].concat()),
            Err(_) => Places::UNKNOWN,
        };
        self.latest
    }

    fn add(&mut self, folder: Vec<u8>) -> Places {
        let at = self.known.iter().position(|known| *known == folder).unwrap_or(self.known.len());
        if at >= 63 || folder.len() > MAX_FOLDER {
            return Places::UNKNOWN;
        }
        if at == self.known.len() {
            self.known.push(folder);
        }
        Places(1 << at)
    }

    pub(super) fn each(&self, places: Places) -> impl Iterator<Item = &[u8]> {
        self.known
            .iter()
            .enumerate()
            .filter(move |(at, _)| places.0 & 1 << at != 0)
            .map(|(_, folder)| folder.as_slice())
    }
}

impl Judge<'_> {
    pub(super) fn enter(&mut self, target: Option<&Argument<'_>>, at: Places) -> Places {
        self.folders.ever_moved = true;
        self.folder_of(target, at)
    }

    /// Where going to `target` from each of `at` leads.
    pub(super) fn folder_of(&mut self, target: Option<&Argument<'_>>, at: Places) -> Places {
        let Some(target) = target.and_then(Argument::exact).map(str::as_bytes) else {
            return Places::UNKNOWN;
        };
        let is_absolute = target.starts_with(b"/");
        let bases: Vec<_> =
            if is_absolute { vec![Vec::new()] } else { self.folders.each(at).map(<[u8]>::to_vec).collect() };
        let mut places = if at.may_be_unknown() && !is_absolute { Places::UNKNOWN } else { Places::NOWHERE };
        for base in bases {
            if !self.spend(base.len() + target.len() + 64) {
                return Places::UNKNOWN;
            }
            places = places.or(self.folders.add(paths::absolute(&base, target)));
            // `cd link/..` goes by the spelling, but falls back on the disk.
            if self.disk.is_some() && paths::segments(target).any(|name| name == b"..") {
                places = places.or(self.folders.add([&base, &b"/"[..], target].concat()));
            }
        }
        places
    }

    /// `cd`, `pushd` and `popd`.
    pub(super) fn change_folder(&mut self, name: &str, arguments: &[Argument<'_>], at: Places) -> Flow {
        self.folders.moves += 1;
        let options =
            arguments.iter().take_while(|word| matches!(word.exact(), Some("-L" | "-P" | "--"))).count();
        let home = self.policy.home().map(|home| Argument::literal(home.as_str()));
        let target = match arguments.get(options..).unwrap_or_default() {
            [] if name == "cd" && options == 0 => home.as_ref(),
            [target] if name != "popd" && !target.text.starts_with(['-', '+']) && options < 2 => Some(target),
            _ => None,
        };
        Flow { ok: self.enter(target, at), fail: at }
    }
}
