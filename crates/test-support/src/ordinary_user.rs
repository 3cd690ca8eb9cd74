//! Runs a test program again as `nobody`.

use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// Run by root in a new mount namespace, so nothing changes outside it. Its arguments are a folder, a mode for
/// `/dev/fuse`, and the command. The links in that folder become the folders that they lead to.
const BECOME_NOBODY: &str = r#"
mkdir "$1/dev" && mount -t tmpfs dev "$1/dev"
mknod -m "$2" "$1/dev/fuse" c 10 229 && mount --bind "$1/dev/fuse" /dev/fuse
find "$1" -maxdepth 1 -type l | while read -r link; do
    lent=$(readlink "$link") && rm "$link" && mkdir "$link" && mount --bind -o ro "$lent" "$link"
done
shift 2 && exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
"#;

/// Whether the ordinary user may open `/dev/fuse`. Machines differ.
#[derive(Debug, Clone, Copy)]
pub enum Fuse {
    /// As on most desktops.
    Open,
    /// As in most containers.
    Closed,
}

/// Run by root, runs those of this program's tests that `selection` picks again as `nobody`. Run by anyone else, they
/// already are such a run.
///
/// That user may be unable to reach the build folder, so `companions` are copied, each under the name of the variable
/// that then holds its path. A folder is lent instead, read-only and under its own name.
pub fn run_the_tests_again(fuse: Fuse, selection: &[&str], companions: &[(&str, &Path)]) {
    if !rustix::process::geteuid().is_root() {
        // Past the test harness, which shows what `eprintln!` writes only on a failure.
        return io::stderr().write_all(b"not run again as another user: that needs root\n").unwrap();
    }
    let copies = tempfile::tempdir().unwrap();
    fs::set_permissions(&copies, fs::Permissions::from_mode(0o755)).unwrap();
    // By another process, or one forked by another test could hold the copy open for writing.
    let copy = |name: &str, program: &Path| {
        if program.is_dir() {
            let link = copies.path().join(program.file_name().unwrap());
            return symlink(program, &link).map(|()| link).unwrap();
        }
        let copy = copies.path().join(name);
        assert!(Command::new("cp").args([program, &copy]).status().unwrap().success());
        copy
    };
    let mut again = Command::new("unshare");
    again.args(["--mount", "sh", "-ec", BECOME_NOBODY, "sh"]).arg(copies.path());
    again.arg(if matches!(fuse, Fuse::Open) { "666" } else { "600" });
    again.arg(copy("tests", &env::current_exe().unwrap())).args(selection);
    again.current_dir("/").env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    again.envs(companions.iter().map(|(name, program)| (name, copy(name, program))));
    let output = again.output().unwrap();
    let [report, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && !report.contains("running 0 tests"), "{report}{errors}");
}
