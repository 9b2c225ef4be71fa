//! TLS for outgoing requests. The roots are the system's, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names.

use super::{Error, Result};
use std::io;
use std::sync::{Arc, OnceLock};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

/// Reads the roots, which takes some milliseconds.
fn new_connector() -> Result<TlsConnector> {
    let found = rustls_native_certs::load_native_certs();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        let message = "the host has no root certificates: install some, or set SSL_CERT_FILE to a file of them";
        return Err(Error::InternalError(Some(message.into())));
    }
    // The provider is named, since the process's default is ambiguous in a host that has a second one.
    #[allow(deprecated, reason = "the other provider would add minutes of C to every host's build")]
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| Error::Tls(io::Error::other(error)))?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}

pub(super) async fn connect(host: &str, stream: TcpStream) -> Result<TlsStream<TcpStream>> {
    static CONNECTOR: OnceLock<TlsConnector> = OnceLock::new();
    let name = ServerName::try_from(host)?.to_owned();
    let connector = match CONNECTOR.get() {
        Some(connector) => connector,
        None => {
            let new = tokio::task::spawn_blocking(new_connector).await.map_err(|error| Error::Tls(error.into()))??;
            CONNECTOR.get_or_init(|| new)
        }
    };
    connector.connect(name, stream).await.map_err(Error::Tls)
}

pub(super) fn is_about_certificate(error: &io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented))
}
