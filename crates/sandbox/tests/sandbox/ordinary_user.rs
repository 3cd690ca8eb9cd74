//! Runs a test program again as `nobody`. The command line's tests share this file.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const NOBODY: u32 = 65534;

/// Run by root, runs this program's tests again as `nobody`. Run by anyone else, they already are such a run.
///
/// That user may be unable to reach the build folder, so the program and `companions` are copied to a folder that
/// `prepare` is given.
pub(crate) fn run_the_tests_again(companions: &[&Path], prepare: impl FnOnce(&mut Command, &Path)) {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("this run is an ordinary user's; run the tests as root to cover both");
    }
    let (copies, tests) = (tempfile::tempdir().unwrap(), env::current_exe().unwrap());
    fs::set_permissions(&copies, fs::Permissions::from_mode(0o755)).unwrap();
    // Copied by another process, or one forked by another test could hold the copy open for writing.
    assert!(Command::new("cp").arg(&tests).args(companions).arg(copies.path()).status().unwrap().success());
    let mut again = Command::new(copies.path().join(tests.file_name().unwrap()));
    again.uid(NOBODY).gid(NOBODY).current_dir("/").env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    prepare(&mut again, copies.path());
    let output = again.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
