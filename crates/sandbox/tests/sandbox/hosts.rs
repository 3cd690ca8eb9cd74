//! The gateway, against servers that each test starts on loopback, with a resolver of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::{io, process, thread};

use bailiwick_policy::{Answer, Refusal, RefusalCause};
use bailiwick_sandbox::{Proxy, Sandbox};
use serde_json::{Value, json};

use crate::project::{Project, Runs, answering};

type Log = Arc<Mutex<Vec<String>>>;

/// Serves each connection on a thread, for as long as the tests run.
fn serve(address: &str, handle: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> u16 {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handle = handle.clone();
            thread::spawn(move || handle(stream));
        }
    });
    port
}

fn read_head(stream: &TcpStream) -> Vec<String> {
    BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// An HTTP server that answers "hello", and the heads of the requests that have reached it.
fn web(address: &str) -> (u16, Log) {
    let log = Log::default();
    let heard = log.clone();
    let port = serve(address, move |mut stream| {
        while let head @ [_, ..] = &read_head(&stream)[..] {
            heard.lock().unwrap().push(head.join("\n"));
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")?;
        }
        Ok(())
    });
    (port, log)
}

/// A sandbox in which every name leads to loopback, and the names that have been looked up.
fn online(project: &Project, network: Value) -> (Sandbox, Log) {
    let lookups = Log::default();
    let asked = lookups.clone();
    let resolver = move |name: &str| {
        asked.lock().unwrap().push(name.to_owned());
        Ok(vec![IpAddr::V4(Ipv4Addr::LOCALHOST)])
    };
    (project.sandbox(json!({"fs": {"write": "./**"}, "network": network})).resolver(resolver), lookups)
}

/// Serves the project's `site` folder with Python, over HTTP and over TLS as `api.test` and `other.test`.
struct Site {
    server: process::Child,
    ports: [u16; 2],
}

impl Site {
    fn start(project: &Project) -> Self {
        project.host(
            "mkdir site; printf hello > site/index.html; git init -qb main work; git -C work commit -qm one --allow-empty
             git clone -q --bare work site/repo.git; git -C site/repo.git update-server-info; rm -rf work
             openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                 -subj /CN=api.test -addext subjectAltName=DNS:api.test,DNS:other.test",
        );
        let script = "import http.server as h, ssl, threading, functools
handler = functools.partial(h.SimpleHTTPRequestHandler, directory='site')
plain, secure = (h.ThreadingHTTPServer(('127.0.0.1', 0), handler) for _ in 'ab')
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); context.load_cert_chain('cert.pem', 'key.pem')
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=plain.serve_forever).start()
print(plain.server_port, secure.server_port, flush=True); secure.serve_forever()";
        let mut python = process::Command::new("python3");
        python
            .args(["-c", script])
            .current_dir(&project.root)
            .stdout(process::Stdio::piped())
            .stderr(process::Stdio::null());
        let mut server = python.spawn().unwrap();
        let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let ports: Vec<_> = line.split(' ').map(|port| port.parse().unwrap()).collect();
        Self { server, ports: ports.try_into().unwrap() }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
    }
}

#[test]
fn real_clients_reach_an_allowed_name_and_no_other() {
    let project = Project::new();
    let site = Site::start(&project);
    let clients = [
        ("curl -sS $URL", "hello"),
        (
            r#"node -e 'fetch(process.env.URL).then(r => r.text()).then(t => process.stdout.write(t))'"#,
            "hello",
        ),
        (
            r#"python3 -c 'import os, urllib.request as u; print(u.urlopen(os.environ["URL"]).read().decode(), end="")'"#,
            "hello",
        ),
        ("git clone -q $URL/repo.git /tmp/clone; git -C /tmp/clone log --format=%s", "one\n"),
    ];
    let (mut sandbox, lookups) = online(&project, json!({"allow": "api.test"}));
    let (granted, _) = online(&project, json!({"allow": "other.test"}));
    for name in ["CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "GIT_SSL_CAINFO"] {
        sandbox = sandbox.env(name, project.root.join("cert.pem"));
    }
    for (client, expected) in clients {
        for (scheme, port) in ["http", "https"].into_iter().zip(site.ports) {
            assert_eq!(
                sandbox.clone().env("URL", format!("{scheme}://api.test:{port}")).sh(client).ok(),
                expected
            );
        }
        let other = format!("http://other.test:{}", site.ports[0]);
        assert_eq!(granted.clone().env("URL", &other).sh(client).ok(), expected);
        sandbox.clone().env("URL", other).sh(client).refused("`other.test` in network.allow");
    }
    assert!(lookups.lock().unwrap().iter().all(|name| name == "api.test"));
}

#[test]
fn a_tls_name_that_differs_from_the_one_looked_up_is_judged() {
    let project = Project::new();
    let site = Site::start(&project);
    let fronted =
        format!("curl -sS --cacert cert.pem --connect-to ::api.test: https://other.test:{}", site.ports[1]);
    assert_eq!(online(&project, json!({"allow": ["api.test", "other.test"]})).0.sh(&fronted).ok(), "hello");
    online(&project, json!({"allow": "api.test"})).0.sh(&fronted).refused("other.test");
}

#[test]
fn an_http_name_is_judged_on_every_request() {
    let (project, (port, log)) = (Project::new(), web("127.0.0.1"));
    let fronted =
        format!("curl -sS http://api.test:{port} --next -sSH 'Host: other.test' http://api.test:{port}");
    assert_eq!(
        online(&project, json!({"allow": ["api.test", "other.test"]})).0.sh(&fronted).ok(),
        "hellohello"
    );
    log.lock().unwrap().clear();
    online(&project, json!({"allow": "api.test"})).0.sh(&fronted).refused("other.test");
    assert!(matches!(&log.lock().unwrap()[..], [first] if first.contains("Host: api.test")));
}

#[test]
fn plain_tcp_works_whoever_speaks_first() {
    let project = Project::new();
    let echo = serve("127.0.0.1", |mut stream| {
        stream.write_all(b"220 ready\n")?;
        io::copy(&mut &stream, &mut &stream).map(drop)
    });
    let client = format!(
        r#"python3 -c '
import socket, threading
s = socket.create_connection(("api.test", {echo}), 20); f = s.makefile("rb")
print(f.readline()); s.sendall(b"no newline"); print(f.read(10))
threading.Thread(target=lambda: (s.sendall(b"x" * 20_000_000), s.shutdown(socket.SHUT_WR))).start()
print(len(f.read()))'"#
    );
    let (sandbox, _) = online(&project, json!({"allow": "api.test"}));
    assert_eq!(sandbox.sh(&client).ok(), "b'220 ready\\n'\nb'no newline'\n20000000\n");
}

#[test]
fn only_the_granted_port_is_reached() {
    let (project, (granted, _), (other, log)) = (Project::new(), web("127.0.0.1"), web("127.0.0.1"));
    let fetch = |port| format!("curl -sS http://api.test:{port}");
    online(&project, json!({"allow": "api.test"})).0.sh(&fetch(other)).ok();
    let (sandbox, _) = online(&project, json!({"allow": format!("api.test:{granted}")}));
    sandbox.sh(&fetch(granted)).ok();
    sandbox.sh(&fetch(other)).refused(&format!("api.test:{other}"));
    assert_eq!(log.lock().unwrap().len(), 1);
}

#[test]
fn a_lookup_alone_asks_no_one() {
    let project = Project::new();
    let (sandbox, lookups) = online(&project, json!({"allow": "*.api.test", "deny": "bad.api.test"}));
    sandbox.sh("getent ahostsv4 some-data.api.test").ok();
    online(&project, json!({"allow": "*.api.test"})).0.sh("getent ahostsv4 x.bad.api.test").ok();
    assert_eq!(
        sandbox.sh("getent ahostsv4 x.bad.api.test").refused("x.bad.api.test").ruling.rule.as_deref(),
        Some("bad.api.test")
    );
    project.sandbox(json!({})).sh("getent ahostsv4 some-data.api.test").refused("some-data.api.test");
    assert!(lookups.lock().unwrap().is_empty());
}

#[test]
fn a_name_may_not_lead_where_the_policy_does_not() {
    let (project, (port, log)) = (Project::new(), web("127.0.0.1"));
    let fetch = format!("curl -sS http://a.api.test:{port}");
    online(&project, json!({"allow": "a.api.test"})).0.sh(&fetch).ok();
    online(&project, json!({"allow": "*.api.test"})).0.sh(&fetch).refused("only a wildcard grants it");
    online(&project, json!({"allow": "a.api.test", "deny": "127.0.0.0/8"}))
        .0
        .sh(&fetch)
        .refused("127.0.0.0/8");
    assert_eq!(log.lock().unwrap().len(), 1);
}

#[test]
fn the_hosts_loopback_is_reached_only_where_it_is_granted() {
    let (project, (granted, _), (other, log)) = (Project::new(), web("127.0.0.1"), web("127.0.0.2"));
    let by_address = format!("curl -sS http://127.0.0.2:{other}");
    online(&project, json!({"allow": format!("127.0.0.2:{other}")})).0.sh(&by_address).ok();
    let (sandbox, _) = online(&project, json!({"allow": format!("localhost:{granted}")}));
    assert_eq!(sandbox.sh(&format!("curl -sS localhost:{granted} 127.0.0.1:{granted}")).ok(), "hellohello");
    sandbox.sh(&by_address).fails_with("Failed to connect").refused("network.allow");
    project
        .sandbox(json!({}))
        .sh(&format!("curl -sS localhost:{granted}"))
        .fails_with("Failed to connect")
        .refused("network.allow");
    assert_eq!(log.lock().unwrap().len(), 1);
}

#[test]
fn the_sandbox_can_use_servers_of_its_own() {
    let project = Project::new();
    let (taken_on_the_host, _) = web("127.0.0.1");
    let script = format!(
        r#"python3 -c '
import socket
server = socket.create_server(("127.0.0.1", {taken_on_the_host})); client = socket.create_connection(("localhost", {taken_on_the_host}))
server.accept()[0].sendall(b"own"); print(client.recv(3))'"#
    );
    for network in [json!({}), json!({"allow": "api.test"}), json!({"allow": "localhost"})] {
        assert_eq!(online(&project, network).0.sh(&script).ok(), "b'own'\n");
    }
}

#[test]
fn many_connections_at_once_all_arrive() {
    let (project, (port, log)) = (Project::new(), web("127.0.0.1"));
    let fetch = format!(
        "curl -sS --parallel --parallel-immediate -H 'Connection: close' 'http://api.test:{port}/[1-200]'"
    );
    assert_eq!(online(&project, json!({"allow": "api.test"})).0.sh(&fetch).ok(), "hello".repeat(200));
    assert_eq!(log.lock().unwrap().len(), 200);
}

/// A process that the host is starting holds a copy of each of its descriptors, the gateway's listeners among them.
#[test]
fn connections_arrive_while_the_host_starts_processes() {
    let (project, (port, _), is_done) = (Project::new(), web("127.0.0.1"), AtomicBool::new(false));
    let client = format!(
        r#"python3 -Sc 'import socket
for _ in range(300): socket.create_connection(("api.test", {port})).close()'"#
    );
    // A long search keeps each from its exec, which would close the copies.
    let mut slow = process::Command::new("true");
    slow.env("PATH", "/no/such:".repeat(5000) + "/bin");
    let run = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                slow.status().unwrap();
            }
        });
        let run = online(&project, json!({"allow": "api.test"})).0.sh(&client);
        is_done.store(true, Relaxed);
        run
    });
    run.ok();
}

#[test]
fn an_escalated_host_is_not_looked_up_before_it_is_approved() {
    let (project, (port, _)) = (Project::new(), web("127.0.0.1"));
    let fetch = format!("curl -sS http://api.test:{port}");
    let (sandbox, lookups) = online(&project, json!({"escalate": "api.test"}));
    let (approvals, questions) = answering(Answer::Once);
    assert_eq!(sandbox.clone().approvals(approvals).sh(&fetch).ok(), "hello");
    assert_eq!((questions.lock().unwrap().len(), lookups.lock().unwrap().len()), (1, 1));
    assert_eq!(sandbox.sh(&fetch).refused("`api.test` in network.escalate").cause, RefusalCause::NoApprover);
    assert_eq!(lookups.lock().unwrap().len(), 1);
}

#[test]
fn the_host_can_connect_under_the_same_rules() {
    let (project, (port, _)) = (Project::new(), web("127.0.0.1"));
    let (sandbox, _) = online(&project, json!({"allow": ["api.test", "*.api.test"]}));
    assert_eq!(sandbox.connect("api.test", port).unwrap().peer_addr().unwrap().port(), port);
    let (granted, _) = online(&project, json!({"allow": ["other.test", "a.api.test"]}));
    let refusal = |host| sandbox.connect(host, port).unwrap_err().downcast::<Refusal>().unwrap().to_string();
    for (host, reason) in [("other.test", "network.allow"), ("a.api.test", "only a wildcard grants it")] {
        granted.connect(host, port).unwrap();
        assert!(refusal(host).contains(reason), "{host}");
    }
    assert!(refusal("api.test:1 HTTP/1.1\r\n").contains("host"));
}

#[test]
fn the_hosts_proxy_carries_what_is_granted() {
    let (project, (port, _), tunnels) = (Project::new(), web("127.0.0.1"), Log::default());
    let heard = tunnels.clone();
    let proxy = serve("127.0.0.1", move |mut client| {
        heard.lock().unwrap().push(read_head(&client).join("\n"));
        let server = TcpStream::connect(("127.0.0.1", port))?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut (&server).take(1 << 20), &mut &client));
            io::copy(&mut &client, &mut &server).map(drop)
        })
    });
    let proxy =
        Proxy::new(&format!("http://me:p%40ss@127.0.0.1:{proxy}")).unwrap().bypass("localhost, .direct.test");
    let (sandbox, _) = online(&project, json!({"allow": ["api.test", "a.direct.test"]}));
    let sandbox = sandbox.proxy(proxy);
    assert_eq!(sandbox.sh(&format!("curl -sS api.test:{port} a.direct.test:{port}")).ok(), "hellohello");
    let other = format!("curl -sS other.test:{port}");
    online(&project, json!({"allow": "other.test"})).0.sh(&other).ok();
    sandbox.sh(&other).refused("`other.test` in network.allow");
    let expected = format!(
        "CONNECT api.test:{port} HTTP/1.1\nHost: api.test:{port}\nProxy-Authorization: Basic bWU6cEBzcw=="
    );
    assert_eq!(*tunnels.lock().unwrap(), [expected]);
}
