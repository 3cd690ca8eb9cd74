//! git and a tracked `.env` that is not as the index has it. Nothing is lost, and no commit touches it.

use crate::fixture::{GUARDED, OPEN, Project, as_each_user};
use crate::git::{STATUS, repository};

const REASON: &str = "it matches `.env` in fs.deny";
const WORK: &str = "
    git diff --exit-code
    echo 101 >>src/numbers; git stash -q; git stash pop -q; git commit -qam edited
    git switch -qc topic HEAD~; echo new >src/new; git add -A; git commit -qm added
    git rebase -q main; git switch main 2>/dev/null; git merge -q topic
    echo 102 >>src/numbers; git checkout -q .; git reset -q --hard";

/// Does [`WORK`] after the host has run `change`.
fn works_after(project: &Project, change: &str) {
    let state = format!("{STATUS}; cat tracked/.env");
    let before = project.host(&format!("{change}; {state}"));
    assert_eq!(project.inside(GUARDED, STATUS), project.host(STATUS), "{change}");
    let inside = project.start_inside(GUARDED, WORK).finish();
    assert_eq!((inside.stdout.as_str(), inside.stderr.as_str()), ("", ""), "{change}");
    inside.succeeded();
    assert_eq!(project.host(&state), before, "{change}");
    assert_eq!(project.host("git log --format= --name-only HEAD~2.."), "src/new\nsrc/numbers");
}

#[test]
fn ordinary_work_passes_over_it() {
    as_each_user(|project| {
        for change in [
            "echo LONGER-SECRET >new; mv new tracked/.env",
            "echo TERCES >tracked/.env",
            "chmod +x tracked/.env",
            "cp -a tracked/.env copy; mv copy tracked/.env",
            "echo LONGER-SECRET >tracked/.env; git read-tree HEAD",
        ] {
            project.host("find . -mindepth 1 -delete");
            repository(project);
            works_after(project, change);
        }
    });
}

#[test]
fn the_same_holds_in_a_linked_worktree() {
    as_each_user(|project| {
        repository(project);
        project.host(
            "git switch -q --detach; mkdir ../home/main; mv * .git* ../home/main
            git -C ../home/main worktree add -q \"$PWD\" main",
        );
        works_after(project, "echo LONGER-SECRET >tracked/.env");
    });
}

#[test]
fn a_denied_folder_is_passed_over_too() {
    as_each_user(|project| {
        repository(project);
        project.host("echo LONGER-SECRET >tracked/.env");
        let policy = "{fs: {write: ./**, deny: tracked/}, proc: {allow: true}}";
        let inside =
            project.start_inside(policy, &format!("{WORK}; git check-attr -a tracked/.env")).finish();
        assert_eq!(inside.stderr, "");
        inside.succeeded();
    });
}

#[test]
fn a_diff_from_a_commit_has_its_committed_content() {
    as_each_user(|project| {
        repository(project);
        project.host("echo OTHER >tracked/.env; git commit -qam other");
        let patch = project.host("git diff HEAD~");
        for change in [":", "echo UNCOMMITTED >tracked/.env"] {
            project.host(change);
            let diffs = "git diff HEAD; git diff HEAD~; git diff --cached HEAD~; GIT_TEST_PRELOAD_INDEX=1 git diff HEAD~";
            assert_eq!(project.inside(GUARDED, diffs), [patch.as_str(); 3].join("\n"));
        }
    });
}

#[test]
fn its_absence_is_not_committed() {
    as_each_user(|project| {
        repository(project);
        project.host("rm tracked/.env");
        let work = format!("echo 101 >>src/numbers; git add -A; git commit -qam more; {STATUS}");
        assert_eq!(project.inside(GUARDED, &work), " D tracked/.env");
        assert_eq!(project.host("git show --format= --name-only"), "src/numbers");
    });
}

#[test]
fn moving_its_folder_does_not_drop_it_from_the_repository() {
    as_each_user(|project| {
        repository(project);
        project.host("git tag start");
        for work in ["git add -A; git commit -qm moved", "git commit -qam moved"] {
            project.host("mv tracked moved");
            project.start_inside(GUARDED, work).finish().refused("would commit the removal of");
            assert_eq!(project.host("git describe --tags; git ls-files '*.env'"), "start\ntracked/.env");
            project.inside(OPEN, work);
            project.host("git reset -q --hard start; rm -rf moved");
        }
        project.inside(GUARDED, "git mv tracked moved; git add -A; git commit -qam moved");
        assert_eq!(project.host("git show HEAD:moved/.env"), "SECRET");
    });
}

#[test]
fn a_move_across_a_change_to_it_is_refused_whole() {
    as_each_user(|project| {
        repository(project);
        project.host(
            "git switch -qc edits; echo OTHER >tracked/.env; echo 101 >>src/numbers; git commit -qam edits
            git switch -qc adds main; echo OTHER >src/.env; echo 101 >>src/numbers; git add -A; git commit -qm adds
            git switch -q main; git tag start",
        );
        let overwritten = "would be overwritten";
        for (command, reason) in [
            ("git switch edits", overwritten),
            ("git checkout edits", overwritten),
            ("git merge edits", overwritten),
            ("git cherry-pick edits", overwritten),
            ("git switch adds", REASON),
            ("git rebase adds", REASON),
        ] {
            project.inside(OPEN, command);
            project.host("git checkout -qfB main start");
            project.start_inside(GUARDED, command).finish().refused(reason);
            assert_eq!(
                project.host(&format!("{STATUS}; git describe --tags; git branch --show-current")),
                "start\nmain"
            );
        }
    });
}

#[test]
fn a_folder_of_denied_files_survives_cleaning() {
    as_each_user(|project| {
        repository(project);
        let litter =
            "mkdir -p new/deep; echo SECRET >new/deep/.env; echo note >new/note; echo 101 >>src/numbers";
        for removal in ["git clean -qfd; ls", "rm -r new; ls"] {
            project.host(litter);
            assert_eq!(project.inside(OPEN, removal), "ignored\nlink\nsrc\ntracked");
        }
        project.host(litter);
        let work =
            format!("git stash -qu; {STATUS}; git stash pop -q; cat new/note; git clean -qfd; {STATUS}");
        let inside = project.start_inside(GUARDED, &work).finish();
        assert!(inside.stderr.contains(REASON), "{inside:?}");
        assert_eq!(inside.succeeded(), "note\n M src/numbers");
        project.start_inside(GUARDED, "rm -r new").finish().refused(REASON);
        assert_eq!(project.host("cat new/deep/.env"), "SECRET");
    });
}
