//! The paths that a line names: the targets of its redirects, and on disk, its programs' arguments.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::Judge;
use super::folders::Places;
use crate::commands::Command;
use crate::paths::pattern::{self, Segment};
use crate::policy::bytes;
use crate::shell::is_digits;
use crate::shell::syntax::{Redirect, Word};
use crate::verdict::Subject;
use crate::{Access, Decision, OnDisk, Verdict};

/// What looking at one name on disk counts for, in the line's budget.
const LOOKUP_COST: usize = 16;

const WRITABLE_PROGRAM: &str = "from another folder, its program may be a file that the agent wrote";

#[derive(Debug)]
pub(super) struct PathUse {
    path: String,
    access: Access,
    kind: Kind,
    pub(super) at: Places,
    /// Whether it is in a function or a trap.
    pub(super) is_deferred: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Redirect,
    Argument,
    Glob,
    /// A program by a relative path, which from the root cannot be written.
    Program,
}

impl<'p> Judge<'p> {
    pub(super) fn redirect(&mut self, kind: Redirect, target: &Word<'_>, at: Places) {
        let access = if kind == Redirect::Read { Access::Read } else { Access::Write };
        let mut words = Vec::new();
        self.expand(target, &mut words);
        // After `>&`, bash expands a file's name a second time.
        let expands_again = |path: &str| {
            kind == Redirect::Duplicate
                && path.contains(['$', '`', '\\', '"', '\'', '~', '*', '?', '[', '{', '('])
        };
        let path = if let [only] = words.as_slice() {
            only.exact().filter(|path| !expands_again(path))
        } else {
            None
        };
        match path {
            None => self.doubt_path(access, "the target of a redirect is known only at run time"),
            Some(descriptor)
                if kind == Redirect::Duplicate
                    && is_digits(descriptor.strip_suffix('-').unwrap_or(descriptor)) => {}
            Some("/dev/null" | "/dev/stdout" | "/dev/stderr" | "/dev/fd/1" | "/dev/fd/2") => {}
            Some("/dev/stdin" | "/dev/fd/0") if access == Access::Read => {}
            Some(path) => match path.strip_prefix("/dev/tcp/").or(path.strip_prefix("/dev/udp/")) {
                Some(endpoint) => self.socket(endpoint),
                None => self.note(path, access, Kind::Redirect, at),
            },
        }
    }

    /// bash opens `/dev/tcp/HOST/PORT` as a connection.
    fn socket(&mut self, endpoint: &str) {
        let (host, port) = endpoint.split_once('/').unwrap_or((endpoint, ""));
        self.record(self.policy.connect_to(crate::hosts::spell(host, port).into()));
    }

    fn doubt_path(&mut self, access: Access, why: &'static str) {
        self.doubt_about(Subject::Whole, why, |layer| layer.paths.is_closed(access));
    }

    fn note(&mut self, path: &str, access: Access, kind: Kind, at: Places) {
        // A `~` that is still here was quoted.
        let path = if path.starts_with('~') { format!("./{path}") } else { path.to_owned() };
        let at = if self.folders.adrift { at.or(Places::UNKNOWN) } else { at };
        self.paths.push(PathUse { path, access, kind, at, is_deferred: false });
    }

    pub(super) fn arguments_as_paths(&mut self, command: &Command<'_>, at: Places) {
        if self.disk.is_none() || !self.policy.compiled().any(|layer| layer.paths.restricts) {
            return;
        }
        let at = command.folder().map_or(at, |folder| at.or(self.folder_of(Some(folder), at)));
        for (word, access) in command.path_words() {
            if let Some(glob) = word.glob.as_ref().filter(|_| word.unknown.is_none()) {
                self.note(glob, access, Kind::Glob, at);
            }
            word.paths().for_each(|path| self.note(&path, access, Kind::Argument, at));
        }
    }

    /// A grant of `./build.sh` means the root's, and another folder may hold one that the agent wrote.
    pub(super) fn note_program(&mut self, program: &str, at: Places) {
        let is_listed = self.policy.compiled().any(|layer| !layer.commands.terms.grants_everything());
        let from_root = format!("./{program}");
        if is_listed && !program.starts_with('/') && !self.policy.write(&from_root).is_allowed() {
            self.note(program, Access::Write, Kind::Program, at);
        }
    }

    pub(super) fn judge_paths(&mut self) {
        let folders = std::mem::take(&mut self.folders);
        for mut path in std::mem::take(&mut self.paths) {
            if path.is_deferred && folders.ever_moved {
                path.at =
                    if path.kind == Kind::Redirect { Places::UNKNOWN } else { path.at.or(Places::UNKNOWN) };
            }
            if self.is_denied() {
                return;
            } else if path.path.starts_with('/') {
                self.judge_path(&path, b"/");
            } else {
                folders.each(path.at).for_each(|folder| self.judge_path(&path, folder));
                if path.at.may_be_unknown() {
                    self.judge_path_from_anywhere(&path);
                }
            }
        }
    }

    fn judge_path(&mut self, path: &PathUse, folder: &[u8]) {
        if !self.spend(LOOKUP_COST + folder.len() + path.path.len()) {
            return self.doubt_path(path.access, "it names too many paths to judge");
        }
        match (path.kind, self.disk) {
            (Kind::Redirect, Some(disk)) => {
                self.record_redirect(disk.path_from(path.access, folder, bytes(&path.path)))
            }
            (Kind::Redirect, None) => {
                let whole = crate::paths::absolute(folder, bytes(&path.path));
                self.record_redirect(self.policy.path_from(path.access, b"/", Cow::Owned(whole)));
            }
            (Kind::Argument, Some(disk)) => {
                self.record_argument(disk.existing_restriction(path.access, folder, bytes(&path.path)))
            }
            (Kind::Glob, Some(disk)) => self.glob(disk, path, folder),
            (Kind::Program, _) => {
                if self.policy.path_from(Access::Write, folder, bytes(&path.path).into()).is_allowed() {
                    self.doubt(WRITABLE_PROGRAM);
                }
            }
            (_, None) => {}
        }
    }

    fn judge_path_from_anywhere(&mut self, path: &PathUse) {
        if path.kind == Kind::Redirect {
            return self
                .doubt_path(path.access, "the folder that a redirect starts in is known only at run time");
        }
        if path.kind == Kind::Program {
            if !self.policy.compiled().any(|layer| layer.paths.is_closed(Access::Write)) {
                self.doubt(WRITABLE_PROGRAM);
            }
            return;
        }
        // Whether it exists cannot be known, but `cd "$dir" && cat .env` is plain enough.
        let (base, access) = (bytes(self.policy.root()), path.access);
        let subject = Subject::Path { access, base, path: bytes(&path.path).to_vec().into() };
        self.record_argument(
            self.policy
                .restricted(subject, |layer| layer.paths.restriction(access, base, bytes(&path.path), true)),
        );
    }

    fn record_redirect(&mut self, verdict: Verdict<'p>) {
        if !verdict.is_allowed() || self.verdict.is_none() {
            self.record(verdict.with_rule_found());
        }
    }

    /// A program may only mention a restricted path, so a person decides.
    fn record_argument(&mut self, restriction: Option<Verdict<'p>>) {
        if let Some(restriction) = restriction {
            self.record(
                restriction.softened_to(Decision::Escalate).because("a command names it, and it matches"),
            );
        }
    }

    /// Looks at each path that the shell would expand a glob to.
    fn glob(&mut self, disk: &'p OnDisk, glob: &PathUse, folder: &[u8]) {
        let start = if glob.path.starts_with('/') { "/".into() } else { String::from_utf8_lossy(folder) };
        let mut found = vec![PathBuf::from(&*start)];
        for text in glob.path.split('/').filter(|text| !text.is_empty()) {
            let Ok(segment) = pattern::segment(text) else { return };
            let mut next = Vec::new();
            while let Some(path) = found.pop() {
                let children = self.matches_in(&path, &segment, text.starts_with('.'));
                if let Segment::Deep = segment {
                    let (folders, others): (Vec<_>, _) =
                        children.into_iter().partition(|child| child.is_dir() && !child.is_symlink());
                    found.extend(folders);
                    next.extend(others.into_iter().chain([path]));
                } else {
                    next.extend(children);
                }
            }
            found = next;
        }
        for path in found {
            if !self.spend(LOOKUP_COST) {
                break;
            }
            self.record_argument(disk.existing_restriction(glob.access, b"/", bytes(&path)));
        }
        if !self.spend(0) {
            self.doubt_path(glob.access, "a glob matches too many paths to judge");
        }
    }

    fn matches_in(&mut self, folder: &Path, segment: &Segment<'_>, matches_hidden: bool) -> Vec<PathBuf> {
        let is_match = |name: &[u8]| {
            (matches_hidden || !name.starts_with(b"."))
                && !matches!(segment, Segment::Wild(test) if !test.matches(name))
        };
        match segment {
            _ if !self.spend(LOOKUP_COST) => Vec::new(),
            Segment::Name(name) => vec![folder.join(&**name)],
            _ => {
                let entries =
                    folder.read_dir().into_iter().flatten().flatten().take_while(|_| self.spend(LOOKUP_COST));
                entries
                    .filter(|entry| is_match(entry.file_name().as_encoded_bytes()))
                    .map(|entry| entry.path())
                    .collect()
            }
        }
    }
}
