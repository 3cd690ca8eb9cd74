//! The policies of `docs/toolchains.md`, as they are written there.

use crate::fixture::{Project, both_ways};

/// The policy under a heading of the page, with the shell that runs the test's script.
fn documented(project: &Project, heading: &str, script: &str) -> String {
    let page = include_str!("../../../../docs/toolchains.md");
    let (_, section) = page.split_once(&format!("## {heading}\n\n```yaml\n")).unwrap();
    let (policy, _) = section.split_once("```").unwrap();
    project.host("echo SECRET >.env");
    project.inside(&policy.replace(".env", ".other"), "read secret <.env");
    project.start_inside(policy, "read secret <.env").finish().refused("it matches `.env`");
    project.inside(policy, script)
}

#[test]
fn cargo_builds_and_tests_from_an_offline_cache() {
    both_ways(|project| {
        project.host("mkdir src");
        // This workspace depends on `itoa` too, so it is in the cache.
        project.write("Cargo.toml", "package = { name = 'app', edition = '2024' }\ndependencies.itoa = '1'");
        project.write("src/main.rs", "fn main() { println!(\"{}\", itoa::Buffer::new().format(41 + 1)); }");
        let script = "cargo build -q --offline; cargo test -q --offline >/dev/null; cargo run -q --offline";
        assert_eq!(documented(project, "Rust", script), "42");
        assert_eq!(project.host("target/debug/app"), "42");
    });
}

#[test]
fn npm_installs_a_local_package_and_runs_tests() {
    both_ways(|project| {
        project.host("mkdir answer test");
        project.write("answer/package.json", r#"{"name": "answer", "version": "1.0.0"}"#);
        project.write("answer/index.js", "module.exports = 42");
        project.write("package.json", r#"{"scripts": {"test": "node --test --test-reporter=tap"}}"#);
        project.write(
            "test/answer.test.js",
            "require('node:test')('answer', () => require('node:assert').equal(require('answer'), 42))",
        );
        let output = documented(project, "Node", "npm install --offline --install-links ./answer; npm test");
        assert!(output.contains("# pass 1"), "{output}");
    });
}

#[test]
fn python_makes_a_virtual_environment_and_runs_asyncio() {
    both_ways(|project| {
        project.write(
            "app.py",
            "import asyncio, multiprocessing, pip, sys
async def main():
    server = await asyncio.start_unix_server(lambda _, writer: writer.write(b'42\\n'), 'socket')
    reader, _writer = await asyncio.open_unix_connection('socket')
    child = await asyncio.create_subprocess_exec(sys.executable, '-c', 'exit(7)')
    print(int(await reader.readline()), await child.wait(), '/.venv/' in pip.__file__)
if __name__ == '__main__':
    asyncio.run(main())
    print(multiprocessing.Pool(2).map(abs, [-1, -2]))",
        );
        let output = documented(project, "Python", "python3 -m venv .venv; .venv/bin/python app.py");
        assert_eq!(output, "42 7 True\n[1, 2]");
    });
}
