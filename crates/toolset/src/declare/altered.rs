//! Which declared types a value may no longer have once it has travelled as JSON. The others are left as written.

use std::collections::{BTreeMap, HashMap, HashSet};

/// `import` stands for a package's types, which are not looked into, and `(` for methods, such as a `toJSON`.
const BUILT_IN: &str = "ArrayBuffer BigInt64Array BigUint64Array Buffer Date Float32Array Float64Array Function \
    Int16Array Int32Array Int8Array Map ReadonlyMap ReadonlySet RegExp Set URL Uint16Array Uint32Array Uint8Array \
    Uint8ClampedArray bigint import symbol undefined (";

/// Their names. One too many costs only a longer declaration.
pub(super) struct Altered<'t>(HashSet<&'t str>);

impl<'t> Altered<'t> {
    /// `types` holds the declaration of each of the user's types.
    pub(super) fn among(types: &'t BTreeMap<String, String>) -> Self {
        let mut users = HashMap::<_, Vec<_>>::new();
        for (name, text) in types {
            words(text).for_each(|word| users.entry(word).or_default().push(name.as_str()));
        }
        let (mut altered, mut pending): (HashSet<_>, Vec<_>) =
            (HashSet::new(), BUILT_IN.split_whitespace().collect());
        while let Some(name) = pending.pop() {
            altered.insert(name);
            pending.extend(users.remove(name).into_iter().flatten());
        }
        Self(altered)
    }

    pub(super) fn touches(&self, text: &str) -> bool {
        words(text).any(|word| self.0.contains(word))
    }
}

/// Those outside its JSDoc.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let code = text.split("/**").map(|part| part.split_once("*/").map_or(part, |(_, code)| code));
    code.flat_map(|code| {
        let names = code.split(|letter| !oxc_syntax::identifier::is_identifier_part(letter));
        names.chain(code.contains('(').then_some("("))
    })
}
