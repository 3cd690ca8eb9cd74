//! `policy decide`: verdicts for programs in any language.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::ExitCode;

use bailiwick_policy::{Decision, OnDisk, Request, Ruling};
use camino::Utf8PathBuf;
use serde::Deserialize;

use crate::context::Outcome;

/// Room for the longest request with every character escaped.
const MAX_LINE: u64 = 16 * 1024 * 1024;

/// The fields are spelt out because a flattened [`Request`] would ignore a second action or a misspelt `cwd`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    read: Option<Utf8PathBuf>,
    write: Option<Utf8PathBuf>,
    connect: Option<String>,
    shell: Option<String>,
    argv: Option<Vec<String>>,
    tool: Option<String>,
    cwd: Option<Utf8PathBuf>,
}

fn parse(line: &[u8]) -> Result<(Request, Option<Utf8PathBuf>), String> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err("it is not a JSON object".to_owned());
    }
    let Line { read, write, connect, shell, argv, tool, cwd } =
        serde_json::from_slice(line).map_err(|error| error.to_string())?;
    let actions = [
        read.map(Request::Read),
        write.map(Request::Write),
        connect.map(Request::Connect),
        shell.map(Request::Shell),
        argv.map(Request::Argv),
        tool.map(Request::Tool),
    ];
    let mut actions = actions.into_iter().flatten();
    match (actions.next(), actions.next()) {
        (Some(request), None) => Ok((request, cwd)),
        _ => Err("it needs exactly one of read, write, connect, shell, argv and tool".to_owned()),
    }
}

fn refuse(policy: &OnDisk, why: &str) -> Ruling {
    let layer = policy.policy().layers().next().map(|layer| layer.name.clone()).unwrap_or_default();
    let reason = format!("the line is not a request: {why}");
    Ruling { verdict: Decision::Deny, rule: None, layer, reason, suggestion: None }
}

pub(super) fn run(mut policy: OnDisk) -> Outcome {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut line = Vec::new();
    loop {
        // Each answer is out before the next request is waited for, and the disk may change during the wait.
        let must_wait = !input.buffer().contains(&b'\n');
        if must_wait {
            output.flush()?;
        }
        line.clear();
        if input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
            return Ok(ExitCode::SUCCESS);
        }
        if must_wait {
            policy.refresh();
        }
        let ruling = if line.len() as u64 == MAX_LINE && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            refuse(&policy, "it is over 16 MiB")
        } else {
            match parse(&line) {
                Ok((request, Some(cwd))) => policy.decide_in(&cwd, &request).to_ruling(),
                Ok((request, None)) => policy.decide(&request).to_ruling(),
                Err(why) => refuse(&policy, &why),
            }
        };
        serde_json::to_writer(&mut output, &ruling)?;
        output.write_all(b"\n")?;
    }
}
