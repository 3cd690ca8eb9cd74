//! Script tools: a program that is run, confined, for each call.

use std::ffi::OsStr;
use std::io::{self, PipeReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bailiwick_capsule::javascript::Runtime;
use bailiwick_capsule::{BoxError, Context, Kit, Stream, Tool};
use bailiwick_manifest::Code;
use bailiwick_resolve::Program;
use bailiwick_sandbox::{Child, Command, Stdio};
use camino::Utf8Path;
use serde_json::{Map, Value, json};

use super::scratch::Scratch;
use super::source::Source;
use super::{MOST_BYTES, PULSE, text_of};

struct Script {
    /// The interpreter's words, then the program.
    words: Vec<String>,
    arguments: Vec<String>,
    secrets: Vec<String>,
    /// Holds a program that was written in the tool's file.
    _folder: Option<Scratch>,
}

pub(super) fn kit<'a>(
    source: Source,
    (code, found): (&Code, Option<Program>),
    arguments: impl IntoIterator<Item = (&'a String, &'a String)>,
    interpreter: Option<&str>,
    secrets: &[String],
) -> Result<Kit, BoxError> {
    let (program, folder, source) = match code {
        Code::File(name) => {
            let Program { file: program, searched, .. } = found
                .ok_or_else(|| format!("cannot find `{name}` beside the tool's file or in `scripts/`"))?;
            if interpreter.is_none() && program.metadata()?.permissions().mode() & 0o111 == 0 {
                return Err(
                    format!("`{name}` is not executable: `chmod +x` it, or name an `interpreter`").into()
                );
            }
            let mut source = source.with_scripts(searched).with_program(&program);
            if source.owns(&program) {
                source = source.exposing(siblings(&program)).with_imports(&program)?;
            }
            (program, None, source)
        }
        Code::Inline(text) => {
            let folder = Scratch::new()?;
            let program = folder.path().join(if interpreter == Some("bun") { "tool.ts" } else { "tool" });
            std::fs::write(&program, text)?;
            std::fs::set_permissions(&program, PermissionsExt::from_mode(0o700))?;
            (program.clone(), Some(folder), source.exposing([program]))
        }
    };
    // npm installs Bun as a link that leads out of its folder on `PATH`.
    let bun = Runtime::bun(&source.search_path).filter(|_| interpreter == Some("bun"));
    let source = source.exposing(bun.iter().map(Runtime::program));
    let property = |(name, text): (&String, &String)| {
        (name.clone(), json!({ "type": ["string", "number", "boolean"], "description": text }))
    };
    let properties: Vec<_> = arguments.into_iter().map(property).collect();
    let script = Arc::new(Script {
        words: interpreter
            .unwrap_or_default()
            .split_whitespace()
            .chain([program.as_str()])
            .map(str::to_owned)
            .collect(),
        arguments: properties.iter().map(|(name, _)| name.clone()).collect(),
        secrets: secrets.to_vec(),
        _folder: folder,
    });
    let schema =
        json!({ "type": "object", "properties": Map::from_iter(properties), "additionalProperties": false });
    let tool = Tool::new(&source.name, schema).with_description(&source.description);
    Ok(source.kit(vec![tool], move |source| {
        let script = script.clone();
        move |_: &str, input: Value, call: &Context| script.run(&source, &input, call)
    }))
}

/// The files beside a program in the same language, which it may import.
fn siblings(program: &Utf8Path) -> impl Iterator<Item = PathBuf> {
    let entries =
        program.parent().and_then(|folder| folder.read_dir_utf8().ok()).into_iter().flatten().flatten();
    let files = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .map(|entry| entry.into_path());
    files.filter(|file| file.extension().is_some() && file.extension() == program.extension()).map(Into::into)
}

impl Script {
    fn run(&self, source: &Source, input: &Value, call: &Context) -> Result<Value, BoxError> {
        let given =
            self.arguments.iter().filter_map(|name| Some([format!("--{name}"), text_of(input.get(name)?)]));
        let words: Vec<_> = self.words.iter().cloned().chain(given.flatten()).collect();
        let mut command =
            command(source, &words).stdin(Stdio::Null).stdout(Stdio::Piped).stderr(Stdio::Piped);
        for name in &self.secrets {
            command = command.env(name, source.secret_for_program(name)?);
        }
        let mut child = source.spawn(command)?;
        let pipes = [child.stdout.take(), child.stderr.take()];
        let (exit, [stdout, stderr]) = std::thread::scope(|scope| {
            let readers = pipes.map(|pipe| scope.spawn(|| read_all(pipe, &child)));
            let exit = loop {
                match (child.wait_timeout(PULSE), call.check()) {
                    (Some(exit), _) => break exit,
                    (None, Err(_)) => child.kill(),
                    (None, Ok(())) => {}
                }
            };
            (exit, readers.map(|reader| reader.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))))
        });
        let (stdout, stderr) = (stdout?, source.redact(stderr?));
        call.print(Stream::Stderr, &stderr)?;
        if exit.success() {
            return Ok(stdout.strip_suffix('\n').unwrap_or(&stdout).into());
        }
        let last_words = [&stderr, &stdout].into_iter().find_map(|text| last_words(text));
        let last_words = last_words.map(|line| format!(": {line}")).unwrap_or_default();
        Err(format!("the script {exit}{last_words}").into())
    }
}

/// Node signs a crash off with its version, and the error's fields and stack come before that.
fn last_words(output: &str) -> Option<&str> {
    let mut lines = output.trim().lines();
    let last = lines.next_back()?;
    lines.rfind(|line| last.starts_with("Node.js v") && line.contains("Error")).or(Some(last))
}

/// A command that the policy grants is trusted as such. Any other is a tool's own program, which needs no grant
/// while all that it starts does.
pub(super) fn command(Source { sandbox, search_path, .. }: &Source, words: &[String]) -> Command {
    let (program, arguments) = (words.first().map_or("", String::as_str), words.iter().skip(1));
    let command = if sandbox.policy().argv(words).is_allowed() {
        Command::new(program)
    } else {
        let direct = behind_shim(program, search_path, sandbox.policy().root().as_ref());
        Command::new(direct.unwrap_or_else(|| program.into())).as_tool()
    };
    // A tool's code is read-only, so each of Python's imports would be reported as a refused write.
    command.args(arguments).env("PYTHONDONTWRITEBYTECODE", "1")
}

/// The interpreter that a shim of pyenv or its kin leads to. The shim itself starts a dozen programs on the way,
/// each of which would need a grant.
fn behind_shim(program: &str, path: &OsStr, project: &Path) -> Option<PathBuf> {
    let folder = std::env::split_paths(path).find(|folder| folder.join(program).is_file())?;
    let manager = folder.parent().filter(|_| folder.ends_with("shims") && !program.contains('/'))?;
    let local = format!(".{}-version", program.trim_end_matches(|letter: char| !letter.is_alphabetic()));
    let choice = [project.join(local), manager.join("version")].into_iter().find(|file| file.is_file())?;
    let choice = std::fs::read_to_string(choice).ok()?;
    let version = choice.split_whitespace().next().filter(|name| !name.contains('/') && *name != "..")?;
    Some(manager.join("versions").join(version).join("bin").join(program)).filter(|direct| direct.is_file())
}

fn read_all(pipe: Option<PipeReader>, child: &Child) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.map(|pipe| pipe.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)).transpose()?;
    if bytes.len() > MOST_BYTES {
        child.kill();
        return Err(io::Error::other("the script printed more than 16 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
