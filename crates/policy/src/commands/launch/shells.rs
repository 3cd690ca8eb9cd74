//! A shell's own options.

use super::{Inner, NOT_UNDERSTOOD};
use crate::commands::{Argument, Command};

/// What a shell runs with `-c`: nothing if it reads a file or its input.
pub(super) fn script<'a>(command: &Command<'a>) -> Result<Option<Inner<'a>>, &'static str> {
    let (mut words, mut has_script) = (command.arguments.iter(), false);
    let mut understood = true;
    let operand = loop {
        let Some(word) = words.next() else { break None };
        match word.exact() {
            Some("--" | "-") => break words.next(),
            Some("--login" | "--norc" | "--noprofile" | "--noediting") => {}
            Some(long) if long.starts_with("--") => understood = false,
            Some(letters) if letters.starts_with(['-', '+']) => {
                for letter in letters.chars().skip(1) {
                    has_script |= letter == 'c';
                    understood &= match letter {
                        'o' | 'O' => words
                            .next()
                            .and_then(Argument::exact)
                            .is_some_and(crate::shell::is_harmless_option),
                        letter => "celuxvnfEC".contains(letter),
                    };
                }
            }
            _ => break Some(word),
        }
    };
    let mentions_script =
        || command.arguments.iter().any(|word| word.text.starts_with('-') && word.text.contains('c'));
    match operand {
        _ if !understood && mentions_script() => Err(NOT_UNDERSTOOD),
        Some(word) if has_script => {
            let text = word.exact().ok_or("the text that it runs is known only at run time")?;
            Ok(Some(Inner::Script { text, is_bash: command.name == "bash", needs_grant: true }))
        }
        _ => Ok(None),
    }
}
