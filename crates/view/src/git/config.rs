//! Tells the changes to a repository's `config` that cannot make git run a program: those to which branch follows
//! which, as `git push -u`, `git switch` and `git branch` make them.
//!
//! It reads no more of the syntax than it must. A line is harmless only in the very form that git writes, and every
//! other line must stay as it was, in the section that it was in.

/// The largest file that is compared.
pub(crate) const MAX_SIZE: usize = 1 << 20;

/// Whether `new` differs from `old` only in what branches follow, among the remotes that `old` has.
pub(crate) fn changes_only_tracking(old: &[u8], new: &[u8]) -> bool {
    // Git would take any other name for a path, and run the hooks of the repository there.
    let remotes: Vec<_> =
        lines(old).filter_map(|line| subsection("remote", line)).chain([&b"."[..]]).collect();
    let Some((old, new)) = Fixed::of(old, &remotes).zip(Fixed::of(new, &remotes)) else { return false };
    new.general == old.general && new.of_branches.is_subset(&old.of_branches)
}

/// The lines that may not be added or changed.
#[derive(Default)]
struct Fixed<'a> {
    /// Each with the header of its section.
    general: Vec<[&'a [u8]; 2]>,
    /// These may go when their branch does, and move when it is renamed.
    of_branches: foldhash::HashSet<&'a [u8]>,
}

impl<'a> Fixed<'a> {
    /// `None` if a line is continued on the next, which then only looks like a line.
    fn of(text: &'a [u8], remotes: &[&[u8]]) -> Option<Self> {
        let (mut fixed, mut header) = (Self::default(), &b""[..]);
        for line in lines(text) {
            if line.ends_with(b"\\") {
                return None;
            } else if line.starts_with(b"[") {
                header = line;
            }
            if subsection("branch", header).is_none() {
                fixed.general.push([header, line]);
            } else if line != header && !is_tracking(line, remotes) {
                fixed.of_branches.insert(line);
            }
        }
        Some(fixed)
    }
}

pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}

/// The name in a header such as `[branch "main"]`.
fn subsection<'a>(section: &str, line: &'a [u8]) -> Option<&'a [u8]> {
    let quoted = line.strip_prefix(b"[")?.strip_prefix(section.as_bytes())?;
    quoted.strip_prefix(b" \"")?.strip_suffix(b"\"]").filter(|name| is_plain(name))
}

fn is_tracking(line: &[u8], remotes: &[&[u8]]) -> bool {
    let value = |key: &str| {
        let value = line.strip_prefix(key.as_bytes())?.strip_prefix(b" = ")?;
        // Git quotes a value that holds `#` or `;`.
        Some(value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value))
    };
    value("remote").is_some_and(|remote| remotes.contains(&remote))
        || value("merge").is_some_and(|branch| branch.starts_with(b"refs/") && is_plain(branch))
        || matches!(value("rebase"), Some(b"true" | b"false"))
}

fn is_plain(name: &[u8]) -> bool {
    name.iter().all(|&byte| byte > b' ' && !b"\"\\".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = /srv/app\n\
                       [branch \"main\"]\n\tremote = origin\n\tdescription = mine\n";

    fn allows(new: &str) -> bool {
        changes_only_tracking(OLD.as_bytes(), new.as_bytes())
    }

    #[test]
    fn branches_can_be_tracked_renamed_and_removed() {
        assert!(allows(&format!("{OLD}[branch \"a/#1\"]\n\tremote = .\n\tmerge = \"refs/heads/a/#1\"\n")));
        assert!(allows(&OLD.replace("main", "trunk")));
        assert!(allows(OLD.split("[branch").next().unwrap()));
    }

    #[test]
    fn nothing_else_can_change() {
        for added in [
            "[core]\n\tpager = x",
            "\tremote = ./planted",
            "\tremote = planted",
            "\tmergeOptions = -s x",
            "\tmerge = --upload-pack=x",
            "[branch \"a\"][core]pager = x",
            "[branch \"a\"] [include \"b\"]",
            "\r[core]\n\tdescription = mine",
            "[remote \"other\"]",
        ] {
            assert!(!allows(&format!("{OLD}{added}\n")), "{added}");
        }
        assert!(!allows(&OLD.replace("\tbare = false\n", "")));
        assert!(!allows(&OLD.replace("\tbare", "[branch \"a\"]\n\tbare")));
        let continued = "[alias]\n\ta = !true \\\n; true\n";
        assert!(!changes_only_tracking(continued.as_bytes(), continued.as_bytes()));
    }
}
