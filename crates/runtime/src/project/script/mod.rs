//! Scripts. Each run has a process of its own, so that it is the same however it was started.

mod tool;

use std::io::{IsTerminal, Read};
use std::sync::Arc;

use bailiwick_host::tools::{Event, Listener, Stream};
use bailiwick_resolve::Kind;
use bailiwick_toolset::Dialect;
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use self::tool::offer;
use super::edition::Edition;
use super::files::{is_entry_point, witnesses};
use super::guest::{Guest, Program, Role};
use super::scope::Scope;
use super::{Arguments, Error, Sink};
use crate::{Cancel, Entry};

/// The most that a script may print for a caller who wants it all at once.
const MOST_TEXT: usize = 16 << 20;
const LONGEST_COMPLAINT: usize = 2 << 10;

/// One of a project's scripts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Script {
    /// Such as `review`, `github:sync` or `workspace:scout`.
    pub name: String,
    /// The comment at the top of its file.
    pub description: String,
    /// Its file.
    pub file: Utf8PathBuf,
}

impl Script {
    /// The name by which the model and the policy know it, such as `scripts.workspace.scout`.
    pub fn tool(&self) -> String {
        format!("scripts.{}", self.name.replace([':', '/'], "."))
    }
}

/// What a script gave.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Output {
    /// Its standard output.
    pub text: String,
    /// The same, as entries.
    pub entries: Vec<Entry>,
    /// Its default export, or what that returned.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub value: Value,
}

pub(super) fn list(edition: &Edition) -> Result<Arc<Vec<Script>>, Error> {
    edition.scripts.get(|| {
        let (ladder, mut paths) = (edition.tools.ladder()?, witnesses(&edition.tools, "scripts")?);
        let scripts = ladder.winners(Kind::Script)?.into_iter().filter_map(|resource| {
            let file = resource.path().filter(|file| is_entry_point(file))?;
            Some(Script { name: resource.name().to_owned(), description: describe(&file), file })
        });
        let scripts: Vec<_> = scripts.collect();
        paths.extend(scripts.iter().map(|script| script.file.clone()));
        Ok((scripts, paths))
    })
}

/// The first comment of a file, unless that only says where the file is.
fn describe(file: &Utf8Path) -> String {
    let mut start = Vec::new();
    let _ = file
        .is_file()
        .then(|| std::fs::File::open(file).and_then(|file| file.take(2048).read_to_end(&mut start)));
    let text = String::from_utf8_lossy(&start);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let mut lines = lines
        .skip_while(|line| {
            line.is_empty()
                || line.starts_with("#!")
                || file.file_name().is_some_and(|name| line.ends_with(name))
        })
        .peekable();
    let is_block = lines.peek().is_some_and(|line| line.starts_with("/*"));
    let comment = lines.take_while(|line| is_block || line.starts_with("//")).collect::<Vec<_>>().join("\n");
    let comment = comment.split("*/").next().unwrap_or_default();
    let lines = comment.lines().map(|line| line.trim().trim_start_matches(['/', '*']).trim());
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}

/// With a `sink`, the output's text goes only there.
pub(super) fn run(
    scope: &Scope,
    name: &str,
    arguments: &Arguments,
    sink: Option<Sink>,
) -> Result<Output, Error> {
    let scripts = list(&scope.edition)?;
    let Some(script) = scripts.iter().find(|script| script.name == name) else {
        // This says so if two modules claim the name.
        scope.edition.tools.ladder()?.lookup(Kind::Script, name)?;
        let names = scripts.iter().map(|script| script.name.as_str());
        return Err(Error::missing("script", name, names, &scope.edition.tools));
    };
    if scope.is_the_models {
        tool::pass_gate(scope, script, arguments)?;
    }
    execute(scope, script, arguments, sink)
}

fn execute(
    scope: &Scope,
    script: &Script,
    arguments: &Arguments,
    sink: Option<Sink>,
) -> Result<Output, Error> {
    #[derive(Deserialize)]
    struct Ending {
        #[serde(default)]
        value: Value,
        status: i32,
    }
    let Script { file, .. } = script;
    scope.edition.check_needs()?;
    let program = Program::compile(&scope.edition, std::slice::from_ref(file), &Dialect::default())?;
    program.check()?;
    let (scope, _listening) = scope.ended_by(&Cancel::new());
    let [text, complaint] = [(); 2].map(|()| Arc::new(Mutex::new(String::new())));
    let sink = sink.unwrap_or_else(|| gather(text.clone(), scope.cancel.clone()));

    let real = file.canonicalize_utf8().unwrap_or_else(|_| file.clone());
    let is_typed = arguments.stdin.as_deref().is_some_and(IsTerminal::is_terminal);
    let input = json!({ "module": program.module(file)?, "file": real, "args": arguments.values(), "argv": arguments.words(), "isTyped": is_typed });
    let role = Role::Script(listener(&scope, sink, complaint.clone()), arguments.stdin.clone());
    let guest = Guest::new(&scope, &program, role)?;
    let ending = guest.call(&scope, "run", input);
    guest.end();
    // This waits for the last of its output.
    drop(guest);
    let text = std::mem::take(&mut *text.lock());
    if text.len() > MOST_TEXT {
        return Err(Error::in_file(file, "it printed more than 16 MiB; read it with `axon.scripts.stream`"));
    }
    let Ending { value, status } = match ending {
        Ok(ending) => serde_json::from_value(ending).map_err(|error| Error::in_file(file, error))?,
        Err(error) => match error.exit_code() {
            Some(status) => Ending { value: Value::Null, status },
            None => return Err(program.failure(file, &error)),
        },
    };
    if status != 0 {
        return Err(Error::Status {
            file: file.clone(),
            status,
            complaint: complaint.lock().trim().to_owned(),
        });
    }
    let entries = (!text.is_empty()).then(|| Entry::Text(text.clone())).into_iter().collect();
    Ok(Output { text, entries, value: scope.edition.tools.secrets().redactor().value(value) })
}

/// Standard output goes to `sink` and all else to the host. The end of standard error is kept in `complaint` too.
fn listener(scope: &Scope, sink: Sink, complaint: Arc<Mutex<String>>) -> Listener {
    let hosts = scope.edition.common.settings.tools.on_event.clone();
    Arc::new(move |event| {
        match event {
            Event::Output { stream: Stream::Stdout, text, .. } => return sink(&Entry::Text(text.clone())),
            Event::Output { text, .. } => {
                let mut kept = complaint.lock();
                kept.push_str(text);
                let excess = kept.ceil_char_boundary(kept.len().saturating_sub(LONGEST_COMPLAINT));
                kept.drain(..excess);
            }
            _ => {}
        }
        hosts.iter().for_each(|listener| listener(event));
    })
}

fn gather(text: Arc<Mutex<String>>, cancel: Cancel) -> Sink {
    Arc::new(move |entry| {
        let mut text = text.lock();
        match entry {
            _ if text.len() > MOST_TEXT => cancel.cancel(),
            Entry::Text(more) => text.push_str(more),
            _ => {}
        }
    })
}
