//! `exec --image` and `exec --agent`.

use crate::fixture::Place;

/// A workspace with the manifest `job`, applied to `../image`.
pub(crate) fn image(place: Place, spec: &str) -> Place {
    let manifest = format!(
        "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata: {{slug: job, version: 1.0.0}}\nspec:\n  agent: {{slug: worker}}\n{spec}"
    );
    let place = place.with("manifests/job.yaml", &manifest);
    place.sh("bailiwick --tier project=. apply job --into ../image").ok();
    place
}

/// Grants all of a copy of the image, as a plain folder.
const AS_A_FOLDER: &str = "rm -rf ../copy; cp -r ../image ../copy; chmod -R u+w ../copy
    echo '{fs: {write: ./**}, proc: {allow: true}}' > ../all.yaml; bailiwick exec --policy ../all.yaml --root ../copy";

const SLOTS: &str = "  mounts: {inputs: true, deliverables: true}\n";

#[test]
fn an_image_is_seen_at_workspace_with_its_environment_and_modes() {
    let spec = format!(
        "{SLOTS}  env: [{{name: TONE, value: plain}}]\n  credentials: [{{name: TOKEN, required: true}}]\n  policy: {{proc: {{allow: true}}}}"
    );
    let place = image(Place::new(), &spec);
    let exec = |options: &str, script: &str| {
        place.sh(&format!("TOKEN=t OTHER=o bailiwick exec --image ../image {options} -- sh -ec '{script}'"))
    };
    assert_eq!(exec("", "pwd; ls -A").ok(), "/workspace\nAGENTS.md\ncontext.json\ndeliverables\ninputs\n");
    for (options, refusal) in [("", "Read-only file system"), ("--without namespaces", "Permission denied")] {
        exec(options, "echo $TONE $TOKEN $OTHER > deliverables/out").ok();
        assert_eq!(place.sh("cat ../image/deliverables/out; rm ../image/deliverables/out").ok(), "plain t\n");
        for (write, reason) in
            [("touch inputs/new", "`./inputs` in fs.deny.write"), ("touch AGENTS.md", "`./AGENTS.md` in fs.")]
        {
            place.sh(&format!("{AS_A_FOLDER} {options} -- {write}")).ok();
            exec(options, write).ends(1, refusal).ends(1, reason);
        }
    }
    place.sh("bailiwick exec --image ../image -- true").ends(125, "TOKEN");
}

#[test]
fn a_supplied_policy_cannot_make_a_slot_writable() {
    let place = image(Place::new(), SLOTS).with(
        "wide.yaml",
        "{fs: {write: [/workspace/inputs, /workspace/deliverables]}, proc: {allow: touch *}}",
    );
    place.sh("bailiwick exec --image ../image -- touch deliverables/a").ends(126, "give one with --policy");
    place.sh("bailiwick exec --image ../image --policy wide.yaml -- touch deliverables/a").ok();
    place.sh(&format!("{AS_A_FOLDER} -- touch inputs/a")).ok();
    place
        .sh("bailiwick exec --image ../image --policy wide.yaml -- touch inputs/a")
        .ends(1, "`./inputs` in fs.deny.write");
}

#[test]
fn a_rule_on_workspace_holds() {
    let place = image(Place::new(), &format!("{SLOTS}  policy: {{proc: {{allow: true}}}}"))
        .with("narrow.yaml", "fs: {deny: /workspace/inputs}");
    place.sh("bailiwick exec --image ../image -- cat inputs/inputs.json").ok();
    place
        .sh("bailiwick exec --image ../image --narrow narrow.yaml --watch everything -- cat inputs/inputs.json").ends(1, "`./inputs` in fs.deny");
}

#[test]
fn an_agent_sees_its_own_part_of_the_workspace() {
    let place = Place::new()
        .with("AGENTS.md", "Be brief.")
        .with("agents/writer/agent.md", "---\nname: writer\ndescription: Writes\ntools: [code]\n---\nWrite.")
        .with("agents/other/agent.md", "---\nname: other\ndescription: Other\n---\nOther.")
        .with("knowledge/style.md", "style");
    place.sh("echo value | bailiwick secret set TOKEN; test -e secrets.json").ok();
    let exec = |script: &str| {
        place.sh(&format!("bailiwick exec --agent writer --watch everything -- sh -ec '{script}'"))
    };
    assert_eq!(
        exec("basename $PWD; cat workspace/knowledge/style.md ../../knowledge/style.md").ok(),
        "writer\nstylestyle"
    );
    exec("echo a > outputs/a; echo b > workspace/state/b").ok();
    assert_eq!(
        place.sh("cat agents/writer/outputs/a state/b; test ! -e agents/writer/workspace").ok(),
        "a\nb\n"
    );
    place.sh("echo '{fs: {write: ./**}, proc: {allow: true}}' > ../all.yaml").ok();
    for (script, reason) in [
        ("cat secrets.json", "fs.read"),
        ("cat agents/other/agent.md", "fs.read"),
        ("touch agents/writer/agent.md", "fs.write"),
        ("touch knowledge/new", "fs.write"),
    ] {
        place.sh(&format!("bailiwick exec --policy ../all.yaml -- {script}")).ok();
        exec(&format!("cd workspace; {script}")).ends(1, reason);
    }
}

#[test]
fn a_workspace_that_is_made_while_an_agent_runs_is_closed_to_its_wide_grant() {
    let agent =
        "---\nname: wide\ndescription: Wide\npolicy: {fs: {read: ../..}, proc: {allow: true}}\n---\nRead.";
    let place = Place::new().with("workspaces/own/agents/wide/agent.md", agent);
    let wait = "echo up; until [ -e ../../../../made ]; do sleep 0.01; done";
    let run = place.sh(&format!(
    "bailiwick -C workspaces/own exec --agent wide -- sh -ec '{wait}; cd ../../../..; cat later/file workspaces/later/file' | {{
    read up || :; mkdir later workspaces/later; echo text | tee later/file > workspaces/later/file; touch made; cat; }}"
));
    if place.has("fuse") {
        assert_eq!(run.ends(0, "workspaces/*` in fs.deny").stdout, "text\n");
    } else {
        run.ends(0, "--accept-gap path-rules");
    }
}
