//! The private home, what it has of the real one, and a home that is kept.

use bailiwick_policy::Answer;
use bailiwick_sandbox::{GapKind, Mechanism, Watch};
use serde_json::json;
use test_support::GIT_IDENTITY;

use crate::project::{
    MISSING, PINNED, Project, Runs, after_the_start, answering, shell, with_and_without_namespaces,
};

fn project() -> Project {
    Project::new().with("../home/.token", "t")
}

#[test]
fn tmp_and_home_are_private() {
    let project = project();
    let sandbox = project.sandbox(json!({}));
    let work =
        "echo a > /tmp/own; echo b > ~/own; echo c > /dev/shm/own; cat /tmp/own ~/own; mktemp >/dev/null";
    assert_eq!(sandbox.sh(work).ok(), "a\nb\n");
    assert_eq!(sandbox.sh("find /tmp ~ /dev/shm -type f").ok(), "");
    let granted = project.sandbox(json!({"fs": {"read": "~/.token"}}));
    granted.sh("cat ~/.token").ok();
    sandbox.clone().watch(Watch::Everything).sh("cat ~/.token").refused(".token` in fs.read");
    sandbox.hides(&granted, "cat ../home/.token");
}

#[test]
fn grants_in_the_home_are_found_from_home() {
    let project = project().with("../home/.config/tool/rc", "rc").with("../home/.cache/x", "");
    let granted = project.sandbox(json!({"fs": {"read": "~"}}));
    let sandbox = project.sandbox(json!({"fs": {"read": "~/.config/tool", "write": "~/.cache/**"}}));
    for sandbox in with_and_without_namespaces(sandbox) {
        assert_eq!(
            sandbox.sh("cat ~/.config/tool/rc; echo y > ~/.cache/x; touch ~/.config/other").ok(),
            "rc"
        );
        assert_eq!(project.read("../home/.cache/x"), "y\n");
        assert!(!project.has("../home/.config/other"));
        granted.sh("cat ~/.token").ok();
        sandbox.clone().watch(Watch::Everything).sh("cat ~/.token").refused(".token` in fs.read");
    }
}

#[test]
fn a_kept_home_lasts() {
    let project = project();
    let sandbox = project.sandbox(json!({})).home(&project.outside);
    sandbox.sh("echo kept > ~/note").ok();
    assert_eq!(sandbox.clone().without(Mechanism::Namespaces).sh("cat ~/note").ok(), "kept\n");
    for around_the_rules in [sandbox.clone().home(".."), sandbox.conceal("../outside/later", "keys").unwrap()]
    {
        let error = around_the_rules.gaps().unwrap_err();
        assert!(error.to_string().starts_with("cannot keep the home in"), "{error}");
    }
}

#[test]
fn a_kept_home_leads_to_no_real_file_from_outside() {
    let project = project().with("../home/.netrc", "real");
    let sandbox = project.sandbox(json!({"fs": {"read": "~/.token", "deny": "~/.netrc"}}));
    assert_eq!(sandbox.home(&project.outside).sh("cat ~/.token").ok(), "t");
    project.host("cd ../outside; echo own > .netrc; ! echo own > .token");
    assert_eq!(project.host("cat ~/.token ~/.netrc"), "treal");
}

#[test]
fn a_kept_home_follows_the_grants_of_each_start() {
    let project = project()
        .with("../home/.gitconfig", "[user]\nname = A\n[alias]\nst = status\n")
        .with("../home/.cache/tool/x", "x");
    let under = |read| project.sandbox(json!({"fs": {"read": read}})).home(&project.outside);
    let settings = "git config user.name; git config --default none alias.st";
    assert_eq!(under(json!([])).sh(settings).ok(), "A\nnone\n");
    for sandbox in with_and_without_namespaces(under(json!(["~/.gitconfig", "~/.cache/tool"]))) {
        assert_eq!(sandbox.sh(&format!("{settings}; cat ~/.cache/tool/x")).ok(), "A\nstatus\nx");
    }
    assert_eq!(under(json!("~/.cache")).sh("cat ~/.cache/tool/x").ok(), "x");
    assert_eq!(under(json!([])).sh(&format!("{settings}; mkdir -p ~/.cache/own")).ok(), "A\nnone\n");

    let error = under(json!("~/.cache")).spawn(shell("true")).unwrap_err().to_string();
    assert!(error.contains("its own `.cache` would hide the granted `~/.cache`"), "{error}");
    assert_eq!(under(json!("~")).sh("ls ~/.cache; cat ~/.token").ok(), "own\nt");
}

#[test]
fn the_list_in_a_kept_home_removes_no_link_outside_it() {
    let project = project();
    project.host("ln -s /.granted/x ../home/link; ln -s ../home ../outside/way");
    project.write(
        "../outside/.granted-links",
        format!("../home/link\nway/link\n{}/link\n", project.home.display()),
    );
    project.sandbox(json!({})).home(&project.outside).sh("true").ok();
    project.host("test -L ../home/link");
}

#[test]
fn the_rules_on_its_path_hold_in_a_kept_home() {
    let project = project();
    for (home, rule, file) in [("../home/kept", "~/kept/*/key", "cloud/key"), ("kept", ".env", ".env")] {
        project.write(format!("{home}/{file}"), "KEY");
        let under = |deny| {
            project.sandbox(json!({"fs": {"write": "./**", "deny": deny}})).home(project.root.join(home))
        };
        let (read, sandbox) = (format!("echo own > ~/own; cat ~/{file}"), under(json!(rule)));
        assert_eq!(under(json!([])).sh(&read).ok(), "KEY");
        if sandbox.has_views_or(GapKind::PathRules) {
            assert_eq!(sandbox.sh(&read).refused(rule).ruling.rule.as_deref(), Some(rule));
        }
        assert_eq!(sandbox.without(Mechanism::Fuse).stopping_gaps(), [GapKind::PathRules]);
    }
    let under = |deny| project.sandbox(json!({"fs": {"deny": deny}})).home(project.home.join("kept"));
    under(".env").without(Mechanism::Fuse).sh("echo > ~/.env").ok();
    for (rule, why) in [("~/kept", "in fs.deny"), ("/private-home/own", "its path on the host")] {
        assert!(under(rule).gaps().unwrap_err().to_string().contains(why));
    }
}

#[test]
fn no_one_is_asked_about_settings_that_no_rule_names() {
    let project = project().with("../home/.gitconfig", "[user]\nname = A\n").with("../home/notes", "n");
    let (approvals, questions) = answering(Answer::Once);
    let paths = json!({"write": "./**", "escalate": "~/.token", "otherwise": "escalate"});
    let sandbox = project.sandbox(json!({"fs": paths}));
    if sandbox.has_views_or(GapKind::PathRules) {
        assert_eq!(sandbox.sh("git init -q; git config user.name").ok(), "A\n");
        assert_eq!(sandbox.approvals(approvals).sh("cat ~/notes ~/.token").ok(), "nt");
        assert_eq!(questions.lock().unwrap().len(), 2);
    }
}

#[test]
fn git_knows_who_the_user_is_and_what_they_ignore_and_nothing_else() {
    let global = "\u{feff}[User]\r\n\tName = \"A B\" # own\r\n\temail = home@example.invalid\r\n\
        [http] extraHeader = TOKEN\\\nname = TOKEN\n[alias]\nname = TOKEN\n[include]\npath = .git-local\n\
        [includeIf \"gitdir:~/work/\"]\npath = ~/.git-work\n[includeIf \"gitdir:/elsewhere/\"] path = .git-other\n";
    let project = project()
        .with("../home/.gitconfig", global)
        .with("../home/.git-local", "[core]\nexcludesFile = ~/.ignored\n[github]\ntoken = TOKEN\n")
        .with("../home/.git-work", "[user]\nemail = work@example.invalid\n")
        .with("../home/.git-other", "[user]\nemail = other@example.invalid\n")
        .with("../home/work/notes", "")
        .with("../home/.ignored", "*.swp\n");
    let work = "git init -q app; cd app; touch file file.swp; git add -A; git commit -qm one
        git log --format='%an %ae' --name-only; rm -rf ../app";
    let work = format!("unset {}; {work}", GIT_IDENTITY.map(|(name, _)| name).join(" "));
    for (folder, email) in [("../outside", "home"), ("../home/work", "work")] {
        let work = format!("cd {folder}; {work}");

        let expected = format!("A B {email}@example.invalid\n\nfile\n");
        assert_eq!(project.host(&work), expected);
        let rules = |deny| json!({"fs": {"write": [&project.outside, "~/work"], "deny": deny}});
        for sandbox in with_and_without_namespaces(project.sandbox(rules(json!([])))) {
            assert_eq!(sandbox.sh(&format!("{work}; ! grep -rs TOKEN ~")).ok(), expected);
        }
        let denied = project.sandbox(rules(json!("~/.gitconfig")));
        assert_eq!(denied.sh("git config --default none user.name").ok(), "none\n");
    }
}

#[test]
fn a_kept_home_follows_the_users_name() {
    let project = project();
    let name_under = |paths| {
        project
            .sandbox(json!({"fs": paths}))
            .home(&project.outside)
            .sh("git config --default none user.name")
            .ok()
    };
    for name in ["First", "Second"] {
        project.host(&format!("git config --global user.name {name}"));
        assert_eq!(name_under(json!({})).trim(), name);
    }
    assert_eq!(name_under(json!({"deny": "~/.gitconfig"})), "none\n");
}

#[test]
fn settings_that_include_themselves_end() {
    let project = project().with("../home/.gitconfig", "[user]\nname = A\n[include]\npath = ~/.gitconfig\n");
    project.sandbox(json!({})).sh("grep -q 'name = A' ~/.gitconfig.*").ok();
}

#[test]
fn a_concealed_folder_takes_no_view_and_hides_what_is_put_there_later() {
    let project = project().with("../home/data/keys/old", "");
    let create = || drop(project.host("printf key > ../home/data/keys/new"));
    let read = "cat ../home/.token; ls ../home; cat ../home/data/keys/new";
    let concealed = |access: &str| {
        let open = project.sandbox(json!({"fs": {access: "~"}})).without(Mechanism::Fuse);
        assert_eq!(after_the_start(&open, create, read).ok(), "tdata\nkey");
        project.host("rm ../home/data/keys/new");
        open.conceal(project.home.join("data/keys"), "keys").unwrap()
    };
    for (sandbox, message) in [
        (concealed("read"), MISSING),
        (concealed("write"), MISSING),
        (concealed("read").without(Mechanism::Namespaces), "Permission denied"),
    ] {
        assert_eq!(after_the_start(&sandbox, create, read).fails_with(message).stdout, "tdata\n");
    }
    let writable = concealed("write");
    after_the_start(&writable.clone().watch(Watch::Everything), create, read).refused("fs.deny of keys");
    project.host("rm ../home/data/keys/new");
    writable.sh("touch ~/data/keys/new").refused("fs.deny of keys");
    writable.sh("mv ~/data ~/aside").fails_with("busy").refused(PINNED);
    assert_eq!(writable.without(Mechanism::Namespaces).stopping_gaps(), [GapKind::PathRules]);
}
