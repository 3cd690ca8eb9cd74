//! A tree under `deny: [".env"]`, through the library: the rule holds, and ordinary work goes on.

use bailiwick_sandbox::{GapKind, Sandbox, Stdio};
use serde_json::json;

use crate::project::{Project, Runs, after_the_start, shell};

const REASON: &str = "it matches `.env` in fs.deny";

/// Without the rule, and with it.
fn sandboxes(project: &Project) -> [Sandbox; 2] {
    [json!([]), json!(".env")].map(|deny| project.sandbox(json!({"fs": {"write": "./**", "deny": deny}})))
}

#[test]
fn a_denied_name_is_refused_however_it_is_reached() {
    for script in [
        "cat a/b/.env",
        "echo more >> a/b/.env",
        "echo new > a/.env",
        "ln -s a/b/.env link; cat link",
        "ln a/b/.env hard",
        "mv a/b/.env renamed",
        "mv a moved; cat moved/b/.env",
        "cat /proc/self/cwd/a/b/.env",
        "cat /proc/self/fd/3/.env 3<a/b",
    ] {
        let [first, second] = [(); 2].map(|()| Project::new().with("a/b/.env", "KEY"));
        let ([open, _], [_, guarded]) = (sandboxes(&first), sandboxes(&second));
        open.sh(script).ok();
        if guarded.has_views_or(GapKind::PathRules) {
            assert_eq!(guarded.sh(script).refused(REASON).ruling.rule.as_deref(), Some(".env"));
            assert_eq!(second.host("find . -type f -printf '%f ' -exec cat {} +"), ".env KEY");
        }
    }
}

#[test]
fn one_that_the_host_makes_after_the_start_is_refused_too() {
    let project = Project::new().with("data/file", "");
    let create = || drop(project.host("printf KEY > data/.env"));
    let [open, guarded] = sandboxes(&project).map(|sandbox| sandbox.show_at(".", "/workspace"));
    let read = "cat /workspace/data/.env; rm data/.env";
    assert_eq!(after_the_start(&open, create, read).ok(), "KEY");
    if guarded.has_views_or(GapKind::PathRules) {
        after_the_start(&guarded, create, read).fails_with("Permission denied").refused(REASON);
    }
}

#[test]
fn git_and_grep_see_what_they_do_outside() {
    let project =
        Project::new().with("a/file", "KEY").with("a/.env", "KEY").with(".gitignore", ".env\nlinked");
    project.host("git init -qb main; git add -A; git commit -qm one; echo new > new");
    let [_, guarded] = sandboxes(&project);
    if guarded.has_views_or(GapKind::PathRules) {
        let before = project.host("git status --short");
        assert_eq!(guarded.sh("git status --short").ok(), before);
        assert_eq!(project.host("git status --short"), before);
        assert_eq!(guarded.sh("grep -r KEY a; rm $(mktemp -p .)").ok(), "a/file:KEY\n");
        let work = "git worktree add -qb side linked; git add -A; git commit -qm two
            cd linked; git commit -qm three --allow-empty; git rebase -q main";
        guarded.sh(work).ok();
        assert_eq!(project.host("git status --short; git log --format=%s side"), "three\ntwo\none\n");
    }
}

#[test]
fn a_lock_holds_against_the_host_and_another_sandbox() {
    let project = Project::new().with("lock", "");
    let [_, guarded] = sandboxes(&project);
    if guarded.has_views_or(GapKind::PathRules) {
        let attempt = "flock -n lock echo free || echo taken";
        assert_eq!(guarded.sh(attempt).ok(), "free\n");
        let meanwhile = || {
            project.host("until [ -e held ]; do sleep 0.01; done");
            assert_eq!([project.host(attempt), guarded.sh(attempt).ok()], ["taken\n"; 2]);
        };
        let holder = shell("flock lock sh -c ': > held; cat'");
        guarded.command_with(holder.stdin(Stdio::Piped), meanwhile).ok();
    }
}

#[test]
fn a_view_that_cannot_be_served_fails_the_start_or_is_left_empty() {
    let project = Project::new().with("a/file", "").with("b/file", "");
    let sandbox = project.sandbox(json!({"fs": {"read": ["./a", "./b"], "deny": ".env"}})).start_in("b");
    if sandbox.has_views_or(GapKind::PathRules) {
        sandbox.sh("cat ../a/file file").ok();
        project.host("chmod 0 a");
        // Root's plan sees more than its view, which has no capabilities.
        if rustix::process::geteuid().is_root() {
            let error = sandbox.spawn(shell("cat file")).unwrap_err().to_string();
            assert!(error.starts_with("cannot start a view"), "{error}");
        } else {
            assert_eq!(sandbox.sh("cat file; ls ../a").ok(), "");
        }
        project.host("chmod 700 a");
    }
}
