//! git and a tracked `.env`. Each command completes or is refused whole, the file never changes, and no commit drops it.

use crate::fixture::{Driver, GUARDED, OPEN, Project, REASON, both_ways, program};
use crate::git::{STATUS, repository};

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
    both_ways(|project| {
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
    both_ways(|project| {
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
    both_ways(|project| {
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
    both_ways(|project| {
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
    both_ways(|project| {
        repository(project);
        project.host("rm tracked/.env");
        let work = format!("echo 101 >>src/numbers; git add -A; git commit -qam more; {STATUS}");
        assert_eq!(project.inside(GUARDED, &work), " D tracked/.env");
        assert_eq!(project.host("git show --format= --name-only"), "src/numbers");
    });
}

#[test]
fn moving_its_folder_does_not_drop_it_from_the_repository() {
    both_ways(|project| {
        repository(project);
        project.inside(GUARDED, "mv tracked moved; git add -A; git commit -qam moved --allow-empty");
        assert_eq!(project.host("git show HEAD:tracked/.env; mv moved tracked"), "SECRET");
        let moved =
            project.start_inside(GUARDED, &format!("git mv tracked moved; git commit -qm moved; {STATUS}"));
        assert_eq!(moved.finish().succeeded(), "");
        assert_eq!(project.host("git show HEAD:moved/.env; git ls-files -v '*.env'"), "SECRET\nH moved/.env");
    });
}

/// Has `main` change one `.env` and add another, after `topic` has left it, and goes to `topic`.
const UPSTREAM: &str = "
    git switch -qc topic; echo new >src/new; git add -A; git commit -qm topic
    git switch -q main; echo OTHER | tee tracked/.env >src/.env; echo 101 >>src/numbers; git add -A; git commit -qm main
    git switch -q topic";

#[test]
fn a_move_across_a_change_to_it_completes_and_leaves_it_alone() {
    both_ways(|project| {
        for command in
            ["rebase main", "pull --rebase . main", "merge main", "reset --hard main", "checkout -f main"]
        {
            project.host("find . -mindepth 1 -delete");
            repository(project);
            project.host(UPSTREAM);
            let moved = project
                .start_inside(GUARDED, &format!("git {command} >/dev/null; git diff HEAD; {STATUS}"))
                .finish();
            assert!(moved.stderr.contains(REASON), "{moved:?}");
            let status = " D src/.env\n M tracked/.env";
            assert_eq!([moved.succeeded(), project.host(STATUS)], [status; 2], "{command}");
            let files =
                "cat tracked/.env; git show HEAD:tracked/.env; tail -1 src/numbers; git fsck --no-dangling";
            assert_eq!(project.host(files), "SECRET\nOTHER\n101");
        }
    });
}

#[test]
fn a_move_away_and_back_leaves_it_unchanged() {
    both_ways(|project| {
        repository(project);
        project.host(&format!("{UPSTREAM}; git switch -q --orphan empty; git commit -qm empty --allow-empty; git switch -q topic"));
        let away = project.start_inside(GUARDED, "git switch -q empty").finish();
        assert!(away.success && away.stderr.contains(REASON), "{away:?}");
        assert_eq!(project.host(STATUS), "?? ignored/.env\n?? tracked/.env");
        project.inside(GUARDED, "git switch -q topic");
        assert_eq!(project.host("git status --porcelain"), "");
        let trip = format!("git switch -q main; git switch -q empty; git switch -q topic; {STATUS}");
        assert_eq!([project.inside(GUARDED, &trip), project.host(STATUS)], [""; 2]);
    });
}

#[test]
fn it_leaves_the_index_only_when_it_is_named() {
    both_ways(|project| {
        repository(project);
        project.host(&format!("{UPSTREAM}; git switch -q main; git tag top"));
        let state = format!("{STATUS}; git describe --tags");
        project.inside(OPEN, "git reset HEAD~; git reset top");
        project.start_inside(GUARDED, "git reset HEAD~").finish().refused("git would unstage");
        assert_eq!(project.host(&state), "top");
        project.inside(GUARDED, "git rm -r --cached .; git add .");
        assert_eq!(project.host(&state), "top");
        project.inside(GUARDED, "git rm --cached src/.env; git reset HEAD~ -- tracked/.env; git reset HEAD~");
        assert_eq!(project.host(STATUS), " M src/numbers\n M tracked/.env\n?? src/.env");
        project.start_inside(GUARDED, "git add tracked/.env").finish().refused(REASON);
    });
}

#[test]
fn a_clone_leaves_it_out_and_keeps_it_in_its_commits() {
    both_ways(|project| {
        repository(project);
        let work = "git clone -q . $1; cd $1; echo new >new; git add -A; git -c user.name=a -c user.email=a@b commit -qm new";
        project.inside(OPEN, &work.replace("$1", "whole"));
        project.inside(GUARDED, &work.replace("$1", "part"));
        let state = format!("{STATUS}; git show HEAD:tracked/.env; ls -A tracked; git fsck");
        assert_eq!(project.host(&format!("cd whole; {state}")), "SECRET\n.env");
        assert_eq!(project.host(&format!("cd part; {state}")), "SECRET");
    });
}

#[test]
fn a_hook_that_stages_files_passes_over_it_too() {
    both_ways(|project| {
        repository(project);
        project.write(".git/hooks/pre-commit", "#!/bin/sh\necho more >>src/hooked; git add -A");
        project.host("echo EDITED >tracked/.env");
        // Enough requests for the view to be caching.
        let work = "for _ in $(seq 600); do [ -e none ] || :; done
            for _ in 1 2; do echo 101 >>src/numbers; git commit -qam all; git add -A; done; git commit -qm part --allow-empty src";
        project.inside(GUARDED, work);
        assert_eq!(project.host("git show HEAD:tracked/.env HEAD:src/hooked"), "SECRET\nmore\nmore\nmore");
    });
}

#[test]
fn the_same_holds_in_a_sparse_checkout() {
    both_ways(|project| {
        repository(project);
        project.host("git sparse-checkout set src tracked");
        assert_eq!(project.inside(GUARDED, STATUS), "");
        project.host("echo LONGER-SECRET >tracked/.env");
        let status = [project.inside(GUARDED, &format!("{WORK}; {STATUS}")), project.host(STATUS)];
        assert_eq!(status, [" M tracked/.env"; 2]);
        assert_eq!(project.host("git show HEAD:tracked/.env"), "SECRET");
    });
}

#[test]
fn a_checkout_that_names_it_is_refused() {
    both_ways(|project| {
        repository(project);
        for command in ["git restore tracked/.env", "git checkout HEAD -- tracked/.env"] {
            project.host("echo EDITED >tracked/.env");
            project.start_inside(GUARDED, command).finish().refused(REASON);
            assert_eq!(
                project.inside(OPEN, &format!("cat tracked/.env; {command}; cat tracked/.env")),
                "EDITED\nSECRET"
            );
        }
    });
}

#[test]
fn a_checkout_goes_into_a_submodule_that_tracks_one() {
    both_ways(|project| {
        repository(project);
        project.host(&format!(
            "{UPSTREAM}; git clone -qb topic . ../home/sub; git -c protocol.file.allow=always submodule -q add ../home/sub
            git commit -qm added; git -C sub fetch -q ../ main; git -C sub checkout -q FETCH_HEAD; git commit -qam moved"
        ));
        let pointer = project.host("cat sub/.git");
        let work = "git checkout -q --recurse-submodules HEAD~; cat sub/.git sub/src/new; git -C sub log -1 --format=%s";
        assert_eq!(project.inside(GUARDED, work), format!("{pointer}\nnew\ntopic"));
        assert_eq!(project.host("cat sub/.git sub/tracked/.env"), format!("{pointer}\nOTHER"));
        project.start_inside(GUARDED, "echo >sub/.git").finish().refused("names it exactly");
    });
}

#[test]
fn the_marks_that_the_user_sets_stay() {
    both_ways(|project| {
        repository(project);
        for (mark, letter) in [("assume-unchanged", "h"), ("skip-worktree", "S")] {
            project.inside(GUARDED, &format!("git update-index --{mark} tracked/.env"));
            project.host("echo EDITED >tracked/.env");
            assert_eq!(
                project.inside(GUARDED, &format!("echo 101 >>src/numbers; git commit -qam more; {STATUS}")),
                ""
            );
            let marks = format!("git ls-files -v tracked; git update-index --no-{mark} tracked/.env");
            assert_eq!(project.host(&marks), format!("{letter} tracked/.env"));
        }
    });
}

#[test]
fn random_git_commands_do_as_they_do_with_no_rule_or_are_refused_whole() {
    let project = Project::new(Driver::Command);
    project.write("../walk.py", include_str!("git_walk.py"));
    project.write("../policy.yaml", "{fs: {write: ./**, deny: [.env, keys/]}, proc: {allow: true}}");
    let tally = project
        .host(&format!("python3 ../walk.py 1 4 25 {} exec --policy ../policy.yaml --", program().display()));
    assert!(tally.contains("changed a denied entry") && tally.contains("refused"), "{tally}");
}

#[test]
fn a_folder_of_denied_files_survives_cleaning() {
    both_ways(|project| {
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
