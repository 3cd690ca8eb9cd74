use bailiwick_policy::{Anchors, Policy};
use bailiwick_resolve::{Bound, Content, Error, Inputs, Tier};
use serde_json::json;

use crate::{Tree, manifest};

fn bind(tree: &Tree, reference: &str, inputs: serde_json::Value) -> Result<Bound, Error> {
    tree.snapshot().compose(reference)?.bind(&serde_json::from_value::<Inputs>(inputs).unwrap())
}

fn job(rest: &str) -> String {
    manifest("job", "1.0.0", &format!("extends: xema://manifest/primary-agent-base@1.0.0\nspec:\n  {rest}"))
}

#[test]
fn the_system_tier_has_its_four_bases() {
    let tree = Tree::new(&[]);
    let mounts = |slug| json!(bind(&tree, slug, json!({})).unwrap().mounts);
    let (ro, rw) = ("read-only", "read-write");
    assert_eq!(
        mounts("primary-agent-base@1.0.0"),
        json!({ "inputs": ro, "references": ro, "uploads": ro, "deliverables": rw })
    );
    assert_eq!(mounts("agent-session-base"), mounts("primary-agent-base"));
    assert_eq!(mounts("subagent-base"), json!({ "inputs": ro, "references": ro, "deliverables": rw }));
    assert_eq!(
        mounts("reviewer-base"),
        json!({ "inputs": ro, "references": ro, "repos": ro, "deliverable-specs": ro, "deliverables": ro })
    );
}

#[test]
fn a_manifest_may_extend_the_one_that_it_shadows() {
    let own = |version, base| manifest("job", version, &format!("extends: {base}"));
    let tree =
        Tree::new(&[("library/manifests/a.yaml", &job("")), ("@/manifests/a.yaml", &own("1.0.0", "job"))]);
    tree.write("@/manifests/b.yaml", &own("2.0.0", "job@1.0.0"));
    let tiers: Vec<_> = bind(&tree, "job", json!({})).unwrap().lineage.iter().map(|each| each.tier).collect();
    assert_eq!(tiers, [Tier::Project, Tier::Project, Tier::Org, Tier::System]);
}

#[test]
fn a_cycle_and_a_missing_name_are_told_with_their_place() {
    let tree = Tree::new(&[
        ("@/manifests/a.yaml", &manifest("a", "1.0.0", "extends: b")),
        ("@/manifests/b.yaml", &manifest("b", "1.0.0", "extends: a")),
        ("@/manifests/c.yaml", &manifest("c", "1.0.0", "extends: reviewer-base@2.0.0")),
        (
            "@/manifests/job.yaml",
            &job(
                "seedFiles: [{ slot: deliverables, path: a, template: reprot }]\n  skills: [{ slug: none }]",
            ),
        ),
        ("@/templates/report.hbs", ""),
    ]);
    let cases = [
        ("a", "b.yaml:6:10: `extends` forms a cycle: a -> b -> a"),
        ("c", "pin one of 1.0.0 (system)"),
        ("job", "did you mean `report`?"),
        ("job", "job.yaml:9:14: there is no skill `none`"),
        ("jbo", "did you mean `job`?"),
    ];
    for (reference, expected) in cases {
        let message = bind(&tree, reference, json!({})).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn knowledge_is_a_union_and_a_skill_comes_whole_from_one_tier() {
    let skill = |version| format!("---\nmetadata: {{ version: {version} }}\n---");
    let tree = Tree::new(&[
        (
            "@/manifests/a.yaml",
            &job("mounts: { references: { kbSpaces: [kb] } }\n  skills: [{ slug: s, version: ^1 }]"),
        ),
        ("@/knowledge/kb/a.md", ""),
        ("library/knowledge/kb/b.md", ""),
        ("@/skills/s.md", &skill("2.0.0")),
        ("library/skills/s/SKILL.md", &skill("1.4.0")),
    ]);
    let bound = bind(&tree, "job", json!({})).unwrap();
    let contents: Vec<_> = bound
        .knowledge
        .iter()
        .chain(&bound.skills)
        .flat_map(|bundle| &bundle.parts)
        .map(|part| part.content.clone())
        .collect();
    assert_eq!(
        contents,
        ["@/knowledge/kb", "library/knowledge/kb", "library/skills/s"]
            .map(|path| Content::Folder(tree.path(path)))
    );
}

#[test]
fn inline_content_renders_with_inputs_as_text() {
    let cases = [
        (r#"content: "{{kept}} ${input.x}""#, "{{kept}} {{secret}}&lt;"),
        (r#"content: "${input.x}""#, "{{secret}}<"),
        (
            r#"content: "{{a}} {${input.x}} \\${input.x}", vars: { a: 1, secret: s }"#,
            r"1 {{{secret}}&lt;} \{{secret}}&lt;",
        ),
    ];
    for (seed, expected) in cases {
        let spec = job(&format!(
            "inputs: {{ x: {{ type: string }} }}\n  seedFiles: [{{ slot: deliverables, path: a.html, {seed} }}]"
        ));
        let seed = bind(&Tree::new(&[("@/manifests/a.yaml", &spec)]), "job", json!({ "x": "{{secret}}<" }))
            .unwrap()
            .seeds
            .remove(0);
        assert_eq!(
            handlebars::Handlebars::new().render_template(&seed.template, &seed.vars).unwrap(),
            expected
        );
    }
}

#[test]
fn every_tiers_ceiling_applies_whichever_manifest_won() {
    let tree = Tree::new(&[
        ("@/manifests/a.yaml", &job("")),
        ("policy.yaml", ""),
        ("@/policy.yml", ""),
        ("@/modules/m/policy.yaml", ""),
    ]);
    let names: Vec<_> =
        bind(&tree, "job", json!({})).unwrap().narrowings.into_iter().map(|layer| layer.name).collect();
    assert_eq!(
        names,
        ["@/modules/m/policy.yaml", "policy.yaml", "@/policy.yml"].map(|path| tree.path(path).into_string())
    );

    tree.write("policy.yaml", "fs: { dney: [a] }");
    assert!(bind(&tree, "job", json!({})).is_err());
    tree.write("policy.yaml", "");
    tree.link("library/policy.yaml", "gone");
    assert!(bind(&tree, "job", json!({})).is_err());
}

#[test]
fn an_agent_composes_with_its_manifest_and_keeps_its_restrictions() {
    let tree =
        Tree::new(&[("@/agents/a/agent.md", "---\npermissionMode: plan\n---\nPlan."), ("@/skills/s.md", "")]);
    let bound = bind(&tree, "a", json!({})).unwrap();
    assert_eq!(
        (bound.slug.as_str(), bound.prompt.as_deref(), bound.skills.len()),
        ("primary-agent-base", Some("Plan."), 1)
    );
    assert_eq!(json!(bound.narrowings[0].document.fs), json!({ "write": [] }));
    tree.write("@/agents/a/agent.md", "---\nmanifest: reviewer-base@^1\n---");
    assert_eq!(bind(&tree, "a", json!({})).unwrap().slug, "reviewer-base");
}

#[test]
fn permissions_take_an_agents_mcp_servers_and_colleagues_away() {
    let callable = |denied: &str| {
        let spec = format!("spec: {{ permissions: {{ tools: {{ deny: [{denied}] }} }} }}");
        let tree = Tree::new(&[
            ("@/manifests/job.yaml", &manifest("job", "1.0.0", &spec)),
            ("@/agents/a/agent.md", "---\nmanifest: job\ntools: [crm, rates]\nagents: b\n---"),
            ("@/tools/crm.md", "---\ncommand: crm-server\n---"),
            ("@/tools/rates.md", "---\nbase: https://rates.example\n---"),
        ]);
        let bound = bind(&tree, "a", json!({})).unwrap();
        let policy = Policy::new(bound.policy.unwrap(), &Anchors::new("/workspace")).unwrap();
        let policy = bound.narrowings.into_iter().fold(policy, |policy, layer| policy.narrow(layer).unwrap());
        ["crm.find", "rates", "agents.b"].map(|tool| policy.tool(tool).is_allowed())
    };
    assert_eq!(callable(""), [true, true, true]);
    assert_eq!(callable("mcp"), [false, true, true]);
    assert_eq!(callable("delegate"), [true, true, false]);
}
