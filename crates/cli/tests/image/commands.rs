//! What the commands print.

use crate::project::Project;

const SPEC: &str =
    "inputs: {repoRef: {type: string, default: ./origin}, tone: {type: string, default: plain}}
    mounts: {inputs: true, uploads: true, repos: true, references: {kbSpaces: [docs]}, deliverables: true}
    env: [{name: TONE, value: '${input.tone}'}]";

#[test]
fn plan_and_apply_agree_on_the_key_and_a_second_apply_is_a_hit() {
    let project = Project::new(SPEC);
    let request = "job -i tone=strict --upload knowledge/docs/guide.md --json";
    let plan = project.json(&format!("bailiwick plan {request}"));
    for outcome in ["applied", "unchanged"] {
        let applied = project.json(&format!("bailiwick apply {request} --into image --session one"));
        assert_eq!((&applied["key"], applied["outcome"].as_str()), (&plan["key"], Some(outcome)));
    }
    assert_eq!(project.sh("cat image/uploads/guide.md image/repos/origin/a.txt"), "guide\none");
    assert_eq!(project.json("cat image/inputs/inputs.json")["tone"], "strict");
    assert_eq!(project.json("cat image/context.json")["sessionId"], "one");
    assert_eq!(project.json("bailiwick prune --days 0 --json")["entries"], 1);
}

#[test]
fn plan_into_is_a_readable_diff_and_writes_nothing() {
    let project = Project::new(SPEC);
    assert!(project.sh("bailiwick plan job --into image; test ! -e image").contains("  + repos/origin/  ("));
    project.sh("bailiwick apply job --into image; cd knowledge/docs; mv guide.md new.md");
    let diff = project.sh("bailiwick plan job -i tone=strict --into image | grep -v ^key");
    let expected = r#"Applying job@1.0.0 to image would change it
  ~ inputs/inputs.json
        {
          "repoRef": "./origin",
      -   "tone": "plain"
      +   "tone": "strict"
        }
  - references/kb/docs/guide.md
  + references/kb/docs/new.md
  ~ env (a setting)"#;
    assert_eq!(diff, expected);
}

#[test]
fn a_harvest_with_misses_fails_and_still_lists_what_it_copied() {
    let project =
        Project::new("mounts: {deliverables: true}\nagent: {slug: writer, deliverableSpecRef: report}");
    project.sh(r#"mkdir deliverable-specs
        echo '{"ref": "report", "outputContract": {"files": [{"canonicalPath": "a.md"}, {"canonicalPath": "b.md"}]}}' > deliverable-specs/report.json
        bailiwick apply job --into image; echo text > image/deliverables/a.md; mkfifo image/deliverables/pipe"#);
    let said =
        project.fails("bailiwick harvest image --out out --json > listing", 1, "deliverables/b.md: required");
    assert!(said.contains("left out deliverables/pipe"), "{said}");
    assert_eq!(project.json("cat listing")["files"][0]["path"], "deliverables/a.md");
    assert!(
        project
            .sh("touch image/deliverables/b.md; bailiwick harvest image --out out")
            .starts_with("harvested 2 files")
    );
}

#[test]
fn a_repository_at_home_is_found_and_a_long_harvest_is_abridged() {
    let project = Project::new("mounts: {deliverables: true, repos: {work: [{url: ~/origin}]}}");
    project.sh("mkdir home; mv origin home; bailiwick apply job --into image; cd image/deliverables; touch $(seq 45)");
    let listing = project.sh("bailiwick harvest image --out out");
    assert!(listing.ends_with("and 5 more, listed in harvest.json"), "{listing}");
}
