//! A hundred threads at once on one server, each through a route in the confined JavaScript guest.

use std::sync::Arc;
use std::time::Duration;

use bailiwick_host::workspace::Surroundings;
use bailiwick_runtime::engine::ApiFormat;
use bailiwick_runtime::project::{Project, Settings};
use bailiwick_runtime::serve::Server;
use bailiwick_runtime::{Cancel, Threads};
use bench_harness::{Race, time, wanted};
use serde_json::json;
use test_support::Scratch;

use crate::model::{Bare, Model, PROMPT, post};

const THREADS: usize = 100;
const TURNS: usize = 10;
const TITLE: &str = "A turn, with 100 threads at once on one serve";

const PROJECT: [(&str, &str); 4] = [
    ("axon.config.ts", "export default defineAgent({ policy: { fs: { write: ['./data/**'] } } })"),
    ("src/boot.md", "You keep the stock of a bakery."),
    (
        "src/tools/stock.ts",
        "/** Counts loaves. */\nexport function count(kind: string): number { return kind.length }",
    ),
    (
        "server/api/chat.post.ts",
        "export default defineEventHandler(async event => (await axon.request(await readBody(event))).text)",
    ),
];

pub(crate) fn many_threads() {
    if !wanted(TITLE) {
        return;
    }
    let (model, folder, stop) = (Model::new(), Scratch::new(&PROJECT), Cancel::new());
    let mut settings = Settings::new(Surroundings::new(folder.root()));
    settings
        .tools
        .variables
        .insert("PATH".into(), format!("{}/.bin:/usr/bin:/bin", test_support::packages()).into());
    settings.engine = model.choice(ApiFormat::OpenAi);
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).unwrap();
    let (address, server) =
        (server.address().to_string(), server.project(Arc::new(Project::open(settings).unwrap())));
    let stopping = stop.clone();
    let serving = std::thread::spawn(move || server.run(&stopping).unwrap());

    let chat = |thread: String| {
        post("/api/chat", &address, &json!({ "prompt": PROMPT, "thread": thread }).to_string())
    };
    let (mut one, first) = (Bare::to(&address), chat("first".to_owned()));
    let sent_to_model = [(); TURNS].map(|()| {
        one.exchange(&first);
        model.last_request()
    });
    let mut round = 0;
    let ours = || {
        round += 1;
        all_at_once(|thread| (Bare::to(&address), [(); TURNS].map(|()| chat(format!("{round}-{thread}")))))
    };
    Race::new(TITLE)
        .rounds(7)
        .items(THREADS * TURNS)
        .self_timed("Bailiwick", ours)
        .self_timed("bare", || all_at_once(|_| (model.connect(), sent_to_model.clone())))
        .run();

    stop.cancel();
    serving.join().unwrap();
    let threads = Threads::new(folder.root().join(bailiwick_host::tools::THREADS));
    for thread in 0..THREADS {
        assert_eq!(
            threads.open(&format!("{round}-{thread}"), &Cancel::new()).unwrap().messages().len(),
            2 * TURNS
        );
    }
}

/// How long it takes until every client has made its requests, one after another.
fn all_at_once(client: impl Fn(usize) -> (Bare, [Vec<u8>; TURNS])) -> Duration {
    let clients: Vec<_> = (0..THREADS).map(client).collect();
    time(|| {
        std::thread::scope(|scope| {
            for (mut connection, requests) in clients {
                scope.spawn(move || requests.iter().for_each(|request| connection.exchange(request)));
            }
        });
    })
}
