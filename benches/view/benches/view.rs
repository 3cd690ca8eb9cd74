//! Scans and writes through a view under `deny: [".env"]`, beside the same on the plain folder.
//!
//! The plain folder comes first in each row, so the ratio is what the view costs. With `BENCH_REPOSITORY` set to the
//! path of a work tree, only that is scanned.
#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run has nothing to report")]

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use bailiwick_policy::{Anchors, Layer, Policy};
use bailiwick_view::{View, mount_options};
use bench_harness::{Race, time, wanted};
use rustix::mount::{MountFlags, UnmountFlags};
use serde_json::json;
use tempfile::TempDir;

const FILES: usize = 20_000;
const SCANS: [(&str, &[&str]); 2] =
    [("rg", &["rg", "--count", "needle", "."]), ("git status", &["git", "status", "--porcelain"])];

fn main() {
    const INSIDE: &str = "BENCH_IS_IN_NAMESPACE";
    if env::var_os(INSIDE).is_none() {
        let mut again = Command::new("unshare");
        again.args(["--map-root-user", "--mount"]).args(env::args_os()).env(INSIDE, "1");
        return assert!(again.status().unwrap().success());
    }
    if let Some(root) = env::var_os("BENCH_REPOSITORY") {
        return scans("given tree", || PathBuf::from(root));
    }
    scans("10 KB files", || repository(100, |index| 20 + index * 7 % 620));
    scans("4 KB files", || repository(20, |index| 20 + index * 7 % 240));
    scans("one-line files", || repository(100, |_| 1));
    writes();
    start();
}

/// A repository of [`FILES`] files, in which a file of `lines(index)` lines has about 30 bytes a line.
fn repository(per_folder: usize, lines: fn(usize) -> usize) -> TempDir {
    let root = TempDir::new().unwrap();
    for index in 0..FILES {
        let folder = index / per_folder;
        let folder = root.path().join(format!("package{}/src/module{folder}", folder / 20));
        let word = if index % 100 == 0 { "needle" } else { "thread" };
        let text: String =
            (0..lines(index)).map(|line| format!("let {word}_{line} = value({index});\n")).collect();
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("file{index}.rs")), text).unwrap();
    }
    // On both sides, git would read each file that is as new as the index.
    thread::sleep(Duration::from_millis(1100));
    let commit = "git init -q && git -c core.compression=0 -c core.bigFileThreshold=1 add -A \
        && git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm start && echo >untracked && sync";
    run(root.path(), &["sh", "-c", commit]);
    root
}

fn scans<Root: AsRef<Path>>(tree: &str, make: impl FnOnce() -> Root) {
    let title = |scan, when| format!("{tree}: `{scan}`, {when}");
    let is_wanted = |scan| wanted(&title(scan, "first")) || wanted(&title(scan, "later"));
    let scans: Vec<_> = SCANS.into_iter().filter(|&(scan, _)| is_wanted(scan)).collect();
    if scans.is_empty() {
        return;
    }
    let root = make();
    let root = root.as_ref();
    for (scan, command) in scans {
        let expected = run(root, command);
        let check = |folder: &Path| assert_eq!(run(folder, command), expected);
        let first = || {
            let view = Mounted::new(root);
            time(|| check(view.path()))
        };
        Race::new(title(scan, "first"))
            .rounds(11)
            .entry("plain", || check(root))
            .self_timed("view", first)
            .run();

        let view = Mounted::new(root);
        (0..2).for_each(|_| check(view.path()));
        Race::new(title(scan, "later"))
            .entry("plain", || check(root))
            .entry("view", || check(view.path()))
            .run();
    }
}

fn writes() {
    let root = TempDir::new().unwrap();
    let view = Mounted::new(root.path());
    let race = |title: &str, items, work: fn(&Path)| {
        let race = Race::new(title).rounds(9).items(items);
        race.entry("plain", || work(root.path())).entry("view", || work(view.path())).run();
    };
    race("create, write and remove a 4 KiB file", 500, |root| {
        let paths = || (0..500).map(|index| root.join(index.to_string()));
        paths().for_each(|path| fs::write(path, [b'x'; 4096]).unwrap());
        paths().for_each(|path| fs::remove_file(path).unwrap());
    });
    race("write and read back 64 MiB", 1, |root| {
        let (path, content) = (root.join("large"), vec![b'x'; 64 << 20]);
        fs::write(&path, &content).unwrap();
        assert!(fs::read(&path).unwrap() == content);
        fs::remove_file(path).unwrap();
    });
}

fn start() {
    let (root, policy) = (TempDir::new().unwrap(), policy());
    let cycle = || {
        let (point, device) = mount();
        let took = time(|| {
            let view = View::builder(root.path(), "/w", policy.clone()).serve(device).unwrap();
            assert!(fs::metadata(point.path()).unwrap().is_dir());
            drop(view);
        });
        rustix::mount::unmount(point.path(), UnmountFlags::DETACH).unwrap();
        took
    };
    Race::new("start, answer one `stat`, stop").self_timed("view", cycle).run();
}

/// The sorted lines that a command prints.
fn run(folder: &Path, command: &[&str]) -> Vec<String> {
    let (program, arguments) = command.split_first().unwrap();
    let output = Command::new(program).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut lines: Vec<String> = String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect();
    lines.sort();
    lines
}

fn policy() -> Policy {
    let document = serde_json::from_value(json!({"fs": {"write": ["./**"], "deny": [".env"]}})).unwrap();
    Policy::new(Layer::new("bench", document), &Anchors::new("/w")).unwrap()
}

fn mount() -> (TempDir, OwnedFd) {
    let (point, device) =
        (TempDir::new().unwrap(), File::options().read(true).write(true).open("/dev/fuse").unwrap());
    let options = CString::new(mount_options(device.as_raw_fd(), 0, 0)).unwrap();
    rustix::mount::mount("view", point.path(), "fuse", MountFlags::NOSUID | MountFlags::NODEV, &*options)
        .unwrap();
    (point, device.into())
}

struct Mounted {
    point: TempDir,
    _view: View,
}

impl Mounted {
    fn new(source: &Path) -> Self {
        let (point, device) = mount();
        Self { point, _view: View::builder(source, "/w", policy()).serve(device).unwrap() }
    }

    fn path(&self) -> &Path {
        self.point.path()
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        rustix::mount::unmount(self.point.path(), UnmountFlags::DETACH).unwrap();
    }
}
