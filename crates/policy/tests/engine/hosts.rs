use bailiwick_policy::Decision;
use serde_json::json;

use crate::{check, layer, policy};

#[test]
fn a_star_grants_only_public_hosts_in_any_spelling() {
    let policy =
        policy(json!({"network": {"allow": "*", "deny": ["203.0.113.0/24", "BÜCHER.example.", "*:25"]}}));
    check(
        "allow example.org:443
        allow 198.51.100.1:80
        allow [2001:db8::1]:80
        deny example.org:25
        deny app.localhost:80
        deny LOCALHOST.:80
        deny 127.1:80
        deny 0x7f.0.0.1:80
        deny 017700000001:80
        deny １２７．０．０．１:80
        deny 0:80
        deny 10.1.2.3:80
        deny 172.16.0.1:80
        deny 169.254.1.1:80
        deny 100.64.0.1:80
        deny [::]:80
        deny [fd00::1]:80
        deny [fe80::1]:80
        deny [::ffff:7f00:1]:80
        deny [64:ff9b::10.0.0.1]:80
        deny 0xcb007109:80
        deny [64:ff9b::203.0.113.9]:80
        deny shop.xn--bcher-kva.example:443",
        |endpoint| policy.connect(endpoint),
    );
}

#[test]
fn a_request_that_is_no_host_is_denied() {
    let policy = policy(json!({"network": {"allow": true}}));
    check(
        "allow localhost:80
        deny example.org
        deny example.org:0
        deny example.org:65536
        deny example.org:+80
        deny :80
        deny a..b:80
        deny a b:80
        deny a/b:80
        deny *.a:80
        deny 1.2.3.4.5:80
        deny 256.1.1.1:80
        deny a.09:80
        deny ::1:80
        deny [a.b]:80
        deny [fe80::1%eth0]:80
        deny https://example.org:443",
        |endpoint| policy.connect(endpoint),
    );
}

#[test]
fn ranges_take_ports_and_lists_take_exceptions() {
    let policy = policy(json!({"network": {
        "allow": ["10.0.0.0/8:5432", "fd00::/8", "[2001:db8::/32]:443", "*.corp.example", "!hr.corp.example", "::ffff:192.0.2.0/120"],
        "deny": ["ci.corp.example", "!status.ci.corp.example"],
    }}));
    check(
        "allow 10.9.9.9:5432
        deny 10.9.9.9:22
        allow [fd00::9]:1
        allow [2001:db8::9]:443
        deny [2001:db8::9]:80
        allow 192.0.2.1:80
        deny eu.hr.corp.example:443
        allow status.ci.corp.example:443
        deny a.status.ci.corp.example:443",
        |endpoint| policy.connect(endpoint),
    );
}

#[test]
fn a_name_is_worth_looking_up_only_if_some_port_could_pass_every_layer() {
    let base = policy(
        json!({"network": {"allow": ["a.example:443", "b.example"], "deny": "b.example:22", "escalate": "c.example"}}),
    );
    assert_eq!(
        ["A.example.", "b.example", "c.example", "d.example"].map(|name| base.could_connect(name)),
        [true, true, true, false]
    );
    let narrowed = base.narrow(layer(json!({"network": {"allow": "*:80"}}))).unwrap();
    assert_eq!(["a.example", "b.example"].map(|name| narrowed.could_connect(name)), [false, true]);
    assert!(base.grants_network() && !policy(json!({})).grants_network());
}

#[test]
fn a_name_may_lead_only_where_it_is_meant_to() {
    let policy = policy(
        json!({"network": {"allow": ["*.wild.example", "named.example", "10.1.0.0/16"], "deny": "10.9.0.0/16"}}),
    );
    let dial = |name, address: &str| policy.dial(name, address.parse().unwrap(), 443).decision();
    assert_eq!(dial("a.wild.example", "198.51.100.1"), Decision::Allow);
    assert_eq!(dial("a.wild.example", "::ffff:127.0.0.1"), Decision::Deny);
    assert_eq!(dial("a.wild.example", "10.1.0.1"), Decision::Allow);
    assert_eq!(dial("named.example", "10.2.0.1"), Decision::Allow);
    assert_eq!(dial("named.example", "10.9.0.1"), Decision::Deny);
}
