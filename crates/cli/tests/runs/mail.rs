//! Email over TLS, which takes the process's own trusted certificates.

use std::io::Write;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use test_support::mail::{Relay, take_mail};

use crate::{DESK, Home};

/// A relay for `localhost` that keeps only what comes over TLS. Its certificate is in `relay.pem`.
fn relay(home: &Home, starts_plain: bool) -> Relay {
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout relay.key -out relay.pem \
                -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    test_support::Ran::of(&mut home.shell(make)).ok();
    let (certificate, key) = (
        CertificateDer::from_pem_file(home.path("relay.pem")).unwrap(),
        PrivateKeyDer::from_pem_file(home.path("relay.key")).unwrap(),
    );
    #[expect(deprecated, reason = "it is what the product uses")]
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Arc::new(
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .unwrap(),
    );
    Relay::listen(move |mut stream, _, keep| {
        if starts_plain {
            stream.write_all(b"220 here\r\n").unwrap();
            take_mail(&mut stream, &|_| ());
        }
        let mut secure = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
        if starts_plain || secure.write_all(b"220 here\r\n").is_ok() {
            take_mail(&mut secure, keep);
        }
    })
}

#[test]
fn email_goes_over_tls_to_a_relay_that_is_trusted_and_to_no_other() {
    for (scheme, query, is_trusted) in
        [("smtps", "", true), ("smtp", "?tls=required", true), ("smtps", "", false)]
    {
        let mut home = Home::echoing();
        let relay = relay(&home, scheme == "smtp");
        home.write("acme/AGENTS.md", "---\nnotify: { email: ops@acme.example, events: completed }\n---");
        home.variables = vec![(
            "BAILIWICK_SMTP_URL",
            format!("{scheme}://ops:p%40ssword@localhost:{}{query}", relay.port),
        )];
        home.variables.extend(is_trusted.then(|| ("SSL_CERT_FILE", home.path("relay.pem").into_string())));

        let run = home.json(DESK, &["run", "a", "say Pão"]);
        assert_eq!(run["notifications"][0]["delivered"], is_trusted, "{run}");
        assert!(run["status"] == "completed" && !run.to_string().contains("ssword"));
        let is_whole = |message: &&String| {
            message.contains("AUTH PLAIN AG9wcwBwQHNzd29yZA==") && message.contains("P=C3=A3o")
        };
        assert_eq!(relay.all().iter().filter(is_whole).count(), usize::from(is_trusted), "{:?}", relay.all());
    }
}
