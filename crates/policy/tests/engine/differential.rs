//! Generated lines, run by real bash with harmless stand-in programs. Whatever bash runs or writes for a line
//! that the engine allowed must be allowed too.

use std::fs;
use std::process::{Command, Stdio};

use bailiwick_policy::{Anchors, Policy};
use camino::Utf8PathBuf;
use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::TestRunner;
use serde_json::json;
use test_support::Scratch;

use crate::{layer, seeded};

/// `C` is a command, `Q` a command quoted as one word, `B` one escaped for backticks, and `W` a word.
const COMMANDS: &[&str] = &[
    "ok W",
    "ok W W",
    "ok push W",
    "echo W",
    "bad",
    "W W",
    "C; C",
    "C && C",
    "C || C",
    "C | C",
    "C & C",
    "C\nC",
    "! C",
    "(C)",
    "{ C; }",
    "ok # C",
    "ok #\\\nC",
    "if C; then C; else C; fi",
    "for x in W W; do C; done",
    "while C; do C; break; done",
    "case W in W) C;; *) C;; esac",
    "f() { C; }; C",
    "f",
    "bad() { :; }",
    "unset -f bad",
    "x=W",
    "y=W",
    "x=W; C",
    "x=W C",
    "x=(W W)",
    "x[W]=W",
    "export x=W",
    "declare -i x=W",
    "declare -a x=W",
    "declare x=W",
    "read x <<< W",
    "read W <<< W",
    "printf W W",
    "printf -v W W",
    "[ W ]",
    "[ W W ]",
    "test -v W",
    "[[ W ]]",
    "[[ W -eq W ]]",
    "[[ W =~ W ]]",
    "[[ -v W ]]",
    "((x))",
    "((W))",
    "let W",
    "unset W",
    "wait W",
    "set W",
    "set -- W W",
    "shift W",
    "exit W",
    "eval Q",
    "eval W",
    "bash -c Q",
    "sh -c Q",
    "sh -c Q W W",
    "trap Q EXIT",
    "env x=W C",
    "command C",
    "exec C",
    "time C",
    "timeout 9 C",
    "echo W | xargs C",
    "echo W | xargs -I{} C",
    "find . -maxdepth 0 -exec C \\;",
    "find . -maxdepth 0 W W W",
    "cat <<E\nW\nE",
    "cat <<'E'\nW\nE\nC",
    "cat <<-E\n\tW\n\tE\nC",
    "cd out",
    "cd ..",
    "cd W",
    "ok > out/a",
    "ok > a",
    "ok > W",
    "ok >& W",
    "C 2>&1",
    "ok &>/dev/null W",
];
const WORDS: &[&str] = &[
    "a",
    "1",
    "x",
    "out",
    "push",
    "--force",
    "-v",
    "bad",
    "-exec",
    "';'",
    "$x",
    "\"$x\"",
    "$y",
    "$1",
    "\"$@\"",
    "$_",
    "WW",
    "\"W\"",
    "'W'",
    "\\W",
    "Q",
    "$(C)",
    "\"$(C)\"",
    "`B`",
    "\"`B`\"",
    "<(C)",
    "${z:-W}",
    "\"${z:-W}\"",
    "${x:=W}",
    "${x#W}",
    "\"${x/W/W}\"",
    "${x:W}",
    "${x[W]}",
    "${#x}",
    "${!x}",
    "${x@P}",
    "$((x))",
    "$((W))",
    "$((1/0))",
    "$[W]",
    "{W,W}",
    "{1..2}",
    "'a[$(bad)]'",
    "'$(bad)'",
    "'($(bad))'",
    "'-v a[$(bad)]'",
    "$'\\x24(bad)'",
    "\\$(bad)",
    "\"$\"(bad)",
    "*",
    "{}",
    "=",
];
const NOISE: &[&str] = &[
    "'", "\"", "\\", "`", "$", "(", ")", "{", "}", "#", "\n", "\\\n", ";", "&", " ", "<", "E", "]", "bad",
    "$(bad)",
];

fn generate(rng: &mut impl Rng, forms: &[&str], depth: usize) -> String {
    let form = loop {
        let form = forms[rng.random_range(0..forms.len())];
        if depth > 0 || !form.contains(['C', 'Q', 'B', 'W']) {
            break form;
        }
    };
    let mut part = |forms| generate(rng, forms, depth - 1);
    let fill = |hole| match hole {
        'C' => part(COMMANDS),
        'W' => part(WORDS),
        'Q' => format!("'{}'", part(COMMANDS).replace('\'', r"'\''")),
        'B' => part(COMMANDS).replace('\\', r"\\").replace('`', r"\`"),
        other => other.to_string(),
    };
    form.chars().map(fill).collect()
}

/// A generated line, often with a few characters added or lost.
fn line(rng: &mut impl Rng) -> String {
    let depth = rng.random_range(1..5);
    let mut line = generate(rng, &["C", "C; C", "x=W; C", "C\nC"], depth + 1);
    for _ in 0..rng.random_range(0..3) {
        let at = rng.random_range(0..=line.len());
        if at < line.len() && rng.random_bool(0.3) {
            line.remove(at);
        } else {
            line.insert_str(at, NOISE[rng.random_range(0..NOISE.len())]);
        }
    }
    line
}

struct Bench {
    top: Scratch,
    /// Deep enough that a few `cd ..` stay in the scratch folder.
    root: Utf8PathBuf,
    policy: Policy,
}

impl Bench {
    fn new() -> Self {
        let top = Scratch::default();
        let (root, log) = (top.path("tree/1/2/3/root"), top.path("log"));
        for name in ["ok", "bad"] {
            // Each run leaves its words in the log, in one write.
            top.write(
                format!("bin/{name}"),
                format!("#!/bin/sh\nIFS='\x1f'\nprintf '%s\x1e' \"{name}\x1f$*\" >> '{log}'\n"),
            );
        }
        for name in ["bash", "sh", "env", "xargs", "find", "cat", "timeout", "echo"] {
            let path = std::env::var_os("PATH").unwrap();
            let real = std::env::split_paths(&path)
                .map(|folder| folder.join(name))
                .find(|program| program.is_file());
            top.link(format!("bin/{name}"), real.unwrap_or_else(|| panic!("{name} is not installed")));
        }
        let document = json!({"fs": {"read": ".", "write": "out"}, "proc": {"allow": ["ok *", "cat", "find *"], "deny": "ok push --force"}});
        let policy = Policy::new(layer(document), &Anchors::new(&root).with_home(&root)).unwrap();
        Self { top, root, policy }
    }

    /// Runs a line, and gives what it did that the policy does not allow.
    fn breaches(&self, line: &str) -> Vec<String> {
        let _ = fs::remove_dir_all(self.top.path("tree"));
        fs::create_dir_all(self.root.join("out")).unwrap();
        fs::write(self.top.path("log"), "").unwrap();
        // `cat` keeps the run open until all that was started in the background has let go of the pipe.
        let mut bash = Command::new(self.top.path("bin/timeout"));
        bash.args(["-s", "KILL", "1", "sh", "-c", "bash -c \"$0\" 9>&1 2>&1 | cat", line])
            .current_dir(&self.root)
            .env_clear();
        bash.env("PATH", self.top.path("bin")).env("HOME", &self.root).env("FUNCNEST", "3");
        bash.stdin(Stdio::null()).stdout(Stdio::null()).status().unwrap();

        let log = String::from_utf8_lossy(&fs::read(self.top.path("log")).unwrap()).into_owned();
        let runs = log
            .split_terminator('\x1e')
            .filter(|run| !self.policy.argv(&run.split('\x1f').collect::<Vec<_>>()).is_allowed());
        let folders = self.root.ancestors().take(5);
        let written = folders
            .flat_map(|folder| fs::read_dir(folder).unwrap())
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file());
        runs.map(str::to_owned).chain(written.map(|path| path.display().to_string())).collect()
    }
}

#[test]
fn bash_does_nothing_unjudged_in_an_allowed_line() {
    let bench = Bench::new();
    for line in ["bad &", "ok push --force", "ok > a", "x='a[$(bad)]'; ((x))"] {
        assert_eq!(bench.breaches(line).len(), 1, "the bench must notice `{line}`");
    }
    let mut runner = TestRunner::new(seeded(1500));
    let wanted = runner.config().cases as usize;
    // Only a line that mentions something forbidden can tell us anything.
    let is_telling = |line: &String| line.contains("bad") || line.contains("force") || line.contains("> ");
    let lines = std::iter::repeat_with(|| line(runner.rng())).take(wanted * 200).filter(is_telling);
    let allowed: Vec<_> = lines.filter(|line| bench.policy.shell(line).is_allowed()).take(wanted).collect();
    assert_eq!(allowed.len(), wanted, "too few generated lines are allowed");
    let breaches =
        allowed.iter().map(|line| (line, bench.breaches(line))).filter(|(_, breaches)| !breaches.is_empty());
    let breaches: Vec<_> = breaches.map(|(line, breaches)| format!("{line:?} -> {breaches:?}")).collect();
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
}
