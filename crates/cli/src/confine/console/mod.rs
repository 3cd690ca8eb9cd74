//! What stands between the person and a confined command: signals, the terminal, and questions.

#[cfg(unix)]
mod prompt;
#[cfg(unix)]
mod terminal;

use std::io;

use bailiwick_sandbox::{Child, Command, Exit, Sandbox};

#[derive(Debug)]
pub(super) struct Console {
    #[cfg(unix)]
    terminal: Option<std::sync::Arc<terminal::Terminal>>,
}

#[cfg(unix)]
impl Console {
    /// Gives the command a terminal of its own if this process is on one, and the sandbox a person to ask.
    pub(super) fn attach(sandbox: Sandbox, command: Command) -> io::Result<(Self, Sandbox, Command)> {
        let (terminal, command) = terminal::Terminal::attach(command)?;
        let approvals = prompt::approvals(terminal.clone());
        Ok((Self { terminal }, make_room_for_files(sandbox).approvals(approvals), command))
    }

    pub(super) fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    /// Passes signals and the terminal on until the command ends.
    pub(super) fn wait(&self, child: &Child) -> io::Result<Exit> {
        use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
        let mut signals = signal_hook::iterator::Signals::new([
            SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
        ])?;
        let (handle, terminal) = (child.handle(), self.terminal.clone());
        std::thread::Builder::new().spawn(move || {
            for signal in signals.forever() {
                match &terminal {
                    Some(terminal) if signal == SIGWINCH => terminal.copy_size(),
                    _ => handle.signal(signal),
                }
            }
        })?;
        if let Some(terminal) = &self.terminal {
            terminal.relay()?;
        }
        Ok(child.wait())
    }
}

/// Each file that is open in a view takes one of this process's descriptors, however many processes are inside.
#[cfg(unix)]
fn make_room_for_files(sandbox: Sandbox) -> Sandbox {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    limit.current.filter(|_| raised.is_ok()).into_iter().fold(sandbox, Sandbox::open_files)
}

#[cfg(not(unix))]
impl Console {
    pub(super) fn attach(sandbox: Sandbox, command: Command) -> io::Result<(Self, Sandbox, Command)> {
        Ok((Self {}, sandbox, command))
    }

    pub(super) fn has_terminal(&self) -> bool {
        false
    }

    pub(super) fn wait(&self, child: &Child) -> io::Result<Exit> {
        Ok(child.wait())
    }
}
