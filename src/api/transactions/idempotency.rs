//! The headers that make a posting safe to send again.

use std::time::Duration;

use poem::http::{HeaderValue, StatusCode};
use poem::{IntoResponse, Request, RequestBody, Response};
use poem_openapi::registry::{MetaHeader, MetaParamIn, MetaResponses, MetaSchema, MetaSchemaRef, Registry};
use poem_openapi::types::Type;
use poem_openapi::{ApiExtractor, ApiExtractorType, ApiResponse, ExtractParamOptions};

use crate::error::{Code, Result};
use crate::http::edge::sent_request_id;
use crate::http::{Created, Reply};
use crate::ids::LedgerId;
use crate::journal::Key;
use crate::tenancy::InLedger;

const KEY: &str = "X-Idempotency";
const TTL: &str = "X-TTL";
const REPLAYED: &str = "X-Idempotency-Replayed";
const KEY_BYTES_MAX: usize = 255;

/// What a request's headers say about sending it again.
pub struct Idempotency {
    key: Option<HeaderValue>,
    pub lifetime: Option<Duration>,
    pub request_id: Option<String>,
}

impl Idempotency {
    /// Returns the key that the client sent, if it sent one. `request` has the bytes that identify the request.
    pub fn given_key(&self, ledger_id: LedgerId, request: &[u8]) -> Option<Key> {
        Some(Key::given(ledger_id, self.key.as_ref()?.as_bytes(), request, self.lifetime))
    }

    /// If the client sent no key, one is derived from the request, so that an equal request is refused for a while.
    pub fn given_or_implied_key(&self, ledger: &InLedger, request: &[u8]) -> Option<Key> {
        let window = ledger.tenant.policy().duplicate_window;
        if let Some(key) = self.given_key(ledger.id, request) {
            return Some(key);
        }
        if window.is_zero() {
            return None;
        }
        Some(Key::implied(ledger.id, request, window))
    }
}

impl<'a> ApiExtractor<'a> for Idempotency {
    const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::Parameter];
    type ParamType = ();
    type ParamRawType = ();

    fn param_in() -> Option<MetaParamIn> {
        Some(MetaParamIn::Header)
    }

    fn param_schema_ref() -> Option<MetaSchemaRef> {
        let inline = |schema| MetaSchemaRef::Inline(Box::new(schema));
        let key = "Any text that is unique in the ledger. The same request with the same key posts once, \
            and gets the first answer again.";
        let key = MetaSchema { description: Some(key), max_length: Some(KEY_BYTES_MAX), ..MetaSchema::new("string") };
        let ttl = MetaSchema {
            description: Some("Seconds until the key may be used again. By default, never."),
            ..MetaSchema::new("integer")
        };
        Some(inline(MetaSchema {
            properties: vec![(KEY, inline(key)), (TTL, inline(ttl))],
            ..MetaSchema::new("object")
        }))
    }

    async fn from_request(request: &'a Request, _: &mut RequestBody, _: ExtractParamOptions<()>) -> poem::Result<Self> {
        let header = |name| request.headers().get(name).filter(|value| !value.is_empty());
        // Some versions of Midaz's TypeScript SDK send the other name.
        let key = header(KEY).or(header("Idempotency-Key"));
        if key.is_some_and(|key| key.len() > KEY_BYTES_MAX) {
            return Err(Code::InvalidField.field(KEY, format!("must be at most {KEY_BYTES_MAX} bytes")).into());
        }
        let lifetime = match header(TTL) {
            Some(ttl) => parse_lifetime(ttl)?,
            None => None,
        };
        Ok(Self {
            key: key.cloned(),
            request_id: sent_request_id(request).and_then(|id| id.to_str().ok()).map(String::from),
            lifetime,
        })
    }
}

/// Reads `X-TTL`. With zero or less, the key never expires.
fn parse_lifetime(ttl: &HeaderValue) -> Result<Option<Duration>> {
    let seconds = ttl.to_str().ok().and_then(|text| text.parse::<i64>().ok());
    let seconds = seconds.ok_or_else(|| Code::InvalidField.field(TTL, "must be a whole number of seconds"))?;
    Ok((seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs())))
}

/// The answer to a request to post.
pub struct Posted<T> {
    pub reply: Reply<T>,
    /// This is false for a dry run, and for a batch whose transactions were all refused.
    pub is_posted: bool,
    /// The answer is that of an earlier request with the same key.
    pub is_replay: bool,
}

impl<T> IntoResponse for Posted<T> {
    fn into_response(self) -> Response {
        let replayed = HeaderValue::from_static(if self.is_replay { "true" } else { "false" });
        let status = if self.is_posted { StatusCode::CREATED } else { StatusCode::OK };
        self.reply.with_header(REPLAYED, replayed).with_status(status).into_response()
    }
}

impl<T: Type> ApiResponse for Posted<T> {
    fn meta() -> MetaResponses {
        let mut meta = Created::<T>::meta();
        let mut unposted = Reply::<T>::meta().responses.remove(0);
        unposted.description = "Nothing was posted: it was a dry run, or a batch whose transactions were all refused";
        meta.responses.push(unposted);
        for response in &mut meta.responses {
            let description = Some("Whether this is the answer to an earlier request with the same key.".into());
            response.headers.push(MetaHeader {
                name: REPLAYED.into(),
                description,
                required: true,
                deprecated: false,
                schema: bool::schema_ref(),
            });
        }
        meta
    }

    fn register(registry: &mut Registry) {
        T::register(registry);
    }
}
