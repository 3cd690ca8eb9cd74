//! A git repository, to put in an image or to hold to a policy.

use serde_json::json;

use super::{account, joined, prose};
use crate::site::Site;
use crate::size::{EDITS, FILES, REQUESTS, RULES};

const MANIFEST: &str = "apiVersion: bailiwick/v1
kind: WorkspaceManifest
extends: job-0@1.0.0
metadata: { slug: review, version: 1.0.0 }
spec:
  mounts:
    repos: { work: [../../../shop] }
";

/// The account, with a manifest for the repository and two of its images. An agent has worked in `worked`.
pub(crate) fn with_manifest(site: &Site) {
    repository(site);
    account::sources(site);
    site.write("work/manifests/review.yaml", MANIFEST);
    site.shell("bailiwick apply review --into image; bailiwick apply review --into worked");
    for n in site.each(EDITS) {
        site.write(format!("work/worked/repos/shop/{}", source_file(n * 7)), prose(n, 25 + n * 7 % 100));
        site.write(format!("work/worked/deliverables/finding-{n}.md"), prose(n, 30));
    }
}

/// The repository as the root of a policy, with requests for it and calls of its hook.
pub(crate) fn with_policy(site: &Site) {
    repository(site);
    site.link("work", site.path("shop"));
    site.write("policy.yaml", policy(site.size.of(RULES).div_ceil(5)));

    let request = |n: usize| match n % 5 {
        0 => json!({ "read": source_file(n) }),
        1 => json!({ "write": format!("packages/part-{n}/certs/key.pem") }),
        2 => json!({ "connect": format!("api{n}.example.com:443") }),
        3 => json!({ "shell": format!("git add -A && git commit -m 'Fix {n}' | tee out/log-{n}") }),
        _ => json!({ "argv": [format!("make-{n}"), "--all"] }),
    };
    site.write("requests", joined(site.each(REQUESTS), |n| format!("{}\n", request(n))));

    let call = |tool, input| json!({ "tool_name": tool, "tool_input": input, "cwd": site.path("shop") });
    site.write("bash-call", call("Bash", json!({ "command": "git add . && git push -f" })).to_string());
    site.write("grep-call", call("Grep", json!({ "pattern": "oven" })).to_string());
}

fn repository(site: &Site) {
    site.write("shop/README.md", "The shop\n");
    for n in site.each(FILES) {
        site.write(format!("shop/{}", source_file(n)), prose(n, 20 + n % 100));
    }
    site.shell("cd shop; git init -qb main; git add -A; git commit -qm Start; git repack -qad");
}

fn source_file(n: usize) -> String {
    format!("packages/part-{}/src/module-{}/file-{n}.ts", n / 100, n / 10 % 10)
}

/// Five lists of this many rules each, beside the few that the timed commands meet.
fn policy(each: usize) -> String {
    let rules = |first: &[&str], pattern: &str| -> Vec<String> {
        let numbered = (0..each).map(|n| pattern.replace('#', &n.to_string()));
        first.iter().map(ToString::to_string).chain(numbered).collect()
    };
    let policy = json!({
        "fs": {
            "read": "./**",
            "write": rules(&["./out/**"], "./packages/part-#/**"),
            "deny": rules(&[".env*"], "./packages/part-#/**/*.pem"),
        },
        "network": { "allow": rules(&[], "api#.example.com") },
        "proc": {
            "allow": rules(&["git *", "cat *", "tee *"], "make-# *"),
            "deny": rules(&["git push --force*"], "make-# publish"),
        },
    });
    format!("{policy:#}")
}
