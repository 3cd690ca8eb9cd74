//! What a stopped exec asks for.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use crate::platform::finder::Finder;
use crate::platform::program::{SHELL, head};

/// More than the kernel takes for all arguments together.
const MOST_ARGUMENT_BYTES: usize = 6 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Exec {
    /// The program's path as it was given.
    pub(super) written: PathBuf,
    /// The descriptor that it starts at.
    pub(super) folder: i32,
    /// That path from `/`.
    pub(super) absolute: PathBuf,
    /// That path with its links followed.
    pub(super) real: PathBuf,
    /// The name that the program will be told that it has.
    pub(super) own_name: String,
    pub(super) arguments: Vec<String>,
}

impl Exec {
    /// Fails as the kernel would if there is no such program, so that a search of `PATH` goes on unjudged.
    pub(super) fn read(finder: &Finder<'_>) -> Result<Self, Errno> {
        let caller = finder.caller;
        let (folder, path, mut next) = match (caller.call, caller.arguments) {
            (libc::SYS_execveat, [folder, path, words, ..]) => (folder as i32, path, words),
            (_, [path, words, ..]) => (libc::AT_FDCWD, path, words),
        };
        let mut memory = caller.memory();
        let written = memory.path(path)?;
        let program = Self::of_program(written, folder, finder)?;

        let (mut words, mut room) = (Vec::new(), MOST_ARGUMENT_BYTES);
        while next != 0
            && let address @ 1.. = memory.word(next)?
        {
            let word = memory.text(address, room, Errno::TOOBIG)?;
            room = room.checked_sub(word.len() + size_of::<u64>()).ok_or(Errno::TOOBIG)?;
            words.push(word.to_string_lossy().into_owned());
            next = next.wrapping_add(8);
        }
        let mut words = words.into_iter();
        // A login shell has a dash before its name.
        let own_name = base_name(Path::new(words.next().unwrap_or_default().trim_start_matches('-')));
        Ok(Self { own_name, arguments: words.collect(), ..program })
    }

    /// An exec with no arguments of the program at `written`, which starts at the descriptor `folder`.
    fn of_program(written: PathBuf, folder: i32, finder: &Finder<'_>) -> Result<Self, Errno> {
        let absolute = match written.as_os_str().is_empty() {
            true if folder == libc::AT_FDCWD => return Err(Errno::NOENT),
            true => PathBuf::from(format!("/proc/self/fd/{folder}")),
            false if written.is_absolute() => written.clone(),
            false => finder.caller.descriptor_path(folder)?.join(&written),
        };
        let real = finder.program_at(&absolute)?;
        // `scripts/../other` must not pass for something in `scripts`.
        let absolute = if climbs(&absolute) { real.clone() } else { absolute.components().collect() };
        Ok(Self { own_name: base_name(&written), written, folder, absolute, real, arguments: Vec::new() })
    }

    /// The kernel cannot run a script with no `#!`, so shells and `execvp` then give it to `/bin/sh`. If this is
    /// that second exec, gives the first.
    pub(super) fn script(&self, finder: &Finder<'_>) -> Option<Self> {
        let (file, arguments) = self.arguments.split_first().filter(|_| self.written == Path::new(SHELL))?;
        let file = Some(file).filter(|file| file.contains('/') && !file.starts_with(['-', '+']))?;
        let script = Self::of_program(file.into(), libc::AT_FDCWD, finder).ok()?;
        let head = head(&finder.on_host(&script.real)?)?;
        let is_bare = !head.starts_with(b"#!") && !head.starts_with(b"\x7fELF");
        is_bare.then(|| Self { arguments: arguments.to_vec(), ..script })
    }

    /// The command line, with the program called `program`.
    pub(super) fn line(&self, program: &str) -> Vec<String> {
        [program.to_owned()].into_iter().chain(self.arguments.iter().cloned()).collect()
    }
}

/// Whether a path goes down into a folder and then up again.
pub(super) fn climbs(path: &Path) -> bool {
    path.components()
        .skip_while(|part| !matches!(part, Component::Normal(_)))
        .any(|part| part == Component::ParentDir)
}

pub(super) fn base_name(path: &Path) -> String {
    path.file_name().map(OsStr::to_string_lossy).unwrap_or_default().into_owned()
}
