use bailiwick_host::workspace::User;
use bailiwick_resolve::{Kind, Tier};
use test_support::Scratch;

use crate::{example, open};

fn names(users: &[User]) -> Vec<String> {
    users.iter().map(|user| format!("{}/{}", user.workspace, user.name)).collect()
}

#[test]
fn an_explanation_has_each_values_file_and_line() {
    let explanation =
        open(&example("bakery/workspaces/newsletter")).explain("weekly-letter@^2", None, None).unwrap();
    assert_eq!(explanation.bases.iter().map(|base| base.tier).collect::<Vec<_>>(), [Tier::Org, Tier::System]);
    assert_eq!(explanation.value["spec"]["inputs"]["language"]["default"], "pt");
    for (key, own, replaced) in [
        ("spec.inputs.language", "weekly-letter.yaml:10", "writing.yaml:10"),
        ("budget", "newsletter/AGENTS.md:3", "bakery/AGENTS.md:4"),
    ] {
        let setting = explanation.origins.iter().find(|setting| setting.key == key).unwrap();
        assert!(
            setting.origin.to_string().ends_with(own)
                && setting.replaces[0].origin.to_string().ends_with(replaced),
            "{setting:?}"
        );
    }
}

#[test]
fn a_pin_says_what_it_passes_over_and_a_list_has_what_can_be_reached() {
    let skill = |version| format!("---\nversion: {version}\n---");
    let files = [
        ("workspaces/w/skills/s.md", skill(2)),
        ("library/skills/s.md", skill(1)),
        ("modules/m/skills/s.md", skill(1)),
    ];
    let tree = Scratch::new(&files.each_ref().map(|(path, text)| (*path, text.as_str())));
    let workspace = open(&tree.path("workspaces/w"));
    let explanation = workspace.explain("s@1", None, None).unwrap();
    let paths = [&explanation.passed_over[0], &explanation.winner, &explanation.shadows[0]]
        .map(|each| each.path.clone());
    assert_eq!(paths, files.map(|(path, _)| tree.path(path).into_string()));
    assert_eq!(
        workspace.list(Some(Kind::Skill), None).unwrap(),
        [explanation.passed_over[0].clone(), explanation.winner]
    );
}

#[test]
fn uses_spans_the_account_and_shows_overrides() {
    for start in ["bakery", "bakery/workspaces/purchasing/agents"] {
        let uses = open(&example(start)).uses(Kind::Tool, "sales").unwrap();
        assert_eq!(
            (uses.subject.tier, names(&uses.used_by)),
            (Tier::Org, vec!["newsletter/researcher".into()])
        );
        let [copy] = &uses.overrides[..] else { panic!("{uses:?}") };
        assert_eq!((copy.tier, names(&copy.used_by)), (Tier::Project, vec!["purchasing/buyer".into()]));
    }
    let used_by = |kind, name| names(&open(&example("bakery")).uses(kind, name).unwrap().used_by);
    assert_eq!(
        used_by(Kind::Knowledge, "prices.md"),
        ["newsletter/editor", "newsletter/researcher", "newsletter/writer", "purchasing/buyer"]
    );
    assert_eq!(used_by(Kind::Template, "letter"), ["newsletter/weekly-letter"]);
    assert_eq!(used_by(Kind::Agent, "researcher"), ["newsletter/writer", "newsletter/weekly"]);
}

#[test]
fn uses_sees_an_agents_own_copy_and_admits_what_it_cannot_read() {
    let tree = Scratch::new(&[
        ("library/knowledge/k.md", ""),
        ("workspaces/w/agents/a/agent.md", ""),
        ("workspaces/w/agents/a/knowledge/k.md", ""),
        ("workspaces/w/agents/b/agent.md", "---\ntools: [\n---"),
    ]);
    let uses = open(tree.root()).uses(Kind::Knowledge, "k.md").unwrap();
    assert_eq!(
        (uses.used_by.len(), uses.overrides[0].tier, names(&uses.unknown)),
        (0, Tier::Agent, vec!["w/b".into()])
    );
}

#[test]
fn text_is_shown_as_typed() {
    let manifest = "apiVersion: bailiwick/v1
kind: WorkspaceManifest
metadata: { slug: job, version: 1.0.0 }
spec:
  inputs: { text: { type: string, default: 1.10 }, number: { type: number, default: 1.10 } }
  env: [{ name: V, value: 1.10 }]";
    let tree = Scratch::new(&[("manifests/job.yaml", manifest)]);
    let spec = &open(tree.root()).explain("job", None, None).unwrap().value["spec"];
    let shown =
        [&spec["env"][0]["value"], &spec["inputs"]["text"]["default"], &spec["inputs"]["number"]["default"]];
    assert_eq!(shown.map(ToString::to_string), ["\"1.10\"", "\"1.10\"", "1.1"]);
    assert!(open(tree.root()).explain("job@2", None, None).unwrap_err().to_string().contains("`job@2`"));
}
