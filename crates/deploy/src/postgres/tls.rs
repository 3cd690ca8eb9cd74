//! Whose certificate is believed.

use std::sync::Arc;

use camino::Utf8PathBuf;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

type BoxError = Box<dyn std::error::Error>;

#[derive(Debug, Clone)]
pub(super) enum Trust {
    /// The machine's roots.
    System,
    /// The certificates in `sslrootcert`.
    File(Utf8PathBuf),
    /// libpq's `require`: encrypted, to whoever answers.
    Anyone,
}

impl Trust {
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect> {
        self.config().map(MakeRustlsConnect::new).map_err(|error| match self {
            Self::File(file) => Error::Database(format!("cannot use the certificates in {file}: {error}")),
            _ => Error::Database(format!("cannot set up TLS: {error}")),
        })
    }

    fn config(&self) -> Result<ClientConfig, BoxError> {
        #[expect(deprecated, reason = "the alternative, aws-lc, takes minutes to compile")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier: Arc<dyn ServerCertVerifier> = match self {
            Self::System => Arc::new(rustls_platform_verifier::Verifier::new(Arc::clone(&provider))?),
            Self::Anyone => {
                Arc::new(Verifier { provider: Arc::clone(&provider), listed: Vec::new(), chain: None })
            }
            Self::File(file) => {
                let listed = CertificateDer::pem_file_iter(file)?.collect::<Result<Vec<_>, _>>()?;
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(listed.iter().cloned());
                let chain = WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                    .build()?;
                Arc::new(Verifier { provider: Arc::clone(&provider), listed, chain: Some(chain) })
            }
        };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
    }
}

/// Believes a certificate that is itself listed, since a self-signed one usually forms no valid chain, and any
/// other as `chain` does. With no `chain` it believes all.
#[derive(Debug)]
struct Verifier {
    provider: Arc<CryptoProvider>,
    listed: Vec<CertificateDer<'static>>,
    chain: Option<Arc<WebPkiServerVerifier>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chain.as_ref().filter(|_| !self.listed.contains(certificate)) {
            Some(chain) => chain.verify_server_cert(certificate, intermediates, name, ocsp, now),
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
