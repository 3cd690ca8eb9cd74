//! A bare repository that deploys what is pushed to it.

mod export;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use camino::{Utf8Path, Utf8PathBuf};

pub use self::export::Export;
use crate::Target;
use crate::disk::{self, Lock};
use crate::error::{During, Error, Result};

/// The hooks that a remote has. The first can refuse a push, and the second deploys it.
const HOOKS: [&str; 2] = ["pre-receive", "post-receive"];

/// A bare repository, and the workspace that its main branch deploys to.
#[derive(Debug, Clone)]
pub struct Remote {
    folder: Utf8PathBuf,
    target: Target,
    main: String,
}

/// What a push does to one branch.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Update {
    /// The branch's name, without `refs/heads/`.
    pub branch: String,
    /// Its new commit; none if it is deleted.
    pub commit: Option<String>,
}

impl Update {
    /// Reads what git gives a hook on its standard input. Tags and other references are passed over.
    pub fn parse_all(input: &str) -> Vec<Self> {
        let update = |line: &str| {
            let (commit, reference) = line.split_once(' ')?.1.split_once(' ')?;
            let commit = commit.contains(|digit| digit != '0').then(|| commit.to_owned());
            Some(Self { branch: reference.strip_prefix("refs/heads/")?.to_owned(), commit })
        };
        input.lines().filter_map(update).collect()
    }
}

/// Keeps other pushes from deploying while it lasts.
#[derive(Debug)]
#[must_use]
pub struct Turn {
    _lock: Option<Lock>,
}

impl Remote {
    /// Makes the repository, or renews the settings of one that was made before. Its `pre-receive` and
    /// `post-receive` hooks each run the words of `command`, and then their own name, in the repository.
    ///
    /// # Errors
    /// If the folder holds anything else, or git fails.
    pub fn create(folder: &Utf8Path, target: &Target, main: &str, command: &[&str]) -> Result<Self> {
        let is_ours = |remote: Self| remote.target.name() == target.name();
        if !disk::names(folder)?.is_empty() && !Self::open(folder).is_ok_and(is_ours) {
            let reason = "it is neither empty nor this workspace's remote".to_owned();
            return Err(Error::Occupied { path: folder.to_owned(), reason });
        }
        let head = format!("refs/heads/{main}");
        run(folder, &["check-ref-format", &head]).map_err(|_| Error::Name(main.to_owned()))?;
        disk::make_folder(&folder.join("hooks"))?;
        run(folder, &["init", "--bare", "--quiet", "--template="])?;
        run(folder, &["symbolic-ref", "HEAD", &head])?;
        for (key, value) in [
            ("bailiwick.format", crate::FORMAT.to_string().as_str()),
            ("bailiwick.account", target.account().as_str()),
            ("bailiwick.workspace", target.name()),
            // A user's global setting would otherwise turn these hooks off.
            ("core.hooksPath", "hooks"),
            ("receive.fsckObjects", "true"),
            ("receive.advertisePushOptions", "true"),
        ] {
            run(folder, &["config", "--", key, value])?;
        }
        let words: Vec<_> = command.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
        for hook in HOOKS {
            let path = folder.join("hooks").join(hook);
            disk::replace(
                &path,
                format!("#!/bin/sh\nunset GIT_DIR\nexec {} {hook}\n", words.join(" ")).as_bytes(),
            )?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).during("write", &path)?;
        }
        Self::open(folder)
    }

    /// Opens a remote that [`Remote::create`] made.
    ///
    /// # Errors
    /// If the folder is no such remote.
    pub fn open(folder: &Utf8Path) -> Result<Self> {
        let setting = |key| {
            run(folder, &["config", "--local", key])
                .map_err(|_| Error::Damaged(format!("`{key}` of {folder}")))
        };
        disk::refuse_newer(folder.as_str(), setting("bailiwick.format")?.parse().unwrap_or(u32::MAX))?;
        let target =
            Target::workspace(setting("bailiwick.account")?.as_ref(), &setting("bailiwick.workspace")?)?;
        let head = run(folder, &["symbolic-ref", "HEAD"])?;
        let main = head.strip_prefix("refs/heads/").unwrap_or(&head).to_owned();
        Ok(Self { folder: folder.to_owned(), target, main })
    }

    /// The branch that deploys the workspace itself.
    pub fn main(&self) -> &str {
        &self.main
    }

    /// Where a branch deploys to: the workspace, or a preview of it.
    ///
    /// # Errors
    /// If no name is free for the preview.
    pub fn target(&self, branch: &str) -> Result<Target> {
        if branch == self.main { Ok(self.target.clone()) } else { self.target.preview(branch) }
    }

    /// Waits until no other push deploys, and says where `branch` then is. Hooks of two pushes can run in either
    /// order, and so both deploy the later one.
    ///
    /// # Errors
    /// If git fails.
    pub fn latest(&self, branch: &str) -> Result<(Turn, Update)> {
        let turn = Turn { _lock: Lock::wait(&self.folder)? };
        let reference = format!("refs/heads/{branch}");
        let listed = run(&self.folder, &["for-each-ref", "--format=%(refname) %(objectname)", &reference])?;
        let commit = listed.lines().find_map(|line| line.strip_prefix(&reference)?.strip_prefix(' '));
        Ok((turn, Update { branch: branch.to_owned(), commit: commit.map(str::to_owned) }))
    }

    /// A commit's short name and subject.
    ///
    /// # Errors
    /// If there is no such commit.
    pub fn describe(&self, commit: &str) -> Result<String> {
        run(&self.folder, &["log", "-1", "--no-show-signature", "--format=%h %s", "--end-of-options", commit])
    }
}

fn git(repository: &Utf8Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.args(["--no-replace-objects", "--git-dir", repository.as_str()]).args(arguments).stdin(Stdio::null());
    git
}

fn failed(arguments: &[&str], message: impl ToString) -> Error {
    Error::Git {
        command: arguments.first().copied().unwrap_or_default().to_owned(),
        message: message.to_string(),
    }
}

fn output(repository: &Utf8Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let output = git(repository, arguments).output().map_err(|error| failed(arguments, error))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(failed(arguments, String::from_utf8_lossy(&output.stderr).trim())),
    }
}

fn run(repository: &Utf8Path, arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(repository, arguments)?).trim_end_matches('\n').to_owned())
}
