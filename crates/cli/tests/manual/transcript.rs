//! Runs a page's `console` blocks in one shell, and compares what each command prints.

use std::path::Path;
use std::process::Command;

/// Printed after each command, to tell their outputs apart.
const DIVIDER: &str = "\n--- next command ---\n";

/// Each command, and the output that the page shows for it.
fn commands(page: &str) -> Vec<(&str, String)> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut commands: Vec<(&str, String)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command, String::new())),
            None => commands.last_mut().unwrap().1 += &format!("{line}\n"),
        }
    }
    commands
}

/// Whether `printed` is `shown`, in which `...` stands for any text.
fn fits(shown: &str, printed: &str) -> bool {
    let pieces: Vec<_> = shown.trim().split("...").map(|piece| regex::escape(piece.trim())).collect();
    regex::Regex::new(&format!("(?s)^{}$", pieces.join(".*"))).unwrap().is_match(printed.trim())
}

pub(crate) fn run(page: &str, variables: &[(&str, &str)]) {
    let (commands, home) = (commands(page), tempfile::tempdir().unwrap());
    assert!(!commands.is_empty());
    let script: String =
        commands.iter().map(|(command, _)| format!("{command}\nprintf %s '{DIVIDER}'\n")).collect();
    let programs = Path::new(env!("CARGO_BIN_EXE_bailiwick")).parent().unwrap();
    let output = Command::new("bash")
        .args(["-c", &format!("exec 2>&1\n{script}")])
        .current_dir(&home)
        .env_clear()
        .env("HOME", home.path())
        .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    let printed: Vec<_> = output.split(DIVIDER).collect();
    assert_eq!(printed.len(), commands.len() + 1, "{output}");
    for ((command, shown), printed) in commands.iter().zip(printed) {
        assert!(fits(shown, printed), "$ {command}\nThe page shows:\n{shown}\nIt printed:\n{printed}");
    }
}
