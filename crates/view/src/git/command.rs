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
    /// It compares all of the usual work tree with the index, and changes neither.
    pub(crate) only_compares: bool,
    /// The words that could be paths.
    paths: Vec<PathBuf>,
}

impl Command {
    /// `words` are those after `git`, and `variables` its environment, each as `NAME=value`.
    pub(crate) fn parse<'a>(words: &[&str], mut variables: impl Iterator<Item = &'a str>) -> Self {
        let is_name = |index: usize, word: &str| {
            !word.starts_with('-') && !follows(words, index, |last| TAKE_A_VALUE.contains(&last))
        };
        let position = words.iter().enumerate().position(|(index, word)| is_name(index, word));
        let (before, rest) = words.split_at(position.unwrap_or(words.len()));
        let (name, rest) = rest.split_first().map_or(("", rest), |(name, rest)| (*name, rest));

        let has = |long: &str| rest.contains(&long);
        let has_short = |letter| rest.iter().any(|word| is_short(word) && word.contains(letter));
        let restores_index = name == "restore" && (has("--staged") || has_short('S'));
        let intent = match name {
            "status" => Intent::Report,
            "reset" if !["--hard", "--merge", "--keep"].into_iter().any(has) => Intent::Unstage,
            "restore" if restores_index && !has("--worktree") && !has_short('W') => Intent::Unstage,
            "read-tree" if has_short('u') || has_short('n') => Intent::Checkout,
            "am" | "checkout" | "checkout--worker" | "cherry-pick" | "clone" | "merge" | "pull"
            | "rebase" | "reset" | "restore" | "revert" | "sparse-checkout" | "switch" => Intent::Checkout,
            "update-index" => Intent::Record,
            "clean" => Intent::Clean,
            "fsck" => Intent::Verify,
            _ => Intent::Other,
        };
        // Before `--`, a checkout's word could as well be a branch.
        let may_take_branch = intent == Intent::Checkout && name != "restore";
        let paths = paths_among(if may_take_branch {
            rest.splitn(2, |word| *word == "--").nth(1).unwrap_or_default()
        } else {
            rest
        });
        let starts = |word: &str, starts: [&str; 2]| starts.iter().any(|start| word.starts_with(start));
        let only_compares = ["status", "diff"].contains(&name)
            && !["--cached", "--staged"].into_iter().any(has)
            && paths.iter().all(|path| path == "HEAD")
            && !before.iter().any(|word| starts(word, ["--git-dir", "--work-tree"]))
            && !variables.any(|variable| starts(variable, ["GIT_DIR=", "GIT_WORK_TREE="]));
        Self { intent, overlooks_skipped: restores_index || name == "stash", only_compares, paths }
    }

    /// Whether it is to do something with this very file: a word is its path, from whatever folder.
    pub(crate) fn names(&self, file: &Path) -> bool {
        self.intent != Intent::Report && self.paths.iter().any(|path| file.ends_with(path))
    }
}

/// The words that are neither options nor messages, less any `.` and `..`.
fn paths_among(words: &[&str]) -> Vec<PathBuf> {
    let is_message = |index| follows(words, index, |last| is_short(last) && last.ends_with('m'));
    let operands =
        words.iter().enumerate().filter(|&(index, word)| !word.starts_with('-') && !is_message(index));
    let is_name = |part: &Component<'_>| !matches!(part, Component::CurDir | Component::ParentDir);
    let paths = operands.map(|(_, word)| Path::new(word).components().filter(is_name).collect::<PathBuf>());
    paths.filter(|path| path.file_name().is_some()).collect()
}

fn follows(words: &[&str], index: usize, is_option: impl Fn(&str) -> bool) -> bool {
    index.checked_sub(1).and_then(|last| words.get(last)).is_some_and(|last| is_option(last))
}

fn is_short(word: &str) -> bool {
    word.starts_with('-') && !word.starts_with("--")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Command {
        Command::parse(&line.split(' ').collect::<Vec<_>>(), [].into_iter())
    }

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
            assert_eq!(parse(line).intent, intent, "{line}");
        }
    }

    #[test]
    fn only_its_own_path_names_a_file() {
        let names = |word| parse(&format!("add {word}")).names("/top/app/.env".as_ref());
        assert!([".env", "./app/.env", "../app/.env", "/top/app/.env"].into_iter().all(names));
        assert!(
            !["", ".", "/", "app", "env", ":!app/.env", "lib/.env", "*.env", "-am .env"]
                .into_iter()
                .any(names)
        );
        let names = |line| parse(line).names("/top/key".as_ref());
        assert!(names("checkout main -- key") && names("restore key") && !names("checkout key"));
    }
}
