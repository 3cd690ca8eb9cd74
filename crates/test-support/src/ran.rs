use std::process::Command;

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    command: String,
    /// None if a signal ended it.
    pub status: Option<i32>,
    /// What it printed.
    pub stdout: String,
    /// What it said beside that.
    pub stderr: String,
}

impl Ran {
    /// Runs a command to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let command = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into());
        Self { command, status: output.status.code(), stdout, stderr }
    }

    /// Asserts that it succeeded, and gives what it printed.
    #[track_caller]
    pub fn ok(self) -> String {
        self.ends(0, "").stdout
    }

    /// Asserts its status, and that it said `message` on stderr.
    #[track_caller]
    pub fn ends(self, status: i32, message: &str) -> Self {
        let Self { command, stdout, stderr, .. } = &self;
        assert!(
            self.status == Some(status) && stderr.contains(message),
            "expected status {status} and {message:?}, got {:?}\n$ {command}\n{stdout}\n{stderr}",
            self.status
        );
        self
    }

    /// What it printed, which must be JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}
