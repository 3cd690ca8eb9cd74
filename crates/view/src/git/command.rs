//! What a git command line is out to do with the work tree.

/// The options before the command whose value may be the next word.
const TAKE_A_VALUE: [&str; 7] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Intent {
    /// To say which files have changed, which needs none of their content.
    Report,
    /// To go to another commit, unless that would overwrite a changed file.
    Switch,
    /// To bring changes in, on the same condition.
    Merge,
    /// To compare the work tree with something.
    Diff,
    /// To compare the index with a commit.
    DiffStaged,
    /// To move to a commit and take no notice of changes.
    Reset,
    /// To put changes in the index.
    Stage,
    /// To remove what is not tracked.
    Clean,
    /// Anything else, which may read or overwrite each file that has changed.
    Other,
}

impl Intent {
    /// `arguments` are the words after `git`.
    pub(crate) fn of<'a>(mut arguments: impl Iterator<Item = &'a str>) -> Self {
        let command = loop {
            match arguments.next() {
                Some(option) if TAKE_A_VALUE.contains(&option) => drop(arguments.next()),
                Some(option) if option.starts_with('-') => {}
                command => break command,
            }
        };
        match command {
            Some("status") => Self::Report,
            Some("add" | "stage" | "commit") => Self::Stage,
            Some("clean") => Self::Clean,
            Some("reset") => Self::Reset,
            Some("diff" | "diff-index") => {
                let is_staged = arguments.any(|word| ["--cached", "--staged"].contains(&word));
                if is_staged { Self::DiffStaged } else { Self::Diff }
            }
            Some("switch" | "checkout") if !discards_changes(arguments.by_ref()) => Self::Switch,
            Some("merge" | "cherry-pick" | "revert") if !arguments.any(|word| word == "--autostash") => {
                Self::Merge
            }
            _ => Self::Other,
        }
    }
}

/// Whether a checkout is forced, or is plainly one of paths.
fn discards_changes<'a>(mut arguments: impl Iterator<Item = &'a str>) -> bool {
    while let Some(word) = arguments.next() {
        let is_forced = match word.strip_prefix("--") {
            Some("") => return arguments.next().is_some(),
            Some(option) => ["force", "discard-changes", "merge", "patch"].contains(&option),
            None => word.starts_with('-') && word.contains(['f', 'm', 'p']),
        };
        // No branch is named so.
        if is_forced || word.starts_with(['.', '/']) || word.ends_with('/') {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_is_found_past_options_and_their_values() {
        for (line, intent) in [
            ("-C status -c a=b --no-pager status -s", Intent::Report),
            ("commit -am status", Intent::Stage),
            ("--git-dir=.git clean -fd", Intent::Clean),
            ("checkout -qb topic origin/main", Intent::Switch),
            ("checkout -q 1a2b --", Intent::Switch),
            ("checkout -qf main", Intent::Other),
            ("checkout .", Intent::Other),
            ("checkout main -- src", Intent::Other),
            ("switch --discard-changes main", Intent::Other),
            ("merge FETCH_HEAD", Intent::Merge),
            ("merge --autostash main", Intent::Other),
            ("diff --stat main", Intent::Diff),
            ("diff -U0 --cached", Intent::DiffStaged),
            ("-C", Intent::Other),
        ] {
            assert_eq!(Intent::of(line.split(' ')), intent, "{line}");
        }
    }
}
