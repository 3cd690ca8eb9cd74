//! Reads a secret's value without showing it.

use std::io::{self, IsTerminal, Read, Write};

use bailiwick_host::secrets::LONGEST_VALUE;
use rustix::termios::{self, LocalModes, OptionalActions};

use crate::context::Failure;

/// A terminal drops the rest of a longer line without a word.
const LONGEST_LINE: usize = 4095;

/// The value, without the mark that an editor puts before it or the line ending that `echo` puts after it.
pub(super) fn value(name: &str) -> Result<String, Failure> {
    let bytes = if io::stdin().is_terminal() { typed(name)? } else { piped()? };
    let text = String::from_utf8(bytes)
        .map_err(|_| Failure::new("the value is not UTF-8 text; store it in Base64"))?;
    let text = text.trim_start_matches('\u{feff}');
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned())
}

/// Reads far enough past the limit for the store to see the excess.
fn piped() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().take(2 * LONGEST_VALUE as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn typed(name: &str) -> Result<Vec<u8>, Failure> {
    let (terminal, mut line) = (io::stdin(), vec![0; LONGEST_LINE + 1]);
    let shown = termios::tcgetattr(&terminal)?;
    let mut hidden = shown.clone();
    hidden.local_modes.remove(LocalModes::ECHO);
    hidden.local_modes.insert(LocalModes::ECHONL);
    termios::tcsetattr(&terminal, OptionalActions::Flush, &hidden)?;
    let length = write!(io::stderr(), "Value of {name} (hidden): ")
        .and_then(|()| Ok(rustix::io::read(&terminal, &mut line)?));
    let has_more = rustix::io::ioctl_fionread(&terminal).is_ok_and(|bytes| bytes > 0);
    // Flushing keeps the further lines of a paste from the shell.
    termios::tcsetattr(&terminal, OptionalActions::Flush, &shown)?;
    line.truncate(length?);
    if has_more || line.len() > LONGEST_LINE {
        return Err(Failure::new(format!(
            "the value is more than one short line; pipe it in: bailiwick secret set {name} < FILE"
        )));
    }
    Ok(line)
}
