//! Carries sqlx's connections from a private socket to the server, over TLS that trusts only the named authorities.

use std::{io, sync::Arc, time::Duration};

use sea_orm::sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UnixListener},
};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        self, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
        client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
        server::ParsedCertificate,
    },
};
use tokio_util::task::AbortOnDropHandle;

use super::{Relay, Trust};
use crate::{
    schema::{Error, Result},
    store::postgres::MOST_WAIT,
};

/// PostgreSQL's request to go on in TLS: its length, and its code.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

#[derive(Debug)]
struct Verifier {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(own)?;
        match rustls::client::verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            chain,
            now,
            self.algorithms.all,
        ) {
            // A self-signed certificate is its own authority. That is objected to only once its dates have passed.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if self.certificates.contains(own) => {}
            outcome => outcome?,
        }
        if self.checks_name {
            rustls::client::verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn unusable(parameter: &str, error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("{parameter} cannot be used: {error}."))
}

fn connector(Trust { roots, checks_name, identity }: Trust) -> Result<TlsConnector> {
    let read = |parameter, file| {
        CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|error| unusable(parameter, error))
    };
    let certificates =
        roots.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), |file| read("sslrootcert", file))?;
    let (provider, mut roots) = (aws_lc_rs::default_provider(), RootCertStore::empty());
    if roots.add_parsable_certificates(certificates.iter().cloned()).0 == 0 {
        return Err(unusable("sslrootcert", "it has no certificate"));
    }
    let verifier =
        Verifier { certificates, roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let config = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    let config = config.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let config = match identity {
        None => config.with_no_client_auth(),
        Some((certificate, key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable("sslkey", error))?;
            config
                .with_client_auth_cert(read("sslcert", certificate)?, key)
                .map_err(|error| unusable("sslcert", error))?
        }
    };
    Ok(Arc::new(config).into())
}

struct Server {
    address: (String, u16),
    name: ServerName<'static>,
    connector: TlsConnector,
}

impl Server {
    async fn connect(&self) -> io::Result<TlsStream<TcpStream>> {
        let handshake = async {
            let mut stream = TcpStream::connect(&self.address).await?;
            stream.set_nodelay(true)?;
            stream.write_all(&SSL_REQUEST).await?;
            match stream.read_u8().await? {
                b'S' => self.connector.connect(self.name.clone(), stream).await,
                _ => Err(io::Error::other("the server does not offer TLS")),
            }
        };
        tokio::time::timeout(MOST_WAIT, handshake).await?
    }

    async fn relay(self: Arc<Self>, listener: UnixListener) {
        loop {
            let Ok((mut local, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let server = self.clone();
            tokio::spawn(async move {
                match server.connect().await {
                    Ok(mut remote) => drop(tokio::io::copy_bidirectional(&mut local, &mut remote).await),
                    Err(error) => tracing::warn!(%error, "no TLS connection to PostgreSQL"),
                }
            });
        }
    }
}

pub async fn verified(
    options: PgConnectOptions,
    address: Option<String>,
    trust: Trust,
) -> Result<(PgConnectOptions, Option<Relay>)> {
    let (host, port) = (options.get_host().trim_matches(['[', ']']).to_owned(), options.get_port());
    let name = ServerName::try_from(host.clone()).map_err(|error| unusable("The host", error))?;
    let server = Arc::new(Server { address: (address.unwrap_or(host), port), name, connector: connector(trust)? });
    // Once here, where the operator gets to see why it fails.
    let first = server.connect().await;
    drop(
        first
            .map_err(|error| Error::invalid(format!("There is no TLS connection to a trusted server: {error}.")))?
            .shutdown()
            .await,
    );

    let folder = tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir()?;
    let listener = UnixListener::bind(folder.path().join(format!(".s.PGSQL.{port}")))?;
    let options = options.socket(folder.path()).ssl_mode(PgSslMode::Disable);
    Ok((options, Some(Box::new((AbortOnDropHandle::new(tokio::spawn(server.relay(listener))), folder)))))
}
