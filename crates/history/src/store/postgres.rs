//! Connects to PostgreSQL with libpq's settings for TLS and the password.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flakelab_common::UserError;
use percent_encoding::percent_decode_str;
use postgres::config::SslMode;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Unlike libpq, it checks the certificate whenever TLS is used.
pub fn connect(url: &str) -> Result<postgres::Client> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let mut parameters: Vec<_> = query.split('&').filter(|pair| !pair.is_empty()).collect();
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    // The driver refuses what it does not know.
    let mut take = |name: &str| {
        let pair = parameters.extract_if(.., |pair| pair.split('=').next() == Some(name)).last();
        let given = pair.and_then(|pair| pair.split_once('=')).map(|(_, value)| percent_decode_str(value));
        given.map(|value| value.decode_utf8_lossy().into()).or_else(|| variable(&format!("PG{}", name.to_uppercase())))
    };
    let (mode, roots) = (take("sslmode").unwrap_or("prefer".into()), take("sslrootcert"));

    let mut config: postgres::Config = format!("{address}?{}", parameters.join("&")).parse()?;
    config.connect_timeout(*config.get_connect_timeout().unwrap_or(&Duration::from_secs(10)));
    if let Some(password) = variable("PGPASSWORD").filter(|_| config.get_password().is_none()) {
        config.password(password);
    }
    config.ssl_mode(match mode.as_str() {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => {
            let next_step = "Use disable, allow, prefer, require, verify-ca or verify-full.";
            return Err(UserError::new(format!("`{mode}` is not an sslmode"), next_step).into());
        }
    });

    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let verifier = Verifier {
        trusted: if mode == "disable" { Vec::new() } else { certificates(roots.as_deref())? },
        checks_name: mode != "verify-ca",
        algorithms: provider.signature_verification_algorithms,
    };
    let tls = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    let tls = tls.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    Ok(config.connect(MakeRustlsConnect::new(tls))?)
}

fn certificates(file: Option<&str>) -> Result<Vec<CertificateDer<'static>>, UserError> {
    let Some(file) = file.filter(|&file| file != "system") else {
        return Ok(rustls_native_certs::load_native_certs().certs);
    };
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|error| {
        UserError::new(format!("cannot read {file}: {error}"), "Give sslrootcert a file of certificates in PEM form.")
    })
}

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(own)?;
        // A self-signed certificate is its own authority, which a chain may not end in.
        if !self.trusted.iter().any(|trusted| trusted[..] == own[..]) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.trusted.iter().map(|trusted| trusted[..].into()));
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
