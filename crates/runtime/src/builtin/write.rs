//! Writing and editing a file.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use bailiwick_capsule::BoxError;
use bailiwick_policy::Request;
use bailiwick_resolve::files::LockFile;
use camino::Utf8Path;
use serde::Deserialize;
use serde_json::json;

use super::Builtin;
use super::process::{Place, Ran, operand};

const LARGEST_EDITED: u64 = 16 << 20;
/// One name will do, as writers in a folder take turns. A draft that a kill leaves goes with the next write.
const DRAFT: &str = ".bailiwick-draft";

#[derive(Deserialize)]
struct Write {
    path: String,
    content: String,
    #[serde(default)]
    append: bool,
}

#[derive(Deserialize)]
struct Edit {
    path: String,
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

pub(super) fn tools() -> Vec<Builtin> {
    vec![writer(), editor()]
}

fn writer() -> Builtin {
    let description = "Create or replace a text file, and make its folders.";
    let properties = json!({
        "path": { "type": "string" },
        "content": { "type": "string" },
        "append": { "type": "boolean", "description": "Add to the end instead of replacing" },
    });
    Builtin::new("write.file", description, (&["path", "content"], properties), move |place, input: Write| {
        let _turn = take_turn(place, &input.path)?;
        write(place, &input)
    })
}

fn editor() -> Builtin {
    let description = "Replace some text in a file.";
    let properties = json!({
        "path": { "type": "string" },
        "old": { "type": "string", "minLength": 1, "description": "The exact text, without line numbers" },
        "new": { "type": "string" },
        "all": { "type": "boolean", "description": "Replace every occurrence; otherwise there must be just one" },
    });
    Builtin::new(
        "write.edit",
        description,
        (&["path", "old", "new"], properties),
        move |place, input: Edit| {
            let _turn = take_turn(place, &input.path)?;
            edit(place, input)
        },
    )
}

/// Locks a file's folder. An edit reads and then writes, and must not lose what another agent, in any process,
/// wrote in between.
fn take_turn(place: &Place<'_>, path: &str) -> Result<Option<LockFile>, BoxError> {
    // The sandbox's own `/tmp` and home would take the file, and be gone with it a moment later.
    place.unless_denied(Request::Write, path)?;
    let folder = place
        .sandbox
        .outside(path)
        .parent()
        .and_then(|folder| File::open(folder.join(".")).ok())
        .map(LockFile);
    while folder.as_ref().is_some_and(|folder| matches!(folder.try_lock(), Err(TryLockError::WouldBlock))) {
        place.call.sleep(Duration::from_millis(2))?;
    }
    Ok(folder)
}

fn write(place: &Place<'_>, Write { path, content, append }: &Write) -> Result<String, BoxError> {
    place.call.check()?;
    let (place, file) = (place.to_the_end(), operand(path));
    if *append || !replace(&place, &file, content)? {
        let mut ran = tee(&place, &file, content, *append)?;
        if ran.misses_a_file() {
            let folder = operand(Utf8Path::new(&file).parent().map_or(".", Utf8Path::as_str));
            place.command("mkdir", &["-p", &folder])?;
            ran = tee(&place, &file, content, *append)?;
        }
        ran.or_complaint()?;
    }
    Ok(format!("Wrote {} bytes to {path}.", content.len()))
}

fn tee(place: &Place<'_>, file: &str, content: &str, append: bool) -> Result<Ran<u64>, BoxError> {
    let arguments: Vec<_> = append.then_some("-a").into_iter().chain([file]).collect();
    place.run("tee", &arguments, content.as_bytes(), |copy| io::copy(copy, &mut io::sink()))
}

/// Writes beside an existing file and renames, so that a kill or a full disk leaves the old text. `false` where the
/// file must be written in place: to keep its links or its owner, or because the policy grants that one name only.
fn replace(place: &Place<'_>, file: &str, content: &str) -> Result<bool, BoxError> {
    let draft = Utf8Path::new(file).with_file_name(DRAFT);
    let (draft, is_allowed) =
        (draft.as_str(), |path| place.sandbox.policy().write(&place.sandbox.outside(path)).is_allowed());
    let look = |path| {
        place.sandbox.outside(path).symlink_metadata().ok().filter(|file| file.is_file() && file.nlink() == 1)
    };
    let is_replaceable =
        |old: &std::fs::Metadata| old.len() > 0 && !old.permissions().readonly() && is_allowed(draft);
    let Some(old) = look(file).filter(is_replaceable).filter(|_| is_allowed(file)) else { return Ok(false) };

    let written = tee(place, draft, content, false)?.or_complaint();
    let new = look(draft);
    let is_moved = written.is_ok()
        && new.as_ref().is_some_and(|new| {
            new.uid() == old.uid()
                && (new.mode() == old.mode() || place.command("chmod", &["--reference", file, draft]).is_ok())
                && place.command("mv", &["-fT", draft, file]).is_ok()
        });
    if new.is_some() && !is_moved {
        place.command("rm", &["-f", draft])?;
        // A disk that is too full for the draft would be too full for the file.
        written?;
    }
    Ok(is_moved)
}

fn edit(place: &Place<'_>, Edit { path, mut old, mut new, all }: Edit) -> Result<String, BoxError> {
    let mut bytes = Vec::new();
    let whole = |file: &mut dyn io::BufRead| file.take(LARGEST_EDITED + 1).read_to_end(&mut bytes);
    let length = place.explained(&path, place.run("cat", &[&operand(&path)], &[], whole)?)?;
    if length as u64 > LARGEST_EDITED {
        return Err("a file of over 16 MiB cannot be edited".into());
    }
    let text =
        String::from_utf8(bytes).map_err(|_| "the file is not UTF-8 text, and an edit would spoil it")?;
    // The model reads and writes lines that end in LF.
    let is_all_crlf = text.matches("\r\n").count() == text.matches('\n').count();
    if text.contains("\r\n") && (is_all_crlf || !text.contains(&old)) {
        [old, new] = [old, new].map(|text| text.replace("\r\n", "\n").replace('\n', "\r\n"));
    }
    match text.matches(&old).count() {
        0 => Err(format!("`old` is not in {path}: read the file, and copy the text exactly").into()),
        count @ 2.. if !all => {
            Err(format!("`old` is in {path} {count} times: give more of the text, or set `all`").into())
        }
        count if count.saturating_mul(new.len()) as u64 > LARGEST_EDITED => {
            Err("that would add over 16 MiB".into())
        }
        count => {
            write(place, &Write { path: path.clone(), content: text.replace(&old, &new), append: false })?;
            Ok(format!("Replaced {count} in {path}."))
        }
    }
}
