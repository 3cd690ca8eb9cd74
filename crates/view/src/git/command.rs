//! What a git command line is out to do with the work tree.

use std::path::{Component, Path, PathBuf};

/// The options before the command whose value may be the next word.
const TAKE_A_VALUE: [&str; 7] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Intent {
    /// To say which files have changed, which needs none of their content.
    Report,
    /// To put files in the work tree as the index or a commit has them, so that no content lives there alone.
    Checkout,
    /// To take changes out of the index, and leave them to the work tree.
    Unstage,

    /// To put the files that it is given in an index, as a stash has it do.
    Record,
    /// To remove what is not tracked.
    Clean,
    /// To check the repository's own files.
    Verify,
    Other,
}

#[derive(Debug)]
pub(crate) struct Command {
    pub(crate) intent: Intent,
    /// It would leave a staged change behind in an entry that is marked `skip-worktree`, and say nothing.
    pub(crate) overlooks_skipped: bool,
    /// It compares all of the work tree with the index, and changes neither.
    pub(crate) only_compares: bool,
    /// The words that could be paths, less any `.` and `..`.
    paths: Vec<PathBuf>,
}

impl Command {
    /// `words` are those after `git`.
    pub(crate) fn parse<'a>(mut words: impl Iterator<Item = &'a str>) -> Self {
        let name = loop {
            match words.next() {
                Some(option) if TAKE_A_VALUE.contains(&option) => drop(words.next()),
                Some(option) if option.starts_with('-') => {}
                name => break name.unwrap_or_default(),
            }
        };
        let (options, operands): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('-'));
        let has = |long: &str| options.contains(&long);
        let has_short = |letter| options.iter().any(|word| !word.starts_with("--") && word.contains(letter));
        let restores_index = name == "restore" && (has("--staged") || has_short('S'));
        let intent = match name {
            "status" => Intent::Report,
            "reset" if !["--hard", "--merge", "--keep"].into_iter().any(has) => Intent::Unstage,
            "restore" if restores_index && !has("--worktree") && !has_short('W') => Intent::Unstage,
            "read-tree" if has_short('u') => Intent::Checkout,
            "am" | "checkout" | "checkout--worker" | "cherry-pick" | "clone" | "merge" | "pull"
            | "rebase" | "reset" | "restore" | "revert" | "sparse-checkout" | "switch" => Intent::Checkout,

            "update-index" => Intent::Record,
            "clean" => Intent::Clean,
            "fsck" => Intent::Verify,
            _ => Intent::Other,
        };
        let path = |word| {
            let parts = Path::new(word).components();
            parts
                .filter(|part| !matches!(part, Component::CurDir | Component::ParentDir))
                .collect::<PathBuf>()
        };
        let paths: Vec<_> =
            operands.into_iter().map(path).filter(|path| path.file_name().is_some()).collect();
        let only_compares = ["status", "diff"].contains(&name)
            && !["--cached", "--staged"].into_iter().any(has)
            && paths.iter().all(|path| path == "HEAD");
        Self { intent, overlooks_skipped: restores_index || name == "stash", only_compares, paths }
    }

    /// Whether a word is the path of this very file, from whatever folder. To a checkout it could as well be a branch.
    pub(crate) fn names(&self, file: &Path) -> bool {
        !matches!(self.intent, Intent::Checkout | Intent::Report)
            && self.paths.iter().any(|path| file.ends_with(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_is_found_past_options_and_their_values() {
        for (line, intent) in [
            ("-C status -c a=b --no-pager status -s", Intent::Report),
            ("commit -am status", Intent::Other),
            ("--git-dir=.git clean -fd", Intent::Clean),
            ("checkout -qb topic origin/main", Intent::Checkout),
            ("reset -q HEAD~", Intent::Unstage),
            ("reset -q --hard HEAD~", Intent::Checkout),
            ("restore -qS .", Intent::Unstage),
            ("restore -SW .", Intent::Checkout),
            ("read-tree HEAD", Intent::Other),
            ("read-tree -mu HEAD", Intent::Checkout),
            ("-C", Intent::Other),
        ] {
            assert_eq!(Command::parse(line.split(' ')).intent, intent, "{line}");
        }
    }

    #[test]
    fn only_its_own_path_names_a_file() {
        let names = |word| Command::parse(["add", word].into_iter()).names("/top/app/.env".as_ref());
        assert!([".env", "./app/.env", "../app/.env", "/top/app/.env"].into_iter().all(names));
        assert!(!["", ".", "/", "app", "env", ":!app/.env", "lib/.env", "*.env"].into_iter().any(names));
    }
}
