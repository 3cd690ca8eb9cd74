//! Times `run`, `prompt` and a route through the release build of the command, on a small and a large project.
//! The floor is the same work on the bare runtime, unconfined. See docs/performance.md.

#![expect(clippy::unwrap_used, reason = "a benchmark stops at its first fault")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use bench_harness::{Race, wanted};
use scripted_model::{Reply, Server};
use test_support::{Scratch, packages};

const VUE: &str = "<script setup lang='ts'>defineProps<{ name: string }>()</script><template><p>Hello, {{ name }}</p></template>";
const BARE_VUE: &str = "const { createSSRApp, h } = require('vue')
    require('vue/server-renderer').renderToString(createSSRApp({ render: () => h('p', 'Hello, Ada') })).then(html => console.log(html.slice(3, -4)))";
const BARE_SERVER: &str =
    "const server = require('node:http').createServer((_, response) => response.end('Hello, Ada'))
    server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`))";

struct Project {
    folder: Scratch,
    model: Server,
}

impl std::ops::Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.folder
    }
}

impl Project {
    /// With `extra` more scripts, prompts and routes, and a fifth as many tool files.
    fn new(extra: usize) -> Self {
        let project =
            Self { folder: Scratch::default(), model: Server::unchecked(|_| Reply::text("Hello, Ada")) };
        project.link("node_modules", packages());
        project
            .write("axon.config.ts", "export default defineAgent({ policy: { fs: { read: './data/**' } } })");
        project.write("src/boot.vue", "<template><h1>Greet people</h1></template>");
        project.write(
            "src/scripts/ask.ts",
            "console.log((await axon.request(await axon.prompt('page', args))).text)",
        );
        project.write("src/prompts/page.vue", VUE);
        project
            .write("server/api/ask.ts", "export default async () => (await axon.request('Greet Ada')).text");
        project.write("bare/script.cjs", "console.log('Hello, Ada')");
        project.write("bare/vue.cjs", BARE_VUE);
        project.write("bare/server.cjs", BARE_SERVER);
        for number in 0..=extra {
            project
                .write(format!("src/scripts/s{number}.ts"), "// Greets.\nconsole.log(`Hello, ${args.name}`)");
            project.write(format!("src/prompts/p{number}.md"), "Hello, {{name}}");
            project.write(
                format!("server/api/r{number}/[name].ts"),
                "export default defineEventHandler(event => `Hello, ${getRouterParam(event, 'name')}`)",
            );
            project.write(
                format!("src/tools/t{}.ts", number / 5),
                format!("export const f{} = (a: number): number => a", number / 5),
            );
        }
        project
    }

    fn command(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let path = format!("{}:{}", packages().join(".bin"), std::env::var("PATH").unwrap());
        let mut command = Command::new(program.as_ref());
        // Variables such as NODE_EXTRA_CA_CERTS would slow the bare runtime alone.
        command.env_clear();
        command
            .args(words.split(' '))
            .current_dir(self.root())
            .env("PATH", path)
            .env("BAILIWICK_CACHE", self.path(".cache"));
        command.env("BAILIWICK_BASE_URL", self.model.url()).env("BAILIWICK_MODEL", "bench");
        command
    }

    fn greet(&self, program: impl AsRef<Path>, words: &str) {
        let output = self.command(program, words).output().unwrap();
        assert_eq!(output.stdout, b"Hello, Ada\n", "{output:?}");
    }

    fn serve(&self, program: impl AsRef<Path>, words: &str) -> Serving {
        let mut child =
            self.command(program, words).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let connection = BufReader::new(TcpStream::connect(line.rsplit('/').next().unwrap()).unwrap());
        Serving { child, connection }
    }
}

struct Serving {
    child: Child,
    connection: BufReader<TcpStream>,
}

impl Serving {
    fn greet(&mut self, path: &str) {
        self.connection
            .get_mut()
            .write_all(format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes())
            .unwrap();
        let head: Vec<_> = self
            .connection
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        let mut body = [0; 10];
        self.connection.read_exact(&mut body).unwrap();
        assert_eq!(&body, b"Hello, Ada", "{head:?}");
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn main() {
    let bailiwick = bench_harness::program();
    for (size, project) in [("small", Project::new(0)), ("large", Project::new(1000))] {
        for runtime in ["bun", "node"] {
            let commands = [
                ("run a script", "run s0", "bare/script.cjs"),
                ("render Handlebars", "prompt p0", "bare/script.cjs"),
                ("render Vue", "prompt page", "bare/vue.cjs"),
                ("run a script that asks with two Vue prompts", "run ask", "bare/vue.cjs"),
            ];
            for (work, words, bare) in commands {
                let words = format!("{words} -i name=Ada --runtime {runtime}");
                let race = Race::new(format!("{size}, {runtime}: {work}")).rounds(11);
                race.entry("bailiwick", || project.greet(&bailiwick, &words))
                    .entry("bare", || project.greet(runtime, bare))
                    .run();
            }
            for (work, path) in [("a route", "/api/r0/Ada"), ("a route that asks the model", "/api/ask")] {
                let title = format!("{size}, {runtime}: {work}");
                if wanted(&title) {
                    let mut ours = project.serve(&bailiwick, &format!("serve --port 0 --runtime {runtime}"));
                    let mut bare = project.serve(runtime, "bare/server.cjs");
                    ours.greet(path);
                    Race::new(title)
                        .entry("bailiwick", || ours.greet(path))
                        .entry("bare", || bare.greet(path))
                        .run();
                }
            }
        }
    }
}
