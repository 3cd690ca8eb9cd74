//! `{a,b}` in a glob, expanded to its alternatives.

use crate::finding::Unreadable;

const MAX_ALTERNATIVES: usize = 1024;

/// Each glob that `glob` chooses among. Backslash escapes are kept.
pub(crate) fn expand(glob: &str) -> Result<Vec<String>, Unreadable> {
    /// A group that is still open: the texts before it, and its finished choices.
    struct Group {
        before: Vec<String>,
        choices: Vec<String>,
    }
    let unbalanced =
        || Unreadable::new("its braces do not pair up", "close each `{`, or write a literal one as `\\{`");
    let too_many = || {
        Unreadable::new(
            format!("its braces give over {MAX_ALTERNATIVES} alternatives"),
            "use `*`, or several rules",
        )
    };
    let mut open: Vec<Group> = Vec::new();
    let mut texts = vec![String::new()];
    let mut held = 0;
    let mut characters = glob.chars();
    while let Some(character) = characters.next() {
        match (character, open.last_mut()) {
            ('{', _) => {
                held += texts.len();
                open.push(Group {
                    before: std::mem::replace(&mut texts, vec![String::new()]),
                    choices: Vec::new(),
                });
            }
            (',', Some(group)) => {
                held += texts.len();
                group.choices.append(&mut std::mem::replace(&mut texts, vec![String::new()]));
            }
            ('}', _) => {
                let Group { before, mut choices } = open.pop().ok_or_else(unbalanced)?;
                held -= before.len() + choices.len();
                choices.append(&mut texts);
                if before.len() * choices.len() > MAX_ALTERNATIVES {
                    return Err(too_many());
                }
                texts = before
                    .iter()
                    .flat_map(|head| choices.iter().map(move |tail| format!("{head}{tail}")))
                    .collect();
            }
            _ => {
                let escaped = if character == '\\' { characters.next() } else { None };
                texts.iter_mut().for_each(|text| text.extend([character].into_iter().chain(escaped)));
            }
        }
        if held > 2 * MAX_ALTERNATIVES {
            return Err(too_many());
        }
    }
    if open.is_empty() { Ok(texts) } else { Err(unbalanced()) }
}
