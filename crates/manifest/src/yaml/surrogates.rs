//! JSON may escape a character such as an emoji as two UTF-16 halves, which YAML does not allow.

use serde::de::IgnoredAny;

/// If `text` is JSON with such pairs, the same with each as one escape. What a string loses in length is made up
/// with spaces after it, so that every value keeps its offset.
pub(super) fn join(text: &str) -> Option<String> {
    text.split("\\u").skip(1).find(|rest| rest.starts_with(['d', 'D']))?;
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let (mut joined, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find(['"', '\\']) {
        let (before, marked) = rest.split_at(at);
        joined.push_str(before);
        rest = if let Some((letter, after)) = pair(marked) {
            joined.push_str(&format!("\\U{:08X}", u32::from(letter)));
            after
        } else if let Some(after) = marked.strip_prefix('"') {
            joined.push('"');
            joined.extend(std::iter::repeat_n(' ', text.len() - after.len() - joined.len()));
            after
        } else {
            let (escape, after) = marked.split_at_checked(2)?;
            joined.push_str(escape);
            after
        };
    }
    Some(joined + rest)
}

/// The character that `text` starts with, if it is written as a pair, and what follows.
fn pair(text: &str) -> Option<(char, &str)> {
    let (escapes, after) = text.split_at_checked(12)?;
    let (high, low) = escapes.strip_prefix("\\u")?.split_once("\\u")?;
    let halves = [u16::from_str_radix(high, 16).ok()?, u16::from_str_radix(low, 16).ok()?];
    let letter = char::decode_utf16(halves).next()?.ok()?;
    (letter.len_utf16() == 2).then_some((letter, after))
}
