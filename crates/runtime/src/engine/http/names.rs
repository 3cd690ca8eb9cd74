//! Tools' names on the wire. Both APIs take `[a-zA-Z0-9_-]{1,64}`, and ours have dots.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bailiwick_capsule::Tool;

const LONGEST: usize = 64;
const HASH_DIGITS: usize = 8;
/// genai would offer Anthropic's hosted search, which no gate sees, in place of a tool of this name.
const RESERVED: &str = "web_search";

/// The name on the wire of each tool that is offered.
pub(super) struct WireNames<'a>(BTreeMap<&'a str, String>);

impl<'a> WireNames<'a> {
    pub(super) fn new(tools: &'a [Tool]) -> Self {
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        tools.iter().for_each(|tool| claims.entry(plain(tool.name())).or_default().push(tool.name()));
        let settle = |(plain, names): (String, Vec<&'a str>)| {
            let is_shared = names.len() > 1;
            names.into_iter().map(move |name| (name, if is_shared { hashed(name) } else { plain.clone() }))
        };
        Self(claims.into_iter().flat_map(settle).collect())
    }

    /// An earlier call may be of a tool that is no longer offered.
    pub(super) fn to_wire(&self, name: &str) -> Cow<'_, str> {
        self.0.get(name).map_or_else(|| plain(name).into(), Cow::from)
    }

    /// A name that is not on offer stays as the model wrote it, for the gate to judge.
    pub(super) fn to_dotted(&self, wire: String) -> String {
        self.0.iter().find(|(_, own)| **own == wire).map_or(wire, |(name, _)| (*name).to_owned())
    }
}

/// The text with `_` for each character that a name or a call's id may not have.
pub(super) fn legal(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' })
        .collect()
}

fn plain(name: &str) -> String {
    Some(legal(name))
        .filter(|plain| (1..=LONGEST).contains(&plain.len()) && plain != RESERVED)
        .unwrap_or_else(|| hashed(name))
}

fn hashed(name: &str) -> String {
    let (start, hash) = (LONGEST - HASH_DIGITS - 1, blake3::hash(name.as_bytes()).to_hex());
    format!("{:.start$}_{:.HASH_DIGITS$}", legal(name), hash.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_legal_and_leads_back() {
        let long = ["x".repeat(70), "x".repeat(71)];
        let names = ["kanban.list", "a.b", "a_b", "größe.zählen", "web.search", "$.go", &long[0], &long[1]];
        let tools = names.map(|name| Tool::new(name, serde_json::json!({})));
        let (wire, rule) = (WireNames::new(&tools), regex::Regex::new("^[a-zA-Z0-9_-]{1,64}$").unwrap());
        for name in names {
            let sent = wire.to_wire(name).into_owned();
            assert!(rule.is_match(&sent) && sent != RESERVED, "{sent}");
            assert_eq!(wire.to_dotted(sent), name);
        }
        assert_eq!(wire.to_wire("kanban.list"), "kanban_list");
    }
}
