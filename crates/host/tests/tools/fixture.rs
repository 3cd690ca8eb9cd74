use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use bailiwick_host::tools::{Holder, Options, Runtime, Tools};
use bailiwick_host::workspace::Surroundings;
use camino::Utf8Path;
use tempfile::TempDir;

pub(crate) const PACKAGES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/test-tools/node_modules");

pub(crate) fn runtimes() -> [Runtime; 2] {
    let bun = Runtime::bun(format!("{PACKAGES}/.bin").as_ref()).expect("run scripts/install-test-tools");
    [bun, Runtime::node(&std::env::var_os("PATH").unwrap()).unwrap()]
}

/// Runs a test on both runtimes, side by side.
pub(crate) fn on_both(test: impl Fn(Options) + Sync) {
    std::thread::scope(|scope| {
        for runtime in runtimes() {
            let (thread, test) = (std::thread::Builder::new().name(format!("{runtime:?}")), &test);
            thread
                .spawn_scoped(scope, move || test(Options { runtime: Some(runtime), ..options() }))
                .unwrap();
        }
    });
}

pub(crate) fn options() -> Options {
    let variables = [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("TOKEN", "t0p/s3cret")];
    let [bun, _] = runtimes();
    Options {
        variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
        runtime: Some(bun),
        ..Options::default()
    }
}

pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub(crate) fn root(&self) -> &Utf8Path {
        self.0.path().try_into().unwrap()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let file = self.root().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }

    /// Copies real npm packages in.
    pub(crate) fn install(&self, packages: &[&str]) {
        for package in packages {
            let folder = self.root().join("node_modules").join(package);
            std::fs::create_dir_all(folder.parent().unwrap()).unwrap();
            assert!(
                std::process::Command::new("cp")
                    .arg("-r")
                    .arg(format!("{PACKAGES}/{package}"))
                    .arg(folder)
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }

    /// Under its `rules.json`, if it has one.
    pub(crate) fn open(&self, options: Options) -> Tools {
        let policy = Some(self.root().join("rules.json")).filter(|file| file.exists());
        Tools::open(&Surroundings::new(self.root()), Holder::Project { policy }, options).unwrap()
    }
}

pub(crate) fn names(tools: &Tools) -> Vec<String> {
    tools.capsule().tools().iter().map(|tool| tool.name().to_owned()).collect()
}

/// An HTTP server on loopback that answers with the request's head, redirects `…/to/URL`, or gives
/// Latin-1 for `…/as/TYPE`.
pub(crate) struct Server {
    pub(crate) port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let heads = server.heads.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                let target = head.split_once("/to/").and_then(|(_, rest)| rest.split(['?', ' ']).next());
                let status = target
                    .map_or("200 OK".to_owned(), |target| format!("302 Found\r\nlocation: http://{target}"));
                heads.lock().unwrap().push(head.clone());
                if let Some((_, kind)) = head.split_once("/as/") {
                    let kind = kind.split([' ', '?']).next().unwrap();
                    let head =
                        format!("HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: 2\r\n\r\n");
                    let _ = stream.write_all(&[head.as_bytes(), b"M\xfc"].concat());
                    continue;
                }
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{head}",
                    head.len()
                );
            }
        });
        server
    }

    pub(crate) fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}
