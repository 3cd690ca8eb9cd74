//! The built-in tools, in the real sandbox.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::{Arc, Mutex};

use bailiwick_host::tools::{Holder, Tools};
use bailiwick_host::workspace::{Surroundings, read_policy};
use bailiwick_policy::{Answer, Approvals, Question};
use bailiwick_runtime::{Task, Thread, builtin};
use scripted_model::{Reply, Server, Site};
use serde_json::{Value, json};

use crate::fixture::{Folder, assert_has, layer, on, options, results};

fn desk(frontmatter: &str) -> Folder {
    Folder::new(&[
        ("agents/clerk/agent.md", &format!("---\n{frontmatter}\n---\nWork.")),
        ("agents/other/agent.md", "Other."),
        ("agents/other/memory/diary.md", "private"),
        ("knowledge/prices.md", "\u{feff}rye 4\r\nspelt 5\r\nwheat 3"),
        ("knowledge/old/prices.txt", "Rye 2\n"),
    ])
}

fn read(path: &str) -> (&'static str, Value) {
    ("read.file", json!({ "path": path }))
}

fn write(path: &str) -> (&'static str, Value) {
    ("write.file", json!({ "path": path, "content": "new" }))
}

fn shell(command: &str) -> (&'static str, Value) {
    ("code.run", json!({ "command": command }))
}

#[track_caller]
fn assert_refused(told: &str) {
    assert!(told.starts_with("Error: ") && told.contains("the policy does not allow"), "{told}");
}

#[test]
fn files_are_read_by_the_page() {
    let desk = desk("tools: read");
    desk.write("state/long", "line\n".repeat(3_000_000));
    desk.write("state/wide", "é".repeat(100_000) + "\nnext");
    desk.write("state/binary", [1, 0, 2]);
    desk.write("agents/clerk/-n", "");
    let told = desk.calls(&[
        read("workspace/knowledge/prices.md"),
        ("read.file", json!({ "path": "../../knowledge/prices.md", "offset": 2, "limit": 1 })),
        ("read.file", json!({ "path": "../../knowledge/prices.md", "offset": 9 })),
        read("workspace/state/long"),
        read("workspace/state/wide"),
        read("workspace/state/binary"),
        read("-n"),
        read("workspace/state"),
        read("workspace/state/none"),
    ]);
    assert_eq!(
        told[..2],
        ["1\trye 4\n2\tspelt 5\n3\twheat 3", "2\tspelt 5\n(there is more: read on with offset 3)"]
    );
    let parts = [
        "ends at line 3",
        "2000\tline\n(there is more",
        "(the line is cut here)\n(there is more: read on with offset 2)",
        "not UTF-8 text",
        "empty",
        "Is a directory",
        "No such file",
    ];
    told[2..].iter().zip(parts).for_each(|(told, part)| assert_has(told, part));
}

#[test]
fn files_are_listed_and_searched() {
    let desk = desk("tools: read\npolicy: { fs: { deny: '*.key' } }");
    desk.write("knowledge/node_modules/x/rye.md", "rye");
    desk.write("knowledge/till.key", "rye");
    desk.write("state/many", "hit\n".repeat(1_000_000));
    let told = desk.calls(&[
        ("read.list", json!({ "path": "workspace/knowledge" })),
        ("read.list", json!({ "path": "workspace", "glob": "knowledge/**/*.{md,txt}" })),
        (
            "read.search",
            json!({ "path": "workspace", "pattern": r"^rye \d", "ignore_case": true, "glob": "*.txt" }),
        ),
        ("read.search", json!({ "path": "workspace/knowledge", "pattern": "rye" })),
        ("read.search", json!({ "path": "workspace", "pattern": "private" })),
        ("read.list", json!({})),
        ("read.search", json!({ "pattern": "(" })),
        ("read.search", json!({ "path": "workspace/state", "pattern": "hit" })),
        ("read.list", json!({ "path": "workspace/agents/other" })),
    ]);
    let expected = [
        "node_modules/\nold/\nprices.md",
        "knowledge/old/prices.txt\nknowledge/prices.md",
        "workspace/knowledge/old/prices.txt:1:Rye 2",
        "workspace/knowledge/prices.md:1:\u{feff}rye 4",
        "(nothing found)",
        "agent.md\nmemory/\noutputs/\nworkspace/",
    ];
    assert_eq!(told[..6], expected);
    assert_has(&told[6], "Error: missing closing parenthesis");
    assert!(told[7].ends_with("many:200:hit\n(there is more: narrow the search)"));
    assert_refused(&told[8]);
}

#[test]
fn files_are_written_and_edited() {
    let desk = desk("tools: write");
    desk.write("storage/dos.txt", "a\r\nb\r\na\r\n");
    let edit = |old: &str, all: bool| {
        ("write.edit", json!({ "path": "workspace/storage/dos.txt", "old": old, "new": "x\ny", "all": all }))
    };
    let large = "0123456789".repeat(100_000);
    let told = desk.calls(&[
        ("write.file", json!({ "path": "outputs/a b/$(c)/d.md", "content": large })),
        ("write.file", json!({ "path": "outputs/a b/$(c)/d.md", "content": "!", "append": true })),
        edit("a", false),
        edit("z", false),
        edit("a\nb", false),
        edit("x", true),
    ]);
    assert_eq!(desk.read("agents/clerk/outputs/a b/$(c)/d.md"), Some(large + "!"));
    assert_has(&told[2], "2 times");
    assert_has(&told[3], "is not in");
    assert_eq!(desk.read("storage/dos.txt").unwrap(), "x\r\ny\r\ny\r\na\r\n");
}

#[test]
fn a_search_finds_text_as_people_save_it_from_where_a_model_starts() {
    let desk = desk("tools: read");
    desk.write("storage/stock.csv", b"Ann;K\xf6ln\r\nrye,12\r\n");
    desk.write("storage/program", b"\x7fELF\0rye,12\n");
    symlink(desk.root().join("agents/other"), desk.root().join("storage/hidden")).unwrap();
    let told = desk.calls(&[
        ("read.search", json!({ "pattern": ",12$", "path": null })),
        (
            "read.search",
            json!({ "pattern": "Ann", "path": "workspace/storage", "glob": "workspace/storage/*.csv" }),
        ),
        ("read.search", json!({ "pattern": "private" })),
        ("read.list", json!({ "glob": "*.csv", "depth": 9.0 })),
        ("read.list", json!({ "path": "workspace/storage/none" })),
        ("read.search", json!({ "pattern": "x", "path": "workspace/storage/none/" })),
    ]);
    let file = "workspace/storage/stock.csv";
    assert_eq!(
        told[..4],
        [&format!("{file}:2:rye,12"), &format!("{file}:1:Ann;K\u{fffd}ln"), "(nothing found)", file]
    );
    told[4..].iter().for_each(|told| assert_has(told, "No such file"));
}

#[test]
fn an_edit_replaces_a_file_in_one_step_and_keeps_its_mode_and_links() {
    let desk = desk("tools: write");
    ["go.sh", "linked"].iter().for_each(|name| desk.write(format!("state/{name}"), "old"));
    let path = |name: &str| desk.root().join("state").join(name);
    std::fs::set_permissions(path("go.sh"), PermissionsExt::from_mode(0o750)).unwrap();
    std::fs::hard_link(path("linked"), path("twin")).unwrap();
    let reader = std::fs::File::open(path("go.sh")).unwrap();
    desk.calls(
        &["go.sh", "linked"]
            .map(|name| ("write.edit", json!({ "path": path(name), "old": "old", "new": "new" }))),
    );

    assert_eq!(std::io::read_to_string(reader).unwrap(), "old", "the old file was never written to");
    assert_eq!(["state/go.sh", "state/twin"].map(|name| desk.read(name).unwrap()), ["new", "new"]);
    assert_eq!(path("go.sh").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(path("").read_dir().unwrap().count(), 3);
}

#[test]
fn a_file_that_is_granted_alone_can_be_edited() {
    let desk = desk("tools: write\npolicy: { fs: { write: [state/one, 'storage/*.md'] } }");
    ["state/one", "storage/two.md"].iter().for_each(|name| desk.write(name, "old"));
    desk.calls(&[write("workspace/state/one"), write("workspace/storage/two.md")]);
    assert_eq!(["state/one", "storage/two.md"].map(|name| desk.read(name).unwrap()), ["new", "new"]);
}

#[test]
fn agents_that_edit_one_file_at_once_lose_nothing() {
    let desk = desk("tools: write");
    desk.write("state/list", "abcdef");
    std::thread::scope(|scope| {
        for letter in ["a", "b", "c", "d", "e", "f"] {
            let edit = json!({ "path": "workspace/state/list", "old": letter, "new": letter.to_uppercase() });
            scope.spawn(|| desk.calls(&[("write.edit", edit)]));
        }
    });
    assert_eq!(desk.read("state/list").unwrap(), "ABCDEF");
}

#[test]
fn the_policy_holds_by_any_path_or_link() {
    let desk = desk("tools: write");
    desk.write("state/mine", "mine");
    for (name, target) in
        [("good", "state/mine"), ("bad", "agents/other/memory/diary.md"), ("source", "knowledge/prices.md")]
    {
        symlink(desk.root().join(target), desk.root().join("state").join(name)).unwrap();
    }
    let told = desk.calls(&[
        read("workspace/state/good"),
        write("workspace/state/good"),
        read("workspace/state/bad"),
        read("../other/memory/diary.md"),
        write("workspace/state/source"),
        write("agent.md"),
        write("/tmp/vanishes"),
    ]);
    assert_eq!((told[0].as_str(), desk.read("state/mine").unwrap().as_str()), ("1\tmine", "new"));
    told[2..].iter().for_each(|told| assert_refused(told));
}

#[test]
fn a_narrowed_task_cannot_reach_what_the_agent_can() {
    let desk = desk("tools: write, code");
    let path = "workspace/knowledge/prices.md";
    let calls = [
        read(path),
        ("read.search", json!({ "path": path, "pattern": "spelt" })),
        shell(&format!("cat {path}")),
        shell(&format!("echo $(<{path})")),
    ];
    desk.calls(&calls).iter().for_each(|told| assert_has(told, "spelt 5"));
    for rules in [
        json!({ "fs": { "read": false, "write": false }, "proc": { "allow": [] } }),
        json!({ "fs": { "deny": "prices.md" } }),
    ] {
        let told = desk.calls_with(&calls, options(&[]), Task::new("Work.").narrow(layer(rules)));
        assert_refused(&told[0]);
        assert!(told.iter().all(|told| !told.contains("spelt 5")), "{told:?}");
    }
}

#[test]
fn commands_run_confined_and_are_stopped() {
    let told = desk("tools: code\npolicy: { proc: { deny: 'rm *' } }").calls(&[
        shell("echo one; echo two >&2; echo three > outputs/x; cat outputs/x"),
        shell("seq 2000000; exit 3"),
        shell("seq 2000000"),
        ("code.run", json!({ "command": "sleep 600 & sleep 600", "timeout": 0.2 })),
        shell("sleep 600 & cat"),
        shell("rm outputs/x"),
    ]);
    assert_eq!(told[0], "one\ntwo\nthree");
    assert!(
        told[1].starts_with("Error: the command exited with code 3\n1\n") && told[1].ends_with("\n2000000")
    );
    assert!(told[2].len() < 50_000 && told[2].contains("left out") && told[2].ends_with("\n2000000"));
    assert_eq!(told[3..5], ["Error: the command was stopped after 0.2 s\n", ""]);
    assert_refused(&told[5]);
}

#[test]
fn writing_and_running_in_one_reply_keep_their_order() {
    let script = json!({ "path": "outputs/go.sh", "content": "sleep 0.1; echo went > outputs/log" });
    let reply = Reply::call("write.file", script)
        .and_call("code.run", shell("sh outputs/go.sh").1)
        .and_call("read.file", read("outputs/log").1);
    let (server, desk) = (Server::scripted([reply, Reply::text("Done.")]), desk("tools: write, code"));
    let outcome = desk
        .open("clerk", &on(&server, options(&[])))
        .unwrap()
        .run(&mut Thread::in_memory(), Task::new("Go."));
    assert_eq!(results(&outcome.unwrap())[2], "1\twent");
}

#[test]
fn bash_ask_asks_once_for_a_line_and_again_for_what_a_ceiling_escalates() {
    let desk = desk("tools: [{ bash: ask }]");
    desk.write("policy.yaml", "proc: { escalate: 'rev *' }");
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let (mut options, noted) = (options(&[]), asked.clone());
    options.tools.approvals = Approvals::new(move |question: &Question| {
        noted.lock().unwrap().push(question.request.to_string());
        Ok(if question.detail.as_ref().is_some_and(|line| line.contains("seq")) {
            Answer::Once
        } else {
            Answer::No
        })
    });
    let calls = [shell("seq 3 | sort | wc -l"), shell("echo > outputs/x"), shell("seq 10 10 | rev")];
    let told = desk.calls_with(&calls, options, Task::new("Work."));
    assert_eq!((told[0].as_str(), desk.read("agents/clerk/outputs/x")), ("3", None));
    told[1..].iter().for_each(|told| assert_has(told, "the approver said no"));
    let asked = asked.lock().unwrap();
    assert!(asked.len() == 4 && asked[3].contains("rev"), "{asked:?}");
}

/// Serves pages by their paths, and gives its host and port.
fn site(page: impl Fn(&str) -> (&'static str, String) + Send + 'static) -> String {
    Site::new(move |request| page(request.split(' ').nth(1).unwrap())).address.to_string()
}

#[test]
fn one_tool_of_a_group_can_be_given_alone() {
    let prices = "workspace/knowledge/prices.md";
    let calls = [read(prices), ("read.list", json!({})), write("outputs/x")];
    let told = desk("tools: [read.file]").calls(&calls);
    assert_has(&told[0], "spelt 5");
    assert!(told[1].starts_with("Error: ") && told[2].starts_with("Error: "), "{told:?}");
    let told = desk("tools: [read.list, write.file]").calls(&calls);
    assert_eq!(told.iter().map(|told| told.starts_with("Error: ")).collect::<Vec<_>>(), [true, false, false]);
    let error = desk("tools: [read.fiel]").open("clerk", &options(&[])).unwrap_err();
    assert_has(error.to_string(), "did you mean `read.file`?");
}

#[test]
fn pages_are_fetched_as_markdown_from_granted_hosts() {
    const HTML: &str = "200 OK\r\ncontent-type: text/html; charset=utf-8";
    let site = site(|path| match path {
        "/menu" => (HTML, "<script>x()</script><h1>Menü</h1><p>See <a href='/rye'>rye</a></p>".to_owned()),
        "/old" => ("302 Found\r\nlocation: /menu", String::new()),
        "/long" => ("200 OK", "€".repeat(20_000)),
        "/deep" => (HTML, format!("top{}", "<span>".repeat(100_000))),
        _ => ("404 Not Found", "Gone".to_owned()),
    });
    let fetch = |path: &str, offset: usize| {
        ("web.fetch", json!({ "url": format!("http://{site}{path}"), "offset": offset }))
    };
    let calls = [
        fetch("/menu", 0),
        fetch("/old", 0),
        fetch("/long", 0),
        fetch("/long", 59_997),
        fetch("/deep", 0),
        fetch("/no", 0),
    ];
    let told = desk(&format!("tools: web\nnetwork: ['{site}']")).calls(&calls);
    assert_eq!(told[0], "# Menü\n\nSee [rye](/rye)");
    let parts = [
        "/menu)\n# Menü",
        "again with offset 49152",
        "€",
        "top\n(the rest",
        "Error: the server answered 404: Gone",
    ];
    told[1..].iter().zip(parts).for_each(|(told, part)| assert_has(told, part));
    // `web` alone opens public hosts, and loopback is not one.
    assert_refused(&desk("tools: web").calls(&calls[..1])[0]);
}

#[test]
fn a_project_gets_the_groups_that_its_policy_has_a_use_for() {
    let project = Folder::new(&[("tools/.keep", ""), ("knowledge/a.md", ""), ("knowledge/b.md", "")]);
    let equip = |policy: &str| {
        project.write("rules.yaml", policy);
        let holder = Holder::Project { policy: Some(read_policy(&project.path("rules.yaml")).unwrap()) };
        let tools = Tools::open(&Surroundings::new(project.root()), holder, options(&[]).tools).unwrap();
        let (capsule, index) = builtin::equip(&tools).unwrap();
        (capsule.tools().iter().map(|tool| tool.name()).collect::<Vec<_>>().join(" "), index)
    };
    assert_eq!(equip("{}"), (String::new(), String::new()));
    let (names, index) = equip("{ fs: { read: knowledge/a.md }, proc: { allow: 'git *' } }");
    assert_eq!(names, "code.run read.file read.list read.search");
    assert!(index.ends_with("\n\n- `knowledge/a.md`"), "{index}");
    assert_eq!(
        equip("{ fs: { write: data }, network: { allow: a.test }, tools: { deny: 'read.*' } }").0,
        "web.fetch write.edit write.file"
    );
}
