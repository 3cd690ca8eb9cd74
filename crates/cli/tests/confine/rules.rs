//! Hosts, commands and limits under `exec`. The library's own tests go further into each.

use crate::fixture::Place;

/// The start of a line that runs a command under a policy, with both test names leading to loopback.
fn exec(policy: &str) -> String {
    let options = "--resolve api.test=127.0.0.1 --resolve other.test=127.0.0.1";
    format!("echo '{policy}' > ../policy.yaml; bailiwick exec --policy ../policy.yaml {options}")
}

/// In a network of its own, serves the project over HTTP and TLS, and a greeting over plain TCP, and runs its argument.
const SERVE: &str = r#"#!/usr/bin/env python3
import http.server as h, os, socketserver, ssl, sys, threading
class Greeter(socketserver.BaseRequestHandler):
    def handle(self): self.request.sendall(b"hello")
os.system("ip link set lo up")
h.SimpleHTTPRequestHandler.log_message = lambda *_: None
plain, secure = (socketserver.TCPServer(("127.0.0.1", port), h.SimpleHTTPRequestHandler) for port in (80, 443))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); context.load_cert_chain("cert.pem", "key.pem")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
for server in plain, secure, socketserver.TCPServer(("127.0.0.1", 7), Greeter):
    threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(os.system(open(sys.argv[1]).read()) != 0)
"#;

/// Prints what each client gets from the host `$1`.
const CLIENTS: &str = r#"#!/bin/sh
export CURL_CA_BUNDLE=cert.pem NODE_EXTRA_CA_CERTS=cert.pem SSL_CERT_FILE=cert.pem GIT_SSL_CAINFO=cert.pem
for url in http://$1 https://$1; do
    curl -s $url
    node -e 'fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t), () => {})' $url
    python3 -Sc 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode(), end="")' $url
    git ls-remote $url/repo.git | grep -o hello | tr -d '\n'
done 2>/dev/null
bash -c "cat </dev/tcp/$1/7" 2>/dev/null || :
"#;

#[test]
fn real_clients_reach_an_allowed_name_and_no_other() {
    let place = Place::new().with("index.html", "hello").with("serve", SERVE).with("clients", CLIENTS);
    let prepare = "git init -qb hello work; git -C work commit -qm one --allow-empty
        git clone -q --bare work repo.git; git -C repo.git update-server-info; rm -rf work
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
            -subj /CN=api.test -addext subjectAltName=DNS:api.test,DNS:other.test";
    place.sh(prepare).ok();
    let under = |grant: &str| {
        let policy = format!("{{fs: {{read: ./**}}, network: {{allow: {grant}}}, proc: {{allow: true}}}}");
        std::fs::write(place.path("run"), format!("{} -- ./clients api.test", exec(&policy))).unwrap();
        place.sh("unshare --map-root-user --net ./serve run")
    };
    assert_eq!(under("api.test").ok(), "hello".repeat(9));
    assert_eq!(under("other.test").ends(0, "`api.test` in network.allow").stdout, "");
    assert_eq!(under("\"api.test:443\"").ends(0, "`api.test:80` is denied").stdout, "hello".repeat(4));
}

/// In a network of its own, is the machine's name server, which knows no name, and prints what it was asked while its
/// argument ran.
const NAME_SERVER: &str = r#"#!/usr/bin/env python3
import os, socket, sys, threading
os.system("ip link set lo up; echo nameserver 127.0.0.1 > resolv.conf; mount --bind resolv.conf /etc/resolv.conf")
server, asked = socket.socket(type=socket.SOCK_DGRAM), set()
server.bind(("127.0.0.1", 53))
def serve():
    while True:
        query, client = server.recvfrom(512)
        asked.add(query[13:13 + query[12]].decode())
        server.sendto(query[:2] + b"\x81\x83" + query[4:], client)
threading.Thread(target=serve, daemon=True).start()
os.system(open(sys.argv[1]).read())
print(*sorted(asked))
"#;

#[test]
fn no_lookup_of_a_refused_name_leaves() {
    let place = Place::new().with("serve", NAME_SERVER);
    let under = |grant: &str| {
        let policy = format!("{{network: {{allow: [{grant}]}}, proc: {{allow: true}}}}");
        place.write("run", format!("{} -- curl -s one.test two.test", exec(&policy)));
        place.sh("unshare --map-root-user --net --mount ./serve run")
    };
    assert_eq!(under("one.test, two.test").ok(), "one two\n");
    assert_eq!(under("one.test").ends(0, "`two.test` in network.allow").stdout, "one\n");
}

#[test]
fn a_push_works_and_a_forced_one_is_refused_however_deep() {
    let place = Place::new()
        .with("deep", "#!/bin/sh\necho $1 | env sh -c 'xargs git -C /tmp/work push -q ../remote main'");
    let push = |deny: &str, option: &str| {
        let policy =
            format!(r#"{{fs: {{read: ./**}}, proc: {{allow: ["git *", "./deep *"], deny: [{deny}]}}}}"#);
        let prepare = "git init -q --bare /tmp/remote; git init -qb main /tmp/work; git -C /tmp/work commit -qm one --allow-empty";
        let script = format!("{prepare}; ./deep {option}; git -C /tmp/remote log --format=%an main");
        place.sh(&format!("{} -- sh -ec '{script}'", exec(&policy)))
    };
    assert_eq!(push("", "--force").ok(), "test\n");
    assert_eq!(push("git push --force*", "").ok(), "test\n");
    push("git push --force*", "--force").ends(126, "it matches `git push --force*` in proc.deny");
}

#[test]
fn limits_hold_or_are_named_gaps() {
    let place = Place::new();
    let under = |limits: &str, words: &str| {
        place.sh(&format!("{} -- {words}", exec(&format!("{{proc: {{allow: true}}, limits: {{{limits}}}}}"))))
    };
    let (hold, fork) =
        ("python3 -Sc 'b\"x\" * 100_000_000'", "sh -ec 'for _ in 1 2 3 4 5 6; do sleep 30 & done'");
    under("", hold).ok();
    under("", fork).ok();
    if place.has("cgroups") {
        under("memory: 50MiB", hold).ends(137, "limits.memory");
    } else {
        under("memory: 50MiB", hold).ends(125, "--accept-gap memory-limit");
    }
    if place.has("cgroups") || !rustix::process::geteuid().is_root() {
        under("processes: 4", fork).ends(2, "limits.processes");
    } else {
        under("processes: 4", fork).ends(125, "--accept-gap process-limit");
    }
}
