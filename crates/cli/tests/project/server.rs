//! Who `serve` lets in, and how its work ends.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Barrier;

use scripted_model::{Reply, Server};

use crate::fixture::{Project, RUNTIMES, Serving, json};

fn project(runtime: &'static str) -> Project {
    Project::new(runtime, "{}")
        .with("server/api/seen.ts", "export default event => [getHeader(event, 'authorization'), event.path]")
        .with("server/api/ask.ts", "export default async event => (await axon.request(getQuery(event))).text")
        .with("server/api/script.ts", "export default event => axon.scripts.stream('ask', getQuery(event))")
        .with("src/scripts/ask.ts", "await axon.request(args)")
}

fn send(server: &Serving<'_>, path: &str) -> TcpStream {
    let mut connection = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    write!(connection, "GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    connection
}

#[test]
fn other_sites_and_rebound_names_are_refused() {
    let project = project("bun");
    let server = project.serve();
    assert!(server.url.starts_with("http://127.0.0.1:"));
    for (headers, status) in [
        (format!("-H origin:{} -H sec-fetch-site:same-origin", server.url), 200),
        ("-H host:localhost:1 -H sec-fetch-site:none".into(), 200),
        ("-H 'host:[::1]'".into(), 200),
        ("-H origin:https://site.example".into(), 403),
        ("-H origin:http://127.0.0.1:1".into(), 403),
        ("-H origin:null".into(), 403),
        ("-H sec-fetch-site:cross-site".into(), 403),
        ("-H host:site.example -H origin:http://site.example".into(), 403),
        ("-H host:localhost.site.example".into(), 403),
        ("-H host:site.example@localhost".into(), 403),
    ] {
        assert_eq!(server.curl(&format!("/api/seen {headers}")).0, status, "{headers}");
    }
}

#[test]
fn a_token_is_needed_beyond_loopback_and_no_route_sees_it() {
    let project = project("bun");
    project.sh("timeout 60 bailiwick serve --host 0.0.0.0 --port 0").ends(1, "needs a token");
    project.sh("BAILIWICK_TOKEN= timeout 60 bailiwick serve --port 0").ends(1, "the token must be");
    let server = project.serve_with("BAILIWICK_TOKEN=t0k+n");
    for request in ["/api/seen", "/api/seen --oauth2-bearer t0k", "/api/seen?access_token=", "/nowhere"] {
        assert_eq!(server.curl(request).0, 401, "{request}");
    }
    assert_eq!(server.ok("/api/seen --oauth2-bearer t0k+n -H host:agent.example"), r#"[null,"/api/seen"]"#);
    assert_eq!(
        server.ok("/api/seen'?access_token=t0k%2Bn&a=1' --oauth2-bearer own"),
        r#"["Bearer own","/api/seen?a=1"]"#
    );
    assert_eq!(server.curl("/api/seen --oauth2-bearer t0k+n -H origin:https://site.example").0, 403);
    let port = server.url.rsplit(':').next().unwrap();
    project.sh(&format!("timeout 60 bailiwick serve --port {port}")).ends(1, "cannot listen on");
}

#[test]
fn a_body_has_a_limit() {
    let project = project("bun");
    let server = project.serve();
    project.sh("head -c 10485760 /dev/zero >most; cp most more; echo >>more").ok();
    server.ok("/api/seen --data-binary @most");
    assert_eq!(server.curl("/api/seen --data-binary @more").0, 413);
    assert_eq!(server.curl("/api/seen --data-binary @more -H transfer-encoding:chunked").0, 413);
}

#[test]
fn a_client_that_goes_away_cancels_its_work() {
    for runtime in RUNTIMES {
        let project = project(runtime);
        let server = project.serve();
        for (route, asked) in [("ask", 1), ("script", 3)] {
            let connection = send(&server, &format!("/api/{route}?prompt=stall&thread=t"));
            project.model.wait_for(asked);
            drop(connection);
            // The model never ends its reply, so only cancelling frees the thread. It is not asked for that again.
            assert_eq!(server.ok("/api/ask'?prompt=next&thread=t'"), "heard: next");
        }
        assert!(!server.log().contains("error"), "{}", server.log());
    }
}

#[test]
fn a_hundred_threads_work_at_once() {
    let (mut project, all) = (project("bun"), Barrier::new(100));
    // No request is answered until all have reached the model.
    project.model =
        Server::new(move |request| (all.wait(), Reply::text(format!("to {}", request.prompt()))).1);
    let server = project.serve();
    let connections: Vec<_> = (0..100)
        .map(|number| send(&server, &format!("/api/ask?prompt={number:02}%0A&thread={number}")))
        .collect();
    for (number, connection) in connections.into_iter().enumerate() {
        connection.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let mut lines = BufReader::new(connection).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "HTTP/1.1 200 OK");
        assert_eq!(lines.skip_while(|line| !line.is_empty()).nth(1).unwrap(), format!("to {number:02}"));
    }
    assert_eq!(project.sh("ls runs/threads").ok().lines().count(), 100);
}

#[test]
fn stopping_finishes_what_it_can_and_leaves_nothing() {
    let project = project("bun")
        .with("server/plugins/p.ts", "export default () => (setInterval(() => {}, 5), () => console.log('disposed'))")
        .with("server/api/slow.ts", "export default async () => (console.log('begun'), await new Promise(done => setTimeout(done, 300)), 'done')");
    let mut server = project.serve();
    let _endless = send(&server, "/api/script?prompt=stall");
    project.model.wait_for(1);
    let slow = send(&server, "/api/slow");
    server.logs("begun");
    assert_eq!(server.stop(), Some(0));
    assert!(std::io::read_to_string(slow).unwrap().ends_with("done"));
    assert!(server.log().contains("disposed"), "{}", server.log());
    assert_eq!(project.place.path("../tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn a_workspace_with_no_project_is_served() {
    let project = Project::bare("bun").with("agents/a/agent.md", "Help.");
    assert_eq!(json(&project.serve().curl("/api/a").1)["statusCode"], 404);
}

#[test]
fn a_budget_holds_from_the_request_after_it_is_written() {
    let project = project("bun");
    let server = project.serve();
    assert_eq!(server.ok("/api/ask?prompt=one"), "heard: one");
    project.write("AGENTS.md", "---\nbudget: 0\n---\n");
    assert_eq!((server.curl("/api/ask?prompt=two").0, project.model.requests().len()), (500, 1));
    server.logs("budget");
}
