//! Writing and editing a file. Both work in place, so a file keeps its mode and its links.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use bailiwick_capsule::BoxError;
use bailiwick_policy::Request;
use camino::Utf8Path;
use serde::Deserialize;
use serde_json::json;

use super::Builtin;
use super::process::{Place, operand};
use crate::lock;

const LARGEST_EDITED: u64 = 16 << 20;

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

/// An edit reads and then writes, and must not lose what another task of the agent wrote in between.
type Turn = Arc<Mutex<()>>;

pub(super) fn tools() -> Vec<Builtin> {
    let turn = Turn::default();
    vec![writer(turn.clone()), editor(turn)]
}

fn writer(turn: Turn) -> Builtin {
    let description = "Create or replace a text file, and make its folders.";
    let properties = json!({
        "path": { "type": "string" },
        "content": { "type": "string" },
        "append": { "type": "boolean", "description": "Add to the end instead of replacing" },
    });
    Builtin::new("write.file", description, (&["path", "content"], properties), move |place, input: Write| {
        // The sandbox's own `/tmp` and home would take the file, and be gone with it a moment later.
        place.unless_denied(Request::Write, &input.path)?;
        let _turn = lock(&turn);
        write(place, &input)
    })
}

fn editor(turn: Turn) -> Builtin {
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
            place.unless_denied(Request::Write, &input.path)?;
            let _turn = lock(&turn);
            edit(place, input)
        },
    )
}

fn write(place: &Place<'_>, Write { path, content, append }: &Write) -> Result<String, BoxError> {
    let file = operand(path);
    let arguments: Vec<_> = append.then_some("-a").into_iter().chain([file.as_str()]).collect();
    let tee = || place.run("tee", &arguments, content.as_bytes(), |copy| io::copy(copy, &mut io::sink()));
    let mut ran = tee()?;
    if ran.misses_a_file() {
        let folder = operand(Utf8Path::new(&file).parent().map_or(".", Utf8Path::as_str));
        place.run("mkdir", &["-p", &folder], &[], |_| Ok(()))?.or_complaint()?;
        ran = tee()?;
    }
    Ok(format!("Wrote {} bytes to {path}.", ran.or_complaint()?))
}

fn edit(place: &Place<'_>, Edit { path, mut old, mut new, all }: Edit) -> Result<String, BoxError> {
    let whole = |file: &mut dyn io::BufRead| io::read_to_string(file.take(LARGEST_EDITED + 1));
    let text = place.explained(&path, place.run("cat", &[&operand(&path)], &[], whole)?)?;
    // The model reads and writes lines that end in LF.
    if text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count() {
        [old, new] = [old, new].map(|text| text.replace("\r\n", "\n").replace('\n', "\r\n"));
    }
    let count = text.matches(&old).count();
    if text.len().max(count.saturating_mul(new.len())) as u64 > LARGEST_EDITED {
        return Err("a file of over 16 MiB cannot be edited".into());
    }
    match count {
        0 => Err(format!("`old` is not in {path}: read the file, and copy the text exactly").into()),
        2.. if !all => {
            Err(format!("`old` is in {path} {count} times: give more of the text, or set `all`").into())
        }
        _ => {
            write(place, &Write { path: path.clone(), content: text.replace(&old, &new), append: false })?;
            Ok(format!("Replaced {count} in {path}."))
        }
    }
}
