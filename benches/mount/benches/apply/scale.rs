//! Time and peak memory as the source grows. Each apply is a process of its own, so that its peak is its own.

#![expect(clippy::print_stdout, reason = "the rows are the benchmark's result")]

use std::process::Command;

use bench_harness::{time, wanted};

use crate::workspace::{Bench, SOURCE, apply};

const CHILD: &str = "BENCH_APPLY_IN";

pub(crate) fn run() {
    for (files, megabytes) in [(20_000, 0), (200_000, 0), (1, 100), (1, 1_000)] {
        let title = match megabytes {
            0 => format!("Scale: {files} files of 1 KB"),
            _ => format!("Scale: one file of {megabytes} MB"),
        };
        if !wanted(&title) {
            continue;
        }
        let bench = Bench::new(files, 2_000);
        bench.run(&["sh", "-c", &format!("yes | head -c {megabytes}000000 > {SOURCE}/large")]);
        let measure = || {
            bench.run(&["sync", "-f", "."]);
            let output =
                Command::new(std::env::current_exe().unwrap()).env(CHILD, &bench.root).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        };
        let peer = |command: &[&str]| {
            bench.run(&["sync", "-f", "."]);
            time(|| bench.run(command)).as_millis()
        };
        let copy = peer(&["cp", "-a", SOURCE, "copy"]);
        bench.run(&["rm", "copy/large"]);
        let (first, again) = (measure(), measure());
        bench.edit();
        print!(
            "| {title} | first {first} | cp -a {copy} ms | unchanged {again} | one file changed {} |",
            measure()
        );
        if files > 1 {
            bench.run(&["sh", "-c", &format!("find {SOURCE} -name '*[1-9].txt' | xargs truncate -s +1")]);
            print!(
                " nine in ten {} | rsync -a {} ms |",
                measure(),
                peer(&["rsync", "-a", &format!("{SOURCE}/"), "copy"])
            );
        }
        println!();
        bench.compare(SOURCE, &format!("image/{}", crate::FOLDER_IN_IMAGE));
    }
}

/// Returns whether this process was started to do one apply, which it has then done.
pub(crate) fn serve_as_child() -> bool {
    let Ok(root) = std::env::var(CHILD) else { return false };
    let taken = time(|| apply(root.as_ref(), "folder", "image", "cache"));
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    print!("{} ms, {:.0} MB", taken.as_millis(), peak.unwrap_or(f64::NAN) * 1024.0 / 1e6);
    true
}
