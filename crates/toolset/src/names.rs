//! Which names are free for tools and their types.

use std::collections::HashSet;
use std::sync::LazyLock;

const KEYWORDS: &str = "arguments await break case catch class const continue debugger default delete do else enum \
    export extends false finally for function if implements import in instanceof interface let new null package \
    private protected public return static super switch this throw true try typeof var void while with yield";

/// What the runtimes and the guest add to `builtins.txt`, and what packages look for to learn where they run.
const RUNTIME: &str = "Buffer Bun Deno NodeJS __dirname __filename axon clearImmediate define exports gc global \
    globalThis module process require setImmediate undefined";

/// Names that only a browser has. TypeScript declares them, yet on a server they are free for tools.
const BROWSER_ONLY: &str = "blur caches close closed event external focus frames history length moveBy moveTo name open \
    opener orientation origin parent print resizeBy resizeTo screen scroll scrollBy scrollTo status stop toolbar top";

static STANDARD: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("builtins.txt").lines().skip(1).flat_map(|line| line.split(' ')).collect());

/// Whether TypeScript knows the name without being told.
pub(crate) fn is_standard(name: &str) -> bool {
    STANDARD.contains(name)
}

pub(crate) fn is_builtin(name: &str) -> bool {
    is_standard(name) || RUNTIME.split_whitespace().any(|builtin| builtin == name)
}

/// Whether a tool's global may have this name when the code runs.
pub(crate) fn is_free_global(name: &str) -> bool {
    is_identifier(name) && (!is_builtin(name) || BROWSER_ONLY.split_whitespace().any(|free| free == name))
}

/// Whether it can name a variable.
pub(crate) fn is_identifier(name: &str) -> bool {
    oxc_syntax::identifier::is_identifier_name(name)
        && !KEYWORDS.split_whitespace().any(|keyword| keyword == name)
}

/// Whether two names differ only as `issue-tracker` and `issueTracker` do.
pub(crate) fn are_alike(one: &str, other: &str) -> bool {
    let letters = |name: &str| name.replace(['-', '_'], "").to_lowercase();
    letters(one) == letters(other)
}

/// `wanted`, or the first of `wanted_2`, `wanted_3` and so on that is free.
pub(crate) fn first_free(wanted: &str, is_free: impl Fn(&str) -> bool) -> String {
    let numbered = (2_u64..).map(|number| format!("{wanted}_{number}"));
    std::iter::once(wanted.to_owned()).chain(numbered).find(|name| is_free(name)).unwrap_or_default()
}

/// Text as a JavaScript string.
pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
