//! git in a work tree that holds denied files: tracked, ignored and untracked.

use crate::fixture::{Driver, GUARDED, OPEN, Project, both_ways};

pub(crate) const STATUS: &str = "git --no-optional-locks status --porcelain --untracked-files=all";
const CONFIG_NAMED: &str = "{fs: {write: ['./**', './.git/config'], deny: ['.env']}, proc: {allow: true}}";

pub(crate) fn repository(project: &Project) {
    project.host(
        "git init -qb main && git config user.name Test && git config user.email test@example.com
        mkdir src tracked ignored && seq 100 >src/numbers && ln -s src/numbers link && echo /ignored/.env >.gitignore
        echo SECRET | tee tracked/.env >ignored/.env
        git add -A && git commit -qm start",
    );
}

#[test]
fn the_status_is_the_same_before_inside_and_after() {
    both_ways(|project| {
        repository(project);
        project.host("echo 101 >>src/numbers; echo new >src/new; rm link");
        let before = project.host(STATUS);
        assert_eq!(before, " D link\n M src/numbers\n?? src/new");
        let inside = project.start_inside(GUARDED, STATUS).finish();
        assert_eq!((inside.stdout.as_str(), inside.stderr.as_str()), (before.as_str(), ""));
        assert_eq!(project.host(STATUS), before);
    });
}

#[test]
fn a_first_look_at_a_large_tree_finds_every_change_and_leaves_no_mark() {
    both_ways(|project| {
        repository(project);
        project.host(
            "mkdir many moved; for n in $(seq 1200); do echo $n >many/$n; done; echo same | tee moved/a >moved/b
            touch -d 2001-01-01 many/* moved/*; git add -A; git commit -qm many; git update-index --skip-worktree many/1
            echo edited | tee many/1 >many/2; rm many/3; chmod +x many/4; touch many/5
            echo 7 >new; touch -r many/6 new; mv new many/6; mv moved elsewhere; ln -s elsewhere moved",
        );
        for look in ["diff HEAD --stat", "status --porcelain"] {
            let state = format!("git {look}; git ls-files -v | grep -v ^H");
            project.host("cp -p .git/index ../home");
            let expected = project.host(&state);
            project.host("cp -p ../home/index .git");
            assert!(expected.contains("many/6") && expected.ends_with("S many/1"), "{expected}");
            assert_eq!(project.inside(GUARDED, &format!("git {look}")) + "\nS many/1", expected);
            assert_eq!(project.host(&state), expected);
            project.host("touch -d 2002-02-02 many/5");
        }
    });
}

#[test]
fn a_first_look_keeps_a_sparse_checkout_sparse_and_a_split_index_unmarked() {
    both_ways(|project| {
        repository(project);
        project.host(
            "mkdir many; for n in $(seq 400); do echo $n >many/$n; done; touch -d 2001-01-01 many/*
            git rm -qr tracked; git add -A; git commit -qm many; git sparse-checkout set --sparse-index many",
        );
        for setting in ["index.sparse false", "core.splitIndex true"] {
            project.host(&format!("git config --worktree {setting}; touch many/1"));
            assert_eq!(project.inside(GUARDED, "git status --porcelain"), "");
            assert_eq!(
                project.host("git -c core.sparseCheckout=false ls-files -v | grep -v ^H"),
                "S src/numbers"
            );
        }
    });
}

#[test]
fn a_first_look_at_another_work_tree_finds_its_changes() {
    both_ways(|project| {
        repository(project);
        project.host(
            "for n in $(seq 400); do echo $n >src/$n; done; touch -d 2001-01-01 src/*; git add -A; git commit -qm many
            mkdir copy; cp -a src copy; echo edited >copy/src/1",
        );
        for git in ["git --work-tree=copy", "GIT_WORK_TREE=copy git", "cd copy; GIT_DIR=../.git git"] {
            assert_eq!(project.inside(GUARDED, &format!("{git} diff --name-only --diff-filter=M")), "src/1");
        }
    });
}

#[test]
fn neither_side_gets_the_others_list_of_untracked_files() {
    both_ways(|project| {
        repository(project);
        project.host("git rm -qr tracked; git commit -qm gone; git config core.untrackedCache true; echo SECRET >src/.env; touch -d 2001-01-01 src");
        for _ in 0..2 {
            assert_eq!(project.inside(GUARDED, "git status --porcelain"), "");
            assert_eq!(project.host("git status --porcelain"), "?? src/.env");
        }
    });
}

/// Leaves the index as a clone does whose files were written in the same second.
const RACY: &str = "touch -r tracked/.env $(git rev-parse --git-path index)";

#[test]
fn a_denied_file_as_young_as_the_index_is_unchanged() {
    both_ways(|project| {
        repository(project);
        for version in [2, 4] {
            project.host(&format!("git update-index --index-version {version}; {RACY}"));
            for policy in [GUARDED, "{fs: {read: ./**, deny: ./tracked/*}, proc: {allow: true}}"] {
                let inside = project.start_inside(policy, STATUS).finish();
                assert_eq!((inside.stdout.as_str(), inside.stderr.as_str()), ("", ""));
            }
            let work = "echo 101 >>src/numbers; git add -A; git stash -q; git reset -q --hard; git fsck --no-dangling";
            let inside = project.start_inside(GUARDED, work).finish();
            assert_eq!(inside.stderr, "");
            inside.succeeded();
        }
    });
}

#[test]
fn an_edit_in_the_second_of_the_index_is_still_seen() {
    both_ways(|project| {
        for (hash, edited) in [("sha1", "note"), ("sha256", "note"), ("sha1", ".env")] {
            // Git can tell such an edit from no edit only by the content.
            project.host(&format!(
                "until [ $(stat -c %Z .env note .git/index | uniq -c | cut -c7) = 3 ]; do
                    rm -rf .git; git init -q --object-format={hash}
                    echo old | tee .env >note; git add -A; echo new >{edited}
                done 2>/dev/null"
            ));
            assert_eq!(project.inside(GUARDED, "git status --porcelain | sed -n 's/^.M //p'"), edited);
            project.host("rm -rf .git");
        }
    });
}

#[test]
fn branches_can_be_tracked_and_renamed_and_no_other_setting_changed() {
    both_ways(|project| {
        repository(project);
        project.host(
            "git init -q --bare remote.git; git remote add origin remote.git; echo remote.git >>.gitignore",
        );
        let work = "git push -qu origin main; git branch -m trunk; git switch -qc gone -t origin/main
            git switch -q trunk; git branch -qD gone; git pull -q; git rev-parse --abbrev-ref @{u}";
        let inside = project.start_inside(GUARDED, work).finish();
        assert_eq!((inside.stdout.as_str(), inside.stderr.as_str()), ("origin/main", ""));
        let settings = "git config --get-regexp ^branch; ls .git | grep ^config";
        let tracked = "branch.trunk.remote origin\nbranch.trunk.merge refs/heads/main\nconfig";
        assert_eq!(project.host(settings), tracked);
        for change in
            ["git config branch.trunk.remote ./src", "git remote add other src", "git config core.pager less"]
        {
            project.host("cp .git/config ../home");
            project.inside(CONFIG_NAMED, change);
            project.host("mv ../home/config .git");
            project.start_inside(GUARDED, change).finish().refused("names it exactly");
        }
        let kept_open =
            "cp .git/config .git/config.lock; exec 3>>.git/config.lock; mv .git/config.lock .git/config
            echo '[branch \"late\"] remote = src' >&3";
        project.inside(GUARDED, kept_open);
        assert_eq!(project.host(settings), tracked);
    });
}

#[test]
fn adding_committing_and_rebasing_work_and_leave_denied_files_alone() {
    both_ways(|project| {
        repository(project);
        project.host("echo SECRET >.env");
        project.inside(
            GUARDED,
            "git switch -qc topic && echo topic >src/topic && sed -i 1d src/numbers && git add -A && git commit -qm topic
            git switch -q main && echo 101 >>src/numbers && git add -A && git commit -qm main
            git switch -q topic && git rebase -q main
            echo 102 >>src/numbers && git stash -q && git gc -q && git stash pop -q && git commit -qam more",
        );
        assert_eq!(project.host("git fsck --no-dangling; git log --format=%s"), "more\ntopic\nmain\nstart");
        assert_eq!(project.host("git ls-files '*.env'; cat tracked/.env"), "tracked/.env\nSECRET");
        assert_eq!(project.host("cat src/numbers"), project.host("seq 2 102"));
        assert_eq!(project.host(STATUS), "?? .env");
    });
}

#[test]
fn a_linked_worktree_can_be_the_root() {
    both_ways(|project| {
        repository(project);
        project.host("mkdir ../home/main && mv * .git* ../home/main && git -C ../home/main worktree add -qb linked \"$PWD\"");
        project.host(RACY);
        assert_eq!(project.inside(GUARDED, STATUS), "");
        project.inside(GUARDED, "echo new >src/new && git add -A && git commit -qm linked");
        assert_eq!(project.host("git -C ../home/main log -1 --format=%s linked"), "linked");
        assert_eq!(project.inside(OPEN, "cat tracked/.env"), "SECRET");
        project.start_inside(GUARDED, "cat tracked/.env").finish().refused("it matches `.env`");
    });
}

#[test]
fn a_linked_worktree_can_be_added_and_removed_inside() {
    both_ways(|project| {
        repository(project);
        project.inside(
            GUARDED,
            "git worktree add -q trees/kept && git worktree add -q trees/gone && git worktree remove trees/gone
            cd trees/kept && echo new >new && git add -A && git commit -qm kept",
        );
        assert_eq!(project.host("git -C trees/kept log -1 --format=%s; ls .git/worktrees"), "kept\nkept");
        project.inside(
            GUARDED,
            "git worktree add -q trees/empty $(git commit-tree -m empty $(git mktree </dev/null))",
        );
        let late = "git worktree add -q --no-checkout trees/late; cd trees/late
            git sparse-checkout set --no-cone /src; git checkout -q; git status --porcelain; ls";
        assert_eq!(project.inside(CONFIG_NAMED, late), "src");
        let kept = "cd trees/kept; git status --porcelain; git show HEAD:tracked/.env; find . -name .env; git fsck --no-dangling";
        assert_eq!(project.host(kept), "SECRET");
        assert_eq!(
            project.inside(GUARDED, "git worktree add -q /tmp/own; git -C /tmp/own ls-files -t tracked"),
            "H tracked/.env"
        );
    });
}

#[test]
fn a_worktree_can_be_added_where_the_project_is_seen_at_another_path() {
    let project = Project::new(Driver::Moved);
    repository(&project);
    let work = "git worktree add -q tree; cd tree; echo new >new; git add -A; git commit -qm new; pwd; git status -s";
    assert_eq!(project.inside(GUARDED, work), "/workspace/tree");
    assert_eq!(project.host("git show tree:tracked/.env; ls -A tree/tracked"), "SECRET");
}

#[test]
fn its_config_stays_protected_after_the_host_has_replaced_it() {
    both_ways(|project| {
        repository(project);
        let script = "echo ready; read _; git config test.host; git config --add test.inside yes";
        let configure = |policy, value: &str| {
            let running = project.start_inside(policy, script).ready();
            project.host(&format!("git config test.host {value}"));
            running.finish()
        };
        assert_eq!(configure(CONFIG_NAMED, "first").succeeded(), "first");
        assert_eq!(configure(GUARDED, "second").refused("names it exactly").stdout, "second");
    });
}
