//! Deploys by `git push`.

use bailiwick_deploy::Lease;

use crate::{DEPLOY, Project, account, assert_says};

/// The account, with `desk` a repository whose `origin` deploys it.
pub(crate) fn with_remote() -> Project {
    let project = account();
    project.sh(&format!(
        "{DEPLOY} --remote \"it's a remote.git\"
        cd desk; git init -q -b main; git remote add origin \"../it's a remote.git\""
    ));
    project
}

impl Project {
    /// Commits an AGENTS.md with this text, and gives all that git then prints for a push.
    pub(crate) fn push(&self, text: &str, arguments: &str) -> String {
        self.sh(&format!("{} 2>&1", commit_and_push(text, arguments)))
    }

    fn workspaces(&self) -> String {
        self.sh("ls acme/workspaces").replace('\n', " ")
    }
}

fn commit_and_push(text: &str, arguments: &str) -> String {
    format!(
        "cd desk; echo {text} > AGENTS.md; git add -A; git commit -q --allow-empty -m {text}; git push origin {arguments}"
    )
}

#[test]
fn a_push_to_main_deploys_the_commit_byte_for_byte() {
    let project = with_remote();
    project.sh("mkdir home; git config --global core.hooksPath /nowhere
        cd desk; printf '* eol=crlf\nknowledge/* export-ignore\n' > .gitattributes
        echo true > run; chmod +x run; ln -s knowledge/guide.md link");
    assert_says(&project.push("first", "main"), "remote: deployed desk as revision 1");
    project.sh("diff -r --no-dereference -x .git desk/ acme/workspaces/desk/current/; test -x acme/workspaces/desk/current/run");
    assert_says(&project.push("second", "main"), "1 changed");
    assert_says(&project.sh(&format!("{DEPLOY} --history")), " second");

    project.sh("cd desk; git tag v1; git push -q origin v1");
    assert_eq!(project.workspaces(), "desk");
}

#[test]
fn a_push_that_cannot_be_deployed_is_refused_with_the_reason() {
    let project = with_remote();
    project.push("good", "main");
    let accepted = project.sh("git -C desk rev-parse main");
    for (fault, reason) in [
        ("printf -- '---\\npolcy: {}\\n---' > agents/writer/agent.md", "--> agents/writer/agent.md:2:1"),
        ("ln -s ../acme/policy.yaml link", "leads out of the workspace"),
        ("mkdir sub; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub", "submodule"),
    ] {
        project.sh(&format!("cd desk; {fault}"));
        for branch in ["main", "main:other"] {
            assert_says(&project.fails(&commit_and_push("bad", branch), 1, reason), "is refused");
        }
        project.sh(&format!("cd desk; git reset -q --hard {accepted}"));
    }
    project.fails("git -C desk push origin :main", 1, "cannot be deleted");
    assert_eq!(project.sh("git -C desk ls-remote --heads origin | cut -f1"), accepted);
    assert_eq!((project.live("desk"), project.workspaces()), ("good".into(), "desk".into()));
}

#[test]
fn a_push_waits_for_a_run_unless_told_not_to() {
    let project = with_remote();
    project.push("first", "main");
    Lease::take(&project.deployed(), "weekly-1").unwrap().park(None).unwrap();
    assert_says(&project.push("second", "main"), "it waits for the run weekly-1");
    assert_eq!(project.live("desk"), "first");
    project.push("third", "main -o now");
    assert_eq!(project.live("desk"), "third");

    project.push("fourth", "main");
    let lease = Lease::resume(&project.deployed(), "weekly-1").unwrap();
    assert_eq!(lease.revision(), Some(1));
    lease.release().unwrap();
    assert_eq!(project.live("desk"), "fourth");
}

#[test]
fn a_branch_makes_a_preview_with_its_own_data_and_deleting_it_removes_that() {
    let project = with_remote();
    project.push("live", "main");
    project.write("acme/workspaces/desk/state/count", "7");
    assert_says(&project.push("trial", "main:refs/heads/Fix/Tone_2"), "deployed desk-preview-fix-tone-2");
    assert_eq!(
        (project.live("desk"), project.live("desk-preview-fix-tone-2")),
        ("live".into(), "trial".into())
    );
    project.sh("test ! -e acme/workspaces/desk-preview-fix-tone-2/state");

    assert_says(&project.sh("git -C desk push origin :Fix/Tone_2 2>&1"), "removed the preview");
    assert_eq!(
        project.sh("ls -A acme/workspaces; ls -A acme/.deploys; cat acme/workspaces/desk/state/count"),
        "desk\ndesk\n7"
    );
}

#[test]
fn branches_whose_names_collide_get_a_preview_each() {
    let project = with_remote();
    let long = "x".repeat(70);
    for [one, other] in [["a/b", "a-b"].map(String::from), [format!("{long}1"), format!("{long}2")]] {
        project.push("one", &format!("main:refs/heads/{one}"));
        let plain = project.workspaces();
        project.push("other", &format!("main:refs/heads/{other}"));
        let hashed = project.workspaces().split(' ').find(|name| *name != plain).unwrap().to_owned();
        assert!(plain.len() <= 63 && hashed.len() <= 63);
        assert_eq!((project.live(&plain), project.live(&hashed)), ("one".into(), "other".into()));

        // The second keeps its name, and so its data, when the first has gone.
        project.sh(&format!("git -C desk push -q origin :{one}"));
        project.push("again", &format!("main:refs/heads/{other}"));
        assert_eq!((project.workspaces(), project.live(&hashed)), (hashed.clone(), "again".into()));
        project.sh(&format!("git -C desk push -q origin :{other}"));
    }
}

#[test]
fn a_preview_never_takes_or_removes_a_real_workspace() {
    let project = with_remote();
    project
        .sh(&format!("{DEPLOY} --name desk-preview-deployed; cp -r desk acme/workspaces/desk-preview-plain"));
    let before = project.content("acme/workspaces");
    for branch in ["deployed", "plain"] {
        assert_says(
            &project.push("trial", &format!("main:{branch}")),
            &format!("deployed desk-preview-{branch}-"),
        );
        project.sh(&format!("git -C desk push -q origin :{branch}; {DEPLOY} --branch {branch} --remove"));
        assert_eq!(project.content("acme/workspaces"), before);
    }
    assert_eq!(project.live("desk-preview-deployed"), "one");

    project.push("trial", "main:x");
    project.fails(
        &format!("{DEPLOY} --name desk-preview-x"),
        1,
        "it is the preview of `desk` for the branch `x`",
    );
}

#[test]
fn nothing_of_an_earlier_push_stays_in_a_later_one() {
    let project = with_remote();
    for (change, branch) in [
        ("mkdir -p a/b; echo 1 > a/b/c; echo 1 > d", "main"),
        ("rm -r a d; echo 2 > a; ln -s knowledge d", "main:other"),
        ("rm a d; mkdir d; echo 3 > d/e; chmod +x knowledge/guide.md", "main"),
        // As a kill in the middle of writing leaves it.
        ("rm ../*.git/export/listing; touch ../stray; mv ../stray ../*.git/export/files; rm -r d", "main"),
    ] {
        project.sh(&format!("cd desk; {change}"));
        project.push("same", branch);
        let deployed = if branch == "main" { "desk" } else { "desk-preview-other" };
        project.sh(&format!("diff -r --no-dereference -x .git desk/ acme/workspaces/{deployed}/current/"));
    }
    project.sh("test -x acme/workspaces/desk/current/knowledge/guide.md");
}
