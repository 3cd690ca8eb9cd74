//! Whole verdicts on shell lines, beside parsing alone; and how the time grows up to the limits.

use bailiwick_policy::{Decision, Policy};
use bench_harness::{Race, wanted};
use serde_json::json;

const LINES: [&str; 12] = [
    "git status",
    "git log --oneline | head -5",
    "cd src && ls -la",
    "npm test 2>&1 | grep -c fail",
    "git add -A && git commit -m \"$MSG\" && git push -u origin feature/x",
    "git commit -m \"$(cat <<'EOF'\nFix the parser\n\nIt dropped the last line.\nEOF\n)\"",
    "find . -name '*.rs' | xargs grep -l todo",
    "for f in a b; do wc -l \"$f\"; done",
    "env CI=1 timeout 60 npm test > out/test.log",
    "bash -lc 'git diff --stat'",
    "if git diff --quiet; then echo clean; fi",
    "rm -f out/*.tmp",
];

/// Each is a start, a unit that is repeated, and an end.
const SHAPES: [(&str, &str, &str); 12] = [
    ("", "git status; ", ""),
    ("", "ls | ", "ls"),
    ("git push ", "-u a ", ""),
    ("git push ", "\"$x\" ", ""),
    ("", "cd a && ls > out/b; ", ""),
    ("", "f() { ls; }; f\n", ""),
    ("", "x=$y; ((x)); ", ""),
    ("cat <<E\n", "$(ls) text\n", "E"),
    ("ls ", "{a,b}{c,d} ", ""),
    ("ls {a,b}", "x/", ""),
    ("find . ", "-exec ls \"$x\" \\; ", ""),
    ("xargs ", "-I a ", "ls"),
];

fn growth(policy: &Policy) {
    for (start, unit, end) in SHAPES {
        let line = |size: usize| format!("{start}{}{end}", unit.repeat(size / unit.len()));
        let (small, large) = (line(25_000), line(250_000));
        Race::new(format!("growth, `{}`", unit.escape_default()))
            .rounds(5)
            .entry("25 kB", || policy.shell(&small).decision())
            .entry("250 kB", || policy.shell(&large).decision())
            .run();
    }
    let nested = format!("{}{}{}", "echo $(".repeat(30), "ls; ".repeat(2000), ")".repeat(30));
    Race::new("shell, 8 kB nested 30 deep")
        .rounds(3)
        .entry("bailiwick", || policy.shell(&nested).decision())
        .entry("rable, parsing alone", || rable::parse(&nested, false).is_ok())
        .run();
}

pub(crate) fn run() {
    let policy = crate::compile(
        serde_json::from_value(json!({
            "fs": {"read": ".", "write": "out", "deny": ".env"},
            "proc": {
                "allow": ["git *", "cat *", "grep *", "head *", "wc *", "find *", "rm *", "ls *", "npm test", "npm run lint*"],
                "deny": ["git push --force*", "rm -rf *"],
                "escalate": ["docker *", "git reset --hard*"],
            },
        }))
        .unwrap(),
    );
    if wanted("shell, everyday lines") {
        assert!(LINES.iter().all(
            |line| policy.shell(line).decision() == Decision::Allow && rable::parse(line, false).is_ok()
        ));
    }
    Race::new("shell, everyday lines")
        .items(LINES.len())
        .entry("bailiwick", || LINES.map(|line| policy.shell(line).decision()))
        .entry("rable, parsing alone", || LINES.map(|line| rable::parse(line, false).is_ok()))
        .run();
    growth(&policy);
}
