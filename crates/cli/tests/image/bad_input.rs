//! Bad input is named, and leaves the target as it was.

use crate::project::Project;

#[test]
fn bad_input_names_its_cause_and_leaves_the_target_alone() {
    let good = "inputs: {count: {type: number}}\nmounts: {deliverables: true, uploads: true}";
    let with = |more: &str| format!("{good}\n{more}");
    let repository =
        |url: &str| format!("mounts: {{deliverables: true, repos: {{work: [{{url: '{url}'}}]}}}}");
    let cycle = "sed 's/slug: job/slug: other/' manifests/job.yaml > manifests/other.yaml
        echo 'extends: job@1.0.0' >> manifests/other.yaml; echo 'extends: other@1.0.0' >> manifests/job.yaml";
    let cases = [
        (with("env: [{name: A"), "", "", "job.yaml:"),
        (with("seedFile: []"), "", "", "seedFiles"),
        (with(""), "", "-i count=many", "`count`"),
        (with("seedFiles: [{slot: deliverables, path: a, template: absent}]"), "", "", "absent"),
        (
            with("seedFiles: [{slot: deliverables, path: a, content: '{{nope}}', vars: {x: 1}}]"),
            "",
            "",
            "`nope`",
        ),
        (with(""), cycle, "", "job -> other -> job"),
        (with(""), "", "--upload absent.pdf", "absent.pdf"),
        (repository("./nowhere"), "", "", "nowhere"),
        (repository("acme/app"), "", "", "--repo-base"),
        (repository("./knowledge"), "", "", "is not the top of a git repository"),
    ];
    let project = Project::new(good);
    project.sh("mkdir -p targets/empty; bailiwick apply job --into targets/image; echo work > targets/image/deliverables/out");
    let stamps = "find targets -printf '%p %i %C@\n'";
    let before = project.sh(stamps);
    for (spec, preparation, arguments, cause) in cases {
        project.manifest(&spec);
        project.sh(preparation);
        for target in ["image", "empty", "new/image"] {
            project.fails(&format!("bailiwick apply job {arguments} --into targets/{target}"), 1, cause);
        }
        assert_eq!(project.sh(stamps), before, "{cause}");
    }
}
