//! The operator's mail server.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{
        Mailbox,
        header::{ContentType, HeaderName, HeaderValue},
    },
};
use tracing::Instrument;
use url::Url;

use crate::{
    modules::{
        deliveries::{ATTEMPT_TIME, Delivery, Outcome},
        net::is_loopback,
    },
    schema::{Error, Result, SPANS},
};

pub struct Smtp {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

/// `smtp://` needs STARTTLS beyond this machine, unless it has `tls=none`.
fn guarded_url(given: &str) -> Option<Url> {
    let mut url = Url::parse(given).ok()?;
    match (url.scheme(), url.query()) {
        ("smtp", None) if !is_loopback(&url) => url.set_query(Some("tls=required")),
        ("smtp", Some("tls=none")) => url.set_query(None),
        ("smtp", None | Some("tls=required" | "tls=opportunistic")) | ("smtps", None) => {}
        _ => return None,
    }
    Some(url)
}

/// A subject that looks like an encoded word (RFC 2047) would be decoded by its reader, unless it is encoded itself.
fn wholly_encoded(subject: &str) -> HeaderValue {
    let chars: Vec<_> = subject.chars().collect();
    let words: Vec<_> =
        chars.chunks(10).map(|part| format!("=?utf-8?b?{}?=", STANDARD.encode(String::from_iter(part)))).collect();
    HeaderValue::dangerous_new_pre_encoded(
        HeaderName::new_from_ascii_str("Subject"),
        subject.into(),
        words.join("\r\n "),
    )
}

impl Smtp {
    pub fn new(url: &str, from: &str) -> Result<Self> {
        let transport =
            guarded_url(url).and_then(|url| AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).ok());
        let wrong = "ONEFOLD_SMTP_URL must be like smtps://user:password@host or smtp://user:password@host:587, with no \
                     parameter but tls=none, tls=opportunistic or tls=required.";
        Ok(Self {
            transport: transport.ok_or_else(|| Error::invalid(wrong))?.timeout(Some(ATTEMPT_TIME)).build(),
            from: from
                .parse()
                .map_err(|_| Error::invalid("ONEFOLD_MAIL_FROM must be like Shop <shop@example.com>."))?,
        })
    }

    pub(super) async fn send(&self, delivery: &Delivery, text: String) -> Result<Outcome> {
        let mut message = Message::builder()
            .from(self.from.clone())
            .to(Mailbox::new(None, delivery.about.parse()?))
            .subject(&delivery.subject)
            // A mail that is sent twice then shows once.
            .message_id(Some(format!("<{}@{}>", delivery.id, self.from.email.domain())))
            .header(ContentType::TEXT_PLAIN)
            .body(text)?;
        // It keeps automatic replies away (RFC 3834).
        message
            .headers_mut()
            .insert_raw(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()));
        if delivery.subject.contains("=?") {
            message.headers_mut().insert_raw(wholly_encoded(&delivery.subject));
        }
        let span = tracing::debug_span!(target: SPANS, "SMTP", otel.kind = "client");
        Ok(match tokio::time::timeout(ATTEMPT_TIME, self.transport.send(message)).instrument(span).await {
            Ok(Ok(answer)) => Outcome::Sent(format!("{} {}", answer.code(), answer.first_line().unwrap_or_default())),
            // Those of 53x are about our own credentials, which the operator can mend.
            Ok(Err(error)) if error.is_permanent() && error.status().is_some_and(|code| u16::from(code) / 10 != 53) => {
                Outcome::Refused(error.to_string())
            }
            Ok(Err(error)) => Outcome::Retry(error.to_string(), None),
            Err(_) => Outcome::Retry("The mail server did not answer in time.".into(), None),
        })
    }
}

#[test]
fn mail_leaves_the_machine_encrypted_unless_the_operator_says_otherwise() {
    let query = |url| guarded_url(url).map(|url| url.query().unwrap_or_default().to_owned());
    assert_eq!(query("smtp://me:pw@mail.example:587").as_deref(), Some("tls=required"));
    for plain in ["smtp://localhost:25", "smtp://mail.example?tls=none", "smtps://mail.example"] {
        assert_eq!(query(plain).as_deref(), Some(""));
    }
    assert_eq!(query("smtp://mail.example?starttls=true"), None);
}
