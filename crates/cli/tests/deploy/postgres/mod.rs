//! PostgreSQL as the store.

mod worker;

use std::net::TcpListener;

use test_support::postgres::{PASSWORD, Server};

use self::worker::Worker;
use crate::{Project, account, assert_says};

fn publish(project: &Project, server: &Server, price: &str) -> String {
    project.write("acme/library/knowledge/price.md", price);
    project.sh(&format!("bailiwick deploy acme --to '{}'", server.url()))
}

#[test]
fn an_override_wins_in_running_workers_and_outlasts_a_crash_of_the_server() {
    let (project, mut server) = (account(), Server::new());
    project.sh(&format!("bailiwick deploy acme --to '{}'", server.url()));
    // Two machines, one of which has two processes.
    let mut workers = ["one", "two", "two"].map(|cache| Worker::start(&server, &project.root().join(cache)));
    workers.iter_mut().for_each(|worker| assert_eq!(worker.ask(), "the kit's"));
    assert_says(&publish(&project, &server, "override"), "sent 1 file");
    workers.iter_mut().for_each(|worker| drop(worker.wait_for("override")));

    server.crash();
    for worker in &mut workers {
        assert!(!worker.wait_for("cannot reach").contains(PASSWORD));
    }
    let list = format!("bailiwick -C desk --tier 'org={}' resolve writer --json", server.url());
    project.fails(&list, 1, "cannot reach");

    server.start();
    workers.iter_mut().for_each(|worker| drop(worker.wait_for("override")));
    assert_says(&project.sh(&list), "*.key");
    publish(&project, &server, "after the restart");
    workers.iter_mut().for_each(|worker| drop(worker.wait_for("after the restart")));
    project.sh(&format!("bailiwick deploy acme --to '{}' --rollback", server.url()));
    workers.iter_mut().for_each(|worker| drop(worker.wait_for("override")));
}

#[test]
fn a_served_project_takes_up_a_new_ceiling_and_stops_without_its_server() {
    let (project, server) = (account(), Server::new());
    project.write(
        "app/axon.config.ts",
        "export default defineAgent({ policy: { fs: { read: ['./data/**'] } } });",
    );
    project.write("app/data/note", "legible");
    project.write(
        "app/server/api/note.get.ts",
        "import { readFileSync } from 'node:fs'; export default defineEventHandler(() => readFileSync('data/note', 'utf8'));",
    );
    let (url, postmaster) = (server.url(), server.folder().join("data/postmaster.pid"));
    let answers = project.sh(&format!(
        "bailiwick deploy acme --to '{url}' >/dev/null
        bailiwick -C app --tier 'org={url}' serve --port 0 >log 2>&1 & trap 'kill $!; wait' EXIT
        until grep -q http:// log; do kill -0 $!; sleep 0.05; done
        ask() {{ curl -s $(grep -om1 'http://[0-9.:]*' log)/api/note; }}
        ask; echo 'fs: {{deny: note}}' > acme/policy.yaml; bailiwick deploy acme --to '{url}' >/dev/null
        while ask | grep -q legible; do sleep 0.05; done
        bailiwick deploy --to '{url}' --as org --rollback >/dev/null; until ask | grep -q legible; do sleep 0.05; done
        kill -QUIT $(head -1 {}); while ask | grep -q legible; do sleep 0.05; done; ask; cat log",
        postmaster
    ));
    assert!(
        answers.starts_with("legible") && answers.contains("cannot reach") && !answers.contains(PASSWORD),
        "{answers}"
    );
}

#[test]
fn a_server_that_stops_answering_is_noticed() {
    let (project, server) = (account(), Server::new());
    publish(&project, &server, "first");
    let mut worker = Worker::start(&server, &project.root().join("cache"));
    assert_eq!(worker.ask(), "first");
    let session = server.sql("select pid from pg_stat_activity where application_name = 'bailiwick' order by backend_start desc limit 1");
    project.sh(&format!("kill -STOP {session}"));
    worker.wait_for("does not answer");
    publish(&project, &server, "second");
    project.sh(&format!("kill -CONT {session}"));
    worker.wait_for("second");
}

#[test]
fn publishers_at_once_all_end_whole() {
    let (project, server) = (Project::empty(), Server::new());
    let url = server.url();
    // The first of them also makes the tables.
    project.sh(&format!(
        "for who in a b c; do mkdir -p $who/knowledge; for n in $(seq 100); do echo $who $n > $who/knowledge/$n.md; echo $n > $who/knowledge/same-$n.md; done; done
        for who in a b c; do bailiwick deploy $who --to '{url}' --note $who & all=\"$all $!\"; done; for one in $all; do wait $one; done"
    ));
    let history = project.json(&format!("bailiwick deploy --to '{url}' --history --json"));
    assert_eq!(history["live"], 3);
    for revision in history["revisions"].as_array().unwrap() {
        let (number, who) = (&revision["number"], revision["note"].as_str().unwrap());
        project.sh(&format!(
            "bailiwick deploy --to '{url}' --as org --rollback {number}; rm -rf cache
            XDG_STATE_HOME=$PWD/cache bailiwick --tier 'org={url}' list; diff -r {who} cache/bailiwick/tiers/*/revisions/*"
        ));
    }

    // Old revisions and their content go, and what is live stays whole.
    project.sh(&format!(
        "for n in $(seq 32); do echo $n > a/knowledge/1.md; bailiwick deploy a --to '{url}'; done"
    ));
    assert_eq!(server.sql("select count(*) < 32 from bailiwick.revisions"), "t");
    assert_eq!(
        server.sql("select count(*) from bailiwick.blobs where encode(content, 'escape') like 'b %'"),
        "0"
    );
    project.sh(&format!(
        "rm -r cache; XDG_STATE_HOME=$PWD/cache bailiwick --tier 'org={url}' list; diff -r a cache/bailiwick/tiers/*/revisions/*"
    ));
}

#[test]
fn a_worker_runs_an_agent_with_both_its_tiers_from_the_database() {
    let (project, server) = (account(), Server::new());
    let url = server.url();
    project.sh("mkdir -p worker acme/workspaces/other; echo hidden > acme/secrets.json; echo hidden > acme/workspaces/other/x; echo key > desk/knowledge/a.key");
    project.fails(&format!("bailiwick --tier 'org={url}' list"), 1, "nothing has been deployed");
    assert_says(&project.sh(&format!("bailiwick deploy acme --to '{url}' --dry-run")), "2 added");
    assert_eq!(server.sql("select count(*) from pg_tables where schemaname = 'bailiwick'"), "0");
    project.fails(&format!("bailiwick deploy worker --to '{url}'"), 1, "lacks any file of a tier");
    assert_says(
        &project.sh(&format!("bailiwick deploy acme --to '{url}'; bailiwick deploy desk --to '{url}'")),
        "project `desk`",
    );
    assert_eq!(
        server.sql("select count(*) from bailiwick.blobs where encode(content, 'escape') like 'hidden%'"),
        "0"
    );

    let exec =
        format!("bailiwick -C worker --tier 'org={url}' --tier 'project={url}#desk' exec --agent writer --");
    let seen = project.sh(&format!("{exec} sh -c 'cat account/knowledge/prices.md workspace/knowledge/guide.md workspace/memory/*; echo 1 > workspace/state/n'; cat worker/state/n"));
    assert_eq!(seen, "prices\nguide\nseed\n1");
    project.fails(&format!("{exec} cat workspace/knowledge/a.key"), 1, "*.key");
    project.fails(
        &format!("bailiwick --tier 'project={url}' list"),
        1,
        "which has org `default`, project `desk`",
    );
}

#[test]
fn a_worker_keeps_a_parked_runs_revision_and_what_was_learned() {
    let (project, server, model) = (account(), Server::new(), crate::evals::model());
    project.use_model(&model, "");
    project.write(
        "desk/flows/weekly.md",
        "1. [[writer]] - `echo learned > ../../memory/seed.md`\n2! [[writer]] - say",
    );
    let url = server.url();
    let worker = format!("bailiwick -C worker --tier 'org={url}' --tier 'project={url}#desk'");
    project
        .sh(&format!("mkdir worker; bailiwick deploy acme --to '{url}'; bailiwick deploy desk --to '{url}'"));
    let run = project.json(&format!("{worker} run weekly --json"));
    project.sh(&format!("for n in $(seq 11); do echo later-$n > desk/AGENTS.md; bailiwick deploy desk --to '{url}'; {worker} list; done"));
    for (tiers, missing) in
        [(String::new(), "--tier project ("), (format!("--tier 'project={url}#desk'"), "--tier org (")]
    {
        for action in ["approve", "runs resume"] {
            let command = format!("bailiwick -C worker {tiers} {action} {}", run["id"]);
            assert!(!project.fails(&command, 1, missing).contains(PASSWORD));
        }
    }
    project.sh(&format!("! grep -r {PASSWORD} worker"));
    let reply = project.sh(&format!("{worker} approve {}", run["id"]));
    assert!(reply.starts_with("Told: one") && !reply.contains("later-"), "{reply}");

    // The copy is lost, as in a new container, and the URL is spelt another way.
    let respelt =
        worker.replace("@/", &format!("@:{}/", server.port)).replace(&format!("&port={}", server.port), "");
    assert_eq!(
        project.sh(&format!("rm -r home/.local/state; {respelt} list >/dev/null; cat worker/memory/seed.md")),
        "learned"
    );
    assert_eq!(project.json(&format!("bailiwick deploy --to '{url}#desk' --history --json"))["live"], 12);

    project.fails(
        &format!("bailiwick deploy acme/library --to '{url}'"),
        1,
        "does not look like the account",
    );
    project.fails(&format!("bailiwick deploy --to '{url}' --rollback"), 2, "say what to roll back");
}

#[test]
fn tls_is_verified_and_no_password_is_printed() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    let server = Server::with(
        &format!(
            "for ca in ca other; do openssl req -x509 {key} -subj /CN=$ca -keyout $ca.key -out $ca.crt; done
            openssl req -x509 {key} -subj /CN=db -CA ca.crt -CAkey ca.key -keyout server.key -out server.crt \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
            printf 'local all all scram-sha-256\nhostssl all all 127.0.0.1/32 scram-sha-256\n' > hba"
        ),
        port,
        "-h 127.0.0.1 -l -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key -c hba_file=$PWD/hba",
    );
    let (project, roots) = (account(), format!("sslrootcert={}", server.folder()));
    let url = |options: &str| format!("postgres://deployer:{PASSWORD}@127.0.0.1:{port}/postgres?{options}");
    let verified = url(&format!("sslmode=verify-full&{roots}/ca.crt"));
    for url in [&verified, &url(&format!("{roots}/server.crt")), &url("sslmode=require")] {
        let said = project.sh(&format!(
            "bailiwick deploy acme --to '{url}' 2>&1; bailiwick --tier 'org={url}' list --json 2>&1"
        ));
        assert!(said.contains("prices.md") && !said.contains(PASSWORD), "{said}");
    }
    project.sh(&format!(
        "PGPASSWORD={PASSWORD} bailiwick --tier 'org={}' list",
        verified.replace(&format!(":{PASSWORD}"), "")
    ));
    project.sh(&format!("! grep -r {PASSWORD} home"));

    for (url, status, cause) in [
        (url(&format!("sslmode=verify-full&{roots}/other.crt")), 1, "UnknownIssuer"),
        (url("sslmode=verify-full"), 1, "certificate"),
        (verified.replace("127.0.0.1", "localhost"), 1, "not valid for name"),
        (url("sslmode=disable"), 1, "no encryption"),
        (verified.replace(PASSWORD, &format!("{PASSWORD}x")), 1, "password authentication failed"),
        (verified.replace(PASSWORD, &format!("a@{PASSWORD}/b")), 2, "%40"),
        (url("sslmode=sure"), 2, "sslmode is"),
        (verified.replace("postgres:", "postgress:"), 2, "postgres://"),
    ] {
        for command in [format!("deploy acme --to '{url}'"), format!("--tier 'org={url}' list")] {
            assert!(!project.fails(&format!("bailiwick {command}"), status, cause).contains(PASSWORD));
        }
    }
}

#[test]
fn a_workspace_and_its_rollback_are_checked_with_the_account_in_the_database() {
    let (project, server) = (account(), Server::new());
    let deploy = format!("bailiwick deploy --to '{}'", server.url());
    project.agent("tools: [sales]");
    project.fails(&format!("{deploy} acme; {deploy} desk"), 1, "`sales`");
    project.write("acme/library/tools/sales.md", "---\nbase: https://sales.example\n---");
    project.sh(&format!("{deploy} acme; {deploy} desk"));
    project.agent("tools: []");
    project.sh(&format!("{deploy} desk; {deploy} --as org --rollback"));
    for flags in ["", "--dry-run"] {
        project.fails(&format!("{deploy} --name desk --rollback {flags}"), 1, "`sales`");
    }
    let report = project.json(&format!("{deploy} acme > /dev/null; {deploy} --name desk --rollback --json"));
    assert_eq!((&report["revision"], &report["sent_files"]), (&3.into(), &0.into()));
}

#[test]
fn a_flow_waits_out_a_long_outage() {
    let (project, mut server, model) = (account(), Server::new(), crate::evals::model());
    project.use_model(&model, "");
    project.write(
        "desk/flows/long.md",
        "1. [[writer]] - `touch ../../state/begun; until test -e ../../state/down; do sleep 0.05; done`\n2. [[writer]] - say\n   wait: 1s",
    );
    let url = server.url();
    project
        .sh(&format!("mkdir worker; bailiwick deploy acme --to '{url}'; bailiwick deploy desk --to '{url}'"));
    let run = std::thread::scope(|scope| {
        let worker = format!("bailiwick -C worker --tier 'org={url}' --tier 'project={url}#desk'");
        let project = &project;
        let running = scope.spawn(move || project.json(&format!("{worker} run long --json 2> log")));
        project.sh("until test -e worker/state/begun; do sleep 0.05; done");
        server.crash();
        project.sh("touch worker/state/down; until grep -q 'waiting: cannot reach' log; do sleep 0.05; done");
        server.start();
        running.join().unwrap()
    });
    assert_eq!(
        (&run["status"], run["steps"][1]["tries"].as_array().unwrap().len()),
        (&"completed".into(), 1)
    );
}

/// The dump has two revisions of an account, whose `knowledge/price.md` says `one` and then `two`.
#[test]
fn a_dump_of_format_1_is_followed_and_added_to_and_a_newer_format_is_refused() {
    let (project, server) = (account(), Server::new());
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/deploy/postgres/format-1");
    server.load(&format!("{samples}/dump.sql"));
    let (url, copy) = (server.url(), "state/bailiwick/tiers/*");
    let (deploy, list) = (
        format!("bailiwick deploy --to '{url}'"),
        format!("XDG_STATE_HOME=$PWD/state bailiwick --tier 'org={url}' list"),
    );
    let price = |number| {
        project.sh(&format!("{list} > /dev/null; cat {copy}/revisions/{number}/library/knowledge/price.md"))
    };
    assert_eq!(price(2), "two");
    project.sh(&format!("cp '{samples}/copy' {copy}/; {deploy} --as org --rollback"));
    assert_eq!(price(3), "one");
    assert_says(&publish(&project, &server, "four"), "as revision 4");

    project.fails(
        &format!("sed -i 's/\"format\": 1/\"format\": 2/' {copy}/copy; {list}"),
        1,
        "copy has format 2",
    );
    server.sql("update bailiwick.format set version = 2");
    for command in [format!("{deploy} acme"), format!("{deploy} --as org --rollback"), list] {
        project.fails(&command, 1, "schema `bailiwick` has format 2");
    }
}
