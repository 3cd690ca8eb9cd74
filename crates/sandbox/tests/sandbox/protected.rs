//! Policy files, and what makes git run a program later.

use bailiwick_sandbox::{GapKind, Mechanism};
use serde_json::json;

use crate::project::{PINNED, Project, Runs, VIEWS, after_the_start};

const PROTECTED: &str = "writable only under a grant that names it exactly";

fn repository(at: &str) -> Project {
    let project = Project::new().with(&format!("{at}/file"), "one");
    project.host(&format!("cd {at}; git init -q; mkdir -p .git/hooks; git add -A; git commit -qm one"));
    project
}

/// Shows that each script works where the same repository is granted with its hooks and settings.
fn work_when_named(at: &str, scripts: &[&str]) {
    for script in scripts {
        let project = repository(at);
        let named = ["hooks", "config"].map(|name| project.root.join(at).join(".git").join(name));
        project.sandbox(json!({"fs": {"write": ["./**", named[0], named[1]]}})).sh(script).ok();
    }
}

#[test]
fn git_works_but_its_hooks_and_settings_do_not_change() {
    let project = repository(".");
    work_when_named(".", &["touch .git/hooks/pre-commit", "mv .git aside", "echo x >> .git/config"]);
    let sandbox = project.sandbox(json!({"fs": {"write": "./**"}}));
    if sandbox.has_views_or(GapKind::ProtectedFiles) {
        let views = sandbox.sh(&format!("echo two > file; git commit -qam two; {VIEWS}")).ok();
        assert_eq!(views, format!("{}/.git\n", project.root.display()));
        assert_eq!(project.host("git log --format=%s"), "two\none\n");
        sandbox.sh("touch .git/hooks/pre-commit").refused(PROTECTED);
        sandbox.sh("mv .git aside").fails_with("busy").refused(PINNED);
        // The host's git replaces the file, which would take a mount on it away.
        after_the_start(&sandbox, || drop(project.host("git config d.e f")), "echo x >> .git/config")
            .refused(PROTECTED);
    }
}

#[test]
fn without_views_an_accepted_gap_still_holds_what_a_mount_can() {
    let project = repository(".");
    let sandbox = project.sandbox(json!({"fs": {"write": "./**"}})).without(Mechanism::Fuse);
    assert_eq!(sandbox.stopping_gaps(), [GapKind::ProtectedFiles]);
    let sandbox = sandbox.accept(GapKind::ProtectedFiles);
    work_when_named(".", &["touch .git/hooks/pre-commit", "mv .git aside"]);
    sandbox.sh("echo two > file; git commit -qam two").ok();
    sandbox.sh("touch .git/hooks/pre-commit").refused(PROTECTED);
    sandbox.sh("mv .git aside").fails_with("busy").refused(PINNED);
    sandbox.sh("echo ../planted > .git/commondir").ok();
    assert!(!project.has(".git/commondir"));
}

#[test]
fn a_repository_under_a_grant_cannot_be_swapped_for_another() {
    work_when_named("repos/app", &["mv repos/app repos/aside", "touch repos/app/.git/hooks/pre-commit"]);
    let project = repository("repos/app").with("repos/plain/file", "");
    let sandbox = project.sandbox(json!({"fs": {"write": "./**"}}));
    if sandbox.has_views_or(GapKind::ProtectedFiles) {
        sandbox.sh("mv repos/plain repos/moved").ok();
        sandbox.sh("mv repos/app repos/aside").fails_with("busy").refused(PINNED);
        sandbox.sh("touch repos/app/.git/hooks/pre-commit").refused(PROTECTED);
    }
}

#[test]
fn a_linked_worktree_brings_its_git_folder() {
    let project = repository("../outside");
    project.host("git -C ../outside worktree add -q ../project");
    assert_eq!(project.sandbox(json!({"fs": {"read": "./**"}})).sh("git log --format=%s").ok(), "one\n");
    let sandbox = project.sandbox(json!({"fs": {"write": "./**"}}));
    if sandbox.has_views_or(GapKind::ProtectedFiles) {
        sandbox.sh("echo two > file; git commit -qam two").ok();
        assert_eq!(project.host("git log --format=%s"), "two\none\n");
        let named = [".git", "../outside", "../outside/.git/hooks", "../outside/.git/config"]
            .map(|name| project.root.join(name).canonicalize().unwrap());
        let granted = project.sandbox(json!({"fs": {"write": named}}));
        for write in ["touch ../outside/.git/hooks/pre-commit", ": >> .git"] {
            granted.sh(write).ok();
            sandbox.sh(write).refused(PROTECTED);
        }
        sandbox.hides(&granted, "cat ../outside/file");
    }
}

#[test]
fn a_git_file_that_points_at_a_strangers_repository_brings_nothing() {
    let project = repository("../outside").with(".git", "gitdir: ../outside/.git");
    assert_eq!(project.host("git log --format=%s"), "one\n");
    let granted = project.sandbox(json!({"fs": {"read": project.outside}}));
    project.sandbox(json!({"fs": {"write": "./**"}})).hides(&granted, "cat ../outside/.git/HEAD");
}

#[test]
fn a_policy_file_is_never_writable_unless_it_is_named() {
    let project = Project::new().with("policy.yaml", "old").with("conf/inner.yaml", "old");
    for file in ["policy.yaml", "conf/inner.yaml"] {
        let write = format!("echo new > {file}");
        project
            .sandbox(json!({"fs": {"write": ["./**", format!("./{file}")]}}))
            .protect(file)
            .sh(&write)
            .ok();
        project.granting_all().sh(&format!("rm {file}; {write}")).ok();
        let sandbox = project.sandbox(json!({"fs": {"write": "./**"}})).protect(file);
        if sandbox.has_views_or(GapKind::ProtectedFiles) {
            sandbox.sh(&format!("cat {file}; touch {file}.other")).ok();
            sandbox.sh(&format!("rm {file}")).refused(PROTECTED);
            let save = || drop(project.host(&format!("echo saved > draft; mv draft {file}")));
            after_the_start(&sandbox, save, &write).refused(PROTECTED);
            assert_eq!(project.read(file), "saved\n");
        }
    }
}

#[test]
fn a_protected_folder_needs_no_view() {
    let project = Project::new().with("a/tier/policy.yaml", "");
    let sandbox = project.sandbox(json!({"fs": {"write": "./**"}})).without(Mechanism::Fuse);
    sandbox.sh("touch a/tier/new; mv a b; mv b a").ok();
    let sandbox = sandbox.protect("a/tier");
    sandbox.sh("touch a/tier/new").refused(PROTECTED);
    sandbox.sh("mv a b").fails_with("busy").refused(PINNED);
}

#[test]
fn pruning_inside_spares_a_worktree_that_cannot_be_seen() {
    work_when_named(
        ".",
        &["git worktree add -q gone; rm -r gone; git worktree prune; test ! -e .git/worktrees"],
    );
    let project = repository(".");
    project.host("git worktree add -q ../outside");
    let sandbox = project.sandbox(json!({"fs": {"write": "./**"}})).accept(GapKind::ProtectedFiles);
    for sandbox in [sandbox.clone(), sandbox.without(Mechanism::Fuse)] {
        let run = sandbox.sh("git worktree prune");
        assert!(run.refusals.iter().any(|refusal| refusal.to_string().contains(PROTECTED)), "{run:#?}");
        project.host("git worktree prune; git -C ../outside diff --quiet HEAD");
        assert_eq!(project.host("git worktree list").lines().count(), 2);
    }
}

#[test]
fn the_hosts_worktrees_survive_removal_and_let_gc_run() {
    let project = repository(".");
    project.host("git worktree add -q ../outside; git worktree add -q near");
    let sandbox = project.sandbox(json!({"fs": {"write": "./**"}}));
    if sandbox.has_views_or(GapKind::ProtectedFiles) {
        sandbox.sh("git gc -q; git worktree add -q own; git worktree remove own").ok();
        sandbox.sh("git worktree remove near").refused("the host's worktree needs it");
        project.host("git worktree prune; git -C near reset -q --hard; git -C ../outside diff --quiet HEAD");
        assert_eq!(project.host("git worktree list").lines().count(), 3);
    }
}

#[test]
fn a_denied_file_of_another_group_is_unchanged_to_git() {
    let project = repository(".").with(".env", "KEY");
    project.host(
        "chgrp 50 .env 2>/dev/null || chgrp $(id -G | sed 's/.* //') .env; git add -A; git commit -qm two",
    );
    let sandbox = project.sandbox(json!({"fs": {"write": "./**", "deny": ".env"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        assert_eq!(sandbox.sh("git status --short; git add -A; git status --short").ok(), "");
        assert_eq!(project.host("git fsck; git status --short"), "");
    }
}
