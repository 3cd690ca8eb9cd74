//! What stands between the person and a confined command: signals, the terminal, and questions.

pub(crate) mod lines;
pub(crate) mod prompt;
mod terminal;

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use bailiwick_sandbox::{Child, Command, Exit, Handle, Sandbox};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;

use self::terminal::Terminal;

/// How long a signal waits for the command to start. A start that takes longer is waiting for a person, and the
/// signal is then meant for this process.
const START: Duration = Duration::from_millis(500);

/// Signals are kept for this long before a thread is started to pass them on. The shortest commands do without it.
const BRIEF: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct Console {
    terminal: Option<Arc<Terminal>>,
    started: mpsc::Sender<Handle>,
    forwarder: Arc<Mutex<Option<Forwarder>>>,
}

/// Passes on the signals that have been caught since it was made.
#[derive(Debug)]
struct Forwarder {
    signals: Signals,
    terminal: Option<Arc<Terminal>>,
    start: mpsc::Receiver<Handle>,
}

impl Console {
    /// Gives the command a terminal of its own if this process is on one, and the sandbox a person to ask.
    pub(super) fn attach(sandbox: Sandbox, command: Command) -> io::Result<(Self, Sandbox, Command)> {
        let (terminal, command) = Terminal::attach(command)?;
        let signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH])?;
        let (started, start) = mpsc::channel();
        let forwarder = Arc::new(Mutex::new(Some(Forwarder { signals, terminal: terminal.clone(), start })));
        let sandbox = make_room_for_files(sandbox).approvals(prompt::approvals(terminal.clone()));
        // Whoever is about to be asked may answer with Ctrl-C.
        let before_asking = forwarder.clone();
        let sandbox = sandbox.presuming(move |_| {
            let _ = Forwarder::run_once(&before_asking);
            false
        });
        Ok((Self { terminal, started, forwarder }, sandbox, command))
    }

    pub(super) fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    /// Passes signals and the terminal on until the command ends.
    pub(super) fn wait(&self, child: &Child) -> io::Result<Exit> {
        let _ = self.started.send(child.handle());
        if self.terminal.is_some() || child.wait_timeout(BRIEF).is_none() {
            Forwarder::run_once(&self.forwarder)?;
        }
        if let Some(terminal) = &self.terminal {
            terminal.relay()?;
        }
        Ok(child.wait())
    }
}

impl Forwarder {
    fn run_once(forwarder: &Mutex<Option<Self>>) -> io::Result<()> {
        let Some(forwarder) = forwarder.lock().take() else { return Ok(()) };
        thread::Builder::new().spawn(|| forwarder.run()).map(drop)
    }

    fn run(mut self) {
        let mut command = None;
        for signal in self.signals.forever() {
            command = command.or_else(|| self.start.recv_timeout(START).ok());
            match (&self.terminal, &command) {
                (Some(terminal), _) if signal == SIGWINCH => terminal.copy_size(),
                (_, Some(command)) => command.signal(signal),
                (_, None) => drop(signal_hook::low_level::emulate_default_handler(signal)),
            }
        }
    }
}

/// This process's limit also bounds the files that all the processes inside have open in one view.
fn make_room_for_files(sandbox: Sandbox) -> Sandbox {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    limit.current.filter(|_| raised.is_ok()).into_iter().fold(sandbox, Sandbox::open_files)
}
