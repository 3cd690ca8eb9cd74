//! Keeping secret values out of text.

mod spelling;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bailiwick_policy::{Refusal, Request};
use serde_json::Value;

use self::spelling::{GROWTH, Spelling, Start};

const MASK: &str = "[redacted]";
/// Masking anything shorter would shred ordinary text, and so give the value away.
const SHORTEST: usize = 4;
/// A shorter line of a secret is more likely its syntax than its substance.
const SHORTEST_LINE: usize = 16;

/// Replaces secret values in text with `[redacted]`. Values of under four bytes are left alone. Clones are cheap.
#[derive(Clone, Default)]
pub struct Redactor {
    /// Longest first, so that one secret inside another leaves nothing of the longer.
    secrets: Arc<Vec<String>>,
}

impl Redactor {
    /// Adds a secret, which is found as it is, escaped for JSON and escaped for a URL. Of several lines, each long one
    /// counts by itself too.
    pub fn add(&mut self, secret: &str) {
        if self.secrets.iter().all(|known| known != secret.trim()) {
            self.extend([secret]);
        }
    }

    /// Adds all the secrets of another.
    pub(crate) fn merge(&mut self, other: &Self) {
        self.insert(other.secrets.iter().cloned());
    }

    fn insert(&mut self, more: impl IntoIterator<Item = String>) {
        let secrets = Arc::make_mut(&mut self.secrets);
        secrets.extend(more);
        secrets.sort_by(|one, other| other.len().cmp(&one.len()).then_with(|| one.cmp(other)));
        secrets.dedup();
    }

    /// The text without the secrets.
    pub fn text(&self, text: impl Into<String>) -> String {
        let mask = |text: String, secret: &String| {
            Spelling::ALL.iter().fold(text, |text, spelling| spelling.replace(text, secret, MASK))
        };
        self.secrets.iter().fold(text.into(), mask)
    }

    /// The bytes with a `*` for each byte of a secret, so that nothing moves.
    pub fn in_place(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            let mut text = Cow::Borrowed(chunk.valid());
            for secret in self.secrets.iter().filter(|secret| chunk.valid().contains(*secret)) {
                text = text.replace(secret, &"*".repeat(secret.len())).into();
            }
            masked.extend([text.as_bytes(), chunk.invalid()].into_iter().flatten());
        }
        masked
    }

    /// The value without the secrets, in its strings, numbers and keys.
    pub fn value(&self, value: Value) -> Value {
        match value {
            _ if self.secrets.is_empty() => value,
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(map) => {
                map.into_iter().map(|(key, item)| (self.text(key), self.value(item))).collect()
            }
            Value::Number(number) => {
                let (written, masked) = (number.to_string(), self.text(number.to_string()));
                if masked == written { number.into() } else { masked.into() }
            }
            scalar => scalar,
        }
    }

    pub(crate) fn refusal(&self, mut refusal: Refusal) -> Refusal {
        refusal.request = match refusal.request {
            Request::Read(path) => Request::Read(self.text(path).into()),
            Request::Write(path) => Request::Write(self.text(path).into()),
            Request::Connect(endpoint) => Request::Connect(self.text(endpoint)),
            Request::Shell(line) => Request::Shell(self.text(line)),
            Request::Argv(words) => Request::Argv(words.into_iter().map(|word| self.text(word)).collect()),
            Request::Tool(name) => Request::Tool(self.text(name)),
        };
        refusal.ruling.reason = self.text(refusal.ruling.reason);
        refusal.ruling.suggestion = refusal.ruling.suggestion.map(|rule| self.text(rule));
        refusal
    }

    /// Takes the redacted text from `pending`, leaving an end that more bytes could make into a character or a
    /// secret.
    pub(crate) fn drain(&self, pending: &mut Vec<u8>) -> String {
        let ragged = pending.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let mut cut = pending.len() - ragged;
        while let Some(start) = self.secret_across(pending, cut) {
            cut = start;
        }
        let text = self.text(String::from_utf8_lossy(pending.get(..cut).unwrap_or_default()));
        pending.drain(..cut);
        text
    }

    /// Where a secret that does or may span `cut` starts.
    fn secret_across(&self, bytes: &[u8], cut: usize) -> Option<usize> {
        self.secrets.iter().find_map(|secret| {
            let spans = |start: usize, spelling: &Spelling| match spelling
                .start(secret, bytes.get(start..).unwrap_or_default())
            {
                Start::Whole(length) => start + length > cut,
                Start::Cut => true,
                Start::Other => false,
            };
            let mut starts = cut.saturating_sub(secret.len() * GROWTH)..cut;
            starts.find(|start| Spelling::ALL.iter().any(|spelling| spans(*start, spelling)))
        })
    }
}

/// As [`add`](Redactor::add), and much faster for many.
impl<S: AsRef<str>> Extend<S> for Redactor {
    fn extend<I: IntoIterator<Item = S>>(&mut self, secrets: I) {
        let mut forms = Vec::new();
        for secret in secrets {
            let secret = secret.as_ref().trim();
            let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
            forms.extend(lines.chain([secret]).filter(|form| form.len() >= SHORTEST).map(str::to_owned));
        }
        self.insert(forms);
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Redactor").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_when_it_comes_back_as_a_number() {
        let mut redactor = Redactor::default();
        redactor.add("12345678");
        assert_eq!(redactor.value(serde_json::json!([12_345_678, 7])), serde_json::json!([MASK, 7]));
    }

    #[test]
    fn a_secret_is_masked_whichever_of_its_characters_are_escaped() {
        let mut redactor = Redactor::default();
        redactor.add("/a+b ~é\\%25🦀");
        for spelling in [
            "/a+b ~é\\%25🦀",
            "/a%2Bb%20~%C3%A9%5C%2525%F0%9F%A6%80",
            "%2fa%2bb+%7e%c3%a9%5c%2525%f0%9f%a6%80",
            r"/a+b ~é\\%25🦀",
            r"\/a+b ~\u00E9\\%25\ud83e\udd80",
        ] {
            assert_eq!(redactor.text(format!("é%{spelling} {spelling}")), "é%[redacted] [redacted]");
        }
        assert_eq!(redactor.text("/A%2Bb%20~é\\%2525🦀"), "/A%2Bb%20~é\\%2525🦀");
    }

    #[test]
    fn a_secret_of_several_lines_is_masked_a_line_at_a_time() {
        let mut redactor = Redactor::default();
        redactor.add("{\r\n  0123456789abcdef\r\n}");
        assert_eq!(redactor.text("1: {\n2: 0123456789abcdef"), "1: {\n2: [redacted]");
    }

    #[test]
    fn neither_a_secret_nor_a_character_is_cut_between_reads() {
        let mut redactor = Redactor::default();
        redactor.add("s3cr3ts");
        let printed = "🦀 s3cr3ts, s3cr and é s3c%723ts!\n";
        for size in 1..printed.len() {
            let (mut pending, mut seen) = (Vec::new(), String::new());
            for piece in printed.as_bytes().chunks(size) {
                pending.extend(piece);
                seen += &redactor.drain(&mut pending);
            }
            assert_eq!(seen, "🦀 [redacted], s3cr and é [redacted]!\n", "in reads of {size}");
        }
    }
}
