use test_support::Scratch;

use crate::open;

#[test]
fn an_agent_from_the_library_finds_its_files_where_it_starts() {
    let tree = Scratch::new(&[
        ("library/agents/a/agent.md", ""),
        ("library/agents/a/knowledge/k.md", ""),
        ("library/agents/a/memory/m.md", ""),
        ("workspaces/w/AGENTS.md", ""),
    ]);
    let view = open(&tree.path("workspaces/w")).agent_view("a").unwrap();
    let target = |name| view.links.iter().find(|link| link.0 == view.start.join(name)).map(|link| &link.1);
    let knowledge = tree.path("library/agents/a/knowledge");
    assert_eq!((target("knowledge"), target("memory")), (Some(&knowledge), None));
    assert!(view.policy.read(&knowledge.join("k.md")).is_allowed());
}
