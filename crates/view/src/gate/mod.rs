//! What the policy and the protected paths say about each thing that is done in a view. Never touches the disk.

mod protected;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Decision, Policy, Refusal, RefusalCause, Request, Ruling};
use foldhash::HashSet;
use rustix::fs::FileType;

pub(crate) use self::protected::CHECKED_CONFIG;
pub use self::protected::{Protected, TRUSTED_BY_GIT};

/// The layer that is named in the refusals that no rule stands behind.
const LAYER: &str = "sandbox";

/// How a name appears inside.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Visibility {
    Listed,
    /// A rule denies it. It can still be `stat`ed, or git would take it for deleted.
    Unlisted,
    /// No grant reaches it.
    Absent,
}

/// What an approver must agree to before an operation goes ahead.
pub(crate) type Escalations = Vec<(Access, PathBuf)>;
pub(crate) type Judged = Result<(), Box<Refusal>>;

pub(crate) struct Gate {
    policy: Policy,
    protected: Vec<Protected>,
    mount_points: Vec<PathBuf>,
    /// The git folders of worktrees that were added from inside, and that git must be able to fill.
    added_worktrees: HashSet<PathBuf>,
    restricted_paths: OnceCell<Vec<PathBuf>>,
}

impl Gate {
    pub(crate) fn new(policy: Policy, protected: Vec<Protected>, mount_points: Vec<PathBuf>) -> Self {
        Self {
            policy,
            protected,
            mount_points,
            added_worktrees: HashSet::default(),
            restricted_paths: OnceCell::new(),
        }
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.policy
    }

    pub(crate) fn decision(&self, access: Access, path: &Path) -> Decision {
        self.policy.path(access, path).decision()
    }

    pub(crate) fn is_mount_point(&self, path: &Path) -> bool {
        self.mount_points.iter().any(|point| point == path)
    }

    pub(crate) fn visibility(&self, path: &Path, is_folder: bool) -> Visibility {
        match visibility(&self.policy, path, is_folder) {
            Visibility::Listed => Visibility::Listed,
            _ if self.mount_points.iter().any(|point| point.starts_with(path)) => Visibility::Listed,
            hidden => hidden,
        }
    }

    pub(crate) fn is_unlisted(&self, path: &Path) -> bool {
        self.visibility(path, false) == Visibility::Unlisted
    }

    /// Judges one access, and adds it to `escalations` if it needs approval.
    pub(crate) fn judge(&self, access: Access, path: &Path, escalations: &mut Escalations) -> Judged {
        let verdict = self.policy.path(access, path);
        if verdict.decision() == Decision::Deny {
            return Err(refusal(access, path, verdict.to_ruling()));
        }
        if access == Access::Write
            && let Some(protected) = self.protection(path)
        {
            let (path_text, reason) = (path.display(), protected.reason());
            let reason =
                format!("{path_text} is writable only under a grant that names it exactly: {reason}");
            return Err(refusal_by_view(path, reason));
        }
        if verdict.decision() == Decision::Escalate {
            escalations.push((access, path.to_owned()));
        }
        Ok(())
    }

    fn protection(&self, path: &Path) -> Option<&Protected> {
        self.protected.iter().find(|protected| {
            protected.covering(path).is_some_and(|top| {
                let mut names = path.ancestors().take_while(|name| name.starts_with(top));
                let added = matches!(protected, Protected::GitFolder(_))
                    && top.parent().is_some_and(|folder| self.added_worktrees.contains(folder));
                !added && !names.any(|name| self.policy.names_exactly(Access::Write, name))
            })
        })
    }

    /// Whether `path` is a repository's `config` that only its protection keeps from being written.
    pub(crate) fn guards_config(&self, path: &Path) -> bool {
        let is_config = |protected: &Protected| {
            matches!(protected, Protected::GitFolder(_)) && protected.covering(path) == Some(path)
        };
        path.ends_with("config")
            && self.decision(Access::Write, path) == Decision::Allow
            && self.protection(path).is_some()
            && self.protected.iter().filter(|protected| protected.covering(path).is_some()).all(is_config)
    }

    /// Judges an unlink beyond its being a write. Git cannot remove all of a protected worktree, so it must not
    /// remove a part.
    pub(crate) fn judge_removal(&self, path: &Path) -> Judged {
        match self.protected.iter().find_map(|protected| protected.worktree_that_needs(path)) {
            Some(records)
                if !self.added_worktrees.contains(records)
                    && !self.policy.names_exactly(Access::Write, records) =>
            {
                let reason = format!(
                    "{} is removable only under a grant that names it exactly: the host's worktree needs it",
                    records.display()
                );
                Err(refusal_by_view(path, reason))
            }
            _ => Ok(()),
        }
    }

    /// Notes a folder that was made from inside.
    pub(crate) fn note_folder(&mut self, path: &Path) {
        if self.protected.iter().any(|protected| protected.has_worktree_at(path)) {
            self.added_worktrees.insert(path.to_owned());
        }
    }

    /// Judges a symbolic link coming to be at `path`. Were it on the way to a restricted or protected path, the
    /// host would follow it and keep that file where no rule covers it.
    pub(crate) fn judge_link(&self, path: &Path) -> Judged {
        if self.protected.iter().any(|protected| protected.lies_beneath(path))
            || self
                .restricted_paths()
                .iter()
                .any(|restricted| restricted != path && restricted.starts_with(path))
        {
            let reason =
                format!("a link at {} would lead a restricted path away from its rule", path.display());
            return Err(refusal_by_view(path, reason));
        }
        Ok(())
    }

    /// The literal paths at which deny and escalate rules start.
    fn restricted_paths(&self) -> &[PathBuf] {
        self.restricted_paths.get_or_init(|| {
            let paths = self.policy.regions().into_iter().map(|region| PathBuf::from(region.path));
            paths.filter(|path| self.policy.restriction(Access::Write, path).is_some()).collect()
        })
    }

    /// Judges the renaming or hard-linking of an entry.
    pub(crate) fn judge_move(
        &self,
        from: &Path,
        to: &Path,
        kind: FileType,
        escalations: &mut Escalations,
    ) -> Judged {
        [from, to].into_iter().try_for_each(|path| self.judge(Access::Write, path, escalations))?;
        if kind == FileType::Symlink { self.judge_link(to) } else { Ok(()) }
    }

    /// Judges an entry that goes from `from` to `to` because a folder above it is moved. It may go along if it
    /// stays under the same rules; otherwise it is being removed here and created there.
    pub(crate) fn judge_carried(
        &self,
        from: &Path,
        to: &Path,
        kind: FileType,
        escalations: &mut Escalations,
    ) -> Judged {
        let stays = |access| {
            let [before, after] = [from, to].map(|path| self.policy.path(access, path));
            let [rule_before, rule_after] =
                [&before, &after].map(|verdict| verdict.rule().map(|rule| rule.key()));
            before.decision() == after.decision()
                && (before.is_allowed() || (before.layer(), rule_before) == (after.layer(), rule_after))
        };
        if stays(Access::Read)
            && stays(Access::Write)
            && self.protection(from).or(self.protection(to)).is_none()
        {
            return if kind == FileType::Symlink { self.judge_link(to) } else { Ok(()) };
        }
        self.judge_move(from, to, kind, escalations)
    }
}

pub(crate) fn visibility(policy: &Policy, path: &Path, is_folder: bool) -> Visibility {
    let is_denied = |path: &Path| policy.read(path).decision() == Decision::Deny;
    let is_restricted = |path: &Path| {
        policy.restriction(Access::Read, path).is_some_and(|verdict| verdict.decision() == Decision::Deny)
    };
    if !is_denied(path) {
        Visibility::Listed
    } else if is_restricted(path) {
        let granted = path.ancestors().find(|path| !is_restricted(path)).is_some_and(|path| !is_denied(path));
        if granted { Visibility::Unlisted } else { Visibility::Absent }
    } else if is_folder && policy.leads_to_grant(path) {
        Visibility::Listed
    } else {
        Visibility::Absent
    }
}

/// The request as a person is shown it. The verdict is always that of the real bytes.
pub(crate) fn request(access: Access, path: &Path) -> Request {
    let path = path.to_string_lossy().into_owned();
    match access {
        Access::Read => Request::Read(path.into()),
        Access::Write => Request::Write(path.into()),
    }
}

fn refusal(access: Access, path: &Path, ruling: Ruling) -> Box<Refusal> {
    Box::new(Refusal { request: request(access, path), ruling, cause: RefusalCause::Denied })
}

pub(crate) fn refusal_by_view(path: &Path, reason: String) -> Box<Refusal> {
    refusal(
        Access::Write,
        path,
        Ruling { verdict: Decision::Deny, rule: None, suggestion: None, layer: LAYER.to_owned(), reason },
    )
}
