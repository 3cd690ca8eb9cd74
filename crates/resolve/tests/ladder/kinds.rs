use bailiwick_resolve::{Kind, Pin, Snapshot, Tier};

use crate::{Tree, manifest};

fn names(snapshot: &Snapshot, kind: Kind) -> Vec<String> {
    let written = snapshot.resources_in(kind, ..Tier::System).unwrap();
    written.iter().map(|resource| resource.name().to_owned()).collect()
}

#[test]
fn the_nearest_tier_wins_for_every_kind() {
    let job = manifest("x", "1.0.0", "");
    let files = [
        (Kind::Manifest, "workspace-manifests/any-name.yml", job.as_str(), "x"),
        (Kind::Agent, "agents/x/agent.md", "", "x"),
        (Kind::Skill, "skills/x.md", "", "x"),
        (Kind::Tool, "tools/x/tool.md", "---\nbase: https://a.example\n---", "x"),
        (Kind::Flow, "flows/x.md", "1. [[x]]", "x"),
        (Kind::Eval, "evals/x.md", "---\nagent: x\n---\n## a\ntask: b\nexpect:\n- file: c", "x"),
        (Kind::Template, "templates/page.html.hbs", "", "page.html"),
        (Kind::DeliverableSpec, "deliverable-specs/x.json", r#"{"ref": "x", "outputContract": {}}"#, "x"),
        (Kind::Prompt, "prompts/x.vue", "", "x"),
        (Kind::Script, "scripts/x.ts", "", "x"),
        (Kind::Knowledge, "knowledge/a/é@1.md", "", "a/é@1.md"),
        (Kind::Memory, "memory/x.md", "", "x.md"),
    ];
    for (kind, path, text, name) in files {
        let tree = Tree::new(&[]);
        for (folder, tier) in [
            ("@/modules/m", Tier::Biome),
            ("modules/m", Tier::Org),
            ("library", Tier::Org),
            ("@", Tier::Project),
            ("me", Tier::User),
        ] {
            tree.write(&format!("{folder}/{path}"), text);
            let snapshot = Snapshot::open(&tree.tiers().with(Tier::User, tree.path("me"))).unwrap();
            let is_namespaced = folder.ends_with("/m") && matches!(kind, Kind::Prompt | Kind::Script);
            let name = if is_namespaced { format!("m:{name}") } else { name.to_owned() };
            let winner = snapshot.explain(kind, &bailiwick_resolve::Reference::named(name)).unwrap().winner;
            assert_eq!((winner.tier(), winner.path()), (tier, Some(tree.path(&format!("{folder}/{path}")))));
        }
    }
}

#[test]
fn what_lies_among_resources_is_not_one() {
    let files =
        ["a.ts", "a.test.ts", "a.d.ts", "README.md", ".b.md", "b.md~", "helpers/c.ts", "d.md", "d.js"]
            .map(|name| format!("@/tools/{name}"));
    let snapshot_of = Tree::new(&files.each_ref().map(|path| (path.as_str(), "")));
    let snapshot = snapshot_of.snapshot();
    let winners: Vec<_> = snapshot
        .winners(Kind::Tool)
        .unwrap()
        .iter()
        .map(|tool| tool.path().unwrap().file_name().unwrap().to_owned())
        .collect();
    assert_eq!(winners, ["a.ts", "d.md"]);
}

#[test]
fn a_skills_template_gives_way_to_its_tiers_own() {
    let tree = Tree::new(&[("@/skills/s/templates/t.hbs", "skill"), ("library/templates/t.hbs", "library")]);
    let text = || tree.snapshot().find(Kind::Template, "t", &Pin::Any).unwrap().text().unwrap().to_owned();
    assert_eq!(text(), "skill");
    tree.write("@/templates/t.hbs", "\u{feff}own");
    assert_eq!(text(), "own");
}

#[test]
fn a_linked_folder_is_followed_and_a_cycle_ends() {
    let tree = Tree::new(&[("elsewhere/s/SKILL.md", ""), ("elsewhere/kb/a.md", ""), ("secret", "")]);
    for (name, target) in [
        ("@/skills/s", "elsewhere/s"),
        ("@/knowledge/kb", "elsewhere/kb"),
        ("elsewhere/kb/loop", "elsewhere/kb"),
        ("@/memory/leak", "secret"),
    ] {
        tree.link(name, target);
    }
    let snapshot = tree.snapshot();
    assert_eq!(
        [Kind::Skill, Kind::Knowledge, Kind::Memory].map(|kind| names(&snapshot, kind)),
        [vec!["s"], vec!["kb/a.md"], vec![]]
    );
}

#[test]
fn a_broken_file_stops_only_those_who_ask_for_it() {
    let (good, other) = (manifest("job", "1.0.0", ""), manifest("other", "1.0.0", ""));
    let tree = Tree::new(&[("library/manifests/a.yaml", &good), ("library/manifests/b.yaml", &other)]);
    for (file, text) in [
        ("any.yaml", good.replace("kind:", "\tkind:")),
        ("any.yaml", good.replace("1.0.0", "one")),
        ("job.yaml", "{{{".into()),
    ] {
        tree.write(&format!("@/manifests/{file}"), &text);
        assert!(tree.snapshot().compose("job@1.0.0").unwrap_err().to_string().contains(file), "{text}");
        assert!(tree.snapshot().compose("other").is_ok());
        std::fs::remove_file(tree.path(&format!("@/manifests/{file}"))).unwrap();
    }
    std::fs::write(tree.path("@/manifests/any.yaml"), [good.as_bytes(), b"# caf\xe9"].concat()).unwrap();
    assert!(tree.snapshot().compose("job").unwrap_err().to_string().contains("UTF-8"));
}
