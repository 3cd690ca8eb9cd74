//! A folder, a view of it, and a namespace to mount the view in.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use bailiwick_policy::{Anchors, Layer, Policy, Refusal};
use bailiwick_view::{Builder, View, mount_options};
use rustix::mount::{MountFlags, UnmountFlags};
use serde_json::{Value, json};
use tempfile::TempDir;
use test_support::eventually;

/// Declares tests that are each run again, alone, in new namespaces.
macro_rules! isolated {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        fn $name() {
            $crate::fixture::isolate(concat!(module_path!(), "::", stringify!($name)), || $body);
        }
    )*};
}
pub(crate) use isolated;

pub(crate) fn isolate(path: &str, test: fn()) {
    const INSIDE: &str = "VIEW_TEST_IS_ISOLATED";
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut command = Command::new("timeout");
    command.args(["-sKILL", "60", "unshare", "--map-root-user", "--mount"]).arg(env::current_exe().unwrap());
    let output =
        command.args(["--exact", path.split_once("::").unwrap().1]).env(INSIDE, "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(text.contains("1 passed"), "{}\n{text}", output.status);
}

/// The host's folder, which every policy knows as `/w`.
pub(crate) struct Host(TempDir);

impl Host {
    /// Each file holds its own path.
    pub(crate) fn with(files: &[&str]) -> Self {
        let host = Self(TempDir::new().unwrap());
        files.iter().for_each(|file| host.write(file, file));
        host
    }

    pub(crate) fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), content).unwrap();
    }

    /// A view in which all is writable but what `deny` names.
    pub(crate) fn denying(&self, deny: &[&str]) -> Mounted {
        self.view(json!({"write": ["./**"], "deny": deny}), |builder| builder)
    }

    pub(crate) fn view(&self, rules: Value, adjust: impl FnOnce(Builder) -> Builder) -> Mounted {
        let document = serde_json::from_value(json!({"fs": rules})).unwrap();
        let policy = Policy::new(Layer::new("test", document), &Anchors::new("/w")).unwrap();
        let (point, refusals) = (TempDir::new().unwrap(), Arc::<Mutex<Vec<Refusal>>>::default());
        let device =
            File::options().read(true).write(true).open("/dev/fuse").expect("these tests need /dev/fuse");
        let options = CString::new(mount_options(device.as_raw_fd(), 0, 0)).unwrap();
        rustix::mount::mount("view", point.path(), "fuse", MountFlags::NOSUID | MountFlags::NODEV, &*options)
            .unwrap();
        let sink = Arc::clone(&refusals);
        let builder =
            View::builder(self.0.path(), "/w", policy).on_refusal(move |it| sink.lock().unwrap().push(it));
        Mounted { view: Some(adjust(builder).serve(device.into()).unwrap()), point, refusals }
    }
}

pub(crate) struct Mounted {
    pub(crate) view: Option<View>,
    point: TempDir,
    refusals: Arc<Mutex<Vec<Refusal>>>,
}

impl Mounted {
    pub(crate) fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.point.path().join(path)
    }

    pub(crate) fn read(&self, path: &str) -> io::Result<String> {
        fs::read_to_string(self.at(path))
    }

    pub(crate) fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.at(from), self.at(to))
    }

    pub(crate) fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.at(path)).unwrap();
        let mut names: Vec<String> =
            entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// Makes enough requests for the view to start watching and caching.
    pub(crate) fn warm(self) -> Self {
        (0..300).for_each(|_| assert!(!self.at("warming").exists()));
        self
    }

    pub(crate) fn take_refusals(&self) -> Vec<Refusal> {
        std::mem::take(&mut self.refusals.lock().unwrap())
    }

    /// Asserts that a call was refused, and that the host heard of it with `reason` among the words.
    #[track_caller]
    pub(crate) fn refused<T>(&self, result: io::Result<T>, reason: &str) {
        assert_eq!(errno(result), libc::EACCES);
        let refusals = self.take_refusals();
        assert!(refusals.last().is_some_and(|last| last.ruling.reason.contains(reason)), "{refusals:?}");
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        rustix::mount::unmount(self.point.path(), UnmountFlags::DETACH).unwrap();
    }
}

/// The `/proc` folders of the threads whose names start so.
pub(crate) fn threads(prefix: &str) -> Vec<PathBuf> {
    let tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    tasks
        .filter(|task| fs::read_to_string(task.join("comm")).is_ok_and(|name| name.starts_with(prefix)))
        .collect()
}

/// 0 for success.
pub(crate) fn errno<T>(result: io::Result<T>) -> i32 {
    result.err().map_or(0, |error| error.raw_os_error().unwrap())
}

/// A Python process that evaluates what it is told.
pub(crate) struct Python(Child);

impl Python {
    pub(crate) fn at(folder: &Path) -> Self {
        const LOOP: &str = "
import fcntl, mmap, os, sqlite3, struct, sys
from fcntl import *
os.chdir(sys.argv[1])
for line in sys.stdin:
    try: print(eval(line), flush=True)
    except Exception as error: print(type(error).__name__, flush=True)
";
        let mut command = Command::new("python3");
        command.args(["-I", "-c", LOOP]).arg(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(command.spawn().unwrap())
    }

    pub(crate) fn send(&mut self, expression: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{expression}").unwrap();
    }

    /// The value of the oldest unanswered expression, or the name of the exception that it raised.
    pub(crate) fn receive(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    pub(crate) fn eval(&mut self, expression: &str) -> String {
        self.send(expression);
        self.receive()
    }

    /// Evaluates an expression that must not raise.
    #[track_caller]
    pub(crate) fn run(&mut self, expression: &str) {
        assert_eq!(self.eval(&format!("[{expression}] and 'done'")), "done", "{expression}");
    }

    /// Waits until it sleeps in a call to a view.
    pub(crate) fn await_blocked(&self) {
        let channel = format!("/proc/{}/wchan", self.0.id());
        let is_blocked = || {
            thread::sleep(Duration::from_millis(10));
            fs::read_to_string(&channel)
                .is_ok_and(|name| name.contains("fuse") || name.contains("request_wait"))
        };
        eventually(|| is_blocked() && is_blocked());
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}
