use bailiwick_resolve::{Snapshot, Tier, Tiers};

use crate::Tree;

#[test]
fn the_same_tiers_are_found_from_any_subfolder() {
    let inner = ["@/agents/a/knowledge", "@/skills/s/agents", "@/modules/m/manifests", "@/src/workspaces/x"];
    let tree = Tree::new(&[("@/skills/s/SKILL.md", ""), (".agents/tools/t.ts", "")]);
    for folder in inner {
        tree.write(&format!("{folder}/file"), "");
        let tiers = Tiers::discover(&tree.path(folder));
        let found =
            [Tier::Project, Tier::Org, Tier::Shared].map(|tier| tiers.folder(tier).unwrap().to_owned());
        assert_eq!(found, ["@", "", ".agents"].map(|path| tree.path(path)), "{folder}");
    }
}

#[test]
fn the_library_is_no_workspace() {
    let tree = Tree::new(&[("library/agents/a/agent.md", "")]);
    let tiers = Tiers::discover(&tree.path("library/agents/a"));
    assert_eq!((tiers.folder(Tier::Project), tiers.folder(Tier::Org)), (None, Some(&*tree.top)));
}

#[test]
fn a_linked_workspace_keeps_its_account_either_way() {
    let tree = Tree::new(&[("../elsewhere/agents/a/agent.md", "")]);
    tree.link("workspaces/linked", "../elsewhere");
    tree.link("../shortcut", "@");
    for start in [tree.path("workspaces/linked"), tree.top.with_file_name("shortcut")] {
        assert_eq!(Tiers::discover(&start).folder(Tier::Org), Some(&*tree.top));
    }
}

#[test]
fn making_a_nearer_workspace_sheds_no_ceiling() {
    let agent = "---\nnetwork: open\npolicy: { fs: { read: [/] }, proc: { allow: true } }\n---";
    for inner in ["@/nested", "@/storage/workspaces/nested"] {
        let tree = Tree::new(&[(&format!("{inner}/agents/a/agent.md"), agent)]);
        let verdicts = || {
            let policy = Snapshot::open(&Tiers::discover(&tree.path(inner)))
                .unwrap()
                .agent("a")
                .unwrap()
                .policy(None)
                .unwrap();
            [
                policy.argv(&["curl"]).is_allowed(),
                policy.read(&tree.path("@/private/x")).is_allowed(),
                policy.connect("a.example:443").is_allowed(),
            ]
        };
        assert_eq!(verdicts(), [true; 3]);
        tree.write("policy.yaml", "proc: { deny: [curl] }");
        tree.write("@/policy.yaml", "fs: { deny: [./private] }");
        tree.write("@/AGENTS.md", "---\nnetwork: none\n---");
        assert_eq!(verdicts(), [false; 3]);
    }
}
