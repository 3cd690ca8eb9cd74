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
        exec(options, "touch inputs/new").ends(1, refusal);
        exec(options, "touch AGENTS.md").ends(1, refusal);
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
    place.sh("bailiwick exec --image ../image --policy wide.yaml -- touch inputs/a").ends(1, "Read-only");
}

#[test]
fn a_rule_on_workspace_holds() {
    let place = image(Place::new(), &format!("{SLOTS}  policy: {{proc: {{allow: true}}}}"))
        .with("narrow.yaml", "fs: {deny: /workspace/inputs}");
    place.sh("bailiwick exec --image ../image -- cat inputs/inputs.json").ok();
    place
        .sh("bailiwick exec --image ../image --narrow narrow.yaml -- cat inputs/inputs.json")
        .ends(1, "No such file");
}

#[test]
fn an_agent_sees_its_own_part_of_the_workspace() {
    let place = Place::new()
        .with("AGENTS.md", "Be brief.")
        .with("agents/writer/agent.md", "---\nname: writer\ndescription: Writes\ntools: [code]\n---\nWrite.")
        .with("agents/other/agent.md", "---\nname: other\ndescription: Other\n---\nOther.")
        .with("knowledge/style.md", "style");
    place.sh("echo value | bailiwick secret set TOKEN; test -e secrets.json").ok();
    let exec = |script: &str| place.sh(&format!("bailiwick exec --agent writer -- sh -ec '{script}'"));
    assert_eq!(
        exec("basename $PWD; cat workspace/knowledge/style.md ../../knowledge/style.md").ok(),
        "writer\nstylestyle"
    );
    exec("echo a > outputs/a; echo b > workspace/state/b").ok();
    assert_eq!(
        place.sh("cat agents/writer/outputs/a state/b; test ! -e agents/writer/workspace").ok(),
        "a\nb\n"
    );
    for (refused, file) in [
        ("cat", "workspace/secrets.json"),
        ("cat", "../other/agent.md"),
        ("touch", "agent.md"),
        ("touch", "workspace/knowledge/new"),
    ] {
        exec(&format!("{refused} {file}")).ends(1, file);
    }
}
