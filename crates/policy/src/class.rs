//! A class of characters, such as `[a-z]` or `[!.]`. globset's match single bytes, which would let `café` past a rule.

use std::ops::RangeInclusive;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Class {
    is_negated: bool,
    ranges: Vec<RangeInclusive<char>>,
}

impl Class {
    /// Reads what follows a `[`, and gives what follows the class. An open or a backward one, as in `[user-id]`, is none.
    pub(crate) fn parse(text: &str) -> Option<(Self, &str)> {
        let (is_negated, text) = text.strip_prefix(['!', '^']).map_or((false, text), |rest| (true, rest));
        // A `]` that comes first is a member.
        let (end, _) = text.char_indices().skip(1).find(|&(_, character)| character == ']')?;
        let (members, rest) = text.split_at_checked(end)?;
        let (members, mut ranges): (Vec<_>, _) = (members.chars().collect(), Vec::new());
        let mut members = members.as_slice();
        while let [first, after @ ..] = members {
            let (last, after) =
                if let ['-', last, after @ ..] = after { (last, after) } else { (first, after) };
            ranges.push((first <= last).then_some(*first..=*last)?);
            members = after;
        }
        Some((Self { is_negated, ranges }, rest.get(1..)?))
    }

    /// Bytes that are not UTF-8 are in no range.
    pub(crate) fn contains(&self, character: &[u8]) -> bool {
        let character = str::from_utf8(character).ok().and_then(|text| text.chars().next());
        self.is_negated != character.is_some_and(|one| self.ranges.iter().any(|range| range.contains(&one)))
    }
}
