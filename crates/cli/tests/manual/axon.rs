//! The pages on the loop and on agent projects.

use scripted_model::{Reply, Server};
use serde_json::json;

use crate::{page, repository, transcript};

/// Runs a page after these commands, with Bun and Vue at hand, and a model that gives these replies.
fn run(name: &str, before: &[String], replies: impl IntoIterator<Item = Reply>) -> Server {
    let (model, tools) = (Server::scripted(replies), test_support::packages());
    let first = format!("ln -s {0} . && PATH={0}/.bin:$PATH && REPO={1}", tools, repository(""));
    let before: String = [first].iter().chain(before).map(|command| format!("$ {command}\n")).collect();
    let variables = [("BAILIWICK_BASE_URL", &*model.url()), ("BAILIWICK_MODEL", "any")];
    transcript::run(&format!("```console\n{before}```\n{}", page(name)), &variables);
    model
}

/// The command that saves the page's block which follows its first mention of `file`.
fn save(name: &str, file: &str) -> String {
    let page = page(name);
    let block = page.split_once(file).unwrap().1.split("```").nth(1).unwrap().split_once('\n').unwrap().1;
    let quoted = block.replace('\'', r"\'").replace('\n', r"\n");
    format!("mkdir -p $(dirname {file}) && printf %s $'{quoted}' >{file}")
}

fn allotment() -> [String; 1] {
    ["cp -r $REPO/examples/workspaces/allotment . && cd allotment".to_owned()]
}

#[test]
fn the_runtime_page_goes_as_it_shows() {
    let note = Reply::call("write.file", json!({ "path": "workspace/state/stock.md", "content": "rye: 12" }));
    run(
        "docs/runtime.md",
        &[save("docs/runtime.md", "agents/clerk/agent.md")],
        [note, Reply::text("Noted.")],
    );
}

#[test]
fn the_projects_page_goes_as_it_shows() {
    let mut before =
        ["axon.config.ts", "src/scripts/hello.ts"].map(|file| save("docs/projects.md", file)).to_vec();
    before.push(
        "mkdir -p examples/workspaces && cp -r $REPO/examples/workspaces/allotment examples/workspaces"
            .into(),
    );
    let model =
        run("docs/projects.md", &before, ["Hello, Ada!", "You asked nothing before."].map(Reply::text));
    assert_eq!(model.requests()[0].prompt(), "Greet Ada.");
}

#[test]
fn the_prompts_page_goes_as_it_shows() {
    run("docs/prompts.md", &allotment(), []);
}

#[test]
fn the_scripts_page_goes_as_it_shows() {
    run("docs/scripts.md", &allotment(), [Reply::text("The gate first.")]);
}

#[test]
fn the_server_page_goes_as_it_shows() {
    run("docs/server.md", &allotment(), [Reply::text("Gate.")]);
}
