//! Which of a command's words may name files, and whether it may write them.

use std::borrow::Cow;

use super::{Argument, Command};
use crate::Access;

const READERS: &str = "cat bat tac head tail less more grep egrep fgrep rg wc ls stat file du diff cmp jq cut nl od \
    md5sum shasum sha1sum sha256sum basename dirname realpath readlink";
const GIT_READERS: &str = "diff log show status blame add grep ls-files ls-tree check-ignore commit";

impl<'a> Command<'a> {
    /// Each word that it may open, and how.
    pub(crate) fn path_words(&self) -> impl Iterator<Item = (&Argument<'a>, Access)> {
        let access = if self.only_reads() { Access::Read } else { Access::Write };
        let pattern = self.pattern();
        let is_plain_copy = self.name == "cp" && !self.has_option("tls", &["--t", "--l", "--s"]);
        let target =
            self.arguments.iter().rposition(|word| !word.text.starts_with('-')).filter(|_| is_plain_copy);
        let may_open = move |word: &Argument<'_>| {
            pattern.is_none_or(|pattern| !std::ptr::eq(pattern, word))
                && !["--exclude=", "--exclude-dir="].iter().any(|start| word.text.starts_with(start))
        };
        self.words_beside_text().filter(move |(_, word)| may_open(word)).map(move |(at, word)| {
            (word, if target.is_some_and(|target| at < target) { Access::Read } else { access })
        })
    }

    /// The folder that it starts its paths from, if not the current one.
    pub(crate) fn folder(&self) -> Option<&Argument<'a>> {
        match self.arguments {
            [option, folder, ..] if matches!(self.name, "git" | "make") && option.text == "-C" => {
                Some(folder)
            }
            _ => None,
        }
    }

    /// Whether it surely leaves the files that it names as they are, so that rules on writing do not apply.
    fn only_reads(&self) -> bool {
        let is_among = |names: &str, name: &str| names.split_ascii_whitespace().any(|other| other == name);
        match self.name {
            "git" => {
                self.operands().next().is_some_and(|word| is_among(GIT_READERS, &word.text))
                    && !self.has_option("", &["--ou"])
            }
            "sed" => !self.has_option("i", &["--i"]),
            "sort" | "tree" => !self.has_option("o", &["--o"]),
            "find" => !self.has_option("", &["-delete", "-exec", "-ok", "-fprint", "-fls"]),
            name => is_among(READERS, name),
        }
    }

    /// Whether a word may be one of these short options, or starts like one of these long ones.
    fn has_option(&self, letters: &str, starts: &[&str]) -> bool {
        self.arguments.iter().any(|word| {
            let is_cluster = word.text.starts_with('-') && !word.text.starts_with("--");
            word.splits()
                || (is_cluster && word.text.contains(|letter| letters.contains(letter)))
                || starts.iter().any(|start| word.text.starts_with(start))
        })
    }

    /// A search's pattern: it is text, whatever file has that name.
    fn pattern(&self) -> Option<&Argument<'a>> {
        let mut operands = self.operands();
        let is_search = matches!(self.name, "grep" | "egrep" | "fgrep" | "rg" | "jq")
            || (self.name == "git" && operands.next()?.text == "grep");
        let is_given_elsewhere =
            || self.has_option("ef", &["--reg", "--file", "--from-file", "--ignore-file", "--exclude-from"]);
        let pattern = operands.next().filter(|_| is_search && !is_given_elsewhere())?;
        let is_plain = |word: &Argument<'_>| word.exact().is_some_and(|word| word != "-" && word != "--");
        let mut before = self.arguments.iter().take_while(|word| !std::ptr::eq(*word, pattern));
        (before.all(is_plain) && is_plain(pattern)).then_some(pattern)
    }
}

impl Argument<'_> {
    /// The paths that it may name: itself, and what follows `--file=`, `-f`, `@` or `key=@`. What follows a folder that is
    /// known only at run time, as in `"$PWD/.env"`, is taken from here.
    pub(crate) fn paths(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let text = self.written();
        let value = text.and_then(|text| text.split_once('=')).map(|(_, value)| value);
        let attached =
            text.and_then(|text| text.strip_prefix('-').filter(|rest| !rest.starts_with('-'))?.get(1..));
        let written = [text, value, attached]
            .into_iter()
            .flatten()
            .flat_map(|path| [Some(path), path.strip_prefix('@')]);
        let end =
            self.unknown.as_ref().filter(|unknown| self.text.is_empty() && unknown.suffix.starts_with('/'));
        let paths =
            written.flatten().map(Cow::from).chain(end.map(|unknown| format!(".{}", unknown.suffix).into()));
        paths.filter(|path| !path.is_empty() && path.len() < 4096)
    }
}
