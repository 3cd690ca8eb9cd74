//! A project folder, and shell scripts that run in it on the host or confined.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs, thread};

use tempfile::TempDir;

/// Everything in the project may be written, except `.env`.
pub(crate) const GUARDED: &str = "{fs: {write: ['./**'], deny: ['.env']}, proc: {allow: true}}";
/// The same without the rule, which needs no view.
pub(crate) const OPEN: &str = "{fs: {write: ['./**']}, proc: {allow: true}}";

const ORDINARY_USER: u32 = 4242;

/// Run by root in a new mount namespace, in the scratch folder. It gives the ordinary user a FUSE device, the
/// program under test and root's Rust toolchain, and becomes that user. Nothing changes outside the namespace.
const BECOME_USER: &str = r#"
mount -t tmpfs -o mode=755 lent lent
mknod -m 666 lent/fuse c 10 229 && mount --bind lent/fuse /dev/fuse
touch lent/bailiwick && mount --bind "$(readlink bin/bailiwick)" lent/bailiwick
mount --bind -o ro "$1" home/.cargo && mount --bind -o ro "$2" home/.rustup
user=$3 && shift 3
exec setpriv --reuid "$user" --regid "$user" --clear-groups "$@"
"#;

pub(crate) struct Project {
    scratch: TempDir,
    is_ordinary: bool,
}

/// Runs a test as the current user and, if that is root, as an ordinary one too.
pub(crate) fn as_each_user(test: impl Fn(&Project) + Sync) {
    thread::scope(|scope| {
        if rustix::process::geteuid().is_root() {
            let ordinary = || {
                let project = Project::new(true);
                assert_eq!(project.inside(OPEN, "id -u"), ORDINARY_USER.to_string());
                test(&project);
            };
            thread::Builder::new().name("ordinary user".into()).spawn_scoped(scope, ordinary).unwrap();
        }
        test(&Project::new(false));
    });
}

impl Project {
    fn new(is_ordinary: bool) -> Self {
        let scratch =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap();
        for folder in ["bin", "lent", "project", "home", "home/.cargo", "home/.rustup"] {
            fs::create_dir(scratch.path().join(folder)).unwrap();
            chown(
                scratch.path().join(folder),
                is_ordinary.then_some(ORDINARY_USER),
                is_ordinary.then_some(ORDINARY_USER),
            )
            .unwrap();
        }
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_bailiwick"), scratch.path().join("bin/bailiwick"))
            .unwrap();
        Self { scratch, is_ordinary }
    }

    /// Writes a file of the project, in a folder that exists.
    pub(crate) fn write(&self, path: &str, content: &str) {
        let mut writer =
            self.command(&["tee", path]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        writer.stdin.take().unwrap().write_all(content.as_bytes()).unwrap();
        assert!(writer.wait().unwrap().success());
    }

    /// What a script, which must succeed, prints on the host.
    #[track_caller]
    pub(crate) fn host(&self, script: &str) -> String {
        self.start_host(script).finish().succeeded()
    }

    /// What a script, which must succeed, prints when it is confined.
    #[track_caller]
    pub(crate) fn inside(&self, policy: &str, script: &str) -> String {
        self.start_inside(policy, script).finish().succeeded()
    }

    pub(crate) fn start_host(&self, script: &str) -> Running {
        Running::start(self.command(&["sh", "-ec", script]), script)
    }

    pub(crate) fn start_inside(&self, policy: &str, script: &str) -> Running {
        let file = tempfile::Builder::new()
            .suffix(".yaml")
            .tempfile_in(self.scratch.path())
            .unwrap()
            .keep()
            .unwrap()
            .1;
        fs::write(&file, policy).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        let program =
            self.scratch.path().join(if self.is_ordinary { "lent" } else { "bin" }).join("bailiwick");
        let [program, file] = [&program, &file].map(|path| path.to_str().unwrap());
        Running::start(self.command(&[program, "exec", "--policy", file, "--", "sh", "-ec", script]), script)
    }

    fn command(&self, words: &[&str]) -> Command {
        let own_home = PathBuf::from(env::var_os("HOME").unwrap());
        let home = if self.is_ordinary { self.scratch.path().join("home") } else { own_home.clone() };
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", "120"]).current_dir(self.scratch.path());
        if self.is_ordinary {
            command.args(["unshare", "--mount", "sh", "-ec", BECOME_USER, "sh"]);
            command.args([own_home.join(".cargo"), own_home.join(".rustup")]).arg(ORDINARY_USER.to_string());
        }
        command.args(["env", "--chdir=project"]).args(words).env_clear().env("HOME", &home);
        command.env("PATH", format!("{}/.cargo/bin:/usr/local/bin:/usr/bin:/bin", home.display()));
        command.env("GIT_CONFIG_GLOBAL", "/dev/null");
        command
    }
}

/// A script that is under way. It can wait for the test with `read _`.
pub(crate) struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    script: String,
}

impl Running {
    fn start(mut command: Command, script: &str) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child, script: script.to_owned() }
    }

    /// Waits until the script has printed `ready`.
    #[track_caller]
    pub(crate) fn ready(mut self) -> Self {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        assert!(line == "ready\n", "{line}{:#?}", self.finish());
        self
    }

    /// Lets the script go on, and waits for its end.
    pub(crate) fn finish(mut self) -> Finished {
        // A script that reads nothing may have ended.
        let _ = self.child.stdin.take().unwrap().write_all(b"\n");
        let reader = thread::spawn(|| std::io::read_to_string(self.output).unwrap());
        let output = self.child.wait_with_output().unwrap();
        Finished {
            script: self.script,
            success: output.status.success(),
            stdout: reader.join().unwrap().trim_end().to_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    script: String,
    pub(crate) success: bool,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn succeeded(self) -> String {
        assert!(self.success, "{}\n{}\n{}", self.script, self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that the script failed, and that `exec` gave this reason.
    #[track_caller]
    pub(crate) fn refused(self, reason: &str) -> Self {
        assert!(!self.success && self.stderr.contains(reason), "{self:#?}");
        self
    }
}
