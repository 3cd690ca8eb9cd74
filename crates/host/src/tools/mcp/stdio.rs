//! A server that runs confined, and is spoken to on its standard streams.

use std::collections::{HashMap, VecDeque};
use std::io::{BufReader, PipeReader, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use bailiwick_capsule::{BoxError, wire};
use bailiwick_sandbox::{Child, Command, Stdio};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::client::{Channel, Patience};
use super::{METHOD_NOT_FOUND, line_of, read_line, response};
use crate::tools::source::Source;
use crate::tools::{MOST_BYTES, PULSE};

/// How much of a server's last output explains its end.
const TAIL: usize = 2048;

/// Who waits for each response; `None` once the server has closed its output.
type Waiting = Mutex<Option<HashMap<u64, Sender<Value>>>>;

pub(super) struct Subprocess {
    child: Child,
    /// A thread does the writing, so that a server which does not read holds up no call.
    lines: Sender<Vec<u8>>,
    waiting: Arc<Waiting>,
    tail: Arc<Mutex<VecDeque<u8>>>,
    /// Why it is no longer listened to, if that is the host's doing.
    fault: Arc<OnceLock<String>>,
}

impl Subprocess {
    pub(super) fn start(source: &Source, command: Command) -> Result<Self, BoxError> {
        let mut child =
            source.spawn(command.stdin(Stdio::Piped).stdout(Stdio::Piped).stderr(Stdio::Piped))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, stdout), mut stderr) = pipes.ok_or("the server has no pipes")?;
        let (lines, unwritten) = mpsc::channel::<Vec<u8>>();
        let server = Self {
            child,
            lines,
            waiting: Arc::new(Mutex::new(Some(HashMap::new()))),
            tail: Arc::default(),
            fault: Arc::default(),
        };
        let (waiting, answers, tail) = (server.waiting.clone(), server.lines.clone(), server.tail.clone());
        thread::Builder::new().spawn(move || unwritten.iter().try_for_each(|line| stdin.write_all(&line)))?;
        let fault = server.fault.clone();
        thread::Builder::new().spawn(move || listen(stdout, &waiting, &answers, &fault))?;
        thread::Builder::new().spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(count @ 1..) = stderr.read(&mut chunk) {
                let mut tail = tail.lock();
                tail.extend(chunk.iter().take(count));
                let excess = tail.len().saturating_sub(TAIL);
                tail.drain(..excess);
            }
        })?;
        Ok(server)
    }

    fn ended(&self) -> BoxError {
        if let Some(fault) = self.fault.get() {
            return fault.as_str().into();
        }
        let how = self
            .child
            .wait_timeout(Duration::from_secs(1))
            .map_or("stopped answering".to_owned(), |exit| exit.to_string());
        let last_words = String::from_utf8_lossy(self.tail.lock().make_contiguous()).trim().to_owned();
        format!("the server {how}{}{last_words}", if last_words.is_empty() { "" } else { ": " }).into()
    }
}

fn listen(stdout: PipeReader, waiting: &Waiting, answers: &Sender<Vec<u8>>, fault: &OnceLock<String>) {
    let mut stdout = BufReader::new(stdout);
    let excess = |error: &std::io::Error| drop(fault.set(format!("the server was cut off: {error}")));
    while let Ok(Some(line)) = read_line(&mut stdout, MOST_BYTES).inspect_err(excess) {
        // Servers do print other things.
        let message: Value = wire::parse(&line).unwrap_or_default();
        match (message.get("id"), message.get("method")) {
            (Some(id), Some(method)) => {
                let outcome = if method == "ping" {
                    Ok(json!({}))
                } else {
                    Err((METHOD_NOT_FOUND, "only tools are used".to_owned()))
                };
                let _ = answers.send(line_of(&response(id, outcome)));
            }
            (Some(id), None) => {
                let asker = id.as_u64().and_then(|id| waiting.lock().as_mut()?.remove(&id));
                let _ = asker.map(|asker| asker.send(message));
            }
            (None, _) => {}
        }
    }
    *waiting.lock() = None;
}

impl Channel for Subprocess {
    fn notify(&self, message: &Value) -> Result<(), BoxError> {
        self.lines.send(line_of(message)).map_err(|_| self.ended())
    }

    fn request(&self, id: u64, message: &Value, patience: Patience<'_>) -> Result<Value, BoxError> {
        let (sender, answer) = mpsc::channel();
        self.waiting.lock().as_mut().map(|waiting| waiting.insert(id, sender));
        self.notify(message)?;
        loop {
            match answer.recv_timeout(PULSE) {
                Ok(response) => return Ok(response),
                Err(RecvTimeoutError::Disconnected) => return Err(self.ended()),
                Err(RecvTimeoutError::Timeout) => {
                    patience().inspect_err(|_| {
                        drop(self.waiting.lock().as_mut().map(|waiting| waiting.remove(&id)))
                    })?;
                }
            }
        }
    }

    fn is_open(&self) -> bool {
        self.waiting.lock().is_some()
    }
}
