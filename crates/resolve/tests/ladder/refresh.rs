use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bailiwick_resolve::{Kind, Memory, Pin, Resolver, Snapshot, Tier};

use crate::{Tree, manifest};

fn job(title: &str) -> String {
    manifest("job", "1.0.0", &format!("  title: {title}"))
}

fn title(snapshot: &Snapshot) -> String {
    snapshot.compose("job").unwrap().merged().manifest().metadata().title.clone().unwrap()
}

/// One that the kernel tells of changes, and one that has only stamps, as its custom source cannot be watched.
fn both(tree: &Tree) -> [Resolver; 2] {
    let tiers = tree.tiers().with(Tier::User, tree.path("config/me"));
    [&tiers, &tiers.clone().with_source(Tier::Shared, Memory::new("custom"))]
        .map(|tiers| Resolver::new(tiers).unwrap())
}

#[test]
fn a_running_host_sees_each_change_at_its_next_resolve() {
    let tree = Tree::new(&[
        ("@/modules/m/manifests/a.yaml", &job("biome")),
        ("v1/manifests/a.yaml", &job("v1")),
        ("v2/manifests/a.yaml", &job("v2")),
    ]);
    let resolvers = both(&tree);
    let expect = |expected: &str| {
        resolvers.iter().for_each(|resolver| assert_eq!(title(&resolver.snapshot().unwrap()), expected))
    };
    expect("biome");
    let first = resolvers[0].snapshot().unwrap();
    for (path, name) in [
        ("modules/new/manifests/a.yaml", "module"),
        ("library/manifests/deep/a.yaml", "org"),
        ("@/manifests/a.yaml", "desk"),
    ] {
        tree.write(path, &job(name));
        expect(name);
    }
    for same_size in ["aaaa", "bbbb", "cccc"] {
        tree.write("@/manifests/a.yaml", &job(same_size));
        expect(same_size);
    }
    for version in ["v1", "v2"] {
        tree.link("config/next", version);
        fs::rename(tree.path("config/next"), tree.path("config/me")).unwrap();
        expect(version);
    }
    fs::remove_file(tree.path("config/me")).unwrap();
    fs::remove_dir_all(tree.path("@/manifests")).unwrap();
    expect("org");
    assert_eq!(title(&first), "biome");
}

#[test]
fn a_new_ceiling_and_an_edit_behind_a_link_are_seen() {
    let tree = Tree::new(&[("@/agents/a/agent.md", "---\ntools: code\n---"), ("../kept/ceiling", "")]);
    let resolvers = both(&tree);
    let may_run = || {
        resolvers.each_ref().map(|it| {
            it.snapshot().unwrap().agent("a").unwrap().policy(None).unwrap().argv(&["ls"]).is_allowed()
        })
    };
    assert_eq!(may_run(), [true; 2]);
    tree.link("policy.yaml", "../kept/ceiling");
    assert_eq!(may_run(), [true; 2]);
    tree.write("../kept/ceiling", "proc: { allow: [] }");
    assert_eq!(may_run(), [false; 2]);
}

#[test]
fn a_snapshot_is_fixed_before_anything_is_asked_of_it() {
    let tree = Tree::new(&[("@/agents/a/agent.md", "Old."), ("@/templates/t.hbs", "old")]);
    let snapshot = Resolver::new(&tree.tiers()).unwrap().snapshot().unwrap();
    for path in ["@/agents/a/agent.md", "@/templates/t.hbs", "@/agents/a/skills/s.md", "AGENTS.md"] {
        tree.write(path, "New.");
    }
    let agent = snapshot.agent("a").unwrap();
    assert_eq!((agent.prompt().as_str(), agent.skills().len()), ("Old.", 0));
    assert_eq!(snapshot.find(Kind::Template, "t", &Pin::Any).unwrap().text().unwrap(), "old");
}

#[test]
fn a_file_that_has_not_changed_is_not_read_again() {
    let tree = Tree::new(&[("@/manifests/a.yaml", &job("a"))]);
    // A stamp proves nothing until the filesystem's clock has ticked.
    std::thread::sleep(std::time::Duration::from_millis(100));
    let resolver = Resolver::new(&tree.tiers()).unwrap();
    let resource =
        || Arc::clone(resolver.snapshot().unwrap().find(Kind::Manifest, "job", &Pin::Any).unwrap());
    let before = resource();
    tree.write("@/manifests/b.yaml", &manifest("other", "1.0.0", ""));
    assert!(Arc::ptr_eq(&before, &resource()) && resolver.compose("other").is_ok());
}

#[test]
fn a_writer_sees_its_own_change_while_others_resolve() {
    let tree = Tree::new(&[("@/manifests/a.yaml", &job("n"))]);
    let (resolver, is_done) = (Resolver::new(&tree.tiers()).unwrap(), AtomicBool::new(false));
    let seen: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                assert!(title(&resolver.snapshot().unwrap()).starts_with('n'));
            }
        });
        let change = |round| {
            tree.write("next", &job(&format!("n{round}")));
            fs::rename(tree.path("next"), tree.path("@/manifests/a.yaml")).unwrap();
            title(&resolver.snapshot().unwrap())
        };
        let seen = (0..100).map(change).collect();
        is_done.store(true, Ordering::Relaxed);
        seen
    });
    assert_eq!(seen, (0..100).map(|round| format!("n{round}")).collect::<Vec<_>>());
}
