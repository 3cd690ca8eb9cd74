//! Reading a model's reply: markers, and JSON.

use serde_json::Value;

use crate::agent::Output;

/// Whether a line of `reply` begins with `marker`, as whole words: `NO` begins neither `NOTE` nor `NO_CHANGE`.
pub(super) fn begins_with(reply: &str, marker: &str) -> bool {
    after(reply, marker).any(|rest| {
        !(rest.strip_prefix(['-', '_']).unwrap_or(rest).starts_with(char::is_alphanumeric)
            && marker.ends_with(|last: char| last.is_ascii_alphanumeric()))
    })
}

/// Whether `marker` is all that a line of `reply` says.
pub(super) fn stands_alone(reply: &str, marker: &str) -> bool {
    after(reply, marker).any(|rest| rest.chars().all(|mark| mark.is_whitespace() || "*_`.!".contains(mark)))
}

/// What follows `marker` on each line that it begins. Models dress a verdict in Markdown, which does not count.
fn after<'a>(reply: &'a str, marker: &'a str) -> impl Iterator<Item = &'a str> {
    reply.lines().filter_map(move |line| {
        let bare = line.trim_start_matches(|mark: char| mark.is_whitespace() || "*_`#".contains(mark));
        line.trim_start().strip_prefix(marker).or_else(|| bare.strip_prefix(marker))
    })
}

/// The JSON in the reply, if it fits `schema`. It stays as it was written, which rounds no long number.
pub(super) fn fitting<'a>(reply: &'a str, schema: &Value) -> Result<&'a str, String> {
    Output::new(schema).map_err(|error| error.to_string())?.read(reply).map(|_| Output::json_in(reply))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_begins_a_line_as_whole_words() {
        for reply in ["BUG", "Triage:\r\n  BUG: it crashes", "**BUG** in the oven", "## BUG", "_BUG_ - bad"] {
            assert!(begins_with(reply, "BUG"), "{reply}");
        }
        for reply in ["no BUG here", "BUGLE", "BUG-FREE build", "BUG_FREE", "Bug reports: none", "> BUG", ""]
        {
            assert!(!begins_with(reply, "BUG"), "{reply}");
        }
        assert!(
            begins_with("#12 is open", "#12")
                && begins_with("RISK:high", "RISK:")
                && begins_with("错误很多", "错误")
        );
    }

    #[test]
    fn a_marker_ends_a_loop_only_when_alone() {
        for reply in ["Good.\nAPPROVED\n", " **APPROVED** ", "APPROVED."] {
            assert!(stands_alone(reply, "APPROVED"), "{reply}");
        }
        for reply in ["NOT APPROVED", "APPROVED if you fix it", "APPROVED?"] {
            assert!(!stands_alone(reply, "APPROVED"), "{reply}");
        }
    }
}
