//! The account after some use: past runs, or past deploys.

use std::fs;

use super::account;
use crate::site::Site;
use crate::size::{REVISIONS, RUNS};

/// One real run, copied under older ids and charged to this month as often; then one of the flow `weekly`.
pub(crate) fn runs(site: &Site) {
    account::generate(site);
    site.shell("echo opens-the-hook | bailiwick secret set WEBHOOK_TOKEN");
    let real = site.shell("bailiwick run clerk Count >/dev/null; ls runs");
    let real = real.trim();
    for file in fs::read_dir(site.path(format!("work/runs/{real}"))).unwrap().map(Result::unwrap) {
        let Ok(text) = fs::read_to_string(file.path()) else { continue };
        for n in site.each(RUNS) {
            let id = format!("20250101-000000-{n:08x}");
            site.write(format!("work/runs/{id}/{}", file.file_name().display()), text.replace(real, &id));
        }
    }
    for ledger in site.shell("ls runs/.spend/*.jsonl ../../runs/.spend/*.jsonl").lines() {
        let ledger = format!("work/{ledger}");
        site.write(&ledger, fs::read(site.path(&ledger)).unwrap().repeat(site.size.of(RUNS)));
    }
    site.write("weekly-run", site.shell("bailiwick run weekly Count 2>&1 | awk 'NR == 1 { print $2 }'"));
}

/// Two more accounts with the same library. `live` has had deploys and has a git remote, and `fresh` has not.
pub(crate) fn revisions(site: &Site) {
    account::sources(site);
    site.shell(
        "for account in live fresh; do
            mkdir ../../../$account; cp -r ../../library ../../AGENTS.md ../../policy.yaml ../../../$account
        done",
    );
    for _ in site.each(REVISIONS) {
        site.shell("echo Revised. >> AGENTS.md; bailiwick deploy --to ../../../live");
    }
    site.shell(
        "bailiwick deploy --to ../../../live --remote ../../../desk.git
        git init -qb main; git add -A; git commit -qm Start; git repack -qad
        git remote add live ../../../desk.git; git push -q live main",
    );
}
