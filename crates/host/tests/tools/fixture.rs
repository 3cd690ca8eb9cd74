use bailiwick_host::tools::{Capsule, Holder, Options, Runtime, Tools};
use bailiwick_host::workspace::{Surroundings, read_policy};
use bailiwick_policy::Layer;
use scripted_model::Site;
use test_support::{Scratch, packages};

pub(crate) fn runtimes() -> [Runtime; 2] {
    let bun = Runtime::bun(packages().join(".bin").as_os_str()).expect("run scripts/install-test-tools");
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
    let variables =
        [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("TOKEN", "t0p/s3cret"), ("BAILIWICK_ALLOW_ENV", "TOKEN")];
    let [bun, _] = runtimes();
    Options {
        variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
        runtime: Some(bun),
        ..Options::default()
    }
}

pub(crate) struct Project(Scratch);

impl std::ops::Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        Self(Scratch::new(files))
    }

    /// Copies real npm packages in.
    pub(crate) fn install(&self, names: &[&str]) {
        names.iter().for_each(|name| self.copy(packages().join(name), format!("node_modules/{name}")));
    }

    /// Under its `rules.json`, if it has one.
    pub(crate) fn open(&self, options: Options) -> Tools {
        let policy = Some(self.root().join("rules.json"))
            .filter(|file| file.exists())
            .map(|file| read_policy(&file).unwrap());
        Tools::open(&Surroundings::new(self.root()), Holder::Project { policy }, options).unwrap()
    }
}

pub(crate) fn narrowed(capsule: &Capsule, rules: serde_json::Value) -> Capsule {
    capsule.narrow(Layer::new("request", serde_json::from_value(rules).unwrap())).unwrap()
}

pub(crate) fn names(tools: &Tools) -> Vec<String> {
    tools.capsule().tools().iter().map(|tool| tool.name().to_owned()).collect()
}

/// Answers with the request itself, redirects `…/to/URL`, or gives Latin-1 for `…/as/TYPE`.
pub(crate) fn mirror() -> Site {
    Site::new(|request| {
        let after = |mark| request.split_once(mark).and_then(|(_, rest)| rest.split(['?', ' ']).next());
        match (after("/to/"), after("/as/")) {
            (Some(target), _) => (format!("302 Found\r\nlocation: http://{target}"), Vec::new()),
            (_, Some(kind)) => (format!("200 OK\r\ncontent-type: {kind}"), b"M\xfc".to_vec()),
            _ => ("200 OK".to_owned(), request.into()),
        }
    })
}
