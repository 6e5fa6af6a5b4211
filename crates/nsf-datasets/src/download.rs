//! Downloads one address, with retries, a progress bar, a stall timeout and the system's certificates.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

/// No file of a manifest is larger.
const MAX_DOWNLOAD_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub(crate) struct RetryPolicy {
    attempt_count: u32,
    /// The wait before the second attempt. It doubles each time.
    first_delay: Duration,
    /// An attempt fails after this long with no data. A slow transfer has no time limit.
    stall_timeout: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { attempt_count: 3, first_delay: Duration::from_secs(1), stall_timeout: Duration::from_secs(20) }
    }
}

fn request_body(agent: &ureq::Agent, address: &str) -> Result<Vec<u8>> {
    let mut body = agent.get(address).call()?.into_body();
    let style = ProgressStyle::with_template("{wide_msg} {bytes}/{total_bytes}, {bytes_per_sec}")?;
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(address.to_owned());
    let mut bytes = Vec::new();
    let outcome = bar.wrap_read(body.with_config().limit(MAX_DOWNLOAD_BYTES).reader()).read_to_end(&mut bytes);
    bar.finish_and_clear();
    outcome?;
    Ok(bytes)
}

/// Whether the server has refused the request for good.
fn is_permanent(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(code @ 400..500)) if ![408, 429].contains(code))
}

pub(crate) fn download(address: &str, policy: RetryPolicy) -> Result<Vec<u8>> {
    #[expect(deprecated, reason = "ring builds quickly, and public files with checksums need no post-quantum secrecy")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_resolve(Some(policy.stall_timeout))
        .timeout_connect(Some(policy.stall_timeout))
        .timeout_per_read(Some(policy.stall_timeout))
        .build()
        .new_agent();
    for attempt in 1..policy.attempt_count {
        match request_body(&agent, address) {
            Err(error) if !is_permanent(&error) => {
                _ = writeln!(std::io::stderr(), "warning: {address}: {error:#}; trying again");
                std::thread::sleep(policy.first_delay * 2u32.pow(attempt - 1));
            }
            outcome => return outcome,
        }
    }
    request_body(&agent, address)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;

    const POLICY: RetryPolicy =
        RetryPolicy { attempt_count: 3, first_delay: Duration::ZERO, stall_timeout: Duration::from_secs(1) };
    const COMPLETE: &str = "200 OK\r\nContent-Length: 4\r\n\r\ndata";
    const STALLED: &str = "200 OK\r\nContent-Length: 4\r\n\r\nda";

    /// A local server that sends each response in turn, and holds its connection open until the client closes it.
    fn serve_responses(responses: &'static [&'static str]) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}/file", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for response in responses {
                let stream = listener.accept().unwrap().0;
                let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
                lines.by_ref().take_while(|line| !line.is_empty()).for_each(drop);
                write!(&stream, "HTTP/1.1 {response}").unwrap();
                lines.for_each(drop);
            }
        });
        address
    }

    #[test]
    fn a_server_error_and_a_stall_are_retried() {
        let address =
            serve_responses(&["503 Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", STALLED, COMPLETE]);
        assert_eq!(download(&address, POLICY).unwrap(), b"data");
    }

    #[test]
    fn a_missing_file_is_not_retried() {
        let address = serve_responses(&["404 Not Found\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", COMPLETE]);
        assert!(download(&address, POLICY).unwrap_err().to_string().contains("404"));
    }
}
